"""One interface to a covariance matrix, in three forms: diagonal, Cholesky and rank-deficient.

Rank is decided on the correlation scale, so the units of a column never change which form a matrix takes.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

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


class Conditional(NamedTuple):
    """The other columns, once some are known: their mean moves by slopes @ (known - its mean)."""

    others: Integers
    slopes: Floats
    covariance: "Covariance"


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
    def condition(self, known: Integers) -> Conditional:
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
        factor = matrix @ self.factor()
        sds, uncancelled = np.linalg.norm(factor, axis=1), np.abs(matrix) @ np.sqrt(self.variances())
        # Where terms cancel to within rounding, as a column less its duplicate does, the result is a constant.
        constant = sds <= RANK_TOLERANCE * uncancelled
        if not constant.any():
            return covariance_of(factor @ factor.T)
        factor[constant] = 0
        return Singular(factor @ factor.T, np.where(constant, uncancelled, sds))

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

    def condition(self, known: Integers) -> Conditional:
        others = self._others(known)
        return Conditional(others, np.zeros((len(others), len(known))), self.marginal(others))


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
        upper = _triangle(self.lower[columns].T)
        return Cholesky(self.matrix[np.ix_(columns, columns)], upper.T * np.sign(upper.diagonal()))

    def condition(self, known: Integers) -> Conditional:
        others, split = self._others(known), len(known)
        ordered = self.marginal(np.concatenate([known, others]))
        slopes = ordered.lower[split:, :split] @ ordered.whitener()[:split, :split]
        return Conditional(others, slopes, Cholesky.from_lower(ordered.lower[split:, split:].copy()))


class SparseInverse(Cholesky):
    """A matrix that keeps the precision it came from, so that the zeros there stay exact."""

    inverse: Floats

    def precision(self) -> Floats:
        return self.inverse.copy()


class _Spectrum(NamedTuple):
    """The standardised matrix is basis @ diag(values) @ basis.T, and `null` spans what that leaves out."""

    values: Floats
    basis: Floats
    null: Floats
    rounding: float


class Singular(Covariance):
    """A matrix of less than full rank: its Gaussian lives on a flat of r dimensions, the support."""

    matrix: Floats
    scales: Floats
    """What counts as one unit of each column: its sd, before any conditioning. Zero for a constant."""

    @cached_property
    def _spectrum(self) -> _Spectrum:
        varying = np.flatnonzero(self.scales)
        values, vectors = np.linalg.eigh(standardised(self.matrix, self.scales)[np.ix_(varying, varying)])
        largest = values.max(initial=1.0)
        kept = values > RANK_TOLERANCE * largest
        embedded = np.zeros((self.dim, len(varying)))
        embedded[varying] = vectors
        rounding = np.abs(values[~kept]).max(initial=EPSILON * largest)
        return _Spectrum(values[kept], embedded[:, kept], embedded[:, ~kept], float(rounding))

    @property
    def rank(self) -> int:
        return len(self._spectrum.values)

    @cached_property
    def bound(self) -> Integers:
        """The columns that are constant, or take part in an exact relation."""
        return np.flatnonzero((self.scales == 0) | (np.square(self._spectrum.null).sum(axis=1) > RANK_TOLERANCE))

    def dense(self) -> Floats:
        return self.matrix

    def variances(self) -> Floats:
        return self.matrix.diagonal()

    def factor(self) -> Floats:
        return self.scales[:, None] * self._spectrum.basis * np.sqrt(self._spectrum.values)

    def whitener(self) -> Floats:
        return (self._spectrum.basis / np.sqrt(self._spectrum.values)).T * reciprocal(self.scales)

    def log_det(self) -> float:
        return self._log_det

    @cached_property
    def _log_det(self) -> float:
        # Householder QR keeps small rows accurate when the large ones come first.
        upper = _triangle(self.factor()[np.argsort(-self.scales)])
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
        relations, constants = self._spectrum.null.T * reciprocal(self.scales), np.eye(self.dim)[self.scales == 0]
        leeway = np.repeat([4 * np.sqrt(self._spectrum.rounding), 0], [len(relations), len(constants)])
        return np.vstack([self.whitener(), relations, constants]), leeway[:, None]

    def marginal(self, columns: Integers) -> Covariance:
        return _by_rank(self.matrix[np.ix_(columns, columns)], self.scales[columns])

    def condition(self, known: Integers) -> Conditional:
        others, factor = self._others(known), self.factor()
        whitener = self.marginal(known).whitener()
        explained = np.linalg.qr((whitener @ factor[known]).T)[0]
        left = factor[others] - factor[others] @ explained @ explained.T
        determined = np.square(left * reciprocal(self.scales[others])[:, None]).sum(axis=1) <= RANK_TOLERANCE
        left[determined] = 0
        slopes = self.matrix[np.ix_(others, known)] @ whitener.T @ whitener
        return Conditional(others, slopes, _by_rank(left @ left.T, self.scales[others]))


def covariance_of(matrix: Floats) -> Covariance:
    """The right form for a trusted symmetric positive semi-definite (d, d) matrix, or for (d,) variances."""
    if matrix.ndim == 1:
        if len(matrix) > MAX_COLUMNS and not matrix.all():
            raise EllipsaError(
                f"Column {matrix.argmin()} is constant, and past {MAX_COLUMNS:,} columns all must vary. Leave it out."
            )
        return Diagonal(matrix) if matrix.all() else Singular(np.diag(matrix), np.sqrt(matrix))
    sds = np.sqrt(matrix.diagonal())
    upper, failed = lapack.dpotrf(matrix.T, lower=False, clean=True)
    if not failed:
        candidate = Cholesky(matrix, upper.T)
        # The trace of the inverse correlation bounds its largest eigenvalue, which spares most matrices an `eigh`.
        whitener = candidate.whitener() * sds
        if np.vdot(whitener, whitener) * len(matrix) * RANK_TOLERANCE < 1:
            return candidate
    return _by_rank(matrix, sds)


def _by_rank(matrix: Floats, scales: Floats) -> Covariance:
    singular = Singular(matrix, scales)
    return Cholesky(matrix, lapack.dpotrf(matrix, lower=True)[0]) if singular.full_rank else singular


def _square(diagonal: Floats) -> Floats:
    require_full_covariance_fits(len(diagonal))
    return np.diag(diagonal)


def _triangle(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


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
