"""Arrays between NumPy and Arrow.

pyarrow's own conversions, and any compute call that is given a Python scalar, import pandas where it is installed.
That would be a tenth of a short command's time, so these go through the buffers.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Booleans, Floats, Integers

_LONG_COLUMN = 2048  # below this a command is spared loading a kernel
_FOR_VIEWS = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}


def to_arrow(values: Any, missing: Booleans | None = None, nan_is_null: bool = True) -> pa.Array:
    """A 1-D array of numbers, booleans, datetimes or text. NaN, None and the `missing` entries become null."""
    values = np.asarray(values)
    if values.dtype.kind in "OUT":
        return text_array(values.tolist(), missing)
    if values.dtype.kind in "fmM" and nan_is_null:
        missing = np.isnan(values) if missing is None else missing | np.isnan(values)
    if values.dtype == "datetime64[D]":
        kind, values = pa.date32(), values.view(np.int64).astype(np.int32)
    else:
        values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
        kind = pa.from_numpy_dtype(values.dtype)
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values.view(np.uint8)
    return pa.Array.from_buffers(kind, len(values), [_validity(missing), pa.py_buffer(data)])


def text_array(texts: Sequence[str | None], missing: Booleans | None = None) -> pa.Array:
    """Python strings, with None for null."""
    encoded = [b"" if text is None else text.encode(errors="replace") for text in texts]
    absent = np.fromiter((text is None for text in texts), bool, len(texts))
    offsets = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, encoded), np.int64, len(texts)), out=offsets[1:])
    buffers = [_validity(absent if missing is None else absent | missing), pa.py_buffer(offsets)]
    array = pa.Array.from_buffers(pa.large_string(), len(texts), [*buffers, pa.py_buffer(b"".join(encoded))])
    return array.cast(pa.string()) if offsets[-1] < 2**31 else array


def arrow_table(columns: Mapping[str, Any]) -> pa.Table:
    """A table of Arrow arrays, NumPy arrays, and lists of text."""
    arrays = [
        column
        if isinstance(column, pa.Array | pa.ChunkedArray)
        else (text_array if isinstance(column, list) else to_arrow)(column)
        for column in columns.values()
    ]
    return pa.Table.from_arrays(arrays, names=list(columns))


def to_numpy(array: pa.Array | pa.ChunkedArray, null: Any = np.nan) -> Any:
    """Numbers or booleans, with `null` for each null. Numbers without nulls are a read-only view."""
    array = contiguous(array)
    if pa.types.is_boolean(array.type):
        values = _bits(array, 1)
    else:
        letter = "f" if pa.types.is_floating(array.type) else "u" if pa.types.is_unsigned_integer(array.type) else "i"
        size = array.type.byte_width
        values = np.frombuffer(array.buffers()[1] or b"", f"{letter}{size}", len(array), array.offset * size)
    return np.where(_bits(array, 0), values, null) if array.null_count else values


def short_decimals(text: pa.Array, mark: str) -> Floats | None:
    """A quicker cast for a long column of cells such as -12.5. None for any other, which is for Arrow to cast."""
    if len(text) < _LONG_COLUMN or not pa.types.is_string(text.type) or text.null_count == len(text):
        return None
    from ellipsa.kernels.cpu.decimals import read_decimals

    present = _bits(text, 0) if text.null_count else np.ones(len(text), bool)
    return read_decimals(*text_buffers(text), present, mark, pa.allocate_buffer)


def text_buffers(text: pa.Array) -> tuple[pa.Buffer, Any]:
    """The bytes of a string array, and where in them each cell begins and the last one ends."""
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset) if len(text) else np.zeros(1, np.int32)
    return data or pa.py_buffer(b""), starts


def may_hold(text: pa.Array, pattern: bytes) -> bool:
    """False only if no cell matches. Unlike Arrow, which compiles a pattern on each call, it costs next to nothing."""
    data, starts = text_buffers(text.cast(pa.string()))
    return re.compile(pattern).search(memoryview(data), int(starts[0]), int(starts[-1])) is not None


def text_from_buffers(data: Any, starts: Any) -> pa.Array:
    """The inverse of `text_buffers`, with null for each empty cell."""
    buffers = [_validity(starts[1:] == starts[:-1]), pa.py_buffer(starts), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(starts) - 1, buffers)


def holds(array: pa.Array | pa.ChunkedArray) -> Booleans:
    """Where a boolean array is true, which a null is not."""
    return to_numpy(array, False)


def contiguous(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(array, pa.ChunkedArray):
        return array
    if array.num_chunks == 0:
        return pa.nulls(0, array.type)
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def plain(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array of a type that every compute function takes: no dictionary, and no view."""
    if (kind := without_views(array.type)) != array.type:
        array = array.cast(kind)
    return contiguous(array.cast(kind.value_type) if pa.types.is_dictionary(kind) else array)


def with_cells(column: pa.Array | pa.ChunkedArray, rows: Integers, new: pa.Array) -> pa.Array:
    """`column` with `new` in these rows. A dictionary keeps its order, and gains at its end any value that it lacks."""
    positions = np.arange(len(column))
    positions[rows] = len(column) + np.arange(len(rows))
    values = pa.concat_arrays([plain(column).cast(new.type), new]).take(to_arrow(positions))
    if not pa.types.is_dictionary(column.type):
        return values
    levels = pc.unique(pa.concat_arrays([contiguous(column).dictionary.cast(new.type), new.drop_null()]))
    indices = pc.index_in(values, levels, skip_nulls=True).cast(column.type.index_type)
    return pa.DictionaryArray.from_arrays(indices, levels, ordered=column.type.ordered)


def without_views(kind: pa.DataType) -> pa.DataType:
    """Most compute functions, `take` and `filter` among them, have no form for views."""
    return retyped_leaves(kind, lambda leaf: _FOR_VIEWS.get(leaf.id, leaf))


def retyped_leaves(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """`change` of a type, or of each type inside a dictionary, struct or list."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, retyped_leaves(kind.value_type, change), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(retyped_leaves(field.type, change)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        inner = kind.value_field.with_type(retyped_leaves(kind.value_type, change))
        return pa.list_(inner) if pa.types.is_list(kind) else pa.large_list(inner)
    return change(kind)


def value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_number(kind: pa.DataType) -> bool:
    """Durations and times of day count, and so does the type of a column of nothing but nulls."""
    tests = ("floating", "integer", "decimal", "null", "duration", "time")
    return any(getattr(pa.types, f"is_{test}")(kind) for test in tests)


def is_date(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind)


def _validity(missing: Booleans | None) -> pa.Buffer | None:
    return pa.py_buffer(np.packbits(~missing, bitorder="little")) if missing is not None and missing.any() else None


def _bits(array: pa.Array, buffer: int) -> Booleans:
    first, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer] or b"", np.uint8)[first:]
    return np.unpackbits(packed, count=skipped + len(array), bitorder="little")[skipped:].view(bool)
