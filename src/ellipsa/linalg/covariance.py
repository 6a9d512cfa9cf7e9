"""One interface to a covariance matrix, in three forms: diagonal, Cholesky and rank-deficient.

Rank is decided on the correlation scale, so the units of a column never change which form a matrix takes. It is decided
at the precision that the covariance came in. A factor resolves standard deviations as finely as a matrix resolves
variances, so maps, sums and conditionals work on factors and never go back to the matrix.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from ellipsa.arrays import Floats, Integers
from ellipsa.errors import EllipsaError
from ellipsa.values import Frozen

MAX_COLUMNS = 4096
EPSILON = float(np.finfo(np.float64).eps)
# An eigenvalue of the correlation matrix under this share of the largest is rounding. The margin covers long sums,
# and cells stored 1e9 standard deviations from zero.
RANK_TOLERANCE = 256 * EPSILON
# The same for a singular value of a standardised factor. The further margin is for maps that were themselves computed.
FACTOR_TOLERANCE = 16 * RANK_TOLERANCE


class Conditioned(NamedTuple):
    """The other columns, once some are known: their mean moves by slopes @ (known - its mean)."""

    others: Integers
    slopes: Floats
    covariance: "Covariance"


class Accuracy(NamedTuple):
    """How well a covariance is known, in standard deviations on the correlation scale."""

    resolution: float = FACTOR_TOLERANCE
    """A direction with less is flat."""
    rounding: float = EPSILON**0.5
    """How far off the flat rounding may put a point."""


class Covariance(Frozen, ABC):
    """A positive semi-definite (d, d) matrix of rank r, with its factor. Build one with `covariance_of`."""

    @abstractmethod
    def dense(self) -> Floats:
        """(d, d): the matrix itself."""

    @abstractmethod
    def variances(self) -> Floats:
        """(d,): its diagonal."""

    @abstractmethod
    def factor(self) -> Floats:
        """(d, r): F with F F' the matrix. Lower triangular at full rank."""

    @abstractmethod
    def whitener(self) -> Floats:
        """(r, d): W with W F the identity. Lower triangular at full rank."""

    @abstractmethod
    def log_det(self) -> float:
        """The log of the product of the r positive eigenvalues."""

    @abstractmethod
    def marginal(self, columns: Integers) -> "Covariance":
        """The covariance of these columns, in this order."""

    @abstractmethod
    def condition(self, known: Integers) -> Conditioned:
        """Condition on some, but not all, of the columns."""

    @property
    def dim(self) -> int:
        return len(self.variances())

    @property
    def rank(self) -> int:
        return self.dim

    @property
    def full_rank(self) -> bool:
        return self.rank == self.dim

    def whiten(self, deviations: Floats) -> Floats:
        """(..., d) to (..., r): coordinates that are uncorrelated and of unit variance."""
        return deviations @ self.whitener().T

    def unwhiten(self, white: Floats) -> Floats:
        """(..., r) to (..., d): the inverse of `whiten`."""
        return white @ self.factor().T

    def solve(self, rows: Floats) -> Floats:
        """(..., d): the precision times each row."""
        return self.whiten(rows) @ self.whitener()

    def precision(self) -> Floats:
        """(d, d): the inverse. Below full rank, the pseudo-inverse of the correlation matrix, in the data's units."""
        whitener = self.whitener()
        return whitener.T @ whitener

    def mapped(self, matrix: Floats) -> "Covariance":
        """The covariance of matrix @ x."""
        factor, resolution = matrix @ self.factor(), self._accuracy.resolution
        sds, uncancelled = np.linalg.norm(factor, axis=1), np.abs(matrix) @ np.sqrt(self.variances())
        # Where terms cancel to within rounding, as a column less its duplicate does, the result is a constant.
        error = max(RANK_TOLERANCE, resolution**2) * uncancelled
        factor[sds <= error] = 0
        return _of_factor(
            factor, np.where(sds <= error, uncancelled, np.maximum(sds, error / resolution)), self._accuracy
        )

    def scaled(self, factors: Floats) -> "Covariance":
        """The covariance of factors * x."""
        matrix, factor = self.dense() * np.outer(factors, factors), self.factor() * factors[:, None]
        if self.full_rank and matrix.diagonal().all():
            return Cholesky(matrix, factor * np.sign(factors))
        return _of_factor(factor, self._units * np.abs(factors), self._accuracy, matrix)

    def plus(self, other: "Covariance") -> "Covariance":
        """The covariance of a sum of independent terms. A direction of either is kept, however small it is."""
        if isinstance(self, Diagonal) and isinstance(other, Diagonal):
            return Diagonal(self.diagonal + other.diagonal)
        factor, scales = np.hstack([self.factor(), other.factor()]), np.hypot(self._units, other._units)
        rank = self.dim
        if not (self.full_rank or other.full_rank):
            directions = factor * reciprocal(scales)[:, None]
            directions = directions * reciprocal(np.linalg.norm(directions, axis=0))
            coarsest = max(RANK_TOLERANCE**0.5, self._accuracy.resolution, other._accuracy.resolution)
            rank = int(np.count_nonzero(np.linalg.svdvals(directions) > coarsest))
        accuracy = Accuracy(*map(max, self._accuracy, other._accuracy))
        return _of_factor(factor, scales, accuracy, self.dense() + other.dense(), max(rank, self.rank, other.rank))

    def narrowed(self, factor: Floats) -> "Covariance":
        """The covariance factor @ factor.T, for a (d, r) factor that spans the same directions as ours."""
        return _of_factor(factor, np.linalg.norm(factor, axis=1), self._accuracy, least_rank=self.rank)

    @property
    def _units(self) -> Floats:
        return np.sqrt(self.variances())

    @property
    def _accuracy(self) -> Accuracy:
        return Accuracy()

    def _others(self, known: Integers) -> Integers:
        return np.delete(np.arange(self.dim), known)


class Diagonal(Covariance):
    """Independent columns, each of positive variance."""

    diagonal: Floats

    def dense(self) -> Floats:
        return _square(self.diagonal)

    def variances(self) -> Floats:
        return self.diagonal

    def factor(self) -> Floats:
        return _square(np.sqrt(self.diagonal))

    def whitener(self) -> Floats:
        return _square(1 / np.sqrt(self.diagonal))

    def log_det(self) -> float:
        return float(np.log(self.diagonal).sum())

    def whiten(self, deviations: Floats) -> Floats:
        return deviations / np.sqrt(self.diagonal)

    def unwhiten(self, white: Floats) -> Floats:
        return white * np.sqrt(self.diagonal)

    def solve(self, rows: Floats) -> Floats:
        return rows / self.diagonal

    def marginal(self, columns: Integers) -> Covariance:
        return Diagonal(self.diagonal[columns])

    def scaled(self, factors: Floats) -> Covariance:
        return covariance_of(self.diagonal * factors**2)

    def condition(self, known: Integers) -> Conditioned:
        others = self._others(known)
        return Conditioned(others, np.zeros((len(others), len(known))), self.marginal(others))


class Cholesky(Covariance):
    """A matrix of full rank, with lower @ lower.T = matrix."""

    matrix: Floats
    lower: Floats

    @classmethod
    def from_lower(cls, lower: Floats) -> "Cholesky":
        return cls(lower @ lower.T, lower)

    def dense(self) -> Floats:
        return self.matrix

    def variances(self) -> Floats:
        return self.matrix.diagonal()

    def factor(self) -> Floats:
        return self.lower

    def whitener(self) -> Floats:
        return self._inverse_lower

    @cached_property
    def _inverse_lower(self) -> Floats:
        inverse = lapack.dtrtri(self.lower.T, lower=False)[0].T
        inverse.flags.writeable = False
        return inverse

    def log_det(self) -> float:
        return 2 * float(np.log(self.lower.diagonal()).sum())

    def marginal(self, columns: Integers) -> "Cholesky":
        # A QR of the factor's rows cannot fail, however near the matrix is to losing rank.
        return Cholesky(self.matrix[np.ix_(columns, columns)], _lower(self.lower[columns]))

    def condition(self, known: Integers) -> Conditioned:
        others, split = self._others(known), len(known)
        ordered = self.marginal(np.concatenate([known, others]))
        slopes = ordered.lower[split:, :split] @ ordered.whitener()[:split, :split]
        return Conditioned(others, slopes, Cholesky.from_lower(ordered.lower[split:, split:].copy()))


class SparseInverse(Cholesky):
    """A matrix that keeps the precision it came from, so that the zeros there stay exact."""

    inverse: Floats

    def precision(self) -> Floats:
        return self.inverse.copy()


class Singular(Covariance):
    """A matrix of less than full rank: its Gaussian lives on a flat of r dimensions, the support."""

    matrix: Floats
    scales: Floats
    """What counts as one unit of each column: its sd, before any conditioning. Zero for a constant."""
    basis: Floats
    """(d, r): orthonormal directions of the support, in those units."""
    sds: Floats
    """(r,): the standard deviation along each."""
    resolution: float
    rounding: float

    @classmethod
    def of_matrix(cls, matrix: Floats, scales: Floats, tolerance: float = RANK_TOLERANCE) -> "Singular":
        """It has full rank if no eigenvalue is under the share `tolerance` of the largest."""
        varying = np.flatnonzero(scales)
        values, vectors = np.linalg.eigh(standardised(matrix, scales)[np.ix_(varying, varying)])
        largest = values.max(initial=1.0)
        kept = values > tolerance * largest
        basis = np.zeros((len(scales), kept.sum()))
        basis[varying] = vectors[:, kept]
        rounding = np.abs(values[~kept]).max(initial=max(EPSILON, tolerance**2) * largest)
        return cls(matrix, scales, basis, np.sqrt(values[kept]), math.sqrt(tolerance * largest), math.sqrt(rounding))

    @property
    def rank(self) -> int:
        return len(self.sds)

    @property
    def _units(self) -> Floats:
        return self.scales

    @property
    def _accuracy(self) -> Accuracy:
        return Accuracy(self.resolution, self.rounding)

    @cached_property
    def _null(self) -> Floats:
        """Orthonormal directions across the support, among the columns that vary."""
        varying = np.flatnonzero(self.scales)
        null = np.zeros((self.dim, len(varying) - self.rank))
        null[varying] = np.linalg.qr(self.basis[varying], mode="complete")[0][:, self.rank :]
        return null

    @cached_property
    def bound(self) -> Integers:
        """The columns that are constant, or take part in an exact relation."""
        return np.flatnonzero((self.scales == 0) | (np.square(self._null).sum(axis=1) > RANK_TOLERANCE))

    def dense(self) -> Floats:
        return self.matrix

    def variances(self) -> Floats:
        return self.matrix.diagonal()

    def factor(self) -> Floats:
        return self.scales[:, None] * self.basis * self.sds

    def whitener(self) -> Floats:
        return (self.basis / self.sds).T * reciprocal(self.scales)

    def log_det(self) -> float:
        return self._log_det

    @cached_property
    def _log_det(self) -> float:
        # Householder QR keeps small rows accurate when the large ones come first.
        upper: Any = np.linalg.qr(self.factor()[np.argsort(-self.scales)], mode="r")
        return 2 * float(np.log(np.abs(upper.diagonal())).sum())

    def squared_distances(self, values: Floats, centre: Floats) -> Floats:
        """(n,): squared Mahalanobis distances of complete rows from `centre`, infinite off the support."""
        coordinates, leeway = self._coordinates
        stored = np.abs(coordinates[self.rank :]) @ (4 * EPSILON * np.abs(centre))
        with np.errstate(over="ignore", invalid="ignore"):
            mapped = coordinates @ (values - centre).T
            squared = np.einsum("ij,ij->j", mapped[: self.rank], mapped[: self.rank])
            on_flat = np.abs(mapped[self.rank :]) <= leeway * (2 + np.sqrt(squared)) + stored[:, None]
        return np.where(on_flat.all(axis=0), squared, np.inf)

    @cached_property
    def _coordinates(self) -> tuple[Floats, Floats]:
        """(d, d): the whitener and then what is zero on the support; (d - r, 1): the rounding that each may show."""
        relations, constants = self._null.T * reciprocal(self.scales), np.eye(self.dim)[self.scales == 0]
        leeway = np.repeat([4 * self.rounding, 0], [len(relations), len(constants)])
        return np.vstack([self.whitener(), relations, constants]), leeway[:, None]

    def marginal(self, columns: Integers) -> Covariance:
        return _of_factor(
            self.factor()[columns], self.scales[columns], self._accuracy, self.matrix[np.ix_(columns, columns)]
        )

    def condition(self, known: Integers) -> Conditioned:
        others, factor = self._others(known), self.factor()
        whitener = self.marginal(known).whitener()
        # The first directions of z, where x = factor @ z, are those that the known columns settle.
        settled = whitener @ factor[known]
        left = factor[others] @ np.linalg.qr(settled.T, mode="complete")[0][:, len(settled) :]
        left[np.linalg.norm(left, axis=1) <= self.resolution * self.scales[others]] = 0
        slopes = factor[others] @ settled.T @ whitener
        return Conditioned(others, slopes, _of_factor(left, self.scales[others], self._accuracy))


def covariance_of(matrix: Floats, tolerance: float = RANK_TOLERANCE) -> Covariance:
    """The right form for a trusted symmetric positive semi-definite (d, d) matrix, or for (d,) variances.

    An eigenvalue of the correlation matrix under the share `tolerance` of the largest counts as zero.
    """
    if matrix.ndim == 1:
        if len(matrix) > MAX_COLUMNS and not matrix.all():
            raise EllipsaError(
                f"Column {matrix.argmin()} is constant, and past {MAX_COLUMNS:,} columns all must vary. Leave it out."
            )
        if matrix.all():
            return Diagonal(matrix)
        basis = np.eye(len(matrix))[:, matrix > 0]
        return Singular(np.diag(matrix), np.sqrt(matrix), basis, np.ones(basis.shape[1]), *Accuracy())
    sds = np.sqrt(matrix.diagonal())
    upper, failed = lapack.dpotrf(matrix.T, lower=False, clean=True)
    if not failed:
        candidate = Cholesky(matrix, upper.T)
        if _clearly_full(candidate, sds, tolerance * len(matrix)):
            return candidate
    singular = Singular.of_matrix(matrix, sds, tolerance)
    return Cholesky(matrix, _lower(singular.factor()) if failed else upper.T) if singular.full_rank else singular


def _of_factor(
    factor: Floats, scales: Floats, accuracy: Accuracy, matrix: Floats | None = None, least_rank: int = 0
) -> Covariance:
    """The form of factor @ factor.T, for a (d, m) factor whose rows are accurate relative to `scales`."""
    matrix = factor @ factor.T if matrix is None else matrix
    if factor.shape[1] >= len(factor) and (lower := _lower(factor)).diagonal().all():
        candidate = Cholesky(matrix, lower)
        if least_rank == len(factor) or _clearly_full(candidate, scales, accuracy.resolution**2):
            return candidate
    varying = np.flatnonzero(scales)
    vectors, sds, _ = np.linalg.svd(factor[varying] / scales[varying, None], full_matrices=False)
    rank = int(max(np.count_nonzero(sds > accuracy.resolution), np.count_nonzero(sds[:least_rank] > EPSILON)))
    if rank == len(factor):
        return Cholesky(matrix, lower)
    basis = np.zeros((len(factor), rank))
    basis[varying] = vectors[:, :rank]
    # A direction that is known to be real must outlast later decisions on rank.
    resolution = min(accuracy.resolution, sds[:least_rank][:rank].min(initial=np.inf) / 16)
    return Singular(matrix, scales, basis, sds[:rank], max(resolution, EPSILON), accuracy.rounding)


def _clearly_full(candidate: Cholesky, scales: Floats, least_variance: float) -> bool:
    """The trace of the inverse bounds the least eigenvalue, which spares most matrices a decomposition."""
    with np.errstate(over="ignore", invalid="ignore"):
        whitener = candidate.whitener() * scales
        return bool(np.vdot(whitener, whitener) * least_variance < 1)


def _lower(factor: Floats) -> Floats:
    """The Cholesky factor of factor @ factor.T"""
    upper = triangle(factor.T)
    return upper.T * np.sign(upper.diagonal())


def _square(diagonal: Floats) -> Floats:
    require_full_covariance_fits(len(diagonal))
    return np.diag(diagonal)


def triangle(matrix: Floats) -> Floats:
    """R of a QR decomposition. The large rows go first, which keeps what the small ones say."""
    sizes = np.abs(matrix)
    order = np.argsort(-(sizes * reciprocal(sizes.max(axis=0, initial=0))).max(axis=1, initial=0), kind="stable")
    return np.asarray(np.linalg.qr(matrix[order], mode="r"))


def reciprocal(scales: Floats) -> Floats:
    """1 / scales, with zero for a scale of zero."""
    return 1 / np.where(scales > 0, scales, np.inf)


def standardised(matrix: Floats, scales: Floats | None = None) -> Floats:
    """matrix[i, j] / (scales[i] * scales[j]), by default the correlation. A constant column is all zeros."""
    inverse = reciprocal(np.sqrt(matrix.diagonal()) if scales is None else scales)
    return matrix * inverse[:, None] * inverse


def require_full_covariance_fits(width: int) -> None:
    if width > MAX_COLUMNS:
        raise EllipsaError(
            f"The table has {width:,} columns, and a full covariance is limited to {MAX_COLUMNS:,}. "
            "Select fewer columns, or fit a diagonal covariance."
        )
