"""The categorical columns inside each component: their starts, and their shares under a prior chosen from the data."""

from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.distributions.stack import MixtureStack

# More indicators would let one category outweigh all the numbers.
_SEEDED_LEVELS = 8
_NEGLIGIBLE_ROWS = 1e-6
# Candidate weights of the prior, in rows. The least suits a category that the components settle completely.
_PRIOR_ROWS = 5.0 ** np.arange(-3.5, 3)


class Levels(NamedTuple):
    """All categorical columns end to end."""

    starts: Integers
    """(c + 1,)"""
    pooled: Floats
    """(L,): each level's share of its column in the whole table, never zero."""

    @classmethod
    def of(cls, levels: Integers, weights: Floats, starts: Integers) -> "Levels":
        counts = level_counts(levels, weights, starts[-1]) + 0.5
        return cls(starts, counts / _totals(counts, starts))

    def commoner(self) -> tuple[Integers, Integers]:
        """The features and levels whose indicators stand for the categories where rows must be points in space."""
        features = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        order = np.lexsort((-self.pooled, features))
        kept = (
            np.arange(len(order)) - self.starts[features]
            < np.minimum(_SEEDED_LEVELS, np.diff(self.starts) - 1)[features]
        )
        return features[kept], order[kept]

    def indicators(self, levels: Integers) -> Floats:
        """(n, commoner levels): 1 or 0, and NaN for a missing cell."""
        features, commoner = self.commoner()
        return np.where(levels[:, features] < 0, np.nan, levels[:, features] == commoner)

    def start(self, mean_indicators: Floats) -> Floats | None:
        """(L, K) shares, near what the components' mean `indicators` say."""
        if not len(self.pooled):
            return None
        commoner, rest = self.commoner()[1], self.pooled.copy()
        shares = np.zeros((len(rest), len(mean_indicators)))
        shares[commoner], rest[commoner] = mean_indicators.T.clip(0, 1), 0
        shares += (1 - _totals(shares, self.starts)).clip(0) * (rest / _totals(rest, self.starts))[:, None]
        return 0.8 * shares + 0.2 * self.pooled[:, None]

    def shares(self, counts: Floats, stack: MixtureStack) -> Floats:
        """(L, K) from the counts. Each mixture and column takes the prior with the best leave-one-out likelihood."""
        totals, pooled = _totals(counts, self.starts), self.pooled[:, None]
        rows = _PRIOR_ROWS[:, None]
        # Most levels of a key are in no row of most components, and those pairs add nothing.
        levels, components = np.nonzero(counts > _NEGLIGIBLE_ROWS)
        seen, columns = counts[levels, components], self.starts.searchsorted(levels, "right") - 1
        left_out = ((seen - 1).clip(0) + rows * self.pooled[levels]) / ((totals[levels, components] - 1).clip(0) + rows)
        pairs, shape = columns * len(stack) + stack.owners[components], (len(self.starts) - 1, len(stack))
        fits = np.array([np.bincount(pairs, each, np.prod(shape)).reshape(shape) for each in seen * np.log(left_out)])
        chosen = _PRIOR_ROWS[fits.argmax(axis=0)].repeat(np.diff(self.starts), axis=0)[:, stack.owners]
        return (counts + chosen * pooled) / (totals + chosen)


def level_counts(levels: Integers, weights: Floats, n_levels: int) -> Floats:
    return np.bincount(levels.ravel() + 1, np.repeat(weights, levels.shape[1]), n_levels + 1)[1:].astype(np.float64)


def _totals(per_level: Floats, starts: Integers) -> Floats:
    return np.add.reduceat(per_level, starts[:-1]).repeat(np.diff(starts), axis=0) if len(per_level) else per_level
