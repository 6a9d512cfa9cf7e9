"""Finds the table in a grid of text: below a title, and between empty rows and columns."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Booleans, Integers
from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import contiguous, holds, text_buffers, to_arrow
from ellipsa.tables.columns.labels import MISSING_NUMBERS
from ellipsa.tables.file import EmptyTableError, File, file_option
from ellipsa.tables.formats.source import with_facts, with_lines
from ellipsa.tables.frames import require_distinct
from ellipsa.tables.schema import default_names, unnamed_column

HEAD_ROWS = 100
_MOST_TITLE_ROWS = 30
FIGURE = re.compile(r"\W*\d[\d\WTZeE]*")  # a number or a date
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class Header:
    first_data_row: int
    """A position among the rows that the header was found in."""
    width: int
    """How many cells a row has, those of unused columns included."""
    used: tuple[int, ...]
    names: tuple[str, ...]
    named: bool
    notes: tuple[str, ...]

    @property
    def fields(self) -> pa.Schema:
        return pa.schema([(name, pa.string()) for name in self.names])

    def table(self, columns: Sequence[pa.Array | pa.ChunkedArray], lines: Integers, path: str) -> pa.Table:
        """The used columns, less empty rows. `lines` says where each row is in the file."""
        for position in sorted(set(range(self.width)) - set(self.used)):
            if not (blank := _is_blank(columns[position])).all():
                raise EllipsaError(
                    f"{path} has a row with too many fields: {columns[position][int(blank.argmin())].as_py()[:60]!r} "
                    f"stands in column {position + 1}, which has no name. Name that column, or remove the cell."
                )
        cells = pa.Table.from_arrays([columns[position] for position in self.used], schema=self.fields)
        empty = _is_blank(cells.column(0))
        for column in cells.columns[1:]:
            if len(rows := np.flatnonzero(empty)):
                empty[rows] = _is_blank(column.take(to_arrow(rows)))
        if empty.any():
            cells, lines = cells.filter(to_arrow(~empty)), lines[~empty]
            # Those at the end shift no row, and most editors leave one.
            cells = with_facts(cells, empty_rows=np.trim_zeros(~empty, "b").size - len(cells))
        return with_lines(cells, lines)


def find_header(head: Sequence[Sequence[str]], file: File) -> Header:
    """From the first rows of a file, after those that the user asked to skip."""
    rows = {index: [cell.strip() for cell in row] for index, row in enumerate(head) if any(map(str.strip, row))}
    if not rows:
        raise EmptyTableError(
            f"{file.path} is empty after the lines left out by {file_option('skip_rows')}."
            if file.skip_rows
            else f"{file.path} is empty. Give a table with a header and at least one row."
        )
    figures = _figure_columns(list(rows.values()))
    told = file.skip_rows is not None or file.header is False
    prose = {index for index in rows if all(cell.startswith(" ") for cell in head[index][1:] if cell)}
    at = min(rows) if told else _below_title(rows, figures, prose, file.header)
    body = [row for index, row in rows.items() if index > at]
    notes: tuple[str, ...] = (f"Skipped {at} line{'s' * (at > 1)} above the header.",) if at > min(rows) else ()
    if file.header is False:
        used = tuple(sorted(_filled_columns([rows[at], *body]) & set(range(len(rows[at])))))
        return Header(at, len(rows[at]), used, default_names(len(used)), False, notes)

    titles = rows[at]
    if file.header is None and (_is_data(titles, figures, body) or _repeats_below(titles, body)):
        raise EllipsaError(
            f"{file.path} seems to have no header: it begins with {', '.join(titles)[:60]!r}. Add column names, "
            "or give --no-header (el.File(path, header=False) in Python). If these are the names, give --header "
            f"(header=True), and if the header is further down, {file_option('skip_rows')}."
        )
    used = tuple(sorted(_filled_columns([titles, *body]) & set(range(len(titles)))))
    names = tuple(unicodedata.normalize("NFC", titles[position]) or unnamed_column(position) for position in used)
    require_distinct(
        names, file.path, f"Rename them, or if the header is further down, give {file_option('skip_rows')}"
    )
    if len(used) > 1 and len(body) > 2 and _holds_units(body[0], figures, body[1:]):
        notes += (f"Skipped the row of units or remarks below the header: {', '.join(filter(None, body[0]))[:60]!r}.",)
        at, body = min(index for index in rows if index > at), body[1:]
    # Some programs end every row but the header with a separator.
    width = len(titles) + (bool(body) and all(row[len(titles) :] == [""] for row in body))
    return Header(at + 1, width, used, names, True, notes)


def _below_title(rows: dict[int, list[str]], figures: set[int], prose: set[int], header: bool | None) -> int:
    """The header is the fullest row above the data. A title is far narrower, or is `prose`, cut at its commas."""
    left = min(_filled_columns(list(rows.values())))
    # The column of a saved index has no name.
    fullness = {
        index: sum(map(bool, row)) + (row[left:][:1] == [""] and all(row[left + 1 :])) for index, row in rows.items()
    }
    usual = sorted(fullness.values())[len(rows) * 3 // 4]
    wide = [index for index in list(rows)[:_MOST_TITLE_ROWS] if 2 * fullness[index] > usual]
    data = next((index for index in wide if _is_data(rows[index], figures, [])), None)
    if data is None:
        return next((index for index in wide if len(rows[index]) >= usual), min(rows))
    above = [index for index in wide if index < data and _cells_in(rows[index], figures)]
    if header or not above:
        above.append(data)
    if above == [data] and not header:
        # With no other candidate, a sparse row just above the data is its header, unless it is one cell.
        before = max((index for index in rows if index < data), default=data)
        return before if fullness[before] > 1 or usual <= 2 else data
    gap = max((index for index in range(above[-1]) if index not in rows), default=-1)
    return max((index for index in above if index > gap), key=lambda index: (index not in prose, fullness[index]))


def _figure_columns(rows: list[list[str]]) -> set[int]:
    """The columns that hold mostly numbers or dates, going by the last few rows."""
    votes: dict[int, int] = {}
    for row in rows[-min(12, (len(rows) + 1) // 2) :]:
        for position, cell in enumerate(row):
            if cell.lower() not in MISSING_NUMBERS:
                votes[position] = votes.get(position, 0) + (1 if FIGURE.fullmatch(cell) else -1)
    return {position for position, vote in votes.items() if vote > 0}


def _cells_in(row: list[str], columns: set[int]) -> list[str]:
    return [cell for position, cell in enumerate(row) if position in columns and cell.lower() not in MISSING_NUMBERS]


def _is_data(row: list[str], figures: set[int], body: list[list[str]]) -> bool:
    """Whether a row has figures where the body has, other than years in order or the numbers 0, 1, 2 as names."""
    cells = _cells_in(row, figures)
    found = [cell for cell in cells if FIGURE.fullmatch(cell)]
    if 2 * len(found) <= len(cells):
        return False
    below = [cell for other in body[:5] for cell in _cells_in(other, figures)]
    years = all(map(_YEAR.fullmatch, found)) and found == sorted(set(found)) and not any(map(_YEAR.fullmatch, below))
    numbered = found == list(map(str, range(len(found)))) and any("." in cell for cell in below)
    return len(found) == 1 or not (years or numbered)


def _holds_units(row: list[str], figures: set[int], body: list[list[str]]) -> bool:
    """Whether a row has only words above the figures, which no other row has, and is otherwise unlike a row of data."""
    words = _cells_in(row, figures)
    if not words or any(re.search(r"(?<![A-Za-z^])\d", word) for word in words):
        return False
    recurring = any(word in _cells_in(other, figures) for other in body for word in words)
    labels = [cell for position, cell in enumerate(row) if position not in figures and cell[:1] not in "([-"]
    lone_word = len(words) == 1 and re.fullmatch(r"[A-Za-z ]{5,}", words[0])  # more likely "unknown" than a unit
    return not (recurring or lone_word) and (not labels or len(set(words)) > 2)


def _repeats_below(titles: list[str], body: list[list[str]]) -> bool:
    """Whether each title is also a value of its column, though the row as a whole is not a repeated header."""
    others = [row for row in body if row != titles]
    return all(any(row[position : position + 1] == [title] for row in others) for position, title in enumerate(titles))


def _filled_columns(rows: list[list[str]]) -> set[int]:
    return {position for row in rows for position, cell in enumerate(row) if cell}


def _is_blank(text: pa.Array | pa.ChunkedArray) -> Booleans:
    """Only a cell that does not begin with a printable ASCII character is looked at closely."""
    data, starts = text_buffers(text := contiguous(text))
    first = np.frombuffer(data or b" ", np.uint8).take(starts[:-1], mode="clip")
    blank = holds(text.is_null())
    if len(rows := np.flatnonzero(((first <= 32) | (first > 127)) & ~blank)):
        blank[rows] = holds(pc.utf8_is_space(text.take(to_arrow(rows))))
    return blank
