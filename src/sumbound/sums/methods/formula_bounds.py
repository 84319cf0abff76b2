"""Bounds from counts, models and supports of a formula."""

import math

import numpy as np

from sumbound.sums.arrays import Flags, Ints
from sumbound.sums.methods.protocol import Bound
from sumbound.sums.problems.cnf import CNF
from sumbound.sums.rounding import allowance
from sumbound.sums.sat.solver import ln_weight


def bound_of_count(formula: CNF, count: int) -> Bound:
    """The exact sum of an unweighted formula with this many models."""
    if not count or formula.whole_multiplier is not None:
        return Bound.whole(count * (formula.whole_multiplier or 0))
    ln_count = math.log(count)
    return Bound.exactly(ln_count + formula.ln_multiplier, formula.ln_weight_error() + allowance(ln_count))


def bound_of_support(formula: CNF, support: Ints) -> Bound:
    """Each assignment of the support counts at most once, with the others at their heavier literals."""
    ln_terms = formula.ln_weights.max(axis=1)
    ln_terms[support] = np.logaddexp(*formula.ln_weights[support].T)
    return Bound(ln_upper=math.fsum(ln_terms) + formula.ln_multiplier + formula.ln_weight_error())


def bound_of_model(formula: CNF, model: Flags) -> Bound:
    return Bound(ln_lower=ln_weight(formula, model) - formula.ln_weight_error())
