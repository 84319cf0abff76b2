"""Checks on the arrays that users pass to a problem."""

import numpy as np
from numpy.typing import ArrayLike

from sumbound.errors import InputError
from sumbound.sums.arrays import Floats, Ints


def real_array(values: ArrayLike, what: str) -> Floats:
    """A finite float64 copy."""
    try:
        if np.iscomplexobj(values):
            raise TypeError
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must be a regular array of real numbers") from error
    if not np.isfinite(array).all():
        raise InputError(f"{what} must hold finite numbers only")
    return array


def integers(values: ArrayLike, what: str) -> Ints:
    array = real_array(values, what)
    if (array != np.round(array)).any() or (np.abs(array) > 2**53).any():
        raise InputError(f"{what} must hold integers only")
    return array.astype(np.int64)


def ln_of_weights(weights: Floats, what: str) -> Floats:
    if (weights < 0).any():
        raise InputError(f"{what} must not hold negative weights")
    with np.errstate(divide="ignore"):
        return np.log(weights)
