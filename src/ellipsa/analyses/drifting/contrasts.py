"""Many ways in which two sets of rows may differ, each as a normal deviate that sums over bundles are enough for."""

from typing import NamedTuple

import numpy as np

from ellipsa.analyses.drifting.pooling import Pool, Splits
from ellipsa.analyses.ranks import correlations
from ellipsa.arrays import Floats, Integers

NOBODY = -1
_MOST_PAIRS = 600
_MOST_RESIDUALS = 256
# Added to the variance of scores and indicators, so that a nearly constant side gives no wild ratio.
_VARIANCE_FLOOR = 1e-3
_RESIDUAL_RIDGE = 1e-3


class Contrast(NamedTuple):
    change: str
    column: int
    """The column that it would blame, or NOBODY."""
    other: int = NOBODY
    """The second column of a dependence, or the bin or level of a share."""


class CountContrasts:
    """Each bin's, each level's and the missing cells' share, by the root of the likelihood-ratio statistic."""

    def __init__(self, pool: Pool) -> None:
        self.contrasts: list[Contrast] = []
        hits, trials = [], []
        for position, (column, counts) in enumerate(zip(pool.columns, pool.counts, strict=True)):
            rows = counts.sum(axis=1)
            observed, present = rows - counts[:, 0], np.flatnonzero(counts[:, 1:].any(axis=0))
            if counts[:, 0].any() and observed.any():
                self.contrasts.append(Contrast("missing", position))
                hits.append(counts[:, 0])
                trials.append(rows)
            # Of two levels, one says everything.
            for level in present if len(present) > 2 else present[1:]:
                self.contrasts.append(Contrast("shares" if column.kind == "category" else "shape", position, level))
                hits.append(counts[:, 1 + level])
                trials.append(observed)
        self._sums = np.reshape(hits + trials, (-1, pool.splits.n_bundles)).T.copy()
        whole = np.arange(len(pool.values) + 1)
        self._x_log_x = whole * np.log(whole.clip(1))
        self._totals = self._sums.sum(axis=0).astype(np.intp)
        self._pooled = self._loglik(self._totals)

    def deviates(self, splits: Floats) -> Floats:
        """(splits, contrasts), without their signs."""
        after = (splits @ self._sums).astype(np.intp)
        return np.sqrt(2 * (self._loglik(after) + self._loglik(self._totals - after) - self._pooled).clip(0))

    def _loglik(self, counts: Integers) -> Floats:
        hits, trials = np.split(counts, 2, axis=-1)
        return self._x_log_x[hits] + self._x_log_x[trials - hits] - self._x_log_x[trials]


class MomentContrasts:
    """The means, variances and correlations of the coordinates. A correlation is over the rows that have both cells.

    What is left of each number, given the others, has a mean and a variance too. These show a broken relation among
    many columns, which no one column or pair would.
    """

    def __init__(self, pool: Pool) -> None:
        correlation, numeric = correlations(pool.coordinates.T), pool.numeric
        residuals = _residuals(pool, correlation)
        first, second = _pairs(pool.owners, correlation)
        single = np.concatenate([numeric, len(pool.owners) + np.arange(len(residuals))])
        self.contrasts = [
            *(
                Contrast(change, owner)
                for change in ("mean", "spread")
                for owner in [*pool.owners[numeric], *[NOBODY] * len(residuals)]
            ),
            *(Contrast("dependence", *owners) for owners in zip(pool.owners[first], pool.owners[second], strict=True)),
        ]
        sums = _PowerSums(np.vstack([pool.coordinates, residuals]), pool.splits)
        self._single = np.array([sums.places(single, power, single, 0) for power in range(3)])
        powers = ((0, 0), (1, 0), (2, 0), (0, 1), (0, 2), (1, 1))
        self._paired = np.array([sums.places(first, left, second, right) for left, right in powers])
        self._sums = sums.by_bundle()
        self._totals = self._sums.sum(axis=1, keepdims=True)

    def deviates(self, splits: Floats) -> Floats:
        """(splits, contrasts), on no particular scale."""
        after = self._sums @ splits.T
        return (self._summaries(after) - self._summaries(self._totals - after)).T

    def _summaries(self, sums: Floats) -> Floats:
        count, *single = sums[self._single]
        mean, square = single / count.clip(1)
        count, *paired = sums[self._paired]
        x, xx, y, yy, xy = paired / count.clip(1)
        correlation = (xy - x * y) / np.sqrt((xx - x * x + _VARIANCE_FLOOR) * (yy - y * y + _VARIANCE_FLOOR))
        return np.vstack([mean, np.log(square - mean * mean + _VARIANCE_FLOOR), np.arctanh(correlation)])


class _PowerSums:
    """Sums of x**a * y**b over the rows that have both. Each distinct one is computed once."""

    def __init__(self, coordinates: Floats, splits: Splits) -> None:
        observed, filled = ~np.isnan(coordinates), np.nan_to_num(coordinates)
        self._powers, self._complete, self._splits = (1.0 * observed, filled, filled**2), observed.min(axis=1), splits
        self._ones = np.ones(coordinates.shape[1])
        self._places: dict[tuple[tuple[int, int], ...], int] = {}

    def places(self, first: Integers, first_power: int, second: Integers, second_power: int) -> Integers:
        """Where each sum will stand in `by_bundle`."""
        terms = (((first_power, x), (second_power, y)) for x, y in zip(first.tolist(), second.tolist(), strict=True))
        keys = (tuple(sorted(each for each in term if each[0] or not self._complete[each[1]])) for term in terms)
        return np.array([self._places.setdefault(key, len(self._places)) for key in keys], np.int64)

    def by_bundle(self) -> Floats:
        """(sums, bundles)"""
        factors = ([*(self._powers[power][x] for power, x in key), self._ones, self._ones] for key in self._places)
        return np.reshape([self._splits.sums(*each[:2]) for each in factors], (-1, self._splits.n_bundles))


def _pairs(owners: Integers, correlation: Floats) -> tuple[Integers, Integers]:
    """Coordinates of different columns. A correlation that is gained or lost still shows by half in the pooled rows."""
    first, second = np.nonzero(owners[:, None] < owners)
    strongest = np.argsort(-np.abs(correlation[first, second]), kind="stable")[:_MOST_PAIRS]
    return first[strongest], second[strongest]


def _residuals(pool: Pool, correlation: Floats) -> Floats:
    """(r, n): of the numbers of which the other coordinates explain at least half."""
    if not 1 < len(correlation) <= min(_MOST_RESIDUALS, len(pool.values) / 4):
        return pool.coordinates[:0]
    precision = np.linalg.inv(correlation + _RESIDUAL_RIDGE * np.eye(len(correlation)))
    explained = pool.numeric[precision.diagonal()[pool.numeric] > 2]
    standard = np.nan_to_num(pool.coordinates - np.nanmean(pool.coordinates, axis=1, keepdims=True))
    standard /= standard.std(axis=1, keepdims=True)
    return precision[explained] @ standard / np.sqrt(precision.diagonal()[explained, None])
