"""Values of two columns that never meet, such as "does not smoke" and a number of cigarettes above zero."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from ellipsa.arrays import Array, Booleans, Floats, Integers
from ellipsa.table_model.cells.parts import Part
from ellipsa.tables.schema import Schema

# A number of a few values has a class for each. Of any other, only the values that hold such a share have their own.
_FEW_VALUES = 12
_PILED_SHARE = 0.05
# A value with fewer rows can be absent from anywhere by chance.
_FEWEST_ROWS = 8
# The search costs the square of this for each row.
_MOST_CLASSES = 600
# The chance, over all the pairs that are tried, that one of them is barred for no reason.
_FALSE_ALARM = 0.05
# The share of slips that a rule survives.
_EXCEPTIONS = 0.01


class Combinations(Part):
    """The cells of a column fall into classes: one for each common value, then one for the rest."""

    columns: Integers
    """Each class's column, ascending."""
    values: Floats
    """Each class's value, ascending in a column. That of the last class is the middle one of the rest."""
    barred: Booleans
    """Which two classes never share a row."""

    SAVED: ClassVar = {"columns": (Integers, "s"), "values": (Floats, "s"), "barred": (Booleans, "ss")}

    @cached_property
    def blocks(self) -> dict[int, slice]:
        """The classes of each column that has any."""
        columns, starts, sizes = np.unique(self.columns, return_index=True, return_counts=True)
        return dict(zip(columns.tolist(), map(slice, starts, starts + sizes), strict=True))

    def classes_of(self, column: int, cells: Floats) -> Integers:
        """-1 for a missing cell."""
        block = self.blocks[column]
        common = self.values[block][:-1]
        places = common.searchsorted(cells)
        found = np.where(np.append(common, np.nan)[places] == cells, block.start + places, block.stop - 1)
        return np.where(np.isnan(cells), -1, found)

    def indicators(self, values: Floats) -> Array:
        """(n, classes)"""
        found = np.zeros((len(values), len(self.columns) + 1), np.float32)
        for column in self.blocks:
            found[np.arange(len(values)), self.classes_of(column, values[:, column])] = 1
        return found[:, :-1]

    def clashes(self, values: Floats) -> Booleans:
        """(n, d): the cells that another cell of their row bars."""
        present = self.indicators(values)
        rows, classes = np.nonzero(present * (present @ self._barred))
        found = np.zeros(values.shape, bool)
        found[rows, self.columns[classes]] = True
        return found

    def closed(self, values: Floats, column: int) -> Booleans:
        """(n, the column's classes): those that the rows' other cells bar. A row that bars all bars none."""
        block = self.blocks[column]
        closed = np.zeros((len(values), block.stop - block.start), bool)
        for other in np.unique(self.columns[self.barred[block].any(axis=0)]).tolist():
            classes = self.classes_of(other, values[:, other])
            closed |= self.barred[classes, block] & (classes >= 0)[:, None]
        return closed & ~closed.all(axis=1, keepdims=True)

    def allowed(self, values: Floats, column: int, chances: Floats) -> Floats:
        """The chances (n, levels) of a category, with 0 for the levels that the rest of each row bars."""
        if column not in self.blocks:
            return chances
        classes = self.classes_of(column, np.arange(chances.shape[1], dtype=np.float64)) - self.blocks[column].start
        return np.where(self.closed(values, column)[:, classes], 0, chances)

    def nearest(self, values: Floats, column: int, cells: Floats) -> Floats:
        """Each of a column's `cells`, or else the nearest value that the rest of its row allows."""
        block, closed = self.blocks[column], self.closed(values, column)
        distances = np.where(closed, np.inf, abs(self.values[block] - cells[:, None]))
        barred = closed[np.arange(len(cells)), (self.classes_of(column, cells) - block.start).clip(0)]
        return np.where(barred & ~np.isnan(cells), self.values[block][distances.argmin(axis=1)], cells)

    @cached_property
    def _barred(self) -> Array:
        return self.barred.astype(np.float32)


def find_combinations(schema: Schema, values: Floats, weights: Floats) -> Combinations:
    found = _classes(schema, values, weights)
    if len(found.blocks) < 2:
        return _only(found, np.zeros(len(found.columns), bool))
    present = found.indicators(values)
    counts = ((present.T * weights.astype(np.float32)) @ present).astype(np.float64)
    starts = [block.start for block in found.blocks.values()]
    owners = np.unique(found.columns, return_inverse=True)[1]
    # At (a, b): the rows of class a that have a cell in b's column, and the rows that have one in both columns.
    totals = np.add.reduceat(counts, starts, axis=1)[:, owners]
    both = np.add.reduceat(totals, starts, axis=0)[owners].clip(1)
    shares = totals.T / both
    expected = totals * shares
    unmet = counts <= _EXCEPTIONS * expected
    # A class that meets few of a column's classes bars all the others together, which each alone could not show.
    missed = np.add.reduceat(shares * unmet, starts, axis=1)[:, owners].clip(None, 1 - 1 / (both + 1))
    n_met = np.add.reduceat(1.0 * ~unmet, starts, axis=1)[:, owners]
    once = np.add.reduceat(1.0 * (~unmet & (counts < 2)), starts, axis=1)[:, owners]
    together = np.where(once, 0, (totals - n_met) * np.log1p(-missed) + (n_met - 1) * np.log1p(totals))
    alone = totals * np.log1p(-shares.clip(None, 1 - 1 / (both + 1)))
    least = np.log(_FALSE_ALARM / len(counts) / len(starts))
    barred = unmet & (np.minimum(alone + np.log(len(counts) / len(starts)), together) < least)
    barred = (barred | barred.T) & (owners != owners[:, None])
    involved = np.isin(found.columns, found.columns[barred.any(axis=0)])
    return _only(Combinations(found.columns, found.values, barred), involved)


def _only(found: Combinations, kept: Booleans) -> Combinations:
    return Combinations(found.columns[kept], found.values[kept], found.barred[np.ix_(kept, kept)])


def _classes(schema: Schema, values: Floats, weights: Floats) -> Combinations:
    tallies = []
    for column, cells in zip(schema.columns, values.T, strict=True):
        distinct, places = np.unique(cells[~np.isnan(cells)], return_inverse=True)
        counts = np.bincount(places, weights[~np.isnan(cells)])
        common = counts >= _FEWEST_ROWS
        if column.kind != "category" and len(distinct) > _FEW_VALUES:
            common &= counts >= _PILED_SHARE * counts.sum()
        tallies.append((distinct, counts * common * (len(distinct) > 1)))
    ranked = np.sort(np.concatenate([counts for _, counts in tallies]))
    fewest = ranked[-_MOST_CLASSES] if len(ranked) > _MOST_CLASSES else 0
    columns, marks = [], []
    for position, (distinct, counts) in enumerate(tallies):
        common = counts > fewest
        if common.all():
            common[-1:] = False
        if common.any():
            marks += [*distinct[common], distinct[~common][np.count_nonzero(~common) // 2]]
            columns += [position] * (common.sum() + 1)
    return Combinations(np.array(columns, np.int64), np.array(marks, np.float64), np.zeros((len(marks),) * 2, bool))
