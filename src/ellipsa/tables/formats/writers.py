"""One writer for each format. Text that a spreadsheet would run as a formula is made harmless, and counted."""

import codecs
import contextlib
import datetime
import math
import re
import tempfile
from abc import ABC, abstractmethod
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Booleans
from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import holds, is_text, plain, text_array, to_arrow, to_numpy
from ellipsa.tables.columns.dates import DateSpelling, to_datetime
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.columns.numbers import is_number_like
from ellipsa.tables.columns.reading import Reading

_ROW_GROUP_BYTES = 2**25
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL = 2**20, 2**14, 32_767
_SHORT_NUMBER = re.compile(r"0|-?[1-9]\d{0,14}|-?(0|[1-9]\d{0,6})\.\d{1,8}")  # loses no digit in a float
_CODE = re.compile(r"0\d+|\d{16,}")


class TableWriter(ABC):
    n_rows = 0
    n_formulas = 0
    """How many cells would have run as formulas: quoted with an apostrophe in CSV, and stored as text in xlsx."""

    def __init__(self, file: BinaryIO, layout: Layout | None) -> None:
        self._file, self._layout, self._started = file, layout, False

    def write(self, cells: pa.Table) -> None:
        if not self._started:
            self._started = True
            self._write_names(text_array(cells.column_names))
        self._write_rows(cells, self._layout.readings_of(cells) if self._layout else (None,) * cells.num_columns)
        self.n_rows += len(cells)

    def finish(self) -> None:  # noqa: B027
        """Complete the file."""

    def close(self) -> None:  # noqa: B027
        """Let go of everything, whether or not the file was completed."""

    def _write_names(self, names: pa.Array) -> None:  # noqa: B027
        pass

    @abstractmethod
    def _write_rows(self, cells: pa.Table, readings: tuple[Reading | None, ...]) -> None: ...

    def _find_formulas(self, text: pa.Array, reading: Reading | None = None) -> Booleans:
        """A number with a sign is not a formula, nor is a dash alone."""
        if reading is not None and reading.spelling is not None and not (reading.n_strays or reading.na):
            return np.zeros(len(text), bool)
        found = holds(pc.match_substring_regex(text, r"^\s*[-+=@]"))
        if found.any():
            suspects = pc.utf8_trim_whitespace(text.filter(to_arrow(found)))
            found = found.copy()
            found[found.copy()] = ~(is_number_like(suspects) | holds(pc.match_substring_regex(suspects, r"^[-+]+$")))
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
        self._file.write((self._delimiter.join(self._spell(names, None).to_pylist()) + "\n").encode())

    def _write_rows(self, cells: pa.Table, readings: tuple[Reading | None, ...]) -> None:
        if not len(cells):
            return
        columns = [self._spell(plain(column), reading) for column, reading in zip(cells.columns, readings, strict=True)]
        delimiter, newline, nothing = text_array([self._delimiter, "\n", ""])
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


class ParquetWriter(TableWriter):
    def __init__(self, file: BinaryIO, layout: Layout | None) -> None:
        super().__init__(file, layout)
        self._writer: Any = None
        self._pending: list[pa.Table] = []
        self._pending_bytes = 0

    def _write_rows(self, cells: pa.Table, readings: tuple[Reading | None, ...]) -> None:
        self._pending.append(self._layout.typed(cells, lossless=True) if self._layout else cells)
        self._pending_bytes += self._pending[-1].nbytes
        if self._pending_bytes >= _ROW_GROUP_BYTES:
            self._write_group()

    def _write_group(self) -> None:
        try:
            self._write_pending()
        except pa.ArrowNotImplementedError as error:
            raise EllipsaError(f"Parquet cannot hold one of the columns ({error}). Write CSV instead.") from None

    def _write_pending(self) -> None:
        import pyarrow.parquet as pq

        group = pa.concat_tables(self._pending or [pa.table({})], promote_options="permissive")
        self._pending, self._pending_bytes = [], 0
        if self._writer is None:
            # Floats seldom repeat, and trying a dictionary on them is most of the time that writing takes.
            repeating = [field.name for field in group.schema if not pa.types.is_floating(field.type)]
            self._writer = pq.ParquetWriter(self._file, group.schema, use_dictionary=repeating)
        self._writer.write_table(group if group.schema == self._writer.schema else group.cast(self._writer.schema))

    def finish(self) -> None:
        if self._pending or self._writer is None:
            self._write_group()
        self._writer.close()

    def close(self) -> None:
        if self._writer is not None:
            with contextlib.suppress(OSError, pa.ArrowException):
                self._writer.close()
            self._writer.is_open = False


class WorkbookWriter(TableWriter):
    def __init__(self, file: BinaryIO, layout: Layout | None) -> None:
        import xlsxwriter

        super().__init__(file, layout)
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        options = {"constant_memory": True, "tmpdir": self._scratch.name, "use_zip64": True}
        self._book = xlsxwriter.Workbook(file, options)
        self._sheet = self._book.add_worksheet()
        self._formats = {
            datetime.date: self._book.add_format({"num_format": "yyyy-mm-dd"}),
            datetime.datetime: self._book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }

    def _write_names(self, names: pa.Array) -> None:
        self._find_formulas(names)
        self._sheet.freeze_panes(1, 0)
        for position, name in enumerate(names.to_pylist()):
            self._sheet.set_column(position, position, min(max(len(name) + 2, 11), 40))
            self._write_cell(0, position, name)

    def _write_rows(self, cells: pa.Table, readings: tuple[Reading | None, ...]) -> None:
        if self.n_rows + len(cells) >= _SHEET_ROWS or cells.num_columns > _SHEET_COLUMNS:
            raise EllipsaError(
                f"A sheet holds at most {_SHEET_ROWS - 1:,} rows and {_SHEET_COLUMNS:,} columns. Write CSV or Parquet."
            )
        columns = [
            self._values(plain(column), reading) for column, reading in zip(cells.columns, readings, strict=True)
        ]
        for row, values in enumerate(zip(*columns, strict=True), self.n_rows + 1):
            for position, value in enumerate(values):
                if value is not None:
                    self._write_cell(row, position, value)

    def _values(self, column: pa.Array, reading: Reading | None) -> list[Any]:
        """Text from a file becomes a number or a date wherever that loses nothing."""
        if pa.types.is_float32(column.type):
            column = column.cast(pa.string()).cast(pa.float64())  # 0.1, not 0.10000000149
        if not is_text(column.type):
            return column.to_pylist()
        self._find_formulas(column, reading)
        texts = column.to_pylist()
        if reading is None or self._layout is None or not self._layout.origin.all_text:
            return texts
        if reading.spelling is None or not reading.is_plain:
            return _unread_values(texts)
        values = reading.read_text(column, reading.spelling)[0].tolist()
        convert = _moment if isinstance(reading.spelling, DateSpelling) else float
        return [convert(value) if math.isfinite(value) else text for value, text in zip(values, texts, strict=True)]

    def _write_cell(self, row: int, column: int, value: Any) -> None:
        if isinstance(value, bool):
            self._sheet.write_boolean(row, column, value)
        elif isinstance(value, float) and not math.isinf(value):
            if not math.isnan(value):
                self._sheet.write_number(row, column, value)
        elif isinstance(value, int) and abs(value) < 10**15:
            self._sheet.write_number(row, column, value)
        elif isinstance(value, datetime.date) and value.year > 1900 and getattr(value, "tzinfo", None) is None:
            kind = datetime.datetime if isinstance(value, datetime.datetime) else datetime.date
            self._sheet.write_datetime(row, column, value, self._formats[kind])
        elif len(text := str(value)) > _SHEET_CELL:
            raise EllipsaError(
                f"Data row {row} has a cell of over {_SHEET_CELL:,} characters, which a sheet cannot hold. "
                "Write CSV or Parquet."
            )
        elif text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take this for its own markup
            self._sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
        else:
            self._sheet.write_string(row, column, text)

    def finish(self) -> None:
        from xlsxwriter.exceptions import FileCreateError

        try:
            self._book.close()
        except FileCreateError as error:
            raise error.args[0] from None

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._sheet.row_data_fh.close()
        self._scratch.cleanup()


def _unread_values(texts: list[str | None]) -> list[Any]:
    """A column that no model read as numbers: as numbers if most of it is, and none of it is a code such as 007."""
    present = list(filter(None, texts))
    numbers = set(filter(_SHORT_NUMBER.fullmatch, present))
    if 2 * sum(text in numbers for text in present) <= len(present) or any(map(_CODE.fullmatch, present)):
        return texts
    return [float(text) if text and text in numbers else text for text in texts]


def _moment(days: float) -> datetime.date:
    return to_datetime(days).date() if days.is_integer() else to_datetime(days)


def as_text(column: pa.Array) -> pa.Array:
    """Cells of any type as a CSV file shows them."""
    if pa.types.is_floating(column.type):
        column = to_arrow(to_numpy(column))  # NaN is an empty cell
    try:
        text = column.cast(pa.string())
    except pa.ArrowException:
        return text_array([None if cell is None else str(cell) for cell in column.to_pylist()])
    return pc.replace_substring_regex(text, r"\.0+($|[Z+-])", r"\1") if pa.types.is_temporal(column.type) else text


def _bytes_of(text: pa.Array) -> pa.Buffer:
    """The cells of a string array, end to end."""
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return pa.py_buffer(b"")
    first, last = np.frombuffer(offsets, np.int32)[[text.offset, text.offset + len(text)]].tolist()
    return data.slice(first, last - first)
