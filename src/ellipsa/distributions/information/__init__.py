"""Self-information, entropy and the divergences between two distributions.

Each takes distributions, or probabilities along the last axis of an array, and gives nats unless `base` says
otherwise. A divergence comes from a closed form where there is one, from summation or quadrature on the number line,
and otherwise from seeded Monte Carlo.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Seed
from ellipsa.distributions import parameters
from ellipsa.distributions.base import Distribution
from ellipsa.distributions.categorical import Categorical, entropy_of
from ellipsa.distributions.dirac import Dirac
from ellipsa.distributions.information.comparison import Masses, is_plain, paired, plain_masses
from ellipsa.distributions.information.divergences import closed_form_kl, same_support
from ellipsa.distributions.multivariate_normal import MultivariateNormal
from ellipsa.distributions.numerics.gamma_functions import deviance
from ellipsa.distributions.univariate import Continuous, Univariate
from ellipsa.errors import require_count

DRAWS = 100_000
_LOG_2 = math.log(2)


def self_information(dist: Any, x: Any, base: float = math.e) -> Any:
    """-log p(x): the surprise of each outcome in `x`. For a density it depends on the units of x."""
    return 0 - log_likelihood(
        dist if isinstance(dist, Distribution) else Categorical(dist), x
    ) / parameters.log_of_base(base)


def entropy(p: Any, base: float = math.e) -> Any:
    """H(p) = E[-log p(X)]: the differential entropy for a density."""
    if is_plain(p):
        masses = plain_masses(p)
        return _in_units(entropy_of(masses.values, masses.logs), base, p)
    return _in_units((p if isinstance(p, Distribution) else Categorical(p)).entropy(), base, p)


def cross_entropy(p: Any, q: Any, base: float = math.e, *, draws: int = DRAWS, rng: Seed = 0) -> Any:
    """E_p[-log q(X)], which is entropy(p) + kl(p, q). With one-hot rows for p it is the classification loss."""
    first, second = paired(p, q)
    if isinstance(first, Masses):
        with np.errstate(invalid="ignore"):
            nats = 0 - np.where(first.logs > -np.inf, _weighted(first.values, second.logs), 0).sum(axis=-1)
    elif isinstance(first, Dirac):
        nats = 0 - log_likelihood(second, first.at)
    else:
        nats = (p if isinstance(p, Distribution) else first).entropy() + _kl(first, second, draws, rng)
    return _in_units(nats, base, p, q)


def kl(p: Any, q: Any, base: float = math.e, *, draws: int = DRAWS, rng: Seed = 0) -> Any:
    """KL(p || q) = E_p[log p(X) - log q(X)]: never negative, and infinite where p has mass that q rules out.

    Monte Carlo, which only mixtures and kernel densities of several columns need, takes `draws` rows from p. Its
    standard error is the sd of log p - log q over sqrt(draws): about 0.005 sqrt(KL) by default, for a KL under 1.
    """
    return _in_units(_kl(*paired(p, q), draws, rng), base, p, q)


def jensen_shannon(p: Any, q: Any, base: float = math.e, *, draws: int = DRAWS, rng: Seed = 0) -> Any:
    """(KL(p || m) + KL(q || m)) / 2 for m = (p + q) / 2: symmetric, and from 0 to log 2.

    It is the divergence; its square root is a distance. Densities of several columns need Monte Carlo, with `draws`
    rows from each and a standard error under 0.25 / sqrt(draws) nats.
    """
    first, second = paired(p, q)
    with np.errstate(all="ignore"):
        nats = _jensen_shannon(first, second, partial(_expectation, draws=draws, rng=rng))
    return _in_units(np.clip(nats, 0, _LOG_2), base, p, q)


def log_likelihood(dist: Any, x: Any) -> Any:
    """The log of the mass or the density at `x`, whichever `dist` has."""
    return dist.logpmf(x) if hasattr(dist, "logpmf") else dist.logpdf(x)


def _in_units(nats: Any, base: float, *sources: Any) -> Any:
    result = np.asarray(nats / parameters.log_of_base(base))
    return kernels.beside(next(filter(kernels.is_tensor, sources), None), result).reshape(result.shape)[()]


def _weighted(masses: Floats, logs: Floats) -> Floats:
    """masses * logs, where even a mass that underflowed to zero keeps an infinite log."""
    return np.where(np.isinf(logs), logs, masses * logs)


def _kl(p: Any, q: Any, draws: int, rng: Seed) -> Any:
    with np.errstate(all="ignore"):
        if isinstance(p, Masses):
            return _kl_of_masses(p, q)
        if _mutually_singular(p, q):
            return np.full(_batch_shape(p, q), np.inf)
        nats = closed_form_kl(p, q)
        if nats is None:
            nats = _expectation(p, q, lambda log_ratio: log_ratio, draws, rng)
        if isinstance(p, Univariate):
            (lower, upper), (least, most) = p.support(), q.support()
            nats = np.where((lower < least) | (upper > most), np.inf, nats)
        return np.maximum(nats, 0)


def _kl_of_masses(p: Masses, q: Masses) -> Floats:
    terms = deviance(p.values, q.values)
    faint = q.values < 1e-300
    if faint.any():  # logits know what such a probability does not
        from_logs = _weighted(p.values, p.logs - q.logs) - p.values + q.values
        terms = np.where(faint & (p.logs > -np.inf), np.maximum(from_logs, 0), terms)
    return np.einsum("...k->...", terms)


def _jensen_shannon(p: Any, q: Any, expectation: Callable[..., Any]) -> Any:
    if isinstance(p, Masses):
        both = p.values + q.values
        # Halving the sum would underflow a subnormal mass, so everything is doubled.
        return np.einsum("...k->...", deviance(2 * p.values, both) + deviance(2 * q.values, both)) / 4
    if _mutually_singular(p, q):
        return np.full(_batch_shape(p, q), _LOG_2)
    nats = (expectation(p, q, _telling_apart) + expectation(q, p, _telling_apart)) / 2
    if isinstance(p, Continuous) and np.any(nats > 0.1):
        # Quadrature over the wider one could step over the narrower, so their overlap is taken under the narrower.
        narrower = np.subtract(*p.interval(0.5)) > np.subtract(*q.interval(0.5))
        overlap = np.where(narrower, expectation(p, q, _overlap), expectation(q, p, _overlap))
        return np.where(nats > 0.1, _LOG_2 - overlap, nats)
    return nats


def _telling_apart(log_ratio: Floats) -> Floats:
    """log 2 less the entropy of which distribution a point came from. Its mean under m is the divergence."""
    gap = np.minimum(abs(log_ratio), 1e3)
    lean, odds = np.tanh(gap / 2), np.exp(-gap)
    return np.where(
        gap < 1, (lean * gap + np.log1p(-lean * lean)) / 2, _LOG_2 - np.log1p(odds) - gap * odds / (1 + odds)
    )


def _overlap(log_ratio: Floats) -> Floats:
    """That entropy times m / p. Its mean under p is log 2 less the divergence."""
    odds = np.exp(-np.clip(log_ratio, -700, 700))
    return (np.log1p(odds) + odds * np.log1p(1 / odds)) / 2


def _mutually_singular(p: Any, q: Any) -> bool:
    if isinstance(p, MultivariateNormal) and isinstance(q, MultivariateNormal):
        return not same_support(p, q)
    if isinstance(p, Univariate):
        return isinstance(p, Continuous) != isinstance(q, Continuous)
    return not _dimensions(p) & _dimensions(q)


def _dimensions(dist: Any) -> set[int]:
    """The dimensions of the flats on which a distribution of rows has its mass."""
    if hasattr(dist, "bandwidth"):
        return {int(np.count_nonzero(dist.bandwidth))}
    return {getattr(part, "rank", 0) for part in getattr(dist, "components", [dist])}


def _batch_shape(p: Any, q: Any) -> tuple[int, ...]:
    return parameters.common_shape(p=getattr(p, "batch_shape", ()), q=getattr(q, "batch_shape", ()))


def _expectation(p: Any, q: Any, f: Callable[[Floats], Floats], draws: int, rng: Seed) -> Floats:
    """E_p[f(log p(X) - log q(X))]"""

    def integrand(x: Any) -> Floats:
        own = log_likelihood(p, x)
        return np.where(own > -np.inf, f(own - log_likelihood(q, x)), 0)

    axes = len(_batch_shape(p, q))
    if isinstance(p, Univariate):
        return p._expect(integrand, axes)
    require_count("draws", draws)
    points = p.sample(draws, rng)
    if hasattr(p, "batch_shape"):
        points = np.expand_dims(points, tuple(range(1, 1 + axes - len(p.batch_shape))))
    return integrand(points).mean(axis=0)
