"""The number of independent events in a fixed span."""

from typing import Any

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.distributions import parameters
from ellipsa.distributions.count import Count
from ellipsa.distributions.numerics.gamma_functions import log_gamma_tails, log_gamma_term


class Poisson(Count):
    """The mass rate^k exp(-rate) / k! at k = 0, 1, 2 and so on. `X + Y` takes the two as independent."""

    rate: Any

    _parameters = ("rate",)

    def __init__(self, rate: Any) -> None:
        self._set_parameters(rate=parameters.mean_count("rate", rate))

    def support(self) -> tuple[Any, Any]:
        return self._batched(0), self._batched(np.where(self.rate > 0, np.inf, 0))

    def mean(self) -> Any:
        return self._batched(self.rate)

    def var(self) -> Any:
        return self.mean()

    def mode(self) -> Any:
        return np.floor(self.rate)

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, Poisson):
            return super().__add__(other)
        parameters.common_shape(left=self.batch_shape, right=other.batch_shape)
        return Poisson(self.rate + other.rate)

    def _skew(self) -> Any:
        return 1.0

    def _smooth_logpmf(self, x: Floats) -> Floats:
        return np.where(x == 0, 0 - self.rate, log_gamma_term(x, self.rate) - np.log(x))

    def _log_tails(self, x: Floats) -> tuple[Floats, Floats]:
        above, below = log_gamma_tails(self._inner(x) + 1, self.rate)
        return self._with_ends(x, below, above)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Integers:
        return rng.poisson(self.rate, shape)
