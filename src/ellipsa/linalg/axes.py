"""Eigenvectors of a covariance, accurate for small variances beside large ones."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ellipsa.arrays import Floats
from ellipsa.linalg.covariance import Covariance

# `eigh` finds each eigenvalue to within rounding of the largest, so the smallest loses this factor of accuracy.
_EIGH_CONDITION = 1e6
# Past this ratio between the variances of columns, a plain SVD loses the small axes too.
_SVD_SPREAD = 1e12


class Axes(NamedTuple):
    """The r directions in which a covariance varies, in falling order of variance."""

    variances: Floats
    """(r,)"""
    directions: Floats
    """(d, r): orthonormal columns, each signed so that the diagonal is positive."""
    whitener: Floats
    """(r, d): takes a deviation to its coordinates along the directions, in standard deviations."""


def axes_of(covariance: Covariance) -> Axes:
    variances, directions, whitener = _unsigned_axes(covariance)
    signs = _signs(directions)
    return Axes(variances, directions * signs, whitener * signs[:, None])


def _unsigned_axes(covariance: Covariance) -> Axes:
    variances = covariance.variances()
    if covariance.rank == 0:
        return Axes(np.empty(0), covariance.factor(), covariance.whitener())
    spread = variances.max() / _SVD_SPREAD > variances[variances > 0].min()
    if covariance.full_rank and not spread:
        values, vectors = np.linalg.eigh(covariance.dense())
        if values[0] > values[-1] / _EIGH_CONDITION:
            values, vectors = values[::-1], vectors[:, ::-1]
            return Axes(values, vectors, (vectors / np.sqrt(values)).T)

    # A rotation of an exact whitener whitens exactly, whatever error the rotation has.
    left, sds, right = (_jacobi_svd if spread else _svd)(covariance.factor())
    return Axes(sds**2, left, right @ covariance.whitener())


def _svd(factor: Floats) -> tuple[Floats, Floats, Floats]:
    return np.linalg.svd(factor, full_matrices=False)


def _jacobi_svd(factor: Floats) -> tuple[Floats, Floats, Floats]:
    """Slower, but its accuracy does not depend on the scales of the rows."""
    values, left, right, work, _, _ = lapack.dgejsv(factor, joba=2, jobr=0, jobp=1)
    return left, values * (work[0] / work[1]), right.T


def _signs(directions: Floats) -> Floats:
    """The sign of each diagonal entry or, where that is zero, of the column's largest entry."""
    columns = np.arange(directions.shape[1])
    largest = directions[np.abs(directions).argmax(axis=0), columns]
    return np.sign(np.where(directions.diagonal() == 0, largest, directions.diagonal()))
