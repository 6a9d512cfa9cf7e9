"""Encoded rows, and the groups that they fall into by one or two of their cells."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.kernels.cpu.hashing import Index, factorize, paired
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.cells.values import BLANK, Values
from ellipsa.table_model.cells.words import Words

# Bins of normal scores from -3 to 3: fine enough to follow a curve, and still full in a few hundred rows.
N_BINS, BIN_WIDTH = 15, 0.4
# No genuine row of a sample has a score much beyond this.
_FARTHEST = 4.0


@dataclass(frozen=True)
class EncodedRows:
    written: tuple[Values, ...]
    """For each column, a value per row."""
    own: Booleans
    """Whether each row is in the model's counts, and so has to be taken out of them."""
    words: dict[int, Words]
    """The texts of each column that has any."""
    neighbours: dict[int, Floats] = field(default_factory=dict)
    """For each column of a series, what the rows before and after in time say: see `Series.neighbours`."""
    set_aside: dict[int, tuple[Values, Booleans]] = field(default_factory=dict)
    """For a column with likely errors that `written` has as unknown: its cells as they are, and which those are."""

    def __len__(self) -> int:
        return len(self.own)

    def judging(self, column: int) -> "EncodedRows":
        """With every cell of one column as it is written."""
        if column not in self.set_aside:
            return self
        values, aside = self.set_aside[column]
        return replace(
            self, written=(*self.written[:column], values, *self.written[column + 1 :]), own=self.own & ~aside
        )

    def subset(self, rows: Integers | slice, columns: set[int]) -> "EncodedRows":
        """Some rows, of which only some columns will be looked at."""
        return EncodedRows(
            tuple(values.subset(rows) if at in columns else values for at, values in enumerate(self.written)),
            self.own[rows],
            {at: words._replace(positions=words.positions[rows]) for at, words in self.words.items() if at in columns},
            {at: around[:, rows] for at, around in self.neighbours.items() if at in columns},
        )

    def without(self, hidden: Integers, order: tuple[int, ...]) -> "EncodedRows":
        """With the cell in column `hidden[i]` of row i unknown. `order` has the columns that place a row in time."""
        written = list(self.written)
        for column in np.unique(hidden).tolist():
            written[column] = written[column].hiding(hidden == column)
        lost = np.isin(hidden, order)
        neighbours = {at: np.where(lost, np.nan, around) for at, around in self.neighbours.items()}
        return replace(self, written=tuple(written), neighbours=neighbours)

    def inputs(self, columns: Integers) -> Floats:
        """(columns, rows), of which at least these lines hold scores as inputs.

        A score that is absurd in its own column predicts nothing, and is NaN.
        """
        width = len(self.written)
        matrix, ready = self._kept("inputs", 0, lambda: (np.empty((width, len(self))), np.zeros(width, bool)))
        for column in columns[~ready[columns]].tolist():
            scores = self.written[column].scores
            matrix[column], ready[column] = np.where(abs(scores) < _FARTHEST, scores, np.nan), True
        return matrix

    def filled(self, column: int) -> Floats:
        """One such line, with 0 for a gap."""
        return self._kept("filled", column, lambda: without_gaps(self.inputs(np.array([column]))[column]))

    def _kept(self, what: str, column: int, make: Callable[[], Any]) -> Any:
        kept = vars(self).setdefault("_derived", {})
        if (what, column) not in kept:
            kept.setdefault((what, column), make())
        return kept[what, column]

    def levels(self, column: int, binned: bool) -> Integers:
        """Each row's value, or bin of values, counted from 1. A blank is level 0, and what is not known is negative."""
        values = self.written[column]
        return self._kept("bins", column, lambda: _bins(values)) if binned else values.codes + 1


def without_gaps(values: Floats) -> Floats:
    gaps = np.isnan(values)
    return np.where(gaps, 0, values) if gaps.any() else values


def _bins(values: Values) -> Integers:
    bins = np.clip(values.scores / BIN_WIDTH + (N_BINS / 2 + 1), 1, N_BINS)
    return np.where(np.isnan(bins), (values.codes == BLANK) - 1, bins).astype(np.int64)


class Grouping(Part):
    """Rows grouped by their levels in one or two columns."""

    columns: tuple[int, ...]
    binned: tuple[bool, ...]
    keys: Integers

    SAVED: ClassVar = {"columns": tuple[int, ...], "binned": tuple[bool, ...], "keys": (Integers, "g")}

    @classmethod
    def of(cls, rows: EncodedRows, *contexts: tuple[int, bool]) -> tuple["Grouping", Integers]:
        """The grouping by these columns, each binned or not, and the group of each row."""
        columns, binned = zip(*contexts, strict=True)
        keys = _keys(rows, columns, binned)
        if len(columns) == 1:  # its levels are few and dense, so each is its own group
            return cls(columns, binned, np.arange(keys.max(initial=-1) + 1)), keys
        distinct, groups = factorize(np.append(-1, keys))
        return cls(columns, binned, distinct[1:]), groups[1:] - 1

    def groups(self, rows: EncodedRows) -> Integers:
        """-1 where a row's levels are not known, or no fitted row had them."""
        keys = _keys(rows, self.columns, self.binned)
        return self._index.find(keys) if len(self.columns) > 1 else np.where(keys < len(self.keys), keys, -1)

    @cached_property
    def _index(self) -> Index:
        return Index(self.keys)


def _keys(rows: EncodedRows, columns: tuple[int, ...], binned: tuple[bool, ...]) -> Integers:
    first, *others = (rows.levels(*context) for context in zip(columns, binned, strict=True))
    return paired(first, others[0]) if others else np.maximum(first, -1)
