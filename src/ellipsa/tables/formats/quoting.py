"""Where the rows of delimited text end. A quote encloses a cell only if it is the cell's first character."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Integers
from ellipsa.tables.arrow import plain, to_arrow, to_numpy
from ellipsa.tables.formats.header import FIGURE

# Prose has this many separators in just the places where rows would have them only by rare chance.
_TELLING_SEPARATORS = 4
_CACHED_BYTES = 2**18


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quotes: bool = True
    spaced: bool = False
    """Whether quoted cells follow a space, which Arrow would take for part of the cell."""

    def whole_rows(self, data: bytes | bytearray, end: int) -> tuple[int, bool]:
        """How many of the bytes up to `end`, where a line begins, are whole rows, and whether they need `requoted`."""
        if not self.quotes or data.find(b'"', 0, end) < 0:
            return end, False
        if (quotes := self._paired_quotes(data, end)) is not None:
            while (count := int(np.searchsorted(quotes, end))) % 2:
                end = line_start(data, int(quotes[count - 1]))
            return end, False
        return self._rows.match(data, 0, end).end(), True  # type: ignore[union-attr]

    def requoted(self, rows: bytes) -> bytes:
        """Quote each cell such as `"Best" buy`, of which a parser would drop the quotes."""

        def requote(found: re.Match[bytes]) -> bytes:
            return found[1] + b'"%s"' % found[2].replace(b'"', b'""') if found[2] else found[0]

        return self._up_to_loose_cell.sub(requote, rows)

    def swallowed_rows(self, columns: list[pa.Array], position: int, breaks: Integers) -> int | None:
        """The first row whose cell in this column, which has `breaks`, looks like rows between two stray quotes."""
        rows, width = np.flatnonzero(breaks), len(columns)
        cells = plain(columns[position]).take(to_arrow(rows))
        first, last = (
            to_numpy(pc.count_substring(pc.replace_substring_regex(cells, rest, ""), self.delimiter))
            for rest in (r"(?s)[\r\n].*", r"(?s).*[\r\n]")
        )
        for row in rows[(first == width - 1 - position) & (last == position) & (width > 1)].tolist():
            own = [column[row].as_py() or "" for column in columns]
            top, *middle, bottom = (line.split(self.delimiter) for line in re.split(r"[\r\n]+", own[position]))
            others = [*bottom[:-1], "", *top[1:]]
            figures = [bool(FIGURE.fullmatch(b)) for a, b in zip(own, others, strict=True) if b and FIGURE.fullmatch(a)]
            telling = all(figures) if figures else (len(middle) + 1) * (width - 1) >= _TELLING_SEPARATORS
            escaped = '"' in own[position]  # whoever doubles quotes knows what they are for
            if telling and not escaped and 2 * sum(len(line) == width for line in middle) >= len(middle):
                return row
        return None

    def _paired_quotes(self, data: bytes | bytearray, end: int) -> Integers | None:
        """Where the quotes are, if every other one begins a cell and the next ends it, as programs write them."""
        codes = np.frombuffer(data, np.uint8, end)
        quotes = np.flatnonzero(codes == ord('"'))
        borders = np.zeros(256, bool)
        borders[list(f'{self.delimiter}"\r\n'.encode())] = True
        before, after = codes.take(quotes[0::2] - 1, mode="clip"), codes.take(quotes[1::2] + 1, mode="clip")
        return quotes if not self.spaced and borders.take(before).all() and borders.take(after).all() else None

    @cached_property
    def _grammar(self) -> tuple[str, str, str]:
        """Patterns for the separator, a cell that parsers read rightly, and one that goes on after its second quote."""
        mark, space = re.escape(self.delimiter), "" if self.delimiter == " " else " *+"
        lead = space * self.spaced
        quoted = rf'"(?:[^"]++|"")*+"{space}(?![^{mark}\r\n])'
        return mark, rf'{lead}(?:{quoted}|(?!")[^{mark}\r\n]*+)', rf'{lead}"[^"\r\n]*+"[^{mark}\r\n]*+'

    @cached_property
    def _rows(self) -> re.Pattern[bytes]:
        mark, usual, loose = self._grammar
        cell = f"(?>{usual}|{loose})"
        return re.compile(rf"(?:{cell}(?:{mark}{cell})*+(?:\r\n?|\n|\Z))*+".encode())

    @cached_property
    def _up_to_loose_cell(self) -> re.Pattern[bytes]:
        mark, usual, loose = self._grammar
        return re.compile(rf"((?:{usual}[{mark}\r\n])*+)(?:{usual}|({loose}))".encode())


def line_start(data: bytes | bytearray, position: int) -> int:
    start = data.rfind(b"\n", 0, position) + 1
    start = max(start, data.rfind(b"\r", start, position) + 1)
    return start + (data[start - 1 : start + 1] == b"\r\n")


def count_lines(data: bytes | bytearray, end: int) -> int:
    """Several times quicker than `bytes.count`, and other threads run meanwhile."""
    codes, count = np.frombuffer(data, np.uint8, end), 0
    has_returns = data.find(b"\r", 0, end) >= 0
    for start in range(0, end, _CACHED_BYTES):
        ends = codes[start : start + _CACHED_BYTES + 1] == ord("\n")
        if has_returns:
            returns = codes[start : start + _CACHED_BYTES + 1] == ord("\r")
            returns[:-1] &= ~ends[1:]
            ends |= returns
        count += int(np.count_nonzero(ends[:_CACHED_BYTES]))
    return count
