"""The normal distribution on an interval, however far out or narrow.

Everything is measured from the interval's peak, its point nearest to mu. On either side of the peak the density,
relative to the peak's, is exp(-s t - t**2 / 2) at t sds away, where the peak itself is s >= 0 sds from mu.
"""

import math

import numpy as np

from ellipsa.kernels.cpu.elementary import exp, log
from ellipsa.kernels.cpu.jit import In1, Out1, inlined, kernel, subroutine
from ellipsa.kernels.cpu.lanes import TILE, read, write
from ellipsa.kernels.cpu.normal import mills_ratio
from ellipsa.kernels.cpu.simd import LANES, Vector, any_lane, load, maximum, minimum, splat, sqrt, store, where

_SHALLOW = 0.25  # a fall in log-density under which a difference of tails would cancel
_NEGLIGIBLE = 46.0  # a fall beyond which the rest adds nothing to the first two moments
_NEAR_BOUND = 1e-3
_ODD_FACTORIALS = np.array([1 / math.factorial(n) for n in range(3, 23, 2)])
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)


@inlined
def _sides(lower: Vector, upper: Vector, mu: Vector, sigma: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """The peak, its s, and the widths in sds below and above it."""
    peak = minimum(upper, maximum(lower, mu))
    return peak, minimum(1e300, abs(peak - mu) / sigma), (peak - lower) / sigma, (upper - peak) / sigma


@inlined
def _fall(s: Vector, t: Vector) -> Vector:
    return t * (s + 0.5 * t)


@inlined
def _beyond(s: Vector, width: Vector) -> tuple[Vector, Vector]:
    """The density at one side's bound, and the mass that the bound cuts off."""
    edge = exp(-_fall(s, width))
    return edge, edge * mills_ratio(s + width)


@inlined
def _mass(s: Vector, below: Vector, above: Vector, by_tails: Vector) -> Vector:
    """The interval's mass: `by_tails`, except where it is so shallow that a difference of tails has cancelled."""
    width = below + above
    shallow = _fall(s, width) < _SHALLOW
    if not any_lane(shallow):
        return by_tails
    # The Taylor series about the midpoint, integrated. Its odd terms vanish, and the even are Hermite polynomials.
    offset, half = 0.5 * abs(above - below), 0.5 * width
    slope, curvature = (s + offset) * half, half * half
    previous, term, series = splat(0.0), splat(1.0), splat(1.0)
    for j in range(len(_ODD_FACTORIALS)):
        n = 2.0 * j
        factor = slope * slope - (2.0 * n + 1.0) * curvature
        previous, term = term, factor * term - (n * (n - 1.0)) * (curvature * curvature) * previous
        series += term * _ODD_FACTORIALS[j]
    return where(shallow, width * series * exp(-_fall(s, offset)), by_tails)


@kernel
def relative_mass(lower: In1, upper: In1, mu: In1, sigma: In1, out: Out1) -> None:
    """P(lower < X <= upper) divided by the standard density at the peak."""
    for i in range(0, len(out), LANES):
        _, s, below, above = _sides(read(lower, i), read(upper, i), read(mu, i), read(sigma, i))
        tail = mills_ratio(s)
        write(out, i, _mass(s, below, above, (tail - _beyond(s, below)[1]) + (tail - _beyond(s, above)[1])))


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


@subroutine
def _refine(starts: In1, tails: In1, targets: In1, walks: Out1, mills: Out1, excesses: Out1, count: int) -> None:
    for j in range(0, count, LANES):
        store(mills, j, mills_ratio(load(starts, j) + load(walks, j)))
    for j in range(0, count, LANES):
        fallen = log(load(mills, j) / load(tails, j)) - _fall(load(starts, j), load(walks, j))
        store(excesses, j, fallen - load(targets, j))
    for j in range(0, count, LANES):
        walk = load(walks, j)
        store(walks, j, walk + _step_to_tail(load(starts, j) + walk, load(mills, j), load(excesses, j)))


@kernel
def quantile(q: In1, lower: In1, upper: In1, mu: In1, sigma: In1, out: Out1) -> None:
    """Walks out from the peak until the untruncated tail has fallen to the share of it that q leaves."""
    starts, tails, targets, walks = np.empty(TILE), np.empty(TILE), np.empty(TILE), np.empty(TILE)
    directions, fringes, mills, excesses = np.empty(TILE), np.empty(TILE), np.empty(TILE), np.empty(TILE)
    for start in range(0, len(out), TILE):
        stop = min(start + TILE, len(out))
        for i in range(start, stop, LANES):
            share, j = read(q, i), i - start
            _, s, below, above = _sides(read(lower, i), read(upper, i), read(mu, i), read(sigma, i))
            tail = mills_ratio(s)
            (edge_below, cut_below), (edge_above, cut_above) = _beyond(s, below), _beyond(s, above)
            mass = _mass(s, below, above, (tail - cut_below) + (tail - cut_above))
            leftwards = ((share * mass < tail - cut_below) & (below > 0.0)) | (above == 0.0)
            kept, cut = where(leftwards, share, 1.0 - share), where(leftwards, cut_below, cut_above)
            store(starts, j, s)
            store(tails, j, tail)
            store(targets, j, kept * (mass / tail) + cut / tail)
            store(directions, j, where(leftwards, -1.0, 1.0))
            store(fringes, j, minimum(share, 1.0 - share) * mass / where(share < 0.5, edge_below, edge_above))
        for j in range(0, stop - start, LANES):
            store(targets, j, log(load(targets, j)))
        for j in range(0, stop - start, LANES):
            store(walks, j, _step_to_tail(load(starts, j), load(tails, j), -load(targets, j)))
        for _ in range(2):  # the error falls from 0.1 through 1e-5 to nothing
            _refine(starts, tails, targets, walks, mills, excesses, stop - start)
        for i in range(start, stop, LANES):
            share, low, high, centre, scale = read(q, i), read(lower, i), read(upper, i), read(mu, i), read(sigma, i)
            j = i - start
            x = minimum(high, maximum(low, centre)) + scale * (load(directions, j) * load(walks, j))
            # Close to a bound, the distance from it is what must be right.
            bound, inwards = where(share < 0.5, low, high), where(share < 0.5, scale, -scale)
            fringe, slope = load(fringes, j), (bound - centre) / inwards
            near = fringe * (abs(slope) + 1.0) < _NEAR_BOUND
            x = where(near, bound + inwards * _step_from_bound(fringe, slope), x)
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
