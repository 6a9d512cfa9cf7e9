"""The cells that stand out in some rows, with all that their odds depend on but the rates of slips."""

from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.table_model.cells.bayes import LEAST_CHANCE, Ratios
from ellipsa.table_model.cells.rivals import Pairs, settled_odds
from ellipsa.table_model.cells.slips import SLIPS

# A flaw of the predictors makes a cell look like a vague slip. Beyond this ratio it does so less and less readily.
_ABSURD = 1e4
_NEAR = 20
_VAGUE_SHARES = np.array([slip.share * (slip.vague and slip.kind != "year") for slip in SLIPS])
# A true value may lie near the expected one, as a wrong digit does, but the column must still be able to hold it.
_PLAUSIBLE = np.array(
    [slip.share * {"another row's value": _NEAR, "unexplained": 1}.get(slip.kind, 0) for slip in SLIPS]
)


class Suspects(NamedTuple):
    rows: Integers
    columns: Integers
    ratios: Ratios
    pairs: Pairs
    testimony: Floats
    """The log-odds that other cells of the row add, by fitting better without this one than with it."""
    objectors: Integers
    """The column of the cell that adds most, or -1."""
    natural: Floats
    """The share of such odd cells in the row's group, where they are its habit."""

    def odds(self, rates: Floats, misfits: Floats) -> "Odds":
        own, weighed = rates[self.columns], self.pairs.weighed
        terms, flaws = self.ratios.of_slips * own, misfits[self.columns]
        plain, misfit = np.maximum(terms.sum(axis=1), LEAST_CHANCE), flaws * _as_misfit(self.ratios.of_slips)
        without = (self.pairs.ratios * own[weighed]).sum(axis=1) / (1 + flaws[weighed] * _as_misfit(self.pairs.ratios))
        settled = settled_odds(self.rows, plain / (1 + misfit), self.testimony, self.pairs, without)
        # A cell that another's error explains is no flaw of its predictors either.
        misfit *= np.minimum(settled * (1 + misfit) / plain, 1)
        settled = settled / (1 + settled * (self.natural / own.sum(axis=1)))
        return Odds(settled, terms / plain[:, None], misfit / (1 + misfit) / (1 + settled))


class Odds(NamedTuple):
    wrong: Floats
    shares: Floats
    """Of each slip in those odds: (suspects, slips)."""
    misfit: Floats
    """The probability that the cell is right, and only looks wrong through a flaw of the predictors."""


def _as_misfit(ratios: Floats) -> Floats:
    """No model of a real table is exact. A flaw looks like any value at all, though seldom one that is quite absurd."""
    vague = np.minimum(ratios @ _VAGUE_SHARES, ratios @ _PLAUSIBLE)
    return vague / (1 + vague / _ABSURD) ** 0.75
