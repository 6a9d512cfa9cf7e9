"""What a sheet holds beside its values: the type and number format of each cell, and formulas with no result."""

import posixpath
import re
import zipfile
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np
import pyarrow as pa

from ellipsa.tables.formats.records import EMPTY, ERROR, TEXT

GENERAL = 0
# The numbers of Excel's built-in formats 0% and 0.00%.
_PERCENT_FORMATS = (9, 10)


@dataclass(frozen=True)
class SheetColumn:
    """The data rows of one column."""

    text: pa.Array
    types: Any
    """Positions in `records.TYPES`."""
    formats: Any
    """Objects: a format's code, or the number of a built-in one, which Excel shows in the reader's own locale."""

    @cached_property
    def usual(self) -> tuple[int, Any]:
        """The commonest type, and the format of a cell that has it."""
        counts = np.bincount(self.types, minlength=ERROR + 1)
        counts[[EMPTY, ERROR]] = 0
        kind = int(counts.argmax())
        return (kind, self.formats[np.argmax(self.types == kind)]) if counts.any() else (TEXT, GENERAL)


@dataclass(frozen=True)
class Sheet:
    columns: Mapping[str, SheetColumn]

    @classmethod
    def joined(cls, sheets: Sequence["Sheet"]) -> "Sheet":
        def join(own: list[SheetColumn]) -> SheetColumn:
            types, formats = (
                np.concatenate([each.types for each in own]),
                np.concatenate([each.formats for each in own]),
            )
            return SheetColumn(pa.concat_arrays([each.text for each in own]), types, formats)

        return cls({name: join([each.columns[name] for each in sheets]) for name in sheets[0].columns})


class Markup:
    """One pass over a sheet's XML in an xlsx file, for what the reader of values does not tell. Counts from 0."""

    def __init__(self, archive: zipfile.ZipFile | None, name: str) -> None:
        self.unsaved: list[tuple[int, int]] = []
        """The cells with a formula that has not been worked out."""
        self.n_cells = 0
        """The size of the rectangle around the filled cells."""
        self._styled, self._formats = array("i"), [GENERAL]
        if archive is not None:
            self._read(archive, name)

    def formats(self, rows: Any, column: int) -> Any:
        """The number formats in some ascending rows of a column."""
        cells = self._by_column.get(column, np.zeros((0, 3), int))
        cells = cells[np.isin(cells[:, 0], rows) & (cells[:, 2] < len(self._formats))]
        formats = np.full(len(rows), self._formats[0], object)
        formats[np.searchsorted(rows, cells[:, 0])] = np.array(self._formats, object)[cells[:, 2]]
        return formats

    @cached_property
    def _by_column(self) -> dict[int, Any]:
        cells = np.array(self._styled).reshape(-1, 3)
        cells = cells[np.argsort(cells[:, 1], kind="stable")]
        columns, starts = np.unique(cells[:, 1], return_index=True)
        return dict(zip(columns.tolist(), np.split(cells, starts[1:]), strict=False))

    def _read(self, archive: zipfile.ZipFile, name: str) -> None:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        sheet = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == name)
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        target = next(each.get("Target", "") for each in links if each.get("Id") == link)
        if "xl/styles.xml" in archive.namelist():
            self._formats = list(_number_formats(ElementTree.fromstring(archive.read("xl/styles.xml")))) or [GENERAL]
        with archive.open(posixpath.normpath(posixpath.join("/xl", target))[1:]) as stream:
            results = self._scan(stream)
        # Libraries that cannot calculate save a zero for every formula, and ask for all to be worked out on opening.
        pending = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
        blanks = ("", "0") if pending and set(results.values()) <= {"", "0"} else ("",)
        self.unsaved = [cell for cell, result in results.items() if result in blanks]

    def _scan(self, stream: Any) -> dict[tuple[int, int], str]:
        """The result of each formula. Text is only listened to after a formula, which halves the time."""
        parser, results = expat.ParserCreate(), dict[tuple[int, int], str]()
        row = column = bottom = right = -1
        cell: dict[str, str] = {}

        def result(text: str) -> None:
            results[row, column] += text.strip()

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal row, column, bottom, right, cell
            tag = tag.rpartition(":")[2]
            if tag == "c":
                cell, parser.CharacterDataHandler = attributes, None
                column = column_number(cell["r"].rstrip("0123456789")) if "r" in cell else column + 1
                if "s" in cell:
                    self._styled.extend((row, column, int(cell["s"])))
            elif tag in ("v", "is"):
                bottom, right = max(bottom, row), max(right, column)
                if (row, column) in results:
                    # A formula may give empty text, which is a result.
                    results[row, column], parser.CharacterDataHandler = "text" * (cell.get("t") == "str"), result
            elif tag == "f" and cell:
                results[row, column] = ""
            elif tag == "row":
                row, column = int(attributes.get("r", row + 2)) - 1, -1
            else:
                cell, parser.CharacterDataHandler = {}, None

        parser.StartElementHandler = start
        parser.ParseFile(stream)
        self.n_cells = (bottom + 1) * (right + 1)
        return results


def is_percent_format(number_format: Any) -> bool:
    """Whether a cell shows a hundred times its value. A sign that is quoted or escaped is only an ornament."""
    if isinstance(number_format, str):
        return "%" in re.sub(r'"[^"]*"|[\\_*].', "", number_format)
    return number_format in _PERCENT_FORMATS


def _number_formats(styles: ElementTree.Element) -> Iterator[Any]:
    codes = {each.get("numFmtId"): each.get("formatCode") for each in styles.iterfind("{*}numFmts/{*}numFmt")}
    for style in styles.iterfind("{*}cellXfs/{*}xf"):
        yield codes.get(style.get("numFmtId")) or int(style.get("numFmtId", GENERAL))


@cache
def column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(re.sub(r"\W", "", letters)))) - 1
