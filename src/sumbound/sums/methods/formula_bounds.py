"""Bounds from counts, models and supports of a formula."""

import math
from collections.abc import Generator

import numpy as np

from sumbound.sums.arrays import Flags, Ints
from sumbound.sums.methods.protocol import Bound
from sumbound.sums.problems.cnf import CNF
from sumbound.sums.problems.cnf_rewriting import tidy
from sumbound.sums.rounding import allowance
from sumbound.sums.sat.backbone import without_backbone
from sumbound.sums.sat.solver import clauses_and_model, ln_weight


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


def satisfied(problem: CNF) -> Generator[Bound, None, tuple[CNF, Flags] | None]:
    """Yield the bound from one model. Return it with its tidy formula without XORs, unless Z is 0."""
    formula, model = clauses_and_model(tidy(problem))
    if model is None:
        yield Bound.whole(0)
        return None
    yield Bound(ln_lower=ln_weight(formula, model) - formula.ln_weight_error())
    return without_backbone(formula, model), model
