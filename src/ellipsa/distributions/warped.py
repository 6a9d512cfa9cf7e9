"""Skewed distributions for predictions: a normal or Student-t variable, bent by rising maps."""

from functools import cached_property
from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions.normal import Normal
from ellipsa.distributions.student_t import StudentT
from ellipsa.distributions.univariate import Continuous
from ellipsa.values import Frozen

# Normal scores at which moments are summed. The trapezoid rule is exact to rounding for an unbent normal.
_SCORES = np.linspace(-7, 7, 57)
_MODE_SHARES = np.linspace(0, 1, 401)[1:-1]


def student(df: Any, mu: Any = 0.0, sigma: Any = 1.0) -> Normal | StudentT:
    """A Student-t, or the normal that it is with infinite degrees of freedom."""
    return Normal(mu, sigma) if np.isinf(df).all() else StudentT(df, mu, sigma)


class Polyline(Frozen):
    """The rising function through some points, which carries straight on past the first and the last."""

    xs: Floats
    ys: Floats

    @cached_property
    def inverse(self) -> "Polyline":
        return Polyline(self.ys, self.xs)

    @cached_property
    def _slopes(self) -> Floats:
        return np.diff(self.ys) / np.diff(self.xs)

    def __call__(self, x: Any) -> Floats:
        piece = np.searchsorted(self.xs[1:-1], x)
        return self.ys[piece] + self._slopes[piece] * (x - self.xs[piece])

    def log_slope(self, x: Any) -> Floats:
        return np.log(self._slopes)[np.searchsorted(self.xs[1:-1], x)]


IDENTITY = Polyline(np.array([0.0, 1.0]), np.array([0.0, 1.0]))


def kept_positive(values: Any, knee: float | None) -> Any:
    """Values under `knee` are squeezed between it and zero, as knee**2 / (2 knee - value). A knee of zero clips."""
    if not knee:
        return values if knee is None else np.maximum(values, 0.0)
    return np.where(values < knee, knee / (2 - np.minimum(values, knee) / knee), values)


class Warped(Continuous):
    """warp(mu + sigma * shape(T)), for a standard Student-t T, and then `kept_positive`. Predictors make these.

    With a knee of zero, all that would be negative is a point mass at zero, which the density leaves out.
    """

    df: Any
    mu: Any
    sigma: Any
    shape: Polyline = IDENTITY
    warp: Polyline = IDENTITY
    knee: float | None = None

    _parameters = ("df", "mu", "sigma")

    def support(self) -> tuple[Any, Any]:
        return self._batched(-np.inf if self.knee is None else 0.0), self._batched(np.inf)

    def mean(self) -> Any:
        return self._moments[0]

    def std(self) -> Any:
        return self._moments[1]

    def var(self) -> Any:
        return self.std() ** 2

    def mode(self) -> Any:
        """The densest of 400 evenly spaced quantiles."""
        points = self.ppf(_MODE_SHARES.reshape(-1, *[1] * len(self.batch_shape)))
        return np.take_along_axis(points, self.logpdf(points).argmax(axis=0)[None], axis=0)[0]

    @cached_property
    def _base(self) -> Normal | StudentT:
        return Normal(0.0, 1.0) if np.isinf(self.df).all() else StudentT(self.df)

    @cached_property
    def _moments(self) -> tuple[Any, Any]:
        weights, tails = np.exp(-(_SCORES**2) / 2), Normal(0.0, 1.0).cdf(-np.abs(_SCORES))
        median, first, second = self._bent(0.0), 0.0, 0.0
        unit = np.maximum(np.abs(self._replace(knee=None)._bent(1.0) - median), np.finfo(np.float64).smallest_normal)
        for score, tail, weight in zip(_SCORES, tails, weights / weights.sum(), strict=True):
            t = score if isinstance(self._base, Normal) else np.sign(score) * self._base.isf(tail)
            step = (self._bent(t) - median) / unit
            first, second = first + weight * step, second + weight * step**2
        return self._batched(median + first * unit), self._batched(np.sqrt(np.maximum(second - first**2, 0)) * unit)

    def _bent(self, t: Any) -> Floats:
        return kept_positive(self.warp(self.mu + self.sigma * self.shape(t)), self.knee)

    def _unbent(self, x: Floats) -> tuple[Floats, Floats]:
        """T, and the log of its slope in x."""
        log_slope: Any = 0.0
        if self.knee:
            stretch = self.knee / np.clip(x, 0, self.knee)
            x, log_slope = np.where(x < self.knee, self.knee * (2 - stretch), x), 2 * np.log(stretch)
        elif self.knee == 0:
            x = np.where(x < 0, -np.inf, x)
        error = (self.warp.inverse(x) - self.mu) / self.sigma
        log_slope = log_slope + self.warp.inverse.log_slope(x) + self.shape.inverse.log_slope(error)
        return self.shape.inverse(error), log_slope - np.log(self.sigma)

    def _logpdf(self, x: Floats) -> Floats:
        t, log_slope = self._unbent(x)
        return np.where(np.isinf(t), -np.inf, self._base.logpdf(t) + log_slope)

    def _log_tails(self, x: Floats) -> tuple[Floats, Floats]:
        t = self._unbent(x)[0]
        return self._base.logcdf(t), self._base.logsf(t)

    def _quantile(self, q: Floats, from_above: bool) -> Floats:
        return self._bent(self._base.isf(q) if from_above else self._base.ppf(q))
