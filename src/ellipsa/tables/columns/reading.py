"""How one column of a table is read, and how new cells are written into it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Booleans, Floats
from ellipsa.tables.arrow import is_date, is_text, plain, text_array, to_arrow, to_numpy, value_type, with_cells
from ellipsa.tables.columns.dates import PLACEHOLDER_DAYS, DateSpelling, from_compact, from_days, to_compact, to_days
from ellipsa.tables.columns.labels import TRUTHS, UNSEEN, LevelIndex, means_missing
from ellipsa.tables.columns.numbers import NumberSpelling, read_plain
from ellipsa.tables.columns.times import SECONDS_PER_DAY, TimeSpelling, within_day
from ellipsa.tables.schema import Column, listing
from ellipsa.tables.states import state_codes, state_values

Role = Literal["number", "date", "category", "text", "identifier", "ignored", "weights", "target"]
Spelling = NumberSpelling | DateSpelling | TimeSpelling


@dataclass(frozen=True)
class Reading:
    """One column of the table as it came."""

    name: str
    role: Role
    column: Column | None = None
    """What its cells are encoded as. None for a column that is only carried along."""
    spelling: Spelling | None = None
    """For numbers, dates and times that are stored as text."""
    na: tuple[str, ...] = ()
    n_missing: int | None = None
    """None where the cells were not counted."""
    n_strays: int = 0
    """How many cells of a number or date column look like neither that, nor a state, nor a missing cell."""
    exact: bool = True
    """False where turning the text into numbers would lose something, as in 007."""
    remark: str = ""
    """What a user may want to check, such as "decimal comma", or why the column is only carried along."""
    compact: bool = False
    """Whether the cells are dates written as numbers, such as 20240131."""
    personal: bool = False
    """Whether the cells identify people."""
    n_unseen: int = 0
    """How many cells hold a label that the model lacks. `unseen` is the commonest of those."""
    unseen: str = ""
    note: str = ""
    """A sentence on a choice that the user may want to overrule."""

    def __str__(self) -> str:
        """Such as "category, 3 levels, 11 missing"."""
        column = self.column or Column(self.name)
        levels = len(column.levels)
        facts = (
            self.role,
            levels and f"{levels:,} {'ordered ' * column.ordered}level{'s' * (levels > 1)}",
            self.remark,
            column.states and f"or {listing(list(map(repr, column.states)))}",
            self.n_missing and f"{self.n_missing:,} missing",
            self.n_strays and f"{self.n_strays:,} unreadable",
        )
        return ", ".join(str(fact) for fact in facts if fact)

    @property
    def carried(self) -> bool:
        """Whether the column is text or an identifier, which repeats too little to be modelled."""
        return self.role in ("text", "identifier")

    @property
    def noun(self) -> str:
        """What one of its cells should be, for a message."""
        assert self.column is not None
        return "time of day" if self.column.time_of_day else self.column.kind

    def encode(self, cells: pa.Array | pa.ChunkedArray) -> tuple[Any, Booleans | None]:
        """The cells as numbers of any type, with NaN for missing cells, states and strays, and which are the strays."""
        assert self.column is not None
        if pa.types.is_floating(cells.type) and self.column.kind == "number":
            return self._without_na(to_numpy(cells)), None
        cells = plain(cells)
        if pa.types.is_null(cells.type):
            return np.full(len(cells), np.nan), None
        if self.column.kind == "category" or is_text(cells.type):
            if self.column.kind == "number" and (values := self._read_plain(cells)) is not None:
                return values, None
            distinct = cells.dictionary_encode()
            values, strays = self._encode_distinct(distinct.dictionary)
            rows = to_numpy(distinct.indices, -1)
            return np.append(values, np.nan)[rows], np.append(strays, False)[rows] if strays.any() else None
        if pa.types.is_temporal(cells.type):
            values = to_days(cells) * (1 if is_date(cells.type) else SECONDS_PER_DAY)
        else:
            native = pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type)
            values = self._without_na(to_numpy(cells if native else cells.cast(pa.float64())))
        return self._as_dates(values) if self.column.kind == "date" else (values, None)

    def spell(self, values: Floats) -> pa.Array:
        """Encoded values as text like the column's own cells, and null for a plain NaN."""
        assert self.column is not None
        values = np.asarray(values, np.float64)
        if self.spelling is not None:
            return self._write(values, pa.string(), trim=True)
        if self.column.kind == "category":
            levels = decode_levels(self.column, values).to_pylist()
            return text_array([None if level is None else str(level) for level in levels])
        if self.column.kind == "date" and not self.compact:
            timed = (np.nan_to_num(values) % 1).any() or self.column.zoned
            spelling = DateSpelling(example="1970-01-01" + " 00:00:00" * bool(timed) + "Z" * self.column.zoned)
            return spelling.spell(with_placeholders(self.column, values))
        if self.column.time_of_day:
            return TimeSpelling().spell(values)
        numbers = self._as_written(values)
        return text_array([f"{number:z.15g}" for number in numbers.tolist()], np.isnan(numbers))

    def fill(self, cells: pa.Array | pa.ChunkedArray, gaps: Booleans, values: Floats) -> pa.Array:
        """`cells`, with the encoded `values` written into its `gaps` in the column's own type and spelling."""
        return with_cells(cells, np.flatnonzero(gaps), self._write(values, value_type(cells.type)))

    def typed(self, cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        """A column of text as numbers, dates, or labels with nulls, unless that would lose a cell."""
        if self.column is None or not is_text(cells.type) or self.n_strays or not self.exact:
            return cells
        if self.spelling is None or isinstance(self.spelling, TimeSpelling) or self.n_unseen:
            values, strays = self.encode(cells)
            gaps = np.isnan(values) if strays is None else np.isnan(values) & ~strays
            return pc.if_else(to_arrow(gaps), pa.nulls(len(cells), cells.type), cells)
        values = self.read_text(plain(cells), self.spelling)[0]
        if isinstance(self.spelling, DateSpelling):
            return from_days(values, pa.timestamp("us") if ":" in self.spelling.example else pa.date32())
        return whole_numbers(values, pa.int64()) if self.spelling.decimals == 0 else to_arrow(values)

    def read_text(self, text: pa.Array, spelling: Spelling) -> tuple[Floats, Booleans | None]:
        """Numbers, seconds or days, before any is looked up as a level or a state, and the cells that are none."""
        if (values := self._read_plain(text)) is not None:
            return values, None
        known = ~means_missing(text, self.na)
        values = np.full(len(text), np.nan)
        values[known] = spelling.read(text.filter(to_arrow(known)))
        return values, known & np.isnan(values)

    def _without_na(self, numbers: Any) -> Any:
        """Typed numbers, with NaN for each that the user has named as missing, such as -999."""
        if not self.na:
            return numbers
        named = NumberSpelling().read(text_array(self.na))
        return np.where(np.isin(numbers, named.astype(np.result_type(numbers, np.float32))), np.nan, numbers)

    def _read_plain(self, text: pa.Array) -> Floats | None:
        plainly = isinstance(self.spelling, NumberSpelling) and not self.na
        return read_plain(text, self.spelling.decimal) if plainly else None  # type: ignore[union-attr]

    @cached_property
    def _index(self) -> LevelIndex:
        """Of the texts that the column may hold."""
        assert self.column is not None
        words = self.column.states if self.spelling else tuple(TRUTHS)
        return LevelIndex(self.column.levels if self.column.kind == "category" else words, self.na)

    def _encode_distinct(self, cells: pa.Array) -> tuple[Floats, Booleans]:
        assert self.column is not None
        unread = np.zeros(len(cells), bool)
        if self.spelling is not None and is_text(cells.type):
            values, failed = self.read_text(cells, self.spelling)
            unread = unread if failed is None else failed
            if self.column.kind != "category":
                if self.column.kind == "date":
                    values, impossible = self._as_dates(values)
                    unread = unread | impossible
                if self.column.states and unread.any():
                    states = np.maximum(self._index.positions(cells.filter(to_arrow(unread))), -1)
                    values[unread] = state_values(states)
                    unread[unread] = states < 0
                return values, unread
            cells = to_arrow(values)
        positions = self._index.positions(cells)
        return np.where(positions < 0, np.nan, positions), unread | (positions == UNSEEN)

    def _as_dates(self, values: Floats) -> tuple[Floats, Booleans]:
        """Days with placeholders as states, and the numbers that are no date."""
        assert self.column is not None
        days = from_compact(values) if self.compact else values
        for code, state in enumerate(self.column.states):
            if state in PLACEHOLDER_DAYS or (state == "0" and self.compact):
                held = values == 0 if state == "0" else np.floor(days) == PLACEHOLDER_DAYS[state]
                days = np.where(held, state_values(code), days)
        return days, np.isnan(days) & ~np.isnan(values) & (state_codes(days) < 0)

    def _as_written(self, values: Floats) -> Floats:
        """The numbers or days that stand in the cells, for which a placeholder is a date again."""
        assert self.column is not None
        values = with_placeholders(self.column, values)
        return to_compact(values) if self.compact else values

    def _write(self, encoded: Floats, kind: pa.DataType, trim: bool = False) -> pa.Array:
        assert self.column is not None
        if self.column.kind == "category":
            labels = decode_levels(self.column, encoded)
            if self.spelling is None:
                empty = pa.types.is_null(kind) or (pa.types.is_floating(kind) and is_text(labels.type))
                return labels if empty else labels.cast(kind)
            values = to_numpy(labels).astype(float)
        else:
            values = self._as_written(encoded)
        if self.spelling is not None:
            spelling = self.spelling
            text = spelling.spell(values, trim) if isinstance(spelling, NumberSpelling) else spelling.spell(values)
            if self.column.states:
                words = text_array([*self.column.states, None]).cast(text.type)
                text = pc.coalesce(text, words.take(to_arrow(state_codes(encoded) % len(words))))
            return text.cast(kind)
        if pa.types.is_boolean(kind) or is_text(kind):
            return to_arrow(values > 0.5).cast(kind)
        if pa.types.is_time(kind):
            values = np.where(np.isnan(values), np.nan, within_day(values))
        if pa.types.is_temporal(kind):
            return from_days(values / (1 if is_date(kind) else SECONDS_PER_DAY), kind)
        if pa.types.is_integer(kind):
            return whole_numbers(values, kind)
        return to_arrow(values) if pa.types.is_null(kind) else to_arrow(values).cast(kind, safe=False)


def with_placeholders(column: Column, values: Floats) -> Floats:
    """Encoded cells, with its day in place of each state that is a date."""
    if column.kind != "date" or not column.states:
        return values
    days = np.array([*(PLACEHOLDER_DAYS.get(state, np.nan) for state in column.states), np.nan])
    return np.where(np.isnan(values), days[np.minimum(state_codes(values), len(days) - 1)], values)


def decode_levels(column: Column, codes: Floats) -> pa.Array:
    """The level at each code, and null for NaN."""
    return _levels_of(column).take(whole_numbers(codes, pa.int64()))


@lru_cache(maxsize=256)
def _levels_of(column: Column) -> pa.Array:
    return LevelIndex(column.levels).levels


def whole_numbers(values: Floats, kind: pa.DataType) -> pa.Array:
    """The nearest integers of this type, and null for NaN."""
    limits = np.iinfo(f"{'u' if pa.types.is_unsigned_integer(kind) else 'i'}{kind.byte_width}")
    missing = np.isnan(values)
    nearest = np.clip(np.rint(np.where(missing, 0, values)), limits.min, np.nextafter(limits.max + 1.0, 0))
    return to_arrow(nearest.astype(limits.dtype), missing)
