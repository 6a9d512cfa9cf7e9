"""The beta distribution: belief about a probability."""

from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions import parameters
from ellipsa.distributions.bernoulli import Bernoulli
from ellipsa.distributions.categorical import Categorical
from ellipsa.distributions.dirichlet import Dirichlet
from ellipsa.distributions.numerics.gamma_functions import guess_beta_odds, log_beta_tails, log_beta_term
from ellipsa.distributions.parameters import MAX_CELLS
from ellipsa.distributions.univariate import Continuous, inside
from ellipsa.errors import EllipsaError, require_count

_PLAIN_FORMULA = 100  # up to this a + b, the terms of the textbook log-density are too small to cancel


class Beta(Continuous):
    """The density x**(a - 1) (1 - x)**(b - 1) / B(a, b) on [0, 1]."""

    a: Any
    b: Any

    _parameters = ("a", "b")

    def __init__(self, a: Any, b: Any) -> None:
        self._set_parameters(a=parameters.positive("a", a), b=parameters.positive("b", b))

    def predictive(self, n: int | None = None) -> Bernoulli | Categorical:
        """The next trial, when this is the belief about its probability; or the successes in the next `n`."""
        if n is None:
            return Bernoulli(self.mean())
        require_count("n", n, least=0)
        if n >= MAX_CELLS:
            raise EllipsaError(f"n is {n:,}, and the limit is {MAX_CELLS:,}. Draw p from this Beta, then a Binomial.")
        k = np.arange(n)
        log_ratios = np.log((n - k) / (k + 1)) + np.log((self.a[..., None] + k) / (self.b[..., None] + (n - 1 - k)))
        return Categorical.from_logits(np.cumulative_sum(log_ratios, axis=-1, include_initial=True))

    def as_dirichlet(self) -> Dirichlet:
        """The distribution of (X, 1 - X)."""
        return Dirichlet(np.stack(np.broadcast_arrays(self.a, self.b), axis=-1))

    def support(self) -> tuple[Any, Any]:
        return self._batched(0), self._batched(1)

    def mean(self) -> Any:
        return self.a / (self.a + self.b)

    def var(self) -> Any:
        total = self.a + self.b
        return (self.a / total) * (self.b / total) / (total + 1)

    def mode(self) -> Any:
        """(a - 1) / (a + b - 2), or the end at which the density is highest."""
        if np.any((self.a == 1) & (self.b == 1) | (self.a < 1) & (self.b < 1)):
            raise EllipsaError(f"{self!r} has no single mode: it is flat, or peaks at both ends. Use mean or median.")
        with np.errstate(all="ignore"):
            inner = (self.a - 1) / ((self.a - 1) + (self.b - 1))
        return self._batched(np.where((self.a > 1) & (self.b > 1), inner, self.a > self.b))

    def entropy(self) -> Any:
        return self.as_dirichlet().entropy()

    def _logpdf(self, x: Floats) -> Floats:
        from scipy.special import betaln

        a, b, log_x, log_y = self.a, self.b, np.log(x), np.log1p(-x)
        result = np.where(a == 1, 0 * x, (a - 1) * log_x) + np.where(b == 1, 0, (b - 1) * log_y) - betaln(a, b)
        if np.any(a + b > _PLAIN_FORMULA):
            large = (a + b > _PLAIN_FORMULA) & (x > 0) & (x < 1)
            result = np.where(large, log_beta_term(a, b, x, 1 - x) - log_x - log_y, result)
        return np.where((x < 0) | (x > 1), -np.inf, result)

    def _log_tails(self, x: Floats) -> tuple[Floats, Floats]:
        x = np.clip(x, 0, 1)
        return log_beta_tails(self.a, self.b, x, 1 - x)

    def _guess_quantile(self, q: Floats, from_above: bool) -> Floats:
        odds = guess_beta_odds(self.a, self.b, *((1 - q, q) if from_above else (q, 1 - q)))
        return np.where(odds < 1, odds / (1 + odds), 1 - 1 / (1 + odds))

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return inside(rng.beta(self.a, self.b, shape), 0.0, 1.0)
