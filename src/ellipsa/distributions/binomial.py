"""The number of successes in independent trials."""

from typing import Any

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.distributions import parameters
from ellipsa.distributions.count import Count
from ellipsa.distributions.numerics.gamma_functions import log_beta_tails, log_beta_term


class Binomial(Count):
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

    def _skew(self) -> Any:
        return 1 - 2 * self.p

    def _smooth_logpmf(self, x: Floats) -> Floats:
        n, p = self.n, self.p
        if x.size > 4 * np.max(n, initial=0) + 64 and not self.batch_shape and (x == np.floor(x)).all():
            return self._smooth_logpmf(np.arange(n + 1)).take(x.astype(np.intp), mode="clip")
        inner = log_beta_term(x, n - x, p, 1 - p) + np.log(n / (x * (n - x)))
        none, every = np.where(n == 0, 0, n * np.log1p(-p)), n * np.log(p)
        return np.where(x == 0, none, np.where(x == n, every, inner))

    def _log_tails(self, x: Floats) -> tuple[Floats, Floats]:
        n, k = self.n, np.floor(x)
        if not self.batch_shape and k.size > 4 * n + 64 and not np.isnan(k).any():
            places = np.clip(k, -1, n).astype(np.intp) + 1
            below, above = self._log_tails(np.arange(-1, n + 1))
            return below[places], above[places]
        inner = self._inner(x)
        above, below = log_beta_tails(inner + 1, np.maximum(n - inner, 1), self.p, 1 - self.p)
        return self._with_ends(x, below, above)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Integers:
        return rng.binomial(self.n.astype(np.int64), self.p, shape)
