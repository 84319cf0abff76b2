"""What the readers of matrices share: from listed entries to a `Permanent`."""

import numpy as np

from sumbound.sums.arrays import Flags, Ints
from sumbound.sums.formats.numbers import Numbers
from sumbound.sums.problems.permanent import Permanent, as_integers


def repeats(size: int, rows: Ints, columns: Ints, symmetric: bool) -> Flags:
    """Which entries come after another at the same place or, if `symmetric`, at its mirror image."""
    if symmetric:
        rows, columns = np.maximum(rows, columns), np.minimum(rows, columns)
    places = rows * size + columns
    repeated = np.full(len(places), not np.diff(np.sort(places)).all())
    if repeated.any():
        repeated[np.unique(places, return_index=True)[1]] = False
    return repeated


def ones_like(numbers: Numbers) -> Numbers:
    return Numbers(numbers.source, np.ones(len(numbers)), numbers.lines, None)


def matrix_of(size: int, rows: Ints, columns: Ints, values: Numbers, symmetric: bool = False) -> Permanent:
    """Rows and columns count from 0. If `symmetric`, each entry stands for its mirror image too."""
    mirror = ", or its mirror image," if symmetric else ""
    values.refuse(repeats(size, rows, columns, symmetric), lambda _: f"this entry{mirror} is listed twice")
    if symmetric:
        mirrored = np.flatnonzero(rows != columns)
        rows, columns = np.append(rows, columns[mirrored]), np.append(columns, rows[mirrored])
        values = values[np.append(np.arange(len(values)), mirrored)]
    return Permanent.from_logs(size, rows, columns, values.ln_weights(), as_integers(values.values))
