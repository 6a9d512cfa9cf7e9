"""Drawing and forecasting the cells of rows, within the table's rules and rounding."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ellipsa.arrays import Floats, Seed
from ellipsa.distributions.parameters import generator
from ellipsa.errors import require_count
from ellipsa.table_model.filling.forecasts import Forecasts, forecast
from ellipsa.tables.coding import decode_rows

if TYPE_CHECKING:
    from ellipsa.table_model.model import TableModel

_SAMPLED_CELLS = 2**19
_CHANCES = 6


def sample_batches(model: "TableModel", n: int, rng: Seed) -> Iterator[Any]:
    require_count("n", n, least=0)
    rng, step = generator(rng), max(1, _SAMPLED_CELLS // len(model.conditions))
    fractional = (model.rounding.decimals != 0) | (model.conditions % 1 > 0)
    whole = [model.schema.names[position] for position in np.flatnonzero(~fractional)]
    for start in range(0, max(n, 1), step):
        given = np.tile(model.conditions, (min(step, n - start), 1))
        yield decode_rows(model.schema, completions(model, given, rng), whole)


def completions(model: "TableModel", values: Floats, rng: np.random.Generator) -> Floats:
    values = implied(model, values)
    free, rounding = np.isnan(values), model.rounding
    numbers = free & np.array([column.kind != "category" for column in model.schema.columns])
    drawn, rows = values.copy(), np.arange(len(values))
    # Cutting a draw off would pile rows up at the cut, so a row that could not be real gets a few more chances.
    for _ in range(_CHANCES):
        raw = model.density.completions(values[rows], rng)
        kept = model.rules.kept(np.where(numbers[rows], rounding.dressed(raw, to_decimals=True), raw), free[rows])
        drawn[rows] = np.where(numbers[rows], rounding.to_decimals(rounding.bounded(kept)), kept)
        unreal = ((rounding.implausible(raw) | rounding.implausible(kept)) & numbers[rows]).any(axis=1)
        rows = rows[unreal | model.rules.broken(drawn[rows]).any(axis=1)]
        if not len(rows):
            break
    return drawn


def implied(model: "TableModel", values: Floats) -> Floats:
    settled = model.rules.implied(values)
    return values if settled is values else np.where(np.isnan(values), model.rounding.to_decimals(settled), values)


def expected_cells(model: "TableModel", values: Floats, level: float | None, median: bool = False) -> Forecasts:
    settled = implied(model, values)
    cells = forecast(model.density, settled, level, median)
    if settled is values:
        return cells
    rows, columns = np.nonzero(np.isnan(values) & ~np.isnan(settled))
    category = np.isin(columns, model.density.encoding.category_columns)
    ends = np.where(category, np.nan, settled[rows, columns])
    # The rule of succession, for a rule that the rows have kept.
    chance = np.where(category, 1 - 1 / (model.n_reference_rows + 2), np.nan)
    exact = (rows, columns, settled[rows, columns], ends, ends, chance)
    cells = Forecasts._make(map(np.concatenate, zip(cells, exact, strict=True)))
    return cells.take(np.lexsort((cells.columns, cells.rows)))
