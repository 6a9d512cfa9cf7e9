"""How far a column's tail goes on, judged so that its wrong cells do not lengthen it.

Distances beyond an edge follow a generalised Pareto distribution, mixed with a far broader one for errors. The
posterior over a grid of both is averaged, so a tail with few values in it is taken to be long.
"""

from functools import cache

import numpy as np

from ellipsa.arrays import Floats

# Distances in units of the scale inside the edge: half-octaves where values lie, then sparsely out to any float.
STEPS = np.concatenate([[0], 2.0 ** np.arange(-5, 8, 0.5), 2.0 ** np.arange(8, 20, 2), 2.0 ** np.arange(20, 70, 8)])
_SCALES = 2.0 ** np.arange(-5, 5)
# From exponential to the tail of a Cauchy distribution, and the prior for each.
_SHAPES, _SHAPE_PRIOR = np.array([0.02, 0.2, 0.5, 1.0]), np.array([0.5, 0.3, 0.16, 0.04])
_WRONG_SHARES = np.array([0.003, 0.03, 0.15, 0.4, 0.9])
# The scale beyond the edge is within a factor of about three of that inside it.
_LOG_SCALE_SD = 1.1
_BEYOND = 10.0


def broad_survival(distances: Floats) -> Floats:
    """The share of arbitrary values beyond each distance: nearly even in the logarithm, as orders of magnitude are."""
    return 1 / (1 + np.log1p(distances))


def broad_density(distances: Floats) -> Floats:
    return broad_survival(distances) ** 2 / (1 + distances)


def fit_tail(distances: Floats, weights: Floats, n_wrong: float) -> tuple[Floats, float]:
    """The share of the tail between each two `STEPS`, and the weight of the values that belong to it.

    `n_wrong` is about how many errors are expected on this side.
    """
    natural, log_mixed, log_prior = _grid()
    counts = np.bincount(np.minimum(STEPS.searchsorted(distances), len(STEPS) - 1) - 1, weights, len(STEPS) - 1)
    total = counts.sum()
    fits = log_mixed @ counts + log_prior - 2 * np.log1p(_WRONG_SHARES * total / n_wrong)[:, None]
    posterior = np.exp(fits - fits.max())
    posterior /= posterior.sum()
    # No power law goes on for ever. It is trusted to some way beyond the last value but one.
    reach = _BEYOND * max(np.sort(distances)[-2:-1].sum(), 1)
    shares = posterior.sum(axis=0) @ natural / (1 + STEPS[:-1] / reach) ** 2
    return shares / shares.sum(), float(total * (1 - posterior.sum(axis=1) @ _WRONG_SHARES))


@cache
def _grid() -> tuple[Floats, Floats, Floats]:
    scales, shapes = (each.reshape(-1, 1) for each in np.meshgrid(_SCALES, _SHAPES))
    natural = -np.diff((1 + shapes * STEPS / scales) ** (-1 / shapes))
    wrong = _WRONG_SHARES[:, None, None]
    log_mixed = np.log((1 - wrong) * natural - wrong * np.diff(broad_survival(STEPS / 4)))
    log_prior = np.repeat(np.log(_SHAPE_PRIOR), len(_SCALES)) - 0.5 * (np.log(scales[:, 0]) / _LOG_SCALE_SD) ** 2
    return natural, log_mixed, log_prior
