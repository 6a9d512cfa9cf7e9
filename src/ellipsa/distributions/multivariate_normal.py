"""The Gaussian over several columns."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, ColumnKey, Floats, Integers, Seed, TableLike
from ellipsa.display import Listing
from ellipsa.distributions import parameters
from ellipsa.distributions.dirac import Dirac
from ellipsa.distributions.gaussian_set import LOG_TWO_PI, GaussianSet, per_row
from ellipsa.distributions.multivariate import Multivariate
from ellipsa.distributions.normal import Normal
from ellipsa.errors import EllipsaError, require_count, require_share
from ellipsa.linalg.axes import axes_of
from ellipsa.linalg.checks import checked_covariance, finite_array
from ellipsa.linalg.covariance import (
    Covariance,
    Diagonal,
    Singular,
    covariance_of,
    require_full_covariance_fits,
    standardised,
)
from ellipsa.tables.rows import Block
from ellipsa.tables.schema import Schema
from ellipsa.values import FitInfo


class PrincipalAxes(NamedTuple):
    """The eigenvectors of a covariance, in falling order of variance."""

    variances: Floats
    """(d,): the variance along each axis. Zero across a singular Gaussian's support."""
    precisions: Floats
    """(d,): their reciprocals."""
    axes: Floats
    """(d, d): column i is the unit vector of axis i."""


class Ellipsoid(NamedTuple):
    """The smallest region that holds a given share of a Gaussian."""

    centre: Floats
    radii: Floats
    """(d,): half-lengths along the axes, in the data's units."""
    axes: Floats
    """(d, d): column i is the unit vector of axis i."""
    distance: float
    """The Mahalanobis distance of its surface."""


class MultivariateNormal(Multivariate):
    """N(mu, cov), with density exp(-(x - mu)' cov^-1 (x - mu) / 2) / sqrt(det(2 pi cov)).

    A singular covariance puts all the probability on a flat, the support. The density is then per unit of volume
    within that flat, and zero off it. Methods that take a table marginalise its missing cells. `a * X + b`
    works column by column, and `X + Y` takes the two as independent.

    Args:
        mu: (d,) means.
        cov: A (d, d) symmetric positive semi-definite matrix, (d,) variances, or one variance for every column.
        names: Names of the columns, by which frames and files are then matched.
    """

    mu: Floats
    covariance: Covariance
    schema: Schema

    def __init__(self, mu: Any, cov: Any, names: Iterable[str] | None = None) -> None:
        mean = np.atleast_1d(finite_array("mu", mu))
        if mean.ndim != 1 or not len(mean):
            raise EllipsaError(f"mu has shape {mean.shape}; give one mean per column.")
        covariance = checked_covariance(cov, len(mean))
        self._set(mu=mean, covariance=covariance, schema=_named(names, len(mean)), fit_info=None)

    @classmethod
    def trusted(
        cls, mu: Floats, covariance: Covariance | Floats, schema: Schema, fit_info: FitInfo | None = None
    ) -> Self:
        """Build one with no check and no copy, from a `Covariance`, a (d, d) matrix or (d,) variances."""
        gaussian = object.__new__(cls)
        form = covariance if isinstance(covariance, Covariance) else covariance_of(covariance)
        gaussian._set(mu=mu, covariance=form, schema=schema, fit_info=fit_info)
        return gaussian

    @classmethod
    def from_precision(cls, mu: Any, precision: Any, names: Iterable[str] | None = None) -> Self:
        """The Gaussian whose covariance is the inverse of `precision`."""
        form = checked_covariance(precision, finite_array("mu", mu).size, "precision")
        if not form.full_rank:
            raise EllipsaError(
                "precision is singular, so some variance would be infinite. Give a positive definite one."
            )
        return cls(mu, 1 / form.diagonal if isinstance(form, Diagonal) else form.precision(), names)

    def __repr__(self) -> str:
        names = f", names={self.names}" if self.schema.named and self.dim <= 24 else ""
        with np.printoptions(precision=6, threshold=24, edgeitems=2):
            cov = " ".join(str(self.var() if isinstance(self.covariance, Diagonal) else self.cov()).split())
            return f"MultivariateNormal(mu={self.mu}, cov={cov}{names})"

    def _listing(self) -> Listing:
        columns = [("", self.schema.names), ("mean", self.mu), ("sd", self.std())]
        if not 1 < self.dim <= 5:
            return Listing("by column", columns)
        correlations = zip(self.schema.names, self.correlation().round(3), strict=True)
        return Listing("by column, with correlations", [*columns, *correlations])

    @property
    def names(self) -> tuple[str, ...] | None:
        return self.schema.names if self.schema.named else None

    @property
    def dim(self) -> int:
        """The number of columns."""
        return len(self.mu)

    @property
    def rank(self) -> int:
        """The dimension of the support."""
        return self.covariance.rank

    def mean(self) -> Floats:
        return self.mu.copy()

    def mode(self) -> Floats:
        return self.mu.copy()

    def var(self) -> Floats:
        return self.covariance.variances().copy()

    def cov(self) -> Floats:
        """(d, d): the covariance matrix."""
        return self.covariance.dense().copy()

    def entropy(self) -> float:
        """(rank * log(2 pi e) + log det cov) / 2 nats, within the support."""
        return 0.5 * (self.rank * (LOG_TWO_PI + 1) + self.covariance.log_det())

    def precision(self) -> Floats:
        """(d, d): the inverse of the covariance, or a generalised inverse that follows each column's units."""
        return self.covariance.precision()

    def correlation(self) -> Floats:
        """(d, d). A constant column is uncorrelated with the others."""
        return _as_correlation(standardised(self.covariance.dense()))

    def partial_correlation(self) -> Floats:
        """(d, d): the correlation of each pair of columns given all the others, -P[i, j] / sqrt(P[i, i] P[j, j])."""
        if self.rank < np.count_nonzero(self.var()):
            raise EllipsaError(
                "The covariance is singular: some columns are exact functions of others, so partial correlations "
                "have no meaning. Leave those columns out, or fit with method='shrunk'."
            )
        return _as_correlation(-standardised(self.precision()))

    def principal_axes(self) -> PrincipalAxes:
        """Variances, precisions and directions of the axes, paired, in falling order of variance."""
        variances, directions, _ = axes_of(self.covariance)
        flat = self.dim - self.rank
        if flat:
            directions = np.hstack([directions, np.linalg.qr(directions, mode="complete")[0][:, self.rank :]])
        precisions = np.pad(1 / variances, (0, flat), constant_values=np.inf)
        return PrincipalAxes(np.pad(variances, (0, flat)), precisions, directions)

    def ellipsoid(self, level: float = 0.95) -> Ellipsoid:
        """The ellipsoid about the mean that holds the share `level` of the probability."""
        from scipy import special

        require_share("level", level)
        distance = math.sqrt(2 * special.gammaincinv(self.rank / 2, level)) if self.rank else 0.0
        variances, _, axes = self.principal_axes()
        return Ellipsoid(self.mean(), distance * np.sqrt(variances), axes, distance)

    def hessian(self) -> Floats:
        """(d, d): the second derivative of the log-density, minus the precision everywhere."""
        return -self.precision()

    def fisher_information(self) -> Floats:
        """(d, d): what one row tells of the mean, which is the precision."""
        return self.precision()

    @cached_property
    def _alone(self) -> GaussianSet:
        return GaussianSet([self])

    def logpdf(self, X: TableLike) -> Any:
        """(n,): the log-density of each row's observed cells."""
        return per_row(X, self.schema, lambda block: self._alone.log_joints(block.values)[:, 0])

    def mahalanobis(self, X: TableLike, squared: bool = False) -> Any:
        """(n,): sqrt((x - mu)' cov^-1 (x - mu)) over each row's observed cells. Infinite off the support."""

        def distances(block: Block) -> Array:
            squares = self._alone.squared_distances(block.values)[:, 0]
            return squares if squared else kernels.namespace(squares).sqrt(squares)

        return per_row(X, self.schema, distances)

    def tail_probability(self, X: TableLike) -> Any:
        """(n,): the probability that a draw lies farther out than each row, over the cells that the row has."""
        from scipy import special

        def tails(block: Block) -> Array:
            squares = kernels.to_host(self._alone.squared_distances(block.values))[:, 0]
            # With no dimension left a distance is zero or infinite, and any degrees of freedom give its tail.
            freedom = np.maximum(self._alone.ranks(block.values)[:, 0], 1)
            return kernels.beside(block.values, special.chdtrc(freedom, squares))

        return per_row(X, self.schema, tails)

    def grad_logpdf(self, X: TableLike) -> Any:
        """(n, d): the score, -cov^-1 (x - mu), of each row's observed cells. NaN at a missing cell."""
        hessian = None if isinstance(self.covariance, Diagonal) else self.hessian()

        def scores(block: Block) -> Array:
            # At the conditional means, the whole row's score is the observed cells' score.
            values = block.values if block.complete else self.completed(block.values)
            if hessian is None:
                result = (kernels.beside(values, self.mu) - values) / kernels.beside(values, self.var())
            else:
                result = kernels.on(values).affine(values, self.mu, hessian)
            if not block.complete:
                result[kernels.namespace(values).isnan(block.values)] = math.nan
            return result

        return per_row(X, self.schema, scores)

    def completed(self, values: Array) -> Array:
        """A copy of an (n, d) array or tensor in which each missing cell is its mean given the rest of its row."""
        return self._alone.completed(values)

    def sample(self, n: int, rng: Seed = None) -> Floats:
        """(n, d) draws."""
        require_count("n", n, least=0)
        draws = self.covariance.unwhiten(parameters.generator(rng).standard_normal((n, self.rank)))
        draws += self.mu
        return draws

    def marginal(self, columns: ColumnKey | Iterable[ColumnKey]) -> "MultivariateNormal":
        """The Gaussian of these columns alone, in this order."""
        kept = self._positions(columns if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns])
        if not len(kept):
            raise EllipsaError("No column is chosen. Give at least one.")
        return self.trusted(self.mu[kept], self.covariance.marginal(kept), self._schema_of(kept))

    def given(self, values: Mapping[ColumnKey, float]) -> "MultivariateNormal":
        """The Gaussian of the other columns, once these have these values."""
        if not hasattr(values, "keys"):
            raise EllipsaError("Give the known values as a dict of column to value, such as {0: 1.5}.")
        known = self._positions(values.keys())
        cells = finite_array("A given value", [values[key] for key in values.keys()])  # noqa: SIM118
        if cells.ndim != 1:
            raise EllipsaError("Give one number for each known column.")
        if len(known) == self.dim:
            raise EllipsaError("Every column is given, so none is left to describe. Leave at least one out.")
        if not len(known):
            return self
        margin = self.covariance if self.covariance.full_rank else self.covariance.marginal(known)
        if isinstance(margin, Singular) and np.isinf(margin.squared_distances(cells[None], self.mu[known])[0]):
            raise EllipsaError(
                "The given values are impossible: they break a constant column or an exact relation between columns. "
                "Correct them, or give fewer columns."
            )
        others, slopes, covariance = self.covariance.condition(known)
        return self.trusted(self.mu[others] + slopes @ (cells - self.mu[known]), covariance, self._schema_of(others))

    def affine(self, A: Any, b: Any = 0, names: Iterable[str] | None = None) -> "MultivariateNormal":
        """The Gaussian of A x + b, for A of shape (m, d) and b of shape (m,)."""
        matrix, offset = finite_array("A", A), finite_array("b", b)
        require_full_covariance_fits(len(matrix) if matrix.ndim == 2 else self.dim)
        matrix = matrix * np.eye(self.dim) if matrix.ndim == 0 else np.atleast_2d(matrix)
        if matrix.shape[1:] != (self.dim,) or not len(matrix) or offset.shape not in ((), (1,), (len(matrix),)):
            raise EllipsaError(
                f"A has shape {matrix.shape} and b {offset.shape}; give A as (m, {self.dim}) and b as (m,) or a number."
            )
        return self.trusted(matrix @ self.mu + offset, self.covariance.mapped(matrix), _named(names, len(matrix)))

    def __add__(self, other: Any) -> "MultivariateNormal":
        if not isinstance(other, MultivariateNormal):
            return self.trusted(self.mu + self._per_column("The shift", other), self.covariance, self.schema)
        if other.dim != self.dim:
            raise EllipsaError(f"One Gaussian has {self.dim} columns and the other {other.dim}. Give both the same.")
        other = other.marginal(self.names) if self.names and other.names else other
        return self.trusted(self.mu + other.mu, self.cov() + other.cov(), self.schema)

    def __mul__(self, factor: Any) -> "MultivariateNormal":
        factors = self._per_column("The factor", factor)
        return self.trusted(self.mu * factors, self.cov() * np.outer(factors, factors), self.schema)

    def _per_column(self, name: str, given: Any) -> Floats:
        values = parameters.finite(name, given)
        if values.shape not in ((), (self.dim,)):
            raise EllipsaError(f"{name} has shape {values.shape}; give a number, or one for each column.")
        return np.broadcast_to(values, self.dim)

    def _as_line(self) -> Normal | Dirac:
        return Normal(self.mu[0], self.std()[0]) if self.rank else Dirac(self.mu[0])

    def _positions(self, keys: Iterable[Any]) -> Integers:
        positions = [self.schema.position(key) for key in keys]
        if len(set(positions)) < len(positions):
            raise EllipsaError("A column is named twice. Name each once.")
        return np.array(positions, dtype=np.int64)

    def _schema_of(self, positions: Integers) -> Schema:
        return self.schema.select(positions.tolist()) if self.schema.named else Schema.of_numbers(len(positions))


def _named(names: Iterable[str] | None, width: int) -> Schema:
    if names is None:
        return Schema.of_numbers(width)
    labels: Sequence[str] = [names] if isinstance(names, str) else [str(name) for name in names]
    if len(labels) != width or len(set(labels)) != width:
        raise EllipsaError(f"names is {labels}; give {width} different names, one per column.")
    return Schema.of_numbers(width, tuple(labels))


def _as_correlation(matrix: Floats) -> Floats:
    symmetric = np.clip((matrix + matrix.T) / 2, -1, 1) + 0.0
    np.fill_diagonal(symmetric, 1)
    return symmetric
