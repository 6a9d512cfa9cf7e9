"""How all the columns of a table are read: from cells to a block of numbers, and back."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ellipsa import kernels
from ellipsa.arrays import Array, Integers
from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import plain, to_arrow
from ellipsa.tables.blocks import Block, Strays
from ellipsa.tables.checks import check_target, check_weights, is_complete, unseen_error
from ellipsa.tables.columns.reading import Reading
from ellipsa.tables.file import file_option, option
from ellipsa.tables.request import Origin
from ellipsa.tables.schema import Column, Schema, listing
from ellipsa.tables.states import gaps_of, state_codes


@dataclass(frozen=True)
class Layout:
    """Small and picklable, so a per-block function may hold it where it must not hold the rows."""

    readings: tuple[Reading, ...]
    """Every column of the table, in its order."""
    schema: Schema
    sources: tuple[int | None, ...]
    """Which of the table's columns each column of the schema comes from. None is a model's column that is ignored."""
    origin: Origin
    keep_strays: bool = False
    decimal: str = "."
    """The decimal mark for numbers that are written beside these cells."""
    keep_unlabelled: bool = False

    @classmethod
    def of_numbers(cls, schema: Schema) -> "Layout":
        """For a table whose columns are exactly those of `schema`."""
        readings = tuple(Reading(column.name, column.kind, column) for column in schema.columns)
        return cls(readings, schema, tuple(range(len(readings))), Origin(schema.named))

    @cached_property
    def target(self) -> Column | None:
        return next((reading.column for reading in self.readings if reading.role == "target"), None)

    @property
    def weighted(self) -> bool:
        return any(reading.role == "weights" for reading in self.readings)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a user should know of how the columns were read."""
        notes = [note for reading in self.readings if (note := reading.note)]
        if carried := [f"{reading.name} ({reading.remark})" for reading in self.readings if reading.carried]:
            subject = "These columns are" if len(carried) > 1 else "This column is"
            notes.insert(0, f"{subject} carried as text and not modelled: {listing(carried)}.")
        return (*notes, *(() if self.keep_strays else self._unseen_notes))

    @property
    def stray_notes(self) -> tuple[str, ...]:
        """For a caller that keeps strays and does not report each one."""
        unread = unread_notes({each.name: each.n_strays for each in self.readings})
        return (*unread, *(self._unseen_notes if self.keep_strays else ()))

    @property
    def _unseen_notes(self) -> tuple[str, ...]:
        return tuple(
            f"Column {each.name} has {each.n_unseen:,} cell{'s' * (each.n_unseen > 1)} with a label that the model "
            f"has not seen, such as {each.unseen[:40]!r}. Such a label counts as unknown."
            for each in self.readings
            if each.n_unseen and each.role == "category"
        )

    def encode(self, cells: pa.Table, rows: int | Integers, weights: Any = None, target: Any = None) -> Block:
        """`rows` is the position in the table of the first row, or of each. `weights` and `target` are encoded."""
        columns = cells.columns
        start = rows if isinstance(rows, int) else 0

        def place(row: int) -> str:
            return self.origin.row(start + row if isinstance(rows, int) else rows[row])

        values = np.empty((len(cells), len(self.sources)), order="F")
        found = []
        for position, source in enumerate(self.sources):
            if source is None:
                values[:, position] = np.nan
                continue
            values[:, position], strays = self.readings[source].encode(columns[source])
            if self.keep_strays and (infinite := np.isinf(values[:, position])).any():
                values[infinite, position] = np.nan
                strays = infinite if strays is None else strays | infinite
            if strays is not None and strays.any():
                if not self.keep_strays and self.readings[source].role != "category":
                    raise self._stray_error(source, columns[source], strays, place)
                texts = plain(columns[source]).filter(to_arrow(strays)).to_pylist()
                found += [
                    (row, position, str(text).strip())
                    for row, text in zip(np.flatnonzero(strays).tolist(), texts, strict=True)
                ]
        for source, reading in enumerate(self.readings):
            if reading.role in ("weights", "target"):
                encoded, strays = reading.encode(columns[source])
                if strays is not None and strays.any():
                    raise self._stray_error(source, columns[source], strays, place)
                encoded = encoded.astype(np.float64, copy=False)
                if reading.role == "weights":
                    weights = check_weights(encoded, place)
                else:
                    assert reading.column is not None
                    target = check_target(encoded, reading.column, place, self.keep_unlabelled)
        complete = is_complete(values, self.schema, place)
        return Block(values, weights, target, start, complete, Strays.of(sorted(found)), lambda: cells)

    def fill(self, block: Block, values: Array) -> pa.Table:
        """The block's cells as written, with empty ones taken from `values` (n, d) and spelled like their column."""
        assert block.cells is not None
        cells = block.cells()
        values = kernels.to_host(values)
        gaps = gaps_of(block)
        for position, column in enumerate(self.schema.columns):
            given = ~np.isnan(values[:, position])
            gaps[:, position] &= given | (state_codes(values[:, position]) >= 0) if column.states else given
        columns = cells.columns
        for position, source in enumerate(self.sources):
            # A column without a type takes one from its new cells, and must do so in every block.
            if source is not None and (gaps[:, position].any() or pa.types.is_null(columns[source].type)):
                rows = np.ascontiguousarray(gaps[:, position])
                columns[source] = self.readings[source].fill(columns[source], rows, values[rows, position])
        return pa.Table.from_arrays(columns, names=cells.column_names)

    def readings_of(self, cells: pa.Table) -> tuple[Reading | None, ...]:
        """For each column its reading, if `cells` begins with this table's columns. Added ones have none."""
        own = cells.column_names[: len(self.readings)] == [reading.name for reading in self.readings]
        known = self.readings if own else ()
        return (*known, *[None] * (cells.num_columns - len(known)))

    def typed(self, cells: pa.Table) -> pa.Table:
        """Cells from a CSV file or a workbook as numbers, dates and labels. Other tables have their types already."""
        if not self.origin.all_text:
            return cells
        columns = [
            column if reading is None or self.origin.types.get(reading.name) == "text" else reading.typed(column)
            for reading, column in zip(self.readings_of(cells), cells.columns, strict=True)
        ]
        return pa.Table.from_arrays(columns, names=cells.column_names)

    def _stray_error(self, source: int, cells: Any, strays: Any, place: Any) -> EllipsaError:
        reading, row = self.readings[source], int(strays.argmax())
        assert reading.column is not None
        if reading.column.kind == "category":
            return unseen_error(place(row), reading.column, str(cells[row].as_py()))
        cell = f"{place(row)}, column {reading.name} holds {str(cells[row].as_py())[:60]!r}"
        missing = f"mark such cells as missing with {file_option('na')}" if self.origin.file else "make it missing"
        return EllipsaError(
            f"{cell}, which is not a {reading.noun}. Correct it, {missing}, "
            f"or name the column in {option('ignore')} or --categorical."
        )


def unread_notes(n_strays: Mapping[str, int]) -> tuple[str, ...]:
    """A sentence, if any of these columns has strays."""
    unread = [f"{count:,} in {name}" for name, count in n_strays.items() if count]
    return (f"Cells that are not numbers or dates like the rest count as unknown: {listing(unread)}.",) * bool(unread)
