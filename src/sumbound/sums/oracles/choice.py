"""The best oracle for each kind of problem."""

import numpy as np

from sumbound.errors import LimitError, UnsupportedError
from sumbound.sums.oracles.assignment import Assignment
from sumbound.sums.oracles.blocks import independent_support, merge
from sumbound.sums.oracles.general_map import GeneralMap
from sumbound.sums.oracles.graph import with_blocks
from sumbound.sums.oracles.listed import Listed
from sumbound.sums.oracles.max_elimination import MaxElimination, cheap_eliminator
from sumbound.sums.oracles.maxsat import MaxSat
from sumbound.sums.oracles.min_cut import MinCut
from sumbound.sums.oracles.protocol import Oracle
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

#: About half a second a solve.
_MOST_ENTRIES = 3e8
_MOST_STATES = 50_000_000
#: The joint states of a block: where elimination stays quick, and otherwise.
_LARGE_BLOCK, _SMALL_BLOCK = 256, 16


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
    if (states := graph.sizes.sum(dtype=float)) > _MOST_STATES:
        raise LimitError(f"{states:.0f} states are more than the {_MOST_STATES} that can be perturbed")
    return restrict(graph, np.ones(int(states), np.bool_))


def _for_graph(graph: FactorGraph, shrink: bool, seconds: float, memory: int) -> Oracle:
    graph = _tidy(graph)
    if is_ising(graph) and (flips := flips_to_attract((spins := as_spins(graph)).couplings)) is not None:
        return MinCut(spins, flips)
    if shrink and graph.whole and (graph.sizes == 2).all() and can_view(graph, CNF):
        return MaxSat(view(graph, CNF), shrink, seconds)
    variables = independent_support(graph) if shrink else np.arange(len(graph.sizes))
    return _on_blocks(with_blocks(graph, np.arange(len(variables) + 1), variables), len(variables), memory)


def _on_blocks(graph: FactorGraph, blocks: int, memory: int) -> Oracle:
    eliminator = cheap_eliminator(graph, _MOST_ENTRIES, memory)
    return MaxElimination(graph, blocks, eliminator) if eliminator else GeneralMap(graph, blocks)


def block_oracle(graph: FactorGraph, memory: int) -> Oracle:
    """An oracle whose perturbed variables are blocks of the graph's own."""
    graph = _tidy(graph)
    variables = independent_support(graph)
    starts, members = merge(graph, variables, _LARGE_BLOCK)
    blocked = with_blocks(graph, starts, members)
    if eliminator := cheap_eliminator(blocked, _MOST_ENTRIES / 30, memory):
        return MaxElimination(blocked, len(starts) - 1, eliminator)
    starts, members = merge(graph, variables, _SMALL_BLOCK)
    return _on_blocks(with_blocks(graph, starts, members), len(starts) - 1, memory)
