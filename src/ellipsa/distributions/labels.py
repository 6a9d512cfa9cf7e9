"""Outcomes that are named by labels: text, numbers or any other hashable values."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Integers
from ellipsa.errors import EllipsaError

UNKNOWN, MISSING = -1, -2


def split(values: Any, labels: Iterable[Any] | None) -> tuple[Any, Iterable[Any] | None]:
    """The numbers and the labels of a mapping or a pandas Series. Anything else comes back as it is."""
    if labels is not None or not hasattr(values, "items"):
        return values, labels
    pairs = list(values.items())
    numbers = [value for _, value in pairs]
    if isinstance(values, Mapping) and any(np.ndim(value) for value in numbers):
        return np.stack(np.broadcast_arrays(*numbers), axis=-1), list(values)
    return numbers, [label for label, _ in pairs]


def checked(labels: Iterable[Any] | None, count: int) -> tuple[Any, ...]:
    """`count` distinct labels as plain Python values: 0, 1, 2 and so on by default."""
    if labels is None:
        return tuple(range(count))
    plain = tuple(label.item() if isinstance(label, np.generic) else label for label in labels)
    if len(plain) != count or len(set(plain)) != count:
        raise EllipsaError(f"labels has {len(set(plain))} distinct values for {count} outcomes; give one for each.")
    return plain


def as_array(labels: tuple[Any, ...]) -> Any:
    """Labels as an array: of numbers or of text where they are all of one such kind, else of objects."""
    if all(isinstance(label, int | float) for label in labels) or all(isinstance(label, str) for label in labels):
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


def positions(labels: tuple[Any, ...], x: Any) -> Integers:
    """Where each of `x` stands among `labels`: UNKNOWN if nowhere, and MISSING for NaN or None."""
    if isinstance(x, tuple) and x in labels:
        return np.array(labels.index(x))
    # NumPy would turn a list of numbers and words into words.
    values = np.asarray(kernels.to_host(x), object if isinstance(x, list | tuple) else None)
    if values.dtype.kind in "iu" and labels == tuple(range(len(labels))):
        return np.where((values >= 0) & (values < len(labels)), values.astype(np.int64), UNKNOWN)
    known = as_array(labels)
    kinds = {values.dtype.kind, known.dtype.kind}
    if kinds == {"U"} or kinds <= set("fiub"):
        order = np.argsort(known)
        nearest = order.take(np.searchsorted(known[order], values), mode="clip")
        return np.where(known[nearest] == values, nearest, np.where(values != values, MISSING, UNKNOWN))
    index = {label: position for position, label in enumerate(labels)}
    found = [index.get(value, MISSING if _is_missing(value) else UNKNOWN) for value in values.ravel().tolist()]
    return np.array(found, np.int64).reshape(values.shape)


def spread(values: Any, own: tuple[Any, ...], wider: tuple[Any, ...], fill: float = 0.0, axis: int = -1) -> Any:
    """`values`, which run over the labels `own` along `axis`, in the order of `wider` and with `fill` for the rest."""
    if own == wider:
        return values
    index = {label: position for position, label in enumerate(own)}
    padded = np.insert(values, len(own), fill, axis=axis)
    return padded.take([index.get(label, len(own)) for label in wider], axis=axis)


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or value != value
