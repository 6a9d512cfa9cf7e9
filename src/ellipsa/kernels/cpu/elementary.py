"""exp and log on vectors, within about one unit in the last place. Numba has only scalar ones."""

import math

from ellipsa.kernels.cpu.jit import inlined
from ellipsa.kernels.cpu.simd import (
    Vector,
    exponent_to_low_bits,
    fraction_bits,
    low_bits_to_exponent,
    maximum,
    merge_bits,
    minimum,
    where,
)

_LOG2_E = 1 / math.log(2)
# log 2 in two parts. The first has 32 bits, so its product with an exponent is exact.
_LOG_2_HIGH = 0.6931471803691238
_LOG_2_LOW = 1.9082149292705877e-10
# Adding this rounds to an integer and leaves that integer, with the exponent bias, in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
_SMALLEST_NORMAL = 2.0**-1022
_LOG_SMALLEST_NORMAL = math.log(_SMALLEST_NORMAL)


@inlined
def exp(x: Vector) -> Vector:
    """e**x, with results below the smallest normal float flushed to zero. NaN passes through."""
    clipped = minimum(710.0, maximum(_LOG_SMALLEST_NORMAL, x))
    shifted = clipped * _LOG2_E + _ROUNDER
    power = shifted - _ROUNDER
    r = (clipped - power * _LOG_2_HIGH) - power * _LOG_2_LOW
    # The Taylor series to r**13, in pairs so that the chain of dependent steps is short.
    r2 = r * r
    r4 = r2 * r2
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600 + r * (1 / 6227020800))
    series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))
    series = where(power > 1023, series + series, series)  # 2**1024 itself is not a float
    return where(x < _LOG_SMALLEST_NORMAL, 0.0, series * low_bits_to_exponent(minimum(_ROUNDER + 1023, shifted)))


@inlined
def log(x: Vector) -> Vector:
    """The natural logarithm: minus infinity at zero, NaN below it."""
    subnormal = x < _SMALLEST_NORMAL
    scaled = where(subnormal, x * 2.0**54, x)
    power = merge_bits(exponent_to_low_bits(scaled), 2.0**52) - where(subnormal, 2.0**52 + 1077, 2.0**52 + 1023)
    mantissa = merge_bits(fraction_bits(scaled), 1.0)
    large = mantissa > math.sqrt(2.0)
    power = where(large, power + 1.0, power)
    f = where(large, mantissa * 0.5, mantissa) - 1.0
    # log(1 + f) = 2 atanh(s) with s = f / (2 + f), and 2 s = f - s f.
    s = f / (2.0 + f)
    z = s * s
    z2 = z * z
    z4 = z2 * z2
    low = (2 / 3 + z * (2 / 5)) + z2 * (2 / 7 + z * (2 / 9))
    middle = (2 / 11 + z * (2 / 13)) + z2 * (2 / 15 + z * (2 / 17))
    series = z * (low + z4 * (middle + z4 * (2 / 19 + z * (2 / 21))))
    result = power * _LOG_2_HIGH + (f - (s * (f - series) - power * _LOG_2_LOW))
    return where(x > 0.0, where(x < math.inf, result, x), where(x == 0.0, -math.inf, math.nan))
