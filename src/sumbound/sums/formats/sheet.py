"""Rows of numbers as people type them and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable

from sumbound.errors import LimitError
from sumbound.sums.formats.decimals import NUMBER
from sumbound.sums.formats.numbers import Numbers, read_numbers
from sumbound.sums.formats.source import Source, shown

MOST_LINES, MOST_CELLS = 4_000_000, 25_000_000  # where each cell is a Python string
_COMMENT_LINE = re.compile(r"^[^\S\n]*(?:%|#(?!N/A|NAME\?|[A-Z/0]+!)).*", re.MULTILINE)  # not #DIV/0!
_WITHOUT_NUMBERS = str.maketrans("", "", "-+.0123456789eE\n")
_NUMERIC = re.compile(rf"{NUMBER}|[-+]?[0-9][0-9.,]*(?:e[-+]?[0-9]+)?|[-+]?(?:nan|inf\w*)", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")

Row = tuple[int, list[str]]  # a line's number and its cells


def read_sheet(source: Source, text: str, data_of: Callable[[list[Row]], list[Row]]) -> Numbers:
    """The numbers, of which there is at least one. `data_of` drops titles, headers and labels."""
    text = _COMMENT_LINE.sub("", text) if "#" in text or "%" in text else text
    numbers = _read_plain(source, text) or read_numbers(source, _cleaned(source, text, data_of))
    if not numbers:
        raise source.error("there are no rows of numbers, and no header of a known format")
    return numbers


def _read_plain(source: Source, text: str) -> Numbers | None:
    """The quick way, for nothing but numbers and one kind of separator."""
    marks = text.translate(_WITHOUT_NUMBERS)
    if not re.match(r"\s*[-+.0-9]", text) or marks[:1] not in " ,\t" or marks.count(marks[:1]) < len(marks):
        return None
    numbers = read_numbers(source, text.replace(",", " "))
    no_empty_cell = " " in marks or len(numbers) == len(marks) + len(numbers.line_starts())
    return numbers if no_empty_cell else None


def _cleaned(source: Source, text: str, data_of: Callable[[list[Row]], list[Row]]) -> str:
    """The same lines, with only their numbers, split by spaces."""
    last_line = next((line for line in reversed(text.split("\n")) if re.search("[0-9]", line)), "")
    separator = next((mark for mark in ";\t|," if mark in re.sub(r'"[^"]*"', "", last_line)), " ")
    if separator == "," and re.search(r"[0-9],[0-9]+ +[-+0-9]", last_line):
        separator = " "
    rows = data_of(_split(source, text, separator))
    lines = [""] * (text.count("\n") + 1)
    for line, cells in rows:
        if "" in cells:
            raise source.error(f"cell {cells.index('') + 1} is empty; write 0 for a zero", line)
        lines[line - 1] = " ".join(cells)
        if len(lines[line - 1].split()) != len(cells):
            spaced = next(cell for cell in cells if len(cell.split()) > 1)
            raise source.error(f"expected a number, found {shown(spaced)}", line)
    cleaned = "\n".join(lines)
    if "," in cleaned or (separator == ";" and "." in cleaned):
        _check_decimal_mark(source, rows, "." in cleaned and "," in cleaned)
    return cleaned.replace(",", ".")


def _split(source: Source, text: str, separator: str) -> list[Row]:
    """The rows that hold anything, without the empty cells at their ends."""
    if separator == " " or (separator == "\t" and re.search(r"[0-9] +[-+0-9]", text[-1000:])):
        text, separator = re.sub(r"[^\S\n]+", " ", text), " "
    if text.count("\n") > MOST_LINES or text.count(separator) > MOST_CELLS:
        cause = f"a table with words or quotes has a limit of {MOST_LINES:,} lines and {MOST_CELLS:,} cells"
        raise source.error(cause + "; keep only numbers and one kind of separator", kind=LimitError)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        for row in reader:
            cells = list(map(str.strip, row))
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append((reader.line_num, cells))
    except csv.Error as error:
        raise source.error(str(error), reader.line_num) from error
    return rows


def numeric(cell: str) -> bool:
    return bool(_NUMERIC.fullmatch(cell))


def without_labels(rows: list[Row]) -> list[Row]:
    if rows and not any(cells[0] for _, cells in rows):
        margin = min(next(place for place, cell in enumerate(cells) if cell) for _, cells in rows)
        rows = [(line, cells[margin:]) for line, cells in rows]
    # A row that is mostly numbers is data, so that a slip in the first row is reported and not skipped.
    first = next((i for i, (_, cells) in enumerate(rows) if 2 * sum(map(numeric, cells)) >= len(cells)), None)
    if first is None:
        return []
    while first + 1 < len(rows) and len(rows[first][1]) < len(rows[-1][1]) and not numeric(rows[first][1][0]):
        first += 1
    # Numbered columns beside an empty corner are a header only above rows with names, or the same numbers.
    below = [cells[0] for _, cells in rows[first + 1 :]]
    if below and not rows[first][1][0] and (rows[first][1][1:] == below or not any(map(numeric, below))):
        first += 1
    has_corner = first > 0 and not rows[first - 1][1][0] and len(rows[first - 1][1]) == len(rows[first][1])
    rows = rows[first:]
    labels = [cells[0] for _, cells in rows]
    if not any(map(numeric, labels)) or (has_corner and len(set(labels)) == len(labels)):
        return [(line, cells[1:]) for line, cells in rows]
    return rows


def _check_decimal_mark(source: Source, rows: list[Row], both_marks: bool) -> None:
    marked = [(line, cell) for line, cells in rows for cell in cells if "," in cell or "." in cell]
    if both_marks or all(_MAYBE_THOUSANDS.fullmatch(cell) for _, cell in marked):
        line, cell = next((pair for pair in marked if "," in pair[1]), marked[0])
        cause = f"{shown(cell)} may have a decimal mark or a thousands mark; use commas between cells, "
        raise source.error(cause + "and a point only for decimals", line)
