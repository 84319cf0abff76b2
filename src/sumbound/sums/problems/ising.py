"""Ising models, which are factor graphs on spins."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sumbound.errors import InputError
from sumbound.sums.arrays import Floats, Ints, starts_of
from sumbound.sums.problems.checks import real_array
from sumbound.sums.problems.factor_graph import FactorGraph


class Ising(FactorGraph):
    """ln w(s) = offset + sum_i h_i s_i + sum_{i<j} J_ij s_i s_j, for spins of -1 (state 0) and +1.

    `couplings` is symmetric with a zero diagonal, and dense or sparse. Positive is attractive.
    """

    def __init__(self, fields: ArrayLike, couplings: Any, offset: float = 0.0) -> None:
        import scipy.sparse

        h = real_array(fields, "fields")
        if not scipy.sparse.issparse(couplings):
            couplings = real_array(couplings, "couplings")
        if h.ndim != 1 or couplings.shape != (len(h), len(h)):
            raise InputError(f"fields of shape {h.shape} do not match couplings of shape {couplings.shape}")
        matrix = scipy.sparse.csr_array(couplings, copy=True)
        matrix.data = real_array(matrix.data, "couplings")
        if matrix.diagonal().any():
            raise InputError("couplings must have a zero diagonal; single-spin terms belong in the fields")
        if matrix.nnz and abs(matrix - matrix.T).max() > 1e-13 * abs(matrix).max():
            raise InputError("couplings must be symmetric: for one triangle T, pass T + T.T")
        upper = scipy.sparse.triu(matrix, format="csr").tocoo()
        vars(self).update(vars(Ising.from_pairs(h, upper.row, upper.col, upper.data, offset)))

    @staticmethod
    def from_pairs(
        fields: Floats, first: Ints, second: Ints, strengths: Floats, offset: float = 0.0
    ) -> "Ising":
        """A model from arrays that are already checked, and that list each pair of distinct spins once."""
        coupled = np.flatnonzero(strengths)
        model = Ising.__new__(Ising)
        model._store(
            np.full(len(fields), 2),
            starts_of(np.repeat([0, 1, 2], [1, len(fields), len(coupled)])),
            np.concatenate((np.arange(len(fields)), np.column_stack((first, second))[coupled].ravel())),
            np.concatenate(
                (
                    real_array([offset], "the offset"),
                    np.outer(fields, [-1, 1]).ravel(),
                    np.outer(strengths[coupled], [1, -1, -1, 1]).ravel(),
                )
            ),
        )
        return model
