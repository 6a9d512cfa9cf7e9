"""The gamma distribution, and the chi-squared, which is one."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions import parameters
from ellipsa.distributions.beta_prime import BetaPrime
from ellipsa.distributions.negative_binomial import NegativeBinomial
from ellipsa.distributions.numerics.gamma_functions import (
    LOG_2_PI,
    digamma_gap,
    guess_gamma_quantile,
    log_gamma_tails,
    log_gamma_term,
    stirling_error,
)
from ellipsa.distributions.student_t import StudentT
from ellipsa.distributions.univariate import Continuous, Univariate, inside
from ellipsa.errors import EllipsaError


class GammaFamily(Continuous):
    """What the gamma and the chi-squared share. `c * X` is a gamma, and so is `X + Y` where the rates are equal."""

    @property
    @abstractmethod
    def shape_and_rate(self) -> tuple[Any, Any]:
        """Its parameters as a `Gamma`."""

    def support(self) -> tuple[Any, Any]:
        return self._batched(0), self._batched(np.inf)

    def mean(self) -> Any:
        return np.divide(*self.shape_and_rate)

    def var(self) -> Any:
        with np.errstate(over="ignore"):
            return self.std() ** 2

    def std(self) -> Any:
        a, rate = self.shape_and_rate
        return np.sqrt(a) / rate

    def mode(self) -> Any:
        a, rate = self.shape_and_rate
        return np.maximum(a - 1, 0) / rate

    def entropy(self) -> Any:
        a = self.shape_and_rate[0]
        return np.log(self.std()) + 0.5 * LOG_2_PI + stirling_error(a) + (a - 1) * digamma_gap(a)

    def __add__(self, other: Any) -> Any:
        if isinstance(other, GammaFamily):
            parameters.common_shape(left=self.batch_shape, right=other.batch_shape)
            (a, rate), (b, other_rate) = self.shape_and_rate, other.shape_and_rate
            if isinstance(self, ChiSquared) and isinstance(other, ChiSquared):
                return ChiSquared(self.df + other.df)
            if np.all(rate == other_rate):
                return Gamma(a + b, np.maximum(rate, other_rate))
        return super().__add__(other)

    def __mul__(self, factor: Any) -> Any:
        if isinstance(factor, Univariate):
            return super().__mul__(factor)
        (a, rate), factor = self.shape_and_rate, parameters.positive_factor(factor)
        parameters.common_shape(parameters=self.batch_shape, factor=factor.shape)
        return Gamma(a, rate / factor)

    def _logpdf(self, x: Floats) -> Floats:
        a, rate = self.shape_and_rate
        scaled = rate * x
        # Where the product underflows, the density is a pure power.
        lifted = np.maximum(scaled, 1e-300)
        result = log_gamma_term(a, lifted) - np.log(x)
        if np.any(scaled < lifted):
            result = np.where(scaled < lifted, result + a * (np.log(x) + np.log(rate) - np.log(lifted)), result)
            result = np.where(x == 0, np.where(a == 1, np.log(rate), (1 - a) * np.inf), result)
        return np.where((x < 0) | (scaled == np.inf), -np.inf, result)

    def _log_tails(self, x: Floats) -> tuple[Floats, Floats]:
        a, rate = self.shape_and_rate
        return log_gamma_tails(a, rate * np.maximum(x, 0))

    def _guess_quantile(self, q: Floats, from_above: bool) -> Floats:
        a, rate = self.shape_and_rate
        return guess_gamma_quantile(a, *((1 - q, q) if from_above else (q, 1 - q))) / rate

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        a, rate = self.shape_and_rate
        return inside(rng.standard_gamma(a, shape) / rate, 0, np.inf)


class Gamma(GammaFamily):
    """The density rate^shape x^(shape - 1) exp(-rate x) / Gamma(shape) for x > 0. A shape of 1 is the exponential.

    Give the `rate`, which is 1 by default, or its reciprocal as `scale`.
    """

    shape: Any
    rate: Any

    _parameters = ("shape", "rate")

    def __init__(self, shape: Any, rate: Any = None, *, scale: Any = None) -> None:
        if scale is not None:
            if rate is not None:
                raise EllipsaError("Both rate and scale are given, and scale is 1 / rate. Give one of them.")
            rate = 1 / parameters.positive("scale", scale)
        rate = 1.0 if rate is None else rate
        self._set_parameters(shape=parameters.positive("shape", shape), rate=parameters.positive("rate", rate))

    @property
    def scale(self) -> Any:
        """1 / rate"""
        return 1 / self.rate

    @property
    def shape_and_rate(self) -> tuple[Any, Any]:
        return self.shape, self.rate

    def predictive(self, n: Any = 1.0) -> Any:
        """The count of events in the next exposure `n`, when this is the belief about their rate."""
        exposure = parameters.positive("n", n)
        parameters.common_shape(parameters=self.batch_shape, n=exposure.shape)
        return NegativeBinomial(self.shape, mu=self.mean() * exposure)


class ChiSquared(GammaFamily):
    """The sum of the squares of `df` standard normals: a gamma of shape df / 2 and rate 1 / 2."""

    df: Any

    _parameters = ("df",)

    def __init__(self, df: Any) -> None:
        self._set_parameters(df=parameters.positive("df", df))

    @property
    def shape_and_rate(self) -> tuple[Any, Any]:
        return self.df / 2, 0.5


class PrecisionPosterior(Gamma):
    """Belief about 1 / variance, for normal observations whose mean, `data_mu`, is known."""

    data_mu: Any

    def __init__(self, shape: Any, rate: Any, data_mu: Any) -> None:
        super().__init__(shape, rate)
        self._set(data_mu=parameters.finite("mu", data_mu))

    def predictive(self) -> StudentT:  # type: ignore[override]
        """The next observation."""
        return StudentT(2 * self.shape, self.data_mu, np.sqrt(self.rate / self.shape))


class GammaRatePosterior(Gamma):
    """Belief about the rate of gamma observations, such as waiting times, whose shape, `data_shape`, is known."""

    data_shape: Any

    def __init__(self, shape: Any, rate: Any, data_shape: Any) -> None:
        super().__init__(shape, rate)
        self._set(data_shape=parameters.positive("shape", data_shape))

    def predictive(self) -> BetaPrime:  # type: ignore[override]
        """The next observation."""
        return BetaPrime(self.data_shape, self.shape, self.rate)
