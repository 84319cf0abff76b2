"""The oracle of narrow factor graphs: exact elimination, with maxima in place of sums."""

import math

import numpy as np

from sumbound.sums.arrays import Floats, Ints
from sumbound.sums.elimination.exact import Eliminator
from sumbound.sums.elimination.ordering import first_orders
from sumbound.sums.elimination.plan import exact_plan
from sumbound.sums.elimination.tree_annealing import annealed
from sumbound.sums.oracles.graph import GraphOracle
from sumbound.sums.oracles.protocol import Solution
from sumbound.sums.problems.factor_graph import FactorGraph

_MOST_PLACES_A_VARIABLE = 100
_MOST_TO_ANNEAL, _SWEEPS = 3000, 500


def cheap_eliminator(graph: FactorGraph, most_entries: float, memory: int) -> Eliminator | None:
    """The search does a fixed amount of work, so that the clock cannot change its answer."""

    def entries(order: Ints) -> float:
        plan = exact_plan(graph, order)
        return plan.entries if plan else math.inf

    count = len(graph.sizes)
    if not count or len(graph.scopes) > _MOST_PLACES_A_VARIABLE * (count + 10):
        return None
    order = min(first_orders(graph), key=entries)
    if 1000 * count < entries(order) < math.inf and count <= _MOST_TO_ANNEAL:
        order = annealed(graph, order, _SWEEPS, np.random.default_rng(0))
    plan = exact_plan(graph, order)
    if plan is None or plan.entries > most_entries:
        return None
    eliminator = Eliminator(plan)
    return eliminator if eliminator.memory <= memory else None


class MaxElimination(GraphOracle):
    def __init__(self, graph: FactorGraph, blocks: int, eliminator: Eliminator) -> None:
        super().__init__(graph, blocks)
        self._eliminator = eliminator

    def solve(self, bonuses: Floats, seconds: float) -> Solution:
        value, error = self._eliminator.maximum(self.tables(bonuses))
        return Solution(value - error, value + error) if value > -math.inf else Solution(value, value)
