"""The best oracle for each kind of problem."""

import numpy as np

from sumbound.errors import UnsupportedError
from sumbound.sums.oracles.assignment import Assignment
from sumbound.sums.oracles.blocks import fuse, independent_support, merge
from sumbound.sums.oracles.general_map import GeneralMap
from sumbound.sums.oracles.graph import with_blocks, with_singles
from sumbound.sums.oracles.listed import Listed
from sumbound.sums.oracles.max_elimination import MaxElimination, cheap_eliminator
from sumbound.sums.oracles.maxsat import MaxSat
from sumbound.sums.oracles.min_cut import MinCut
from sumbound.sums.oracles.protocol import Oracle, count_states
from sumbound.sums.oracles.user import UserOracle
from sumbound.sums.problems.attractive import flips_to_attract
from sumbound.sums.problems.base import Problem
from sumbound.sums.problems.cnf import CNF
from sumbound.sums.problems.factor_graph import FactorGraph
from sumbound.sums.problems.graph_simplification import restrict
from sumbound.sums.problems.oracle_problem import OracleProblem
from sumbound.sums.problems.permanent import Permanent
from sumbound.sums.problems.spins import as_spins, is_ising
from sumbound.sums.problems.views import can_view, view
from sumbound.sums.problems.weighted_set import WeightedSet
from sumbound.sums.rounding import allowance

#: About half a second a solve.
_MOST_ENTRIES = 3e8
#: The joint states of a block, each with the most entries that elimination may then take.
_BLOCKS = {256: _MOST_ENTRIES / 30, 16: _MOST_ENTRIES / 3, 4: _MOST_ENTRIES / 3}


def oracle_for(problem: Problem, shrink: bool, seconds: float, memory: int) -> Oracle:
    """With `shrink`, about `seconds` may go into finding fewer variables to perturb."""
    match problem:
        case FactorGraph():
            return _for_graph(problem, shrink, seconds, memory)
        case CNF():
            return MaxSat(problem, shrink, seconds)
        case Permanent():
            return Assignment(problem, shrink)
        case WeightedSet():
            return Listed(problem)
        case OracleProblem():
            return UserOracle(problem)
    raise UnsupportedError(f"there is no oracle for {problem!r}")


def _tidy(graph: FactorGraph) -> FactorGraph:
    return restrict(graph, np.ones(count_states(graph.sizes), np.bool_))


def _for_graph(graph: FactorGraph, shrink: bool, seconds: float, memory: int) -> Oracle:
    graph = _tidy(graph)
    if is_ising(graph) and (flips := flips_to_attract((spins := as_spins(graph)).couplings)) is not None:
        return MinCut(spins, flips)
    if shrink and graph.whole and (graph.sizes == 2).all() and can_view(graph, CNF):
        return MaxSat(view(graph, CNF), shrink, seconds)
    variables = independent_support(graph) if shrink else np.arange(len(graph.sizes))
    graph, count = with_singles(graph, variables), len(variables)
    eliminator = cheap_eliminator(graph, _MOST_ENTRIES, memory)
    return MaxElimination(graph, count, eliminator) if eliminator else GeneralMap(graph, count)


def block_oracle(graph: FactorGraph, seconds: float, memory: int) -> Oracle:
    """An oracle whose perturbed variables are blocks of the graph's own, as large as it can afford."""
    graph = _tidy(graph)
    variables = independent_support(graph)
    choices = merge(graph, variables, list(_BLOCKS))
    for (starts, members), most_entries in zip(choices, _BLOCKS.values(), strict=True):
        blocked = with_blocks(graph, starts, members)
        if eliminator := cheap_eliminator(blocked, most_entries, memory):
            return MaxElimination(blocked, len(starts) - 1, eliminator)
    for starts, members in choices[1:]:
        if fused := fuse(graph, starts, members):
            count, error = len(starts) - 1, allowance(graph.ln_magnitudes(), steps=graph.factor_count)
            return GeneralMap(with_singles(fused, np.arange(count)), count, error)
    return _for_graph(graph, True, seconds, memory)
