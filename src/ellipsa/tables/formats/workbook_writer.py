"""Writes xlsx. A cell that came from a workbook keeps its type and its number format."""

import contextlib
import datetime
import math
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Integers
from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import holds, is_number, is_text, plain, to_arrow, to_numpy
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.columns.reading import Reading
from ellipsa.tables.formats import records
from ellipsa.tables.formats.retyping import is_exact_float, retyped
from ellipsa.tables.formats.sheets import GENERAL, SheetColumn
from ellipsa.tables.formats.writers import Batch, Mark, TableWriter, as_text

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL = 2**20, 2**14, 32_767
_MOST_NOTES = 50_000  # Excel takes minutes to open more
_NOTE_LINE = 45  # characters, in a box of 300 pixels
_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
_PARSERS: dict[int, Any] = {
    records.NUMBER: lambda text: float(text.replace(",", ".")),
    records.BOOLEAN: lambda text: bool(("false", "true").index(text.lower())),
    records.DATE: lambda text: (datetime.datetime if ":" in text else datetime.date).fromisoformat(text),
    records.TIME: datetime.time.fromisoformat,
    records.DURATION: lambda text: datetime.timedelta(seconds=float(text.replace(",", "."))),
}

Cell = tuple[Any, Any]  # a value and its number format


def check_sheet_size(n_rows: int, n_columns: int = 0) -> None:
    if n_rows >= _SHEET_ROWS or n_columns > _SHEET_COLUMNS:
        raise EllipsaError(
            f"A sheet holds at most {_SHEET_ROWS - 1:,} rows and {_SHEET_COLUMNS:,} columns. Write CSV or Parquet."
        )


class WorkbookWriter(TableWriter):
    def __init__(self, file: BinaryIO, layout: Layout | None) -> None:
        import xlsxwriter

        super().__init__(file, layout)
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        options = {"constant_memory": True, "tmpdir": self._scratch.name, "use_zip64": True}
        self._book = xlsxwriter.Workbook(file, options)
        self._styles: dict[tuple[Any, str | None], Any] = {(GENERAL, None): None}
        self._data = _Sheet(self._book.add_worksheet(), self._style)
        self._others: dict[str, _Sheet] = {}

    def _write_names(self, names: pa.Array) -> None:
        self._find_formulas(names)
        texts = names.to_pylist()
        self._data.begin(texts, [min(len(name), 36) for name in texts], self._book.add_format({"bold": True}))

    def _write_rows(self, batch: Batch) -> None:
        check_sheet_size(self.n_rows + len(batch.cells), batch.cells.num_columns)
        self._data.append([self._cells(*each, batch.rows) for each in batch.columns()], batch.marks)

    def add_sheet(
        self, name: str, cells: pa.Table, marks: Sequence[Mark] = (), choices: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        columns, names = list(map(plain, cells.columns)), cells.column_names
        if name not in self._others:
            sheet = self._others[name] = _Sheet(self._book.add_worksheet(name), self._style)
            lengths = [pc.max(pc.utf8_length(each)).as_py() or 0 if is_text(each.type) else 0 for each in columns]
            widths = [min(max(len(title), length), 100) for title, length in zip(names, lengths, strict=True)]
            sheet.begin(names, widths, self._book.add_format({"bold": True}), choices)
        check_sheet_size(self._others[name].n_rows + len(cells), len(names))
        self._others[name].append(list(map(_typed_cells, columns)), marks)

    def _cells(self, column: pa.Array, reading: Reading | None, rows: Integers) -> list[Cell]:
        if not is_text(column.type):
            return _typed_cells(column)
        self._find_formulas(column, reading)
        stored = reading and self._origin.sheet and self._origin.sheet.columns.get(reading.name)
        if stored and rows.max(initial=0) < len(stored.text):
            return _as_stored(column, stored, rows)
        texts = column.to_pylist()
        if (typed := retyped(column, reading, self._origin)) is None or pa.types.is_binary(typed.type):
            return [(text, GENERAL) for text in texts]
        cells = _typed_cells(typed)
        if pa.types.is_floating(typed.type):
            mark = getattr(reading and reading.spelling, "decimal", ".")
            cells = [(value, _shown_like(text, mark)) for (value, _), text in zip(cells, texts, strict=True)]
        return [
            (text, GENERAL) if isinstance(cell[0], str | None) else cell
            for cell, text in zip(cells, texts, strict=True)
        ]

    def _style(self, number_format: Any, colour: str | None) -> Any:
        if (number_format, colour) not in self._styles:
            fill = {"bg_color": colour} if colour else {}
            self._styles[number_format, colour] = self._book.add_format({"num_format": number_format, **fill})
        return self._styles[number_format, colour]

    def finish(self) -> None:
        from xlsxwriter.exceptions import FileCreateError

        for sheet in (self._data, *self._others.values()):
            sheet.finish()
        try:
            self._book.close()
        except FileCreateError as error:
            raise error.args[0] from None

    def close(self) -> None:
        for sheet in self._book.worksheets():
            with contextlib.suppress(OSError):
                sheet.row_data_fh.close()
        self._scratch.cleanup()


class _Sheet:
    """Rows go to a temporary file as they come, so they must come in order."""

    def __init__(self, sheet: Any, style: Any) -> None:
        self._sheet, self._style, self._names = sheet, style, list[str]()
        self.n_rows = self._n_notes = 0

    def begin(
        self, names: list[str], widths: list[int], bold: Any, choices: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        self._names = names
        self._sheet.freeze_panes(1, 0)
        for position, (name, width) in enumerate(zip(names, widths, strict=True)):
            listed = (choices or {}).get(name)
            # The filter's button takes some room. What is typed into a column of text stays as it is typed.
            self._sheet.set_column(position, position, max(width + 4, 11), listed and self._style("@", None))
            if listed:
                choice = {"validate": "list", "source": list(listed), "show_error": False}
                self._sheet.data_validation(1, position, _SHEET_ROWS - 1, position, choice)
            self._write(0, position, name, bold)

    def append(self, columns: list[list[Cell]], marks: Iterable[Mark]) -> None:
        positions = {name: position for position, name in enumerate(self._names)}
        marked: dict[tuple[int, int], Mark] = {}
        for mark in marks:
            place = int(mark.row), 0 if mark.column is None else positions[mark.column]
            if earlier := marked.get(place):
                mark = earlier._replace(note=f"{earlier.note}\n{mark.note}".strip())
            marked[place] = mark
        for row, cells in enumerate(zip(*columns, strict=True)):
            self.n_rows += 1
            for position, (value, number_format) in enumerate(cells):
                colour = None
                if marked and (own := marked.get((row, position))):
                    colour = own.colour
                    value, number_format = (value, number_format) if own.value is None else _cell(own.value)
                    self._note(position, own.note)
                if value is not None or colour:
                    self._write(self.n_rows, position, value, self._style(number_format, colour))

    def finish(self) -> None:
        if self._names:
            self._sheet.autofilter(0, 0, self.n_rows, len(self._names) - 1)

    def _note(self, position: int, note: str) -> None:
        if note and self._n_notes < _MOST_NOTES:
            self._n_notes += 1
            n_lines = sum(len(line) // _NOTE_LINE + 1 for line in note.splitlines())
            self._sheet.write_comment(
                self.n_rows, position, note[:_SHEET_CELL], {"width": 300, "height": 20 + 18 * n_lines}
            )

    def _write(self, row: int, column: int, value: Any, style: Any) -> None:
        if isinstance(value, bool):
            self._sheet.write_boolean(row, column, value, style)
        elif isinstance(value, float | int):
            self._sheet.write_number(row, column, _AllDigits(value), style)
        elif value is None:
            self._sheet.write_blank(row, column, None, style)
        elif not isinstance(value, str):
            self._sheet.write_datetime(row, column, value, style)
        elif len(value) > _SHEET_CELL:
            raise EllipsaError(
                f"Data row {row} has a cell of over {_SHEET_CELL:,} characters, which a sheet cannot hold. "
                "Write CSV or Parquet."
            )
        elif value.startswith("<r>") and value.endswith("</r>"):  # XlsxWriter would take this for its own markup
            self._sheet.write_rich_string(row, column, value[:1], value[1:2], value[2:], *filter(None, [style]))
        else:
            self._sheet.write_string(row, column, value, style)


class _AllDigits(float):
    """XlsxWriter formats a number to 16 digits, and a float may need 17."""

    __slots__ = ()

    def __format__(self, spec: str) -> str:
        return float.__repr__(self).removesuffix(".0")


def _as_stored(text: pa.Array, stored: SheetColumn, rows: Integers) -> list[Cell]:
    """A cell that was filled or corrected takes the type that is usual in its column."""
    same = holds(pc.equal(text, stored.text.take(to_arrow(rows))))
    usual_type, usual_format = stored.usual
    types, formats = np.where(same, stored.types[rows], usual_type), stored.formats[rows]
    formats[~same & ((formats == GENERAL) | (stored.types[rows] == records.TEXT))] = usual_format
    cells = []
    for value, kind, number_format in zip(text.to_pylist(), types.tolist(), formats, strict=True):
        if value is not None and kind in _PARSERS:
            with contextlib.suppress(ValueError, OverflowError):
                parsed = _PARSERS[kind](value)
                value = value if isinstance(parsed, float) and not math.isfinite(parsed) else parsed
        cells.append((value, number_format or _FORMATS.get(type(value), GENERAL)))
    return cells


def _typed_cells(column: pa.Array) -> list[Cell]:
    """Each value as it is, or as text if a sheet would round it or has no such type."""
    kind = column.type
    if pa.types.is_floating(kind) and not pa.types.is_float64(kind):
        column = as_text(column).cast(pa.float64())  # 0.1, not 0.10000000149
    elif unit := getattr(kind, "unit", None):
        return _times(column, unit)
    elif not (is_number(kind) or is_text(kind) or pa.types.is_boolean(kind) or pa.types.is_date(kind)):
        column = as_text(column)
    return list(map(_cell, column.to_pylist()))


def _times(column: pa.Array, unit: str) -> list[Cell]:
    """A sheet has no time zones, and holds a time to the millisecond."""
    kind, texts = column.type, as_text(column).to_pylist()
    if getattr(kind, "tz", None):
        return [(text, GENERAL) for text in texts]
    ticks, per_second = to_numpy(column, 0).astype(np.int64), 1000 ** ("s", "ms", "us", "ns").index(unit)
    seconds = ticks // per_second
    exact = (
        (ticks % max(1, per_second // 1000) == 0)
        & (seconds >= -(2**35) * pa.types.is_timestamp(kind))
        & (seconds < 253_402_300_800)
    )
    coarse = (
        pa.time32("ms")
        if pa.types.is_time(kind)
        else (pa.duration if pa.types.is_duration(kind) else pa.timestamp)("ms")
    )
    values = pc.if_else(to_arrow(exact), column, pa.nulls(len(column), kind)).cast(coarse).to_pylist()
    return [(text, GENERAL) if value is None else _cell(value) for value, text in zip(values, texts, strict=True)]


def _cell(value: Any) -> Cell:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value), GENERAL
    if isinstance(value, Decimal):
        return (
            (float(value), _decimals_format(-int(value.as_tuple().exponent)))
            if is_exact_float(value)
            else (f"{value:f}", GENERAL)
        )
    if isinstance(value, int) and abs(value) >= 10**11:  # from where the general format shows an exponent
        return (value, "0") if is_exact_float(value) else (str(value), GENERAL)
    if isinstance(value, datetime.date) and value.year <= 1900:
        return str(value), GENERAL
    return value, _FORMATS.get(type(value), GENERAL)


def _shown_like(text: str | None, mark: str) -> Any:
    """The format under which 7.50 still shows its zero."""
    decimals = (text or "").partition(mark)[2]
    return _decimals_format(len(decimals)) if decimals.endswith("0") and decimals.isdigit() else GENERAL


def _decimals_format(count: int) -> Any:
    return f"0.{'0' * count}" if 0 < count <= 15 else GENERAL
