"""Counts of the distinct labels in a column, or of their combinations in a table."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Integers, TableLike
from ellipsa.distributions.joint_table import require_table_fits
from ellipsa.errors import EllipsaError
from ellipsa.kernels.threads import ordered_map
from ellipsa.progress import Reporter
from ellipsa.tables.opening import open_rows
from ellipsa.tables.request import is_key
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import Column, default_names
from ellipsa.tables.weights_and_targets import as_array, encode_classes

# Up to this many, waking the threads costs more than they save.
_FEW_ROWS = 20_000


@dataclass(frozen=True)
class LevelCounts:
    """The distinct combinations of levels that occur, and their weights. They add."""

    keys: Integers
    """Rising. The digits of a key are levels, with one past a column's last for a missing cell."""
    counts: Floats
    radices: tuple[int, ...]

    @classmethod
    def of(cls, keys: Integers, weights: Floats | None, radices: tuple[int, ...]) -> "LevelCounts":
        if math.prod(radices) <= 4 * len(keys):
            distinct, places = np.arange(math.prod(radices)), keys
        else:
            distinct, places = np.unique(keys, return_inverse=True)
        counts = np.bincount(places, weights, len(distinct)).astype(np.float64)
        return cls(distinct[counts > 0], counts[counts > 0], radices)

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        return self.of(np.append(self.keys, other.keys), np.append(self.counts, other.counts), self.radices)

    @property
    def levels(self) -> Integers:
        """(m, d), with -1 for a missing cell."""
        digits = np.stack(np.unravel_index(self.keys, self.radices), axis=1)
        return np.where(digits == np.subtract(self.radices, 1), -1, digits)


def count_labels(table: TableLike, weights: Any, report: Reporter) -> tuple[tuple[Column, ...], LevelCounts]:
    """One pass over a table whose every column is a category."""
    rows, columns = _open_labels(table, weights, report)
    require_table_fits([max(1, len(column.levels)) for column in columns])
    return columns, rows.reduce(partial(_block_counts, radices=tuple(len(column.levels) + 1 for column in columns)))


def label_counts(x: TableLike, weights: Any, report: Reporter) -> dict[Any, float]:
    """The weight of each label in one column."""
    columns, tally = count_labels(x, weights, report)
    if len(columns) != 1:
        raise EllipsaError(f"x has {len(columns)} columns, and this fit is of one. Pass one, or use fit.joint.")
    pairs = zip(tally.levels[:, 0].tolist(), tally.counts.tolist(), strict=True)
    return {columns[0].levels[level]: count for level, count in pairs if level >= 0}


def _open_labels(table: TableLike, weights: Any, report: Reporter) -> tuple[Rows, tuple[Column, ...]]:
    encoded = [] if is_key(weights) else _held_labels(table)
    if encoded:
        codes, columns = zip(*encoded, strict=True)
        return open_rows(np.array(codes).T, weights=weights), columns
    rows = open_rows(table, mixed=True, weights=weights, categorical=[0], report=report)
    others = [each.name for each in rows.layout.readings if each.role not in ("category", "weights")]
    if others:  # the columns' names are known only once the table is open
        rows = open_rows(table, mixed=True, weights=weights, categorical=[0, *others], report=report)
    return rows, rows.schema.columns


def _held_labels(table: TableLike) -> list[tuple[Floats, Column]]:
    """Labels that a program holds count exactly as they are, however many. Empty for any other table."""
    if hasattr(table, "dask"):
        return []
    kind = getattr(table, "dtype", None)
    numbers = isinstance(kind, np.dtype) and kind.kind in "fiub"
    if numbers or isinstance(table, np.ndarray | list | tuple) or kernels.is_tensor(table):
        cells = as_array(table)
        if cells.ndim not in (1, 2) or 0 in cells.shape[1:] or cells.dtype.names or np.ma.is_masked(table):
            return []
        cells = cells[:, None] if cells.ndim == 1 else cells
        return list(map(encode_classes, cells.T, default_names(cells.shape[1])))
    in_columns = isinstance(table, Mapping) or hasattr(type(table), "columns")
    if not (in_columns or hasattr(table, "to_frame")):
        return []
    from ellipsa.tables.frames import frame_cells

    frame = frame_cells(table if in_columns else {"x0": table})[0]
    spread_over = ordered_map if len(frame) > _FEW_ROWS else map
    return list(spread_over(lambda name: _encoded(frame[name], name), frame.column_names))


def _encoded(cells: Any, name: str) -> tuple[Floats, Column]:
    from ellipsa.tables.arrow import contiguous, to_numpy

    distinct = contiguous(cells).dictionary_encode()
    codes, column = encode_classes(np.asarray(distinct.dictionary), name)
    return np.append(codes, np.nan)[to_numpy(distinct.indices, -1)], column


def _block_counts(block: Block, radices: tuple[int, ...]) -> LevelCounts:
    codes = kernels.to_host(block.values)
    if not block.complete:
        codes = np.where(np.isnan(codes), np.subtract(radices, 1), codes)
    keys = codes @ (math.prod(radices) / np.cumprod(radices))
    return LevelCounts.of(keys.astype(np.int64), kernels.to_host(block.weights), radices)
