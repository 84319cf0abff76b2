"""`soules`: Soules' upper bound, by rows and by columns, with the other side's scales tuned."""

from collections.abc import Iterator

import numpy as np

from sumbound.sums.arrays import Floats
from sumbound.sums.methods.permanent.minimising import tuned_scales
from sumbound.sums.methods.permanent.row_bound import soules_bound
from sumbound.sums.methods.permanent.scaling import Scaled, affordable_rounds, balanced
from sumbound.sums.problems.permanent import Permanent
from sumbound.sums.protocol import Bound, Budget, Step


def run(problem: Permanent, budget: Budget) -> Iterator[Step]:
    sides = [problem, problem.transposed()]
    for side in sides:
        largest = side.each_row(np.maximum, side.ln_entries)
        yield _bound(Scaled(side, 0.0, 0.0).divided(largest, np.zeros(side.size)))
    for side in sides:
        yield _bound(_tuned(balanced(side)))


def _bound(scaled: Scaled) -> Bound:
    return Bound(ln_upper=scaled.ln_factor + soules_bound(scaled.matrix, scaled.raised())[0] + scaled.error)


def _tuned(scaled: Scaled) -> Scaled:
    matrix, values = scaled.matrix, scaled.raised()

    def bound(ln_scales: Floats) -> tuple[float, Floats]:
        value, shares = soules_bound(matrix, values * np.exp(ln_scales)[matrix.columns])
        return value - ln_scales.sum(), matrix.column_sums(shares) - 1

    ln_scales = tuned_scales(bound, matrix.size, affordable_rounds(matrix, 30))
    return scaled.divided(np.zeros(matrix.size), -ln_scales)
