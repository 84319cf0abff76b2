"""Small random matrices, and their permanents by a plain recursion in exact arithmetic."""

import functools
import math
from fractions import Fraction

import numpy as np
from reference import STYLES, random_weights
from scipy.special import logsumexp

import sumbound


def exact_permanent(rows):
    """Expansion along the rows, in integers or fractions."""
    rows = [[entry if isinstance(entry, int) else Fraction(entry) for entry in row] for row in rows]

    @functools.cache
    def rest(used):
        if used.bit_count() == len(rows):
            return 1
        row = rows[used.bit_count()]
        return sum(entry * rest(used | 1 << j) for j, entry in enumerate(row) if entry and not used >> j & 1)

    return rest(0)


def ln_z_of_permanent(problem):
    """The same expansion in logarithms, over all subsets of the columns."""
    subsets = np.arange(2**problem.size)
    table = np.where(subsets == 0, 0.0, -math.inf)
    for row in range(problem.size):
        entries = slice(*problem.starts[row : row + 2])
        bits, logs = 1 << problem.columns[entries, None], problem.ln_entries[entries, None]
        if not len(bits):
            return -math.inf
        table = logsumexp(np.where(subsets & bits, table[subsets ^ bits] + logs, -math.inf), axis=0)
    return float(table[-1])


def random_matrix(random, size=None, style=None):
    """Dense or sparse, at times in blocks, and mostly with a perfect matching."""
    size = random.integers(1, 10) if size is None else size
    style = style or random.choice([*STYLES, "integers", "heavy"])
    if style == "integers":
        matrix = random.integers(0, 10 ** random.integers(1, 12), (size, size)).astype(float)
    elif style == "heavy":
        matrix = random.lognormal(0, 4, (size, size))
    else:
        matrix = random_weights(random, (size, size), style)
    kept = random.random((size, size)) < random.choice([0.3, 0.6, 1])
    if random.random() < 0.2:
        kept[: size // 2, size // 2 :] = False
    matrix = matrix * (kept | np.eye(size, dtype=bool))
    return matrix[random.permutation(size)]


def random_permanent(random, size=None, style=None):
    return sumbound.Permanent(random_matrix(random, size, style))


def dense_of(problem):
    matrix = np.zeros((problem.size, problem.size))
    matrix[problem.rows, problem.columns] = np.exp(problem.ln_entries)
    return matrix
