"""The normal distribution."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions import parameters
from ellipsa.distributions.arithmetic import Affine
from ellipsa.distributions.base import Distribution
from ellipsa.distributions.dirac import Dirac
from ellipsa.distributions.multivariate import Multivariate
from ellipsa.distributions.parameters import PLAIN_NUMBERS
from ellipsa.distributions.truncated_normal import TruncatedNormal
from ellipsa.distributions.univariate import Continuous, require_probabilities
from ellipsa.errors import EllipsaError, require_count
from ellipsa.kernels.cpu import normal, truncated
from ellipsa.kernels.cpu.lanes import elementwise


class Normal(Affine, Continuous):
    """The density exp(-(x - mu)^2 / (2 sigma^2)) / (sigma sqrt(2 pi)).

    `a * X + b` is normal too, and so is `X + Y`, which takes the two as independent.
    """

    mu: Any
    sigma: Any

    _parameters = ("mu", "sigma")

    def __init__(self, mu: Any = 0.0, sigma: Any = 1.0) -> None:
        if type(mu) in PLAIN_NUMBERS and type(sigma) in PLAIN_NUMBERS and abs(mu) < 1e308 and 0 < sigma < 1e308:
            state = self.__dict__
            state["mu"], state["sigma"], state["batch_shape"] = np.float64(mu), np.float64(sigma), ()
            return
        remedy = "give a finite number above 0, or use Dirac for no spread"
        self._set_parameters(
            mu=parameters.finite("mu", mu),
            sigma=parameters.checked("sigma", sigma, lambda x: (x > 0) & (x < np.inf), remedy),
        )

    @staticmethod
    def from_variance(mu: Any, variance: Any) -> "Normal":
        """The normal with sigma**2 = variance."""
        return Normal(mu, np.sqrt(parameters.positive("variance", variance)))

    @staticmethod
    def from_precision(mu: Any, precision: Any) -> "Normal":
        """The normal with sigma**2 = 1 / precision."""
        return Normal(mu, 1 / np.sqrt(parameters.positive("precision", precision)))

    @staticmethod
    def matching(dist: Distribution) -> "Normal | Dirac":
        """The normal with the mean and variance of `dist`. No density with those two has more entropy."""
        if not isinstance(dist, Distribution):
            raise EllipsaError(f"dist is a {type(dist).__name__}; give a distribution, or use fit.normal for data.")
        dist = dist.line if isinstance(dist, Multivariate) and dist.dim == 1 else dist
        sigma = dist.std()
        if np.isinf(sigma).any():
            raise EllipsaError(f"{dist!r} has infinite variance, so no normal matches it.")
        return _normal_or_point(dist.mean(), sigma)

    def truncate(self, lower: Any = -np.inf, upper: Any = np.inf) -> TruncatedNormal:
        """This distribution, given that lower <= X <= upper."""
        return TruncatedNormal(self.mu, self.sigma, lower, upper)

    def pdf(self, x: Any) -> Any:
        return self._apply(normal.pdf, normal.pdf_at, x, self.sigma)

    def logpdf(self, x: Any) -> Any:
        return self._apply(normal.logpdf, normal.logpdf_at, x, self.sigma)

    def cdf(self, x: Any) -> Any:
        return self._apply(normal.cdf, normal.cdf_at, x, self.sigma)

    def sf(self, x: Any) -> Any:
        return self._apply(normal.cdf, normal.cdf_at, x, -self.sigma)

    def logcdf(self, x: Any) -> Any:
        return self._apply(normal.logcdf, normal.logcdf_at, x, self.sigma)

    def logsf(self, x: Any) -> Any:
        return self._apply(normal.logcdf, normal.logcdf_at, x, -self.sigma)

    def ppf(self, q: Any) -> Any:
        return self._invert(q, self.sigma)

    def isf(self, q: Any) -> Any:
        return self._invert(q, -self.sigma)

    def mean(self) -> Any:
        return self._batched(self.mu)

    def mode(self) -> Any:
        return self.mean()

    def var(self) -> Any:
        with np.errstate(over="ignore"):
            return self.std() ** 2

    def std(self) -> Any:
        return self._batched(self.sigma)

    def precision(self) -> Any:
        """1 / variance"""
        with np.errstate(over="ignore"):
            return self.std() ** -2.0

    def entropy(self) -> Any:
        """log(sigma sqrt(2 pi e))"""
        return np.log(self.std()) + 0.5 * (1 + math.log(2 * math.pi))

    def moment(self, order: int, central: bool = False) -> Any:
        require_count("order", order, least=0)
        previous, moment = 0.0, self._batched(1)
        with np.errstate(over="ignore", invalid="ignore"):
            for k in range(order):
                previous, moment = moment, (0 if central else self.mu * moment) + k * self.sigma * previous * self.sigma
        return moment

    def _apply(self, on_arrays: Callable[..., None], on_number: Callable[..., float], x: Any, sigma: Any) -> Any:
        if type(x) in PLAIN_NUMBERS and not self.batch_shape:
            return np.float64(on_number(float(x), self.mu, sigma))
        return self._evaluate(lambda x: elementwise(on_arrays, x, self.mu, sigma), dtype=None, x=x)

    def _invert(self, q: Any, sigma: Any) -> Any:
        if type(q) in PLAIN_NUMBERS and not self.batch_shape and 0 <= q <= 1:
            return np.float64(normal.ppf_at(float(q), self.mu, sigma))

        def fill(*operands: Floats) -> None:
            if not normal.ppf(*operands):
                require_probabilities("q", parameters.numbers("q", q))

        return self._evaluate(lambda q: elementwise(fill, q, self.mu, sigma), dtype=None, q=q)

    def _logpdf(self, x: Floats) -> Floats:
        return self.logpdf(x)

    def _log_tails(self, x: Floats) -> tuple[Floats, Floats]:
        return self.logcdf(x), self.logsf(x)

    def _quantile(self, q: Floats, from_above: bool) -> Floats:
        return self.isf(q) if from_above else self.ppf(q)

    def _probability(self, a: Floats, b: Floats) -> Floats:
        mass = elementwise(truncated.relative_mass, a, b, self.mu, self.sigma)
        # A large sd is scaled away exactly, or the density would underflow sooner than the probability.
        shrink = np.ldexp(1.0, -np.maximum(np.frexp(self.sigma)[1], 0))
        peak, mu, sigma = np.clip(self.mu, a, b) * shrink, self.mu * shrink, self.sigma * shrink
        return np.where(a == b, 0.0, np.minimum(elementwise(normal.pdf, peak, mu, sigma) * sigma * mass, 1))

    def _log_probability(self, a: Floats, b: Floats) -> Floats:
        mass = elementwise(truncated.relative_mass, a, b, self.mu, self.sigma)
        z = (np.clip(self.mu, a, b) - self.mu) / self.sigma
        direct, outside = np.log(mass * normal.PEAK) - 0.5 * z * z, self.cdf(a) + self.sf(b)
        return np.where(a == b, -np.inf, np.where(outside < 0.5, np.log1p(-outside), direct))

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return rng.normal(self.mu, self.sigma, shape)

    def _affine(self, scale: Any, shift: Any) -> "Normal | Dirac":
        return _normal_or_point(scale * self.mu + shift, abs(scale) * self.sigma)

    def _plus(self, other: Any) -> Any:
        if not isinstance(other, Normal):
            return super()._plus(other)
        return Normal(self.mu + other.mu, np.hypot(self.sigma, other.sigma))


class NormalMeanPosterior(Normal):
    """Belief about the mean of observations whose own sd, `noise_sigma`, is known."""

    noise_sigma: Any

    def __init__(self, mu: Any, sigma: Any, noise_sigma: Any) -> None:
        super().__init__(mu, sigma)
        self._set(noise_sigma=parameters.positive("noise_sigma", noise_sigma))

    def predictive(self) -> Normal:
        """The next observation."""
        return Normal(self.mu, np.hypot(self.sigma, self.noise_sigma))


def _normal_or_point(mu: Any, sigma: Any) -> Normal | Dirac:
    return Normal(mu, sigma) if np.any(sigma) or not np.size(sigma) else Dirac(mu + sigma)
