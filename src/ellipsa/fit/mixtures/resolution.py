"""How finely a table's columns can be told apart, which bounds how narrow a component may honestly be."""

from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Booleans, Floats
from ellipsa.errors import EllipsaError
from ellipsa.fit.covariance.incomplete import merged_observed, observed_in
from ellipsa.kernels.cpu.factors import whiteners_of
from ellipsa.tables.rounding_step import rounding_step
from ellipsa.tables.rows import Block, Rows

# A column is a function of the earlier ones when they leave it under this share of its variance.
_DETERMINED = 1e-13
# Such a column keeps this share, in every component alike: enough for float64 to factor the covariances accurately.
_DETERMINED_FLOOR = 1e-6


class Resolution(NamedTuple):
    """Variances, each of shape (d,)."""

    variances: Floats
    """Of the column itself."""
    rounding: Floats
    """Of the error made in rounding the column: its step squared, over 12."""
    least: Floats
    """A component with less has collapsed."""
    floors: Floats
    """What a column that the earlier ones determine keeps. Zero for the others."""


def ranges_of(rows: Rows, sample: Block) -> tuple[Floats, Floats]:
    """A lower and an upper cell of each column, equal only for a constant. A pass settles what `sample` leaves open."""
    observed = observed_in(sample)
    if len(observed.varying) < len(rows.schema.columns) and len(sample.values) < rows.n_rows:
        observed = rows.reduce(observed_in, merged_observed)
    lows, highs = observed.lowest, observed.highest
    _require(lows <= highs, rows, "has no values. Leave it out.")
    with np.errstate(over="ignore"):
        spans = highs - lows
    in_range = (spans == 0) | ((spans > 1e-152) & (spans < 1e152))
    _require(in_range, rows, "varies by too much or too little for floating point. Give it in other units.")
    return lows, highs


def _require(fine: Booleans, rows: Rows, fault: str) -> None:
    if not fine.all():
        raise EllipsaError(f"Column {rows.schema.names[fine.argmin()]} {fault}")


def resolution_of(values: Floats, weights: Floats, standardised: Floats, scales: Floats, diagonal: bool) -> Resolution:
    """From a sample in which every column varies, and which `standardised` holds centred and divided by `scales`.

    Diagonal covariances cannot see that one column determines another, so for them that is not looked for.
    """
    rounding = np.array([rounding_step(column, weights) for column in values.T]) ** 2 / 12
    unexplained = np.ones(len(scales)) if diagonal else _unexplained(np.where(np.isnan(values), np.nan, standardised))
    determined = unexplained < _DETERMINED
    # The table as a whole never counts as collapsed, however coarse its columns are.
    least = np.where(determined, 0, np.minimum(rounding, unexplained * scales**2 / 4))
    return Resolution(scales**2, rounding, least, determined * _DETERMINED_FLOOR * scales**2)


def _unexplained(rows: Floats) -> Floats:
    """(d,): the share of each column's variance that the earlier columns leave."""
    observed = ~np.isnan(rows)
    complete = rows[observed.all(axis=1)]
    if len(complete) > rows.shape[1] + 1:
        centred = complete - complete.mean(axis=0)
        covariance = centred.T @ centred / len(centred)
        if (covariance.diagonal() > _DETERMINED).all():
            return whiteners_of(covariance[None])[0].diagonal() ** -2 / covariance.diagonal()

    # Too few rows are complete to show a relation among many columns, but pairs still show duplicates.
    cells, present = np.nan_to_num(rows), observed.astype(np.float64)
    counts, totals = (present.T @ present).clip(1), cells.T @ present
    squares = np.square(cells).T @ present - totals**2 / counts
    products = cells.T @ cells - totals * totals.T / counts
    varying = np.minimum(squares, squares.T) > _DETERMINED * counts
    duplicates = varying & (counts > 3) & (products**2 > (1 - _DETERMINED) * squares * squares.T)
    return 1.0 - np.tril(duplicates, -1).any(axis=1)
