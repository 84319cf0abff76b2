"""Whole permanents from their remainders, which floats compute exactly."""

import math
from collections.abc import Sequence

import numpy as np

from sumbound.sums.compiled import inner

#: The part of the time left that may go on finding every digit of a count.
TIME_FOR_DIGITS = 0.3


def coprime_moduli(largest: int, ln_count: float) -> list[int]:
    """Odd moduli of at most `largest`, whose product exceeds exp(ln_count)."""
    moduli: list[int] = []
    product, candidate = 1, (largest - 1) | 1
    while math.log(product) <= max(ln_count, 0) + 1e-3:
        if math.gcd(product, candidate) == 1:
            moduli.append(candidate)
            product *= candidate
        candidate -= 2
    return moduli


def from_remainders(remainders: Sequence[int], moduli: Sequence[int]) -> int:
    value, product = 0, 1
    for remainder, modulus in zip(remainders, moduli, strict=True):
        value += product * ((remainder - value) * pow(product, -1, modulus) % modulus)
        product *= modulus
    return value


@inner
def reduced(value: float, modulus: float, inverse: float) -> float:
    """A remainder smaller in size than the modulus. It is exact for a whole value of at most 2^52."""
    return value - modulus * np.rint(value * inverse)
