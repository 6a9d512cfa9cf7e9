"""Dates that have moved on since the reference, as those of each new load do."""

from dataclasses import replace

import numpy as np

from ellipsa.table_model.cells.model import CellModel
from ellipsa.table_model.cells.numbers import Numbers, fit_numbers, tally
from ellipsa.table_model.cells.predictors.formulas import Formula
from ellipsa.table_model.cells.predictors.orders import Order
from ellipsa.table_model.cells.rates import PRIOR_RATE
from ellipsa.table_model.cells.reading import Page

# Fewer dates than this show no range of their own.
_FEWEST = 10


def following(model: CellModel, page: Page) -> CellModel:
    """Such a column is judged by its own range, and by its sums and orderings, which hold at any time."""
    columns = list(model.columns)
    for at, column in enumerate(columns):
        raw = page.raw(at) if column.style == "date" else None
        if raw is None or raw.numbers is None or not isinstance(column.marginal, Numbers):
            continue
        days = raw.numbers[~np.isnan(raw.numbers)]
        later = column.marginal.in_tails(days) & (days > column.marginal.centre)
        if len(days) >= _FEWEST and later.mean() > 0.5:
            kept = tuple(each for each in column.predictors if isinstance(each, Formula | Order))
            columns[at] = replace(
                column, marginal=fit_numbers(*tally(days), True, PRIOR_RATE), predictors=kept, moved=True
            )
    return replace(model, columns=tuple(columns))
