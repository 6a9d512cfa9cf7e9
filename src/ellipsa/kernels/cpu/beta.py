"""The beta integral and its integrand in log space, right for parameters of any size.

They give the densities and tails of the beta, binomial and Student's t families. Each takes both x and y = 1 - x,
and trusts the smaller.
"""

import math

from ellipsa.kernels.cpu.coefficients import STIRLING_DENOMINATOR, STIRLING_NUMERATOR
from ellipsa.kernels.cpu.elementary import exp, log
from ellipsa.kernels.cpu.jit import In1, Out1, inlined, kernel, subroutine
from ellipsa.kernels.cpu.lanes import polynomial, read, write
from ellipsa.kernels.cpu.normal import PEAK, mills_ratio
from ellipsa.kernels.cpu.simd import LANES, Vector, any_lane, copysign, fma, maximum, minimum, splat, sqrt, where

_ATANH_SERIES = tuple(1 / k for k in range(27, 1, -2))
_NEARLY_NORMAL = 1e12


@subroutine
def _stirling_error(a: Vector) -> Vector:
    """log Gamma(a) - (a - 1/2) log(a) + a - log(2 pi) / 2"""
    t = 1.0 / where(a < 1.0, a + 1.0, a)
    error = t * polynomial(t * t, STIRLING_NUMERATOR) / polynomial(t * t, STIRLING_DENOMINATOR)
    if any_lane(a < 1.0):
        return where(a < 1.0, error - (a + 0.5) * log(a * t) - 1.0, error)
    return error


@subroutine
def _deviance(a: Vector, scale: Vector, share: Vector, excess: Vector) -> Vector:
    """a log(a / m) - (a - m) >= 0 for m = scale * share, given the `excess` a - m, which carries the digits."""
    expected = scale * share
    v = excess / (a + expected)
    near = v * (excess + 2.0 * a * (v * v) * polynomial(v * v, _ATANH_SERIES))
    log_ratio = log(a / expected)
    extreme = (abs(log_ratio) > 700.0) | (expected < 1e-300)
    if any_lane(extreme):
        log_ratio = where(extreme, log(a) - log(scale) - log(share), log_ratio)
    return where(a == 0.0, expected, where(abs(v) < 0.25, near, a * log_ratio - excess))


@subroutine
def _saddle_point(a: Vector, b: Vector, x: Vector, y: Vector) -> tuple[Vector, Vector, Vector]:
    """log(x**a y**b / B(a, b)), with no large terms to cancel; its deviance; and a y - b x."""
    n = a + b
    n_error = minimum(a, b) - (n - maximum(a, b))
    excess = where(x < y, fma(-n, x, a) - n_error * x, fma(n, y, -b) + n_error * y)
    deviance = _deviance(a, n, x, excess) + _deviance(b, n, y, -excess)
    stirling = _stirling_error(n) - _stirling_error(a) - _stirling_error(b)
    height = 0.5 * log(minimum(a, b) * (maximum(a, b) / n) * (0.5 / math.pi))
    return (height + stirling) - deviance, deviance, excess


@inlined
def _continued_fraction(a: Vector, b: Vector, x: Vector, y: Vector, excess: Vector, active: Vector) -> Vector:
    """x**a y**b / B(a, b) over the integral up to x, by Lentz's method. It converges fast below the mean."""
    value = (excess + 1.0) * (a / (a + 1.0))
    upper, lower = value, splat(0.0)
    after = 1.0 / (a + 1.0)
    m = 0.0
    while any_lane(active):
        m += 1.0
        before, after = after, 1.0 / (a + (2.0 * m + 1.0))
        common = m * ((b - m) * x) * before
        numerator = common * ((a + (m - 1.0)) * before) * ((a + b + (m - 1.0)) * x)
        denominator = m + common + ((a + m) * after) * (excess + 1.0 + m * (1.0 + y))
        lower = 1.0 / (denominator + numerator * lower)
        upper = denominator + numerator / upper
        change = upper * lower
        value = where(active, value * change, value)
        active = active & (abs(change - 1.0) > 4e-16)
    return value


@inlined
def _log_complement(log_p: Vector) -> Vector:
    p = exp(log_p)
    rest = 1.0 - p
    return log(rest) - ((rest - 1.0) + p)


@kernel
def log_tails(first: In1, second: In1, points: In1, complements: In1, below: Out1, above: Out1) -> None:
    """The logs of Beta(a, b)'s mass below and above x. The one that starts nearer to x is computed directly."""
    for i in range(0, len(below), LANES):
        a, b, x, y = read(first, i), read(second, i), read(points, i), read(complements, i)
        log_term, deviance, excess = _saddle_point(a, b, x, y)
        mirror = excess < x - y
        a, b, x, y = where(mirror, b, a), where(mirror, a, b), where(mirror, y, x), where(mirror, x, y)
        excess = where(mirror, -excess, excess)
        # At the centre of a huge distribution the fraction crawls, and a skewed normal is exact to rounding.
        central = (minimum(a, b) > _NEARLY_NORMAL) & (deviance < 2.0)
        slow = where(central, 1.0, 0.0)
        direct = log_term - log(_continued_fraction(a, b, x, y, excess, slow == 0.0))
        if any_lane(central):
            z = copysign(sqrt(2.0 * deviance), excess) + (a - b) / (a + b) * sqrt(1.0 / a + 1.0 / b) / 3.0
            tail = PEAK * exp(-0.5 * z * z) * mills_ratio(abs(z))
            direct = where(central, log(where(z > 0.0, tail, 1.0 - tail)), direct)
        direct = minimum(0.0, direct)
        other = _log_complement(direct)
        write(below, i, where(mirror, other, direct))
        write(above, i, where(mirror, direct, other))


@kernel
def log_term(a: In1, b: In1, x: In1, y: In1, out: Out1) -> None:
    """log(x**a y**b / B(a, b))"""
    for i in range(0, len(out), LANES):
        write(out, i, _saddle_point(read(a, i), read(b, i), read(x, i), read(y, i))[0])


@kernel
def stirling_error(a: In1, out: Out1) -> None:
    for i in range(0, len(out), LANES):
        write(out, i, _stirling_error(read(a, i)))


@kernel
def deviance(p: In1, q: In1, out: Out1) -> None:
    """p log(p / q) - p + q, which is never negative and keeps its digits where p is close to q."""
    for i in range(0, len(out), LANES):
        write(out, i, _deviance(read(p, i), splat(1.0), read(q, i), read(p, i) - read(q, i)))
