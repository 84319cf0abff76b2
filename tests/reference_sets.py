"""Random explicit sets, and the same sums behind a user's oracle."""

import numpy as np
from reference import STYLES, random_weights
from scipy.special import logsumexp

import sumbound


def random_points(random, variables=5, style=None):
    """The sizes, some distinct points and their ln weights, of which at least one is finite."""
    sizes = random.choice([1, 2, 2, 3, 5], variables)
    points = np.unique(random.integers(sizes, size=(random.integers(1, 60), variables)), axis=0)
    weights = random_weights(random, len(points), style or random.choice(STYLES))
    weights[0] = weights[0] or 1.0
    with np.errstate(divide="ignore"):
        return sizes, points, np.log(weights)


def random_set(random, **options):
    """The problem and its ln Z."""
    _, points, ln_weights = random_points(random, **options)
    return sumbound.WeightedSet(points, np.exp(ln_weights)), float(logsumexp(ln_weights))


def random_oracle_problem(random, gap=0.0, **options):
    """The problem and its ln Z. With a gap, the oracle gives only ends for each maximum."""
    sizes, points, ln_weights = random_points(random, **options)

    def maximise(bonuses):
        best = max(ln_weights + sum(bonuses[index][states] for index, states in enumerate(points.T)))
        return (best - gap, best + gap) if gap else best

    least = ln_weights[np.isfinite(ln_weights)].min() if random.random() < 0.5 else -np.inf
    return sumbound.OracleProblem(sizes, maximise, least), float(logsumexp(ln_weights))
