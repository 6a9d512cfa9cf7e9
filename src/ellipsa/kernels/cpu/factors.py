"""Factors of many small covariances at once, where a LAPACK call for each would cost more than its arithmetic."""

import math

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.kernels.cpu.jit import In3, Out3, kernel
from ellipsa.kernels.cpu.simd import LANES, at, load, put, store
from ellipsa.kernels.cpu.tiles import padded, scratch

_EPSILON = float(np.finfo(np.float64).eps)
# From this width a factor no longer fits the cache, and LAPACK's blocked one is faster.
_LAPACK_WIDTH = 256


def whiteners_of(covariances: Floats) -> Floats:
    """The inverse Cholesky factor of each of (K, d, d) covariances.

    A column that the earlier ones determine keeps a rounding error's share of its variance, so the result is finite.
    """
    assert covariances.shape[1] == covariances.shape[2]
    whiteners = np.zeros(covariances.shape)
    if covariances.shape[1] < _LAPACK_WIDTH or not _inverted_by_lapack(covariances, whiteners):
        _invert_factors(np.ascontiguousarray(covariances), whiteners)
    return whiteners


def _inverted_by_lapack(covariances: Floats, whiteners: Floats) -> bool:
    """False if a covariance is singular, which LAPACK leaves unfactored."""
    from scipy.linalg import lapack

    for covariance, whitener in zip(covariances, whiteners, strict=True):
        upper, failed = lapack.dpotrf(covariance.T)
        if failed or (upper.diagonal() ** 2 <= _EPSILON * covariance.diagonal()).any():
            whiteners.fill(0)
            return False
        whitener[:] = lapack.dtrtri(upper, overwrite_c=True)[0].T
    return True


@kernel
def _invert_factors(covariances: In3, whiteners: Out3) -> None:
    """Eliminate on [covariance | identity], which leaves [Cholesky factor transposed | its inverse]."""
    width = covariances.shape[1]
    pitch = padded(width)
    work = scratch(width, 2 * pitch)
    for k in range(len(covariances)):
        for i in range(width):
            # Row i has entries from column i on the left, and up to column i on the right: one run of vectors.
            first, stop = i - i % LANES, pitch + i + 1
            for j in range(pitch):
                put(work, (i, j), at(covariances, (k, i, j)) if j < width else 0.0)
                put(work, (i, pitch + j), i == j)
            for j in range(first, stop, LANES):
                remainder = load(work, (i, j))
                for earlier in range(max(0, j - pitch), i):
                    remainder -= at(work, (earlier, i)) * load(work, (earlier, j))
                store(work, (i, j), remainder)
            pivot = at(work, (i, i))
            least = _EPSILON * at(covariances, (k, i, i))
            scale = 1.0 / math.sqrt(max(pivot, least))
            for j in range(first, stop, LANES):
                store(work, (i, j), load(work, (i, j)) * (scale if j >= pitch or pivot > least else 0.0))
            for j in range(i + 1):
                put(whiteners, (k, i, j), at(work, (i, pitch + j)))
