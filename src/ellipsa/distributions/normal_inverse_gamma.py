"""Belief about the mean and the variance of a normal."""

from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Seed
from ellipsa.distributions import parameters
from ellipsa.distributions.base import Distribution
from ellipsa.distributions.numerics.gamma_functions import LOG_2_PI, deviance, digamma_gap, stirling_error
from ellipsa.distributions.student_t import StudentT
from ellipsa.errors import EllipsaError, require_count


class NormalInverseGamma(Distribution):
    """The pair (mean, variance), with variance ~ InverseGamma(alpha, beta) and mean ~ N(mu, variance / kappa).

    It is worth `kappa` observations of the mean and `2 * alpha` of the variance. Points, draws and moments hold the
    pair along their last axis.
    """

    mu: Any
    kappa: Any
    alpha: Any
    beta: Any

    def __init__(self, mu: Any, kappa: Any, alpha: Any, beta: Any) -> None:
        fields = {
            "mu": parameters.finite("mu", mu),
            "kappa": parameters.positive("kappa", kappa),
            "alpha": parameters.positive("alpha", alpha),
            "beta": parameters.positive("beta", beta),
        }
        shape = parameters.common_shape(**{name: value.shape for name, value in fields.items()})
        self._set(**{name: np.full(shape, value)[()] for name, value in fields.items()})

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.mu.shape

    def predictive(self) -> StudentT:
        """The next observation."""
        return StudentT(2 * self.alpha, self.mu, np.sqrt(self.beta / self.alpha) * np.sqrt(1 + 1 / self.kappa))

    def marginal_mean(self) -> StudentT:
        """The belief about the mean alone."""
        return StudentT(2 * self.alpha, self.mu, np.sqrt(self.beta / self.alpha) / np.sqrt(self.kappa))

    def mean(self) -> Floats:
        """(mu, beta / (alpha - 1)). The second is infinite for alpha <= 1."""
        with np.errstate(divide="ignore"):
            return np.stack([self.marginal_mean().mean(), self.beta / np.maximum(self.alpha - 1, 0)], axis=-1)

    def var(self) -> Floats:
        variance = self.mean()[..., 1]
        with np.errstate(divide="ignore", over="ignore"):
            return np.stack([variance / self.kappa, variance * (variance / np.maximum(self.alpha - 2, 0))], axis=-1)

    def mode(self) -> Floats:
        """(mu, beta / (alpha + 3/2))"""
        return np.stack([self.mu, self.beta / (self.alpha + 1.5)], axis=-1)

    def entropy(self) -> Any:
        mean_log_variance = np.log(self.beta / self.alpha) + digamma_gap(self.alpha)
        return self.alpha * digamma_gap(self.alpha) + 1.5 * mean_log_variance + 0.5 - self._log_constant

    def logpdf(self, x: Any) -> Any:
        """The log-density of the pairs (mean, variance) along the last axis of `x`."""
        pairs = parameters.numbers("x", x).astype(np.float64)
        if pairs.shape[-1:] != (2,):
            raise EllipsaError(f"x has shape {pairs.shape}; give a mean and a variance along its last axis.")
        parameters.common_shape(parameters=self.batch_shape, x=pairs.shape[:-1])
        mean, variance = pairs[..., 0], pairs[..., 1]
        with np.errstate(all="ignore"):
            square = self.kappa * ((mean - self.mu) / np.sqrt(variance)) ** 2
            result = (
                self._log_constant - deviance(self.alpha, self.beta / variance) - 1.5 * np.log(variance) - square / 2
            )
            outside = (variance <= 0) | np.isinf(self.beta / variance)
        return kernels.beside(x, np.where(outside, -np.inf, result)).reshape(result.shape)[()]

    def pdf(self, x: Any) -> Any:
        """The density of the pairs (mean, variance) along the last axis of `x`."""
        with np.errstate(over="ignore"):
            return kernels.namespace(x).exp(self.logpdf(x))

    def sample(self, n: int, rng: Seed = None) -> Floats:
        """Draw `n` pairs, of shape (n, *batch_shape, 2)."""
        require_count("n", n, least=0)
        generator, shape = parameters.generator(rng), (n, *self.batch_shape)
        with np.errstate(divide="ignore", over="ignore"):
            variance = self.beta / generator.standard_gamma(self.alpha, shape)
            return np.stack([generator.normal(self.mu, np.sqrt(variance / self.kappa), shape), variance], axis=-1)

    @property
    def _log_constant(self) -> Floats:
        return 0.5 * (np.log(self.alpha) + np.log(self.kappa)) - LOG_2_PI - stirling_error(self.alpha)
