"""What the fits of one variable need to know of their data: moments, or counts of distinct values."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Integers, TableLike
from ellipsa.distributions.joint_table import require_table_fits
from ellipsa.distributions.moments import Moments, moments_of_values
from ellipsa.errors import EllipsaError
from ellipsa.kernels.cpu.one_variable import mean_and_scatter
from ellipsa.progress import Progress, Reporter, reporting
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import Column, Schema, default_names, listing
from ellipsa.tables.sides import as_array, encode_classes


def open_column(x: TableLike, weights: Any, report: Reporter, target: Any = None) -> Rows:
    rows = open_rows(x, weights=weights, target=target, report=report)
    if len(rows.schema.columns) != 1:
        raise EllipsaError(
            f"x has the columns {listing(rows.schema.names, 8)}, and this fit is of one variable. "
            "Pass one column, or use fit.gaussian or fit.joint."
        )
    return rows


def require_values(count: float, name: str = "x") -> None:
    if not count:
        raise EllipsaError(f"{name} is empty, or all of it is missing. Give at least one value.")


def require_prior(prior: Any, *families: type) -> None:
    if not isinstance(prior, families) or prior.batch_shape:  # type: ignore[attr-defined]
        wanted = " or ".join(family.__name__ for family in families)
        raise EllipsaError(f"prior is {prior!r:.80}; give a single {wanted}.")


def observed(block: Block) -> tuple[Floats, Floats]:
    """A one-column block's values and weights on the host. A missing value has weight zero."""
    values = np.asarray(kernels.to_host(block.values[:, 0]), np.float64)
    weights = np.ones(len(values)) if block.weights is None else kernels.to_host(block.weights)
    return values, weights if block.complete else np.where(np.isnan(values), 0.0, weights)


def refuse_any(block: Block, wrong: Any, remedy: str) -> None:
    """Name the first row that counts and is `wrong`."""
    if wrong.any():
        values, weights = observed(block)
        rows = np.flatnonzero(wrong & (weights > 0))
        if len(rows):
            raise EllipsaError(f"Row {block.start + rows[0]} of x is {values[rows[0]]:.15g}; {remedy}.")


class Spread(NamedTuple):
    """The weight of the values that are present, their mean, and the sum of their squared deviations from it."""

    weight: float
    mean: float
    scatter: float


def spread_of(x: TableLike, weights: Any, progress: Progress, bounds: tuple[float, float] | None = None) -> Spread:
    """One pass over one column, whose values must lie within `bounds`."""
    values = as_array(x) if type(x) is list else x
    if type(x).__name__ == "Series" and hasattr(x, "iloc"):
        values = x.values
    plain = type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "fiu" and len(values)
    if plain and weights is None and bounds is None:
        # Plain numbers need none of a table's set-up, unless the result shows a gap, an infinity or an extreme.
        mean, scatter = mean_and_scatter(np.ascontiguousarray(values, np.float64))
        if 1e-290 < scatter < math.inf:
            return Spread(float(len(values)), mean, scatter)
    with reporting(progress) as report:
        rows = open_column(x, weights, report)
        moments = rows.reduce(partial(_block_moments, schema=rows.schema, bounds=bounds))
    return Spread(float(moments.count), float(moments.mu[0]), float(moments.scatter[0]))


def _block_moments(block: Block, schema: Schema, bounds: tuple[float, float] | None) -> Moments:
    if bounds is not None:
        values, (lower, upper) = observed(block)[0], bounds
        refuse_any(block, (values < lower) | (values > upper), f"leave out what is not from {lower:g} to {upper:g}")
    weights = block.weights if block.complete else kernels.beside(block.values, observed(block)[1])
    return moments_of_values(block.values, weights, schema, diagonal=True)


@dataclass(frozen=True)
class Tally:
    """The distinct combinations of levels that occur, and their weights. Tallies add."""

    keys: Integers
    """Rising. The digits of a key are levels, with one past a column's last for a missing cell."""
    counts: Floats
    radices: tuple[int, ...]

    @classmethod
    def of(cls, keys: Integers, weights: Floats | None, radices: tuple[int, ...]) -> "Tally":
        if math.prod(radices) <= 4 * len(keys):
            distinct, places = np.arange(math.prod(radices)), keys
        else:
            distinct, places = np.unique(keys, return_inverse=True)
        counts = np.bincount(places, weights, len(distinct)).astype(np.float64)
        return cls(distinct[counts > 0], counts[counts > 0], radices)

    def __add__(self, other: "Tally") -> "Tally":
        return self.of(np.append(self.keys, other.keys), np.append(self.counts, other.counts), self.radices)

    @property
    def levels(self) -> Integers:
        """(m, d), with -1 for a missing cell."""
        digits = np.stack(np.unravel_index(self.keys, self.radices), axis=1)
        return np.where(digits == np.subtract(self.radices, 1), -1, digits)


def count_labels(table: TableLike, weights: Any, report: Reporter) -> tuple[tuple[Column, ...], Tally]:
    """One pass over a table whose every column is a category."""
    rows, columns = _open_labels(table, weights, report)
    require_table_fits([max(1, len(column.levels)) for column in columns])
    return columns, rows.reduce(partial(_block_tally, radices=tuple(len(column.levels) + 1 for column in columns)))


def label_counts(x: TableLike, weights: Any, report: Reporter) -> dict[Any, float]:
    """The weight of each label in one column."""
    columns, tally = count_labels(x, weights, report)
    if len(columns) != 1:
        raise EllipsaError(f"x has {len(columns)} columns, and this fit is of one. Pass one, or use fit.joint.")
    pairs = zip(tally.levels[:, 0].tolist(), tally.counts.tolist(), strict=True)
    return {columns[0].levels[level]: count for level, count in pairs if level >= 0}


def _open_labels(table: TableLike, weights: Any, report: Reporter) -> tuple[Rows, tuple[Column, ...]]:
    plain = isinstance(table, np.ndarray | list | tuple) or kernels.is_tensor(table)
    if plain or (hasattr(table, "to_frame") and not hasattr(table, "columns") and not hasattr(table, "dask")):
        cells = as_array(table)
        if cells.ndim in (1, 2) and 0 not in cells.shape[1:] and not cells.dtype.names and not np.ma.is_masked(table):
            # Labels that a program holds count exactly as they are, however many.
            cells = cells[:, None] if cells.ndim == 1 else cells
            codes, columns = zip(*map(encode_classes, cells.T, default_names(cells.shape[1])), strict=True)
            return open_rows(np.array(codes).T, weights=weights), columns
    rows = open_rows(table, mixed=True, weights=weights, categorical=[0], report=report)
    others = [each.name for each in rows.layout.readings if each.role in ("number", "date", "label")]
    if others:  # the columns' names are known only once the table is open
        rows = open_rows(table, mixed=True, weights=weights, categorical=[0, *others], report=report)
    return rows, rows.schema.columns


def _block_tally(block: Block, radices: tuple[int, ...]) -> Tally:
    codes = kernels.to_host(block.values)
    if not block.complete:
        codes = np.where(np.isnan(codes), np.subtract(radices, 1), codes)
    keys = np.ravel_multi_index(tuple(codes.T.astype(np.int64)), radices)
    return Tally.of(np.asarray(keys), kernels.to_host(block.weights), radices)
