"""A mixture of one column, as a distribution on the number line."""

from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions.normal import Normal
from ellipsa.distributions.univariate import Continuous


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
        below, above = self._mixed(self.normals.logcdf(x[..., None])), self._mixed(self.normals.logsf(x[..., None]))
        # The larger tail is known best as what the smaller leaves.
        return (
            np.where(below > above, np.log1p(-np.exp(above)), below),
            np.where(below > above, above, np.log1p(-np.exp(below))),
        )

    def _log_probability(self, a: Floats, b: Floats) -> Floats:
        return self._mixed(self.normals.log_probability(a[..., None], b[..., None]))
