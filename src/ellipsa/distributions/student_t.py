"""Student's t distribution."""

from functools import cached_property
from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions import parameters
from ellipsa.distributions.arithmetic import Affine
from ellipsa.distributions.dirac import Dirac
from ellipsa.distributions.numerics.gamma_functions import (
    LOG_2_PI,
    digamma_gap,
    guess_beta_odds,
    log_beta_tails,
    stirling_error,
)
from ellipsa.distributions.univariate import Continuous
from ellipsa.errors import EllipsaError

_POWER_LAW = 1e100  # from this many sqrt(df) out, the tail is a pure power and squares would soon overflow


class StudentT(Affine, Continuous):
    """The density proportional to (1 + t**2 / df) ** (-(df + 1) / 2), where t = (x - mu) / sigma.

    `sigma` is the scale, not the sd. An infinite `df` gives the normal.
    """

    df: Any
    mu: Any
    sigma: Any

    _parameters = ("df", "mu", "sigma")

    def __init__(self, df: Any, mu: Any = 0.0, sigma: Any = 1.0) -> None:
        self._set_parameters(
            df=parameters.checked("df", df, lambda x: x > 0, "give a number above 0"),
            mu=parameters.finite("mu", mu),
            sigma=parameters.positive("sigma", sigma),
        )

    def mean(self) -> Any:
        self._require_mean()
        return self.mode()

    def mode(self) -> Any:
        return self._batched(self.mu)

    def std(self) -> Any:
        """sigma sqrt(df / (df - 2)): infinite for 1 < df <= 2."""
        self._require_mean()
        with np.errstate(divide="ignore", over="ignore"):
            return self._batched(self.sigma * np.sqrt(self._df / np.maximum(self._df - 2, 0)))

    def var(self) -> Any:
        with np.errstate(over="ignore"):
            return self.std() ** 2

    def entropy(self) -> Any:
        df = self._df
        gap = np.log1p(1 / df) - digamma_gap((df + 1) / 2) + digamma_gap(df / 2)
        return self._batched((df + 1) / 2 * gap - self._log_peak + np.log(self.sigma))

    def _require_mean(self) -> None:
        if np.any(self.df <= 1):
            raise EllipsaError(
                f"A StudentT with df {np.min(self.df)} has no mean or variance: they need df above 1. Use median."
            )

    @cached_property
    def _df(self) -> Floats:
        return np.minimum(self.df, 1e100)

    @cached_property
    def _log_peak(self) -> Floats:
        """The log-density of t at 0."""
        df = self._df
        return (df * np.log1p(1 / df) - 1 - LOG_2_PI) / 2 + stirling_error((df + 1) / 2) - stirling_error(df / 2)

    def _reduced(self, x: Floats) -> Floats:
        return abs(x - self.mu) / self.sigma / np.sqrt(self._df)

    def _logpdf(self, x: Floats) -> Floats:
        u = self._reduced(x)
        log_base = np.log1p(u * u)
        if (u > _POWER_LAW).any():
            log_base = np.where(u > _POWER_LAW, 2 * np.log(u), log_base)
        return (self._log_peak - np.log(self.sigma)) - (self._df + 1) / 2 * log_base

    def _log_outside(self, x: Floats) -> Floats:
        """log P(|X - mu| > |x - mu|)"""
        u, df = self._reduced(x), self._df
        square = np.minimum(u, _POWER_LAW) ** 2
        outside = log_beta_tails(df / 2, 0.5, 1 / (1 + square), square / (1 + square))[0]
        return outside - df * np.log(np.maximum(u / _POWER_LAW, 1)) if (u > _POWER_LAW).any() else outside

    def _tails(self, x: Floats) -> tuple[Floats, Floats]:
        tail = 0.5 * np.exp(self._log_outside(x))
        return np.where(x < self.mu, tail, 1 - tail), np.where(x < self.mu, 1 - tail, tail)

    def _log_tails(self, x: Floats) -> tuple[Floats, Floats]:
        tail = self._log_outside(x) - np.log(2)
        rest = np.log1p(-np.exp(tail))
        return np.where(x < self.mu, tail, rest), np.where(x < self.mu, rest, tail)

    def _guess_quantile(self, q: Floats, from_above: bool) -> Floats:
        odds = guess_beta_odds(self._df / 2, 0.5, 2 * np.minimum(q, 1 - q), abs(1 - 2 * q))
        return self.mu + self.sigma * np.copysign(np.sqrt(self._df / odds), 0.5 - q if from_above else q - 0.5)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return self.mu + self.sigma * rng.standard_t(self._df, shape)

    def _affine(self, scale: Any, shift: Any) -> "StudentT | Dirac":
        if not np.any(scale):
            return Dirac(self.mode() * scale + shift)
        return StudentT(self.df, scale * self.mu + shift, abs(scale) * self.sigma)
