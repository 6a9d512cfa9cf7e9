"""How one column of a table is read, and how new cells are written into it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Booleans, Floats
from ellipsa.tables.arrow import is_date, is_text, plain, text_array, to_arrow, to_numpy, value_type
from ellipsa.tables.columns.dates import DateSpelling, from_days, to_days
from ellipsa.tables.columns.labels import MISSING_LABELS, TRUTHS, label_key, means_missing
from ellipsa.tables.columns.numbers import NumberSpelling, read_plain
from ellipsa.tables.schema import Column

Role = Literal["number", "date", "category", "label", "ignored", "weights", "target"]
_STRAY = -1.0
_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class Reading:
    """One column of the table as it came."""

    name: str
    role: Role
    column: Column | None = None
    """What its cells are encoded as. None for a column that is only carried along."""
    spelling: NumberSpelling | DateSpelling | None = None
    """For numbers and dates that are stored as text."""
    na: tuple[str, ...] = ()
    n_missing: int | None = None
    """None where the cells were not counted."""
    n_strays: int = 0
    """How many cells of a number or date column look like neither that nor a missing cell."""
    exact: bool = True
    """False where turning the text into numbers would lose something, as in 007."""
    remark: str = ""
    """What a user may want to check, such as "decimal comma", or why the column is a label."""

    def __str__(self) -> str:
        """Such as "category, 3 levels, 11 missing"."""
        levels = len(self.column.levels) if self.column else 0
        facts = (
            self.role,
            levels and f"{levels} level{'s' * (levels > 1)}",
            self.remark,
            self.n_missing and f"{self.n_missing:,} missing",
            self.n_strays and f"{self.n_strays:,} unreadable",
        )
        return ", ".join(str(fact) for fact in facts if fact)

    @property
    def is_plain(self) -> bool:
        """Whether a cell's number or date says all that its text does."""
        if isinstance(self.spelling, DateSpelling):
            return not self.spelling.zoned
        return self.exact and not (self.spelling and self.spelling.unit)

    def encode(self, cells: pa.Array | pa.ChunkedArray) -> tuple[Any, Booleans | None]:
        """The cells as numbers of any type, with NaN for missing and stray cells, and which are the strays."""
        assert self.column is not None
        if pa.types.is_floating(cells.type) and self.column.kind == "number":
            return to_numpy(cells), None
        cells = plain(cells)
        if self.spelling is not None:
            values, strays = self.read_text(cells, self.spelling)
            if self.column.kind != "category":
                return values, strays
            codes, unseen = self._look_up(to_arrow(values))
            return codes, unseen if strays is None else unseen | strays
        if self.column.kind == "category" or is_text(cells.type):
            return self._look_up(cells)
        if pa.types.is_temporal(cells.type):
            return to_days(cells) * (1 if is_date(cells.type) else _SECONDS_PER_DAY), None
        native = pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type)
        return to_numpy(cells if native else cells.cast(pa.float64())), None

    def fill(self, cells: pa.Array | pa.ChunkedArray, gaps: Booleans, values: Floats) -> pa.Array:
        """`cells`, with the encoded `values` written into its `gaps` in the column's own type and spelling."""
        kind = value_type(cells.type)
        new = self._write(values, kind)
        positions = np.where(gaps, len(gaps) + np.cumsum(gaps) - 1, np.arange(len(gaps)))
        filled = pa.concat_arrays([plain(cells).cast(new.type), new]).take(to_arrow(positions))
        return filled.dictionary_encode().cast(cells.type) if pa.types.is_dictionary(cells.type) else filled

    def typed(self, cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        """A column of text as numbers, dates, or labels with nulls, unless that would lose a cell."""
        if self.column is None or not is_text(cells.type) or self.n_strays or not self.exact:
            return cells
        if self.spelling is None:
            values, strays = self.encode(cells)
            gaps = np.isnan(values) if strays is None else np.isnan(values) & ~strays
            return pc.if_else(to_arrow(gaps), pa.nulls(len(cells), cells.type), cells)
        values = self.read_text(plain(cells), self.spelling)[0]
        if isinstance(self.spelling, DateSpelling):
            return from_days(values, pa.timestamp("us") if ":" in self.spelling.example else pa.date32())
        return whole_numbers(values, pa.int64()) if self.spelling.decimals == 0 else to_arrow(values)

    def read_text(self, text: pa.Array, spelling: NumberSpelling | DateSpelling) -> tuple[Floats, Booleans | None]:
        """Numbers or days, before any is looked up as a level, and the strays."""
        if isinstance(spelling, NumberSpelling) and not self.na:
            values = read_plain(text, spelling.decimal)
            if values is not None:
                return values, None
        known = ~means_missing(text, self.na)
        values = np.full(len(text), np.nan)
        values[known] = spelling.read(text.filter(to_arrow(known)))
        return values, known & np.isnan(values)

    def _look_up(self, cells: pa.Array) -> tuple[Floats, Booleans]:
        assert self.column is not None
        if pa.types.is_null(cells.type):
            return np.full(len(cells), np.nan), np.zeros(len(cells), bool)
        if pa.types.is_temporal(cells.type) or pa.types.is_decimal(cells.type):
            cells = cells.cast(pa.float64() if pa.types.is_decimal(cells.type) else pa.string())
        positions = {level: float(position) for position, level in enumerate(self.column.levels)}
        by_key = dict.fromkeys(MISSING_LABELS, np.nan) | (TRUTHS if self.column.kind == "number" else {})
        by_key |= {label_key(level): position for level, position in positions.items()}
        by_key |= dict.fromkeys(map(label_key, self.na), np.nan)
        positions = {level: position for level, position in positions.items() if level not in self.na}

        distinct = cells.dictionary_encode()
        labels = distinct.dictionary.to_pylist()
        codes = [positions[label] if label in positions else by_key.get(label_key(label), _STRAY) for label in labels]
        values = np.array([*codes, np.nan])[to_numpy(distinct.indices, -1)]
        strays = values == _STRAY
        values[strays] = np.nan
        return values, strays

    def _write(self, values: Floats, kind: pa.DataType) -> pa.Array:
        assert self.column is not None
        if self.column.kind == "category":
            labels = decode_levels(self.column, values)
            if self.spelling is not None:
                return self.spelling.spell(to_numpy(labels).astype(float)).cast(kind)
            empty = pa.types.is_null(kind) or (pa.types.is_floating(kind) and is_text(labels.type))
            return labels if empty else labels.cast(kind)
        if self.spelling is not None:
            return self.spelling.spell(values).cast(kind)
        if pa.types.is_boolean(kind) or is_text(kind):
            return to_arrow(values > 0.5).cast(kind)
        if pa.types.is_temporal(kind):
            return from_days(values / (1 if is_date(kind) else _SECONDS_PER_DAY), kind)
        if pa.types.is_integer(kind):
            return whole_numbers(values, kind)
        return to_arrow(values) if pa.types.is_null(kind) else to_arrow(values).cast(kind, safe=False)


def decode_levels(column: Column, codes: Floats) -> pa.Array:
    """The level at each code, and null for NaN."""
    textual = not column.levels or any(isinstance(level, str) for level in column.levels)
    levels = text_array(list(map(str, column.levels))) if textual else to_arrow(np.array(column.levels))
    return levels.take(whole_numbers(codes, pa.int64()))


def whole_numbers(values: Floats, kind: pa.DataType) -> pa.Array:
    """The nearest integers of this type, and null for NaN."""
    limits = np.iinfo(f"{'u' if pa.types.is_unsigned_integer(kind) else 'i'}{kind.byte_width}")
    missing = np.isnan(values)
    nearest = np.clip(np.rint(np.where(missing, 0, values)), limits.min, np.nextafter(limits.max + 1.0, 0))
    return to_arrow(nearest.astype(limits.dtype), missing)
