"""exp and log without branches or library calls, so that a loop over them vectorises. Good to a few ulps."""

import math

import numpy as np

from gddist.families.formula import formula

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the high part times an exponent is exact
_LOG2_E, _SQRT2 = 1 / math.log(2), math.sqrt(2)
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, 1, -1))
_ATANH_SERIES = tuple(2 / n for n in range(21, 1, -2))
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_SMALLEST_ARGUMENT = -700.0
LARGEST_ARGUMENT = 200.0  # leaves room to multiply and square the result


@formula
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """An even number of coefficients, highest power first. Two chains of steps run side by side."""
    odd, even = coefficients[0], coefficients[1]
    for pair in range(1, len(coefficients) // 2):
        odd, even = odd * (x * x) + coefficients[2 * pair], even * (x * x) + coefficients[2 * pair + 1]
    return odd * x + even


@formula
def exp_and_expm1(x: float) -> tuple[float, float]:
    """eˣ and eˣ − 1. Past LARGEST_ARGUMENT both go on along their tangent, and so never overflow."""
    bounded = min(max(x, _SMALLEST_ARGUMENT), LARGEST_ARGUMENT)
    exponent = np.rint(bounded * _LOG2_E)
    rest = bounded - exponent * _LN2_HIGH - exponent * _LN2_LOW
    growth = rest + rest * rest * _polynomial(_EXP_SERIES, rest)
    growth += (1 + growth) * max(x - LARGEST_ARGUMENT, 0.0)
    power = float(np.int64((np.int64(np.int32(exponent)) + _EXPONENT_BIAS) << _MANTISSA_BITS).view(np.float64))
    return power * growth + power, power * growth + (power - 1)


@formula
def exp(x: float) -> float:
    return exp_and_expm1(x)[0]


@formula
def _log_near_one(excess: float, base: float, exponent: float) -> float:
    """log(2^exponent · (1 + excess / base)), for a ratio between √½ and √2."""
    z = excess / (2 * base + excess)
    series = _polynomial(_ATANH_SERIES, z * z)
    return exponent * _LN2_HIGH + (2 * z + (z * z * z * series + exponent * _LN2_LOW))


@formula
def log(x: float) -> float:
    """For positive x."""
    biased = np.float64(x * _SQRT2).view(np.int64) >> _MANTISSA_BITS
    base = float(np.int64(biased << _MANTISSA_BITS).view(np.float64))
    return _log_near_one(x - base, base, float(np.int32(biased - _EXPONENT_BIAS)))


@formula
def log1p_of_fraction(x: float) -> float:
    """log(1 + x), for x between 0 and 1."""
    halved = 1.0 if x > _SQRT2 - 1 else 0.0
    return _log_near_one(x - halved, 1 + halved, halved)
