"""Checks on what a model file holds. Kernels trust shapes, so no file is trusted."""

import types
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers

Shape: TypeAlias = tuple[int, ...]

_ARRAYS = ((Floats, np.float64), (Integers, np.int64), (Booleans, np.bool_))
_NUMBERS: dict[Any, Any] = {
    float: (float, int, np.floating, np.integer),
    int: (int, np.integer),
    bool: (bool, np.bool_),
}
_SUM_TOLERANCE = 1e-6


class InconsistentError(ValueError):
    """What is wrong with a file or an object, as a clause."""


def require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise InconsistentError(otherwise)


def conforms(value: Any, annotation: Any) -> bool:
    """Whether a field's value is of its annotated type."""
    for alias, kind in _ARRAYS:
        if annotation == alias:
            return isinstance(value, np.ndarray) and value.dtype == kind
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return any(conforms(value, option) for option in arguments)
    if origin is Literal:
        return isinstance(value, str) and value in arguments
    if origin is tuple:
        return isinstance(value, tuple) and all(conforms(item, arguments[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(all(map(conforms, pair, arguments)) for pair in value.items())
    return annotation is Any or isinstance(value, _NUMBERS.get(annotation, annotation))


def typed(owner: Any, /, **annotations: Any) -> None:
    """Each named part is of its type, such as `Floats`, `float | None` or `tuple[str, ...]`."""
    for name, annotation in annotations.items():
        require(conforms(_part(owner, name), annotation), f"{name} has the wrong type")


def _part(owner: Any, name: str) -> Any:
    return owner[name] if isinstance(owner, Mapping) else getattr(owner, name)


def _rule(accepts: Callable[[Any], Any], wanted: str) -> Callable[..., None]:
    def check(owner: Any, /, **shapes: Shape) -> None:
        """Each named part of an object or of a state is None, or has its shape and only accepted values."""
        for name, shape in shapes.items():
            if (value := _part(owner, name)) is not None:
                require(np.shape(value) == shape, f"{name} has shape {np.shape(value)} and not {shape}")
                require(np.all(accepts(value)), f"{name} must be {wanted}")

    return check


shaped = _rule(lambda x: True, "")
finite = _rule(lambda x: abs(x) < np.inf, "finite")
positive = _rule(lambda x: (x > 0) & (x < np.inf), "positive and finite")
non_negative = _rule(lambda x: (x >= 0) & (x < np.inf), "finite and not negative")


def sums_to_one(name: str, totals: Any) -> None:
    require(np.all(abs(totals - 1) < _SUM_TOLERANCE), f"{name} do not sum to one")


def same_count(what: str, *counts: int) -> None:
    require(len(set(counts)) == 1, f"the parts disagree on the number of {what}")


def indices(owner: Any, name: str, stop: int) -> None:
    """The field is a list of positions below `stop`."""
    positions = _part(owner, name)
    require(positions.ndim == 1 and np.all((positions >= 0) & (positions < stop)), f"{name} are out of range")


def distinct(name: str, labels: Iterable[Any], count: int) -> None:
    labels = list(labels)
    require(len(labels) == len(set(labels)) == count, f"there should be {count} distinct {name}")


def level_table(schema: Any, numbers: Integers, categories: Integers, level_starts: Integers) -> None:
    """Positions of numbers and of categories in a schema, and where each category's levels begin."""
    for positions, categorical in ((numbers, False), (categories, True)):
        ascending = positions.ndim == 1 and np.all(np.diff(positions, prepend=-1, append=len(schema.columns)) > 0)
        require(ascending, "the positions of columns are out of range or of order")
        kinds = (schema.columns[position].kind == "category" for position in positions)
        require(all(kind == categorical for kind in kinds), "a number is taken for a category, or the reverse")
    sizes = [len(schema.columns[position].levels) for position in categories]
    require(np.array_equal(level_starts, np.cumsum([0, *sizes])), "level_starts do not match the columns' levels")


def covers(member: Any, width: int, n_levels: int) -> None:
    """A stack of mixtures is over this many coordinates and levels."""
    same_count("columns", member.means.shape[1], width)
    same_count("levels", 0 if member.level_shares is None else len(member.level_shares), n_levels)
