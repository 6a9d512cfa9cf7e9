"""Filling the missing cells of blocks of rows with a fitted table model."""

import dataclasses
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Booleans, Floats
from ellipsa.table_model.filling.forecasts import Forecasts
from ellipsa.tables.arrow import arrow_table, text_array, to_arrow
from ellipsa.tables.coding import describe_value
from ellipsa.tables.rows import Block, Rows

if TYPE_CHECKING:
    from ellipsa.table_model.model import TableModel


class Imputation(NamedTuple):
    """A table with its missing cells filled."""

    table: Any
    """In the form in which it came, with each gap holding its expected value or likeliest level."""
    cells: Any
    """A frame with a line per filled cell: row, column, value, label, lower, upper, probability."""
    draws: tuple[Any, ...]
    """Tables like `table`, each with its gaps drawn at random, for multiple imputation."""


@dataclasses.dataclass(frozen=True)
class Imputer:
    model: "TableModel"
    level: float

    def impute(self, rows: Rows, draws: int, rng: np.random.Generator) -> Imputation:
        seeds = rng.integers(2**63, size=draws).tolist()
        return Imputation(
            rows.filled(self.fill_block),
            rows.listing(lambda block: self.impute_block(block)[1]),
            tuple(rows.filled(partial(self.draw_block, seed=seed)) for seed in seeds),
        )

    def fill_block(self, block: Block) -> Floats:
        """(n, d): the block's values, with each gap holding its expected value or likeliest level."""
        return self._filled(block, None)[0]

    def impute_block(self, block: Block) -> tuple[Floats, Any]:
        """`fill_block`, and the block's lines of `Imputation.cells` as a `pyarrow.Table`."""
        schema = self.model.schema
        filled, cells = self._filled(block, self.level)
        lower, upper = self._intervals(cells)
        labels: list[str] = []
        label_of = np.full(len(cells.rows), -1)
        for position, column in enumerate(schema.columns):
            if column.kind != "number":
                own = cells.columns == position
                distinct, ranks = np.unique(cells.values[own], return_inverse=True)
                label_of[own] = len(labels) + ranks
                labels += [describe_value(column, each) for each in distinct]
        return filled, arrow_table(
            {
                "row": cells.rows + block.start,
                "column": text_array(schema.names).take(to_arrow(cells.columns)),
                "value": to_arrow(cells.values, ~np.isnan(cells.probabilities)),
                "label": text_array(labels).take(to_arrow(label_of, label_of < 0)),
                "lower": lower,
                "upper": upper,
                "probability": cells.probabilities,
            }
        )

    def draw_block(self, block: Block, seed: int) -> Floats:
        """(n, d): the block's values, with their gaps drawn at random."""
        values = self._values(block)
        incomplete = np.flatnonzero(np.isnan(values).any(axis=1))
        values[incomplete] = self.model.completions(values[incomplete], np.random.default_rng([seed, block.start]))
        return values

    def _values(self, block: Block) -> Floats:
        return np.array(kernels.to_host(self.model.with_conditions(block.values)), np.float64)

    def _filled(self, block: Block, level: float | None) -> tuple[Floats, Forecasts]:
        filled = self._values(block)
        cells = self.model.forecast(filled, level)
        cells = cells.take(~np.isnan(cells.values))
        loose = _loose(cells)
        cells.values[loose] = self.model.rounding.take(cells.columns[loose]).dressed(cells.values[loose])
        filled[cells.rows, cells.columns] = cells.values
        return filled, cells

    def _intervals(self, cells: Forecasts) -> tuple[Floats, Floats]:
        """The ends as their columns could hold them, about the filled values."""
        rounding, loose = self.model.rounding.take(cells.columns), _loose(cells)
        lower = np.where(loose, np.minimum(rounding.dressed(cells.lower), cells.values), cells.lower)
        upper = np.where(loose, np.maximum(rounding.dressed(cells.upper), cells.values), cells.upper)
        # An end that falls on a value of the column must hold that value, whatever its last digit.
        slack = rounding.slack
        return np.fmin(lower, rounding.bounded(lower - slack)), np.fmax(upper, rounding.bounded(upper + slack))


def _loose(cells: Forecasts) -> Booleans:
    """The numbers that no rule or constant settles exactly."""
    return np.isnan(cells.probabilities) & (cells.lower != cells.upper)
