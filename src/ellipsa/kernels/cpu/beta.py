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
_MOST_STEPS = 24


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
    value = maximum(1e-30, excess + 1.0) * (a / (a + 1.0))  # Lentz's method cannot start from zero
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


@subroutine
def _log_tails(a: Vector, b: Vector, x: Vector, y: Vector) -> tuple[Vector, Vector, Vector]:
    """Both log-tails and the log-term. The tail that lies beyond x, seen from the mean, is computed directly."""
    log_term, deviance, excess = _saddle_point(a, b, x, y)
    mirror = excess < x - y
    a, b, x, y = where(mirror, b, a), where(mirror, a, b), where(mirror, y, x), where(mirror, x, y)
    excess = where(mirror, -excess, excess)
    # At the centre of a huge distribution the fraction crawls, and a skewed normal is exact to rounding.
    central = (minimum(a, b) > _NEARLY_NORMAL) & (deviance < 2.0)
    direct = log_term - log(_continued_fraction(a, b, x, y, excess, where(central, 1.0, 0.0) == 0.0))
    if any_lane(central):
        z = copysign(sqrt(2.0 * deviance), excess) + (a - b) / (a + b) * sqrt(1.0 / a + 1.0 / b) / 3.0
        tail = PEAK * exp(-0.5 * z * z) * mills_ratio(abs(z))
        direct = where(central, log(where(z > 0.0, tail, 1.0 - tail)), direct)
    direct = minimum(0.0, direct)
    other = _log_complement(direct)
    return where(mirror, other, direct), where(mirror, direct, other), log_term


@kernel
def log_tails(a: In1, b: In1, x: In1, y: In1, below: Out1, above: Out1) -> None:
    """The logs of Beta(a, b)'s mass below and above x."""
    for i in range(0, len(below), LANES):
        lower, upper, _ = _log_tails(read(a, i), read(b, i), read(x, i), read(y, i))
        write(below, i, lower)
        write(above, i, upper)


@inlined
def _first_odds(a: Vector, b: Vector, log_mass: Vector) -> Vector:
    """The higher of two guesses, each of which errs low where it fails: a normal in the log-odds, and a power law."""
    n = a + b
    z = sqrt(-2.0 * log_mass) - 2.0 / (0.52 + sqrt(-2.0 * log_mass))
    log_share = log(a / n)
    log_beta = a * log_share + b * log(b / n) - _saddle_point(a, b, a / n, b / n)[0]
    power = exp((log_mass + log(a) + log_beta) / a)
    return maximum(where(power < a / n, power / (1.0 - power), 0.0), a / b * exp(-z * sqrt(1.0 / a + 1.0 / b)))


@kernel
def quantile_odds(first: In1, second: In1, below: In1, above: In1, out: Out1) -> None:
    """x / y where Beta(a, b) has these masses below and above x. Extreme cases may fail, so check the result.

    The log of a tail is concave in the log-odds, which lets Halley's method converge from afar.
    """
    for i in range(0, len(out), LANES):
        mirror = read(above, i) < read(below, i)
        a, b = where(mirror, read(second, i), read(first, i)), where(mirror, read(first, i), read(second, i))
        target = log(minimum(read(above, i), read(below, i)))
        odds = _first_odds(a, b, target)
        active = odds > 0.0
        for _ in range(_MOST_STEPS):
            x, y = odds / (1.0 + odds), 1.0 / (1.0 + odds)
            log_mass, _, log_term = _log_tails(a, b, x, y)
            slope = exp(log_term - log_mass)
            step = (target - log_mass) / slope
            step /= maximum(0.5, 1.0 + 0.5 * step * (a * y - b * x - slope))
            odds = where(active, odds * exp(step), odds)
            active = active & (abs(target - log_mass) > 1e-5)
            if not any_lane(active):
                break
        write(out, i, where(mirror, 1.0 / odds, odds))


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
