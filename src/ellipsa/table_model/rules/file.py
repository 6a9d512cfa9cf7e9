"""Reads a rules file, and adds accepted values to one. A mistake in the file names its line."""

import contextlib
import datetime
import math
import os
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from ellipsa.errors import EllipsaError
from ellipsa.table_model.rules.cells import comparable
from ellipsa.table_model.rules.conditions import constant_of, parse_condition, require_pattern
from ellipsa.table_model.rules.rule import Holds, Lookup, Matches, OfKind, OneOf, Place, Required, Rule, Unique, Within
from ellipsa.table_model.rules.ruleset import HASHED, Rules, hashed
from ellipsa.table_model.rules.source import RulesText
from ellipsa.tables.arrow import text_array
from ellipsa.tables.atomic import atomic_file
from ellipsa.tables.file import PathLike
from ellipsa.tables.schema import listing

_KINDS = {"number": "a number", "integer": "a whole number", "date": "a date", "text": ""}
_VALUE = (str, int, float, datetime.date)
_FORMS: dict[Any, str] = {
    dict: "a section, under a heading in brackets",
    list: "a list",
    str: "text in quotes",
    bool: "true or false",
    _VALUE: "a number, a date or text in quotes",
    (int, float): "a number",
}
_FILE = {"columns": dict, "conditions": list, "lookups": list, "unique": list, "accepted": dict}
_SHARED = {"mostly": (int, float)}
_COLUMN = {"kind": str, "required": bool, "unique": bool, "min": _VALUE, "max": _VALUE, "labels": list, "pattern": str}
_LAST_MOMENT = 1 - 1e-3 / 86_400


def read_rules(path: "PathLike | Rules") -> Rules:
    """The rules in a TOML file. `Rules` pass through."""
    return path if isinstance(path, Rules) else parse_rules(RulesText.read(path))


def parse_rules(text: RulesText) -> Rules:
    return _RuleReader(text).rules()


def accept(path: PathLike, cells: Iterable[tuple[str, Any]], personal: Collection[str] = ()) -> None:
    """List (column, value) pairs as right in a rules file, which need not exist. Its comments stay.

    The values of `personal` columns are listed as hashes.
    """
    text = with_accepted(path, cells, personal)
    with atomic_file(path) as file:
        file.write(text.encode())


def with_accepted(path: PathLike, cells: Iterable[tuple[str, Any]], personal: Collection[str] = ()) -> str:
    """The text that `accept` writes."""
    import tomlkit

    known = read_rules(path) if os.path.exists(os.path.expanduser(path)) else Rules((), {}, RulesText(str(path), ""))
    listed = {(name, value) for name, values in known.accepted.items() for value in values}
    document = tomlkit.parse(known.source.text)
    for name, cell in cells:
        (text,) = _texts(["" if cell is None else cell])
        value = hashed(text) if name in personal and text else text
        if (name, value) not in listed:
            listed.add((name, value))
            document.setdefault("accepted", tomlkit.table()).setdefault(name, tomlkit.array()).append(value)
    return document.as_string()


class _RuleReader:
    def __init__(self, source: RulesText) -> None:
        self.source = source

    def rules(self) -> Rules:
        document = self._section((), self.source.document(), _FILE)
        rules = [rule for name, each in document.get("columns", {}).items() for rule in self._column(name, each)]
        for key, read in (("conditions", self._condition), ("lookups", self._lookup), ("unique", self._unique)):
            rules += [read((key, index), each) for index, each in enumerate(document.get(key, ()))]
        accepted = {name: self._values(("accepted", name), each) for name, each in document.get("accepted", {}).items()}
        for name, values in accepted.items():
            if any(value.startswith(HASHED) and not re.fullmatch(f"{HASHED}[0-9a-f]{{16}}", value) for value in values):
                raise self.source.error(("accepted", name), "A hash is incomplete. Delete it")
        return Rules(tuple(rules), accepted, self.source)

    def _column(self, name: str, given: Any) -> Iterator[Rule]:
        place = ("columns", name)
        given = self._section(place, given, _COLUMN | _SHARED)

        def rule(key: str, demand: str) -> tuple[tuple[str], str, Place, float]:
            return (name,), f"{name} must {demand}", (*place, key), given.get("mostly", 1.0)

        if (kind := given.get("kind", "text")) not in _KINDS:
            raise self.source.error((*place, "kind"), f"kind is {kind!r}; choose one of {listing(list(_KINDS))}")
        if kind != "text":
            yield OfKind(*rule("kind", f"be {_KINDS[kind]}"), kind)
        labels = self._values((*place, "labels"), given.get("labels", []))
        if given.get("required"):
            yield Required(*rule("required", "be filled in"), labels)
        if given.get("unique"):
            yield Unique(*rule("unique", "not repeat"))
        low, high = (self._bound((*place, key), given.get(key)) for key in ("min", "max"))
        if low is not None:
            yield Within(*rule("min", f"be at least {given['min']}"), low=low)
        if high is not None:
            if low is not None and low > high:
                raise self.source.error((*place, "max"), "max is below min")
            whole_day = re.fullmatch(r"\d{4}-\d\d-\d\d", str(given["max"])) is not None
            yield Within(*rule("max", f"be at most {given['max']}"), high=high + _LAST_MOMENT * whole_day)
        if "labels" in given:
            yield OneOf(*rule("labels", f"be one of {listing(labels, 6)}"), labels)
        if "pattern" in given:
            with self._at((*place, "pattern")):
                require_pattern(given["pattern"])
            yield Matches(*rule("pattern", f"match {given['pattern']}"), given["pattern"])

    def _condition(self, place: Place, given: Any) -> Rule:
        if not isinstance(given, str):
            given = self._section(place, given, {"holds": str} | _SHARED, ["holds"])
            place = (*place, "holds")
        text, mostly = (given, 1.0) if isinstance(given, str) else (given["holds"], given.get("mostly", 1.0))
        with self._at(place):
            condition = parse_condition(text)
        return Holds(condition.names, " ".join(text.split()), place, mostly, condition)

    def _lookup(self, place: Place, given: Any) -> Rule:
        forms = {"key": str, "column": str, "values": dict}
        given = self._section(place, given, forms | _SHARED, forms)
        key, name, listed = given["key"], given["column"], given["values"]
        values = dict(zip(_texts(listed), self._values((*place, "values"), list(listed.values())), strict=True))
        return Lookup((name, key), f"{name} must be as listed for its {key}", place, given.get("mostly", 1.0), values)

    def _unique(self, place: Place, given: Any) -> Rule:
        given = self._section(place, given, {"columns": list} | _SHARED, ["columns"])
        if not (names := tuple(map(str, given["columns"]))):
            raise self.source.error((*place, "columns"), "List at least one column")
        return Unique(names, f"no two rows may share {' and '.join(names)}", place, given.get("mostly", 1.0))

    def _section(self, place: Place, given: Any, forms: dict[str, Any], needed: Iterable[str] = ()) -> dict[str, Any]:
        self._require(place, given, dict)
        for key, value in given.items():
            if key not in forms:
                raise self.source.error((*place, key), f"{key!r} means nothing here. Use {listing(list(forms))}")
            self._require((*place, key), value, forms[key])
        for key in needed:
            if key not in given:
                raise self.source.error(place, f"This rule lacks its {key}")
        if not 0 <= given.get("mostly", 1) <= 1:
            raise self.source.error((*place, "mostly"), "mostly is a share of rows, from 0 to 1")
        return given

    def _values(self, place: Place, given: Any) -> tuple[str, ...]:
        self._require(place, given, list)
        if not all(isinstance(value, _VALUE) for value in given):
            raise self.source.error(place, f"Each value must be {_FORMS[_VALUE]}")
        return _texts(given)

    def _bound(self, place: Place, given: Any) -> float | None:
        if given is None or (type(given) in (int, float) and not math.isnan(given)):
            return given
        with self._at(place):
            return constant_of(str(given))

    def _require(self, place: Place, value: Any, form: Any) -> None:
        if not isinstance(value, form):
            key = next(key for key in reversed(place) if isinstance(key, str))
            many = key in ("conditions", "lookups", "unique") and len(place) < 3
            wanted = f"written with [[{key}]] above each rule" if many else _FORMS[form]
            raise self.source.error(place, f"{key} must be {wanted}")

    @contextlib.contextmanager
    def _at(self, place: Place) -> Iterator[None]:
        try:
            yield
        except EllipsaError as error:
            raise self.source.error(place, str(error)) from None


def _texts(values: Iterable[Any]) -> tuple[str, ...]:
    return tuple(comparable(text_array(list(map(str, values)))).to_pylist())
