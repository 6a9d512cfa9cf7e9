"""Between a table's cells and what the mixtures see: standardised numbers and level indices."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, Booleans, Floats, Integers
from ellipsa.values import Frozen

# Standardised values are cut off here, so that a covariance that includes one keeps some digits for the rest.
FARTHEST = 1e6
_LARGEST_SINH = 700.0


class Encoded(NamedTuple):
    numbers: Array
    """(n, p): NaN where missing."""
    levels: Array
    """(n, c): rows of the mixtures' level table, -1 where missing."""

    def take(self, rows: Array) -> "Encoded":
        return Encoded(self.numbers[rows], self.levels[rows])

    def only_numbers(self) -> "Encoded":
        return Encoded(self.numbers, self.levels[:, :0])


class Scales(Frozen):
    """Monotone maps of p columns: z = (t - centre) / spread, where t is x, or asinh((x - origin) / width) if skewed.

    Far from its origin that map is a logarithm, which straightens skew, and near it the map is linear.
    """

    centres: Floats
    spreads: Floats
    origins: Floats
    widths: Floats
    """0 for a column that is not skewed."""

    @cached_property
    def skewed(self) -> Integers:
        return np.flatnonzero(self.widths)

    @cached_property
    def _skewed_index(self) -> Any:
        """A slice where one will do, since picking columns by a list is slow."""
        return slice(None) if self.widths.all() else self.skewed.tolist()

    def take(self, columns: Integers) -> "Scales":
        return Scales(self.centres[columns], self.spreads[columns], self.origins[columns], self.widths[columns])

    def standardise(self, values: Array) -> Array:
        xp, skewed = kernels.namespace(values), self._skewed_index
        with np.errstate(over="ignore"):
            numbers = values - kernels.beside(values, self.centres)
            if len(self.skewed):
                numbers[:, skewed] = xp.asinh(self._from_origin(values)) - kernels.beside(values, self.centres[skewed])
            numbers /= kernels.beside(values, self.spreads)
        return xp.clip(numbers, -FARTHEST, FARTHEST, out=numbers)

    def restore(self, numbers: Floats, variances: Floats | float = 0) -> Floats:
        """The values of `numbers` (..., p), or the means of values whose numbers are normal with `variances`."""
        straight = self.centres + numbers * self.spreads
        if not len(self.skewed):
            return straight
        growth = np.exp(np.minimum(variances * np.where(self.widths > 0, self.spreads, 0) ** 2 / 2, 1))
        with np.errstate(over="ignore"):
            skewed = self.origins + self.widths * np.sinh(straight.clip(-_LARGEST_SINH, _LARGEST_SINH)) * growth
        return np.where(self.widths > 0, skewed, straight)

    def log_stretch(self, values: Array) -> Array:
        """(n, skewed): the log of dx/dz, apart from a constant for each column. 0 for a missing cell."""
        xp, distance = kernels.namespace(values), self._from_origin(values)
        return xp.where(distance == distance, xp.log1p(xp.clip(distance, -1e150, 1e150) ** 2), 0) / 2

    def log_jacobian(self, values: Array) -> Array:
        """(n,): the log of dx/dz, summed over the observed cells."""
        constants = kernels.beside(values, np.log(self.spreads) + np.log(np.where(self.widths > 0, self.widths, 1)))
        return kernels.namespace(values).where(values == values, constants, 0).sum(1) + self.log_stretch(values).sum(1)

    def _from_origin(self, values: Array) -> Array:
        origins, widths = (kernels.beside(values, each[self.skewed]) for each in (self.origins, self.widths))
        with np.errstate(over="ignore"):
            return (values[:, self._skewed_index] - origins) / widths


class Encoding(Frozen):
    """A varying number or date is one coordinate of the Gaussians, and a category one block of the level table."""

    number_columns: Integers
    """(p,): positions in the schema."""
    scales: Scales
    category_columns: Integers
    """(c,): positions in the schema."""
    level_starts: Integers
    """(c + 1,): where each one's levels begin in the level table."""
    constants: Floats
    """(d,): the value of a number column that does not vary, which the mixtures do not see. Otherwise NaN."""
    ranks: Integers
    """(d,): each column's place in an order that follows from its cells. Random numbers are dealt out in this order,
    so that reordering the columns changes no result."""

    @cached_property
    def modelled(self) -> Integers:
        """The columns that the mixtures see."""
        return np.sort(np.concatenate([self.number_columns, self.category_columns]))

    def encode(self, values: Array) -> Encoded:
        xp = kernels.namespace(values)
        if len(self.number_columns):
            numbers = self.scales.standardise(self.numbers_in(values))
        else:  # a Gaussian needs a coordinate
            numbers = kernels.beside(values, np.zeros((len(values), 1)))
        codes = values[:, self.category_columns.tolist()] + kernels.beside(values, self.level_starts[:-1])
        return Encoded(numbers, xp.asarray(xp.where(xp.isnan(codes), -1, codes), dtype=xp.int64))

    def numbers_in(self, values: Array) -> Array:
        return values if len(self.number_columns) == values.shape[1] else values[:, self.number_columns.tolist()]

    def without(self, encoded: Encoded, hidden: Booleans) -> Encoded:
        """As if the cells that `hidden` (n, d) marks were missing."""
        numbers = np.where(self.missing_numbers(hidden), np.nan, encoded.numbers)
        return Encoded(numbers, np.where(hidden[:, self.category_columns], -1, encoded.levels))

    def missing_numbers(self, missing: Booleans) -> Booleans:
        """(n, p) from (n, d)."""
        return self.numbers_in(missing) if len(self.number_columns) else np.zeros((len(missing), 1), bool)

    def broken_constants(self, values: Array) -> tuple[Integers, Booleans]:
        """The constant columns, and which of their cells hold another value."""
        columns = np.flatnonzero(~np.isnan(self.constants))
        cells, constants = kernels.to_host(values[:, columns.tolist()]), self.constants[columns]
        return columns, ~(same_value(cells, constants) | np.isnan(cells))

    def level_blocks(self) -> Iterator[tuple[int, slice]]:
        """Each category's column, and its rows of the level table."""
        return zip(self.category_columns.tolist(), map(slice, self.level_starts, self.level_starts[1:]), strict=True)


def same_value(cells: Any, value: Any) -> Booleans:
    """Equal but for the last digit or two, which a trip through text or other units may change."""
    return abs(cells - value) <= 4 * np.finfo(np.float64).eps * abs(value)
