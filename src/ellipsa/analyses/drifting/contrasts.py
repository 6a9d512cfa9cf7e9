"""Many ways in which two sets of rows may differ, each as a normal deviate that sums over bundles are enough for."""

from typing import NamedTuple

import numpy as np

from ellipsa.analyses.drifting.pooling import Pool, Splits
from ellipsa.analyses.ranks import correlations
from ellipsa.arrays import Floats, Integers
from ellipsa.linalg.shrinkage import ridged

NOBODY = -1
# A number whose cells fill no more bins than this, such as 0 and 1, is a category in all but name.
_MOST_CODES = 4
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
    """Each bin's, each level's and the missing cells' share, by the likelihood-ratio statistic, a squared deviate."""

    def __init__(self, pool: Pool) -> None:
        self.contrasts: list[Contrast] = []
        hits, trials = [], []
        # Each column's observed cells are the trials of its levels. All the rows, last, are those of missing cells.
        observed = [counts[:, 1:].sum(axis=1) for counts in pool.counts] + [pool.counts[0].sum(axis=1)]
        for position, (column, counts) in enumerate(zip(pool.columns, pool.counts, strict=True)):
            present = np.flatnonzero(counts[:, 1:].any(axis=0))
            if counts[:, 0].any() and len(present):
                self.contrasts.append(Contrast("missing", position))
                hits.append(counts[:, 0])
                trials.append(-1)
            change = "shares" if column.kind == "category" or len(present) <= _MOST_CODES else "shape"
            # Of two levels, one says everything.
            for level in present if len(present) > 2 else present[1:]:
                self.contrasts.append(Contrast(change, position, level))
                hits.append(counts[:, 1 + level])
                trials.append(position)
        # Counts this small are exact in float32, whose products take half as long.
        self._sums, self._trials = np.array(hits + observed, np.float32), np.array(trials, np.intp)
        whole = np.arange(len(pool.values) + 1)
        self._twice_x_log_x = 2 * whole * np.log(whole.clip(1))
        self._totals = self._sums.sum(axis=1, keepdims=True).astype(np.intp)
        self._pooled = self._twice_loglik(self._totals)

    def squares(self, splits: Floats) -> Floats:
        """(contrasts, splits)"""
        after = (self._sums @ splits.T.astype(np.float32)).astype(np.intp)
        return np.abs(self._twice_loglik(after) + self._twice_loglik(self._totals - after) - self._pooled)

    def _twice_loglik(self, counts: Integers) -> Floats:
        hits, trials = np.split(counts, [len(self._trials)])
        terms = self._twice_x_log_x.take
        return terms(hits) + terms(trials[self._trials] - hits) - terms(trials)[self._trials]


class MomentContrasts:
    """The means, variances and correlations of the coordinates. A correlation is over the rows that have both cells.

    What is left of each number, given the others, has a mean and a variance too. These show a broken relation among
    many columns, which no one column or pair would.
    """

    def __init__(self, pool: Pool) -> None:
        correlation, numeric = correlations(pool.coordinates.T), pool.numeric
        residuals = _residuals(pool, correlation)
        first, second = _pairs(pool.owners, correlation, _MOST_PAIRS if pool.joint else 0)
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
        # Unless cells are missing, a coordinate has the same mean and variance in all its pairs, and alone.
        own, other = np.concatenate([single, first, second]), np.concatenate([single, second, first])
        places = [sums.places(own, power, other, 0) for power in range(3)]
        self._margins, margin_of = np.unique(places, axis=1, return_inverse=True)
        self._single, self._first, self._second = np.split(margin_of, [len(single), len(single) + len(first)])
        self._products = sums.places(first, 1, second, 1)
        self._sums = sums.by_bundle()
        self._totals = self._sums.sum(axis=1, keepdims=True)

    def deviates(self, splits: Floats) -> Floats:
        """(contrasts, splits), on no particular scale."""
        after = self._sums @ splits.T
        return self._summaries(after) - self._summaries(self._totals - after)

    def _summaries(self, sums: Floats) -> Floats:
        counts, firsts, seconds = sums[self._margins]
        counts = counts.clip(1)
        means = firsts / counts
        sds = np.sqrt(seconds / counts - means * means + _VARIANCE_FLOOR)
        x, y = self._first, self._second
        correlations = (sums[self._products] - firsts[x] * means[y]) / ((counts * sds)[x] * sds[y])
        return np.vstack([means[self._single], np.log(sds[self._single]), np.arctanh(correlations)])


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


def _pairs(owners: Integers, correlation: Floats, most: int) -> tuple[Integers, Integers]:
    """Coordinates of different columns. A correlation that is gained or lost still shows by half in the pooled rows."""
    first, second = np.nonzero(owners[:, None] < owners)
    strongest = np.argsort(-np.abs(correlation[first, second]), kind="stable")[:most]
    return first[strongest], second[strongest]


def _residuals(pool: Pool, correlation: Floats) -> Floats:
    """(r, n): of the numbers of which the other coordinates explain at least half."""
    if not (pool.joint and 1 < len(correlation) <= min(_MOST_RESIDUALS, len(pool.values) / 4)):
        return pool.coordinates[:0]
    precision = np.linalg.inv(ridged(correlation, _RESIDUAL_RIDGE))
    explained = pool.numeric[precision.diagonal()[pool.numeric] > 2]
    standard = np.nan_to_num(pool.coordinates - np.nanmean(pool.coordinates, axis=1, keepdims=True))
    standard /= standard.std(axis=1, keepdims=True)
    return precision[explained] @ standard / np.sqrt(precision.diagonal()[explained, None])
