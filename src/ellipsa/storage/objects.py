"""Between an object and a flat list of records, in which each object comes after those that it refers to."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ellipsa.consistency import InconsistentError, require
from ellipsa.errors import EllipsaError
from ellipsa.storage import catalogue, scalars, versions
from ellipsa.storage.archive import ARRAY_TYPES
from ellipsa.storage.kinds import State, Step
from ellipsa.storage.versions import Records
from ellipsa.values import Frozen


def flatten(root: Frozen) -> tuple[Records, dict[str, Any]]:
    """The records, with the root last, and the arrays by name. What is shared is written once."""
    flattener = _Flattener()
    flattener.encode(root)
    return flattener.records, flattener.arrays


def rebuild(records: Records, arrays: Mapping[str, Any], version: int) -> Frozen:
    """The last record's object. Each object is brought up to date, and checked, before any other can use it."""
    require(isinstance(records, list) and records, "it lists no object")
    built: list[Any] = []
    for record in records:
        name = record["kind"]
        steps = catalogue.steps_for(name, range(version, versions.VERSION))
        known = steps or name in catalogue.KINDS
        require(known, f"it holds a {name!r:.60}, which is not a kind of object that ellipsa saves")
        state = {field: _decode(value, built, arrays) for field, value in record["fields"].items()}
        built.append(_build(name, state, steps))
    require(isinstance(built[-1], Frozen), "it holds only a part of a model")
    return built[-1]


def _build(name: str, state: State, steps: list[Step]) -> Any:
    try:
        with np.errstate(all="ignore"):
            for step in steps:
                state = step(state)
                if not isinstance(state, dict):
                    return state
            return catalogue.KINDS[name].build(state)
    except (InconsistentError, EllipsaError) as error:
        raise InconsistentError(f"in its {name}, {str(error).rstrip('.')}") from error


class _Flattener:
    def __init__(self) -> None:
        self.records: Records = []
        self.arrays: dict[str, Any] = {}
        # A state's arrays may be temporary, so each is kept beside its reference, lest its id be used again.
        self._references: dict[int, tuple[Any, Any]] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, Frozen | np.ndarray) or hasattr(value, "from_state"):
            if id(value) not in self._references:
                reference = self._array(value) if isinstance(value, np.ndarray) else self._object(value)
                self._references[id(value)] = reference, value
            return self._references[id(value)][0]
        if not isinstance(value, np.generic) and _is_json(value):
            return value
        if isinstance(value, tuple):
            return [self.encode(item) for item in value]
        if isinstance(value, dict):
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        tag = scalars.tag_of(value)
        return {tag: self.encode(scalars.SCALARS[tag].parts(value))}

    def _object(self, instance: Any) -> Any:
        name = catalogue.name_of(type(instance))
        fields = {field: self.encode(value) for field, value in catalogue.KINDS[name].state_of(instance).items()}
        self.records.append({"kind": name, "fields": fields})
        return {"object": len(self.records) - 1}

    def _array(self, array: Any) -> Any:
        require(array.dtype in ARRAY_TYPES, f"it holds an array of {array.dtype}")
        name = f"array_{len(self.arrays)}"
        self.arrays[name] = array
        return {"array": name}


def _is_json(value: Any) -> bool:
    return value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))


def _decode(value: Any, built: list[Any], arrays: Mapping[str, Any]) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, built, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "object":
        require(type(content) is int and 0 <= content < len(built), "an object refers to one that is not there")
        return built[content]
    if tag == "array":
        require(content in arrays, f"the array {content!r:.60} is not there")
        return arrays[content]
    require(isinstance(content, list) and (tag == "dict" or tag in scalars.SCALARS), f"{tag!r:.60} is not a known type")
    parts = _decode(content, built, arrays)
    return dict(parts) if tag == "dict" else scalars.SCALARS[tag].build(*parts)
