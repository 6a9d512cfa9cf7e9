"""Shrinking a sample covariance towards its diagonal, by the amount that best predicts new rows."""

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.linalg.covariance import RANK_TOLERANCE, standardised

_AMOUNTS = 1 / (1 + np.exp(-np.linspace(-16, 8, 193)))


def shrinkage_amount(matrix: Floats, freedom: float) -> float:
    """The share a in (1 - a) R + a I, for the correlation R of a sample covariance with these degrees of freedom.

    It minimises the leave-one-out Gaussian loss, which follows from the eigenvalues of R alone: for the estimate C,
    with t = trace(C^-1 R), a row that was left out has a squared distance near t / (1 - (1 - a) t / freedom).
    """
    varying = matrix.diagonal() > 0
    if freedom <= 1 or varying.sum() < 2:
        return 1.0
    values = np.maximum(np.linalg.eigvalsh(standardised(matrix[np.ix_(varying, varying)])), 0)
    shrunk_values = (1 - _AMOUNTS[:, None]) * values + _AMOUNTS[:, None]
    trace = (values / shrunk_values).sum(axis=1)
    unexplained = 1 - (1 - _AMOUNTS) * trace / freedom
    distances = np.divide(trace, unexplained, out=np.full_like(trace, np.inf), where=unexplained > 0)
    amount = float(_AMOUNTS[np.argmin(np.log(shrunk_values).sum(axis=1) + distances)])
    # Exactly collinear columns ask for no shrinkage at all, yet the next row may break their relation.
    collinear = np.count_nonzero(values > RANK_TOLERANCE * values[-1]) < min(len(values), int(freedom))
    return max(amount, 1 / (freedom + 1)) if collinear else amount


def shrunk(matrix: Floats, freedom: float, amount: float | None = None) -> Floats:
    """A sample covariance with its correlations shrunk and its variances kept. Only constant columns stay singular.

    Args:
        freedom: The number of rows less the number of means that were estimated.
        amount: The share taken off each correlation, by default `shrinkage_amount`.
    """
    result = matrix * (1 - (shrinkage_amount(matrix, freedom) if amount is None else amount))
    np.fill_diagonal(result, matrix.diagonal())
    return result


def ridged(matrix: Floats, share: float) -> Floats:
    """A covariance with this share added to each variance, and 1 for a constant column, so that it has an inverse."""
    variances = matrix.diagonal()
    return matrix + np.diag(np.where(variances > 0, share * variances, 1))
