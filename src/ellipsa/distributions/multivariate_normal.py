"""The Gaussian over several columns."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, ColumnKey, Floats, Integers, Seed, TableLike
from ellipsa.display import NotebookTable
from ellipsa.distributions import parameters
from ellipsa.distributions.box_probability import box_probabilities
from ellipsa.distributions.dirac import Dirac
from ellipsa.distributions.gaussian_set import LOG_TWO_PI, GaussianSet, per_row
from ellipsa.distributions.multivariate import Multivariate
from ellipsa.distributions.normal import Normal
from ellipsa.distributions.sampling_error import SamplingError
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
from ellipsa.linalg.shrinkage import shrinkage_amount, shrunk
from ellipsa.tables.opening import open_rows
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
    sampling_error: SamplingError | None
    """None unless it was estimated from rows."""

    def __init__(self, mu: Any, cov: Any, names: Iterable[str] | None = None) -> None:
        mean = np.atleast_1d(finite_array("mu", mu))
        if mean.ndim != 1 or not len(mean):
            raise EllipsaError(f"mu has shape {mean.shape}; give one mean per column.")
        covariance = checked_covariance(cov, len(mean))
        self._set(mu=mean, covariance=covariance, schema=_named(names, len(mean)), sampling_error=None, fit_info=None)

    @classmethod
    def trusted(
        cls,
        mu: Floats,
        covariance: Covariance | Floats,
        schema: Schema,
        fit_info: FitInfo | None = None,
        sampling_error: SamplingError | None = None,
    ) -> Self:
        """Build one with no check and no copy, from a `Covariance`, a (d, d) matrix or (d,) variances."""
        gaussian = object.__new__(cls)
        form = covariance if isinstance(covariance, Covariance) else covariance_of(covariance)
        gaussian._set(mu=mu, covariance=form, schema=schema, sampling_error=sampling_error, fit_info=fit_info)
        return gaussian

    @classmethod
    def from_precision(cls, mu: Any, precision: Any, names: Iterable[str] | None = None) -> Self:
        """The Gaussian whose covariance is the inverse of `precision`."""
        form = checked_covariance(precision, finite_array("mu", mu).size, "precision")
        if not form.full_rank:
            raise EllipsaError(
                "precision is singular, so some variance would be infinite. Give a positive definite one."
            )
        inverse = Diagonal(1 / form.diagonal) if isinstance(form, Diagonal) else form.narrowed(form.whitener().T)
        return cls(mu, 1, names)._replace(covariance=inverse)

    def __repr__(self) -> str:
        names = f", names={self.names}" if self.schema.named and self.dim <= 24 else ""
        with np.printoptions(precision=6, threshold=24, edgeitems=2):
            cov = " ".join(str(self.var() if isinstance(self.covariance, Diagonal) else self.cov()).split())
            return f"MultivariateNormal(mu={self.mu}, cov={cov}{names})"

    def _listing(self) -> NotebookTable:
        columns = [("", self.schema.names), ("mean", self.mu), ("sd", self.std())]
        if not 1 < self.dim <= 5:
            return NotebookTable("by column", columns)
        correlations = zip(self.schema.names, self.correlation().round(3), strict=True)
        return NotebookTable("by column, with correlations", [*columns, *correlations])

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

    @cached_property
    def _for_distances(self) -> "MultivariateNormal":
        """Itself, unless it lies on a flat only because it was fitted to no more rows than it has columns."""
        error = self.sampling_error
        if error is None or error.shrinkage or error.freedom >= np.count_nonzero(self.var()):
            return self
        amount = shrinkage_amount(self.covariance.dense(), error.freedom)
        covariance = shrunk(self.covariance.dense(), error.freedom, amount)
        return MultivariateNormal.trusted(self.mu, covariance, self.schema, None, error._replace(shrinkage=amount))

    def mahalanobis(self, X: TableLike, squared: bool = False) -> Any:
        """(n,): sqrt((x - mu)' cov^-1 (x - mu)) over each row's observed cells. Infinite off the support.

        A fit to no more rows than columns would put every new row off its support, so it measures distances with
        the covariance that the method "shrunk" gives.
        """
        alone = self._for_distances._alone

        def distances(block: Block) -> Array:
            squares = alone.squared_distances(block.values)[:, 0]
            return squares if squared else kernels.namespace(squares).sqrt(squares)

        return per_row(X, self.schema, distances)

    def tail_probability(self, X: TableLike, *, in_sample: bool = False) -> Any:
        """(n,): the probability that a new row lies farther out than each of these, over the cells that it has.

        For a fitted Gaussian it allows for the error in the estimated mean and covariance.

        Args:
            in_sample: These are the rows that were fitted, which lie nearer than new ones do.
        """
        from scipy import special

        gaussian = self._for_distances
        alone, error = gaussian._alone, gaussian.sampling_error
        if in_sample and error is not None and error.shrinkage:
            raise EllipsaError(
                "in_sample needs the plain covariance of more rows than columns. Use screen to judge these rows."
            )

        def tails(values: Array) -> Floats:
            squares = kernels.to_host(alone.squared_distances(values))[:, 0]
            if error is not None and error.shrinkage:
                return error.tails_under_shrinkage(squares, kernels.to_host(values), gaussian.covariance)
            # With no dimension left a distance is zero or infinite, and any degrees of freedom give its tail.
            ranks = np.maximum(alone.ranks(values)[:, 0], 1)
            if error is None:
                return special.chdtrc(ranks, squares)
            return (error.tails_of_fitted if in_sample else error.tails_of_new)(squares, ranks)

        return per_row(X, self.schema, lambda block: kernels.beside(block.values, tails(block.values)))

    def cdf(self, x: Any) -> Any:
        """P(X <= x in every column), for one point or for each row. A missing cell sets no limit.

        With three or more correlated columns it is a seeded quasi-Monte Carlo estimate, good to about 1e-5.
        """
        return super().cdf(x) if self.dim == 1 else self.probability(-np.inf, x)

    def logcdf(self, x: Any) -> Any:
        """The log of `cdf`. With several columns it is no more accurate than that is."""
        with np.errstate(divide="ignore"):
            return super().logcdf(x) if self.dim == 1 else kernels.namespace(x).log(self.cdf(x))

    def probability(self, a: Any, b: Any) -> Any:
        """P(a < X <= b in every column), as accurate as `cdf`. A corner is a number, a point, or a table of them."""
        if self.dim == 1:
            return super().probability(a, b)
        lower, upper = self._corners("a", a), self._corners("b", b)
        shape = parameters.common_shape(columns=(self.dim,), a=lower.shape, b=upper.shape)
        lower, upper = (np.broadcast_to(each, shape).reshape(-1, self.dim) for each in (lower, upper))
        return kernels.beside(b, box_probabilities(lower, upper, self.mu, self.covariance)).reshape(shape[:-1])[()]

    def _corners(self, name: str, given: Any) -> Floats:
        if isinstance(given, Mapping | str | os.PathLike) or hasattr(type(given), "columns"):
            return kernels.to_host(open_rows(given, like=self.schema).collect().values)
        return parameters.numbers(name, given)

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
        return _derived(self.mu[kept], self.covariance.marginal(kept), self._schema_of(kept), self.sampling_error)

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
        margin = self.marginal(known)
        square = float(margin._alone.squared_distances(cells[None])[0, 0])
        if isinstance(margin.covariance, Singular) and np.isinf(square):
            raise EllipsaError(
                "The given values are impossible: they break a constant column or an exact relation between columns. "
                "Correct them, or give fewer columns."
            )
        others, slopes, covariance = self.covariance.condition(known)
        error = self.sampling_error and self.sampling_error.given(margin.rank, square)
        return _derived(self.mu[others] + slopes @ (cells - self.mu[known]), covariance, self._schema_of(others), error)

    def affine(self, A: Any, b: Any = 0, names: Iterable[str] | None = None) -> "MultivariateNormal":
        """The Gaussian of A x + b, for A of shape (m, d) and b of shape (m,)."""
        matrix, offset = finite_array("A", A), finite_array("b", b)
        require_full_covariance_fits(len(matrix) if matrix.ndim == 2 else self.dim)
        matrix = matrix * np.eye(self.dim) if matrix.ndim == 0 else np.atleast_2d(matrix)
        if matrix.shape[1:] != (self.dim,) or not len(matrix) or offset.shape not in ((), (1,), (len(matrix),)):
            raise EllipsaError(
                f"A has shape {matrix.shape} and b {offset.shape}; give A as (m, {self.dim}) and b as (m,) or a number."
            )
        # Shrinkage is towards these columns' own axes, which a map leaves behind.
        error = None if self.sampling_error is None or self.sampling_error.shrinkage else self.sampling_error
        return _derived(matrix @ self.mu + offset, self.covariance.mapped(matrix), _named(names, len(matrix)), error)

    def __add__(self, other: Any) -> "MultivariateNormal":
        if not isinstance(other, MultivariateNormal):
            return _derived(
                self.mu + self._per_column("The shift", other), self.covariance, self.schema, self.sampling_error
            )
        if other.dim != self.dim:
            raise EllipsaError(f"One Gaussian has {self.dim} columns and the other {other.dim}. Give both the same.")
        other = other.marginal(self.names) if self.names and other.names else other
        return _derived(self.mu + other.mu, self.covariance.plus(other.covariance), self.schema, None)

    def __mul__(self, factor: Any) -> "MultivariateNormal":
        factors = self._per_column("The factor", factor)
        return _derived(self.mu * factors, self.covariance.scaled(factors), self.schema, self.sampling_error)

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


class MultivariateMeanPosterior(MultivariateNormal):
    """Belief about the mean of rows whose own covariance, `noise`, is known. Get one from `fit.posterior`."""

    noise: Covariance

    def __init__(self, belief: MultivariateNormal, noise: Covariance) -> None:
        self._set(**belief.__getstate__(), noise=noise)

    def predictive(self) -> MultivariateNormal:
        """The next row."""
        return _derived(self.mu, self.covariance.plus(self.noise), self.schema, None)


def _derived(mu: Floats, covariance: Covariance, schema: Schema, error: SamplingError | None) -> MultivariateNormal:
    return MultivariateNormal.trusted(mu, covariance, schema, None, error)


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
