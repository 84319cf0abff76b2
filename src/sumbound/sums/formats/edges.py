"""Edge lists: a row, a column and perhaps a weight on each line."""

import re

from sumbound.sums.formats.entries import matrix_of, ones_like
from sumbound.sums.formats.sheet import read_sheet
from sumbound.sums.formats.source import Source
from sumbound.sums.problems.permanent import Permanent, square_size

EDGE_HEADER = re.compile(r"\W*(?:source|from|row)\W+(?:target|to|col|column)\b", re.IGNORECASE)
_EARLY_WEIGHT = re.compile(r"\W*(?:\w+[^\w\n]+)?(?:weight|value)[^\w\n]+[a-z]", re.IGNORECASE)


def read_edges(source: Source, symmetric: bool | None) -> Permanent:
    """Vertices count from 0 if 0 occurs, and otherwise from 1."""
    if not source.text.startswith(("#", "%")) and _EARLY_WEIGHT.match(source.text):
        raise source.error("the weight must be the third column, after the two vertices", 1)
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
