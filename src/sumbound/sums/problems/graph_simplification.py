"""Shrinking a factor graph: impossible states go, then fixed and free variables, and the rest is split."""

import math

import numpy as np

from sumbound.sums.arrays import Flags, Floats, Ints, row_of_entry, starts_of, take_rows
from sumbound.sums.compiled import kernel, leaf
from sumbound.sums.problems.base import ZERO, Reduction, group_components
from sumbound.sums.problems.factor_graph import FactorGraph, Tables
from sumbound.sums.rounding import allowance


@leaf
def _next_live_entry(
    graph: Tables, state_starts: Ints, alive: Flags, factor: int, entry: int, states: Ints
) -> int:
    """The first entry from `entry` on whose states, left in `states`, are possible and consistent."""
    first, last = graph.scope_starts[factor], graph.scope_starts[factor + 1]
    while entry < graph.table_starts[factor + 1]:
        rest, live = entry - graph.table_starts[factor], True
        for place in range(first, last):
            states[graph.scopes[place]] = -1
        for place in range(last - 1, first - 1, -1):
            variable = graph.scopes[place]
            size = graph.sizes[variable]
            rest, state = (rest >> 1, rest & 1) if size == 2 else divmod(rest, size)
            live = live and alive[state_starts[variable] + state] and states[variable] in (-1, state)
            states[variable] = state
        if live:
            break
        entry += 1
    return entry


@kernel
def _propagate(
    graph: Tables, state_starts: Ints, alive: Flags, queued: Flags, factor_starts: Ints, factors: Ints
) -> None:
    """Arc consistency: strike out the states that some factor allows nowhere."""
    stack = [factor for factor in range(len(queued)) if queued[factor]]
    states = np.zeros(len(graph.sizes), np.int64)
    seen = np.zeros(len(alive), np.int64)
    visit = 0
    while stack:
        factor = stack.pop()
        visit += 1
        scope = graph.scopes[graph.scope_starts[factor] : graph.scope_starts[factor + 1]]
        entry = _next_live_entry(graph, state_starts, alive, factor, graph.table_starts[factor], states)
        while entry < graph.table_starts[factor + 1]:
            if graph.ln_tables[entry] > -np.inf:
                for variable in scope:
                    seen[state_starts[variable] + states[variable]] = visit
            entry = _next_live_entry(graph, state_starts, alive, factor, entry + 1, states)
        for variable in scope:
            struck = False
            for state in range(state_starts[variable], state_starts[variable + 1]):
                if alive[state] and seen[state] != visit:
                    alive[state], struck = False, True
            if struck:
                for other in factors[factor_starts[variable] : factor_starts[variable + 1]]:
                    if not queued[other]:
                        queued[other] = True
                        stack.append(other)
        queued[factor] = False


@kernel
def _live_entries(graph: Tables, state_starts: Ints, alive: Flags, entries: Flags, places: Flags) -> None:
    """Mark the table entries that are left, and each variable's first place in a scope."""
    states = np.zeros(len(graph.sizes), np.int64)
    last_factor = np.full(len(graph.sizes), -1)
    for factor in range(len(graph.scope_starts) - 1):
        for place in range(graph.scope_starts[factor], graph.scope_starts[factor + 1]):
            places[place] = last_factor[graph.scopes[place]] != factor
            last_factor[graph.scopes[place]] = factor
        entry = _next_live_entry(graph, state_starts, alive, factor, graph.table_starts[factor], states)
        while entry < graph.table_starts[factor + 1]:
            entries[entry] = True
            entry = _next_live_entry(graph, state_starts, alive, factor, entry + 1, states)


@kernel
def _components(graph: Tables, root: Ints) -> None:
    for factor in range(len(graph.scope_starts) - 1):
        joined = -1
        for variable in graph.scopes[graph.scope_starts[factor] : graph.scope_starts[factor + 1]]:
            while root[variable] != variable:
                root[variable] = root[root[variable]]
                variable = root[variable]
            if joined >= 0:
                root[max(joined, variable)] = variable = min(joined, variable)
            joined = variable
    for variable in range(len(root)):
        root[variable] = root[root[variable]]


def restrict(graph: FactorGraph, alive: Flags) -> FactorGraph:
    """The graph on the live states, without one-state variables or repeats within a scope."""
    state_starts = starts_of(graph.sizes)
    entries, places = np.zeros(len(graph.ln_tables), bool), np.zeros(len(graph.scopes), bool)
    _live_entries(graph.tables, state_starts, alive, entries, places)
    sizes = np.diff(starts_of(alive)[state_starts])
    places &= sizes[graph.scopes] > 1
    return FactorGraph.from_logs(
        sizes[sizes > 1],
        starts_of(places)[graph.scope_starts],
        (np.cumsum(sizes > 1) - 1)[graph.scopes[places]],
        graph.ln_tables[entries],
    )


def prune(graph: FactorGraph) -> FactorGraph | None:
    """The graph without impossible states and fixed variables; None if that shows Z to be 0."""
    state_starts = starts_of(graph.sizes)
    alive = np.ones(state_starts[-1], bool)
    if graph.has_zeros:
        queued = graph.each_table(np.minimum, graph.ln_tables) == -np.inf
        _propagate(graph.tables, state_starts, alive, queued, *graph.factors_by_variable())
        if not np.diff(starts_of(alive)[state_starts]).all():
            return None
    graph = restrict(graph, alive)
    return None if np.isneginf(graph.each_table(np.maximum, graph.ln_tables)).any() else graph


def subgraph(graph: FactorGraph, variables: Ints, factors: Ints) -> FactorGraph:
    number = np.zeros(len(graph.sizes), np.int64)
    number[variables] = np.arange(len(variables))
    scope_starts, places = take_rows(graph.scope_starts, factors)
    ln_tables = graph.ln_tables[take_rows(graph.table_starts, factors)[1]]
    return FactorGraph.from_logs(
        graph.sizes[variables], scope_starts, number[graph.scopes[places]], ln_tables
    )


def _unary_sums(graph: FactorGraph, variables: Ints, factors: Ints) -> Floats:
    """Each variable's ln Z, where its factors involve no other."""
    if not len(variables):
        return np.zeros(0)
    alone = subgraph(graph, variables, factors)
    starts = starts_of(alone.sizes)
    states = take_rows(starts, alone.scopes)[1]
    return np.logaddexp.reduceat(np.bincount(states, alone.ln_tables, starts[-1]).astype(float), starts[:-1])


def simplify(original: FactorGraph, most_parts: int) -> Reduction:
    # A variable in no factor may have more states than could be listed, so it goes first.
    used = np.bincount(original.scopes, minlength=len(original.sizes)) > 0
    unused = original.sizes[~used]
    if len(unused):
        original = subgraph(original, np.flatnonzero(used), np.arange(original.factor_count))
    graph = prune(original)
    if graph is None:
        return ZERO
    least = graph.each_table(np.minimum, graph.ln_tables)
    varies = graph.each_table(np.maximum, graph.ln_tables) > least
    joins = varies & (np.diff(graph.scope_starts) > 1)
    tied = np.zeros(len(graph.sizes), bool)
    tied[graph.scopes[joins[row_of_entry(graph.scope_starts)]]] = True
    factors = np.flatnonzero(varies)
    stays = tied[graph.scopes[graph.scope_starts[factors]]]
    free = _unary_sums(graph, np.flatnonzero(~tied), factors[~stays])
    terms = np.concatenate((least[~varies], np.log(unused), free))
    magnitudes = np.concatenate((terms, graph.ln_magnitudes()[factors[~stays]]))
    repeats = np.bincount(graph.scopes[graph.scope_starts[factors[~stays]]], minlength=1).max()
    whole_factor = None
    if graph.whole:
        values, powers = np.unique(np.append(unused, np.rint(np.exp(free)).astype(int)), return_counts=True)
        whole_factor = math.prod(
            int(value) ** int(power) for value, power in zip(values, powers, strict=True)
        )
    steps = 8 + repeats + graph.sizes[~tied].max(initial=0)
    rest = subgraph(graph, np.flatnonzero(tied), factors[stays])
    return Reduction(_split(rest, most_parts), math.fsum(terms), allowance(magnitudes, steps), whole_factor)


def _split(graph: FactorGraph, most_parts: int) -> list[FactorGraph]:
    root = np.arange(len(graph.sizes))
    _components(graph.tables, root)
    groups = group_components(root, most_parts)
    if len(groups) == 1:
        return [graph]
    leaders = graph.scopes[graph.scope_starts[:-1]]
    return [subgraph(graph, group, np.flatnonzero(np.isin(leaders, group))) for group in groups]
