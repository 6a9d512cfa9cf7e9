"""Weights and targets that are given beside a table, one value per row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats
from ellipsa.errors import EllipsaError
from ellipsa.tables.blocks import Block
from ellipsa.tables.checks import check_target, check_weights, unseen_error
from ellipsa.tables.request import Request, is_key
from ellipsa.tables.schema import Column, Schema


@dataclass(slots=True)
class WeightsAndTargets:
    """Checked and encoded. Each is None where it was not given, or is one of the table's columns."""

    weights: Floats | None = None
    targets: Floats | None = None
    target: Column | None = None

    def of(self, rows: Any) -> tuple[Floats | None, Floats | None]:
        weights, targets = (None if each is None else each[rows] for each in (self.weights, self.targets))
        return weights, targets


def read_weights_and_targets(request: Request, n_rows: int, first_row: int | None = None) -> WeightsAndTargets:
    """`first_row` is given for a partition of a larger table."""

    def place(row: int) -> str:
        return f"Row {(first_row or 0) + row}"

    sides = WeightsAndTargets()
    if request.weights is not None and not is_key(request.weights):
        sides.weights = check_weights(_numbers(_per_row(request.weights, "weights", n_rows), "weights"), place)
        if first_row is None and n_rows and not sides.weights.any():
            raise EllipsaError("Every weight is zero, which leaves no rows. Give some row a positive weight.")
    if request.target is not None and not is_key(request.target):
        name = getattr(request.target, "name", None)
        name = name if isinstance(name, str) and name and not hasattr(request.target, "dask") else "y"
        values, kind = request.target, request.target_kind
        # Arrow takes pandas's own text as it is, where NumPy would make an object of each label.
        if not (
            kind == "category"
            and type(getattr(values, "dtype", None)).__name__ == "StringDtype"
            and len(values) == n_rows
        ):
            values = _per_row(values, "The target", n_rows)
        if kind == "auto":
            listed = str(getattr(request.target, "dtype", "")).lower().startswith(("categor", "enum"))
            kind = "category" if listed or _holds_labels(values) else "number"
        if kind == "category":
            sides.targets, sides.target = encode_classes(values, name)
        elif isinstance(kind, Column) and kind.kind == "category":
            sides.targets, sides.target = _known_classes(values, kind), kind
        else:
            sides.targets, sides.target = _numbers(values, name), kind if isinstance(kind, Column) else Column(name)
        check_target(sides.targets, sides.target, place, request.keep_unlabelled)
    return sides


def as_array(values: Any) -> Any:
    """A NumPy array. Lists that mix text with other things hold objects, since NumPy would turn NaN into "nan"."""
    try:
        array = np.asarray(kernels.to_host(values))
    except ValueError:
        raise EllipsaError("The rows differ in length. Give every row the same number of cells.") from None
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.asarray(values, dtype=object)
    return array


def _per_row(values: Any, name: str, n_rows: int) -> Any:
    array = as_array(values)
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        array = np.where(values.mask, np.nan if array.dtype.kind in "fiu" else None, array)  # type: ignore[arg-type]
    if array.shape not in ((n_rows,), (n_rows, 1)) and not (n_rows == 1 and array.shape == ()):
        raise EllipsaError(f"{name} has shape {array.shape}, but the table has {n_rows} rows. Give one value per row.")
    return array.reshape(n_rows)


def _holds_labels(values: Any) -> bool:
    return values.dtype.kind in "bUST" or (values.dtype == object and any(isinstance(v, str | bool) for v in values))


def _numbers(values: Any, name: str) -> Floats:
    if values.dtype.kind in "fiub":
        return values.astype(np.float64, copy=False)
    return _read(values, name, Request()).values[:, 0]


def _read(values: Any, name: str, request: Request) -> Block:
    """One value per row, read as a table's column is. Only this needs Arrow, which takes time to load."""
    import pyarrow as pa

    from ellipsa.tables.columns.planning import read_cells
    from ellipsa.tables.series import column_cells

    return read_cells(pa.Table.from_arrays([column_cells(values)], [name]), request)[1]


def encode_classes(values: Any, name: str) -> tuple[Floats, Column]:
    """Labels count exactly as they are given, since they come back as predictions."""
    if values.dtype.kind in "iu" and len(values) and 0 <= values.min() <= values.max() < 2**16:
        present = np.bincount(values.astype(np.intp, copy=False)) > 0
        return (np.cumsum(present) - 1.0)[values], Column(name, "category", tuple(np.flatnonzero(present).tolist()))
    if len(values) < 1024 and values.dtype.kind in "fiubU":
        distinct, indices = np.unique(values, return_inverse=True)
        labels = distinct.tolist()
    else:
        labels, indices = _distinct_labels(values)
    levels = sorted(label for label in labels if label == label and label not in (None, "", "nan"))
    positions = {level: position for position, level in enumerate(levels)}
    codes = np.array([*(positions.get(label, np.nan) for label in labels), np.nan])
    return codes[indices], Column(name, "category", tuple(levels))


def _distinct_labels(values: Any) -> tuple[list[Any], Any]:
    """The labels, and each row's position among them or -1, by hashing."""
    import pyarrow as pa

    from ellipsa.tables.arrow import contiguous, to_numpy
    from ellipsa.tables.series import column_cells

    if values.dtype.kind == "U":  # hashed as it lies, which spares converting every row to UTF-8
        data = pa.py_buffer(np.ascontiguousarray(values).view(np.uint8))
        encoded = pa.Array.from_buffers(pa.binary(values.itemsize), len(values), [None, data]).dictionary_encode()
        labels = np.frombuffer(b"".join(encoded.dictionary.to_pylist()), values.dtype).tolist()
    else:
        cells = contiguous(column_cells(values))
        encoded = (cells.cast("string") if values.dtype.kind == "M" else cells).dictionary_encode()
        labels = encoded.dictionary.to_pylist()
    return labels, to_numpy(encoded.indices, -1)


def _known_classes(values: Any, column: Column) -> Floats:
    block = _read(values, column.name, Request(like=Schema((column,), named=True)))
    if block.strays is not None:
        raise unseen_error(f"Row {block.strays.rows[0]}", column, block.strays.texts[0])
    return block.values[:, 0]
