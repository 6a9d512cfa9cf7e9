"""Numbers as normal scores, how round they are, and their chances under a scale mixture of normals."""

import math

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.jit import In1, In2, Index1, Out1, Out2, OutIndex1, inlined, kernel

_ROOT_TWO_PI = math.sqrt(2 * math.pi)
# The normal density and upper tail at every 128th of a standard deviation. Straight lines between these are within a
# thousandth of the truth, which is ample for odds, and beyond the last both count as 0.
_PER_SD, _REACH = 128, 10
_DENSITIES = np.append(np.exp(-0.5 * (np.arange(_PER_SD * _REACH) / _PER_SD) ** 2) / _ROOT_TWO_PI, [0, 0])
_TAILS = np.array([0.5 * math.erfc(at / _PER_SD / math.sqrt(2)) for at in range(_PER_SD * _REACH)] + [0, 0])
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


def copula_ratios(low: Floats, high: Floats, means: Floats, spreads: Floats, scales: Floats, picks: Integers) -> Floats:
    """(scales, n): the chance of each interval of scores under N(mean, (spread x scale)^2) over that under N(0, 1).

    Interval i belongs to row `picks[i]` of `means` and `spreads`. No normal is wider than the standard one.
    """
    ratios = np.empty((len(scales), len(low)))
    _ratios(
        np.ascontiguousarray(low),
        np.ascontiguousarray(high),
        means,
        spreads,
        1 / scales,
        picks,
        _DENSITIES,
        _TAILS,
        ratios,
    )
    return ratios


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
def _looked_up(table: Floats, distance: float) -> float:
    place = min(abs(distance), _REACH) * _PER_SD
    at = np.uint64(place)
    return table[at] + (place - at) * (table[at + np.uint64(1)] - table[at])


@inlined
def _between(tails: Floats, low: float, high: float) -> float:
    first, second = _looked_up(tails, low), _looked_up(tails, high)
    return 1 - first - second if low < 0 < high else abs(first - second)


@kernel
def _ratios(
    low: In1,
    high: In1,
    means: In1,
    spreads: In1,
    narrowings: In1,
    picks: Index1,
    densities: In1,
    tails: In1,
    ratios: Out2,
) -> None:
    for i in range(len(low)):
        mean, middle, width = means[picks[i]], 0.5 * (low[i] + high[i]), high[i] - low[i]
        precision = 1 / spreads[picks[i]]
        if not abs(middle - mean) * precision < np.inf:
            ratios[:, i] = 1.0
            continue
        # One over the standard normal's mean density in the interval.
        if width > _NARROW and abs(middle) < _REACH / 2:
            usual = width / _between(tails, low[i], high[i])
        else:
            usual = _ROOT_TWO_PI * math.exp(0.5 * min(middle * middle, 1400.0))
        for k in range(len(narrowings)):
            inverse = max(precision * narrowings[k], 1.0)
            if width * inverse > _NARROW:
                ratios[k, i] = _between(tails, (low[i] - mean) * inverse, (high[i] - mean) * inverse) * usual / width
            else:
                ratios[k, i] = inverse * _looked_up(densities, (middle - mean) * inverse) * usual
