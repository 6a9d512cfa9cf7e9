"""The distribution whose logarithm is normal."""

from functools import cached_property
from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions import parameters
from ellipsa.distributions.normal import Normal
from ellipsa.distributions.univariate import Continuous, Univariate, inside
from ellipsa.errors import require_count


class LogNormal(Continuous):
    """X > 0 with log X ~ Normal(mu, sigma), so its median is exp(mu).

    `c * X` is log-normal too, and so is `X * Y`, which takes the two as independent.
    """

    mu: Any
    sigma: Any

    _parameters = ("mu", "sigma")

    def __init__(self, mu: Any = 0.0, sigma: Any = 1.0) -> None:
        self._set_parameters(mu=parameters.finite("mu", mu), sigma=parameters.positive("sigma", sigma))

    @cached_property
    def of_log(self) -> Normal:
        """The distribution of log X."""
        return Normal(self.mu, self.sigma)

    def support(self) -> tuple[Any, Any]:
        return self._batched(0), self._batched(np.inf)

    def mean(self) -> Any:
        return self.moment(1)

    def var(self) -> Any:
        with np.errstate(over="ignore"):
            return self.std() ** 2

    def std(self) -> Any:
        with np.errstate(over="ignore"):
            return np.exp(self.mu + self.sigma**2) * np.sqrt(-np.expm1(-(self.sigma**2)))

    def mode(self) -> Any:
        return np.exp(self.mu - self.sigma**2)

    def entropy(self) -> Any:
        return self.of_log.entropy() + self.mu

    def moment(self, order: int, central: bool = False) -> Any:
        if central:
            return super().moment(order, central)
        require_count("order", order, least=0)
        with np.errstate(over="ignore"):
            return np.exp(order * self.mu + (order * self.sigma) ** 2 / 2)

    def __mul__(self, factor: Any) -> Any:
        if isinstance(factor, Univariate) and not isinstance(factor, LogNormal):
            return super().__mul__(factor)
        shift = factor.of_log if isinstance(factor, LogNormal) else np.log(parameters.positive_factor(factor))
        product = self.of_log + shift
        return LogNormal(product.mu, product.sigma)

    def _logpdf(self, x: Floats) -> Floats:
        logs = np.log(x)
        return np.where(x <= 0, -np.inf, self.of_log._logpdf(logs) - logs)

    def _tails(self, x: Floats) -> tuple[Floats, Floats]:
        logs = np.log(np.maximum(x, 0))
        return self.of_log.cdf(logs), self.of_log.sf(logs)

    def _log_tails(self, x: Floats) -> tuple[Floats, Floats]:
        return self.of_log._log_tails(np.log(np.maximum(x, 0)))

    def _quantile(self, q: Floats, from_above: bool) -> Floats:
        return np.exp(self.of_log._quantile(q, from_above))

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return inside(rng.lognormal(self.mu, self.sigma, shape), 0, np.inf)


class LogNormalMedianPosterior(LogNormal):
    """Belief about the median of log-normal observations, whose logs have the known sd `noise_sigma`."""

    noise_sigma: Any

    def __init__(self, mu: Any, sigma: Any, noise_sigma: Any) -> None:
        super().__init__(mu, sigma)
        self._set(noise_sigma=parameters.positive("noise_sigma", noise_sigma))

    def predictive(self) -> LogNormal:
        """The next observation."""
        return LogNormal(self.mu, np.hypot(self.sigma, self.noise_sigma))
