"""Checks of the vectors and matrices that users give."""

from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.errors import EllipsaError
from ellipsa.kernels import to_host
from ellipsa.linalg.covariance import (
    RANK_TOLERANCE,
    Covariance,
    covariance_of,
    require_full_covariance_fits,
    standardised,
)

# On the correlation scale, how far from symmetric or semi-definite the arithmetic that made a matrix may leave it.
_DOUBLE_ROUNDING = 1e-10
_SINGLE_ROUNDING = 1e-6


def finite_array(name: str, given: Any) -> Floats:
    """A float64 copy of `given`, all of whose entries are finite."""
    try:
        array = np.array(to_host(given), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise EllipsaError(f"{name} is not an array of numbers ({error}). Give numbers in a regular shape.") from None
    if not np.isfinite(array).all():
        raise EllipsaError(f"{name} holds NaN or infinity. Give finite numbers.")
    return array


def checked_covariance(given: Any, width: int, name: str = "cov") -> Covariance:
    """A (width, width) matrix, (width,) variances or one variance, refused unless it can be a covariance."""
    if len(getattr(given, "shape", ())) == 2:
        require_full_covariance_fits(width)
    matrix = finite_array(name, given)
    if matrix.ndim == 0:
        matrix = np.full(width, matrix)
    if matrix.shape not in ((width,), (width, width)):
        raise EllipsaError(f"{name} has shape {matrix.shape}; give a {width} by {width} matrix, or its diagonal.")
    diagonal = matrix if matrix.ndim == 1 else matrix.diagonal()
    if diagonal.min() < 0:
        raise _indefinite(name, f"diagonal entry {diagonal.argmin()} is negative")
    if matrix.ndim == 1:
        return covariance_of(matrix)

    require_full_covariance_fits(width)
    single = np.asarray(to_host(given)).dtype == np.float32
    rounding = _SINGLE_ROUNDING if single else _DOUBLE_ROUNDING
    sds = np.sqrt(diagonal)
    asymmetric = np.abs(matrix - matrix.T) > rounding * np.outer(sds, sds)
    if asymmetric.any():
        row, column = np.argwhere(asymmetric)[0]
        raise EllipsaError(
            f"{name} is not symmetric: entry [{row}, {column}] is {matrix[row, column]:.12g} and [{column}, {row}] is "
            f"{matrix[column, row]:.12g}. Correct it, or average the matrix with its transpose."
        )
    if (np.abs(matrix) > (1 + rounding) * np.outer(sds, sds)).any():
        raise _indefinite(name, "it implies a correlation beyond 1")
    covariance = covariance_of(matrix + (matrix.T - matrix) / 2, _SINGLE_ROUNDING if single else RANK_TOLERANCE)
    if not covariance.full_rank:
        values = np.linalg.eigvalsh(standardised(matrix))
        if values[0] < -rounding * values[-1]:
            raise _indefinite(name, f"on the correlation scale it has the eigenvalue {values[0]:.3g}")
    return covariance


def _indefinite(name: str, cause: str) -> EllipsaError:
    return EllipsaError(
        f"{name} is indefinite, not positive semi-definite: {cause}. "
        "Correct it, or estimate it from rows with fit.gaussian."
    )
