"""One trial that succeeds or fails."""

from typing import Any

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.distributions import parameters
from ellipsa.distributions.univariate import Discrete


class Bernoulli(Discrete):
    """1 with probability p, and otherwise 0."""

    p: Any

    _parameters = ("p",)

    def __init__(self, p: Any) -> None:
        self._set_parameters(p=parameters.share("p", p))

    def mean(self) -> Any:
        return self._batched(self.p)

    def var(self) -> Any:
        return self.p * (1 - self.p)

    def mode(self) -> Any:
        return self._batched(self.p > 0.5)

    def entropy(self) -> Any:
        return 0 - self.expect(self._logpmf)

    def _logpmf(self, x: Floats) -> Floats:
        return np.where(x == 0, np.log1p(-self.p), np.where(x == 1, np.log(self.p), _elsewhere(x, -np.inf)))

    def _pmf(self, x: Floats) -> Floats:
        return np.where(x == 0, 1 - self.p, np.where(x == 1, self.p, _elsewhere(x, 0.0)))

    def _tails(self, x: Floats) -> tuple[Floats, Floats]:
        between, reached = (x >= 0) & (x < 1), np.clip(np.floor(x), 0, 1)
        return np.where(between, 1 - self.p, reached), np.where(between, self.p, 1 - reached)

    def _atoms(self) -> tuple[Floats, Floats]:
        return np.array([0.0, 1.0]), np.stack([1 - self.p, self.p], axis=-1)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Integers:
        return (rng.random(shape) < self.p).astype(np.int64)


def _elsewhere(x: Floats, value: float) -> Floats:
    return np.where(np.isnan(x), np.nan, value)
