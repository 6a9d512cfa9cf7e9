"""What the fits of one variable need to know of a column of numbers."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, TableLike
from ellipsa.distributions.moments import Moments, moments_of_values
from ellipsa.errors import EllipsaError
from ellipsa.kernels.cpu.one_variable import mean_and_scatter
from ellipsa.progress import Progress, Reporter, reporting
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import Schema, listing
from ellipsa.tables.weights_and_targets import as_array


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


def require_variation(count: float, scatter: float) -> None:
    require_values(count)
    if not scatter:
        raise EllipsaError("Every value of x is the same, so the likelihood has no maximum. Use a Dirac.")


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
        return _spread(rows.reduce(partial(_block_moments, schema=rows.schema, bounds=bounds)))


def positive_spread(rows: Rows, logs: bool = False) -> Spread:
    """One pass over one column of positive numbers: their spread, or that of their logs."""
    return _spread(rows.reduce(partial(_positive_moments, schema=rows.schema, logs=logs)))


def _spread(moments: Moments) -> Spread:
    return Spread(float(moments.count), float(moments.mu[0]), float(moments.scatter[0]))


def _positive_moments(block: Block, schema: Schema, logs: bool) -> Moments:
    values, weights = observed(block)
    refuse_any(block, values <= 0, "give numbers above 0")
    values = np.log(np.where(weights > 0, values, 1)) if logs else values
    return moments_of_values(values[:, None], weights, schema, diagonal=True)


def _block_moments(block: Block, schema: Schema, bounds: tuple[float, float] | None) -> Moments:
    if bounds is not None:
        values, (lower, upper) = observed(block)[0], bounds
        refuse_any(block, (values < lower) | (values > upper), f"leave out what is not from {lower:g} to {upper:g}")
    weights = block.weights if block.complete else kernels.beside(block.values, observed(block)[1])
    return moments_of_values(block.values, weights, schema, diagonal=True)
