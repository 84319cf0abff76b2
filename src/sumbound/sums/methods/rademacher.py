"""Both ends from maxima perturbed by random signs, with the weighted Rademacher complexity."""

from collections.abc import Iterator

from sumbound.sums.oracles.choice import oracle_for
from sumbound.sums.perturbation.run import perturb, shrinking_seconds
from sumbound.sums.perturbation.signs import Signs
from sumbound.sums.problems.base import Problem
from sumbound.sums.protocol import Budget, Step


def run(problem: Problem, budget: Budget) -> Iterator[Step]:
    return perturb(lambda: oracle_for(problem, True, shrinking_seconds(budget), budget.memory), Signs, budget)
