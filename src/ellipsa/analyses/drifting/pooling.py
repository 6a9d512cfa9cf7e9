"""The pooled rows as bins and coordinates, made without knowing which table a row is from, and ways to split them.

That ignorance is what makes a permutation test exact: if nothing drifted, the true split is one more random split.
"""

from typing import NamedTuple

import numpy as np

from ellipsa.analyses.ranks import MISSING, codes, ranked
from ellipsa.arrays import Floats, Integers
from ellipsa.tables.schema import Column

EDGES = (0.01, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 0.99)
# Each level adds to the time of every split, so a table's categories of many levels share a budget.
MANY_LEVELS, _LEVELS_IN_ALL = 100, 2000
# A level of fewer rows cannot show a change by itself.
_FEWEST_ROWS_ALONE, _GROUPS = 4, 10
_MOST_INDICATORS = 5
_FEWEST_ROWS_OF_LEVEL = 20
# Rows change sides in random bundles, so that a split costs the same however long the tables are.
_BUNDLES_A_SIDE = 200


class Splits(NamedTuple):
    """Consecutive runs of `size` rows are bundles, of which the first `n_before` are the earlier table's."""

    size: int
    n_before: int
    n_bundles: int

    @property
    def true(self) -> Floats:
        """(1, bundles): 1 for the later table's."""
        return (np.arange(self.n_bundles) >= self.n_before)[None].astype(np.float64)

    def random(self, count: int, rng: np.random.Generator) -> Floats:
        """(count, bundles)"""
        return rng.permuted(np.repeat(self.true, count, axis=0), axis=1)

    def sums(self, first: Floats, second: Floats) -> Floats:
        """(bundles,): the sum of the products of two (n,)."""
        return np.einsum("bs,bs->b", first.reshape(-1, self.size), second.reshape(-1, self.size))

    def counts(self, bins: Integers) -> Floats:
        """(bundles, 1 + bins): how many cells are missing, then how many are in each bin."""
        width = bins.max() - MISSING + 1
        places = np.arange(0, self.n_bundles * width, width).repeat(self.size) + (bins - MISSING)
        return np.bincount(places, minlength=self.n_bundles * width).reshape(-1, width).astype(np.float64)


class Pool(NamedTuple):
    columns: list[Column]
    values: Floats
    """(n, d)"""
    splits: Splits
    counts: list[Floats]
    """`Splits.counts` of each column: of a category's levels, or of the bins between a number's quantiles."""
    coordinates: Floats
    """(q, n): the normal scores of each number that varies, and indicators of the commoner levels. NaN if missing."""
    owners: Integers
    """(q,): the column of each coordinate."""
    joint: bool
    """Whether the dependence between columns is compared."""

    @property
    def numeric(self) -> Integers:
        """The coordinates that are normal scores."""
        return np.flatnonzero([self.columns[owner].kind != "category" for owner in self.owners])


def pool(columns: list[Column], values: Floats, n_before: int, rng: np.random.Generator, joint: bool = True) -> Pool:
    """The few rows that fill no bundle are left out."""
    n_after = len(values) - n_before
    size = max(1, min(n_before, n_after) // _BUNDLES_A_SIDE)
    kept = [rng.permutation(count)[count % size :] for count in (n_before, n_after)]
    values = values.T[:, np.concatenate([kept[0], n_before + kept[1]])].T
    splits = Splits(size, n_before // size, len(values) // size)

    counts, coordinates, owners = [], [], []
    most = max(MANY_LEVELS, _LEVELS_IN_ALL // max(2, sum(len(each.levels) > MANY_LEVELS for each in columns)))
    for position, (column, cells) in enumerate(zip(columns, values.T, strict=True)):
        if column.kind == "category":
            bins = _grouped(codes(cells), most, rng) if len(column.levels) > MANY_LEVELS else codes(cells)
            own = _indicators(bins) if joint else []
        else:
            scores, bins = ranked(cells, EDGES)
            own = [scores] if bins.max() > 0 else []
        counts.append(splits.counts(bins))
        coordinates += own
        owners += [position] * len(own)
    stacked = np.reshape(coordinates, (-1, len(values)))
    return Pool(columns, values, splits, counts, stacked, np.array(owners, np.int64), joint)


def _grouped(levels: Integers, most: int, rng: np.random.Generator) -> Integers:
    """The commonest levels by themselves, and the rest in groups of like frequency, where new labels stand out."""
    counts = np.bincount(levels[levels != MISSING], minlength=1)
    # Ties fall at random, since the order of the levels tells which table they came from.
    order = np.lexsort((rng.random(len(counts)), -counts))
    own, rest = np.split(order, [min(most, int(np.count_nonzero(counts >= _FEWEST_ROWS_ALONE)))])
    bins = np.full(len(counts) + 1, MISSING)
    bins[own] = np.arange(len(own))
    bins[rest] = len(own) + _GROUPS * (counts[rest].cumsum() - counts[rest]) // (counts[rest].sum() + 1)
    return bins[levels]


def _indicators(bins: Integers) -> list[Floats]:
    """Of the commoner levels but the commonest, which the others imply."""
    counts = np.bincount(bins[bins != MISSING])
    commoner = np.argsort(-counts, kind="stable")[1 : 1 + _MOST_INDICATORS]
    levels = commoner[counts[commoner] >= _FEWEST_ROWS_OF_LEVEL]
    return [np.where(bins == MISSING, np.nan, bins == level) for level in levels]
