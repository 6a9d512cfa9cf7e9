"""What all writers share, and those of text. Text that a spreadsheet would run is made harmless, and counted."""

import codecs
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Booleans, Integers
from ellipsa.tables.arrow import (
    holds,
    is_number,
    is_text,
    plain,
    retyped_leaves,
    text_array,
    text_buffers,
    to_arrow,
    to_numpy,
)
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.columns.numbers import is_number_like
from ellipsa.tables.columns.reading import Reading
from ellipsa.tables.formats.records import as_hex, as_json
from ellipsa.tables.formats.retyping import retyped
from ellipsa.tables.request import Origin

# A function's name before its bracket; a cell, a column or a row; another sheet, a table or a program.
_ACTIVE = r"[A-Za-z[:^ascii:]][\w.]*\s*\(|(^|[^A-Za-z])[A-Za-z]{1,3}(\$?\d|:\$?[A-Za-z])|\D[1-9]\d*:\$?[1-9]|[!|\[]"
_JSON_LITERAL = r"^(?P<literal>true|false|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?)$"


class Mark(NamedTuple):
    """A cell that a workbook points out."""

    row: int
    """Counted within the table that is being written."""
    column: str | None
    """None for the row's first cell."""
    note: str = ""
    colour: str | None = "#FFC7CE"
    value: Any = None
    """If given, it is written in the cell's place."""


class Batch(NamedTuple):
    cells: pa.Table
    readings: tuple[Reading | None, ...]
    marks: Sequence[Mark]
    rows: Integers
    """The position of each row in the table that was read."""

    def columns(self) -> Iterator[tuple[pa.Array, Reading | None]]:
        return zip(map(plain, self.cells.columns), self.readings, strict=True)


class TableWriter(ABC):
    n_rows = 0
    n_formulas = 0
    """How many cells would have run as formulas: quoted with an apostrophe in CSV, and stored as text in xlsx."""

    def __init__(self, file: BinaryIO, layout: Layout | None) -> None:
        self._file, self._layout, self._started = file, layout, False
        self._origin = layout.origin if layout else Origin()

    def write(self, cells: pa.Table, marks: Sequence[Mark] = (), rows: Integers | None = None) -> None:
        """Append rows. `rows` gives their positions in the table that was read, if some are left out or moved."""
        if not self._started:
            self._started = True
            self._write_names(text_array(cells.column_names))
        readings = self._layout.readings_of(cells) if self._layout else (None,) * cells.num_columns
        positions = self.n_rows + np.arange(len(cells)) if rows is None else np.asarray(rows)
        self._write_rows(Batch(cells, readings, marks, positions))
        self.n_rows += len(cells)

    def add_sheet(  # noqa: B027
        self, name: str, cells: pa.Table, marks: Sequence[Mark] = (), choices: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        """Append rows to a further sheet, if the format has sheets. `choices` gives columns a list to pick from."""

    def finish(self) -> None:  # noqa: B027
        """Complete the file."""

    def close(self) -> None:  # noqa: B027
        """Let go of everything, whether or not the file was completed."""

    def _write_names(self, names: pa.Array) -> None:  # noqa: B027
        pass

    @abstractmethod
    def _write_rows(self, batch: Batch) -> None: ...

    def _find_formulas(self, text: pa.Array, reading: Reading | None = None) -> Booleans:
        """Text after a sign is one only if it could call a function or name a cell, which +1 555 0100 cannot."""
        if reading is not None and reading.spelling is not None and not (reading.n_strays or reading.na):
            return np.zeros(len(text), bool)
        found = holds(pc.match_substring_regex(text, r"^\s*[-+=@]"))
        if found.any():
            suspects = pc.utf8_trim_whitespace(text.filter(to_arrow(found)))
            found = found.copy()
            found[found.copy()] = holds(pc.match_substring_regex(suspects, f"^=.|{_ACTIVE}")) & ~is_number_like(
                suspects
            )
        self.n_formulas += int(found.sum())
        return found


class DelimitedWriter(TableWriter):
    def __init__(self, file: BinaryIO, layout: Layout | None, tabs: bool) -> None:
        super().__init__(file, layout)
        self._decimal = layout.decimal if layout else "."
        read_with = layout.origin.delimiter if layout else None
        usual = ";" if self._decimal == "," else ","
        self._delimiter = "\t" if tabs else read_with if read_with in (",", ";") else usual
        if layout and layout.origin.encoding != "utf-8":
            file.write(codecs.BOM_UTF8)  # without it, Excel would assume the encoding that the input had

    def _write_names(self, names: pa.Array) -> None:
        self._file.write((self._delimiter.join(self._spell(names, None).to_pylist()) + self._origin.newline).encode())

    def _write_rows(self, batch: Batch) -> None:
        if not len(batch.cells):
            return
        columns = [self._spell(*each) for each in batch.columns()]
        delimiter, newline, nothing = text_array([self._delimiter, self._origin.newline, ""])
        # An empty line would be no row at all.
        missing = '""' if len(columns) == 1 else ""
        columns[-1] = pc.binary_join_element_wise(
            columns[-1], nothing, newline, null_handling="replace", null_replacement=missing
        )
        self._file.write(_bytes_of(pc.binary_join_element_wise(*columns, delimiter, null_handling="replace")))

    def _spell(self, column: pa.Array, reading: Reading | None) -> pa.Array:
        text = as_text(column)
        if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
            text = text if self._decimal == "." else pc.replace_substring(text, ".", self._decimal)
        elif not pa.types.is_primitive(column.type) and (formulas := self._find_formulas(text, reading)).any():
            text = pc.if_else(to_arrow(formulas), pc.utf8_replace_slice(text, 0, 0, "'"), text)
        special, data = f'{self._delimiter}"\r\n', _bytes_of(text).to_pybytes()
        if any(mark in data for mark in special.encode()):
            quoted = pc.replace_substring_regex(pc.replace_substring(text, '"', '""'), "(?s)^.+$", r'"\0"')
            text = pc.if_else(pc.match_substring_regex(text, f"[{special}]"), quoted, text)
        return text


class JsonWriter(TableWriter):
    """An object on each line."""

    def _write_rows(self, batch: Batch) -> None:
        keys = [f"{as_json(name)}: " for name in batch.cells.column_names]
        for row in zip(*(self._spell(*each) for each in batch.columns()), strict=True):
            self._file.write(f"{{{', '.join(map(str.__add__, keys, row))}}}\n".encode())

    def _spell(self, column: pa.Array, reading: Reading | None) -> list[str]:
        text = as_text(column)
        stored = reading and is_text(column.type) and self._origin.types.get(reading.name)
        typed = retyped(column, reading, self._origin) if is_text(column.type) else column
        if stored == "nested" or pa.types.is_nested(column.type):
            literals = text.to_pylist()
        elif stored != "number" and (typed is None or not (is_number(typed.type) or pa.types.is_boolean(typed.type))):
            literals = [None] * len(text)
        else:
            spelled = pc.replace_substring(text, ",", ".") if stored == "number" else as_text(typed)
            literals = pc.struct_field(pc.extract_regex(spelled, _JSON_LITERAL), "literal").to_pylist()
        return [
            own or json.dumps(cell, ensure_ascii=False) for own, cell in zip(literals, text.to_pylist(), strict=True)
        ]


def as_text(column: pa.Array) -> pa.Array:
    """Cells of any type as a CSV file shows them."""
    if pa.types.is_floating(column.type):
        column = to_arrow(to_numpy(column))  # NaN is an empty cell
    if pa.types.is_duration(column.type):
        power, ticks = -3 * ("s", "ms", "us", "ns").index(column.type.unit), column.view(pa.int64()).to_pylist()
        return text_array([None if each is None else f"{Decimal(each).scaleb(power).normalize():f}" for each in ticks])
    if isinstance(column.type, pa.BaseExtensionType) or pa.types.is_nested(column.type):
        return _one_by_one(column)
    try:
        text = column.cast(pa.string())
    except pa.ArrowException:
        return _one_by_one(column)
    return pc.replace_substring_regex(text, r"\.0+($|[Z+-])", r"\1") if pa.types.is_temporal(column.type) else text


def _one_by_one(column: pa.Array) -> pa.Array:
    spellings: dict[type, Any] = {type(None): lambda _: None, list: as_json, dict: as_json, bytes: as_hex}
    cells = column.cast(_times_as_text(column.type)).to_pylist()
    return text_array([spellings.get(type(cell), str)(cell) for cell in cells])


def _times_as_text(kind: pa.DataType) -> pa.DataType:
    """Python's own types have no nanoseconds."""
    return retyped_leaves(kind, lambda leaf: pa.string() if getattr(leaf, "unit", None) == "ns" else leaf)


def _bytes_of(text: pa.Array) -> pa.Buffer:
    """The cells of a string array, end to end."""
    data, starts = text_buffers(text)
    return data[int(starts[0]) : int(starts[-1])]
