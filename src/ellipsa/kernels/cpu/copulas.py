"""Numbers as normal scores, how round they are, and their chances under a scale mixture of normals."""

import math

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.jit import In1, In2, Index1, Out1, Out2, OutIndex1, Strided, kernel

_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_ROOT_HALF = math.sqrt(0.5)
# A quotient this near a whole number, relative to its size, differs from it by rounding alone.
_ROUNDING = 2.0**-49
# An interval under this many standard deviations takes the density at its middle, to within a per cent or so.
_NARROW = 0.15


def interpolated_scores(numbers: Floats, knots: Floats, ends: Floats) -> tuple[Floats, Floats, Integers]:
    """Each number's normal score, density and piece. Scores run straight between knots, from `ends[k]` (2,)."""
    scores, densities, pieces = np.empty(len(numbers)), np.empty(len(numbers)), np.empty(len(numbers), np.int64)
    _interpolate(np.ascontiguousarray(numbers), knots, ends, scores, densities, pieces)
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
    _ratios(low, high, means, spreads, scales, picks, ratios)
    return ratios


@kernel
def _interpolate(numbers: In1, knots: In1, ends: In2, scores: Out1, densities: Out1, pieces: OutIndex1) -> None:
    for i in range(len(numbers)):
        number = min(max(numbers[i], knots[0]), knots[-1])
        piece, span = 0, len(knots) - 1
        while span > 1:
            half = span >> 1
            piece += half * (knots[piece + half] <= number)
            span -= half
        slope = (ends[piece, 1] - ends[piece, 0]) / (knots[piece + 1] - knots[piece])
        score = ends[piece, 0] + slope * (number - knots[piece]) if numbers[i] == numbers[i] else np.nan
        scores[i], densities[i], pieces[i] = score, slope * math.exp(-0.5 * score * score) / _ROOT_TWO_PI, piece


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


@kernel
def _ratios(low: Strided, high: Strided, means: In1, spreads: In1, scales: In1, picks: Index1, ratios: Out2) -> None:
    for i in range(len(low)):
        mean, middle, width = means[picks[i]], 0.5 * (low[i] + high[i]), high[i] - low[i]
        if width > _NARROW:
            side = _ROOT_HALF if middle > 0 else -_ROOT_HALF
            usual = 0.5 * abs(math.erfc(side * low[i]) - math.erfc(side * high[i]))
        elif width > 0:
            usual = width * math.exp(-0.5 * middle * middle) / _ROOT_TWO_PI
        else:
            usual = 0.0
        for k in range(len(scales)):
            inverse = 1 / min(spreads[picks[i]] * scales[k], 1.0)
            if middle != middle:
                ratios[k, i] = 1.0
            elif width * inverse > _NARROW:
                side = _ROOT_HALF * inverse if middle > mean else -_ROOT_HALF * inverse
                ratios[k, i] = 0.5 * abs(math.erfc(side * (low[i] - mean)) - math.erfc(side * (high[i] - mean))) / usual
            else:
                ratios[k, i] = inverse * math.exp(0.5 * (middle * middle - ((middle - mean) * inverse) ** 2))
