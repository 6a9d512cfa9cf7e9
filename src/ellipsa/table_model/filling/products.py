"""A number that is the product of others, such as quantity x price x (1 - discount), exactly or nearly."""

from typing import ClassVar

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.consistency import require
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.filling.rounding import Rounding


class Product(Part):
    """The first column is `factor` times the others' terms, each to its power, but for rounding."""

    columns: Integers
    powers: Floats
    """-1 for the first column."""
    rates: Floats
    """A term is 1 + rate x the cell, as with -0.01 for a discount in percent. With 0 it is the cell itself."""
    factor: float
    step: float

    SAVED: ClassVar = {
        "columns": (Integers, "c"),
        **dict.fromkeys(("powers", "rates"), (Floats, "c")),
        **dict.fromkeys(("factor", "step"), float),
    }

    def solved(self, values: Floats, place: int) -> Floats:
        """(n,): one of the columns, from the others."""
        cells = values[:, self.columns]
        with np.errstate(all="ignore"):
            terms = np.where(self.rates == 0, cells, 1 + self.rates * cells) ** self.powers
            found = (self.factor * np.delete(terms, place, axis=1).prod(axis=1)) ** (-1 / self.powers[place])
            found = (found - 1) / self.rates[place] if self.rates[place] else found
        return np.where(np.isinf(found), np.nan, found)

    def broken(self, values: Floats) -> Booleans:
        return abs(self.solved(values, 0) - values[:, self.columns[0]]) > self.step

    def kept(self, values: Floats, free: Booleans, rounding: Rounding) -> Floats:
        """With a gap solved for, or else a `free` cell: the first, or the one with the finest digits.

        A rate moves the product least, so it comes last, and takes up what the others' rounding leaves.
        """
        values, cells = values.copy(), values[:, self.columns]
        pending = np.isnan(cells).any(axis=1) | self.broken(values)
        order = np.lexsort((-(rounding.decimals[self.columns[1:]] % 99), self.rates[1:] != 0))
        for place in [0, *(1 + order).tolist()]:
            column, solved = self.columns[place], self.solved(values, place)
            if self.rates[place]:
                pending |= self.broken(values)
            rows = (pending | (place == 0)) & free[:, column] & ~np.isnan(solved)
            values[rows, column] = rounding.take(self.columns[[place]]).to_decimals(solved[rows])
            pending &= ~rows
        return values


class NearProduct(Part):
    """A product times a ratio that varies a little, as by a discount that the table does not show.

    A mixture cannot follow one where a factor has few values, since such a column is not put on a logarithmic scale.
    """

    product: Product
    ratios: Floats
    """Evenly spaced quantiles."""

    SAVED: ClassVar = {"product": Product, "ratios": (Floats, "q")}

    def check(self) -> None:
        require(len(self.ratios) > 1, "a near product has no ratios")

    def drawn(self, values: Floats, free: Booleans, rng: np.random.Generator) -> Floats:
        """With the first column drawn again where it is `free`, and at a ratio that the table does not have."""
        values, column, computed = values.copy(), self.product.columns[0], self.product.solved(values, 0)
        low, high = np.sort(computed * self.ratios[[0, -1], None], axis=0)
        rows = free[:, column] & ((values[:, column] < low) | (values[:, column] > high))
        places = np.linspace(0, 1, len(self.ratios))
        values[rows, column] = computed[rows] * np.interp(rng.random(rows.sum()), places, self.ratios)
        return values
