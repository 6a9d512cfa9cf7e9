"""Densities: a Gaussian mixture, and a kernel density."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from ellipsa import fit
from ellipsa.arrays import ColumnKey, Floats, Integers
from ellipsa.estimators.base import Adapter, seed_of, weights_of


class _Density(DensityMixin, Adapter):
    def score_samples(self, X: Any) -> Floats:
        """(n,): the log-density of each row's observed cells."""
        X = self._new(X)
        return self.model_.logpdf(X)


class Mixture(_Density):
    """`fit.mixture`, with the names of scikit-learn's `GaussianMixture`.

    Args:
        n_components: A count, or "auto" to choose it by BIC.
        covariance_type: "full", "tied", "diagonal" (or "diag"), "spherical", or "auto".

    Attributes:
        weights_: (K,)
        means_: (K, d)
        covariances_: (K, d, d), whatever the `covariance_type`.
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        covariance_type: str = "full",
        ignore: Sequence[ColumnKey] = (),
        random_state: Any = 0,
    ) -> None:
        self.n_components, self.covariance_type, self.random_state = n_components, covariance_type, random_state
        self.ignore = ignore

    def fit(self, X: Any, y: Any = None) -> Self:
        count: Any = self.n_components
        shape = "diagonal" if self.covariance_type == "diag" else self.covariance_type
        model = self.model_ = fit.mixture(
            self._training(X), count, shape, ignore=self.ignore, rng=seed_of(self.random_state)
        )
        self.weights_, self.means_, self.covariances_ = model.weights, model.means, model.covariances
        self.n_components_ = len(model.weights)
        self.converged_, self.n_iter_ = self.model_.fit_info.converged, self.model_.fit_info.n_iter
        return self

    def predict(self, X: Any) -> Integers:
        """(n,): each row's most probable component."""
        X = self._new(X)
        return self.model_.predict(X)

    def fit_predict(self, X: Any, y: Any = None) -> Integers:
        return self.fit(X).predict(X)

    def predict_proba(self, X: Any) -> Floats:
        """(n, K): the probability that each row came from each component."""
        X = self._new(X)
        return self.model_.responsibilities(X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-density of the rows."""
        return float(self.score_samples(X).mean())

    def bic(self, X: Any) -> float:
        """Lower is better."""
        scores = self.score_samples(X)
        return float(self.model_.fit_info.n_parameters * np.log(len(scores)) - 2 * scores.sum())

    def aic(self, X: Any) -> float:
        """Lower is better."""
        return float(-2 * self.score_samples(X).sum() + 2 * self.model_.fit_info.n_parameters)

    def sample(self, n_samples: int = 1) -> tuple[Floats, Integers]:
        """Rows (n, d), grouped by component, and the component of each."""
        check_is_fitted(self)
        rng = np.random.default_rng(seed_of(self.random_state))
        counts = rng.multinomial(n_samples, self.weights_)
        draws = [each.sample(count, rng) for each, count in zip(self.model_.components, counts, strict=True)]
        return np.vstack(draws), np.arange(len(counts)).repeat(counts)


class KernelDensity(_Density):
    """`fit.kde`, with the methods of scikit-learn's `KernelDensity`.

    Attributes:
        bandwidth_: (d,): the kernel's sd along each column.
    """

    def __init__(
        self,
        *,
        bandwidth: Any = "auto",
        kernel: str = "gaussian",
        ignore: Sequence[ColumnKey] = (),
        random_state: Any = 0,
    ) -> None:
        self.bandwidth, self.kernel, self.ignore, self.random_state = bandwidth, kernel, ignore, random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        weights, rng = weights_of(sample_weight), seed_of(self.random_state)
        self.model_ = fit.kde(
            self._training(X), self.bandwidth, self.kernel, weights=weights, ignore=self.ignore, rng=rng
        )
        self.bandwidth_ = self.model_.bandwidth
        return self

    def score(self, X: Any, y: Any = None) -> float:
        """The total log-density of the rows."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """(n, d) draws."""
        check_is_fitted(self)
        return self.model_.sample(n_samples, seed_of(random_state)).reshape(n_samples, self.model_.dim)
