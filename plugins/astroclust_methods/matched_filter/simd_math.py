"""An exponential and a logarithm made of arithmetic alone, so that loops over them run in SIMD."""

import numpy as np
from numpy import float32

from .inner import inner

# ln(1 + t) / t for t from 0 to 1, as a polynomial that is good to 2 parts in a million.
_L0, _L1, _L2, _L3, _L4, _L5, _L6 = (
    np.polynomial.Chebyshev.interpolate(lambda t: np.log1p(t) / t, 6, [0, 1])
    .convert(kind=np.polynomial.Polynomial)
    .coef.astype(float32)
)
_LN_2 = float32(np.log(2))
# The layout of a float32 (IEEE 754).
_FRACTION_BITS = 23
_EXPONENT_BIAS = 127


@inner
def decay(x: float32) -> float32:
    """exp(-x) for x of 0 or more, to within 0.00001."""
    y = min(x, float32(32)) / float32(64)
    y = float32(1) - y * (float32(1) - y * (float32(1 / 2) - y * float32(1 / 6)))
    for _ in range(6):
        y *= y
    return y


@inner
def log(x: float32) -> float32:
    """ln x for x of 1 or more, from the exponent and the fraction that it is stored as."""
    bits = float32(x).view(np.int32)
    exponent = np.int32((bits >> _FRACTION_BITS) - _EXPONENT_BIAS)
    t = float32(np.int32(bits & (2**_FRACTION_BITS - 1))) * float32(2.0**-_FRACTION_BITS)
    series = _L0 + t * (_L1 + t * (_L2 + t * (_L3 + t * (_L4 + t * (_L5 + t * _L6)))))
    return float32(exponent) * _LN_2 + t * series
