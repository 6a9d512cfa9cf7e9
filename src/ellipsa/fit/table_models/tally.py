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

    def without(self, value: float) -> "Tally":
        return Tally(self.values[self.values != value], self.counts[self.values != value])
