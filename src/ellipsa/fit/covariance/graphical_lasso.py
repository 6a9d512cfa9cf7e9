"""The graphical lasso: the likeliest precision matrix under a penalty on its off-diagonal entries."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ellipsa.arrays import Floats
from ellipsa.kernels.cpu import lasso
from ellipsa.linalg.covariance import covariance_of, standardised
from ellipsa.progress import Reporter, silent

_GAP_PER_COLUMN = 1e-9
_MOST_SWEEPS = 1000
# The gap has usually closed once no entry changes by this many times the gap wanted.
_FIRST_CHECK = 100
# Regressions are solved to this share of the last sweep's change: early ones need little accuracy.
_INNER_SHARE = 0.03


class SparseFit(NamedTuple):
    """On the correlation scale. A constant column stands alone, with a precision of 1."""

    precision: Floats
    n_sweeps: int
    converged: bool


def default_penalty(count: float, width: int) -> float:
    """sqrt(log(d) / n): about the largest correlation that chance gives a column with the others."""
    return math.sqrt(math.log(max(width, 2)) / count)


def graphical_lasso(
    covariance: Floats, penalty: float, gap_per_column: float = _GAP_PER_COLUMN, report: Reporter = silent
) -> SparseFit:
    """Minimise trace(R P) - log det P + penalty * sum(|P[i, j]| for i != j), for the correlation R of `covariance`.

    Block coordinate ascent on the dual (Friedman, Hastie and Tibshirani, 2008), from a start that is feasible and
    positive definite, until the duality gap proves the answer.
    """
    size, correlation = len(covariance), standardised(covariance)
    sample, estimate, slopes = lasso.workspace(size)
    correlation.flat[:: size + 1] = 0
    estimate[:, :size] = correlation * (1 - penalty / max(np.abs(correlation).max(), penalty))
    correlation.flat[:: size + 1] = estimate.flat[:: estimate.shape[1] + 1] = 1
    sample[:, :size] = correlation
    wanted = gap_per_column * size
    change, check_below = min(penalty, 1.0), _FIRST_CHECK * gap_per_column
    for n_sweeps in range(1, _MOST_SWEEPS + 1):
        report("Graphical lasso", n_sweeps, None)
        tolerance = max(_INNER_SHARE * min(change, penalty), 1e-15)
        change = max(lasso.sweep(sample, penalty, tolerance, estimate, slopes), tolerance)
        # The gap costs two factorisations, so it waits until the sweeps have had time to close it.
        if change <= check_below:
            precision = _precision(estimate[:, :size], slopes[:, :size])
            gap = _duality_gap(correlation, penalty, precision, estimate[:, :size])
            if gap <= wanted:
                return SparseFit(precision, n_sweeps, True)
            check_below = change * max(math.sqrt(wanted / gap), 0.01)
    return SparseFit(covariance_of(estimate[:, :size].copy()).precision(), _MOST_SWEEPS, False)


def _precision(estimate: Floats, slopes: Floats) -> Floats:
    diagonal = 1 / (1 - np.einsum("ij,ij->i", estimate, slopes))
    rows = slopes * diagonal[:, None]
    precision = (rows + rows.T) / -2 + 0.0
    np.fill_diagonal(precision, diagonal)
    return precision


def _duality_gap(correlation: Floats, penalty: float, precision: Floats, estimate: Floats) -> float:
    feasible = np.minimum(np.maximum(estimate, correlation - penalty), correlation + penalty)
    penalised = np.vdot(correlation, precision) + penalty * (np.abs(precision).sum() - precision.trace())
    return float(penalised - _log_det(precision) - _log_det(feasible) - len(precision))


def _log_det(matrix: Floats) -> float:
    factor, failed = lapack.dpotrf(matrix.T, clean=False)
    return -math.inf if failed else 2 * np.log(factor.diagonal()).sum()
