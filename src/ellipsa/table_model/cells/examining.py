"""Every cell of some rows, put to Bayes' rule: a quick look at all, and the whole sum for those that stand out."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.hashing import Index, paired
from ellipsa.kernels.threads import ordered_map
from ellipsa.table_model.cells.bayes import LEAST_CHANCE, Ratios, rough_chances, weigh
from ellipsa.table_model.cells.column import ColumnModel
from ellipsa.table_model.cells.contexts import EncodedRows
from ellipsa.table_model.cells.rivals import COUPLED, Pairs
from ellipsa.table_model.cells.slips.base import Written
from ellipsa.table_model.cells.slips.typist import Typist
from ellipsa.table_model.cells.suspects import Suspects

# Rough odds, which err on the high side, from which a cell is weighed in full; and full odds from which it is kept.
_SUSPECT, _KEPT = 0.03, 0.002
# Each suspect has up to a few hundred candidates, so this bounds the memory.
_AT_ONCE = 2048
# A row has few wrong cells, so only its most suspect ones are tried as the explanation of the others.
_MOST_RIVALS, _RIVAL_ODDS = 10, 0.01
# A wrong key shows in the cells that it predicts. From these odds on, a cell brings its keys under suspicion.
_IMPLICATING = 0.05
# Those cells also bear on each other, so their evidence against the key counts by half, and only so far.
_TESTIMONY_WEIGHT, _MOST_TESTIMONY = 0.5, 6.0


@dataclass(frozen=True)
class Examiner:
    columns: Sequence[ColumnModel]
    order: tuple[int, ...]
    """The columns that place a row in time."""
    typist: Typist
    rates: Floats
    spell: Callable[[int, Floats], list[str]]

    def written(self, column: int, rows: EncodedRows) -> Written:
        return Written(column, self.columns[column].marginal, rows, self.typist, self.spell)

    def rough_chances(self, column: int, rows: EncodedRows) -> Floats:
        return rough_chances(self.written(column, rows), self.rates[column])

    def chances(self, column: int, rows: EncodedRows) -> tuple[Floats, Floats]:
        """Of every cell of a column: roughly as a slip, and as the truth."""
        rows = rows.judging(column)
        written = rows.written[column]
        if np.isnan(written.chances).all():
            return written.chances, written.chances
        return self.rough_chances(column, rows), self.columns[column].given(column, rows).chances(written)

    def suspects(self, rows: EncodedRows, known: Sequence[tuple[Floats, Floats]] | None = None) -> Suspects:
        """`known` has each column's `chances`, if they are at hand."""

        def look(column: int) -> tuple[Floats, Integers, Ratios]:
            slipped, chances = known[column] if known else self.chances(column, rows)
            chances = np.maximum(chances, LEAST_CHANCE)
            picks = np.flatnonzero(slipped > _SUSPECT * chances)
            ratios = self._weighed(column, rows, picks)
            kept = ratios.of_slips @ self.rates[column] > _KEPT
            return chances, picks[kept], Ratios._make(each[kept] for each in ratios)

        chances, picks, parts = map(list, zip(*ordered_map(look, range(len(self.columns))), strict=True))
        implicating = [
            at[part.of_slips @ rates > _IMPLICATING] for at, part, rates in zip(picks, parts, self.rates, strict=True)
        ]

        def implicated(key: int) -> tuple[Integers, Ratios]:
            at = np.setdiff1d(np.concatenate([implicating[child] for child in self._children[key]]), picks[key])
            at = at[~np.isnan(chances[key][at])]
            return np.append(picks[key], at), _joined([parts[key], self._weighed(key, rows, at)])

        keys = [key for key in self._keys if self._children[key]]
        for key, found in zip(keys, list(ordered_map(implicated, keys)), strict=True):
            picks[key], parts[key] = found
        at, columns = np.concatenate(picks), np.repeat(np.arange(len(picks)), list(map(len, picks)))
        ratios = _joined(parts)
        return Suspects(at, columns, ratios, *self._bearings(rows, at, columns, ratios, chances), np.zeros(len(at)))

    @functools.cached_property
    def _keys(self) -> list[int]:
        """The columns whose own predictors may not know all that others say of them."""
        return [at for at, column in enumerate(self.columns) if column.style == "text" or at in self.order]

    @functools.cached_property
    def _children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in self.columns]
        for child, column in enumerate(self.columns):
            for at in column.inputs:
                children[at].append(child)
        return children

    def _weighed(self, column: int, rows: EncodedRows, picks: Integers, hidden: Integers | None = None) -> Ratios:
        model = self.columns[column]
        parts = [Ratios.of_none()]
        for start in range(0, len(picks), _AT_ONCE):
            part = rows.judging(column).subset(picks[start : start + _AT_ONCE], {column, *model.inputs})
            if hidden is not None:
                part = part.without(hidden[start : start + _AT_ONCE], self.order)
            parts.append(weigh(model.given(column, part), self.written(column, part), self.rates[column]))
        return _joined(parts)

    def _bearings(
        self, rows: EncodedRows, at: Integers, columns: Integers, ratios: Ratios, chances: list[Floats]
    ) -> tuple[Pairs, Floats, Integers]:
        """Hide each suspect, and look again at the cells that it predicts: other suspects, and all for a key."""
        odds, is_key = (ratios.of_slips * self.rates[columns]).sum(axis=1), np.isin(columns, self._keys)
        highest = np.zeros(len(rows))
        np.maximum.at(highest, at, odds)
        ranked = np.lexsort((-odds, at))
        ranked = ranked[((odds > _RIVAL_ODDS) | (is_key & (highest[at] > _IMPLICATING)))[ranked]]
        ranked = ranked[np.arange(len(ranked)) - at[ranked].searchsorted(at[ranked]) < _MOST_RIVALS]
        suspect = Index(paired(at[ranked], columns[ranked]))

        def again(child: int) -> tuple[Pairs, Integers, Floats]:
            model = self.columns[child]
            hidden = ranked[np.isin(columns[ranked], list(model.inputs)) & ~np.isnan(chances[child][at[ranked]])]
            weighed = np.append(ranked, -1)[suspect.find(paired(at[hidden], np.full(len(hidden), child)))]
            testifying = (
                (weighed < 0)
                & is_key[hidden]
                & ~np.isin(columns[hidden], [parent for parent in model.inputs if parent in self._children[child]])
            )
            hidden, weighed = hidden[(weighed >= 0) | testifying], weighed[(weighed >= 0) | testifying]
            reliefs = np.zeros(0)
            if len(hidden):
                part = (
                    rows.judging(child).subset(at[hidden], {child, *model.inputs}).without(columns[hidden], self.order)
                )
                without = np.maximum(model.given(child, part).chances(part.written[child]), LEAST_CHANCE)
                reliefs = np.log(without / chances[child][at[hidden]])
            coupled = (weighed >= 0) & (reliefs > COUPLED)
            found = self._weighed(child, rows, at[hidden[coupled]], columns[hidden[coupled]])
            return Pairs(hidden[coupled], weighed[coupled], reliefs[coupled], found.of_slips), hidden, reliefs

        pairs, testimony, loudest, objectors = [], np.zeros(len(at)), np.zeros(len(at)), np.full(len(at), -1)
        for child, (found, hidden, reliefs) in enumerate(ordered_map(again, range(len(self.columns)))):
            pairs.append(found)
            apart = ~np.isin(hidden, found.hidden) & is_key[hidden]
            testimony[hidden[apart]] += reliefs[apart]
            louder = reliefs > loudest[hidden]
            loudest[hidden[louder]], objectors[hidden[louder]] = reliefs[louder], child
        testimony = np.clip(
            np.where(testimony > 0, _TESTIMONY_WEIGHT, 1) * testimony, -_MOST_TESTIMONY, _MOST_TESTIMONY
        )
        return Pairs._make(map(np.concatenate, zip(*pairs, strict=True))), testimony, objectors


def _joined(parts: list[Ratios]) -> Ratios:
    return Ratios._make(map(np.concatenate, zip(*parts, strict=True)))
