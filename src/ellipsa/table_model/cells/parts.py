"""The base of everything that a model of cells saves."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self, dataclass_transform, get_args, get_origin

import numpy as np

from ellipsa.consistency import conforms, require


@dataclass_transform(eq_default=False, frozen_default=True)
class Part:
    """A frozen dataclass that lists its saved state.

    `SAVED` is the file format. It gives each entry's type, and for an array a letter per axis: axes with the same
    letter have the same length, and a digit is a length.
    """

    SAVED: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(cls, frozen=True, eq=False, repr=False)  # type: ignore[call-overload]

    def state(self) -> dict[str, Any]:
        return {name: _stored(getattr(self, name)) for name in self.SAVED}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        require(state.keys() == cls.SAVED.keys(), f"a {cls.__name__} has the wrong entries")
        lengths: dict[str, int] = {}
        part = cls(**{name: _restored(name, state[name], form, lengths) for name, form in cls.SAVED.items()})
        part.check()
        return part

    def check(self) -> None:
        """What types and shapes leave to be checked in a file."""


def _stored(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_stored, value))
    return value.state() if isinstance(value, Part) else value


def _restored(name: str, value: Any, form: Any, lengths: dict[str, int]) -> Any:
    if isinstance(form, tuple):
        kind, axes = form
        require(conforms(value, kind) and value.ndim == len(axes), f"{name} has the wrong type")
        wanted = [
            int(axis) if axis.isdigit() else lengths.setdefault(axis, n)
            for axis, n in zip(axes, value.shape, strict=True)
        ]
        require(list(value.shape) == wanted and np.isfinite(value).all(), f"{name} has the wrong shape or values")
        return np.ascontiguousarray(value)
    if get_origin(form) is tuple:
        require(isinstance(value, tuple), f"{name} has the wrong type")
        return tuple(_restored(name, item, get_args(form)[0], lengths) for item in value)
    if isinstance(form, type) and issubclass(form, Part):
        require(isinstance(value, dict), f"{name} has the wrong type")
        return form.from_state(value)
    require(conforms(value, form), f"{name} has the wrong type")
    return value
