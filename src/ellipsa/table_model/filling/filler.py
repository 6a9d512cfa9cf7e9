"""The parts of a table model that fill gaps and draw rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ellipsa.arrays import Booleans, Floats
from ellipsa.table_model.cells.model import CellModel
from ellipsa.table_model.filling.advice import Adviser
from ellipsa.table_model.filling.open_texts import OpenText
from ellipsa.table_model.filling.regularities import Regularities
from ellipsa.table_model.filling.rounding import Rounding
from ellipsa.table_model.filling.rules import ExactRelations
from ellipsa.table_model.mixture.density import Density
from ellipsa.tables.schema import Schema


@dataclass(frozen=True)
class Filler:
    schema: Schema
    density: Density
    rounding: Rounding
    rules: ExactRelations
    cells: CellModel
    regularities: Regularities | None
    """None for a model that knows only its density, as one from a file of format 1 does."""
    conditions: Floats
    n_rows: float

    @cached_property
    def adviser(self) -> Adviser:
        return Adviser(self.cells, self.schema)

    @cached_property
    def advised(self) -> list[int]:
        """The columns that have a predictor which is trusted."""
        known = self.regularities
        return [] if known is None else [column for column in self.adviser.advised if known.trust[column].any()]

    @cached_property
    def numbers(self) -> Booleans:
        return np.array([column.kind != "category" for column in self.schema.columns])

    @cached_property
    def optional(self) -> Booleans:
        """The columns that do not apply to some rows. A value drawn for one may yet be dropped."""
        targets = self.regularities.blanks.targets if self.regularities else np.zeros(0, np.int64)
        return np.isin(np.arange(len(self.numbers)), targets) | self.remarks

    @cached_property
    def open_texts(self) -> dict[int, OpenText]:
        return {each.column: each for each in (self.regularities.open_texts if self.regularities else ())}

    @cached_property
    def remarks(self) -> Booleans:
        """The columns in which a blank means that there was nothing to say."""
        return np.isin(np.arange(len(self.numbers)), [at for at, each in self.open_texts.items() if each.optional])

    def implied(self, values: Floats) -> Floats:
        """Encoded rows with the gaps that exact relations settle filled in."""
        gaps = np.isnan(values)
        settled = self.kept(values, gaps)
        return values if settled is values else np.where(gaps, self.rounding.to_decimals(settled), values)

    def kept(self, values: Floats, free: Booleans) -> Floats:
        """With `free` cells changed so that the lookups, sums and products hold, where the other cells allow."""
        for lookup in self.regularities.date_lookups if self.regularities else ():
            values = lookup.kept(values, free)
        values = self.rules.kept(values, free)
        products = self.regularities.products if self.regularities else ()
        # A cell that one product settles may complete another.
        for product in products * min(2, len(products)):
            values = self.rules.kept(product.kept(values, free, self.rounding), free)
        return values

    def limits(self, values: Floats) -> tuple[Floats, Floats]:
        """Two (n, d): the least and the most that each cell can be, given the cells of its row that are known."""
        low, high = np.full(values.shape, -np.inf), np.full(values.shape, np.inf)
        if self.regularities is not None:
            # A row that lies outside the table leads the model along straight lines, past any end.
            inside = ~((values < self.rounding.reach[:, 0]) | (values > self.rounding.reach[:, 1]))[:, self.numbers]
            low[inside.all(axis=1)], high[inside.all(axis=1)] = self.regularities.limits.T
            for order in self.regularities.orderings:
                low[:, order.high] = np.fmax(low[:, order.high], values[:, order.low] + order.gap)
                high[:, order.low] = np.fmin(high[:, order.low], values[:, order.high] - order.gap)
            for total in self.regularities.totals:
                total.narrow(values, low, high)
        return np.minimum(low, high), high

    def mended(self, values: Floats, free: Booleans, doubts: Floats | None = None) -> Floats:
        """With `free` cells moved as little as will make each row possible.

        Args:
            doubts: (n, d): how unsure each cell is, where parts must give way to their total. By default, its size.
        """
        known, values = self.regularities, values.copy()
        if known is None:
            return values
        combinations, encoding = known.combinations, self.density.encoding
        spreads = np.ptp(self.rounding.reach, axis=1).clip(np.finfo(np.float64).tiny)
        had = np.where(free, np.nan, values)
        for column in np.intersect1d(known.blanks.sources, list(combinations.blocks)).tolist():
            # A house with a pool quality has some area of pool.
            usual = combinations.values[combinations.blocks[column]]
            closed = known.blanks.ruled_out(had, column, usual)
            wrong = free[:, column] & (closed & (usual == values[:, column, None])).any(axis=1)
            values[wrong, column] = usual[
                np.where(closed, np.inf, abs(usual - values[:, column, None]))[wrong].argmin(axis=1)
            ]
        rows = np.flatnonzero((combinations.clashes(values) & free).any(axis=1))
        for _ in combinations.blocks if len(rows) else ():
            moved = values[rows]
            for column in np.flatnonzero((combinations.clashes(moved) & free[rows]).any(axis=0)).tolist():
                moved[:, column] = combinations.nearest(values[rows], column, values[rows, column])
            moves = np.where(self.numbers, abs(moved - values[rows]) / spreads, 1 + encoding.ranks / len(spreads))
            moves[~free[rows] | (moved == values[rows]) | np.isnan(moved)] = np.inf
            movable, columns = np.isfinite(moves).any(axis=1), moves.argmin(axis=1)
            rows, columns = rows[movable], columns[movable]
            values[rows, columns] = moved[movable, columns]
            if not len(rows):
                break
        for total in known.totals:
            fitted = total.kept(values, free, abs(values) if doubts is None else doubts)
            moved = free & (fitted != values)
            values = np.where(moved, self.rounding.dressed(fitted), values)
            # Rounding must not take the parts past their total again.
            over = moved & total.broken(values)[:, None] & (values > fitted)
            values = np.where(over, self.rounding.dressed(values - self.rounding.steps), values)
        for order in known.orderings * 2:
            values = order.kept(values, free)
        kept = self.kept(values, free)
        return np.where(free & (kept != values), self.rounding.bounded(self.rounding.to_decimals(kept)), values)
