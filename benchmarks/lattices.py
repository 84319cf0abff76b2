"""Generated Ising models that are too wide to eliminate."""

import itertools

import numpy as np
import scipy.sparse

import sumbound


def lattice_edges(*shape):
    numbers = np.arange(np.prod(shape)).reshape(shape)
    return np.concatenate(
        [np.stack([np.delete(numbers, end, axis).ravel() for end in (-1, 0)]) for axis in range(len(shape))],
        axis=1,
    )


def ising(edges, strength, attractive, seed):
    """Fields from U[-1, 1]; couplings from U[0, strength], or from U[-strength, strength] if mixed."""
    random, spins = np.random.default_rng(seed), edges.max() + 1
    couplings = random.uniform(0 if attractive else -strength, strength, edges.shape[1])
    upper = scipy.sparse.coo_array((couplings, tuple(edges)), shape=(spins, spins))
    return sumbound.Ising(random.uniform(-1, 1, spins), upper + upper.T)


def wide_models(seed=0):
    shapes = {
        "50x50 grid": (lattice_edges(50, 50), 0.5, 2.0),
        "12x12x12 lattice": (lattice_edges(12, 12, 12), 0.3, 1.5),
        "200 fully connected": (np.stack(np.triu_indices(200, 1)), 0.02, 0.25),
    }
    for (name, (edges, *strengths)), attractive, strong in itertools.product(
        shapes.items(), (True, False), (0, 1)
    ):
        label = f"{name}, {'attractive' if attractive else 'mixed'}, {strengths[strong]}"
        yield label, ising(edges, strengths[strong], attractive, seed)
