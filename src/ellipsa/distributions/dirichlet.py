"""The Dirichlet distribution: belief about the probabilities of several outcomes."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Seed
from ellipsa.distributions import labels as labelling
from ellipsa.distributions import parameters
from ellipsa.distributions.base import Distribution
from ellipsa.distributions.categorical import Categorical
from ellipsa.distributions.numerics.gamma_functions import LOG_2_PI, deviance, digamma_gap, stirling_error
from ellipsa.distributions.univariate import inside
from ellipsa.errors import EllipsaError, require_count

# Under this sum of alphas, the textbook density loses under 1e-12 to cancellation.
_PLAIN_TOTAL = 300


class Dirichlet(Distribution):
    """The density proportional to prod(x**(alpha - 1)) over K shares that sum to one.

    `alpha` is a sequence, or a dict by label. The last axis of an array runs over the labels, and the others form
    a batch.
    """

    alpha: Floats
    labels: tuple[Any, ...]

    def __init__(self, alpha: Any, labels: Iterable[Any] | None = None) -> None:
        values, labels = labelling.split(alpha, labels)
        values = parameters.positive("alpha", values)
        if values.ndim == 0 or values.shape[-1] < 2:
            raise EllipsaError(f"alpha is {alpha!r:.60}; give a number for each of at least two outcomes.")
        self._set(alpha=values, labels=labelling.checked(labels, values.shape[-1]))

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.alpha.shape[:-1]

    def predictive(self) -> Categorical:
        """The next outcome, when this is the belief about its probabilities."""
        return Categorical(self.mean(), self.labels)

    def mean(self) -> Floats:
        return self.alpha / self._total

    def var(self) -> Floats:
        # Summing the others keeps their digits beside one huge alpha, where total - alpha would not.
        before = np.cumulative_sum(self.alpha[..., :-1], axis=-1, include_initial=True)
        after = np.cumulative_sum(self.alpha[..., :0:-1], axis=-1, include_initial=True)[..., ::-1]
        return self.mean() * ((before + after) / self._total) / (self._total + 1)

    def cov(self) -> Floats:
        """(*batch, K, K)"""
        mean = self.mean()
        between = -mean[..., None] * (mean / (self._total + 1))[..., None, :]
        return np.where(np.eye(len(self.labels), dtype=bool), self.var()[..., None], between)

    def mode(self) -> Floats:
        """(alpha - 1) / sum(alpha - 1), with no share for an alpha under 1."""
        excess = np.maximum(self.alpha - 1, 0)
        if not excess.any(axis=-1).all():
            raise EllipsaError("This Dirichlet has no single mode, since no alpha is above 1. Use mean.")
        return excess / excess.sum(axis=-1, keepdims=True)

    def entropy(self) -> Any:
        alpha, total, count = self.alpha, self._total[..., 0], len(self.labels)
        parts = 0.5 * np.log(alpha) + stirling_error(alpha) + (alpha - 1) * digamma_gap(alpha)
        whole = (count - 0.5) * np.log(total) + stirling_error(total) + (total - count) * digamma_gap(total)
        return parts.sum(axis=-1) - whole + 0.5 * (count - 1) * LOG_2_PI

    def logpdf(self, x: Any) -> Any:
        """The log-density of the shares along the last axis of `x`: minus infinity unless they sum to one."""
        given = parameters.numbers("x", x)
        if given.shape[-1:] != (len(self.labels),):
            raise EllipsaError(f"x has shape {given.shape}; give {len(self.labels)} shares along its last axis.")
        parameters.common_shape(alpha=self.alpha.shape, x=given.shape)
        alpha, total = self.alpha, self._total
        with np.errstate(all="ignore"):
            sums = np.einsum("...k->...", given, dtype=np.float64)[..., None]
            shares = given / sums
            inside = given.size and given.min() > 0 and abs(sums - 1).max() <= parameters.sum_tolerance(given)
            if inside and not self.batch_shape and total < _PLAIN_TOTAL:
                result = np.log(shares) @ (alpha - 1) + (math.lgamma(total[0]) - math.fsum(map(math.lgamma, alpha)))
                return kernels.beside(x, result).reshape(result.shape)[()]
            # About the mean, where the terms of the textbook formula would cancel.
            inner = -deviance(alpha, total * shares) - np.log(shares)
            edge = np.where(alpha == 1, np.log(total) + 1, (1 - alpha) * np.inf)
            terms = np.where(shares == 0, edge, inner) + 0.5 * (np.log(alpha) - LOG_2_PI) - stirling_error(alpha)
            result = terms.sum(axis=-1) + (stirling_error(total) - 0.5 * (np.log(total) - LOG_2_PI))[..., 0]
        outside = (given < 0).any(axis=-1) | (abs(sums[..., 0] - 1) > parameters.sum_tolerance(given))
        impossible = outside | (terms == -np.inf).any(axis=-1)
        return kernels.beside(x, np.where(impossible, -np.inf, result)).reshape(result.shape)[()]

    def pdf(self, x: Any) -> Any:
        """The density of the shares along the last axis of `x`."""
        with np.errstate(over="ignore"):
            return kernels.namespace(x).exp(self.logpdf(x))

    def sample(self, n: int, rng: Seed = None) -> Floats:
        """Draw `n` sets of shares, of shape (n, *batch_shape, K)."""
        require_count("n", n, least=0)
        generator = parameters.generator(rng)
        shape = (n, *self.alpha.shape)
        if not self.batch_shape and self.alpha.min() >= 1:
            return generator.dirichlet(self.alpha, n)
        # In logs, since the gamma draws of a small alpha underflow.
        logs = np.log(generator.standard_gamma(self.alpha + 1, shape)) - generator.exponential(1 / self.alpha, shape)
        return inside(Categorical.from_logits(logs).probabilities, np.finfo(np.float64).smallest_normal, 1.0)

    @property
    def _total(self) -> Floats:
        return self.alpha.sum(axis=-1, keepdims=True)
