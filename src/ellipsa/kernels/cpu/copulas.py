"""Numbers as normal scores, how round they are, and their chances under a scale mixture of normals."""

import math

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.elementary import exp
from ellipsa.kernels.cpu.jit import In1, In2, Out1, Out2, OutIndex1, inlined, kernel
from ellipsa.kernels.cpu.lanes import read
from ellipsa.kernels.cpu.normal import mills_ratio
from ellipsa.kernels.cpu.simd import LANES, Vector, any_lane, maximum, minimum, splat, store, where

_ROOT_TWO_PI = math.sqrt(2 * math.pi)
# A score this many standard deviations from its prediction has no chance under it.
_REACH = 10.0
# Binary searches are made side by side on this many numbers, so that none waits for its own last step.
_TILE = 256
# A quotient this near a whole number, relative to its size, differs from it by rounding alone.
_ROUNDING = 2.0**-49
# An interval under this many standard deviations takes the density at its middle, to within a per cent or so.
_NARROW = 0.15


def interpolated_scores(numbers: Floats, knots: Floats, ends: Floats) -> tuple[Floats, Floats, Integers]:
    """Each number's normal score, density and piece. Scores run straight between knots, from `ends[k]` (2,)."""
    scores, densities, pieces = np.empty(len(numbers)), np.empty(len(numbers)), np.empty(len(numbers), np.int64)
    _interpolate(np.ascontiguousarray(numbers), knots, ends, scores, densities, pieces)
    densities *= np.exp(-0.5 * scores**2)
    return scores, densities, pieces


def coarsest_grids(numbers: Floats, grids: Floats) -> Integers:
    """The last of some ascending steps, each a multiple of the one before, that each number is a multiple of, or 0."""
    found = np.empty(len(numbers), np.int64)
    _coarsest(np.ascontiguousarray(numbers), 1 / grids, found)
    return found


def copula_ratios(
    low: Floats, high: Floats, means: Floats, spreads: Floats, scales: Floats, weights: Floats | None = None
) -> Floats:
    """(scales, n): the chance of each interval of scores under N(mean, (spread x scale)^2) over that under N(0, 1).

    With `weights` it is their weighted sum, (1, n). `low` and `high` may be one interval for all the means. No normal
    is wider than the standard one.
    """
    n = len(means)
    low, high, means, spreads = (
        np.resize(each, LANES) if n < LANES else np.ascontiguousarray(each) for each in (low, high, means, spreads)
    )
    ratios = np.empty((len(scales) if weights is None else 1, max(n, LANES)))
    _ratios(low, high, means, spreads, 1 / scales, np.ones(len(scales)) if weights is None else weights, ratios)
    return ratios[:, :n]


@kernel
def _interpolate(numbers: In1, knots: In1, ends: In2, scores: Out1, slopes: Out1, pieces: OutIndex1) -> None:
    for start in range(0, len(numbers), _TILE):
        own, found, span = numbers[start : start + _TILE], pieces[start : start + _TILE], len(knots) - 1
        found[:] = 0
        while span > 1:
            half = span >> 1
            for i in range(len(own)):
                found[i] += half * (knots[np.uint64(found[i] + half)] <= own[i])
            span -= half
        for i in range(len(own)):
            piece = np.uint64(found[i])
            low, high = knots[piece], knots[piece + np.uint64(1)]
            slope = (ends[piece, 1] - ends[piece, 0]) / (high - low)
            number = low if own[i] < low else high if own[i] > high else own[i]
            scores[start + i], slopes[start + i] = ends[piece, 0] + slope * (number - low), slope / _ROOT_TWO_PI


@kernel
def _coarsest(numbers: In1, inverses: In1, found: OutIndex1) -> None:
    for i in range(len(numbers)):
        grid = 0
        while grid + 1 < len(inverses):
            steps = numbers[i] * inverses[grid + 1]
            if not abs(steps - np.rint(steps)) <= _ROUNDING * abs(steps):
                break
            grid += 1
        found[i] = grid


@inlined
def _density(score: Vector) -> Vector:
    return exp(-0.5 * minimum(score * score, 1400.0)) * (1 / _ROOT_TWO_PI)


@inlined
def _tail(score: Vector) -> Vector:
    """The mass beyond a score."""
    z = minimum(abs(score), 3 * _REACH)
    return _density(z) * mills_ratio(z)


@kernel
def _ratios(low: In1, high: In1, means: In1, spreads: In1, narrowings: In1, weights: In1, ratios: Out2) -> None:
    for start in range(0, len(means), LANES):
        first, last, mean, precision = read(low, start), read(high, start), read(means, start), 1 / read(spreads, start)
        known = abs(first + last - mean) * precision < np.inf
        usual, summed = splat(1.0), splat(0.0)
        # The standard normal comes first.
        for k in range(-1, len(narrowings)):
            inverse = splat(1.0) if k < 0 else maximum(precision * narrowings[k], 1.0)
            a, b = (first, last) if k < 0 else ((first - mean) * inverse, (last - mean) * inverse)
            middle = abs(0.5 * (a + b))
            density = where(middle < (np.inf if k < 0 else _REACH), _density(middle), 0.0)
            wide = (b - a > _NARROW) & (middle < (splat(_REACH / 2) if k < 0 else _REACH + 0.5 * (b - a)))
            if any_lane(wide):
                below, above = _tail(a), _tail(b)
                mass = where((a < 0.0) & (b > 0.0), 1.0 - below - above, abs(below - above))
                density = where(wide, mass / (b - a), density)
            if k < 0:
                usual = 1 / density
            else:
                ratio = weights[k] * where(known, density * inverse * usual, 1.0)
                summed = ratio + (summed if len(ratios) == 1 else splat(0.0))
                store(ratios, (min(k, len(ratios) - 1), min(start, len(means) - LANES)), summed)
