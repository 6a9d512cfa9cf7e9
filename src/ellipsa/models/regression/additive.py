"""The smooth part of an ensemble: lines, curves and products of the numbers, and an effect for every label."""

from functools import cached_property

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.models.regression.inputs import Inputs
from ellipsa.tables.schema import Schema
from ellipsa.values import Frozen

# In a product, a number is held within this many sds, so that one wild cell is not multiplied up.
_WIDEST_FACTOR = 3.0


class FilledColumns(Frozen):
    """The columns that a model reads, in its own order, and how gaps in its numbers are filled."""

    schema: Schema
    numbers: Integers
    """(m,): the positions of the numbers and dates that vary."""
    categories: Integers
    inputs: Inputs | None
    """The Gaussian of those numbers, which fills their gaps. None where there are no numbers."""

    @cached_property
    def slot_starts(self) -> Integers:
        """(c + 1,): where each category begins in a table of effects. Its slots are gaps, each label, and new ones."""
        return np.cumsum([0, *(len(self.schema.columns[position].levels) + 2 for position in self.categories)])

    def codes(self, values: Floats) -> Integers:
        """(c, n): the slot of each label of (n, d) cells, counted within its category."""
        return np.nan_to_num(values.T[self.categories], nan=-1).astype(np.int64) + 1

    def slots(self, values: Floats) -> Integers:
        return self.codes(values) + self.slot_starts[:-1, None]

    def standardised(self, filled: Floats) -> Floats:
        return filled if self.inputs is None else (filled - self.inputs.means) / self.inputs.sds


class KeyedFilling(Frozen):
    """Fills a number from the usual one for its row's label, plus what the other numbers say of the difference."""

    keyed: Integers
    """(k,): which of the numbers have such a category."""
    keys: Integers
    """(k,): which of the categories."""
    means: tuple[Floats, ...]
    """For each, by the slots of its category."""
    differences: Inputs


class Basis(FilledColumns):
    """Features of a table's numbers, in three groups: lines; ramps, and marks of gaps; products of pairs."""

    ramp_inputs: Integers
    """(r,): which of the numbers each ramp is in."""
    ramp_ends: Floats
    """(r, 2): in sds, where it leaves 0 and where it reaches 1."""
    marked: Integers
    """The numbers whose gaps have an effect of their own."""
    n_crossed: int
    """The first numbers, whose pairs are multiplied."""
    by_key: KeyedFilling | None

    @cached_property
    def groups(self) -> Integers:
        """(p,): the group of each feature."""
        sizes = len(self.numbers), len(self.ramp_inputs) + len(self.marked), self.n_crossed * (self.n_crossed - 1) // 2
        return np.repeat(np.arange(3), sizes)

    def filled(self, values: Floats) -> Floats:
        """(n, m): the numbers, with each gap at its mean given the rest of its row."""
        numbers = values[:, self.numbers]
        if self.by_key is None:
            return numbers if self.inputs is None else self.inputs.filled(numbers, complete=False)[0]
        offsets, codes = np.zeros(numbers.shape), self.codes(values)
        for number, key, means in zip(self.by_key.keyed, self.by_key.keys, self.by_key.means, strict=True):
            offsets[:, number] = means[codes[key]]
        filled = offsets + self.by_key.differences.filled(numbers - offsets, complete=False)[0]
        return np.where(np.isnan(numbers), filled, numbers)

    def features(self, values: Floats, standard: Floats) -> Floats:
        """(n, p), from the cells and their `standardised` numbers."""
        starts, ends = self.ramp_ends.T
        ramps = np.clip((standard[:, self.ramp_inputs] - starts) / (ends - starts), 0, 1)
        factors = np.clip(standard[:, : self.n_crossed], -_WIDEST_FACTOR, _WIDEST_FACTOR)
        first, second = np.triu_indices(self.n_crossed, 1)
        marks = np.isnan(values[:, self.numbers[self.marked]])
        return np.hstack([standard, ramps, marks, factors[:, first] * factors[:, second]])


class Additive(Frozen):
    """A fit without each fold: intercept + features . coefficients + the effects of the row's labels."""

    intercepts: Floats
    """(folds,)"""
    coefficients: Floats
    """(folds, p)"""
    effects: Floats
    """(folds, slots)"""

    def values(self, features: Floats, slots: Integers) -> Floats:
        """(folds, n)"""
        values = self.intercepts[:, None] + self.coefficients @ features.T
        for own in slots:
            values += self.effects[:, own]
        return values
