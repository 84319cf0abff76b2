"""Which variables of a factor graph to perturb, and in what blocks. No scope may repeat a variable."""

from collections import defaultdict
from itertools import combinations

import numpy as np

from sumbound.sums.arrays import Ints, flatten
from sumbound.sums.problems.factor_graph import FactorGraph

_MOST_TABLES_READ = 30_000


def _tables(graph: FactorGraph, chosen: np.ndarray) -> list[tuple[list[int], np.ndarray]]:
    """The scopes and tables of the first chosen factors that have two or more variables."""
    listed = []
    for factor in np.flatnonzero(chosen & (np.diff(graph.scope_starts) > 1))[:_MOST_TABLES_READ]:
        scope = graph.scopes[graph.scope_starts[factor] : graph.scope_starts[factor + 1]].tolist()
        table = graph.ln_tables[graph.table_starts[factor] : graph.table_starts[factor + 1]]
        listed.append((scope, table.reshape(graph.sizes[scope])))
    return listed


def independent_support(graph: FactorGraph) -> Ints:
    """Variables that determine the rest, as far as single tables show it."""
    outputs: list[int] = []
    unknown_inputs: list[int] = []
    readers = defaultdict(list)
    for scope, table in _tables(graph, graph.each_table(np.logical_or, np.isneginf(graph.ln_tables))):
        for axis, output in enumerate(scope):
            if np.isfinite(table).sum(axis).max() <= 1:
                for variable in set(scope) - {output}:
                    readers[variable].append(len(outputs))
                outputs.append(output)
                unknown_inputs.append(len(scope) - 1)
    known = np.ones(len(graph.sizes), np.bool_)
    known[[*outputs, *readers]] = False
    chosen = known.copy()
    for candidate in [*sorted(set(readers) - set(outputs)), *sorted(set(outputs))]:
        chosen[candidate] |= not known[candidate]
        pending = [candidate]
        while pending:
            if not known[variable := pending.pop()]:
                known[variable] = True
                for rule in readers[variable]:
                    unknown_inputs[rule] -= 1
                    pending += [] if unknown_inputs[rule] else [outputs[rule]]
    return np.flatnonzero(chosen)


def _interaction(table: np.ndarray) -> float:
    """How far a table of logarithms is from a sum of one term for each variable."""
    rest = np.maximum(table - table.max(), -8.0) if table.max() > -np.inf else np.zeros(table.shape)
    for axis in range(table.ndim):
        rest = rest - rest.mean(tuple(set(range(table.ndim)) - {axis}), keepdims=True)
    return float(rest.std())


def merge(graph: FactorGraph, variables: Ints, most_states: int) -> tuple[Ints, Ints]:
    """The starts and the members of blocks, grown along the strongest interactions first."""
    block_of = {variable: [variable] for variable in variables.tolist()}
    tables = _tables(graph, np.ones(graph.factor_count, np.bool_))
    for scope, _ in sorted(tables, key=lambda pair: -_interaction(pair[1])):
        for first, second in combinations((variable for variable in scope if variable in block_of), 2):
            merged = block_of[first] + block_of[second]
            if (
                block_of[first] is not block_of[second]
                and graph.sizes[merged].prod(dtype=float) <= most_states
            ):
                block_of.update(dict.fromkeys(merged, merged))
    return flatten(block for variable, block in block_of.items() if block[0] == variable)
