"""Adaptive codes for arrays of integers.

These models are part of the .sbn format. They use only +, -, * and /, which round alike everywhere.
"""

import math

import numba
import numpy as np
from numpy.typing import NDArray

from sumbound.errors import InputError
from sumbound.nets.compression.counts import Integers
from sumbound.nets.compression.stream import MOST_BITS, Stream

# A size's class is the last of these that it reaches. The rest of it is sent as plain digits.
FLOORS = np.array([*range(8), *(lead << shift for shift in range(2, MOST_BITS - 1) for lead in (2, 3))])
WIDTHS = np.array([0] * 8 + [shift for shift in range(2, MOST_BITS - 1) for _ in (2, 3)])
LEVELS, LEANS = 64, 6
PRIOR_WEIGHT = 48.0
SMALL = 2**12


def code_integers(stream: Stream, values: Integers, kernel: tuple[int, ...] = ()) -> Integers:
    """A vector, or a matrix whose rows are made of kernels of this shape."""
    sizes = np.abs(values)
    classes = np.where(sizes < 8, sizes, 0).astype(np.int8)
    classes[sizes >= 8] = np.searchsorted(FLOORS, sizes[sizes >= 8], "right") - 1
    top = stream.natural(int(classes.max()), 2)
    if top >= len(FLOORS):
        raise InputError("a count is too large")
    if top == 0:
        return np.zeros_like(values)
    classes[values < 0] *= -1
    if _suits_contexts(values.shape) and stream.flag(
        not stream.reading and _contexts_pay(classes, top, kernel)
    ):
        _code_in_context(stream, classes, top, kernel)
    else:
        _code_plainly(stream, classes.reshape(-1), top)
    found = classes.astype(np.int64)
    wide = np.abs(classes) >= 8
    large = np.abs(classes[wide])
    rest = stream.digits(sizes[wide] - FLOORS[large], WIDTHS[large])
    found[wide] = np.sign(classes[wide]) * (FLOORS[large] + rest)
    return found


def _suits_contexts(shape: tuple[int, ...]) -> bool:
    """Each diagonal is one call to the coder, so a long thin matrix would be slow."""
    return len(shape) == 2 and min(shape) >= 4 and sum(shape) <= 2048 + math.prod(shape) // 32


def _contexts_pay(classes: NDArray[np.int8], top: int, kernel: tuple[int, ...]) -> bool:
    if classes.size > SMALL:
        return True
    plain, contextual = Stream(), Stream()
    _code_plainly(plain, classes.reshape(-1), top)
    _code_in_context(contextual, classes, top, kernel)
    return contextual.bits < plain.bits


def _code_plainly(stream: Stream, classes: NDArray[np.int8], top: int) -> None:
    """Signs are fair coins, and sizes follow their frequencies so far, in blocks that grow."""
    seen = np.full(top + 1, 0.5)
    sizes = np.abs(np.arange(-top, top + 1))
    start = 0
    while start < len(classes):
        block = classes[start : start + min(1 + start // 4, 2**14)]
        weights = np.tile(seen[sizes] / (1 + (sizes > 0)), (len(block), 1))
        block[:] = stream.symbols(block.astype(np.int32) + top, weights) - top
        seen += np.bincount(np.abs(block), minlength=top + 1)
        start += len(block)


def _code_in_context(stream: Stream, classes: NDArray[np.int8], top: int, kernel: tuple[int, ...]) -> None:
    """Go by diagonals, so that each entry is predicted from all before it in its row and in its column."""
    height, width = classes.shape
    tables = np.repeat(_prior(top), LEANS, axis=0)
    rows, columns, total = np.zeros((height, 2)), np.zeros((width, 2)), np.array([0.5, 1.0])
    span, line = math.prod(kernel), kernel[-1] if kernel else 1
    for diagonal in range(height + width - 1):
        first, last = max(0, diagonal - width + 1), min(height, diagonal + 1)
        place = classes, FLOORS, diagonal, first, rows, columns, total, tables
        weights, symbols, contexts, signs = _predict(*place, last - first, span, line, top)
        _learn(*place, stream.symbols(symbols, weights), contexts, signs, top)


def _prior(top: int) -> NDArray[np.float64]:
    """For each level, a geometric law of sizes whose mean is the level's."""
    means = np.ldexp(np.tile([1.2, 1.7], LEVELS // 2), np.arange(LEVELS) // 2 - 12)
    tails = np.ones((LEVELS, top + 2))
    for index in range(top + 1):
        ratio = means / (1 + means)
        for _ in range(WIDTHS[index]):
            ratio = ratio * ratio * (ratio > 1e-30)
        tails[:, index + 1] = tails[:, index] * ratio * (tails[:, index] > 1e-30)
    shares = (tails[:, :-1] - tails[:, 1:]) / (1 - tails[:, -1:]) + 1e-6
    return PRIOR_WEIGHT * np.hstack([shares[:, :0:-1] / 2, shares[:, :1], shares[:, 1:] / 2])


@numba.njit(cache=True)
def _predict(
    classes: NDArray,
    floors: NDArray,
    diagonal: int,
    first: int,
    rows: NDArray,
    columns: NDArray,
    total: NDArray,
    tables: NDArray,
    length: int,
    span: int,
    line: int,
    top: int,
) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    weights = np.empty((length, tables.shape[1]))
    symbols, contexts, signs = (
        np.empty(length, np.int32),
        np.empty(length, np.int32),
        np.empty(length, np.int8),
    )
    mean = total[0] / total[1]
    doubt = 1 + 4 * mean
    for at in range(length):
        j = first + at
        k = diagonal - j
        row = (rows[j, 0] + doubt) / (rows[j, 1] + doubt)
        column = (columns[k, 0] + doubt) / (columns[k, 1] + doubt)
        rows[j, 1] += mean * column
        columns[k, 1] += mean * row
        inside = k % span
        earlier = min(inside, 12)
        nearby = 4 * mean * row * column
        for back in range(1, earlier + 1):
            nearby += floors[abs(classes[j, k - back])]
        expected = nearby / (4 + earlier)
        lean = 0.0
        if inside % line:
            lean += np.sign(classes[j, k - 1]) * floors[abs(classes[j, k - 1])]
        if inside >= line:
            lean += np.sign(classes[j, k - line]) * floors[abs(classes[j, k - line])]
        level = min(max(math.frexp(expected * expected)[1] + 23, 0), LEVELS - 1)
        strength = 1 + int(min(abs(lean) / (expected + 0.25), LEANS - 2)) if lean else 0
        signs[at] = -1 if lean < 0 else 1
        contexts[at] = level * LEANS + strength
        symbols[at] = top + signs[at] * classes[j, k]
        for symbol in range(tables.shape[1]):
            weights[at, symbol] = tables[contexts[at], symbol]
    return weights, symbols, contexts, signs


@numba.njit(cache=True)
def _learn(
    classes: NDArray,
    floors: NDArray,
    diagonal: int,
    first: int,
    rows: NDArray,
    columns: NDArray,
    total: NDArray,
    tables: NDArray,
    symbols: NDArray,
    contexts: NDArray,
    signs: NDArray,
    top: int,
) -> None:
    for at in range(len(symbols)):
        j = first + at
        size = floors[abs(symbols[at] - top)]
        classes[j, diagonal - j] = signs[at] * (symbols[at] - top)
        tables[contexts[at], symbols[at]] += 1
        rows[j, 0] += size
        columns[diagonal - j, 0] += size
        total[0] += size
        total[1] += 1
