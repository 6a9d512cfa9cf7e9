"""Several weighted Gaussians, evaluated together on a block of rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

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
            return kernels.beside(values, self._by_pattern(values, _squared_distances))
        return kernels.on(values).squared_distances(values, self.components)

    def log_joints(self, values: Array) -> Array:
        """(n, K): the log of each weight times its Gaussian's density."""
        if self.components is None:
            return kernels.beside(values, self._by_pattern(values, _log_densities) + self.log_weights)
        return kernels.on(values).log_joints(values, self.components)

    def log_mixture(self, values: Array) -> Array:
        """(n,): the log of the sum of the weighted densities."""
        if self.components is None:
            return kernels.beside(values, np.logaddexp.reduce(kernels.to_host(self.log_joints(values)), axis=1))
        return kernels.on(values).log_mixtures(values, self.components)[:, 0]

    def ranks(self, values: Array) -> Floats:
        """(n, K), on the host: the dimensions that the observed cells span, their chi-squared degrees of freedom."""
        if self.components is None:
            return self._by_pattern(values, lambda cells, mean, covariance: covariance.rank)
        observed = kernels.to_host((~kernels.namespace(values).isnan(values)).sum(1))
        return np.repeat(observed[:, None].astype(np.float64), len(self.means), axis=1)

    def _by_pattern(self, values: Array, compute: Callable[[Floats, Floats, Covariance], Any]) -> Floats:
        host = np.asarray(kernels.to_host(values), dtype=np.float64)
        result = np.zeros((len(host), len(self.means)))
        for rows, columns in observed_patterns(host):
            cells = host[np.ix_(rows, columns)]
            for index, (mean, covariance) in enumerate(zip(self.means, self.covariances, strict=True)):
                marginal = covariance if len(columns) == len(mean) else covariance.marginal(columns)
                result[rows, index] = compute(cells, mean[columns], marginal)
        return result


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
