"""Gumbel perturbation of blocks of variables, which is tighter and harder to solve."""

from collections.abc import Iterator

from sumbound.sums.oracles.choice import block_oracle
from sumbound.sums.perturbation.gumbels import Gumbels
from sumbound.sums.perturbation.run import perturb, shrinking_seconds
from sumbound.sums.problems.factor_graph import FactorGraph
from sumbound.sums.protocol import Budget, Step


def run(problem: FactorGraph, budget: Budget) -> Iterator[Step]:
    return perturb(lambda: block_oracle(problem, shrinking_seconds(budget), budget.memory), Gumbels, budget)
