"""Bounds from counts and models of a formula."""

import math

from sumbound.sums.methods.protocol import Bound
from sumbound.sums.problems.cnf import CNF
from sumbound.sums.rounding import allowance


def bound_of_count(formula: CNF, count: int) -> Bound:
    """The exact sum of an unweighted formula with this many models."""
    if not count or formula.whole_multiplier is not None:
        return Bound.whole(count * (formula.whole_multiplier or 0))
    ln_count = math.log(count)
    return Bound.exactly(ln_count + formula.ln_multiplier, formula.ln_weight_error() + allowance(ln_count))
