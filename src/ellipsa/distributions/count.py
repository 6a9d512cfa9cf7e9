"""The base of distributions over 0, 1, 2 and so on, with too many values to list."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions.normal import Normal
from ellipsa.distributions.numerics.quadrature import gauss_rule
from ellipsa.distributions.univariate import Discrete, Univariate, forgiving_log_odds

_MOST_TERMS = 2**18
_SUMMED_WIDTH = 128
# The tails take products of two counts, which must not overflow.
_FARTHEST = 1e150


class Count(Discrete):
    """A family gives its support, its log-tails, and a log-mass that is smooth between the whole numbers."""

    def entropy(self) -> Any:
        with np.errstate(all="ignore"):
            counts, masses = self._grid(sds=10, most=256)
            return 0 - np.where(masses > 0, masses * self._logpmf(counts), 0).sum(axis=0)

    @abstractmethod
    def _smooth_logpmf(self, x: Floats) -> Floats: ...

    @abstractmethod
    def _skew(self) -> Any:
        """The third central moment over the variance, which corrects a normal's quantile for skew."""

    @cached_property
    def _most(self) -> Any:
        return self.support()[1]

    def _pmf(self, x: Floats) -> Floats:
        return np.exp(self._logpmf(x))

    def _logpmf(self, x: Floats) -> Floats:
        outside = (x < 0) | (x > self._most) | (x > np.floor(x)) | (x == np.inf)
        return np.where(outside, -np.inf, self._smooth_logpmf(x))

    def _tails(self, x: Floats) -> tuple[Floats, Floats]:
        return Univariate._tails(self, x)

    def _inner(self, x: Floats) -> Floats:
        """The count at or below x, kept to where the formulas of the tails hold."""
        return np.clip(np.floor(x), 0, np.clip(self._most - 1, 0, _FARTHEST))

    def _with_ends(self, x: Floats, below: Floats, above: Floats) -> tuple[Floats, Floats]:
        """The log-tails at x, from those at `_inner(x)`."""
        return (
            np.where(x < 0, -np.inf, np.where(x >= self._most, 0.0, below)),
            np.where(x < 0, 0.0, np.where(x >= self._most, -np.inf, above)),
        )

    def _probability(self, a: Floats, b: Floats) -> Floats:
        return np.exp(self._log_probability(a, b))

    def _log_probability(self, a: Floats, b: Floats) -> Floats:
        difference, tail = self._tail_difference(a, b)
        narrow = difference < tail - 5
        if narrow.any():
            part = self._chosen(narrow)
            start, end = (np.broadcast_to(np.floor(np.clip(x, -1, self._most)), narrow.shape)[narrow] for x in (a, b))
            difference[narrow] = part._narrow_log_probability(start, end - start)
        return difference

    def _narrow_log_probability(self, start: Floats, count: Floats) -> Floats:
        """The log-mass of `count` values after `start`, over which the mass barely changes."""
        steps = np.arange(1.0, min(count.max(), _SUMMED_WIDTH) + 2)[:, None]
        summed: Any = np.logaddexp.reduce(np.where(steps <= count, self._logpmf(start + steps), -np.inf))
        # A longer run is count times the mean of a smooth function: Gauss's rule, narrowed to the run's variance.
        nodes, weights = gauss_rule(4)
        points = start + (count + 1) / 2 + np.sqrt(count**2 - 1) * (nodes[:, None] - 0.5)
        smooth: Any = np.logaddexp.reduce(self._smooth_logpmf(points) + np.log(weights[:, None] * count))
        return np.where(count <= _SUMMED_WIDTH, summed, smooth)

    def _quantile(self, q: Floats, from_above: bool) -> Floats:
        target, z = forgiving_log_odds(q, from_above), Normal()._quantile(q, from_above)
        skewed = self.mean() + self.std() * z + self._skew() * (z * z - 1) / 6
        guess = np.clip(np.ceil(skewed - 0.5), 0, self._most) + 0.0
        before, at = (np.subtract(*self._log_tails(k)) for k in (guess - 1, guess))
        return self._searched(target, guess, (before >= target) | (at < target), whole=True)

    def _grid(self, sds: float, most: int) -> tuple[Floats, Floats]:
        """Up to `most` evenly spaced counts along a first axis, and the mass that each stands for."""
        reach = sds * self.std() + 4 * sds
        start = np.maximum(np.floor(self.mean() - reach), 0)
        length = np.minimum(self.mean() + reach, self._most) - start + 1
        step = np.ceil(length / most)
        step += (step > 1) & (step % 2 == 0)  # an even step would see only one parity
        places = np.arange(min(most, np.max(length, initial=1))).reshape(-1, *(1,) * len(self.batch_shape))
        counts = start + step * places
        return counts, step * self._pmf(counts)

    def _atoms(self) -> tuple[Floats, Floats]:
        counts, masses = self._grid(sds=40, most=max(1024, _MOST_TERMS // max(1, self.mean().size)))
        return np.moveaxis(np.minimum(counts, self._most), 0, -1), np.moveaxis(masses, 0, -1)
