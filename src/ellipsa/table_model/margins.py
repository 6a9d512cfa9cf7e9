"""Each column's own distribution as a fine histogram, which `drift` compares with a later table."""

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.consistency import finite, non_negative, require, shaped
from ellipsa.distributions.normal import Normal
from ellipsa.tables.schema import Column, Schema
from ellipsa.values import Frozen

# Bins end at the quantiles of these normal scores, so that they are finer in the tails, where a few rows matter.
_EDGE_SCORES = np.linspace(-3.5, 3.5, 281)
# A value that so many rows share is a bin by itself. Spread over a wider one, it would show as drift in a long table.
_LEAST_SHARE_ALONE = 0.001


class Margins(Frozen):
    """The bins of column j are those from `starts[j]` up to `starts[j + 1]`. A level is a bin of no width."""

    n_rows: int
    starts: Integers
    lows: Floats
    highs: Floats
    shares: Floats
    """Of all the rows, so that what a column's shares leave of 1 is its cells without a value."""

    @classmethod
    def of(cls, schema: Schema, values: Floats, weights: Floats | None = None) -> "Margins":
        """From encoded rows (n, d) as they came, with their gaps and outliers, and every level at its own code."""
        shares = np.full(len(values), 1 / len(values)) if weights is None else weights / weights.sum()
        bins = [_bins(column, cells, shares) for column, cells in zip(schema.columns, values.T, strict=True)]
        starts = np.cumsum([0, *(len(each[0]) for each in bins)])
        return cls(len(values), starts, *map(np.concatenate, zip(*bins, strict=True)))

    def check(self) -> None:
        count = len(self.lows)
        shaped(self, starts=(len(self.starts),))
        finite(self, lows=(count,), highs=(count,))
        non_negative(self, shares=(count,))
        runs = len(self.starts) > 1 and self.starts[0] == 0 and self.starts[-1] == count
        require(runs and (np.diff(self.starts) >= 0).all() and self.n_rows > 0, "its histograms do not add up")

    def cells(self, position: int, n: int) -> Floats:
        """`n` evenly spaced quantiles of a column, then its share of NaN."""
        span = slice(*self.starts[position : position + 2])
        lows, highs, shares = (np.append(each[span], np.nan) for each in (self.lows, self.highs, self.shares))
        ends, places = np.cumsum(shares[:-1]), (np.arange(n) + 0.5) / n
        bins = np.searchsorted(ends, places)
        within = (places - np.append(0, ends)[bins]) / shares[bins]
        return np.where(lows[bins] == highs[bins], lows[bins], lows[bins] * (1 - within) + highs[bins] * within)


def _bins(column: Column, cells: Floats, shares: Floats) -> tuple[Floats, Floats, Floats]:
    known = ~np.isnan(cells)
    # Of people, only how many cells name one is kept.
    distinct, owners = np.unique(cells[known] * (not column.personal), return_inverse=True)
    totals = np.bincount(owners, shares[known])
    if column.kind == "category" or not len(distinct):
        return distinct, distinct, totals.astype(np.float64)
    middles = (totals.cumsum() - totals / 2) / totals.sum()
    starts_bin = np.diff(np.searchsorted(Normal().cdf(_EDGE_SCORES), middles), prepend=-1) > 0
    alone = (totals >= _LEAST_SHARE_ALONE) & (np.bincount(owners) > 1)
    firsts = np.flatnonzero(starts_bin | alone | np.roll(alone, 1))
    return distinct[firsts], distinct[np.append(firsts[1:], len(distinct)) - 1], np.add.reduceat(totals, firsts)
