import math

import numpy as np
import pytest
from reference import most_misses
from scipy.stats import binom

from sumbound.confidence import MeanSequence, WeightSummary, bernoulli_kl, kl_upper

#: Each law lies in [0, 1]: a way to draw from it, and its mean.
LAWS = {
    "uniform": (lambda random, size: random.random(size), 0.5),
    "rare": (lambda random, size: 1.0 * (random.random(size) < 0.02), 0.02),
    "nearly full": (lambda random, size: 1.0 * (random.random(size) < 0.98), 0.98),
    "skewed": (lambda random, size: random.random(size) ** 30, 1 / 31),
}


def summary_of(weights, ln_scale=0.0):
    with np.errstate(divide="ignore"):
        return WeightSummary.of(np.log(weights) + ln_scale)


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("failure", [0.05, 0.5])
def test_a_mean_sequence_holds_at_all_sizes_at_once(law, failure):
    (draw, mean), trials, misses = LAWS[law], 60, 0
    for seed in range(trials):
        random = np.random.default_rng(seed)
        ln_scale = random.uniform(-700, 700)
        sequence, missed = MeanSequence(failure, ln_scale), False
        for size in 1, 3, 30, 300, 10_000:
            sequence.add(summary_of(draw(random, size), ln_scale))
            lower, upper = sequence.ln_interval()
            missed |= not lower <= math.log(mean) + ln_scale <= upper
        misses += missed
        assert upper - lower < 0.8
    assert misses <= most_misses(trials, failure)


def test_one_sample_gives_no_more_than_markovs_inequality():
    sequence = MeanSequence(0.05)
    sequence.add(summary_of(np.ones(1)))
    lower, upper = sequence.ln_interval()
    assert math.log(0.05) - 2 < lower <= math.log(0.05) and upper == math.inf


def test_a_summary_keeps_the_count_and_the_mean():
    weights = np.append(np.random.default_rng(0).lognormal(0, 2, 999), 0)
    sequence = MeanSequence(0.05)
    for batch in np.split(weights, 10):
        summary = summary_of(batch)
        assert summary.mass.sum() + summary.dust == pytest.approx(100)
        sequence.add(summary)
    assert sequence.ln_mean() == pytest.approx(math.log(weights.mean()), abs=1e-12)


@pytest.mark.parametrize("truth", [0.01, 0.3, 0.9])
def test_the_kl_bound_misses_no_more_often_than_stated(truth):
    size, failure = 200, 0.05
    uppers = np.array([kl_upper(errors / size, -math.log(failure) / size) for errors in range(size + 1)])
    assert binom.pmf(np.flatnonzero(uppers < truth), size, truth).sum() <= failure
    assert bernoulli_kl(0.25, kl_upper(0.25, 0.1)) == pytest.approx(0.1)
    assert kl_upper(0.0, 0.1) == pytest.approx(-math.expm1(-0.1))
