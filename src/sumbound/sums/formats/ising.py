"""Ising lists: `n m`, then m lines `i j J` that count from 1. A line with i = j gives a field."""

import math
from numbers import Real

import numpy as np

from sumbound.errors import InputError, LimitError
from sumbound.sums.formats.entries import repeats
from sumbound.sums.formats.sheet import read_sheet, without_labels
from sumbound.sums.formats.source import Source
from sumbound.sums.problems.ising import Ising

MOST_SPINS = 20_000_000
#: The sign that a listed value has in ln w.
CONVENTIONS = {"physics": 1.0, "dimod": -1.0}
_MOST_STRENGTH = 1e100


def read_ising(source: Source, beta: float | None, convention: str | None) -> Ising:
    if beta is None or convention not in CONVENTIONS:
        raise source.error(
            "an Ising list holds neither a temperature nor a sign convention; pass --beta, and "
            "--convention physics (J > 0 attracts) or dimod (J < 0 attracts)"
        )
    scale = CONVENTIONS[convention] * inverse_temperature(beta)
    numbers = read_sheet(source, source.text, without_labels)
    if numbers.line_lengths()[0] != 2:
        raise numbers.error(0, "an Ising list starts with the numbers of its spins and of its lines")
    spins, promised = numbers[:2].integers("a count").tolist()
    if spins > MOST_SPINS:
        raise numbers.error(0, f"{spins:,} spins are more than the limit of {MOST_SPINS:,}", LimitError)
    firsts, seconds, values = numbers[2:].columns(3, 3)
    if len(values) != promised:
        cause = f"the header promises {promised} lines, but there are {len(values)}"
        raise values.error(promised, cause) if len(values) > promised else numbers.error(0, cause)
    first, second = firsts.integers("a spin", 1, spins) - 1, seconds.integers("a spin", 1, spins) - 1
    values.refuse(
        repeats(spins, first, second, symmetric=True),
        lambda i: f"spins {first[i] + 1} and {second[i] + 1} are listed twice; give each pair once",
    )
    values.refuse(
        np.abs(values.values) > _MOST_STRENGTH,
        lambda _: f"this value is past the limit of {_MOST_STRENGTH:g}",
        LimitError,
    )
    strengths, field = scale * values.values, first == second
    fields = np.zeros(spins)
    fields[first[field]] = strengths[field]
    return Ising.from_pairs(fields, first[~field], second[~field], strengths[~field])


def inverse_temperature(beta: float) -> float:
    if not isinstance(beta, Real) or not math.isfinite(beta) or not 0 <= beta <= _MOST_STRENGTH:
        raise InputError(f"beta must be a number from 0 to {_MOST_STRENGTH:g}, not {beta!r}")
    return float(beta)
