"""Several weighted Gaussians, evaluated together on a block of rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, Floats, Integers, TableLike
from ellipsa.kernels.interface import Components
from ellipsa.linalg.covariance import Covariance, Diagonal, Singular
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block
from ellipsa.tables.schema import Schema

LOG_TWO_PI = math.log(2 * math.pi)


class Gaussian(Protocol):
    @property
    def mu(self) -> Floats: ...

    @property
    def covariance(self) -> Covariance: ...


class GaussianSet:
    """K Gaussians over the same columns. Each method takes `values` (n, d) and marginalises its missing cells.

    Keep one in a `cached_property`. Where all have full rank the device's primitives do the work; otherwise the
    host does, one pattern of missing cells at a time.
    """

    def __init__(self, gaussians: Sequence[Gaussian], log_weights: Floats | None = None) -> None:
        self.means = np.array([gaussian.mu for gaussian in gaussians])
        self.covariances = [gaussian.covariance for gaussian in gaussians]
        self.log_weights = np.zeros(len(gaussians)) if log_weights is None else log_weights
        self.components: Components | None = None
        if all(isinstance(each, Diagonal) for each in self.covariances):
            variances = np.array([each.variances() for each in self.covariances])
            self.components = Components(self.log_weights, self.means, 1 / np.sqrt(variances))
        elif all(each.full_rank for each in self.covariances):
            whiteners = np.array([each.whitener() for each in self.covariances])
            self.components = Components(self.log_weights, self.means, whiteners)

    def squared_distances(self, values: Array) -> Array:
        """(n, K): squared Mahalanobis distances, infinite off a Gaussian's support."""
        if self.components is None:
            return kernels.beside(values, self._one_by_one(values, GaussianSet.squared_distances, _squared_distances))
        return kernels.on(values).squared_distances(values, self.components)

    def log_joints(self, values: Array) -> Array:
        """(n, K): the log of each weight times its Gaussian's density."""
        if self.components is None:
            densities = self._one_by_one(values, GaussianSet.log_joints, _log_densities)
            return kernels.beside(values, densities + self.log_weights)
        return kernels.on(values).log_joints(values, self.components)

    def log_mixture(self, values: Array) -> Array:
        """(n,): the log of the sum of the weighted densities."""
        if self.components is None:
            return kernels.beside(values, np.logaddexp.reduce(kernels.to_host(self.log_joints(values)), axis=1))
        return kernels.on(values).log_mixtures(values, self.components)[:, 0]

    def ranks(self, values: Array) -> Floats:
        """(n, K), on the host: the dimensions that the observed cells span, their chi-squared degrees of freedom."""
        if self.components is None:
            return self._one_by_one(values, GaussianSet.ranks, lambda cells, mean, covariance: covariance.rank)
        observed = kernels.to_host((~kernels.namespace(values).isnan(values)).sum(1))
        return np.repeat(observed[:, None].astype(np.float64), len(self.means), axis=1)

    def completed(self, values: Array) -> Array:
        """A copy in which each missing cell is its mean given the rest of its row, under a set of one Gaussian."""
        if self.components is not None:
            xp = kernels.namespace(values)
            filled = xp.asarray(values, dtype=xp.float64, copy=True)
            filled[xp.isnan(filled)] = kernels.on(filled).missing_cells(filled, self.components)[0][:, 0]
            return filled
        filled, mean, covariance = np.array(kernels.to_host(values), np.float64), self.means[0], self.covariances[0]
        if split := _Split.of(filled, mean, covariance):
            for rows, centres, rest in split.parts(filled):
                cells = np.ix_(rows, split.free)
                gappy = filled[cells]
                filled[cells] = np.where(np.isnan(gappy), centres + rest.completed(gappy - centres), gappy)
        filled[np.isnan(filled).all(axis=1)] = mean
        for rows, columns in observed_patterns(filled):
            if len(columns) < len(mean):
                others, slopes, _ = covariance.condition(columns)
                deviations = filled[np.ix_(rows, columns)] - mean[columns]
                filled[np.ix_(rows, others)] = mean[others] + deviations @ slopes.T
        return kernels.beside(values, filled)

    def _one_by_one(self, values: Array, method: Callable[..., Any], of_complete: Callable[..., Any]) -> Floats:
        """What `method` gives, less the weights, from `of_complete(cells, mean, covariance)` for rows without gaps."""
        host = np.asarray(kernels.to_host(values), dtype=np.float64)
        result = np.zeros((len(host), len(self.means)))
        for own, mean, covariance in zip(result.T, self.means, self.covariances, strict=True):
            cells = host
            if split := _Split.of(host, mean, covariance):
                for rows, centres, rest in split.parts(host):
                    own[rows] = method(rest, host[np.ix_(rows, split.free)] - centres)[:, 0]
                cells, mean, covariance = host[:, split.bound], mean[split.bound], covariance.marginal(split.bound)
            for rows, columns in observed_patterns(cells):
                if len(rows) == len(cells) and len(columns) == len(mean):
                    own += of_complete(cells, mean, covariance)
                else:
                    own[rows] += of_complete(cells[np.ix_(rows, columns)], mean[columns], covariance.marginal(columns))
        return result


class _Split(NamedTuple):
    """A Gaussian as its few bound columns, and the free ones given those, which have full rank.

    Only the patterns of gaps among the bound columns then need a factorisation each.
    """

    mu: Floats
    covariance: Covariance
    bound: Integers
    free: Integers

    @classmethod
    def of(cls, values: Floats, mean: Floats, covariance: Covariance) -> "_Split | None":
        if not (isinstance(covariance, Singular) and np.isnan(values).any() and 2 * len(covariance.bound) <= len(mean)):
            return None
        return cls(mean, covariance, covariance.bound, np.delete(np.arange(len(mean)), covariance.bound))

    def parts(self, values: Floats) -> Iterator[tuple[Integers, Floats, GaussianSet]]:
        """Rows with the same bound cells observed, their free columns' means given those, and the rest about zero."""
        centre, zero = self.mu[self.free], np.zeros(len(self.free))
        blind = np.flatnonzero(np.isnan(values[:, self.bound]).all(axis=1))
        yield blind, centre, GaussianSet([self._replace(mu=zero, covariance=self.covariance.marginal(self.free))])
        for rows, seen in observed_patterns(values[:, self.bound]):
            known = self.bound[seen]
            _, slopes, rest = self.covariance.marginal(np.append(known, self.free)).condition(np.arange(len(known)))
            centres = centre + (values[np.ix_(rows, known)] - self.mu[known]) @ slopes.T
            yield rows, centres, GaussianSet([self._replace(mu=zero, covariance=rest)])


def observed_patterns(values: Floats) -> Iterator[tuple[Integers, Integers]]:
    """Rows that have the same cells observed, with those cells' columns. Rows with none are left out."""
    observed = ~np.isnan(values)
    if observed.all():
        yield np.arange(len(values)), np.arange(values.shape[1])
        return
    keys = np.packbits(observed, axis=1)
    order = np.lexsort(keys.T)
    changes = np.flatnonzero((keys[order[1:]] != keys[order[:-1]]).any(axis=1)) + 1
    for rows in np.split(order, changes):
        if observed[rows[0]].any():
            yield rows, np.flatnonzero(observed[rows[0]])


def per_row(table: TableLike, schema: Schema, compute: Callable[[Block], Array]) -> Any:
    """`compute` over a table matched to `schema`. One row given as a flat list gets its result without a row axis."""
    result = open_rows(table, like=schema).map(compute)
    return result[0] if is_one_row(table, schema) else result


def is_one_row(table: TableLike, schema: Schema) -> bool:
    dimensions = np.ndim(table[:1]) if isinstance(table, list | tuple) else getattr(table, "ndim", 2)
    return isinstance(table, int | float) or dimensions == 0 or (dimensions == 1 and len(schema.columns) > 1)


def _squared_distances(cells: Floats, mean: Floats, covariance: Covariance) -> Floats:
    if isinstance(covariance, Singular):
        return covariance.squared_distances(cells, mean)
    with np.errstate(over="ignore"):
        return np.square(covariance.whiten(cells - mean)).sum(axis=1)


def _log_densities(cells: Floats, mean: Floats, covariance: Covariance) -> Floats:
    return -0.5 * (_squared_distances(cells, mean, covariance) + covariance.log_det() + covariance.rank * LOG_TWO_PI)
