"""Dates and IDs that have moved on since the reference, as those of each new load do."""

from dataclasses import replace

import numpy as np

from ellipsa.table_model.cells.model import CellModel
from ellipsa.table_model.cells.numbers import Numbers
from ellipsa.table_model.cells.numbers_fit import fit_numbers, tally
from ellipsa.table_model.cells.predictors.formulas import Formula
from ellipsa.table_model.cells.predictors.orders import Order
from ellipsa.table_model.cells.rates import PRIOR_RATE
from ellipsa.table_model.cells.reading import Page, Raw
from ellipsa.table_model.cells.texts import Texts, fit_texts

# Fewer new values than this show no range or habits of their own.
_FEWEST = 10


def following(model: CellModel, page: Page) -> CellModel:
    """Such a column is judged by its own values, and by its sums and orderings, which hold at any time."""
    columns = list(model.columns)
    for at, column in enumerate(columns):
        raw = page.raw(at) if column.style in ("date", "text") else None
        if raw is None:
            continue
        marginal = (
            _later(column.marginal, raw) if isinstance(column.marginal, Numbers) else _others(column.marginal, raw)
        )
        if marginal is not None:
            kept = tuple(each for each in column.predictors if isinstance(each, Formula | Order))
            columns[at] = replace(column, marginal=marginal, predictors=kept, moved=True)
    return replace(model, columns=tuple(columns))


def _later(marginal: Numbers, raw: Raw) -> Numbers | None:
    days = np.zeros(0) if raw.numbers is None else raw.numbers[~np.isnan(raw.numbers)]
    if len(days) < _FEWEST or np.mean(marginal.in_tails(days) & (days > marginal.centre)) <= 0.5:
        return None
    return fit_numbers(*tally(days), True, PRIOR_RATE)


def _others(marginal: Texts, raw: Raw) -> Texts | None:
    if raw.positions is None or raw.numbers is not None:
        return None
    counts, new = np.bincount(raw.positions + 1, minlength=len(raw.texts) + 1)[1:], marginal.codes_of(raw.texts) < 0
    # A column of names or the like has always been mostly new.
    if marginal.n_lone > marginal.n / 2 or new.sum() < _FEWEST or counts[new].sum() <= counts.sum() / 2:
        return None
    return replace(
        fit_texts(raw.positions, raw.texts, counts.astype(float), marginal.personal)[0], shapes=marginal.shapes
    )
