"""The scale on which a target's errors are most nearly Gaussian, and the shape that they have there."""

import math

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions.normal import Normal
from ellipsa.distributions.warped import IDENTITY, Polyline

# How far beyond the targets a logarithm's origin may lie, in mean absolute deviations.
_DISTANCES = (3, 1, 0.3, 0.1, 0.03, 0.01, 0.003)
_KNOTS = 65
# What a warp must gain, in nats: for each row, to be worth a second set of fits, and in all, to be more than chance.
_LEAST_GAIN_PER_ROW, _LEAST_GAIN = 0.01, 3.0
_SCORE_STEP = 0.4
# A shape is drawn towards the Gaussian as if by this many rows.
_PRIOR_ROWS = 50


def best_warp(target: Floats, predicted: Floats, weights: Floats) -> Polyline:
    """From a warped scale to that of an ascending, standardised `target`, by the likelihood that Box and Cox use.

    The candidates are asinh((y - origin) / width): nearly a logarithm from an origin below or above the targets, or
    one that draws in both tails. The origin follows the targets, so shifting them changes nothing.
    """
    # The targets in the order of their predictions stand in for a fit on each scale.
    fitted = target[np.searchsorted(np.sort(predicted.round(6)), predicted.round(6))]

    def cost(own: Floats, others: Floats) -> float:
        (variance, covariance), (_, other) = np.cov(own, others, aweights=weights, ddof=0)
        return math.log(max(variance - (covariance**2 / other if other > 0 else 0.0), 1e-12 * variance)) / 2

    median = float(np.median(target))
    deviation = np.average(np.abs(target - median), weights=weights)
    steps = [_tie_width(target, value) for value in (target[0], target[-1], median)]
    least, best = cost(target, fitted) - _LEAST_GAIN_PER_ROW - _LEAST_GAIN / len(target), IDENTITY
    for distance in deviation * np.array(_DISTANCES):
        choices = (target[0] - distance, distance / 4), (target[-1] + distance, distance / 4), (median, distance)
        for (origin, width), step in zip(choices, steps, strict=True):
            if distance * (1 + 1e-6) < step:
                continue
            warped = np.arcsinh((target - origin) / width)
            log_stretch = np.average(np.log(np.square(target - origin) + width**2), weights=weights) / 2
            if (own := cost(warped, np.arcsinh((fitted - origin) / width)) + log_stretch) < least:
                knots = np.linspace(warped[0], warped[-1], _KNOTS)
                least, best = own, _tamed((knots - warped.mean()) / warped.std(), origin + width * np.sinh(knots))
    return best


def _tie_width(target: Floats, value: float) -> float:
    """How near an origin may come to tied targets, whose density would grow without bound as it neared them.

    It is the distance that holds as many other targets as are tied, or half of the others.
    """
    distances = np.sort(np.abs(target - value))
    n_tied = np.count_nonzero(distances == 0)
    return float(distances[n_tied + min(n_tied, (len(target) - n_tied) // 2)]) if n_tied > 1 else 0.0


def _tamed(xs: Floats, ys: Floats) -> Polyline:
    """Beyond the targets, a steep end goes on at the geometric mean of its slope and the whole line's."""
    slopes, step = np.diff(ys)[[0, -1]] / np.diff(xs)[[0, -1]], (xs[1] - xs[0]) / 16
    low, high = step * np.minimum(slopes, np.sqrt(slopes * np.ptp(ys) / np.ptp(xs)))
    return Polyline(np.r_[xs[0] - step, xs, xs[-1] + step], np.r_[ys[0] - low, ys, ys[-1] + high])


def shape_of(errors: Floats, weights: Floats) -> Polyline:
    """From normal scores to the quantiles of held-out errors, as far out as three rows reach."""
    order, count = np.argsort(errors), len(errors)
    weights = weights[order] * (count / weights.sum())
    places = (np.cumsum(weights) + (1 - weights) / 2) / (count + 1)
    n_steps = max(3, int(Normal(0, 1).isf(3 / (count + 6)) / _SCORE_STEP))
    scores: Floats = _SCORE_STEP * np.arange(-n_steps, n_steps + 1, dtype=np.float64)
    # A scale is a mean absolute error, so a Gaussian's sd is sqrt(pi / 2) of it.
    usual = scores * math.sqrt(math.pi / 2)
    trust = count / (count + _PRIOR_ROWS)
    return Polyline(scores, trust * np.interp(Normal(0, 1).cdf(scores), places, errors[order]) + (1 - trust) * usual)
