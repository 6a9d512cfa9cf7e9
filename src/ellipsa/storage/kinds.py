"""How an area of the package lists what it saves, and how it reads what earlier formats saved."""

import dataclasses
import importlib
import types
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from ellipsa.consistency import require, typed

State: TypeAlias = dict[str, Any]
# A step takes a kind's state in one format, with the objects in it already built. It returns the state in the next
# format, or else a finished object, which takes the record's place.
Step: TypeAlias = Callable[[State], Any]
# By the format that is read, and then by the kind's name in that format. A kind that did not change has no step.
Migrations: TypeAlias = dict[int, dict[str, Step]]


class Kind(NamedTuple):
    """A class that is saved as its `state()` and rebuilt by its `from_state`, which checks what it is given.

    A plain value, such as a distribution whose fields are its parameters, has neither: its fields are its state.
    """

    path: str
    """The class, within the package. It is imported only when a file holds one."""
    check: Callable[[Any], None] | None = None
    """What else must hold of the rebuilt object."""
    hide: Callable[[Any], Any] | None = None
    """Gives the object that is saved in its place, without what no file may show."""

    @property
    def cls(self) -> Any:
        module, _, name = self.path.rpartition(".")
        return getattr(importlib.import_module(f"ellipsa.{module}"), name)

    def state_of(self, instance: Any) -> State:
        instance = self.hide(instance) if self.hide else instance
        return instance.state() if hasattr(instance, "from_state") else instance.__getstate__()

    def build(self, state: State) -> Any:
        instance = getattr(self.cls, "from_state", self._from_fields)(state)
        if self.check:
            self.check(instance)
        return instance

    def _from_fields(self, state: State) -> Any:
        fields = {field.name: field.type for field in dataclasses.fields(self.cls)}
        wrong = state.keys() ^ fields.keys()
        require(not wrong, f"the fields {sorted(wrong)!r:.120} are missing or unknown")
        typed(state, **fields)
        instance = object.__new__(self.cls)
        instance._set(**state)
        return instance


def adding(**parts: Any) -> Step:
    """The step for a kind that gained parts, with the values that keep an older file's answers."""
    return lambda state: {**state, **parts}


def retired(state: State) -> Any:
    """The step for a kind that no longer exists. Its owner's step gets its parts as attributes, unchecked."""
    return types.SimpleNamespace(**state)
