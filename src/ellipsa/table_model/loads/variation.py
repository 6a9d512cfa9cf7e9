"""What a statistic of the next load may be, given its values in past loads.

Each statistic is a level, plus a straight trend, a random walk, an effect of the weekday and noise. The sizes of
the middle three, relative to the noise, take a few values each, and the forecasts are averaged by their evidence. The
variance of the noise has a conjugate prior, so each forecast is a Student-t.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import special

from ellipsa.arrays import Floats, Integers

# Variances over that of the noise: of a step of the walk, of the slope per step, and of a weekday's effect.
_STRUCTURES = np.array(list(itertools.product((0, 0.1, 1), (0, 0.3), (0, 1, 10, 300))))
# Each effect is absent in two statistics of three.
_LOG_PRIOR = np.sum(np.log(np.where(_STRUCTURES == 0, 2, 1 / np.array([2, 1, 3]))), axis=1)
_PRIOR_LOADS = 3
# The degrees of freedom of every forecast. Holidays and storms give real feeds heavier tails than a long history of
# ordinary days would suggest, and a short history is given wider floors instead.
_FREEDOM = 12


class Timeline(NamedTuple):
    steps: Floats
    """When each past load came, and last of all the new one, in units of the usual time between loads."""
    phases: Floats
    """Their weekdays or the like, or NaN."""


class Forecast(NamedTuple):
    """For each of m statistics, a mixture of Student-t distributions."""

    weights: Floats
    means: Floats
    scales: Floats
    """All three are (structures, m)."""

    @property
    def expected(self) -> Floats:
        return np.sum(self.weights * self.means, axis=0)

    def tails(self, values: Floats) -> tuple[Floats, Floats]:
        """The chances of a value as low, and of one as high."""
        distances = (values - self.means) / self.scales
        below, above = (np.sum(self.weights * special.stdtr(_FREEDOM, sign * distances), 0) for sign in (1, -1))
        return below, above


def forecast(past: Floats, timeline: Timeline, prior: Floats, least: Floats, added: Floats) -> Forecast:
    """`past` is (n, m), with NaN where a load lacked the statistic. The forecast is NaN where all did.

    Args:
        prior: A guess at each statistic's variance from load to load.
        least: What that variance is at least.
        added: The variance that the new load has beyond it.
    """
    result = Forecast._make(np.full((3, len(_STRUCTURES), past.shape[1]), np.nan))
    covariances = _covariances(timeline)
    patterns, owners = np.unique(~np.isnan(past), axis=1, return_inverse=True)
    for index, known in enumerate(patterns.T):
        if not known.any():
            continue
        columns, rows = np.flatnonzero(owners == index), np.flatnonzero(known)
        values = past[np.ix_(rows, columns)]
        offset = values.mean(axis=0)
        means, squares, unexplained, log_volumes = _conditioned(covariances, rows, values - offset)
        freedom = _PRIOR_LOADS + len(rows) - 1
        squares += _PRIOR_LOADS * prior[columns]
        evidence = _LOG_PRIOR[:, None] - (log_volumes[:, None] + freedom * np.log(squares)) / 2
        variances = np.maximum(squares / freedom * unexplained[:, None], least[columns]) + added[columns]
        result.weights[:, columns] = special.softmax(evidence, axis=0)
        result.means[:, columns], result.scales[:, columns] = offset + means, np.sqrt(variances)
    return result


def _covariances(timeline: Timeline) -> Floats:
    """(structures, n + 1, n + 1)."""
    steps = timeline.steps - timeline.steps.min()
    same = np.equal.outer(timeline.phases, timeline.phases) | np.diag(~np.isnan(timeline.phases[:1]).repeat(len(steps)))
    effects = np.array([np.minimum.outer(steps, steps), np.outer(steps, steps), same])
    return np.eye(len(steps)) + np.tensordot(_STRUCTURES, effects, 1)


def _conditioned(covariances: Floats, rows: Integers, values: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Kriging with an unknown level, for a noise variance of 1.

    It gives the forecast's mean, the weighted sum of squared residuals, the forecast's variance, and the log
    determinant in the evidence.
    """
    among, cross = covariances[:, rows[:, None], rows], covariances[:, rows, -1]
    precisions = np.linalg.inv(among)
    level_weights = precisions.sum(axis=2)
    total = level_weights.sum(axis=1)
    levels = level_weights @ values / total[:, None]
    gains = np.einsum("sij,sj->si", precisions, cross)
    left = 1 - gains.sum(axis=1)
    squares = np.sum(values * (precisions @ values), axis=1) - levels**2 * total[:, None]
    unexplained = covariances[:, -1, -1] - np.sum(gains * cross, axis=1) + left**2 / total
    log_volumes = np.linalg.slogdet(among)[1] + np.log(total)
    return gains @ values + left[:, None] * levels, np.maximum(squares, 0), unexplained, log_volumes
