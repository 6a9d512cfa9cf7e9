"""Sentences that say what is unusual about a row."""

from functools import cache

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.table_model.filling.forecasts import Forecasts
from ellipsa.table_model.filling.rounding import UNROUNDED, Rounding
from ellipsa.table_model.rows.blame import Blamed
from ellipsa.tables.coding import describe_value
from ellipsa.tables.schema import Schema

_MOST_GIVEN = 3
# A label that is less likely than not is no expectation.
_EXPECTED_FROM = 0.5


def reasons(schema: Schema, rounding: Rounding, informants: Integers, values: Floats, blamed: Blamed) -> list[str]:
    """A sentence for each row of `values`. Only its worst cell gets an interval, and the columns behind that."""
    cells, known = blamed
    found, behind = values[cells.rows, cells.columns], informants[cells.columns]
    behind = np.where((behind >= 0) & known[cells.rows[:, None], behind], behind, -1)
    given = cache(lambda sources: _given([schema.names[source] for source in sources if source >= 0][:_MOST_GIVEN]))
    shown = _shown(cells, found, rounding.take(cells.columns))
    as_a_whole = ~known.any(axis=1) & (np.count_nonzero(~np.isnan(values), axis=1) > np.bincount(cells.rows))
    fields = (cells.rows, cells.columns, shown, cells.probabilities, cells.hold(found), behind)
    sentences = ["unusual as a whole: " * each for each in as_a_whole.tolist()]
    previous = -1
    for row, position, numbers, chance, ordinary, sources in zip(*(each.tolist() for each in fields), strict=True):
        column, first, previous = schema.columns[position], row != previous, row
        plain = column.kind == "number" and not column.time_of_day
        value, expected, lower, upper = (f"{x:.15g}" if plain else describe_value(column, x) for x in numbers)
        clause = f"{column.name} is {value}"
        if column.kind != "category":
            clause += f", expected {expected}" + f", likely {lower} to {upper}" * (first and lower != upper)
        elif not ordinary:
            clause += f", expected {expected}" if chance >= _EXPECTED_FROM else ", which is rare"
        sentences[row] += clause + given(tuple(sources)) if first else f"; {clause}"
    return sentences


def _shown(cells: Forecasts, found: Floats, rounding: Rounding) -> Floats:
    """(m, 4): the cell, the expected value and the interval, without the digits that would only be noise."""
    numbers = np.array([found, cells.values, cells.lower, cells.upper])
    unrounded = rounding.decimals == UNROUNDED
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        unit = 10 ** (np.floor(np.log10((cells.upper - cells.lower) / 2)) - 1)
        unit = np.where(unrounded, unit, np.maximum(unit, 10.0**-rounding.decimals))
        # The ends move inwards, so that a cell just outside its interval is shown outside it.
        expected, lower, upper = np.rint(cells.values / unit), np.ceil(cells.lower / unit), np.floor(cells.upper / unit)
        cell = np.where(unrounded, np.rint(found / unit * 100) / 100, np.nan)
        rounded = np.array([cell, expected, np.minimum(lower, expected), np.maximum(upper, expected)]) * unit + 0.0
    return np.where(np.isfinite(rounded), rounded, numbers).T


def _given(names: list[str]) -> str:
    if len(names) < 2:
        return "".join(f", given {name}" for name in names)
    return f", given {', '.join(names[:-1])} and {names[-1]}"
