"""From a block of a table to what a model of cells looks at: each column's numbers, and its texts as written."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa import kernels
from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.table_model.cells.float_noise import denoised
from ellipsa.tables.arrow import is_text, plain, text_array, to_arrow, to_numpy
from ellipsa.tables.columns.labels import means_missing
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.columns.reading import Reading
from ellipsa.tables.rows import Block

# A column's tail is followed twenty orders of magnitude beyond its numbers, which must not overflow.
_LARGEST = 1e250


class Field(NamedTuple):
    """Where a table holds a column."""

    reading: Reading
    style: str
    source: int
    """Among all the table's columns."""
    position: int | None
    """In its schema, unless it is only carried."""


class Raw(NamedTuple):
    numbers: Floats | None
    positions: Integers | None
    """Each row's place among `texts`, or -1. In a column of numbers the texts are its stray words."""
    texts: list[str]

    def take(self, rows: Integers) -> "Raw":
        numbers, positions = self.numbers, self.positions
        return Raw(
            None if numbers is None else numbers[rows], None if positions is None else positions[rows], self.texts
        )

    def denoised(self, noisy: bool) -> "Raw":
        return self._replace(numbers=denoised(self.numbers)) if noisy and self.numbers is not None else self

    @property
    def keys(self) -> Floats:
        """Numbers in the order of the cells, and NaN where there is no value."""
        if self.numbers is not None:
            return self.numbers
        assert self.positions is not None
        return np.where(self.positions < 0, np.nan, self.positions)


def fields_of(layout: Layout) -> dict[str, Field]:
    """By the name that the schema gives each. Columns that the user left out are absent."""
    fields = {}
    positions = {source: position for position, source in enumerate(layout.sources)}
    for source, reading in enumerate(layout.readings):
        if source in positions:
            column = layout.schema.columns[positions[source]]
            style = "text" if column.kind == "category" else "time" if column.time_of_day else column.kind
            fields[column.name] = Field(reading, style, source, positions[source])
        elif reading.carried or (reading.role == "ignored" and reading.remark):
            fields[reading.name] = Field(reading, "text", source, None)
    return fields


@dataclasses.dataclass(frozen=True)
class Page:
    """A block's cells in the columns of a model. A field is None where the table lacks the column."""

    block: Block
    fields: Sequence[Field | None]
    texts: dict[int, Raw] = dataclasses.field(default_factory=dict)
    """The columns of text that have been read, by their source. Sorting their texts takes long."""

    def raw(self, column: int) -> Raw | None:
        field = self.fields[column]
        if field is None:
            return None
        if field.style != "text":
            return self._read(field)
        if field.source not in self.texts:
            self.texts[field.source] = self._read(field)
        return self.texts[field.source]

    def _read(self, field: Field) -> Raw:
        strays = self.block.strays
        if field.position is None:
            return _as_texts(self._written(field), None, field.reading)
        values = np.clip(self._values[:, field.position], -_LARGEST, _LARGEST, dtype=np.float64)
        odd = np.zeros(0, np.int64) if strays is None else np.flatnonzero(strays.columns == field.position)
        if field.style == "text":
            blank = np.isnan(values)
            if strays is not None:
                blank[strays.rows[odd]] = False
            return _as_texts(self._written(field), blank, field.reading)
        if strays is None or not len(odd):
            return Raw(values, None, [])
        texts, places = np.unique(np.array([strays.texts[at] for at in odd], object), return_inverse=True)
        positions = np.full(len(values), -1)
        positions[strays.rows[odd]] = places
        return Raw(values, positions, texts.tolist())

    def as_written(self, column: int, rows: Integers) -> list[str]:
        field = self.fields[column]
        assert field is not None
        if field.style != "text" and field.position is not None and field.reading.spelling is None:
            spelt = field.reading.spell(self._values[rows, field.position]).to_pylist()
            if None not in spelt:
                return spelt
        return _text(self._written(field).take(to_arrow(rows))).to_pylist()

    def spelt(self, column: int, values: Floats | list[str]) -> list[str]:
        """Numbers, or labels of a model, as this table would write them."""
        field = self.fields[column]
        if field is None:
            return list(map(str, values))
        if not isinstance(values, list):
            return field.reading.spell(values).to_pylist()
        if field.reading.spelling is None or not values:
            return values
        codes = field.reading.encode(text_array(values))[0]
        return [new or old for new, old in zip(field.reading.spell(codes).to_pylist(), values, strict=True)]

    @cached_property
    def _values(self) -> Floats:
        return kernels.to_host(self.block.values)

    @cached_property
    def _cells(self) -> pa.Table:
        assert self.block.cells is not None
        return self.block.cells()

    def _written(self, field: Field) -> pa.Array:
        return plain(self._cells.column(field.source))


def _as_texts(cells: pa.Array, blank: Booleans | None, reading: Reading) -> Raw:
    """The distinct texts are sorted, so that nothing depends on the order of the rows."""
    if pa.types.is_nested(cells.type) or pa.types.is_null(cells.type):
        return Raw(None, np.full(len(cells), -1), [])
    encoded = cells.dictionary_encode()
    texts, places = _text(encoded.dictionary), to_numpy(encoded.indices, -1)
    if reading.spelling is not None:  # codes that are numbers, with or without the ".0" of a column that has gaps
        texts = pc.replace_substring_regex(texts, r"^(-?\d+)\.0+$", r"\1")
    if blank is None:
        blank = np.append(means_missing(texts, reading.na), True)[places]
    places = np.where(blank, -1, places)
    used = np.flatnonzero(np.bincount(places + 1, minlength=len(texts) + 1)[1:])
    distinct = pc.unique(texts.take(to_arrow(used)))
    distinct = distinct.take(pc.sort_indices(distinct))
    return Raw(None, np.append(to_numpy(pc.index_in(texts, distinct), -1), -1)[places], distinct.to_pylist())


def _text(cells: pa.Array) -> pa.Array:
    if is_text(cells.type):
        return cells
    return text_array([None if cell is None else str(cell).removesuffix(".0") for cell in cells.to_pylist()])
