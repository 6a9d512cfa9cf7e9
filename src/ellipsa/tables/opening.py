"""The one door through which every table comes in."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import ColumnKey, TableLike
from ellipsa.errors import EllipsaError
from ellipsa.progress import Reporter, silent
from ellipsa.tables.libraries import Library
from ellipsa.tables.memory import ArrayRows
from ellipsa.tables.request import Request, is_key
from ellipsa.tables.rows import Rows
from ellipsa.tables.schema import Column, Schema
from ellipsa.tables.weights_and_targets import as_array, read_weights_and_targets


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
            A missing class label is an error, except that under "auto" it is NaN, as a missing number is.
        ignore: Columns to carry without modelling them.
        categorical: Number columns to treat as categories.
        keep_strays: List cells that their column cannot hold in `Block.strays`. Otherwise the first is an error.
    """
    if isinstance(table, Rows):
        return table
    ignore, categorical = _keys(ignore), _keys(categorical)
    request = Request(like, mixed, weights, target, target_kind, ignore, categorical, keep_strays, report)
    request.keep_unlabelled = target_kind == "auto"
    if isinstance(table, list) and table and all(isinstance(row, Mapping) for row in table):
        table = {name: [row.get(name) for row in table] for name in {name: None for row in table for name in row}}
    if isinstance(table, np.ndarray | list | tuple | float | int):
        return _open_array(table, request)
    # Each kind of table brings its own libraries, which the others should not wait for.
    if isinstance(table, str | os.PathLike):
        from ellipsa.tables.devices import placed
        from ellipsa.tables.formats.files import open_file

        return placed(open_file(table, request))
    if kernels.is_tensor(table):
        from ellipsa.tables.tensor import open_tensor

        return open_tensor(table, request)
    if hasattr(type(table), "to_delayed") and hasattr(table, "ndim"):
        from ellipsa.tables.remote.lazy import open_collection

        return open_collection(table, request)
    if hasattr(table, "to_frame") and not hasattr(table, "columns"):
        table = _series_as_table(table, like)
    if isinstance(table, Mapping) or hasattr(type(table), "columns") or hasattr(table, "read_all"):
        from ellipsa.tables.frames import open_frame

        return open_frame(table, request)
    return _open_array(table, request)


def _keys(columns: Any) -> tuple[ColumnKey, ...]:
    return () if columns is None else (columns,) if is_key(columns) else tuple(columns)


def _open_array(table: Any, request: Request) -> Rows:
    source = table if type(table) is np.ndarray else as_array(table)
    like = request.like
    if source.ndim > 2 or (source.ndim == 0 and source.dtype == object):
        given = f"has shape {source.shape}" if source.ndim else f"is a {type(table).__name__}"
        raise EllipsaError(f"The table {given}. Give a 2-D array with a row per observation, a frame or a path.")
    values = source
    if source.ndim < 2 and not source.dtype.names:
        values = source.reshape((1, -1) if like is not None and len(like.columns) > 1 else (-1, 1))
    mask = table.mask.reshape(values.shape) if isinstance(table, np.ma.MaskedArray) and np.ndim(table.mask) else None

    width = values.shape[-1]
    if not request.takes_as_it_is(values.dtype, width):
        from ellipsa.tables.frames import open_array_cells

        return open_array_cells(source, values, mask, request)
    rows = ArrayRows.beside(values, like or Schema.of_numbers(width), read_weights_and_targets(request, len(values)))
    rows.mask, rows.library, rows.keep_strays = mask, Library(source=source), request.keep_strays
    return rows


def _series_as_table(series: Any, like: Schema | None) -> Any:
    if like is None or len(like.columns) == 1:
        return series.to_frame() if series.name != "" else series.to_numpy()
    return series.to_frame().T.infer_objects() if hasattr(series, "index") else series.to_numpy()
