"""The normal distribution on an interval, however far out or narrow.

Everything is measured from the interval's peak, its point nearest to mu. On either side of the peak the density,
relative to the peak's, is exp(-s t - t**2 / 2) at t sds away, where the peak itself is s >= 0 sds from mu.
"""

import numpy as np

from ellipsa.kernels.cpu.elementary import exp, log
from ellipsa.kernels.cpu.jit import In1, Out1, inlined, kernel, subroutine
from ellipsa.kernels.cpu.lanes import read, write
from ellipsa.kernels.cpu.normal import mills_ratio
from ellipsa.kernels.cpu.simd import LANES, Vector, any_lane, maximum, minimum, splat, sqrt, where

_SHALLOW = 0.25  # a fall in log-density under which a difference of tails would cancel
_NEGLIGIBLE = 46.0  # a fall beyond which the rest adds nothing to the first two moments
_NEAR_BOUND = 1e-3
_RECIPROCALS = 1 / np.arange(1.0, 27.0)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)


@inlined
def _sides(lower: Vector, upper: Vector, mu: Vector, sigma: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """The peak, its s, and the widths in sds below and above it."""
    peak = minimum(upper, maximum(lower, mu))
    return peak, abs(peak - mu) / sigma, (peak - lower) / sigma, (upper - peak) / sigma


@inlined
def _fall(s: Vector, t: Vector) -> Vector:
    return t * (s + 0.5 * t)


@subroutine
def _side(s: Vector, width: Vector, tail: Vector) -> tuple[Vector, Vector, Vector]:
    """The mass of one side, the mass cut off beyond it, and the density at its bound. `tail` is s's Mills ratio."""
    fall = _fall(s, width)
    edge = exp(-fall)
    cut = edge * mills_ratio(s + width)
    mass = where(width == 0.0, 0.0, tail - cut)
    shallow = (fall < _SHALLOW) & (width > 0.0)
    if any_lane(shallow):
        # The density's Taylor series, integrated term by term.
        slope, curvature = -s * width, -width * width
        previous, term, series = splat(0.0), splat(1.0), splat(1.0)
        for k in range(len(_RECIPROCALS) - 1):
            previous, term = term, (slope * _RECIPROCALS[k]) * term + (curvature * _RECIPROCALS[k]) * previous
            series += term * _RECIPROCALS[k + 1]
        mass = where(shallow, width * series, mass)
    return mass, cut, edge


@kernel
def relative_mass(lower: In1, upper: In1, mu: In1, sigma: In1, out: Out1) -> None:
    """P(lower < X <= upper) divided by the standard density at the peak."""
    for i in range(0, len(out), LANES):
        _, s, below, above = _sides(read(lower, i), read(upper, i), read(mu, i), read(sigma, i))
        tail = mills_ratio(s)
        write(out, i, _side(s, below, tail)[0] + _side(s, above, tail)[0])


@inlined
def _step_from_bound(mass: Vector, slope: Vector) -> Vector:
    """The width that holds a small `mass`, from a bound where the density is 1 and its log falls at `slope`."""
    u, v = slope * mass, mass * mass
    in_u = 1.0 + u * (1 / 2 + u * (1 / 3 + u * (1 / 4 + u * (1 / 5))))
    return mass * (in_u + v * (1 / 6 + u * (7 / 24 + u * (23 / 60)) + v * (7 / 120)))


@inlined
def _step_to_tail(s: Vector, mills: Vector, excess: Vector) -> Vector:
    """How far past s the log of the tail falls by `excess`, by its Taylor series to second order."""
    linear = excess * mills
    bend = minimum(mills, maximum(0.6 * mills, 1.0 / mills - s))  # true bounds, which rounding could break
    return 2.0 * linear / (1.0 + sqrt(1.0 + 2.0 * bend * linear))


@kernel
def quantile(q: In1, lower: In1, upper: In1, mu: In1, sigma: In1, out: Out1) -> None:
    for i in range(0, len(out), LANES):
        share, low, high, centre, scale = read(q, i), read(lower, i), read(upper, i), read(mu, i), read(sigma, i)
        peak, s, below, above = _sides(low, high, centre, scale)
        tail = mills_ratio(s)
        mass_below, cut_below, edge_below = _side(s, below, tail)
        mass_above, cut_above, edge_above = _side(s, above, tail)
        mass = mass_below + mass_above
        leftwards = (share * mass < mass_below) | (above == 0.0)
        outer = where(leftwards, share, 1.0 - share) * (mass / tail) + where(leftwards, cut_below, cut_above) / tail

        t = _step_to_tail(s, tail, -log(outer))
        for _ in range(3):  # the error falls from 0.1 through 1e-4 and 1e-12 to nothing
            mills = mills_ratio(s + t)
            t += _step_to_tail(s + t, mills, log(mills / tail) - log(outer) - _fall(s, t))
        x = peak + scale * where(leftwards, -t, t)

        # Close to a bound, the distance from it is what must be right.
        rising = share < 0.5
        bound, inwards = where(rising, low, high), where(rising, scale, -scale)
        part = where(rising, share, 1.0 - share) * mass / where(rising, edge_below, edge_above)
        slope = (bound - centre) / inwards
        x = where(part * (abs(slope) + 1.0) < _NEAR_BOUND, bound + inwards * _step_from_bound(part, slope), x)
        write(out, i, minimum(high, maximum(low, where((share == 0.0) | (share == 1.0), bound, x))))


@subroutine
def _side_moments(s: Vector, width: Vector, unit: Vector) -> tuple[Vector, Vector, Vector]:
    """Integrals of 1, t and t**2 times the density over one side, with t counted in `unit`s."""
    zeroth, first, second = splat(0.0), splat(0.0), splat(0.0)
    extent = width / unit
    for k in range(len(_NODES)):
        node = 0.5 + 0.5 * _NODES[k]
        mass = (0.5 * _WEIGHTS[k]) * extent * exp(-_fall(s, node * width))
        t = node * extent
        zeroth, first, second = zeroth + mass, first + mass * t, second + mass * t * t
    return zeroth, first, second


@kernel
def moments(lower: In1, upper: In1, mu: In1, sigma: In1, shift: Out1, spread: Out1, mean_fall: Out1) -> None:
    """In sds, the mean's distance above the peak and the sd; and the mean fall in log-density from the peak."""
    for i in range(0, len(shift), LANES):
        _, s, below, above = _sides(read(lower, i), read(upper, i), read(mu, i), read(sigma, i))
        reach = 2.0 * _NEGLIGIBLE / (s + minimum(s + 10.0, sqrt(s * s + 2.0 * _NEGLIGIBLE)))
        below, above = minimum(reach, below), minimum(reach, above)
        unit = maximum(below, above)
        left, right = _side_moments(s, below, unit), _side_moments(s, above, unit)
        mass = left[0] + right[0]
        mean, square = (right[1] - left[1]) / mass, (right[2] + left[2]) / mass
        write(shift, i, unit * mean)
        write(spread, i, unit * sqrt(square - mean * mean))
        write(mean_fall, i, s * unit * abs(mean) + 0.5 * unit * unit * square)
