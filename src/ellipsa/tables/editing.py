"""Replaces some cells of a table, and leaves the others as they were written."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Integers
from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import is_text, text_array, value_type, with_cells, without_views


def replace_cells(cells: pa.Table, name: str, rows: Integers | Sequence[int], texts: Sequence[str | None]) -> pa.Table:
    """`cells`, with `texts` in these rows of one column, parsed into the column's type. None empties a cell."""
    if not len(texts):
        return cells
    position, column = cells.column_names.index(name), cells[name]
    kind = pa.string() if pa.types.is_null(column.type) else value_type(without_views(column.type))
    new = text_array(texts).cast(kind) if is_text(kind) else pa.concat_arrays([_parse(t, kind, name) for t in texts])
    replaced = with_cells(column, np.asarray(rows, np.int64), new)
    return cells.set_column(position, cells.field(position).with_type(replaced.type).with_nullable(True), replaced)


def _parse(text: str | None, kind: pa.DataType, name: str) -> pa.Array:
    if text is None or not text.strip():
        return pa.nulls(1, kind)
    cell = text_array([text.strip()])
    try:
        if pa.types.is_integer(kind):
            return pc.replace_substring_regex(cell, r"^\+|\.0*$", "").cast(kind)
        if pa.types.is_duration(kind):
            ticks = Decimal(text).scaleb(3 * ("s", "ms", "us", "ns").index(kind.unit))
            return text_array([str(round(ticks))]).cast(pa.int64()).view(kind)
        if pa.types.is_time(kind):
            return text_array([f"1970-01-01 {text.strip()}"]).cast(pa.timestamp(kind.unit)).cast(kind)
        if pa.types.is_timestamp(kind) and kind.tz and not any(sign in text[10:] for sign in "Z+-"):
            return cell.cast(pa.timestamp(kind.unit)).cast(kind)  # times with a zone are shown in UTC
        return cell.cast(kind)
    except (pa.ArrowException, ArithmeticError, ValueError):
        raise EllipsaError(f"Column {name} holds {kind} values, and {text[:60]!r} is not one. Correct it.") from None
