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
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv

from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import text_array
from ellipsa.tables.file import File, file_option
from ellipsa.tables.formats.header import HEAD_ROWS, Header, find_header
from ellipsa.tables.formats.source import MAX_CELL_BYTES, Loader, Source, cell_size_error, check_cell_sizes
from ellipsa.tables.request import Origin

_DELIMITERS = ",;\t|"
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp949"]
_LONGEST_LINE = 2**25
_HEAD_CHARACTERS = 2**19
_SAMPLE_CHARACTERS = 2**14
# Text is parsed in pieces of some thousands of rows, which is what makes a call per column cheap.
_PIECE_CHARACTERS = (2**21, 2**23)


def open_delimited(file: File, gzipped: bool) -> Source:
    # The limit is the whole process's, and is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_BYTES))
    text = _Text(file.path, os.path.abspath(file.path), gzipped, file.encoding or _detect_encoding(file.path, gzipped))
    with text.open() as stream:
        skipped = sum(1 for _ in islice(text.lines(stream), file.skip_rows or 0))
        lines = list(io.StringIO(stream.read(_HEAD_CHARACTERS) + next(text.lines(stream), ""), newline=""))
    if lines and "\0" in lines[0]:
        raise EllipsaError(
            f"{file.path} is not text. Give a CSV, TSV, Parquet or xlsx file, or {file_option('encoding')}."
        )
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', lines[0], re.IGNORECASE) if lines else None
    if declared:
        skipped, lines = skipped + 1, lines[1:]
    lines = lines[: 10 * HEAD_ROWS]
    delimiter = file.delimiter or (declared[1] if declared else _detect_delimiter(lines, file))
    spaced = re.search(f'{re.escape(delimiter)} +"[^"{re.escape(delimiter)}\r\n]', "".join(lines)) is not None

    head = list(islice(_records(lines, delimiter, spaced, file.path, skipped), HEAD_ROWS))
    header = find_header([record for _, record in head], file)
    skipped = head[header.first_data_row - 1][0] if header.first_data_row else skipped
    reader = _Reader(text, delimiter, spaced, header, skipped)
    origin = Origin(header.named, file, delimiter, all_text=True, encoding=text.encoding)
    return Source(header.fields, origin, reader.loaders, header.notes, parts=None if gzipped else reader.parts)


@dataclass(frozen=True)
class _Text:
    path: str
    location: str
    """The absolute path, since a worker has another working folder."""
    gzipped: bool
    encoding: str

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[str]]:
        with _open_bytes(self.location, self.gzipped) as raw:
            try:
                yield io.TextIOWrapper(raw, "utf-8-sig" if self.encoding == "utf-8" else self.encoding, newline="")
            except UnicodeError:
                raise EllipsaError(
                    f"{self.path} is not {self.encoding} text throughout. "
                    f"Save it as UTF-8, or give its encoding with {file_option('encoding')}."
                ) from None

    def lines(self, stream: IO[str]) -> Iterator[str]:
        while line := stream.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise cell_size_error(self.path)
            yield line


@dataclass(frozen=True)
class _Reader:
    text: _Text
    delimiter: str
    spaced: bool
    """Whether quoted cells follow a space, which Arrow would take for part of the cell."""
    header: Header
    skipped_lines: int

    def loaders(self) -> Iterator[Loader]:
        return (partial(self._parse, piece, lines, last) for _, piece, lines, last in self._pieces())

    def parts(self) -> list[Loader]:
        return [partial(self._load, at, len(piece), lines, last) for at, piece, lines, last in self._pieces()]

    def _load(self, position: int, length: int, lines_before: int, last: bool) -> pa.Table:
        with self.text.open() as stream:
            stream.seek(position)
            return self._parse(stream.read(length), lines_before, last)

    def _pieces(self) -> Iterator[tuple[int, str, int, bool]]:
        """Whole rows at a time: where they begin, their text, the lines before them, and whether they are the last."""
        size = min(max(_PIECE_CHARACTERS[0], self.header.width << 18), _PIECE_CHARACTERS[1])
        with self.text.open() as stream:
            lines = self.text.lines(stream)
            before, last = sum(1 for _ in islice(lines, self.skipped_lines)), False
            while not last:
                position = stream.tell()
                piece = stream.read(size)
                piece = self._to_end_of_row(piece + next(lines, ""), lines, before)
                last = len(piece) < size
                yield position, piece, before, last
                before += _count_lines(piece)

    def _to_end_of_row(self, piece: str, lines: Iterator[str], lines_before: int) -> str:
        """Read on while `piece` ends inside a quoted cell."""
        opening = self._open_quote(piece) if '"' in piece and piece.count('"') % 2 else None
        if opening is None:
            return piece
        rest, length = [piece], len(piece) - opening
        for line in lines:
            rest.append(line)
            if self._open_quote('"' + line) is None:
                return "".join(rest)
            if (length := length + len(line)) > _LONGEST_LINE:
                break
        raise EllipsaError(
            f"Line {lines_before + _count_lines(piece[:opening]) + 1} of {self.text.path} opens a quote that is never "
            "closed, or a cell over the limit of 1 MB. Close the quote, or remove it."
        )

    def _open_quote(self, text: str) -> int | None:
        """Where the quote stands that is still open at the end. One in the middle of a cell opens nothing."""
        inside = f"[^{re.escape(self.delimiter)}\r\n{' ' * self.spaced}]"
        closed = re.match(f'(?:[^"]++|(?<={inside})"|"(?:[^"]++|"")*+")*+', text)
        return closed.end() if closed and closed.end() < len(text) else None

    def _parse(self, piece: str, lines_before: int, last: bool) -> pa.Table:
        names = list(map(str, range(self.header.width)))
        columns = None
        if not self.spaced:
            with contextlib.suppress(pa.ArrowInvalid):
                columns = pyarrow.csv.read_csv(
                    _arrow_input(piece.encode()),
                    pyarrow.csv.ReadOptions(use_threads=False, block_size=4 * len(piece) + 1, column_names=names),
                    pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
                    pyarrow.csv.ConvertOptions(
                        check_utf8=False,
                        column_types=dict.fromkeys(names, pa.string()),
                        null_values=[""],
                        strings_can_be_null=True,
                    ),
                ).columns
        cells = self.header.table(columns or self._parse_uneven(piece, lines_before), self.text.path, last)
        return check_cell_sizes(cells, self.text.path)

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


def _arrow_input(data: bytes) -> pa.Buffer:
    """A copy that Arrow owns: its reading thread would abort the process if it freed Python's bytes during exit."""
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    return buffer


def _records(lines: Any, delimiter: str, spaced: bool, path: str, before: int) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of the line that it ends on."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced)
    try:
        for record in reader:
            yield before + reader.line_num, record
    except csv.Error:
        raise cell_size_error(f"Line {before + reader.line_num} of {path}") from None


def _count_lines(text: str) -> int:
    return text.count("\n") or text.count("\r")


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
