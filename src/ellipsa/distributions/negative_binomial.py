"""Counts that vary more than a Poisson's."""

from typing import Any

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.distributions import parameters
from ellipsa.distributions.count import Count
from ellipsa.distributions.numerics.gamma_functions import log_beta_tails, log_beta_term
from ellipsa.errors import EllipsaError


class NegativeBinomial(Count):
    """The mass C(k + size - 1, k) p^size (1 - p)^k: the failures before `size` successes of probability `p`.

    It is also a Poisson count whose rate has a gamma distribution of shape `size` and mean `mu`. Give `p` or `mu`.
    """

    size: Any
    mu: Any

    _parameters = ("size", "mu")

    def __init__(self, size: Any, p: Any = None, *, mu: Any = None) -> None:
        if (p is None) == (mu is None):
            raise EllipsaError("Give either p, the probability of a success, or mu, the mean count.")
        size = parameters.positive("size", size)
        if mu is None:
            p = parameters.checked("p", p, lambda x: (x > 0) & (x <= 1), "give a probability above 0")
            parameters.common_shape(size=size.shape, p=p.shape)
            mu = size * (1 - p) / p
        self._set_parameters(size=size, mu=parameters.mean_count("mu", mu))

    @property
    def p(self) -> Any:
        return self.size / (self.size + self.mu)

    def support(self) -> tuple[Any, Any]:
        return self._batched(0), self._batched(np.where(self.mu > 0, np.inf, 0))

    def mean(self) -> Any:
        return self._batched(self.mu)

    def var(self) -> Any:
        return self.mu / self.p

    def mode(self) -> Any:
        return np.floor(np.maximum(self.size - 1, 0) * self.mu / self.size)

    def entropy(self) -> Any:
        return 0 - self.expect(self._logpmf)

    @property
    def _failure(self) -> Any:
        return self.mu / (self.size + self.mu)

    def _skew(self) -> Any:
        return 1 + 2 * self.mu / self.size

    def _smooth_logpmf(self, x: Floats) -> Floats:
        inner = log_beta_term(self.size, x, self.p, self._failure) - np.log(x)
        return np.where(x == 0, 0 - self.size * np.log1p(self.mu / self.size), inner)

    def _log_tails(self, x: Floats) -> tuple[Floats, Floats]:
        return self._with_ends(x, *log_beta_tails(self.size, self._inner(x) + 1, self.p, self._failure))

    def _grid(self, sds: float, most: int) -> tuple[Floats, Floats]:
        """The steps start at 1 and widen, since the mass may be piled at zero before a long tail."""
        start, end = self.ppf(1e-40), self.isf(1e-40)
        places = np.arange(min(most, np.max(end - start + 1, initial=1))).reshape(-1, *(1,) * len(self.batch_shape))
        steps = 1 + 2 * np.floor(places / most * np.where(end - start < most, 0, 2 * (end - start) / most))
        counts = start + steps.cumsum(axis=0) - (steps + 1) / 2
        return counts, steps * self._pmf(counts)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Integers:
        return rng.poisson(rng.gamma(self.size, self.mu / self.size, shape))
