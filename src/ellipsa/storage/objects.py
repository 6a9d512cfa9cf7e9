"""Between an object and a flat list of records, in which each object comes after those that it refers to."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ellipsa.errors import EllipsaError
from ellipsa.storage import catalogue, scalars
from ellipsa.storage.archive import ARRAY_TYPES
from ellipsa.storage.checks import InconsistentError, conforms, require
from ellipsa.storage.versions import Records
from ellipsa.values import Frozen


def flatten(root: Frozen) -> tuple[Records, dict[str, Any]]:
    """The records, with the root last, and the arrays by name. What is shared is written once."""
    flattener = _Flattener()
    flattener.encode(root)
    return flattener.records, flattener.arrays


def rebuild(records: Records, arrays: Mapping[str, Any]) -> Frozen:
    """The last record's object. Each object is checked before any other can use it."""
    require(isinstance(records, list) and records, "it lists no object")
    built: list[Frozen] = []
    for record in records:
        name = record["kind"]
        require(name in catalogue.KINDS, f"it holds a {name!r:.60}, which is not a kind of object that ellipsa saves")
        cls = catalogue.KINDS[name].cls
        wrong = record["fields"].keys() ^ {field.name for field in dataclasses.fields(cls)}
        require(not wrong, f"{name} lacks, or should not have, the fields {sorted(wrong)!r:.120}")
        instance = object.__new__(cls)
        instance._set(**{field: _decode(value, built, arrays) for field, value in record["fields"].items()})
        _check(name, instance)
        built.append(instance)
    return built[-1]


class _Flattener:
    def __init__(self) -> None:
        self.records: Records = []
        self.arrays: dict[str, Any] = {}
        self._references: dict[int, Any] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, Frozen | np.ndarray):
            if id(value) not in self._references:
                self._references[id(value)] = self._object(value) if isinstance(value, Frozen) else self._array(value)
            return self._references[id(value)]
        if not isinstance(value, np.generic) and _is_json(value):
            return value
        if isinstance(value, tuple):
            return [self.encode(item) for item in value]
        if isinstance(value, dict):
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        tag = scalars.tag_of(value)
        return {tag: self.encode(scalars.SCALARS[tag].parts(value))}

    def _object(self, instance: Frozen) -> Any:
        name = catalogue.name_of(type(instance))
        fields = {field: self.encode(value) for field, value in instance.__getstate__().items()}
        _check(name, instance)
        self.records.append({"kind": name, "fields": fields})
        return {"object": len(self.records) - 1}

    def _array(self, array: Any) -> Any:
        require(array.dtype in ARRAY_TYPES, f"it holds an array of {array.dtype}")
        name = f"array_{len(self.arrays)}"
        self.arrays[name] = array
        return {"array": name}


def _is_json(value: Any) -> bool:
    return value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))


def _decode(value: Any, built: list[Frozen], arrays: Mapping[str, Any]) -> Any:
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


def _check(name: str, instance: Any) -> None:
    try:
        for field in dataclasses.fields(instance):
            require(conforms(getattr(instance, field.name), field.type), f"{field.name} has the wrong type")
        with np.errstate(all="ignore"):
            catalogue.KINDS[name].check(instance)
    except (InconsistentError, EllipsaError) as error:
        raise InconsistentError(f"in its {name}, {str(error).rstrip('.')}") from error
