"""Dense matrices as text: CSV and its relatives."""

import numpy as np

from sumbound.sums.formats.sheet import Row, numeric, read_sheet, without_labels
from sumbound.sums.formats.source import Source
from sumbound.sums.problems.permanent import Permanent, as_integers


def read_table(source: Source) -> Permanent:
    numbers = read_sheet(source, source.text, _without_words)
    lengths = numbers.line_lengths()
    size = int(lengths[0])
    if size == 2 and len(lengths) > 1 and (lengths[1:] == 3).all():
        cause = "rows differ in length; if this is an Ising list, pass --beta and --convention"
        raise numbers.error(0, cause)
    numbers.columns(size, size)
    if len(lengths) == size + 1 > 4 and (numbers.values[:size] == np.arange(size)).all():
        numbers = numbers[size:]  # the column numbers that pandas writes; a narrower file may list edges
    elif len(lengths) != size:
        hint = "; if this is an edge list, pass --format edges" if size in (2, 3) else ""
        cause = f"a permanent needs a square matrix, and this has {len(lengths)} rows of {size}{hint}"
        raise numbers.error(size * size, cause)
    kept = np.flatnonzero(numbers.values != 0)
    values = numbers[kept]
    return Permanent.from_logs(size, *np.divmod(kept, size), values.ln_weights(), as_integers(values.values))


def _without_words(rows: list[Row]) -> list[Row]:
    """Below a header, a column of words is names or notes, wherever it stands."""
    data = without_labels(rows)
    if len(data) == len(rows):
        return data
    wordy = {place for _, cells in data[:1] for place, cell in enumerate(cells) if cell and not numeric(cell)}
    wordy -= {place for _, cells in data for place in wordy if place < len(cells) and numeric(cells[place])}
    if not wordy:
        return data
    return [(line, [cell for place, cell in enumerate(cells) if place not in wordy]) for line, cells in data]
