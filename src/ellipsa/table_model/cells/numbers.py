"""The distribution of one column of numbers: its repeated values, backed off to a smooth density for new ones."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.consistency import require
from ellipsa.kernels.cpu.copulas import coarsest_grids, interpolated_scores
from ellipsa.kernels.cpu.hashing import Index
from ellipsa.table_model.cells import tails
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.cells.values import BLANK, UNSEEN, UNSURE, Guesses, Values
from ellipsa.table_model.cells.vocabulary import UNSEEN_COUNT


class Numbers(Part):
    """Its distribution function maps numbers to normal scores, which run straight between knots."""

    atoms: Floats
    """The vocabulary, ascending."""
    counts: Floats
    """0 for an atom that is probably a slip."""
    support: Floats
    """For such an atom, the factor by which its recurring makes it likelier than a new value."""
    spans: Floats
    """(atoms, 3): the low end, middle and high end of each atom's scores."""
    knots: Floats
    ends: Floats
    """(pieces, 2): the scores at which each piece between two knots starts and stops."""
    others: Floats
    """The share of each piece's density that is left without one of its values."""
    grids: Floats
    widths: Floats
    """The stretch of the density that a number owns, by the coarsest of the `grids` on which it lies."""
    roundness: Floats
    """The share of numbers with each count of significant digits, which may entitle one to a longer stretch."""
    lattice: Floats
    """A number of the column and the gap between its possible values, as after a change of unit, or a gap of 0."""
    step: float
    """The finest grid in common use."""
    n: float
    discount: float
    centre: float
    spread: float
    negative: float
    """The factor on the chance of a new number below zero."""
    from_zero: bool
    """Whether its numbers run evenly down to zero, which is as rare as the next few."""

    SAVED: ClassVar = {
        **dict.fromkeys(("atoms", "counts", "support"), (Floats, "a")),
        "spans": (Floats, "a3"),
        "knots": (Floats, "k"),
        "lattice": (Floats, "2"),
        "ends": (Floats, "p2"),
        "others": (Floats, "p"),
        **dict.fromkeys(("grids", "widths", "roundness"), (Floats, "g")),
        **dict.fromkeys(("step", "n", "discount", "centre", "spread", "negative"), float),
        "from_zero": bool,
    }

    def check(self) -> None:
        require(len(self.knots) == len(self.ends) + 1 > 1 and len(self.grids), "a column's knots do not match")

    def values(self, rows: Integers, numbers: Floats, own: Booleans | bool = False) -> Values:
        """These numbers as values. One that is `own` was among those fitted."""
        codes = self._index.find(number_keys(numbers)) if len(self.atoms) else np.full(len(numbers), -1)
        known = codes >= 0
        if known.all():
            chances, scores = self._atom_chances.take(2 * codes + own), self.spans.T.take(codes, axis=1)
            return Values(rows, self._trusted[codes], chances, numbers, scores[1], scores[0], scores[2])
        scores, chances, pieces = self._smooth(numbers)
        if np.any(own):
            chances *= np.where(own, self.others[pieces], 1)
        low = high = scores
        if known.any():
            at = codes[known]
            low, high = scores.copy(), scores.copy()
            low[known], scores[known], high[known] = self.spans[at].T
            chances[known] = self._atom_chances[at, np.broadcast_to(own, len(codes))[known].astype(np.int64)]
            codes[known] = self._trusted[at]
        codes = np.where(known, codes, np.where(np.isnan(numbers), BLANK, UNSEEN))
        return Values(rows, codes, chances, numbers, scores, low, high)

    def guessed(self, guesses: Guesses) -> Values:
        """A number that came once, far out, is no likelier as another cell's truth than any number beside it."""
        values = self.values(*guesses)
        lone = np.flatnonzero(values.codes >= 0)
        lone = lone[self._lone_outliers[values.codes[lone]]]
        values.chances[lone], values.codes[lone] = self.as_new[values.codes[lone]], UNSURE
        return values

    @cached_property
    def _lone_outliers(self) -> Booleans:
        return (self.counts == 1) & self.in_tails(self.atoms)

    def vocabulary(self, codes: Integers) -> Floats:
        """Codes in the form of `Guesses`."""
        return self.atoms[codes]

    def at_scores(self, scores: Floats) -> Floats:
        """The quantiles at these normal scores, on the column's grid."""
        return self.snapped(self.quantiles(scores))

    def quantiles(self, scores: Floats) -> Floats:
        return np.interp(scores, self.ends.ravel(), np.repeat(self.knots, 2)[1:-1])

    def between_scores(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Two quantiles for a reader, with no more digits than their distance deserves."""
        low, high = self.at_scores(low), self.at_scores(high)
        sizes = np.minimum(high - low, np.where(low > 0, low, np.inf))
        steps = np.maximum(self.grids[np.maximum(self.grids.searchsorted(sizes / 10, "right") - 1, 0)], self.step)
        return snapped(low, steps), snapped(high, steps)

    def snapped(self, numbers: Floats) -> Floats:
        return snapped(numbers, self.step)

    def in_tails(self, numbers: Floats) -> Booleans:
        return self.others[interpolated_scores(numbers, self.knots, self.ends)[2]] == 1

    def densities(self, numbers: Floats) -> Floats:
        """Of new numbers, whatever their digits."""
        return self._densities(numbers)[1]

    @cached_property
    def novelty(self) -> float:
        """The share of cells that hold a number of their own."""
        return float(1 - (self.counts[self.counts > 1].sum() - UNSEEN_COUNT) / self.n)

    def written_steps(self, numbers: Floats) -> Floats:
        """The place of each number's last digit: the column's own, unless the number has more."""
        return np.minimum(self.grids[coarsest_grids(numbers, self.grids)], self.step)

    def arbitrary(self, numbers: Floats) -> Floats:
        """The chance of each number as something put in that has little to do with the column."""
        widths = self._widths(numbers, np.maximum(self.widths, np.minimum(self.grids, self.step) / 10))
        return tails.broad_density(abs(numbers - self.centre) / (4 * self.spread)) * widths / (8 * self.spread)

    def _widths(self, numbers: Floats, by_grid: Floats) -> Floats:
        grids, (anchor, gap) = coarsest_grids(numbers, self.grids), self.lattice
        widths = by_grid[grids]
        if self.roundness.any():
            widths = np.maximum(
                widths, self.roundness[significant_digits(numbers, self.grids, grids)] * self.grids[grids]
            )
        return np.maximum(widths, gap * on_lattice(numbers, anchor, gap, self.step)) if gap else widths

    def _smooth(self, numbers: Floats) -> tuple[Floats, Floats, Integers]:
        scores, densities, pieces = self._densities(numbers)
        return scores, densities * self._widths(numbers, self.widths), pieces

    def _densities(self, numbers: Floats) -> tuple[Floats, Floats, Integers]:
        scores, densities, pieces = interpolated_scores(numbers, self.knots, self.ends)
        if self.negative < 1:
            densities[numbers < 0] *= self.negative
        return scores, densities, pieces

    @cached_property
    def as_new(self) -> Floats:
        """The chance of each atom, had it not been seen."""
        _, chances, pieces = self._smooth(self.atoms)
        return chances * np.where(self.counts == 1, self.others[pieces], 1)

    @cached_property
    def _atom_chances(self) -> Floats:
        """(atoms, 2): for a row that was not fitted, and for one that was."""
        repeats = np.maximum(self.counts[:, None] - self.discount - np.arange(2), 0) / self.n
        return np.minimum(repeats + (self.as_new * self.support)[:, None], 1)

    @cached_property
    def _trusted(self) -> Integers:
        return np.where(self.counts > 0, np.arange(len(self.counts)), UNSURE)

    @cached_property
    def _index(self) -> Index:
        return Index(number_keys(self.atoms))


def number_keys(numbers: Floats) -> Integers:
    """Equal for numbers that differ by a few roundings, as 0.3 and 0.1 + 0.2 do."""
    return ((numbers + 0.0).view(np.int64) + 32) >> 6


def snapped(numbers: Floats, steps: Floats | float) -> Floats:
    """The nearest multiples. Dividing by a whole number gives the float that a decimal's text would be read as."""
    per_unit = np.rint(1 / np.minimum(steps, 1))
    return np.where(steps < 1, np.rint(numbers * per_unit) / per_unit, np.rint(numbers / steps) * steps) + 0.0


def on_lattice(numbers: Floats, anchor: float, gap: float, step: float) -> Booleans:
    """To within their last digit, and the error with which the gap is known."""
    places = (numbers - anchor) / gap
    return abs(places - np.rint(places)) * gap <= 0.9 * step + gap / 1000


def significant_digits(numbers: Floats, grids: Floats, own: Integers) -> Integers:
    """Significant digits, less one."""
    return np.minimum(
        np.log10(np.fmax(abs(numbers), grids[own])) - np.log10(grids[own] * 0.999), len(grids) - 1
    ).astype(np.int64)
