"""What a caller asks of a table, and what is known of where the table came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ellipsa.arrays import ColumnKey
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


@dataclass(frozen=True)
class Origin:
    """Where a table came from, as far as that bears on reading its cells and on naming them in messages."""

    named: bool = True
    file: File | None = None
    delimiter: str | None = None
    """Set for delimited text."""
    all_text: bool = False
    """Whether the cells are text only because the format has no types."""
    encoding: str = "utf-8"

    @property
    def title(self) -> str:
        return self.file.path if self.file else "the table"

    def row(self, position: int) -> str:
        return f"Data row {position + 1} of {self.file.path}" if self.file else f"Row {position}"


def is_key(value: object) -> bool:
    """Whether `weights` or `target` names a column, rather than giving a value per row."""
    return isinstance(value, str | int | np.integer) and not isinstance(value, bool)
