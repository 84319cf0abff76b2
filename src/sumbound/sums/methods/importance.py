"""Importance sampling whose weights are bounded by the mini-bucket bound, which gives both ends."""

import math
from collections.abc import Iterator

import numpy as np

from sumbound.sums.elimination.sampling import Proposal
from sumbound.sums.elimination.tightening import MiniBuckets
from sumbound.sums.methods.mini_buckets import tightened
from sumbound.sums.methods.protocol import Budget, Series, Step, WeightTally
from sumbound.sums.problems.factor_graph import FactorGraph


def run(problem: FactorGraph, budget: Budget) -> Iterator[Step]:
    def good_enough(buckets: MiniBuckets, seconds: float) -> bool:
        """Whether samples that are not counted put the bound so near Z that sampling gains more."""
        ln_weights = Proposal.of(buckets, budget).ln_weights(1)
        gap = buckets.ln_upper - np.logaddexp.reduce(ln_weights) + math.log(len(ln_weights))
        return gap < 0.5 or (gap < 4 and seconds < 0.85 * budget.seconds)

    if found := (yield from tightened(problem, budget, good_enough)):
        proposal, error = Proposal.of(found[0], budget), found[1]
        del found
        tally = WeightTally(budget.failure, proposal.error + error, proposal.ln_most)
        yield Series(proposal, tally, budget.samples)
