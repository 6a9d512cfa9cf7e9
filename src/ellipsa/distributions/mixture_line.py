"""A mixture of one column, as a distribution on the number line."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions.normal import Normal
from ellipsa.distributions.univariate import Continuous, from_smaller_tail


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
        points = x[..., None]
        return from_smaller_tail(self._mixed(self.normals.logcdf(points)), self._mixed(self.normals.logsf(points)))

    def _expect(self, f: Callable[[Floats], Floats], batch_axes: int) -> Floats:
        """Component by component, since their quantiles are cheap and the mixture's are not."""
        parts = zip(self.weights, self.normals.mean(), self.normals.std(), strict=True)
        return np.sum([weight * Normal(mu, sd)._expect(f, batch_axes) for weight, mu, sd in parts if weight], axis=0)

    def _log_probability(self, a: Floats, b: Floats) -> Floats:
        return self._mixed(self.normals.log_probability(a[..., None], b[..., None]))
