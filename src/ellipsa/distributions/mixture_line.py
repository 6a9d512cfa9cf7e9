"""A mixture of one column, as a distribution on the number line."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions.normal import Normal
from ellipsa.distributions.numerics.quantiles import log_odds
from ellipsa.distributions.univariate import Continuous, from_smaller_tail
from ellipsa.kernels.cpu import normal
from ellipsa.kernels.cpu.lanes import elementwise

# A smaller tail may have lost terms to underflow, and is summed in logs.
_FAINT = 1e-290
_MOST_NEWTON_STEPS = 20


class MixtureLine(Continuous):
    """What gives a one-column `GaussianMixture` its tails and quantiles."""

    weights: Floats
    normals: Normal
    """A batch of shape (K,)."""
    peak: float

    def mean(self) -> Any:
        return self.weights @ self.normals.mean()

    def var(self) -> Any:
        return self.weights @ (self.normals.var() + (self.normals.mean() - self.mean()) ** 2)

    def mode(self) -> Any:
        return self.peak

    def _mixed(self, log_terms: Floats) -> Floats:
        return np.logaddexp.reduce(log_terms + np.log(self.weights), axis=-1)

    def _logpdf(self, x: Floats) -> Floats:
        return self._mixed(self.normals.logpdf(x[..., None]))

    def _log_tails(self, x: Floats) -> tuple[Floats, Floats]:
        below, above = self._tails(x)
        if not (np.minimum(below, above) < _FAINT).any():
            return from_smaller_tail(np.log(below), np.log(above))
        points = x[..., None]
        return from_smaller_tail(self._mixed(self.normals.logcdf(points)), self._mixed(self.normals.logsf(points)))

    def _tails(self, x: Floats) -> tuple[Floats, Floats]:
        below, above = self._summed(normal.cdf, x), self._summed(normal.cdf, x, sign=-1)
        return np.where(below < above, below, 1 - above), np.where(below < above, 1 - below, above)

    def _summed(self, on_arrays: Callable[..., None], x: Floats, sign: int = 1) -> Any:
        parts = zip(self.weights, self.normals.mu, sign * self.normals.sigma, strict=True)
        return sum(weight * elementwise(on_arrays, x, mu, sd) for weight, mu, sd in parts)

    def _guess_quantile(self, q: Floats, from_above: bool) -> Floats:
        """Newton's method on the log-odds, kept between the lowest and the highest of the components' quantiles."""
        own = self.normals.isf(q[..., None]) if from_above else self.normals.ppf(q[..., None])
        low, high, x = own.min(axis=-1), own.max(axis=-1), own @ self.weights
        target = -log_odds(q) if from_above else log_odds(q)
        for _ in range(_MOST_NEWTON_STEPS):
            below, above = self._tails(x)
            miss = np.log(below / above) - target
            low, high = np.where(miss < 0, x, low), np.where(miss > 0, x, high)
            moved = x - miss * below * above / self._summed(normal.pdf, x)
            x = np.where((moved >= low) & (moved <= high), moved, low / 2 + high / 2)
            if not (abs(miss) > 1e-9).any():
                break
        return x

    def _expect(self, f: Callable[[Floats], Floats], batch_axes: int) -> Floats:
        """Component by component, since their quantiles are cheap and the mixture's are not."""
        parts = zip(self.weights, self.normals.mean(), self.normals.std(), strict=True)
        return np.sum([weight * Normal(mu, sd)._expect(f, batch_axes) for weight, mu, sd in parts if weight], axis=0)

    def _log_probability(self, a: Floats, b: Floats) -> Floats:
        return self._mixed(self.normals.log_probability(a[..., None], b[..., None]))
