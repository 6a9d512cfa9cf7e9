"""Conditions such as `if payment = "cash" then tip = 0`. They are parsed into a tree, and never run as code."""

import ast
import keyword
import operator
import re
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Booleans, Floats
from ellipsa.errors import EllipsaError
from ellipsa.table_model.rules.cells import Cells, among, comparable, matching, present
from ellipsa.tables.arrow import holds, text_array, to_numpy

_TOKEN = re.compile(r"""`((?:[^`]|``)*)`|("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|([^\W\d]\w*)|[<>=!]=|=|\d[\w.]*""")
_WORDS = ("and", "or", "not", "in", "if", "then", "true", "false")
_ARITHMETIC: dict[type, Any] = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide}
_ARITHMETIC |= {ast.Mod: np.mod, ast.Pow: np.power}
_ORDERS: dict[type, Any] = {ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le}
_ORDERS |= {ast.Gt: operator.gt, ast.GtE: operator.ge}
_FUNCTIONS: dict[str, Any] = {"abs": np.abs, "round": np.round, "min": np.minimum, "max": np.maximum}
# Relative to the largest term: 0.1 + 0.2 is 0.3, whatever binary fractions make of it.
_ROUNDING = 64 * np.finfo(float).eps
# Truth is 1 or 0, and a half where a gap leaves it open, so that "and" is the minimum and "or" the maximum.
_OPEN = 0.5


@dataclass(frozen=True)
class Condition:
    text: str
    tree: ast.expr
    names: tuple[str, ...]
    """The columns in it, beginning with those after `then`."""

    def verdicts(self, cells: Cells) -> tuple[Booleans, Booleans]:
        """The rows that keep the condition, and those that break it. A gap may leave a row in neither."""
        with np.errstate(all="ignore"):
            truth = np.broadcast_to(_Evaluator(cells, self.names).truth(self.tree), len(cells))
        return truth == 1, truth == 0


def parse_condition(text: str) -> Condition:
    names: list[str] = []
    n_in_premise = 0

    def translate(token: re.Match[str]) -> str:
        nonlocal n_in_premise
        quoted, string, word = token.groups()
        if string:
            return repr(re.sub(r"""\\(["'])""", r"\1", string[1:-1]))
        if word in _WORDS:
            n_in_premise = len(names) if word == "then" else n_in_premise
            return {"if": "not (", "then": ") or (", "true": "'true'", "false": "'false'"}.get(word, word)
        if quoted is None and (word is None or text[token.end() :].lstrip().startswith("(")):
            return "==" if token[0] == "=" else token[0]
        names.append(word or quoted.replace("``", "`"))
        return f" _{len(names) - 1} "

    source = _TOKEN.sub(translate, text) + ")" * bool(re.match(r"\s*if\b", text))
    try:
        tree = ast.parse(f"({source})", mode="eval").body
        if "#" in _TOKEN.sub("", text) or not names:
            raise SyntaxError
        ordered = tuple(dict.fromkeys([*names[n_in_premise:], *names]))
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and re.fullmatch(r"_\d+", node.id):
                node.id = f"_{ordered.index(names[int(node.id[1:])])}"
        condition = Condition(text, tree, ordered)
        # Every part is evaluated whatever the cells hold, so one row of gaps shows any that is not allowed.
        condition.verdicts(Cells(pa.table(dict.fromkeys(ordered, text_array([None]))), {}))
    except EllipsaError:
        raise
    except (SyntaxError, ValueError, IndexError, OverflowError, RecursionError, MemoryError):
        raise EllipsaError(
            f"The condition {text[:200]!r} cannot be read. Write it like total = price * quantity, with text in "
            "quotes, and `backticks` around a name that has spaces or signs"
        ) from None
    return condition


def quoted_name(name: str) -> str:
    """A column's name as a condition spells it."""
    simple = re.fullmatch(r"[^\W\d]\w*", name) and name not in _WORDS and not keyword.iskeyword(name)
    return name if simple else f"`{name.replace('`', '``')}`"


def require_pattern(pattern: str) -> None:
    try:
        matching(text_array([""]), pattern)
    except pa.ArrowInvalid as error:
        raise EllipsaError(f"The pattern {pattern!r} cannot be read. {error}") from None


class _Number(NamedTuple):
    values: Any
    size: Any
    """The largest term that went into each value, which bounds its rounding error."""


@dataclass(frozen=True)
class _Evaluator:
    cells: Cells
    names: tuple[str, ...]

    def truth(self, node: ast.expr) -> Floats:
        match node:
            case ast.BoolOp(op, parts):
                return reduce(np.minimum if isinstance(op, ast.And) else np.maximum, map(self.truth, parts))
            case ast.UnaryOp(ast.Not(), part):
                return 1 - self.truth(part)
            case ast.Compare(first, ops, rest):
                return reduce(np.minimum, map(self._compare, [first, *rest], ops, rest))
            case ast.Call(ast.Name("missing" | "present" as function), [part], []):
                return 1.0 * (present(self._text(part)) == (function == "present"))
            case ast.Call(ast.Name("matches"), [part, ast.Constant(str(pattern))], []):
                require_pattern(pattern)
                return np.where(present(text := self._text(part)), matching(text, pattern), _OPEN)
        self._number(node)
        raise EllipsaError("A condition must compare something, as in price > 0")

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Floats:
        if isinstance(op, ast.In | ast.NotIn) and isinstance(right, ast.List | ast.Tuple) and right.elts:
            found = reduce(np.maximum, (self._compare(left, ast.Eq(), each) for each in right.elts))
            return found if isinstance(op, ast.In) else 1 - found
        if type(op) not in _ORDERS:
            raise EllipsaError('Compare with =, !=, <, <=, > or >=, or with a list, as in size in ["S", "M"]')
        if isinstance(op, ast.Eq | ast.NotEq) and self._is_text(left) and self._is_text(right):
            same = self._same_text(*sorted((left, right), key=lambda side: isinstance(side, ast.Constant)))
            return same if isinstance(op, ast.Eq) else 1 - same
        a, b = self._number(left), self._number(right)
        gap = a.values - b.values
        gap = np.where(np.abs(gap) <= _ROUNDING * np.maximum(a.size, b.size), 0, gap)
        return np.where(np.isfinite(a.values + b.values), _ORDERS[type(op)](gap, 0), _OPEN)

    def _is_text(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Name):
            return self.cells.kind(self._name(node)) == "text"
        return isinstance(node, ast.Constant) and isinstance(node.value, str)

    def _same_text(self, column: ast.expr, other: ast.expr) -> Floats:
        if isinstance(other, ast.Constant):
            label = tuple(comparable(text_array([str(other.value)])).to_pylist())
            text = self.cells.text(self._name(column), label)
            return np.where(present(text), among(text, label), _OPEN)
        same = pc.equal(text := self._text(column), self._text(other).cast(text.type))
        return np.where(present(same), holds(same), _OPEN)

    def _number(self, node: ast.expr) -> _Number:
        terms: list[_Number] = []
        values: Any
        match node:
            case ast.Name():
                values = self.cells.numbers(self._name(node))
            case ast.Constant(int(constant) | float(constant)):
                values = np.float64(constant)
            case ast.Constant(str(text)):
                values = constant_of(text)
            case ast.UnaryOp(ast.USub(), part):
                values = -self._number(part).values
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                terms = [self._number(left), self._number(right)]
                values = _ARITHMETIC[type(op)](terms[0].values, terms[1].values)
                terms *= isinstance(op, ast.Add | ast.Sub | ast.Mod)
            case ast.Call(ast.Name("len"), [part], []):
                values = to_numpy(pc.utf8_length(self._text(part))).astype(np.float64)
            case ast.Call(ast.Name("round"), [part, ast.Constant(int(decimals))], []):
                values = np.round(self._number(part).values, decimals)
            case ast.Call(ast.Name("abs" | "round" as function), [part], []):
                terms = [self._number(part)]
                values = _FUNCTIONS[function](terms[0].values)
            case ast.Call(ast.Name("min" | "max" as function), [_, _, *_] as parts, []):
                terms = list(map(self._number, parts))
                values = reduce(_FUNCTIONS[function], (term.values for term in terms))
            case _:
                raise EllipsaError(
                    "A condition may hold only columns, numbers, quoted text, comparisons, + - * / % **, and, or, not, "
                    "if and then, and the functions abs, round, min, max, len, missing, present and matches"
                )
        return _Number(values, reduce(np.maximum, (term.size for term in terms), np.abs(values)))

    def _text(self, node: ast.expr) -> pa.Array:
        return self.cells.text(self._name(node))

    def _name(self, node: ast.expr) -> str:
        if not isinstance(node, ast.Name):
            raise EllipsaError("The name of a column is needed here, as in missing(price). Names take no quotes")
        return self.names[int(node.id[1:])]


def constant_of(text: str) -> float:
    """A number or a date, from its text."""
    value = Cells(pa.table({"": text_array([text])}), {}).numbers("")[0]
    if np.isnan(value):
        raise EllipsaError(f"{text!r} is neither a number nor a date such as 2024-01-31")
    return float(value)
