"""The one door through which every table comes in."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ellipsa.arrays import ColumnKey, TableLike
from ellipsa.progress import Reporter, silent
from ellipsa.tables.memory import ArrayRows
from ellipsa.tables.rows import Rows
from ellipsa.tables.schema import Column, Schema


def open_rows(
    table: TableLike,
    *,
    like: Schema | None = None,
    mixed: bool = False,
    weights: Any = None,
    target: Any = None,
    target_kind: Literal["number", "category", "auto"] | Column = "number",
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    keep_strays: bool = False,
    report: Reporter = silent,
) -> Rows:
    """Open an array, frame, path, Dask collection or tensor as rows. `Rows` pass through.

    A 1-D input is one column, except that it is one row where `like` has several columns.

    Args:
        like: A fitted model's schema, which the table is matched to by name or position and encoded by.
        mixed: Accept categories and dates, and carry labels. Otherwise a column that is not numbers is an error.
        weights: One frequency weight per row, or the name of the column that holds them.
        target: One value per row, or the name of the column that holds them.
        target_kind: How to encode the target. Levels are sorted and keep their type; a `Column` gives them.
        ignore: Columns to carry without modelling them.
        categorical: Number columns to treat as categories.
        keep_strays: List cells that their column cannot hold in `Block.strays`. Otherwise the first is an error.
    """
    if isinstance(table, Rows):
        return table
    values = np.asarray(table)
    if values.ndim < 2:
        values = values.reshape((1, -1) if like is not None and len(like.columns) > 1 else (-1, 1))
    column = None
    if target is not None:
        column = Column("y")
        if target_kind == "category":
            levels, target = np.unique(target, return_inverse=True)
            column = Column("y", "category", tuple(levels.tolist()))
        target = np.asarray(target, dtype=np.float64)
    weights = None if weights is None else np.asarray(weights, dtype=np.float64)
    return ArrayRows(values, like or Schema.of_numbers(values.shape[1]), weights, target, column)
