"""The user's own oracle, with its answers checked."""

import math
from typing import Any

import numpy as np

from sumbound.errors import InputError
from sumbound.sums.arrays import Floats
from sumbound.sums.oracles.protocol import Oracle, Solution
from sumbound.sums.problems.oracle_problem import OracleProblem
from sumbound.sums.rounding import allowance


def checked_solution(answer: Any, terms: Floats, who: str) -> Solution:
    """A number or a pair from the user's code, widened for the rounding of a sum that has these terms."""
    try:
        found, bound = map(float, np.broadcast_to(answer, 2))
    except (TypeError, ValueError) as error:
        raise InputError(f"{who} must return a number, or a value and an upper bound: {error}") from error
    slack = allowance(np.append(terms, found), steps=len(terms) + 64)
    if not found - slack <= bound or found == math.inf:
        raise InputError(f"{who} returned {answer!r}, which is not a value with an upper bound on it")
    return Solution(found - slack, bound + slack)


class UserOracle(Oracle):
    def __init__(self, problem: OracleProblem) -> None:
        self.states, self._problem = problem.sizes, problem

    def solve(self, bonuses: Floats, seconds: float) -> Solution:
        sizes, given = self.states, bonuses.copy()
        if len(sizes) and (sizes == sizes[0]).all():
            shaped: Any = given.reshape(len(sizes), -1)
        else:
            shaped = np.split(given, np.cumsum(sizes))[:-1]
        try:
            answer = self._problem.maximise(shaped)
        except Exception as error:
            raise InputError(f"the oracle raised {type(error).__name__}: {error}") from error
        return checked_solution(answer, bonuses, "the oracle")

    def ln_most(self, seconds: float) -> Solution:
        solution = super().ln_most(seconds)
        if -math.inf < solution.bound < self._problem.ln_least:
            raise InputError(f"ln_least is above the oracle's largest ln w, {solution.bound:.6g}")
        return solution

    def ln_least(self, seconds: float) -> float:
        return self._problem.ln_least
