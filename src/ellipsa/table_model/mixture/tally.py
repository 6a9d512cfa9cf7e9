"""Weighted values in order."""

from typing import NamedTuple

from ellipsa.arrays import Floats


class Tally(NamedTuple):
    """A column's distinct values in order, and the weight of rows at each."""

    values: Floats
    counts: Floats

    def quantiles(self, shares: Floats) -> Floats:
        cumulative = self.counts.cumsum()
        # The nudge keeps rounding in the sum from choosing between two neighbours.
        return self.values[cumulative.searchsorted(shares * cumulative[-1] * (1 - 1e-9))]

    def within(self, low: float, high: float) -> "Tally":
        kept = (low <= self.values) & (self.values <= high)
        return Tally(self.values[kept], self.counts[kept])

    def without(self, value: float) -> "Tally":
        return Tally(self.values[self.values != value], self.counts[self.values != value])
