"""The number of successes in independent trials."""

from typing import Any

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.distributions import parameters
from ellipsa.distributions.normal import Normal
from ellipsa.distributions.numerics.gamma_functions import log_beta_tails, log_beta_term
from ellipsa.distributions.numerics.quadrature import gauss_rule
from ellipsa.distributions.univariate import Discrete, Univariate, forgiving_log_odds

_MOST_TERMS = 2**18
_SUMMED_WIDTH = 128


class Binomial(Discrete):
    """The mass C(n, k) p^k (1 - p)^(n - k) at k = 0, 1, ..., n. It stays right up to n = 2^53."""

    n: Any
    p: Any

    _parameters = ("n", "p")

    def __init__(self, n: Any, p: Any) -> None:
        self._set_parameters(n=parameters.whole("n", n), p=parameters.share("p", p))

    def support(self) -> tuple[Any, Any]:
        return self._batched(self.n * (self.p == 1)), self._batched(self.n * (self.p > 0))

    def mean(self) -> Any:
        return self.n * self.p

    def var(self) -> Any:
        return self.n * self.p * (1 - self.p)

    def mode(self) -> Any:
        return np.minimum(np.floor((self.n + 1) * self.p), self.n)

    def entropy(self) -> Any:
        with np.errstate(all="ignore"):
            counts, masses = self._grid(sds=10, most=256)
            return 0 - np.where(masses > 0, masses * self._logpmf(counts), 0).sum(axis=0)

    def _pmf(self, x: Floats) -> Floats:
        return np.exp(self._logpmf(x))

    def _logpmf(self, x: Floats) -> Floats:
        outside = (x < 0) | (x > self.n) | (x > np.floor(x))
        return np.where(outside, -np.inf, self._smooth_logpmf(x))

    def _smooth_logpmf(self, x: Floats) -> Floats:
        n, p = self.n, self.p
        if x.size > 4 * np.max(n, initial=0) + 64 and not self.batch_shape and (x == np.floor(x)).all():
            return self._smooth_logpmf(np.arange(n + 1)).take(x.astype(np.intp), mode="clip")
        inner = log_beta_term(x, n - x, p, 1 - p) + np.log(n / (x * (n - x)))
        none, every = np.where(n == 0, 0, n * np.log1p(-p)), n * np.log(p)
        return np.where(x == 0, none, np.where(x == n, every, inner))

    def _tails(self, x: Floats) -> tuple[Floats, Floats]:
        return Univariate._tails(self, x)

    def _log_tails(self, x: Floats) -> tuple[Floats, Floats]:
        n, k = self.n, np.floor(x)
        if not self.batch_shape and k.size > 4 * n + 64 and not np.isnan(k).any():
            places = np.clip(k, -1, n).astype(np.intp) + 1
            below, above = self._log_tails(np.arange(-1, n + 1))
            return below[places], above[places]
        inner = np.clip(k, 0, np.maximum(n - 1, 0))
        above, below = log_beta_tails(inner + 1, np.maximum(n - inner, 1), self.p, 1 - self.p)
        return (
            np.where(k < 0, -np.inf, np.where(k >= n, 0.0, below)),
            np.where(k < 0, 0.0, np.where(k >= n, -np.inf, above)),
        )

    def _probability(self, a: Floats, b: Floats) -> Floats:
        return np.exp(self._log_probability(a, b))

    def _log_probability(self, a: Floats, b: Floats) -> Floats:
        difference, tail = self._tail_difference(a, b)
        narrow = difference < tail - 5
        if narrow.any():
            part = self._chosen(narrow)
            start, end = (np.broadcast_to(np.floor(np.clip(x, -1, self.n)), narrow.shape)[narrow] for x in (a, b))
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
        skewed = self.mean() + self.std() * z + (1 - 2 * self.p) * (z * z - 1) / 6
        guess = np.clip(np.ceil(skewed - 0.5), 0, self.n)
        before, at = (np.subtract(*self._log_tails(k)) for k in (guess - 1, guess))
        return self._searched(target, guess, (before >= target) | (at < target), whole=True)

    def _grid(self, sds: float, most: int) -> tuple[Floats, Floats]:
        """Up to `most` evenly spaced counts along a first axis, and the mass that each stands for."""
        reach = sds * self.std() + 4 * sds
        start = np.maximum(np.floor(self.mean() - reach), 0)
        length = np.minimum(self.mean() + reach, self.n) - start + 1
        step = np.ceil(length / most)
        step += (step > 1) & (step % 2 == 0)  # an even step would see only one parity
        places = np.arange(min(most, np.max(length, initial=1))).reshape(-1, *(1,) * len(self.batch_shape))
        counts = start + step * places
        return counts, step * self._pmf(counts)

    def _atoms(self) -> tuple[Floats, Floats]:
        counts, masses = self._grid(sds=40, most=max(1024, _MOST_TERMS // max(1, self.mean().size)))
        return np.moveaxis(np.minimum(counts, self.n), 0, -1), np.moveaxis(masses, 0, -1)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Integers:
        return rng.binomial(self.n.astype(np.int64), self.p, shape)
