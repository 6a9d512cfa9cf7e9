"""CSV and TSV files, gzipped or not. Every cell is read as text, so that no type is guessed from part of a file."""

import contextlib
import csv
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import text_array
from ellipsa.tables.file import File, file_option
from ellipsa.tables.formats.header import HEAD_ROWS, Header, find_header
from ellipsa.tables.formats.source import (
    BYTES_AT_ONCE,
    MAX_CELL_BYTES,
    Loader,
    Source,
    cell_size_error,
    check_cell_sizes,
)
from ellipsa.tables.request import Origin

_DELIMITERS = ",;\t|"
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp949"]
_LONGEST_LINE = 2**25
_HEAD_CHARACTERS = 2**19
_SAMPLE_CHARACTERS = 2**14
# Text is parsed in pieces of some thousands of rows, which is what makes a call per column cheap.
_PIECE_BYTES = (2**21, 6 * 2**20)


def open_delimited(file: File, gzipped: bool) -> Source:
    # The limit is the whole process's, and is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_BYTES))
    text = _Text(file.path, os.path.abspath(file.path), gzipped, file.encoding or _detect_encoding(file.path, gzipped))
    skipped = file.skip_rows or 0
    start, lines = text.head(skipped)
    if lines and "\0" in lines[0]:
        raise EllipsaError(
            f"{file.path} is not text. Give a CSV, TSV, Parquet or xlsx file, or {file_option('encoding')}."
        )
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', lines[0], re.IGNORECASE) if lines else None
    if declared:
        skipped, start, lines = skipped + 1, start + len(lines[0].encode()), lines[1:]
    lines = lines[: 10 * HEAD_ROWS]
    delimiter = file.delimiter or (declared[1] if declared else _detect_delimiter(lines, file))
    spaced = re.search(f'{re.escape(delimiter)} +"[^"{re.escape(delimiter)}\r\n]', "".join(lines)) is not None

    head = list(islice(_records(lines, delimiter, spaced, file.path, skipped), HEAD_ROWS))
    header = find_header([record for _, record in head], file)
    above = lines[: head[header.first_data_row - 1][0] - skipped if header.first_data_row else 0]
    reader = _Reader(text, delimiter, spaced, header, skipped + len(above), start + len("".join(above).encode()))
    origin = Origin(header.named, file, delimiter, all_text=True, encoding=text.encoding)
    parts = reader.parts if text.is_utf8 and not gzipped else None
    return Source(header.fields, origin, reader.loaders, BYTES_AT_ONCE // reader.piece_bytes, header.notes, parts=parts)


@dataclass(frozen=True)
class _Text:
    path: str
    location: str
    """The absolute path, since a worker has another working folder."""
    gzipped: bool
    encoding: str

    @property
    def is_utf8(self) -> bool:
        return self.encoding in ("utf-8", "utf-8-sig", "ascii")

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        """The text as UTF-8 bytes, which is what Arrow parses."""
        with _open_bytes(self.location, self.gzipped) as raw, self.decoding():
            yield raw if self.is_utf8 else pa.transcoding_input_stream(pa.PythonFile(raw, "r"), self.encoding, "utf-8")

    @contextlib.contextmanager
    def decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise EllipsaError(
                f"{self.path} is not {self.encoding} text throughout. "
                f"Save it as UTF-8, or give its encoding with {file_option('encoding')}."
            ) from None

    def head(self, skip: int) -> tuple[int, list[str]]:
        """The bytes in the first `skip` lines and any byte-order mark, and some lines after them."""
        with self.open() as raw:
            stream = io.TextIOWrapper(raw, "utf-8", newline="")
            lines = iter(partial(stream.readline, _LONGEST_LINE), "")
            above = "".join(islice(lines, skip))
            below = stream.read(_HEAD_CHARACTERS) + (last := next(lines, ""))
        if len(last) == _LONGEST_LINE:
            raise cell_size_error(self.path)
        if not above and below.startswith("\ufeff"):
            above, below = below[0], below[1:]
        return len(above.encode()), list(io.StringIO(below, newline=""))


@dataclass(frozen=True)
class _Reader:
    text: _Text
    delimiter: str
    spaced: bool
    """Whether quoted cells follow a space, which Arrow would take for part of the cell."""
    header: Header
    skipped_lines: int
    skipped_bytes: int

    @property
    def piece_bytes(self) -> int:
        return min(max(_PIECE_BYTES[0], self.header.width << 18), _PIECE_BYTES[1])

    def loaders(self) -> Iterator[Loader]:
        return (partial(self._parse, piece, lines, last) for _, piece, lines, last in self._pieces())

    def parts(self) -> list[Loader]:
        return [partial(self._load, at, len(piece), lines, last) for at, piece, lines, last in self._pieces()]

    def _load(self, position: int, length: int, lines_before: int, last: bool) -> pa.Table:
        with self.text.open() as stream:
            stream.seek(position)
            return self._parse(pa.py_buffer(stream.read(length)), lines_before, last)

    def _pieces(self) -> Iterator[tuple[int, pa.Buffer, int, bool]]:
        """Whole rows at a time: where they begin, their bytes, the lines before them, and whether they are the last."""
        position, before, rest = self.skipped_bytes, self.skipped_lines, b""
        with self.text.open() as stream:
            stream.read(position)
            while True:
                data = rest + (new := stream.read(self.piece_bytes))
                last = len(new) < self.piece_bytes
                end = self._end_of_rows(data, last, before)
                if end or last:
                    yield position, pa.py_buffer(data)[:end], before, last
                if last:
                    return
                position, before, rest = position + end, before + _count_lines(data, end), data[end:]

    def _end_of_rows(self, data: bytes, last: bool, lines_before: int) -> int:
        """Where the whole rows end. Some text is always left for the last piece, whose last row may hold totals."""
        end = len(data) if last else _line_start(data, len(data) - 2)
        while (opening := self._open_quote(data, end)) is not None:
            if last or len(data) - opening > _LONGEST_LINE:
                raise EllipsaError(
                    f"Line {lines_before + _count_lines(data, opening) + 1} of {self.text.path} opens a quote that is "
                    "never closed, or a cell over the limit of 1 MB. Close the quote, or remove it."
                )
            end = _line_start(data, opening)
        if len(data) - end > 2 * _LONGEST_LINE:
            raise cell_size_error(self.text.path)
        return end

    def _open_quote(self, data: bytes, end: int) -> int | None:
        """Where the quote stands that is still open at `end`. One in the middle of a cell opens nothing."""
        if b'"' not in data or _count(data, end, b'"') % 2 == 0:
            return None
        inside = f"[^{re.escape(self.delimiter)}\r\n{' ' * self.spaced}]"
        closed = re.compile(f'(?:[^"]++|(?<={inside})"|"(?:[^"]++|"")*+")*+'.encode()).match(data, 0, end)
        return closed.end() if closed and closed.end() < end else None

    def _parse(self, piece: pa.Buffer, lines_before: int, last: bool) -> pa.Table:
        names = list(map(str, range(self.header.width)))
        columns = None
        if not self.spaced:
            with contextlib.suppress(pa.ArrowInvalid):
                columns = pyarrow.csv.read_csv(
                    _arrow_input(piece),
                    pyarrow.csv.ReadOptions(use_threads=False, block_size=len(piece) + 1, column_names=names),
                    pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
                    pyarrow.csv.ConvertOptions(
                        check_utf8=np.frombuffer(piece, np.uint8).max(initial=0) > 127,
                        column_types=dict.fromkeys(names, pa.string()),
                        null_values=[""],
                        strings_can_be_null=True,
                    ),
                ).columns
        with self.text.decoding():
            columns = columns or self._parse_uneven(str(piece, "utf-8"), lines_before)
        return check_cell_sizes(self.header.table(columns, self.text.path, last), self.text.path)

    def _parse_uneven(self, piece: str, lines_before: int) -> list[pa.Array]:
        """Row by row, to pass over differences that are only in empty cells, and to name the line of any other."""
        width, needed, rows = self.header.width, self.header.used[-1] + 1, []
        lines = io.StringIO(piece, newline="")
        for line, row in _records(lines, self.delimiter, self.spaced, self.text.path, lines_before):
            if not any(map(str.strip, row)):
                continue
            if len(row) < needed or any(map(str.strip, row[width:])):
                remedy = (
                    "Add the missing cells, empty if need be"
                    if len(row) < needed
                    else "Quote a cell that holds the separator"
                )
                raise EllipsaError(
                    f"Line {line} of {self.text.path} has too {'few' if len(row) < needed else 'many'} fields: "
                    f"{len(row)} where the header has {needed}, in {self.delimiter.join(row)[:60]!r}. {remedy}, "
                    f"or if the file is misread, give {file_option('skip_rows')}, --delimiter or --decimal."
                )
            rows.append(row[:width] + [""] * (width - len(row)))
        return [text_array([row[position] or None for row in rows]) for position in range(width)]


def _arrow_input(data: pa.Buffer) -> pa.Buffer:
    """A copy that Arrow owns: its reading thread would abort the process if it freed Python's bytes during exit."""
    buffer = pa.allocate_buffer(len(data))
    np.copyto(np.frombuffer(buffer, np.uint8), np.frombuffer(data, np.uint8))
    return buffer


def _records(lines: Any, delimiter: str, spaced: bool, path: str, before: int) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of the line that it ends on."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced)
    try:
        for record in reader:
            yield before + reader.line_num, record
    except csv.Error:
        raise cell_size_error(f"Line {before + reader.line_num} of {path}") from None


def _line_start(data: bytes, position: int) -> int:
    start = data.rfind(b"\n", 0, position) + 1
    return max(start, data.rfind(b"\r", start, position) + 1)


def _count_lines(data: bytes, end: int) -> int:
    return _count(data, end, b"\n") or _count(data, end, b"\r")


def _count(data: bytes, end: int, mark: bytes) -> int:
    """Several times quicker than `bytes.count`, and other threads run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8, end) == ord(mark)))


@contextlib.contextmanager
def _open_bytes(path: str, gzipped: bool) -> Iterator[Any]:
    try:
        with (gzip.open if gzipped else open)(path, "rb") as raw:
            yield raw
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise EllipsaError(f"{path} is a damaged or unfinished gzip file. Copy or compress it again.") from None
    except OSError as error:
        raise EllipsaError(f"Could not read {path}: {error.strerror or error}.") from None


def _detect_encoding(path: str, gzipped: bool) -> str:
    """From the first lines that are not plain ASCII, however far down they are."""
    with _open_bytes(path, gzipped) as raw:
        while (chunk := raw.read(2**20) + raw.readline(2**20)) and chunk.isascii() and b"\0" not in chunk[:64]:
            if len(chunk) == 2**21 and not any(mark in chunk for mark in f"{_DELIMITERS}\r\n".encode()):
                raise cell_size_error(path)
    if not chunk:
        return "utf-8"
    import chardet

    telling = chunk if b"\0" in chunk[:64] else b"\n".join(line for line in chunk.splitlines() if not line.isascii())
    return (chardet.detect(telling, include_encodings=_ENCODINGS)["encoding"] or "utf-8").lower()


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
