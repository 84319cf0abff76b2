"""Ising models, which are factor graphs on spins."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from sumbound.errors import InputError
from sumbound.sums.arrays import starts_of
from sumbound.sums.problems.checks import real_array
from sumbound.sums.problems.factor_graph import FactorGraph


class Ising(FactorGraph):
    """ln w(s) = offset + sum_i h_i s_i + sum_{i<j} J_ij s_i s_j, for spins of -1 (state 0) and +1.

    `couplings` is symmetric with a zero diagonal, and dense or sparse. Positive is attractive.
    """

    def __init__(self, fields: ArrayLike, couplings: Any, offset: float = 0.0) -> None:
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
        upper.eliminate_zeros()
        self._store(
            np.full(len(h), 2),
            starts_of(np.repeat([0, 1, 2], [1, len(h), upper.nnz])),
            np.concatenate((np.arange(len(h)), np.column_stack(upper.coords).ravel())),
            np.concatenate(
                (
                    real_array([offset], "the offset"),
                    np.outer(h, [-1, 1]).ravel(),
                    np.outer(upper.data, [1, -1, -1, 1]).ravel(),
                )
            ),
        )
