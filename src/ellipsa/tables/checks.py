"""Checks on encoded rows. `place` names a row for the message, given its position among them."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, Floats
from ellipsa.errors import EllipsaError
from ellipsa.tables.schema import Column, Schema

Place: TypeAlias = Callable[[int], str]
# Below this many cells NumPy is as quick as the kernel, and a short command is spared loading that.
_FEW_CELLS = 8192


def is_complete(values: Array, schema: Schema, place: Place) -> bool:
    """Whether no cell is missing. An infinite cell is an error."""
    if isinstance(values, np.ndarray) and values.size < _FEW_CELLS:
        missing = not np.isfinite(values).all()
        infinite = missing and bool(np.isinf(values).any())
    else:
        missing, infinite = kernels.on(values).non_finite(values)
    if infinite:
        row, column = np.argwhere(np.isinf(kernels.to_host(values)))[0]
        raise EllipsaError(f"{place(row)}, column {schema.names[column]} is infinite. Correct it, or make it missing.")
    return not missing


def check_weights(weights: Floats, place: Place) -> Floats:
    if len(weights) and not (weights.min() >= 0 and weights.max() < np.inf):
        row = int(np.argmin((weights >= 0) & (weights < np.inf)))
        raise EllipsaError(f"{place(row)} has weight {weights[row]:g}; weights must be finite and not negative.")
    return weights


def check_target(target: Floats, column: Column, place: Place, keep_unlabelled: bool) -> Floats:
    """A class label may not be missing, and a number may not be infinite."""
    bad = np.isnan(target) if column.kind == "category" and not keep_unlabelled else np.isinf(target)
    if bad.any():
        fault = "has no class label" if column.kind == "category" else "is infinite"
        raise EllipsaError(f"{place(int(bad.argmax()))} {fault} in {column.name}. Correct it, or leave the row out.")
    return target


def unseen_error(row: str, column: Column, label: str) -> EllipsaError:
    """For a class that the model lacks."""
    known = ", ".join(map(repr, column.levels[:10])) + ", ..." * (len(column.levels) > 10)
    return EllipsaError(
        f"{row}, column {column.name} holds {label[:60]!r}, which the model has not seen. It knows {known}. "
        "Correct it, or fit again."
    )
