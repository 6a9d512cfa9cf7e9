"""The ratio of two gamma variables."""

from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions import parameters
from ellipsa.distributions.numerics.gamma_functions import guess_beta_odds, log_beta_tails, log_beta_term
from ellipsa.distributions.univariate import Continuous


class BetaPrime(Continuous):
    """The density z^(a - 1) (1 + z)^(-a - b) / (scale B(a, b)), where z = x / scale > 0.

    Fisher's F with m and n degrees of freedom is BetaPrime(m / 2, n / 2, n / m).
    """

    a: Any
    b: Any
    scale: Any

    _parameters = ("a", "b", "scale")

    def __init__(self, a: Any, b: Any, scale: Any = 1.0) -> None:
        self._set_parameters(
            a=parameters.positive("a", a), b=parameters.positive("b", b), scale=parameters.positive("scale", scale)
        )

    def support(self) -> tuple[Any, Any]:
        return self._batched(0), self._batched(np.inf)

    def mean(self) -> Any:
        """Infinite for b <= 1."""
        with np.errstate(divide="ignore"):
            return self.scale * self.a / np.maximum(self.b - 1, 0)

    def var(self) -> Any:
        """Infinite for b <= 2."""
        with np.errstate(divide="ignore", over="ignore"):
            return self.mean() * (self.mean() + self.scale) / np.maximum(self.b - 2, 0)

    def mode(self) -> Any:
        return self.scale * np.maximum(self.a - 1, 0) / (self.b + 1)

    def _shares(self, x: Floats) -> tuple[Floats, Floats]:
        """z / (1 + z), which has a beta distribution, and the rest."""
        z = np.maximum(x, 0) / self.scale
        return np.where(z > 1, 1 / (1 + 1 / z), z / (1 + z)), 1 / (1 + z)

    def _logpdf(self, x: Floats) -> Floats:
        result = log_beta_term(self.a, self.b, *self._shares(x)) - np.log(x)
        at_zero = np.where(self.a == 1, np.log(self.b / self.scale), (1 - self.a) * np.inf)
        return np.where(x < 0, -np.inf, np.where(x == 0, at_zero, result))

    def _log_tails(self, x: Floats) -> tuple[Floats, Floats]:
        return log_beta_tails(self.a, self.b, *self._shares(x))

    def _guess_quantile(self, q: Floats, from_above: bool) -> Floats:
        return self.scale * guess_beta_odds(self.a, self.b, *((1 - q, q) if from_above else (q, 1 - q)))
