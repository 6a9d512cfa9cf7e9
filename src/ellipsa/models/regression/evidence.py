"""The Gaussian posterior of a linear model's coefficients, and the precisions that make the data most probable.

With prior precision alpha * penalties[j] on coefficient j and noise variance v, the target has variance
v (1 + ratio * s**2) along each singular direction of the features scaled by their prior sds, where s is the singular
value and ratio = 1 / (alpha v). So the evidence is a cheap function of that one ratio, and is searched on a grid.
"""

import math
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.models.regression.least_squares import SMALLEST_VARIANCE, LeastSquares
from ellipsa.models.regression.priors import CoefficientPrior

_GRID = np.linspace(-1, 1, 81)
_ZOOMS = 4
_LOG_REACH = 60.0
# In an exact fit, a smaller variance would let rounding outweigh the prior along directions that no row informs.
_FINEST_NOISE = 1e-22


class Posterior(NamedTuple):
    """On the standardised scale."""

    coefficients: Floats
    root: Floats
    """root @ root.T is their covariance."""
    prior_precision: float
    noise_variance: float
    log_occam: float
    """The log of the evidence over the likelihood at these coefficients."""
    n_parameters: float
    """How many coefficients the data determine, rather than the prior."""


def posterior(
    squares: LeastSquares,
    prior: CoefficientPrior,
    prior_precision: float | None,
    noise_variance: float | None,
    centre: Floats | None,
) -> Posterior:
    """A precision or variance that is None is chosen. A flat prior is as high as N(0, 1) at its peak.

    `centre` is the prior mean of the coefficients, or None for zeros.
    """
    if centre is not None:
        found = posterior(squares.about(centre), prior, prior_precision, noise_variance, None)
        return found._replace(coefficients=found.coefficients + centre)
    squares, penalties = squares.in_basis(prior.basis), prior.penalties
    kept = np.flatnonzero((penalties > 0) | (np.arange(len(penalties)) == 0))
    if prior_precision is None or noise_variance is None:
        prior_precision, noise_variance = _most_probable(squares, kept, penalties, prior_precision, noise_variance)
    precisions = prior_precision * penalties
    coefficients, root, _ = squares.solve(kept, precisions * noise_variance)
    root = root * math.sqrt(noise_variance)
    log_volume = np.log(np.abs(root.diagonal()[kept])).sum() + np.log(precisions[precisions > 0]).sum() / 2
    log_occam = float(log_volume - precisions @ coefficients**2 / 2)
    n_parameters = len(kept) - float(precisions @ np.einsum("ij,ij->i", root, root))
    coefficients, root = prior.basis @ coefficients, prior.basis @ root
    return Posterior(coefficients, root, prior_precision, noise_variance, log_occam, n_parameters)


def _most_probable(
    squares: LeastSquares,
    kept: Integers,
    penalties: Floats,
    prior_precision: float | None,
    noise_variance: float | None,
) -> tuple[float, float]:
    flat = int(penalties[0] == 0)
    scaled, target = squares.factor[flat:, kept[flat:]] / np.sqrt(penalties[kept[flat:]]), squares.factor[flat:, -1]
    directions, singular, _ = np.linalg.svd(scaled, full_matrices=False)
    along = target @ directions
    rest = float(np.square(target - directions @ along).sum())
    signals, along, count = singular**2, along**2, squares.count - flat

    # The grid runs from a prior that leaves all to the noise, to a noise below rounding.
    centre = -math.log(prior_precision or signals.max(initial=0.0) or 1.0) + _LOG_REACH / 2
    reach = _LOG_REACH
    for _ in range(_ZOOMS):
        ratios = np.exp(centre + reach * _GRID)
        inflations = 1 + ratios[:, None] * signals
        left = 1 / inflations
        unexplained = np.maximum(rest + left @ along, count * _FINEST_NOISE)
        if noise_variance is not None:
            variances = np.full(len(ratios), noise_variance)
        else:
            variances = unexplained / count if prior_precision is None else 1 / (prior_precision * ratios)
        deviances = count * np.log(variances) + np.log(inflations).sum(axis=1) + unexplained / variances
        if noise_variance is None and prior_precision is None:
            # With few rows the evidence is as high for a curve through every point, which leaves the noise no degree
            # of freedom. A prior in proportion to those left rules that out, and is flat once there are many.
            deviances -= 2 * np.log(np.maximum(count - len(signals) + left.sum(axis=1), SMALLEST_VARIANCE))
        best = int(deviances.argmin())
        centre, reach = math.log(ratios[best]), reach * float(_GRID[1] - _GRID[0])
    variance = float(variances[best])
    return prior_precision or 1 / (float(ratios[best]) * variance), variance
