"""The cells of a table by column name, as text, numbers or hashes, whatever types they came in."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.kernels.cpu.hashing import scrambled
from ellipsa.tables.arrow import holds, is_date, is_text, plain, text_array, to_arrow, to_numpy
from ellipsa.tables.columns.dates import DateSpelling
from ellipsa.tables.columns.labels import MISSING_LABELS, MISSING_NUMBERS
from ellipsa.tables.columns.numbers import NumberSpelling
from ellipsa.tables.columns.reading import Reading, Spelling
from ellipsa.tables.columns.times import TimeSpelling
from ellipsa.tables.hashes import text_hash
from ellipsa.tables.schema import Column
from ellipsa.tables.states import state_codes

Function = TypeVar("Function", bound=Callable[..., Any])


def remembered(function: Function) -> Function:
    """For a function of some `Cells`, whose results last as long as they do."""

    @functools.wraps(function)
    def call(cells: "Cells", *arguments: Any) -> Any:
        if (key := (function, *arguments)) not in cells.known:
            cells.known[key] = function(cells, *arguments)
        return cells.known[key]

    return cast(Function, call)


class Cells:
    """A table, with the readings that are known of its columns."""

    def __init__(self, table: pa.Table, readings: Mapping[str, Reading]) -> None:
        self.table, self.readings = table, readings
        self.known: dict[Any, Any] = {}

    def __len__(self) -> int:
        return len(self.table)

    def kind(self, name: str) -> str:
        """Number, date or text."""
        reading = self.readings.get(name)
        return reading.column.kind if reading and reading.column and reading.column.kind != "category" else "text"

    def written(self, name: str) -> pa.Array:
        cells = plain(self.table[name])
        if pa.types.is_floating(cells.type):
            cells = to_arrow(to_numpy(cells))
        try:
            return cells if is_text(cells.type) else cells.cast(pa.string())
        except pa.ArrowException:  # lists, records and bytes
            return text_array([None if cell is None else str(cell) for cell in cells.to_pylist()])

    @remembered
    def text(self, name: str, labels: tuple[str, ...] = ()) -> pa.Array:
        """The cells as `comparable` text, with null for a gap. None of `labels` means a gap."""
        distinct = self.written(name).dictionary_encode()
        reading = self.readings.get(name) or Reading(name, "ignored")
        levels = (level for level in (reading.column.levels if reading.column else ()) if isinstance(level, str))
        words = {*(MISSING_LABELS if self.kind(name) == "text" else MISSING_NUMBERS), *map(str.lower, reading.na)}
        words -= {label.lower() for label in (*labels, *levels)}
        texts = comparable(distinct.dictionary)
        gaps = among(pc.utf8_lower(pc.utf8_trim_whitespace(texts)), words)
        return texts.take(to_arrow(np.arange(len(texts)), gaps)).take(distinct.indices)

    @remembered
    def numbers(self, name: str, kind: str | None = None) -> Floats:
        """The cells as numbers or days, with NaN for a gap and for a cell of another kind."""
        kind = kind or self.kind(name)
        if kind == "text":
            numbers = self.numbers(name, "number")
            return np.where(np.isnan(numbers), self.numbers(name, "date"), numbers)
        cells = plain(self.table[name])
        reading = self.readings[name] if kind == self.kind(name) else Reading(name, "ignored")
        column = reading.column or Column(name, "date" if kind == "date" else "number")
        compact = column.compact and not is_date(cells.type)
        typed = is_date(cells.type) if kind == "date" and not compact else _is_quantity(cells.type)
        spelling = None if typed else reading.spelling or spelling_type(column)()
        reading = Reading(name, column.kind, column, spelling, reading.na, compact=compact)
        values = np.asarray(reading.encode(cells if typed else self.written(name))[0], np.float64)
        return np.where(np.isinf(values), np.nan, values)

    @remembered
    def gaps(self, name: str) -> Booleans:
        """Where a cell is missing, or holds one of its column's states, such as 9999-12-31."""
        if self.kind(name) == "text":
            return ~present(self.text(name))
        gaps = np.isnan(values := self.numbers(name))
        if gaps.any():
            gaps[gaps] = ~present(Cells(self.table.select([name]).filter(to_arrow(gaps)), self.readings).text(name))
            gaps |= state_codes(values) >= 0
        return gaps

    @remembered
    def hashes(self, name: str) -> Integers:
        """The same for the same value, in any file and on any machine."""
        return text_hashes(self.text(name)) if self.kind(name) == "text" else number_hashes(self.numbers(name))


def spelling_type(column: Column) -> type[Spelling]:
    dated = column.kind == "date" and not column.compact
    return DateSpelling if dated else TimeSpelling if column.time_of_day else NumberSpelling


def _is_quantity(kind: pa.DataType) -> bool:
    return any(getattr(pa.types, f"is_{test}")(kind) for test in ("floating", "integer", "decimal", "duration", "time"))


def comparable(text: pa.Array) -> pa.Array:
    """Without what only tells of the program that wrote it: 17850.0 is 17850, and True is true."""
    text = pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")
    return pc.if_else(to_arrow(among(text, ("True", "False", "TRUE", "FALSE"))), pc.utf8_lower(text), text)


def among(text: pa.Array, words: Iterable[str]) -> Booleans:
    return holds(pc.is_in(text, text_array(list(words)).cast(text.type)))


def present(text: pa.Array) -> Booleans:
    return holds(text.is_valid())


def matching(text: pa.Array, pattern: str) -> Booleans:
    """Where the whole cell matches. Arrow's RE2 takes linear time, so no pattern can hang a run."""
    return holds(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def label_hashes(labels: Iterable[str]) -> Integers:
    return np.frombuffer(b"".join(map(text_hash, labels)), "<i8")


def text_hashes(text: pa.Array) -> Integers:
    """Zero for null."""
    distinct = text.dictionary_encode()
    hashes = np.append(label_hashes(distinct.dictionary.to_pylist()), 0)
    return hashes[to_numpy(distinct.indices, -1)]


def number_hashes(values: Floats) -> Integers:
    return scrambled(np.where(np.isnan(values), np.inf, values + 0.0).view(np.int64))


def joint_hashes(columns: Iterable[Integers], n: int) -> Integers:
    joint = np.zeros(n, np.int64)
    for hashes in columns:
        joint = scrambled(joint + hashes)
    return joint
