"""Rows that a fix removed: their record in its list of changes, and putting them back from it."""

import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Integers
from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import plain, text_array, to_arrow
from ellipsa.tables.editing import replace_cells
from ellipsa.tables.formats.writers import as_text
from ellipsa.tables.rows import Rows

Record = dict[str, str | None]


def with_records(changes: pa.Table, removed: pa.Table) -> pa.Table:
    """The changes in row order, where the `value` of each removed row is its cells as a JSON object."""
    if not len(removed):
        return changes
    texts = pa.Table.from_arrays([as_text(plain(column)) for column in removed.columns], names=removed.column_names)
    records = text_array([json.dumps(record, ensure_ascii=False) for record in texts.to_pylist()])
    values = plain(changes["value"])
    values = pc.replace_with_mask(values, plain(changes["column"]).is_null(), records.cast(values.type))
    return changes.set_column(changes.column_names.index("value"), "value", values)


class Removals(NamedTuple):
    places: tuple[int, ...] = ()
    """For each record, how many rows of the fixed table come before it."""
    records: tuple[Record, ...] = ()
    n_lost: int = 0
    """How many removed rows have no record."""

    @classmethod
    def read(cls, values: Mapping[float, str | None], rows: Rows, title: str) -> "Removals":
        """From the `value` of each removed row, by the position that it had."""
        names = {reading.name for reading in rows.layout.readings}
        listed = [(int(row) - n_earlier, text) for n_earlier, (row, text) in enumerate(sorted(values.items())) if text]
        records = tuple(_record(text, names, title) for _, text in listed)
        return cls(tuple(place for place, _ in listed), records, len(values) - len(listed))

    def texts(self, name: str) -> list[str | None]:
        return [record[name] for record in self.records]

    def put_back(self, cells: pa.Table, positions: Integers) -> tuple[pa.Table, Integers]:
        """Consecutive rows with the removed ones among them, each of which takes the position of its neighbour."""
        if not self.places or not len(cells):
            return cells, positions
        # The first block also takes the rows that stood before every other.
        first, stop = np.searchsorted(self.places, [positions[0] + (positions[0] > 0), positions[-1] + 2])
        if first == stop:
            return cells, positions
        places = np.array(self.places[first:stop]) - positions[0]
        taken = np.insert(np.arange(len(cells)), places, np.maximum(places - 1, 0))
        cells, new = cells.take(to_arrow(taken)), places + np.arange(len(places))
        for name in cells.column_names:
            cells = replace_cells(cells, name, new, [record[name] for record in self.records[first:stop]])
        return cells, positions[taken]


def _record(text: str, names: set[str], title: str) -> Record:
    try:
        record = json.loads(text)
    except ValueError:
        record = None
    if isinstance(record, dict) and record.keys() == names and all(isinstance(v, str | None) for v in record.values()):
        return record
    raise EllipsaError(
        f"{title} lists a removed row, {text[:60]!r}, that does not have this table's columns. Give the table that fix "
        "wrote, or empty that value to leave the row out."
    )
