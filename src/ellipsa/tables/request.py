"""What a caller asks of a table, and what is known of where the table came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from ellipsa.arrays import ColumnKey, Integers
from ellipsa.progress import Reporter, silent
from ellipsa.tables.file import File
from ellipsa.tables.schema import Column, Schema


@dataclass(slots=True)
class Request:
    """The arguments of `open_rows`."""

    like: Schema | None = None
    mixed: bool = False
    weights: Any = None
    target: Any = None
    target_kind: Literal["number", "category", "auto"] | Column = "number"
    ignore: Sequence[ColumnKey] = ()
    categorical: Sequence[ColumnKey] = ()
    keep_strays: bool = False
    report: Reporter = silent
    keep_unlabelled: bool = False
    """Whether a missing class label is NaN, and not an error."""

    @property
    def takes_numbers_as_they_are(self) -> bool:
        """Whether every column of a table of numbers would be modelled, with no encoding."""
        picks = len(self.ignore) or len(self.categorical) or is_key(self.weights) or is_key(self.target)
        return not picks and (self.like is None or self.like.all_numbers)

    def takes_as_it_is(self, kind: np.dtype, width: int) -> bool:
        """Whether an array of this type and width is already encoded."""
        numbers = kind.kind in ("fiu" if self.mixed and self.like is None else "fiub")
        fits = width > 0 and (self.like is None or width == len(self.like.columns))
        return numbers and fits and self.takes_numbers_as_they_are


class FilePart(NamedTuple):
    """One of the files that make up a table."""

    path: str
    n_rows: int


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a table came from, as far as that bears on reading its cells, finding them again and writing them back."""

    named: bool = True
    file: File | None = None
    delimiter: str | None = None
    """Set for delimited text."""
    all_text: bool = False
    """Whether cells are given as text because the format has no types, or has one for each cell."""
    encoding: str = "utf-8"
    newline: str = "\n"
    """What ends a row of delimited text."""
    types: Mapping[str, str] = field(default_factory=dict)
    """For columns given as text, the type that all their cells had in the source, such as "number" or "text"."""
    marks: Mapping[str, str] = field(default_factory=dict)
    """For columns with cells that were numbers in the source, the decimal mark that these were spelled with."""
    fields: Any = None
    """A Parquet file's `pyarrow.Schema`, with its metadata."""
    sheet: Any = None
    """For a workbook, the `formats.sheets.Sheet` with each cell's type and number format."""
    parts: tuple[FilePart, ...] = ()
    lines: Integers | None = None
    """(k, 2): a row's position and its line in its file, for each row that is not on the line after the last."""

    @property
    def title(self) -> str:
        return self.file.path if self.file else "the table"

    @property
    def shifted(self) -> bool:
        """Whether a row's number is not enough to find it, as it is where the rows follow one header line by line."""
        return len(self.parts) > 1 or (self.lines is not None and self.lines[:2].tolist() not in ([], [[0, 2]]))

    def part_of(self, positions: Any) -> Any:
        """The index in `parts` of the file that each of these rows came from."""
        return np.searchsorted(self._part_ends, positions, side="right")

    def where(self, position: int) -> str:
        """Such as "line 8" or "sheet row 8 of days/2.xlsx". Empty if there is no more to say than the row's number."""
        part = int(self.part_of(position)) if len(self.parts) > 1 else None
        if self.lines is not None and len(self.lines):
            row, line = self.lines[np.searchsorted(self.lines[:, 0], position, side="right") - 1]
            place = f"{'sheet row' if self.sheet else 'line'} {line + position - row}"
        elif part is not None:
            place = f"row {position - self._part_ends[part] + self.parts[part].n_rows + 1}"
        else:
            return ""
        return place if part is None else f"{place} of {self.parts[part].path}"

    def row(self, position: int) -> str:
        if not self.file:
            return f"Row {position}"
        return f"Data row {position + 1} of {self.file.path}" + (f" ({self.where(position)})" if self.shifted else "")

    @cached_property
    def _part_ends(self) -> Integers:
        return np.cumsum([part.n_rows for part in self.parts], dtype=np.int64)


def is_key(value: object) -> bool:
    """Whether `weights` or `target` names a column, rather than giving a value per row."""
    return isinstance(value, str | int | np.integer) and not isinstance(value, bool)
