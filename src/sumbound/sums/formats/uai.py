"""Graphical models in the format of the UAI competitions."""

import math
import re

import numpy as np

from sumbound.errors import LimitError
from sumbound.sums.arrays import Ints, row_of_entry, starts_of
from sumbound.sums.formats.numbers import MOST_NUMBERS, Numbers, read_numbers, without_comments
from sumbound.sums.formats.source import Source
from sumbound.sums.problems.factor_graph import FactorGraph

MOST_STATES = 100_000_000
_PREAMBLE = re.compile(r"^[^\S\n]*(?:MARKOV|BAYES)(?=\s+\d)", re.IGNORECASE | re.MULTILINE)


def read_uai(source: Source) -> FactorGraph:
    text = without_comments(source.text)
    preamble = _PREAMBLE.search(text)
    if not preamble:
        raise source.error("a UAI model starts with MARKOV or BAYES, then its number of variables", 1)
    numbers = read_numbers(source, text[preamble.end() :], text.count("\n", 0, preamble.end()) + 1)
    variables = numbers.integer(0, "the number of variables")
    domains = numbers.take(1, variables, "the last domain size")
    sizes = domains.integers("a domain size", least=1)
    domains.refuse(
        np.cumsum(domains.values) > MOST_STATES,
        lambda _: f"the variables have more states in all than the limit of {MOST_STATES:,}",
        LimitError,
    )
    factors = numbers.integer(variables + 1, "the number of factors")
    heads = _scope_heads(numbers, variables + 2, factors)
    scope_starts = starts_of(np.diff(heads) - 1)
    scopes = _between(numbers, heads).integers("a scope's variable", most=variables - 1)

    lengths = np.ones(factors)
    with np.errstate(over="ignore"):
        np.multiply.at(lengths, row_of_entry(scope_starts), domains.values[scopes])
    numbers[heads[:-1]].refuse(
        lengths > MOST_NUMBERS,
        lambda i: f"the table of factor {i} needs more entries than the limit of {MOST_NUMBERS:,}",
        LimitError,
    )
    heads = heads[-1] + starts_of(lengths.astype(np.int64) + 1)
    stated = numbers[heads[:-1][heads[:-1] < len(numbers)]]
    stated.refuse(
        stated.values != lengths[: len(stated)],
        lambda i: f"table {i} says it has {stated.values[i]:.16g} entries; its scope needs {lengths[i]:.0f}",
    )
    numbers.take(0, heads[-1], f"the end of table {np.searchsorted(heads, len(numbers), 'right') - 1}")
    if len(numbers) > heads[-1]:
        raise numbers.error(heads[-1], f"more numbers follow the last of the {factors} tables")
    return FactorGraph.from_logs(sizes, scope_starts, scopes, _between(numbers, heads).ln_weights())


def _scope_heads(numbers: Numbers, start: int, factors: int) -> Ints:
    """Where each scope's size stands, and one more entry for where the tables start."""
    guess = start + numbers[start:].line_starts()[: factors + 1]  # most files give each scope a line
    if len(guess) == factors + 1 and (np.diff(guess) == numbers.values[guess[:-1]] + 1).all():
        return guess
    values = numbers.values.data
    heads = [start]
    for factor in range(factors):
        size = values[start] if start < len(values) else math.inf
        if not 0 <= size < len(values) - start or size % 1:
            what = f"the end of scope {factor}"
            numbers.take(start, 1, what).integers("a scope's size")
            raise numbers.error(start, f"the file ends before {what}")
        start += int(size) + 1
        heads.append(start)
    return np.array(heads)


def _between(numbers: Numbers, heads: Ints) -> Numbers:
    """The numbers from the first head to the last, without the heads."""
    inside = np.ones(heads[-1] - heads[0], bool)
    inside[heads[:-1] - heads[0]] = False
    return numbers[heads[0] : heads[-1]][inside]
