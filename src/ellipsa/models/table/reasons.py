"""Sentences that say what is wrong with a row."""

from collections.abc import Mapping

import numpy as np

from ellipsa.arrays import Booleans, Floats
from ellipsa.models.table.forecasts import Forecasts
from ellipsa.tables.coding import describe_value
from ellipsa.tables.schema import Column, Schema

_MOST_NAMED = 3
_LONGEST_STRAY = 40


def reasons(
    schema: Schema,
    influence: Floats,
    values: Floats,
    known: Booleans,
    cells: Forecasts,
    strays: Mapping[tuple[int, int], str],
) -> list[str]:
    """A sentence per row of `values`, from its bad `cells` in the order given. `known` marks the cells left to go by."""
    # Digits finer than the interval's width would only be noise.
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.maximum(np.abs(cells.lower), np.abs(cells.upper))
        digits = np.nan_to_num(
            np.floor(np.log10(size)) - np.floor(np.log10((cells.upper - cells.lower) / 2)) + 2, nan=12
        )
    weights = influence[cells.columns] * known[cells.rows]
    behind = np.argsort(-weights, axis=1, kind="stable")[:, :_MOST_NAMED]
    behind = np.where(np.take_along_axis(weights, behind, axis=1) > 0, behind, -1)
    clauses: list[list[str]] = [[] for _ in values]
    fields = (*cells, values[cells.rows, cells.columns], digits.clip(2, 12).astype(int), behind)
    for row, position, expected, lower, upper, chance, value, shown, sources in zip(
        *(f.tolist() for f in fields), strict=True
    ):
        column = schema.columns[position]
        stray = strays.get((row, position))
        clause = f"{column.name} is {describe_value(column, value) if stray is None else _stray(column, stray)}"
        if column.kind == "category" and expected == expected:
            if expected == value:
                clause += f", unusual with the other cells though likelier than any other level ({chance:.0%})"
            else:
                clause += f", expected {describe_value(column, expected)} ({min(chance, 0.99):.0%} likely)"
        elif lower == upper:
            clause += f", expected {describe_value(column, expected)}"
        elif expected == expected:
            texts = [describe_value(column, each, shown) for each in (expected, lower, upper)]
            clause += ", expected {}, likely {} to {}".format(*texts)
        names = [schema.names[source] for source in sources if source >= 0]
        clauses[row].append(f"{clause}, given {_listed(names)}" if names else clause)
    return ["; ".join(each) for each in clauses]


def _stray(column: Column, text: str) -> str:
    shown = text if len(text) <= _LONGEST_STRAY else text[:_LONGEST_STRAY] + "..."
    return f'"{shown}", ' + ("a label not seen before" if column.kind == "category" else f"not a {column.kind}")


def _listed(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
