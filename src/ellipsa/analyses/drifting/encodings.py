"""One encoding for a column that two tables, each read by itself, may have taken for different things."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from ellipsa.analyses.drifting.saved import ModelRows
from ellipsa.analyses.ranks import codes
from ellipsa.arrays import Floats
from ellipsa.errors import EllipsaError
from ellipsa.tables.columns.labels import TRUTHS, label_key
from ellipsa.tables.columns.planning import read_cells
from ellipsa.tables.columns.reading import Reading
from ellipsa.tables.request import Request
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import Column, Schema


class EncodedColumn(NamedTuple):
    column: Column | None
    """None for text, of which only the gaps are compared."""
    cells: Floats


class Shared(NamedTuple):
    column: Column
    cells: Floats
    new_levels: tuple[Any, ...] = ()


class Side(NamedTuple):
    """One of the two tables."""

    rows: Rows
    sample: Block

    @property
    def n_strays(self) -> Counter[str]:
        strays = self.sample.strays
        return Counter(self.rows.schema.names[column] for column in (strays.columns if strays else ()))

    def encoded(self, reading: Reading) -> EncodedColumn:
        if reading.column is None:
            return EncodedColumn(None, np.zeros(0))
        return EncodedColumn(
            reading.column, np.asarray(self.sample.values[:, self.rows.schema.position(reading.name)], float)
        )

    def read_as(self, name: str, column: Column) -> EncodedColumn | None:
        """The sampled cells as the other table has the column, or None if most of them cannot be that."""
        assert self.sample.cells is not None
        request = Request(mixed=True, categorical=[name])
        if column.kind != "category":
            request = Request(Schema((column._replace(name=name),), named=True), keep_strays=True)
        try:
            layout, block = read_cells(self.sample.cells().select([name]), request, self.rows.layout.origin)
        except EllipsaError:
            return None
        cells = block.values[:, 0]
        unread = block.strays is not None and len(block.strays.rows) > np.count_nonzero(~np.isnan(cells))
        return None if unread else EncodedColumn(layout.schema.columns[0], cells)


def alike(*pair: tuple[Side, Reading]) -> tuple[EncodedColumn, EncodedColumn] | None:
    """The earlier and the later column as one kind, or None where its type has changed.

    A few rows may not show that a column repeats, or holds bands or codes, so the model or the longer table decides.
    """
    found = [side.encoded(reading) for side, reading in pair]
    lead = int(not isinstance(pair[0][0].rows, ModelRows) and pair[1][0].rows.n_rows > pair[0][0].rows.n_rows)
    (wanted, _), (own, cells) = found[lead], found[1 - lead]
    empty = [each.column is not None and np.isnan(each.cells).all() for each in found]
    if wanted is None or (own is None and empty[lead]):
        changed = own is not None and own.kind != "category" and not empty[1 - lead]
        return None if changed else (EncodedColumn(None, cells), EncodedColumn(None, cells))
    if not any(empty) and (own is None or own.kind != wanted.kind):
        side, reading = pair[1 - lead]
        again = side.read_as(reading.name, wanted)
        if again is None or (own is not None and wanted.kind == "category" and not _mostly_known(again, wanted)):
            return None
        found[1 - lead] = again
    return found[0], found[1]


def shared_encoding(old: EncodedColumn, new: EncodedColumn) -> Shared:
    """Of two columns of one kind. An empty column has no kind of its own."""
    assert old.column is not None and new.column is not None
    if np.isnan(old.cells).all() or np.isnan(new.cells).all() or old.column.kind != "category":
        column = new.column if np.isnan(old.cells).all() else old.column
        return Shared(column._replace(states=old.column.states or new.column.states), np.append(old.cells, new.cells))
    places = _places(new.column, old.column)
    unseen = tuple(level for level, place in zip(new.column.levels, places, strict=True) if place < 0)
    places[places < 0] = len(old.column.levels) + np.arange(len(unseen))
    cells = np.append(old.cells, np.append(places, np.nan)[codes(new.cells)])
    return Shared(Column(old.column.name, "category", old.column.levels + unseen), cells, unseen)


def _mostly_known(labels: EncodedColumn, other: Column) -> bool:
    assert labels.column is not None
    cells = labels.cells[~np.isnan(labels.cells)]
    return bool(2 * np.count_nonzero(_places(labels.column, other)[codes(cells)] >= 0) >= len(cells))


def _places(column: Column, other: Column) -> Any:
    """Where each level stands among the other column's, or -1."""
    exact = {level: place for place, level in enumerate(other.levels)}
    loose = {_key(level): place for level, place in exact.items()}
    return np.array([exact.get(level, loose.get(_key(level), -1)) for level in column.levels], np.int64)


def _key(level: Any) -> str:
    """A label as either table may spell it: in any case, as text or a number, as true or 1."""
    key = label_key(level)
    return label_key(TRUTHS.get(key, key))
