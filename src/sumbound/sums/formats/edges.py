"""Edge lists with no header: a row, a column and perhaps a weight on each line."""

from sumbound.sums.formats.entries import matrix_of, ones_like
from sumbound.sums.formats.sheet import read_sheet
from sumbound.sums.formats.source import Source
from sumbound.sums.problems.permanent import Permanent, square_size


def read_edges(source: Source, symmetric: bool | None) -> Permanent:
    """Vertices count from 0 if 0 occurs, and otherwise from 1."""
    sources, targets, *weights = read_sheet(source).columns(2, 3)
    rows, columns = sources.integers("a vertex"), targets.integers("a vertex")
    first = min(1, rows.min(), columns.min())
    with source.blamed():
        size = square_size((int(max(rows.max(), columns.max()) + 1 - first),) * 2)
    if symmetric is None and (rows < columns).any() != (rows > columns).any():
        raise source.error(
            "all edges lie in one triangle of the matrix; pass --symmetric if each also stands "
            "for its reverse, or --no-symmetric"
        )
    values = weights[0] if weights else ones_like(sources)
    return matrix_of(size, rows - first, columns - first, values, bool(symmetric))
