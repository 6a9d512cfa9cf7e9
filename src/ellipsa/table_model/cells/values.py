"""Values of one column, as written or as candidates for the truth, in the form that predictors take."""

from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers

# Codes of cells that have no place in their column's vocabulary. A cell that is UNSURE counts as evidence of nothing.
BLANK, UNSEEN, UNSURE = -1, -2, -3


class Values(NamedTuple):
    rows: Integers
    """The row that each value is a candidate for."""
    codes: Integers
    """Positions in the column's vocabulary."""
    chances: Floats
    """Under the column's own distribution, without the row itself."""
    numbers: Floats
    """NaN for text, as are the rest."""
    scores: Floats
    """Normal scores: the column's distribution maps to N(0, 1)."""
    low: Floats
    """A repeated number owns all the scores from here to `high`."""
    high: Floats

    @classmethod
    def of_text(cls, rows: Integers, codes: Integers, chances: Floats) -> "Values":
        none = np.full(len(rows), np.nan)
        return cls(rows, codes, chances, none, none, none, none)

    def take(self, picks: Integers | slice) -> "Values":
        return Values._make(each[picks] for each in self)

    def hiding(self, hidden: Booleans) -> "Values":
        numbers, scores = (np.where(hidden, np.nan, each) for each in (self.numbers, self.scores))
        return self._replace(codes=np.where(hidden, UNSURE, self.codes), numbers=numbers, scores=scores)

    def subset(self, rows: Integers | slice) -> "Values":
        """Of a value for each row, those of some rows, which are numbered anew."""
        taken = self.take(rows)
        return taken._replace(rows=np.arange(len(taken.rows)))


class Guesses(NamedTuple):
    """What some rows may truly hold: codes in a column of text, and numbers in any other."""

    rows: Integers
    values: Floats
