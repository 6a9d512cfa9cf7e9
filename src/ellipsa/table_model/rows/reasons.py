"""Sentences that say what is wrong with a row."""

import math
from collections.abc import Mapping
from functools import cache

import numpy as np

from ellipsa.arrays import Booleans, Floats
from ellipsa.table_model.filling.forecasts import Forecasts
from ellipsa.table_model.filling.rounding import UNROUNDED, Rounding
from ellipsa.tables.coding import describe_value
from ellipsa.tables.schema import Column, Schema

_MOST_NAMED = 3
_LONGEST_STRAY = 40
_AS_A_WHOLE = "unusual as a whole, with no one cell far off: "


def reasons(
    schema: Schema,
    rounding: Rounding,
    influence: Floats,
    values: Floats,
    known: Booleans,
    cells: Forecasts,
    strays: Mapping[tuple[int, int], str],
    rare: Booleans,
) -> list[str]:
    """A sentence per row of `values`, from its bad `cells` in the order given. `known` marks the cells left to go by.

    `rounding` has an entry per cell. `rare` marks the cells whose value is remarkable by itself.
    """
    found = values[cells.rows, cells.columns]
    weights = influence[cells.columns] * known[cells.rows]
    behind = np.argsort(-weights, axis=1, kind="stable")[:, :_MOST_NAMED]
    behind = np.where(np.take_along_axis(weights, behind, axis=1) > 0, behind, -1)
    given = cache(lambda sources: _given([schema.names[source] for source in sources if source >= 0]))
    fields = (
        cells.rows,
        cells.columns,
        _shown(cells, found, rounding),
        cells.probabilities,
        cells.hold(found),
        rare[cells.rows, cells.columns],
        behind,
    )
    clauses: list[list[str]] = [[] for _ in values]
    for row, position, numbers, chance, ordinary, seldom, sources in zip(
        *(each.tolist() for each in fields), strict=True
    ):
        column = schema.columns[position]
        value, expected, lower, upper = (
            f"{each:.15g}" if column.kind == "number" else describe_value(column, each) for each in numbers
        )
        if (row, position) in strays:
            value = _stray(column, strays[row, position])
        elif seldom:
            value += ", a value that is hardly ever seen"
        clause = f"{column.name} is {value}"
        if column.kind == "category":
            clause += f", expected {expected} ({min(chance, 0.99):.0%} likely)" if chance > 0 else ""
        elif not math.isnan(numbers[1]):
            clause += f", expected {expected}" + f", likely {lower} to {upper}" * (lower != upper)
        clauses[row].append(_AS_A_WHOLE * (ordinary and not seldom) + clause + given(tuple(sources)))
    return ["; ".join(each) for each in clauses]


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


def _stray(column: Column, text: str) -> str:
    shown = text if len(text) <= _LONGEST_STRAY else text[:_LONGEST_STRAY] + "..."
    return f'"{shown}", ' + ("a label not seen before" if column.kind == "category" else f"not a {column.kind}")


def _given(names: list[str]) -> str:
    if len(names) < 2:
        return "".join(f", given {name}" for name in names)
    return f", given {', '.join(names[:-1])} and {names[-1]}"
