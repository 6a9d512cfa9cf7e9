"""Kullback-Leibler divergences in closed form, arranged as sums of terms that are never negative."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions.beta import Beta
from ellipsa.distributions.binomial import Binomial
from ellipsa.distributions.dirichlet import Dirichlet
from ellipsa.distributions.gamma import GammaFamily
from ellipsa.distributions.log_normal import LogNormal
from ellipsa.distributions.multivariate_normal import MultivariateNormal
from ellipsa.distributions.normal import Normal
from ellipsa.distributions.normal_inverse_gamma import NormalInverseGamma
from ellipsa.distributions.numerics.gamma_functions import LOG_2_PI, deviance, digamma_gap, stirling_error
from ellipsa.distributions.poisson import Poisson
from ellipsa.distributions.truncated_normal import TruncatedNormal
from ellipsa.linalg.covariance import Diagonal, Singular


def closed_form_kl(p: Any, q: Any) -> Any:
    """KL(p || q) in nats, or None where no formula is known. The two describe the same outcomes, in one order."""
    for first, second, formula in _FORMULAS:
        if isinstance(p, first) and isinstance(q, second):
            return formula(p, q)
    return None


def same_support(p: MultivariateNormal, q: MultivariateNormal) -> bool:
    if p.rank != q.rank or not isinstance(q.covariance, Singular):
        return p.rank == q.rank
    corners = np.vstack([p.mu, p.mu + p.covariance.factor().T])
    return bool(np.isfinite(q.covariance.squared_distances(corners, q.mu)).all())


def _of_scales(own: Any, other: Any) -> Floats:
    """KL(N(0, own**2) || N(0, other**2))"""
    return 0.5 * ((own - other) / other) ** 2 + deviance(other, own) / other


def _normals(p: Normal, q: Normal) -> Floats:
    return _of_scales(p.sigma, q.sigma) + 0.5 * ((p.mu - q.mu) / q.sigma) ** 2


def _from_normal(p: TruncatedNormal | Beta | GammaFamily | LogNormal, q: Normal) -> Floats:
    squares = (p.std() / q.sigma) ** 2 + ((p.mean() - q.mu) / q.sigma) ** 2
    return np.log(q.sigma) + 0.5 * (LOG_2_PI + squares) - p.entropy()


def _gaussians(p: MultivariateNormal, q: MultivariateNormal) -> float:
    if not same_support(p, q):
        return np.inf
    shift = 0.5 * np.square(q.covariance.whiten(p.mu - q.mu)).sum()
    if isinstance(p.covariance, Diagonal) and isinstance(q.covariance, Diagonal):
        return shift + _of_scales(p.std(), q.std()).sum()
    factor = q.covariance.whiten(p.covariance.factor().T)
    triangle: Any = factor if q.covariance.full_rank else np.linalg.qr(factor, mode="r")
    return shift + _of_scales(abs(triangle.diagonal()), 1.0).sum() + 0.5 * np.square(np.triu(triangle, 1)).sum()


def _binomials(p: Binomial, q: Binomial) -> Floats | None:
    if np.any(p.n != q.n):
        return None
    return np.where(p.n == 0, 0, p.n * (deviance(p.p, q.p) + deviance(1 - p.p, 1 - q.p)))


def _gamma_remainder(own: Any, other: Any) -> Floats:
    """log Gamma(other) - log Gamma(own) - (other - own) digamma(own), less deviance(other, own)."""
    stirling = stirling_error(other) - stirling_error(own)
    return (other - own) * digamma_gap(own) - 0.5 * np.log(other / own) + stirling


def _dirichlets(p: Dirichlet, q: Dirichlet) -> Floats:
    alpha, other = p.alpha, q.alpha
    total = other.sum(axis=-1)
    parts = deviance(other, total[..., None] * p.mean()) + _gamma_remainder(alpha, other)
    return parts.sum(axis=-1) - _gamma_remainder(alpha.sum(axis=-1), total)


def _of_gammas(shape: Any, rate: Any, other_shape: Any, other_rate: Any) -> Floats:
    return deviance(other_shape, shape * (other_rate / rate)) + _gamma_remainder(shape, other_shape)


def _normal_inverse_gammas(p: NormalInverseGamma, q: NormalInverseGamma) -> Floats:
    variances = _of_gammas(p.alpha, p.beta, q.alpha, q.beta)
    means = deviance(p.kappa, q.kappa) / p.kappa + q.kappa * p.alpha * ((p.mu - q.mu) / np.sqrt(p.beta)) ** 2
    return variances + means / 2


_FORMULAS: list[tuple[Any, type, Callable[[Any, Any], Any]]] = [
    (Normal, Normal, _normals),
    (TruncatedNormal | Beta | GammaFamily | LogNormal, Normal, _from_normal),
    (MultivariateNormal, MultivariateNormal, _gaussians),
    (Binomial, Binomial, _binomials),
    (Poisson, Poisson, lambda p, q: deviance(p.rate, q.rate)),
    (LogNormal, LogNormal, lambda p, q: _normals(p.of_log, q.of_log)),
    (GammaFamily, GammaFamily, lambda p, q: _of_gammas(*p.shape_and_rate, *q.shape_and_rate)),
    (Beta, Beta, lambda p, q: _dirichlets(p.as_dirichlet(), q.as_dirichlet())),
    (Dirichlet, Dirichlet, _dirichlets),
    (NormalInverseGamma, NormalInverseGamma, _normal_inverse_gammas),
]
