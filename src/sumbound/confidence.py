"""Concentration inequalities and confidence sequences. `failure` is the probability that a bound misses."""

import math

from sumbound.errors import InputError


def failure_probability(confidence: float) -> float:
    if not 0 < confidence < 1:
        raise InputError(f"confidence must lie strictly between 0 and 1, not {confidence}")
    return 1 - confidence


def bernoulli_kl(p: float, q: float) -> float:
    """kl(p || q) in nats, for 0 < q < 1."""
    ones = p * (math.log(p) - math.log(q)) if p > 0 else 0.0
    zeros = (1 - p) * (math.log1p(-p) - math.log1p(-q)) if p < 1 else 0.0
    return ones + zeros


def kl_upper(mean: float, divergence: float) -> float:
    """The largest q with kl(mean || q) <= divergence, rounded up."""
    low, high = mean, 1.0
    while low < (middle := (low + high) / 2) < high:
        if bernoulli_kl(mean, middle) > divergence * (1 + 1e-9) + 1e-15:
            high = middle
        else:
            low = middle
    return high
