"""Edge lists: a row, a column and perhaps a weight on each line."""

import re

from sumbound.sums.formats.entries import matrix_of, ones_like, repeats
from sumbound.sums.formats.sheet import Row, read_sheet, without_labels
from sumbound.sums.formats.source import Source
from sumbound.sums.problems.permanent import Permanent, square_size

_NAMES = ({"source", "from", "row"}, {"target", "to", "col", "column"}, {"weight", "value"})
_NETWORKX_DATA = re.compile(r"\{(?:'weight': ([^,{}\n]*))?\}")
_HEADER_WITHIN = 4000  # characters


def has_edge_header(source: Source) -> bool:
    for line in source.text[:_HEADER_WITHIN].lower().split("\n"):
        cells = [cell.strip(' "#%') for cell in re.split(r"[,;|\t]", line)]
        words = cells[0].split()
        # Words that only spaces split must start with two names, unlike the title "from A to B".
        if _named_places(cells) or (_named_places(words) and set(words[:2]) <= set().union(*_NAMES)):
            return True
    return False


def read_edges(source: Source, symmetric: bool | None) -> Permanent:
    """Vertices count from 0 if 0 occurs, and otherwise from 1."""
    text = _NETWORKX_DATA.sub(r"\1", source.text) if "{" in source.text else source.text
    numbers = read_sheet(source, text, lambda rows: _named_columns(source, rows))
    sources, targets, *weights = numbers.columns(2, 3)
    rows, columns = sources.integers("a vertex"), targets.integers("a vertex")
    first = min(1, rows.min(), columns.min())
    with source.blamed():
        size = square_size((int(max(rows.max(), columns.max()) + 1 - first),) * 2)
    rows, columns = rows - first, columns - first
    if symmetric is None and (rows != columns).any() and not repeats(size, rows, columns, True).any():
        raise source.error(
            "no edge is listed in both directions; pass --symmetric if each also stands "
            "for its reverse, or --no-symmetric"
        )
    return matrix_of(size, rows, columns, weights[0] if weights else ones_like(sources), bool(symmetric))


def _named_places(cells: list[str]) -> list[int]:
    """If these cells are a header, the places of the two vertices and of any weight."""
    places = [[place for place, cell in enumerate(cells) if cell.lower() in names] for names in _NAMES]
    return [found[0] for found in places if found] if places[0] and places[1] else []


def _named_columns(source: Source, rows: list[Row]) -> list[Row]:
    for index, (line, header) in enumerate(rows[:100]):
        if places := _named_places(header):
            if len(places) == 2 < len(header):
                if sorted(places) != [0, 1] or len(header) > 3:
                    raise source.error("name the column of weights `weight`, or keep only the vertices", line)
                places.append(2)
            for line, cells in rows[index + 1 :]:
                if len(cells) > len(header):
                    raise source.error(f"the header names {len(header)} cells, and this line has more", line)
            padding = [""] * len(header)
            return [(line, [(cells + padding)[at] for at in places]) for line, cells in rows[index + 1 :]]
    return without_labels(rows)
