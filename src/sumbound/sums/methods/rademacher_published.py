"""The interval of Kuck, Sabharwal and Ermon (2018), on the problem as it was given."""

from collections.abc import Iterator

from sumbound.sums.oracles.choice import oracle_for
from sumbound.sums.perturbation.published import PublishedSigns
from sumbound.sums.perturbation.run import perturb
from sumbound.sums.problems.base import Problem
from sumbound.sums.protocol import Budget, Step


def run(problem: Problem, budget: Budget) -> Iterator[Step]:
    return perturb(
        lambda: oracle_for(problem, False, 0, budget.memory), PublishedSigns, budget, trivial_ends=False
    )
