"""Checks that turn what users pass into float64, or into an error that names the parameter."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Seed
from ellipsa.errors import EllipsaError

MAX_CELLS = 10**7
PLAIN_NUMBERS = frozenset({float, int, np.float64})


def numbers(name: str, value: Any) -> Any:
    """`value` as a NumPy array of real numbers, in their own type where they have one. None becomes NaN."""
    try:
        if isinstance(value, np.ma.MaskedArray):
            value = np.ma.filled(value.astype(np.float64), np.nan)
        array = np.asarray(kernels.to_host(value))
        if array.dtype.kind in "fiub":
            return array
        if array.dtype.kind == "O":
            return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        pass
    raise EllipsaError(f"{name} is {value!r:.60}; give real numbers.")


def checked(name: str, value: Any, valid: Callable[[Any], Any], remedy: str) -> Any:
    """A float64 copy of `value`, a scalar for a scalar, once `valid` holds for all of it."""
    if type(value) is float and valid(value):
        return np.float64(value)
    array = numbers(name, value).astype(np.float64)
    accepted = valid(array)
    if not accepted.all():
        position = np.unravel_index(np.argmin(accepted), array.shape)
        place = f"{name}[{', '.join(map(str, position))}]" if position else name
        raise EllipsaError(f"{place} is {array[position]}; {remedy}.")
    return array[()]


def finite(name: str, value: Any) -> Any:
    return checked(name, value, lambda x: abs(x) < np.inf, "give a finite number")


def positive(name: str, value: Any) -> Any:
    return checked(name, value, lambda x: (x > 0) & (x < np.inf), "give a finite number above 0")


def positive_factor(value: Any) -> Any:
    remedy = "only a positive multiple stays in this family. For a negative one or a difference, work with samples"
    return checked("The factor", value, lambda x: (x > 0) & (x < np.inf), remedy)


def share(name: str, value: Any) -> Any:
    return checked(name, value, lambda x: (x >= 0) & (x <= 1), "give a probability, from 0 to 1")


def whole(name: str, value: Any) -> Any:
    return checked(
        name, value, lambda x: (x >= 0) & (x <= 2.0**53) & (x == np.floor(x)), "give a whole number from 0 to 2**53"
    )


def mean_count(name: str, value: Any) -> Any:
    """Small enough that the counts about it are whole numbers in float64."""
    return checked(name, value, lambda x: (x >= 0) & (x <= 1e15), "give a number from 0 to 1e15")


def common_shape(**shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that the named shapes broadcast to."""
    distinct = set(shapes.values()) - {()}
    if len(distinct) < 2:
        return distinct.pop() if distinct else ()
    try:
        return np.broadcast_shapes(*distinct)
    except ValueError:
        listed = " and ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
        raise EllipsaError(f"The shapes of {listed} do not broadcast; make them equal, or 1, on each axis.") from None


def log_of_base(base: float) -> float:
    """The nats in one unit of information."""
    return math.log(
        checked("base", base, lambda x: (x > 1) & (x < np.inf), "give a number above 1, such as 2 for bits")
    )


def sum_tolerance(shares: Any) -> float:
    """How far rounding can take a sum of shares from 1. Those in float64 may have been float32 before."""
    return max(1e-5, float(np.finfo(shares.dtype).eps) ** 0.5 / 4) if shares.dtype.kind == "f" else 0


def normalised(name: str, value: Any) -> Floats:
    """Probabilities along the last axis. Their sum may miss 1 by rounding."""
    given = numbers(name, value)
    if given.ndim == 0 or given.shape[-1] == 0:
        raise EllipsaError(f"{name} is {value!r:.60}; give a probability for each outcome.")
    probabilities = checked(name, given, lambda x: x >= 0, "give probabilities, from 0 to 1")
    sums = np.einsum("...k->...", probabilities)[..., None]
    misses = abs(sums - 1)
    if (misses > sum_tolerance(given)).any():
        raise EllipsaError(f"{name} sum to {sums.flat[misses.argmax()]:.9g}, not 1; divide them by their sum.")
    # Dividing by a sum that misses only by its own rounding would blur a comparison of close vectors.
    off = misses > 4 * np.finfo(np.float64).eps
    return probabilities / np.where(off, sums, 1) if off.any() else probabilities


def require_function(f: Any) -> None:
    if not callable(f):
        raise EllipsaError(f"f is {f!r:.60}; give a function, such as np.square.")


def generator(rng: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise EllipsaError(f"rng is {rng!r}; give a whole number of at least 0, or a NumPy Generator.") from None
