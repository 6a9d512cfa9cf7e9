"""One column of any library as an Arrow array."""

import sys
from typing import Any

import numpy as np
import pyarrow as pa

from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import text_array, to_arrow, without_views


def column_cells(column: Any) -> pa.Array | pa.ChunkedArray:
    """A 1-D array or Series. Objects of mixed types become text, which is then read as a file's is."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column if (kind := without_views(column.type)) == column.type else column.cast(kind)
    if hasattr(column, "to_arrow"):
        return _polars_cells(column)
    if hasattr(column.dtype, "fill_value"):  # sparse
        column = column.sparse.to_dense() if hasattr(column, "sparse") else column.to_dense()
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu" and column.ndim == 1:
        unusual = column.dtype.kind == "f" and column.dtype.itemsize not in (4, 8)
        return to_arrow(np.asarray(column, np.float64 if unusual else None), nan_is_null=False)
    if getattr(column, "ndim", 1) != 1 or column.dtype.kind == "c":
        raise EllipsaError(f"A column holds {column.dtype} values. Give one real number, date or label per cell.")
    if str(getattr(getattr(column.dtype, "categories", None), "dtype", "")).startswith(("interval", "period")):
        column = column.cat.rename_categories(str)  # the bins of pandas.cut are labels like any other
    try:
        cells = pa.array(column, from_pandas=True)
        return cells.cast(pa.string()) if pa.types.is_binary(cells.type) else cells
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        pandas = sys.modules.get("pandas")
        gaps = (None, pandas.NA, pandas.NaT) if pandas else (None,)
        return text_array([None if any(cell is gap for gap in gaps) else str(cell) for cell in column])


def _polars_cells(series: Any) -> pa.Array | pa.ChunkedArray:
    """Polars gives Arrow the addresses of objects, and integers of 128 bits in a type that Arrow does not know."""
    kind = str(series.dtype)
    if kind == "Object":
        return column_cells(np.fromiter(series.to_list(), object, len(series)))
    if "Int128" in kind:
        fits = kind.endswith("128") and max(abs(series.min() or 0), series.max() or 0) < 2**63
        cells = text_array([None if cell is None else str(cell) for cell in series.to_list()])
        return cells.cast(pa.int64()) if fits else cells
    cells = column_cells(series.to_arrow())
    if kind.startswith("Enum"):  # which only newer releases mark as ordered
        return cells.cast(pa.dictionary(cells.type.index_type, cells.type.value_type, ordered=True))
    return cells
