"""Bound the true error of decision stumps on the Wisconsin breast cancer data, from scikit-learn."""

import numpy as np
from sklearn.datasets import load_breast_cancer

import sumbound

features, labels = load_breast_cancer(return_X_y=True)
train, test = np.split(np.random.default_rng(0).permutation(len(labels)), [450])

# The class and the prior must not depend on the data, so the thresholds are powers of 2^(1/8).
# The prior favours the rounder ones.
steps = np.arange(-12 * 8, 12 * 8)
thresholds = 2.0 ** (steps / 8)
halvings = 3 - np.log2(np.gcd(steps, 8))
above = (features.T[:, None, :] > thresholds[:, None]).reshape(-1, len(labels))
predictions = np.concatenate((above, ~above))
prior = np.tile(4.0**-halvings, 2 * features.shape[1])

listed = sumbound.HypothesisClass(predictions[:, train], prior)
listed_complexity = listed.complexity(seed=0)
errors = listed.training_errors(labels[train])
bounds = listed_complexity.error_bound(errors, listed.ln_prior, sharp=True)
best = bounds.argmin()
test_error = (predictions[best, test] != labels[test]).mean()
print(f"{len(predictions)} stumps with a prior\n{listed_complexity}")
print(f"Best stump: training error {errors[best]:.1%}, true error at most {bounds[best]:.1%}")
print(f"Its error on {len(test)} other examples: {test_error:.1%}")

# Stumps with any real threshold are too many to list, but sorting fits them exactly.
order = np.argsort(features[train], axis=0)
ranked = np.take_along_axis(features[train], order, axis=0)
can_split = np.diff(ranked, axis=0, append=np.inf) > 0


def fit(signs, prior_weight):
    """The largest sum of signs times predictions. All stumps have ln p = 0, so the prior drops out."""
    return np.abs(signs.sum() - 2 * signs[order].cumsum(axis=0))[can_split].max()


fitted_complexity = sumbound.FittedClass(fit, len(train)).complexity(seed=0)
least_error = (1 - fit(2.0 * labels[train] - 1, 0) / len(train)) / 2
fitted_bound = fitted_complexity.error_bound(least_error, 0, sharp=True)
print(f"\nStumps with any threshold\n{fitted_complexity}")
print(f"Best stump: training error {least_error:.1%}, true error at most {fitted_bound:.1%}")
