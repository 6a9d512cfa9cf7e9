"""CSV and TSV files. Every cell is read as text, so that no type is guessed from part of a file."""

import contextlib
import csv
import io
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ellipsa.arrays import Integers
from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import text_array, text_from_buffers, to_numpy
from ellipsa.tables.file import File, file_option
from ellipsa.tables.formats.footer import without_footer
from ellipsa.tables.formats.header import HEAD_ROWS, Header, find_header
from ellipsa.tables.formats.quoting import Dialect, count_lines, line_start
from ellipsa.tables.formats.source import (
    BYTES_AT_ONCE,
    MAX_CELL_BYTES,
    Loader,
    Source,
    cell_size_error,
    check_cell_sizes,
)
from ellipsa.tables.formats.text import Text
from ellipsa.tables.request import Origin

_DELIMITERS = ",;\t|"
_LONGEST_LINE = 2**25
_HEAD_CHARACTERS = 2**19
_SAMPLE_CHARACTERS = 2**14
# Text is parsed in pieces of some thousands of rows, which is what makes a call per column cheap.
_PIECE_BYTES = (2**21, 6 * 2**20)
_KERNEL_BYTES = 2**20  # a smaller file is not worth loading a kernel for
# The last piece has about this much at least, so that a footer lies in it whole, below some data.
_LAST_BYTES = 2**17
_NO_QUOTES = "if quotes are plain characters in this file, give --no-quotes (el.File(path, quotes=False) in Python)"


def open_delimited(file: File, location: str) -> Source:
    # The limit is the whole process's, and is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_BYTES))
    text = Text.of(file, location)
    skipped = file.skip_rows or 0
    start, lines = _head(text, skipped)
    if lines and "\0" in lines[0]:
        raise EllipsaError(
            f"{file.path} is not text. Give a CSV, TSV, Parquet or xlsx file, or {file_option('encoding')}."
        )
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', lines[0], re.IGNORECASE) if lines else None
    if declared:
        skipped, start, lines = skipped + 1, start + len(lines[0].encode()), lines[1:]
    delimiter = file.delimiter or (declared[1] if declared else _detect_delimiter(lines, file))
    spaced = re.search(f'{re.escape(delimiter)} +"[^"{re.escape(delimiter)}\r\n]', "".join(lines)) is not None
    dialect = Dialect(delimiter, file.quotes is not False, spaced and file.quotes is not False)

    head = list(islice(_records(lines, dialect, file.path, skipped), HEAD_ROWS))
    header = find_header([record for _, _, record in head], file)
    above = "".join(lines[: head[header.first_data_row - 1][1] - skipped if header.first_data_row else 0]).encode()
    if (end := dialect.whole_rows(above, len(above))[0]) < len(above):
        raise _unclosed_quote(skipped + count_lines(above, end) + 1, file.path)
    reader = _Reader(file, text, dialect, header, skipped + count_lines(above, len(above)), start + len(above))
    # A break within a quoted cell need not be like those that end the rows.
    ending = lines[head[max(header.first_data_row - 1, 0)][1] - skipped - 1] if head else ""
    newline = ending[len(ending.rstrip("\r\n")) :] or "\n"
    return Source(
        header.fields,
        Origin(header.named, file, delimiter, all_text=True, encoding=text.encoding, newline=newline),
        reader.loaders,
        BYTES_AT_ONCE // reader.piece_bytes,
        os.path.getsize(location),
        header.notes,
        parts=reader.parts if text.can_seek else None,
    )


def _head(text: Text, skip: int) -> tuple[int, list[str]]:
    """The bytes in the first `skip` lines and any byte-order mark, and some lines after them."""
    with text.open() as raw:
        stream = io.TextIOWrapper(raw, "utf-8", newline="")
        lines = iter(partial(stream.readline, _LONGEST_LINE), "")
        above = "".join(islice(lines, skip))
        below, size = [], 0
        for line in islice(lines, 10 * HEAD_ROWS):
            if len(line) == _LONGEST_LINE:
                raise cell_size_error(text.path)
            below.append(line)
            if (size := size + len(line)) > _HEAD_CHARACTERS:
                break
    if not above and below and below[0].startswith("\ufeff"):
        above, below[0] = below[0][0], below[0][1:]
    return len(above.encode()), below


class _Piece(NamedTuple):
    """Whole rows of the file."""

    start: int
    n_bytes: int
    lines_before: int
    n_lines: int
    quoted: bool
    irregular: bool
    last: bool


@dataclass(frozen=True)
class _Reader:
    file: File
    text: Text
    dialect: Dialect
    header: Header
    skipped_lines: int
    skipped_bytes: int

    @property
    def piece_bytes(self) -> int:
        return min(max(_PIECE_BYTES[0], self.header.width << 18), _PIECE_BYTES[1])

    def loaders(self) -> Iterator[Loader]:
        return (partial(self._parse, *each) for each in self._pieces())

    def parts(self) -> list[Loader]:
        return [partial(self._load, piece) for piece, _ in self._pieces()]

    def _load(self, piece: _Piece) -> pa.Table:
        with self.text.open() as stream:
            stream.seek(piece.start)
            return self._parse(piece, _arrow_copy(stream.read(piece.n_bytes)))

    def _pieces(self) -> Iterator[tuple[_Piece, pa.Buffer]]:
        """The bytes pass through one array, since fresh memory for each piece would take longer than the reading."""
        position, before, data, size = self.skipped_bytes, self.skipped_lines, bytearray(self.piece_bytes), 0
        with self.text.open() as stream:
            stream.read(position)
            while True:
                size += stream.readinto(memoryview(data)[size:])
                last = size < len(data)
                limit = size if last else line_start(data, size - min(_LAST_BYTES, self.piece_bytes // 2))
                end, irregular = self.dialect.whole_rows(data, limit)
                if end < limit and (last or size - end > _LONGEST_LINE):
                    raise _unclosed_quote(before + count_lines(data, end) + 1, self.file.path)
                if size - end > _LONGEST_LINE:
                    raise cell_size_error(self.file.path)
                n_lines = count_lines(data, end) + (end > 0 and data[end - 1] not in b"\r\n")
                if end or last:
                    quoted = self.dialect.quotes and data.find(b'"', 0, end) >= 0
                    yield (
                        _Piece(position, end, before, n_lines, quoted, irregular, last),
                        _arrow_copy(memoryview(data)[:end]),
                    )
                if last:
                    return
                position, before, size = position + end, before + n_lines, size - end
                if end:
                    data[:size] = data[end:]
                else:
                    data = data + bytes(len(data))

    def _parse(self, piece: _Piece, rows: pa.Buffer) -> pa.Table:
        rows = _arrow_copy(self.dialect.requoted(rows.to_pybytes())) if piece.irregular else rows
        if (columns := self._split(rows, piece) or self._parse_even(rows)) is None:
            with self.text.decoding():
                columns = self._parse_uneven(str(rows, "utf-8"), piece)
        cells = self.header.table(columns, self._lines(columns, piece), self.file.path)
        if piece.last:
            earlier = (self._parse(*each) for each in takewhile(lambda each: not each[0].last, self._pieces()))
            cells = without_footer(cells, earlier if piece.start > self.skipped_bytes else (), self.file)
        return check_cell_sizes(cells, self.file.path)

    def _split(self, rows: pa.Buffer, piece: _Piece) -> list[pa.Array] | None:
        """A long piece with no quotes in it needs no parser."""
        if piece.quoted or len(rows) < _KERNEL_BYTES:
            return None
        from ellipsa.kernels.cpu.splitting import split_lines

        found = split_lines(rows, ord(self.dialect.delimiter), piece.n_lines, self.header.width, pa.allocate_buffer)
        if found and np.frombuffer(rows, np.uint8).max() > 127:
            with self.text.decoding():
                str(rows, "utf-8")
        return found and [text_from_buffers(*column) for column in found]

    def _parse_even(self, rows: pa.Buffer) -> list[pa.Array] | None:
        if self.dialect.spaced:
            return None
        names = list(map(str, range(self.header.width)))
        with contextlib.suppress(pa.ArrowInvalid):
            return pyarrow.csv.read_csv(
                rows,
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(rows) + 1, column_names=names),
                pyarrow.csv.ParseOptions(
                    delimiter=self.dialect.delimiter,
                    quote_char=self.dialect.quotes and '"',
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=np.frombuffer(rows, np.uint8).max(initial=0) > 127,
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            ).columns
        return None

    def _parse_uneven(self, text: str, piece: _Piece) -> list[pa.Array]:
        """Row by row, to pass over differences that are only in empty cells, and to name the line of any other."""
        width, needed, rows = self.header.width, self.header.used[-1] + 1, []
        records = list(_records(io.StringIO(text, newline=""), self.dialect, self.file.path, piece.lines_before))
        filled = [index for index, (_, _, row) in enumerate(records) if any(map(str.strip, row))]
        footer = set(filled[::-1][: (self.file.skip_footer or 0) * piece.last])
        for index, (first, last, row) in enumerate(records):
            if index in footer:
                row = [""] * self.header.used[0] + ["".join(row)]
            elif any(map(str.strip, row[width:] if len(row) >= needed else row)):
                raise self._uneven_error(first, last, row, needed)
            rows.append(row[:width] + [""] * (width - len(row)))
        return [text_array([row[position] or None for row in rows]) for position in range(width)]

    def _uneven_error(self, first: int, last: int, row: list[str], needed: int) -> EllipsaError:
        if last > first:
            remedy = f"A quote joins it to line {last}. Correct that, or {_NO_QUOTES}"
        elif len(row) < needed:
            remedy = f"Add the missing cells, or leave out remarks below the table with {file_option('skip_footer')}"
        else:
            remedy = "Quote a cell that holds the separator"
        return EllipsaError(
            f"Line {first} of {self.file.path} has too {'few' if len(row) < needed else 'many'} fields: "
            f"{len(row)} where the header has {needed}, in {self.dialect.delimiter.join(row)[:60]!r}. {remedy}. "
            f"If the file is misread, give {file_option('skip_rows')}, --delimiter or --decimal."
        )

    def _lines(self, columns: list[pa.Array], piece: _Piece) -> Integers:
        """The line on which each row begins."""
        lines = piece.lines_before + 1 + np.arange(len(columns[0]))
        if len(lines) == piece.n_lines:
            return lines
        breaks = [to_numpy(pc.count_substring_regex(column, r"\r\n?|\n"), 0) for column in columns]
        lines[1:] += np.cumsum(sum(breaks))[:-1]
        for position, own in enumerate(breaks):
            row = None if self.file.quotes or not own.any() else self.dialect.swallowed_rows(columns, position, own)
            if row is not None:
                raise EllipsaError(
                    f"Line {lines[row]} of {self.file.path} opens a quote that line {lines[row] + own[row]} closes, "
                    f"yet these lines look like rows. Remove the quotes, or {_NO_QUOTES}. "
                    "If it is one cell, give --quotes."
                )
        return lines


def _arrow_copy(data: bytes | memoryview) -> pa.Buffer:
    """One that Arrow owns: its reading thread would abort the process if it freed Python's bytes during exit."""
    buffer = pa.allocate_buffer(len(data))
    np.copyto(np.frombuffer(buffer, np.uint8), np.frombuffer(data, np.uint8))
    return buffer


def _records(lines: Iterable[str], dialect: Dialect, path: str, before: int) -> Iterator[tuple[int, int, list[str]]]:
    """Each row, after the numbers of the lines on which it begins and ends."""
    quoting: Any = csv.QUOTE_MINIMAL if dialect.quotes else csv.QUOTE_NONE
    reader, last = csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=dialect.spaced, quoting=quoting), 0
    try:
        for record in reader:
            yield before + last + 1, before + (last := reader.line_num), record
    except csv.Error:
        raise cell_size_error(f"Line {before + last + 1} of {path}") from None


def _unclosed_quote(line: int, path: str) -> EllipsaError:
    return EllipsaError(
        f"Line {line} of {path} opens a quote that is never closed at the end of a cell. "
        f"Close or remove it, or {_NO_QUOTES}."
    )


def _detect_delimiter(lines: list[str], file: File) -> str:
    sample = "".join(lines[:40])[:_SAMPLE_CHARACTERS]
    rows = [re.sub('"[^"]*"', "", line) for line in lines[:40] if line.strip()]
    # A mark that most lines lack is part of the text, and so is an unquoted decimal comma.
    candidates = [mark for mark in _DELIMITERS if 2 * sum(mark in row for row in rows) >= max(1, len(rows))]
    candidates = [mark for mark in candidates if mark != "," or file.decimal != "," or '"' in sample]
    # Commas can look just as regular as these, where they are decimal marks and the names have some too.
    for mark in (mark for mark in "\t;" if mark in candidates):
        first = next(index for index, row in enumerate(rows) if mark in row)
        header_above = first > 0 and rows[first - 1].count(",") == rows[-1].count(",") > 0
        if len({row.count(mark) for row in rows[first:]}) == 1 and not header_above:
            return mark
    if len(candidates) > 1:
        from clevercsv import Detector

        dialect = Detector().detect(sample, delimiters=candidates)
        candidates = [dialect.delimiter] if dialect and dialect.delimiter else candidates
    if candidates:
        return candidates[0]
    return ";" if file.decimal == "," else max(_DELIMITERS, key=lambda mark: bool(rows) and mark in rows[0])
