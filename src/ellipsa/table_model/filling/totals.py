"""A total that its parts never exceed, though it may hold more than the table shows, such as a surcharge."""

from typing import ClassVar

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.table_model.cells.parts import Part


class Total(Part):
    column: int
    parts: Integers
    """None is negative."""
    rest: float
    """What the total usually holds beyond them."""
    slack: float
    """How far rounding may take their sum past it."""

    SAVED: ClassVar = {"column": int, "parts": (Integers, "p"), "rest": float, "slack": float}

    def broken(self, values: Floats) -> Booleans:
        total = values[:, self.column]
        return (np.nansum(values[:, self.parts], axis=1) > total + self.slack) & (total >= 0)

    def narrow(self, values: Floats, low: Floats, high: Floats) -> None:
        """In place: a missing part has what the known ones leave, and a missing total holds them all."""
        cells, total = values[:, self.parts], values[:, self.column]
        known = np.nansum(cells, axis=1)
        # A row that breaks the rule already, as a refund does, says nothing of its gaps.
        room = np.where(known <= total + self.slack, (total - known).clip(0), np.inf)
        high[:, self.parts] = np.minimum(high[:, self.parts], np.where(np.isnan(cells), room[:, None], np.inf))
        low[:, self.column] = np.fmax(low[:, self.column], np.where(np.isnan(total) & (known > 0), known, np.nan))

    def kept(self, values: Floats, free: Booleans, doubts: Floats) -> Floats:
        """With `free` parts cut and a `free` total raised, each by its share of the `doubts` (n, d)."""
        values, rows = values.copy(), np.flatnonzero(self.broken(values))
        doubts = np.where(free, np.fmax(doubts, np.finfo(np.float64).tiny), 0)[rows]
        cells, movable, shares = values[rows][:, self.parts], free[rows][:, self.parts], doubts[:, self.parts]
        own = doubts[:, self.column]
        own = np.divide(own, own + shares.sum(axis=1), out=np.zeros(len(rows)), where=own > 0)
        values[rows, self.column] += own * (np.nansum(cells, axis=1) + self.rest - values[rows, self.column])
        room = values[rows, self.column] - np.nansum(np.where(movable, 0, cells), axis=1)
        movable &= (room >= -self.slack)[:, None]
        aim = np.where(room > self.rest, room - self.rest, room).clip(0)
        # A part that reaches zero leaves the rest of its cut to the others.
        for _ in self.parts:
            excess = (np.nansum(np.where(movable, cells, 0), axis=1) - aim).clip(0)
            cut = np.where(movable & (cells > 0), shares, 0)
            cut /= np.where(cut.any(axis=1), cut.sum(axis=1), 1)[:, None]
            cells = np.where(movable, (cells - excess[:, None] * cut).clip(0), cells)
        values[rows[:, None], self.parts] = cells
        return values

    def bracket(self, values: Floats, lower: Floats, upper: Floats, doubts: Floats) -> None:
        """In place: where parts had to give way, the interval of the least sure is what the other parts leave."""
        rows = np.flatnonzero((doubts[:, self.parts] > 0).any(axis=1) & ~np.isnan(values[:, self.column]))
        least_sure = self.parts[np.nan_to_num(doubts[rows][:, self.parts]).argmax(axis=1)]
        others, total = self.parts != least_sure[:, None], values[rows, self.column]
        least, most = (np.nansum(each[rows][:, self.parts] * others, axis=1) for each in (lower, upper))
        at = rows, least_sure
        lower[at] = np.minimum(lower[at], (total - self.rest - most).clip(0))
        upper[at] = np.minimum(upper[at], np.where(least <= total, total - least, np.inf))
