"""Opening two tables, and putting the columns that they share side by side under one encoding."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from ellipsa.analyses.drifting.encodings import Side, alike, shared_encoding
from ellipsa.analyses.drifting.saved import ModelRows
from ellipsa.arrays import ColumnKey, Floats, TableLike
from ellipsa.errors import EllipsaError
from ellipsa.linalg.covariance import require_full_covariance_fits
from ellipsa.progress import Reporter, silent
from ellipsa.storage import is_model_file, load
from ellipsa.table_model.model import TableModel
from ellipsa.tables.columns.labels import label_key
from ellipsa.tables.columns.layout import unread_notes
from ellipsa.tables.columns.reading import Reading
from ellipsa.tables.file import PathLike
from ellipsa.tables.opening import open_rows
from ellipsa.tables.request import is_key
from ellipsa.tables.rows import Rows
from ellipsa.tables.schema import Column, UnknownColumnError, listing
from ellipsa.values import Fitted

_MOST_ROWS = 50_000
_MOST_CELLS = 2**21
# Past this many rows for each of the shorter table's, the longer one adds time and almost no evidence.
_MOST_IMBALANCE = 10
_ALWAYS_WORTH_READING = 5000


class Pair(NamedTuple):
    """Rows of two tables over the columns that both have."""

    columns: list[Column]
    values: Floats
    """(n, d): the earlier table's rows, then the later one's."""
    n_before: int
    added: tuple[str, ...]
    removed: tuple[str, ...]
    retyped: tuple[str, ...]
    new_levels: dict[str, tuple[Any, ...]]
    notes: tuple[str, ...]


def open_pair(
    before: TableLike | TableModel,
    after: TableLike,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    report: Reporter = silent,
) -> tuple[Rows, Rows]:
    """Open each table by itself. `ignore` and `categorical` may name columns that only one of them has."""
    if isinstance(after, Fitted) or _is_saved_model(after):
        raise EllipsaError("The later one is a model. Give the model first, and then the new table.")
    left_out, listed = ([keys] if is_key(keys) else list(keys) for keys in (ignore, categorical))
    old, lacking = _open(load(before) if _is_saved_model(before) else before, left_out, listed, report)
    new, also_lacking = _open(after, left_out, listed, report)
    for key, error in lacking.items():
        if key in also_lacking:
            raise error
    return old, new


def _is_saved_model(table: Any) -> TypeGuard[PathLike]:
    return isinstance(table, str | os.PathLike) and is_model_file(table)


def _open(table: Any, ignore: Any, categorical: Any, report: Reporter) -> tuple[Rows, dict[ColumnKey, EllipsaError]]:
    """The rows, and the error for each column that was named and is not there."""
    lacking: dict[ColumnKey, EllipsaError] = {}
    while True:
        left_out, listed = ([key for key in keys if key not in lacking] for keys in (ignore, categorical))
        try:
            if isinstance(table, Fitted):
                return ModelRows.of(table, left_out), lacking
            rows = open_rows(table, mixed=True, ignore=left_out, categorical=listed, keep_strays=True, report=report)
            return rows, lacking
        except UnknownColumnError as error:
            if error.key not in left_out + listed:
                raise
            lacking[error.key] = error


def pair_up(before: Rows, after: Rows, rng: np.random.Generator) -> Pair:
    """Match the columns, and sample the rows."""
    if min(before.n_rows, after.n_rows) < 2:
        raise EllipsaError(f"The tables have {before.n_rows:,} and {after.n_rows:,} rows. Drift needs two in each.")
    matches, removed, added = _matched(before, after)
    require_full_covariance_fits(len(matches))
    most = min(_MOST_ROWS, _MOST_CELLS // max(1, len(matches)))
    most = min(most, max(_ALWAYS_WORTH_READING, _MOST_IMBALANCE * min(before.n_rows, after.n_rows)))
    earlier, later = (Side(rows, rows.sample(most, rng)) for rows in (before, after))

    columns, cells, retyped, new_levels = [], [], [], {}
    for old, new in matches:
        name = old.name if before.schema.named or not after.schema.named else new.name
        pair = alike((earlier, old), (later, new))
        if pair is not None and pair[0].column is None:
            if None not in (old.n_missing, new.n_missing) and (old.n_missing or new.n_missing):
                columns.append(Column(name))
                cells.append(np.concatenate([_gaps(old, before, most, rng), _gaps(new, after, most, rng)]))
            continue
        shared = pair and shared_encoding(*pair)
        if not shared:
            retyped.append(name)
            continue
        columns.append(shared.column._replace(name=name))
        cells.append(shared.cells)
        if shared.new_levels:
            new_levels[name] = shared.new_levels
    if not columns:
        raise EllipsaError(
            f"The tables share no column of numbers, dates or categories. The first has {listing(before.schema.names)}"
            f", and the second {listing(after.schema.names)}. Give the columns to compare the same names and types."
        )
    notes = unread_notes(earlier.n_strays + later.n_strays)
    return Pair(
        columns, np.array(cells).T, len(earlier.sample.values), added, removed, tuple(retyped), new_levels, notes
    )


def _matched(before: Rows, after: Rows) -> tuple[list[tuple[Reading, Reading]], tuple[str, ...], tuple[str, ...]]:
    """Each column with its counterpart, then the names that only the first, and only the second, table has."""
    old, new = ([each for each in rows.layout.readings if each.role != "ignored"] for rows in (before, after))
    if not (before.schema.named and after.schema.named):
        if isinstance(before, ModelRows) and len(before.layout.readings) == len(after.layout.readings):
            both = zip(before.layout.readings, after.layout.readings, strict=True)
            return [pair for pair in both if "ignored" not in (pair[0].role, pair[1].role)], (), ()
        if len(old) != len(new):
            raise EllipsaError(
                f"The tables have {len(old)} and {len(new)} columns, and without names these match by position. "
                "Give both the same columns, or name them."
            )
        return list(zip(old, new, strict=True)), (), ()
    left = {each.name: each for each in new}
    found = {each.name: left.pop(each.name) for each in old if each.name in left}
    loose = {label_key(name): name for name in left}
    for each in old:
        if each.name not in found and label_key(each.name) in loose:
            found[each.name] = left.pop(loose.pop(label_key(each.name)))
    matches = [(each, found[each.name]) for each in old if each.name in found]
    unmodelled = {each.name for each in before.layout.readings if each.role == "ignored"}
    added = tuple(name for name in left if name not in unmodelled)
    return matches, tuple(each.name for each in old if each.name not in found), added


def _gaps(text: Reading, rows: Rows, most: int, rng: np.random.Generator) -> Floats:
    """A constant with the gaps of a column of text. Only their count is known, so they fall on random rows."""
    drawn = rng.choice(rows.n_rows, min(most, rows.n_rows), replace=False)
    return np.where(drawn < (text.n_missing or 0), np.nan, 0.0)
