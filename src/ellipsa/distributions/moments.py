"""The count, mean and scatter of rows, which merge exactly."""

from functools import partial
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, Booleans, Floats, TableLike
from ellipsa.errors import EllipsaError
from ellipsa.kernels.cpu.centring import centre_sums
from ellipsa.linalg.covariance import require_full_covariance_fits
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import Schema
from ellipsa.values import FitInfo, Frozen

# Sums about a centre that is many sds from the mean lose digits. Past this squared distance they are taken again.
_FARTHEST_CENTRE = 32


class MissingCellsError(EllipsaError):
    """Moments were asked of rows that have missing cells."""


class Moments(Frozen):
    """All that a Gaussian needs to know of complete rows. `a + b` gives the moments of both sets of rows together.

    Get them from `fit.moments`, and pass them to `fit.gaussian` or `fit.whitening` in place of a table.
    """

    count: float
    """The number of rows, or the sum of their weights."""
    mu: Floats
    """(d,): their mean."""
    scatter: Floats
    """(d, d): the sum of (x - mu)(x - mu)', or only its diagonal, (d,)."""
    schema: Schema

    @property
    def fit_info(self) -> FitInfo:
        return FitInfo(n_rows=self.count)

    def mean(self) -> Floats:
        """(d,)"""
        require_rows(self.count)
        return self.mu.copy()

    def cov(self, unbiased: bool = False) -> Floats:
        """The scatter over the count, or over one less if `unbiased`."""
        require_rows(self.count, int(unbiased))
        return self.scatter / (self.count - unbiased)

    def update(self, X: TableLike, weights: Any = None) -> "Moments":
        """The moments of these rows and those of `X` together."""
        return self + moments_of(open_rows(X, like=self.schema, weights=weights), diagonal=self.scatter.ndim == 1)

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together, by Chan's update."""
        other = self._matched(other)
        if not (self.count and other.count):
            return other if other.count else self
        count, gap = self.count + other.count, other.mu - self.mu
        with np.errstate(over="ignore", invalid="ignore"):
            spread = gap * np.sqrt(self.count / count * other.count)
            scatter = spread * (spread if self.scatter.ndim == 1 else spread[:, None])
            scatter += self.scatter
            scatter += other.scatter
        require_representable(np.isfinite(scatter if scatter.ndim == 1 else scatter.diagonal()), self.schema)
        return Moments(count, self.mu + gap * (other.count / count), scatter, self.schema)

    def __add__(self, other: "Moments") -> "Moments":
        return self.merge(other) if isinstance(other, Moments) else NotImplemented

    def __radd__(self, other: int) -> "Moments":
        """Lets `sum` start from zero."""
        return self if other == 0 else NotImplemented

    def _matched(self, other: "Moments") -> "Moments":
        """`other` with its columns in our order."""
        if not isinstance(other, Moments):
            raise EllipsaError("Only moments merge with moments. Add rows with update.")
        if other.schema is self.schema and other.scatter.shape == self.scatter.shape:
            return other
        by_name = self.schema.named and other.schema.named
        if other.scatter.shape != self.scatter.shape or (by_name and set(other.schema.names) != set(self.schema.names)):
            raise EllipsaError(
                f"Moments of {', '.join(self.schema.names)} cannot merge with moments of "
                f"{', '.join(other.schema.names)}. Take both over the same columns."
            )
        places = {name: place for place, name in enumerate(other.schema.names)}
        order = [places[name] for name in self.schema.names] if by_name else list(places.values())
        return Moments(other.count, other.mu[order], other.scatter[np.ix_(*[order] * other.scatter.ndim)], self.schema)


def require_rows(count: float, more_than: int = 0) -> None:
    if count <= more_than:
        raise EllipsaError(
            f"The table has {count:g} rows, counted by weight, and this needs more than {more_than}. Give more rows."
        )


def moments_of(rows: Rows, diagonal: bool = False) -> Moments:
    """One pass. Raises `MissingCellsError` if a row of positive weight has a missing cell."""
    if not diagonal:
        require_full_covariance_fits(len(rows.schema.columns))
    return rows.reduce(partial(_of_block, schema=rows.schema, diagonal=diagonal))


def moments_of_values(values: Array, weights: Array | None, schema: Schema, diagonal: bool = False) -> Moments:
    """The moments of (n, d) `values`, on any device, whose rows of positive weight are complete."""
    if weights is not None and not weights.all():
        values, weights = values[weights > 0], weights[weights > 0]
    width = values.shape[1]
    if not len(values):
        return Moments(0.0, np.zeros(width), np.zeros(width if diagonal else (width, width)), schema)

    # About one of the rows, a constant column has a scatter of exactly zero.
    centre = np.array(kernels.to_host(values[0 if weights is None else weights.argmax()]), dtype=np.float64)
    for _ in range(2):
        sums = kernels.on(values).weighted_sums(values, weights, centre[None], diagonal)
        count, shift, scatter = float(sums.counts[0]), sums.first[0], np.ascontiguousarray(sums.second[0])
        offset, lost = centre_sums(count, shift, scatter)
        centre = centre + shift if lost < 0 else centre
        if lost >= 0 or offset <= _FARTHEST_CENTRE:
            break
    if lost >= 0:
        require_representable(np.arange(width) != lost, schema)
    return Moments(count, centre, scatter, schema)


def _of_block(block: Block, schema: Schema, diagonal: bool) -> Moments:
    _require_complete(block, schema)
    return moments_of_values(block.values, block.weights, schema, diagonal)


def _require_complete(block: Block, schema: Schema) -> None:
    if block.complete:
        return
    xp = kernels.namespace(block.values)
    missing = xp.isnan(block.values)
    if block.weights is not None:
        missing &= block.weights[:, None] > 0
    if missing.any():
        row, column = xp.argwhere(missing)[0].tolist()
        raise MissingCellsError(
            f"Row {block.start + row}, column {schema.names[column]} is missing, and moments need complete rows. "
            "Pass the table to fit.gaussian, which handles missing cells."
        )


def require_representable(in_range: Booleans, schema: Schema) -> None:
    if not in_range.all():
        raise EllipsaError(
            f"The variance of column {schema.names[in_range.argmin()]} is beyond the range of floating point, "
            "1e-308 to 1e308. Give the column in other units."
        )
