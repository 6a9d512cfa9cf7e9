"""Every cell of some rows, put to Bayes' rule: a quick look at all of them, and the whole sum for those that stand out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.threads import ordered_map
from ellipsa.table_model.cells.bayes import LEAST_CHANCE, Ratios, rough_chances, weigh
from ellipsa.table_model.cells.column import ColumnModel
from ellipsa.table_model.cells.contexts import EncodedRows
from ellipsa.table_model.cells.rivals import Pairs, settled_odds
from ellipsa.table_model.cells.slips import SLIPS
from ellipsa.table_model.cells.slips.base import Written
from ellipsa.table_model.cells.slips.typist import Typist
from ellipsa.table_model.cells.words import spans

# Rough odds, which err on the high side, from which a cell is weighed in full; and full odds from which it is kept.
_SUSPECT, _KEPT = 0.03, 0.002
# Each suspect has up to a few hundred candidates, so this bounds the memory.
_AT_ONCE = 2048
# A row has few wrong cells, so only its most suspect ones are tried as the explanation of the others.
_MOST_RIVALS, _RIVAL_ODDS = 10, 0.01


class Suspects(NamedTuple):
    rows: Integers
    columns: Integers
    ratios: Ratios
    pairs: Pairs
    surprises: Floats
    """For every row, the log of the highest rough likelihood ratio among its cells."""

    def odds(self, rates: Floats) -> tuple[Floats, Floats]:
        """Each suspect's odds of being wrong, and the share of each slip in them (suspects, slips)."""
        terms = self.ratios.of_slips * rates[self.columns]
        odds = np.maximum(terms.sum(axis=1), LEAST_CHANCE)
        without = (self.pairs.ratios * rates[self.columns[self.pairs.weighed]]).sum(axis=1)
        return settled_odds(self.rows, odds, self.pairs, without), terms / odds[:, None]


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

    def odds(self, column: int, rows: EncodedRows) -> Floats:
        """Rough odds for every cell of a column, and 0 for a blank."""
        if np.isnan(rows.written[column].chances).all():
            return np.zeros(len(rows))
        chances = self.columns[column].given(column, rows).chances(rows.written[column])
        return rough_odds(self.rough_chances(column, rows), chances)

    def suspects(self, rows: EncodedRows, odds: Callable[[int], Floats] | None = None) -> Suspects:
        """`odds` gives a column's rough odds, where the fit has them already."""

        def look(column: int) -> tuple[Floats, Integers, Ratios]:
            rough = odds(column) if odds else self.odds(column, rows)
            picks = np.flatnonzero(rough > _SUSPECT)
            ratios = self._weighed(column, rows, picks)
            kept = ratios.of_slips @ self.rates[column] > _KEPT
            return rough / self.rates[column].sum(), picks[kept], Ratios._make(each[kept] for each in ratios)

        highest, picks, parts = np.zeros(len(rows)), [], []
        for rough, picked, part in ordered_map(look, range(len(self.columns))):
            np.maximum(highest, rough, out=highest)
            picks.append(picked)
            parts.append(part)
        at, columns = np.concatenate(picks), np.repeat(np.arange(len(picks)), list(map(len, picks)))
        ratios = _joined(parts)
        return Suspects(at, columns, ratios, self._pairs(rows, at, columns, ratios), np.log(np.maximum(highest, 1)))

    def _weighed(self, column: int, rows: EncodedRows, picks: Integers, hidden: Integers | None = None) -> Ratios:
        model = self.columns[column]
        parts = [Ratios(*np.zeros((2, 0, len(SLIPS))), *np.zeros((2, 0)), np.zeros(0, np.int64))]
        for start in range(0, len(picks), _AT_ONCE):
            part = rows.subset(picks[start : start + _AT_ONCE], {column, *model.inputs})
            if hidden is not None:
                part = part.without(hidden[start : start + _AT_ONCE], self.order)
            parts.append(weigh(model.given(column, part), self.written(column, part), self.rates[column]))
        return _joined(parts)

    def _pairs(self, rows: EncodedRows, at: Integers, columns: Integers, ratios: Ratios) -> Pairs:
        """Each suspect again, without each other suspect of its row that its predictors look at."""
        odds = (ratios.of_slips * self.rates[columns]).sum(axis=1)
        ranked = np.lexsort((-odds, at))
        ranked = ranked[odds[ranked] > _RIVAL_ODDS]
        firsts, lasts = (at[ranked].searchsorted(at[ranked], side) for side in ("left", "right"))
        places, which = spans(firsts, np.minimum(lasts, firsts + _MOST_RIVALS))
        hidden, weighed = ranked[places], ranked[which]

        def again(column: int) -> Pairs:
            mine = np.flatnonzero(columns[weighed] == column)
            mine = mine[np.isin(columns[hidden[mine]], list(self.columns[column].inputs))]
            found = self._weighed(column, rows, at[weighed[mine]], columns[hidden[mine]])
            reliefs = np.log(found.chances) - np.log(ratios.chances[weighed[mine]])
            return Pairs(hidden[mine], weighed[mine], reliefs, found.of_slips)

        involved = np.unique(np.append(columns[weighed[hidden != weighed]], 0)).tolist()
        return Pairs._make(map(np.concatenate, zip(*ordered_map(again, involved), strict=True)))


def rough_odds(slipped: Floats, chances: Floats) -> Floats:
    return np.nan_to_num(slipped / np.maximum(chances, LEAST_CHANCE), copy=False)


def _joined(parts: list[Ratios]) -> Ratios:
    return Ratios._make(map(np.concatenate, zip(*parts, strict=True)))
