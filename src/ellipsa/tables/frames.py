"""Frames, and arrays that need encoding, as Arrow tables."""

import functools
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import to_arrow
from ellipsa.tables.batches import open_cells
from ellipsa.tables.columns.settling import may_hold_codes_or_dates
from ellipsa.tables.libraries import Library
from ellipsa.tables.memory import ArrayRows
from ellipsa.tables.request import Origin, Request
from ellipsa.tables.rows import Rows
from ellipsa.tables.schema import Schema, default_names, listing
from ellipsa.tables.series import column_cells
from ellipsa.tables.weights_and_targets import as_array, read_weights_and_targets

# Up to this many cells, one copy is quicker than a call for each column.
_COPIED_CELLS = 2**21
_POLARS_NUMBERS = ("Float64", "Float32", "Int64", "Int32")


def open_frame(frame: Any, request: Request) -> Rows:
    if request.takes_numbers_as_they_are and (rows := _as_one_array(frame, request)) is not None:
        return rows
    cells, named, library = frame_cells(frame)
    return _open(cells, named, library, request)


def _as_one_array(frame: Any, request: Request) -> Rows | None:
    """A frame of plain numbers as an array, if it is small or if pandas already holds it as one."""
    library = type(frame).__module__.partition(".")[0]
    if library not in ("pandas", "polars") or not hasattr(type(frame), "to_numpy"):
        return None
    kinds, (n_rows, width) = set(frame.dtypes), frame.shape
    if not (n_rows and width and all(map(_is_plain_number, kinds))):
        return None
    if n_rows * width > _COPIED_CELLS and not (library == "pandas" and len(kinds) == 1 and _is_one_array(frame)):
        return None
    own = Schema.of_numbers(width, pandas_names(frame) if library == "pandas" else frame.columns)
    schema = request.like or own
    if schema.names != own.names or len(set(own.names)) < width:
        return None
    if request.mixed and request.like is None and may_hold_codes_or_dates(own.names, frame.head(64).to_numpy()):
        return None
    rows = ArrayRows.beside(frame.to_numpy(), schema, read_weights_and_targets(request, n_rows))
    rows.library, rows.cells = Library(library, frame), functools.cache(lambda: frame_cells(frame)[0])
    rows.keep_strays = request.keep_strays
    return rows


def _is_plain_number(kind: Any) -> bool:
    return kind.kind in "fiu" if isinstance(kind, np.dtype) else type(kind).__name__ in _POLARS_NUMBERS


def _is_one_array(frame: Any) -> bool:
    return np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:, 0].to_numpy())


def open_array_cells(source: Any, values: Any, mask: Any, request: Request) -> Rows:
    """`values` is `source` as (n, d), or as (n,) records."""
    if values.dtype.names:
        cells = table_of([values[name] for name in values.dtype.names], values.dtype.names)
    else:
        cells = array_cells(values, mask)
    return _open(cells, bool(values.dtype.names), Library(source=source), request)


def _open(cells: pa.Table, named: bool, library: Library, request: Request) -> Rows:
    rows = open_cells(cells, Origin(named), request)
    rows.library = library
    return rows


def array_cells(values: Any, mask: Any = None) -> pa.Table:
    columns = list(values.T)
    if mask is not None:
        masked = zip(columns, mask.T, strict=True)
        columns = [
            np.where(gaps, None, cells) if cells.dtype == object else to_arrow(cells, gaps) for cells, gaps in masked
        ]  # type: ignore[call-overload]
    return table_of(columns, default_names(len(columns)))


def frame_cells(frame: Any) -> tuple[pa.Table, bool, Library]:
    """The cells, without a copy where the library allows, and whether the columns have names."""
    if isinstance(frame, Mapping):
        columns = [
            column if hasattr(column, "dtype") or hasattr(column, "type") else np.atleast_1d(as_array(column))
            for column in frame.values()
        ]
        if len(set(map(len, columns))) > 1:
            raise EllipsaError("The columns differ in length. Give every column the same number of cells.")
        return table_of(columns, list(map(str, frame))), True, Library()
    if is_pandas(frame):
        names = pandas_names(frame)
        cells = table_of([column for _, column in frame.items()], names or default_names(frame.shape[1]))
        return cells, names is not None, Library("pandas", frame)
    library = Library()
    if not isinstance(frame, pa.Table | pa.RecordBatch | pa.RecordBatchReader):
        import narwhals.stable.v2 as nw

        wrapped = nw.from_native(frame, pass_through=True)
        if isinstance(wrapped, nw.LazyFrame):
            wrapped = wrapped.collect()
        if isinstance(wrapped, nw.DataFrame):
            library = Library(wrapped.implementation.value, wrapped.to_native())
            if library.name == "polars":
                return table_of(library.source.get_columns(), wrapped.columns), True, library
            frame = wrapped.to_arrow()
    cells = frame if isinstance(frame, pa.Table) else pa.table(frame)
    library = Library(source=cells.schema) if library.source is None else library
    return table_of(cells.columns, cells.column_names), True, library


def table_of(columns: Sequence[Any], names: Sequence[str]) -> pa.Table:
    require_distinct(names, "The table")
    return pa.Table.from_arrays([column_cells(column) for column in columns], names=list(names))


def is_pandas(frame: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(frame, pandas.DataFrame)


def pandas_names(frame: Any) -> tuple[str, ...] | None:
    """None for the labels 0, 1, 2 that pandas gives to columns without names."""
    labels = frame.columns.tolist()
    return None if labels == list(range(len(labels))) else tuple(map(str, labels))


def require_distinct(names: Sequence[str], title: str, remedy: str = "Rename them") -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise EllipsaError(f"{title} has repeated column names: {listing(repeated)}. {remedy}.")
