"""Fits of the normal distribution, whole or truncated."""

import math
from typing import Any

import numpy as np

from ellipsa.arrays import TableLike
from ellipsa.distributions import parameters
from ellipsa.distributions.dirac import Dirac
from ellipsa.distributions.normal import Normal
from ellipsa.distributions.normal_inverse_gamma import NormalInverseGamma
from ellipsa.distributions.truncated_normal import TruncatedNormal
from ellipsa.errors import EllipsaError
from ellipsa.fit.one_variable.conjugate import update_both, update_mean
from ellipsa.fit.one_variable.observations import Spread, require_prior, require_values, require_variation, spread_of
from ellipsa.kernels.cpu import truncated
from ellipsa.kernels.cpu.lanes import elementwise
from ellipsa.progress import Progress
from ellipsa.values import FitInfo

_NO_BOUND = 1000.0  # a log-concave density has nothing this many sds from its mean
_LEAST_PRECISION = 1e-12  # relative to the data's: flatter than this, the normal is an exponential


def normal(
    x: TableLike,
    unbiased: bool = False,
    prior: Normal | NormalInverseGamma | None = None,
    *,
    sigma: float | None = None,
    weights: Any = None,
    progress: Progress = None,
) -> Normal | Dirac:
    """The normal of greatest likelihood for one column, in one pass. Missing values are skipped.

    Values that are all equal give the limit, a `Dirac`.

    Args:
        unbiased: Divide the squared deviations by n - 1, not n.
        prior: Gives the posterior's mode: of mean and variance for a `NormalInverseGamma`, and for a `Normal` on the
            mean, with no preference about the variance.
        sigma: The sd, where it is known.
    """
    if unbiased and (prior is not None or sigma is not None):
        raise EllipsaError("unbiased applies only without prior and sigma. Leave it or them out.")
    if prior is not None:
        require_prior(prior, Normal, *([NormalInverseGamma] if sigma is None else []))
    data = spread_of(x, weights, progress)
    count = data.weight
    if isinstance(prior, NormalInverseGamma):
        mu, variance = update_both(prior, data).mode()
        sd = math.sqrt(variance)
    else:
        require_values(count)
        if unbiased and count <= 1:
            raise EllipsaError(f"x has {count:g} values, counted by weight, and unbiased needs over 1. Give more.")
        sd = math.sqrt(data.scatter / (count - unbiased)) if sigma is None else parameters.positive("sigma", sigma)
        if prior is not None and sigma is None and sd:
            sd = _sd_under_prior_on_mean(data, prior)
        mu = data.mean if prior is None or not sd else update_mean(prior, data, sd).mu
    if not sd:
        note = "Every value is the same, so the fit is the limit of a normal: a Dirac."
        return Dirac(mu).with_fit_info(FitInfo(None, count, 1, converged=True, notes=(note,)))
    squares = (math.sqrt(data.scatter) / sd) ** 2 + (math.sqrt(count) * (data.mean - mu) / sd) ** 2
    loglik = -float(count * math.log(sd * math.sqrt(2 * math.pi)) + squares / 2)
    fitted = Normal(mu, sd)
    fitted._set(fit_info=FitInfo(loglik, count, 2 if sigma is None else 1, converged=True))  # spares a copy
    return fitted


def _sd_under_prior_on_mean(data: Spread, prior: Normal) -> float:
    """The sd at the joint mode, whose mean is a root of a cubic. In units of the data's sd, about their mean."""
    unit, count = math.sqrt(data.scatter / data.weight), data.weight
    centre, spread = (prior.mu - data.mean) / unit, prior.sigma / unit
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        roots = np.roots([1, -centre, 1 + min(count * spread**2, 1e300), -centre]).real
        heights = count * np.log1p(roots**2) + np.nan_to_num(((roots - centre) / spread) ** 2)
    return unit * math.hypot(1, roots[heights.argmin()])


def truncated_normal(
    x: TableLike, lower: float = -np.inf, upper: float = np.inf, *, weights: Any = None, progress: Progress = None
) -> TruncatedNormal:
    """The normal of greatest likelihood, for values that could only be seen between `lower` and `upper`. One pass.

    It is the one whose truncated mean and variance are the data's. Data that are spread as widely as an exponential
    or a uniform on the interval have none, and the error says so.
    """
    bounds = TruncatedNormal(lower=lower, upper=upper)
    if bounds.batch_shape:
        raise EllipsaError("lower and upper must be single numbers. For bounds by row, use fit.maximum_likelihood.")
    data = spread_of(x, weights, progress, (bounds.lower, bounds.upper))
    require_variation(data.weight, data.scatter)
    mean, sd = data.mean, math.sqrt(data.scatter / data.weight)
    with np.errstate(over="ignore"):
        a, b = np.clip((np.array([bounds.lower, bounds.upper]) - mean) / sd, -_NO_BOUND, _NO_BOUND)
    mu, sigma, n_iter = _with_standard_moments(a, b)
    fitted = TruncatedNormal(mean + sd * mu, sd * sigma, lower, upper)
    # The log-density is quadratic, so its mean over the data is its expectation.
    return fitted.with_fit_info(FitInfo(-data.weight * float(fitted.entropy()), data.weight, 2, n_iter, True))


def _with_standard_moments(a: float, b: float) -> tuple[float, float, int]:
    """The mu and sigma that have mean 0 and sd 1 on [a, b], and the steps taken.

    At any sigma the mean rises with mu; and with the mean held, the sd rises with sigma.
    """
    from scipy.optimize import brentq

    def mean_and_sd(mu: float, sigma: float) -> tuple[float, float]:
        shift, spread, _ = elementwise(truncated.moments, a, b, mu, sigma, outputs=3)
        return min(max(mu, a), b) + sigma * shift, sigma * spread

    def centred(precision: float) -> tuple[float, float]:
        sigma, bracket = precision**-0.5, (a + 2 / (a * precision), b + 2 / (b * precision))
        return brentq(lambda mu: mean_and_sd(mu, sigma)[0], *bracket, xtol=1e-15 / precision, maxiter=200), sigma

    def excess_sd(precision: float) -> float:
        return mean_and_sd(*centred(precision))[1] - 1

    if not (a < 0 < b and excess_sd(_LEAST_PRECISION) > 0):
        raise EllipsaError(
            "The likelihood has no maximum: x is spread at least as widely as an exponential or a uniform on this "
            "interval, so it rises for ever as sigma grows. Check the bounds, or fit another family."
        )
    precision, result = brentq(excess_sd, _LEAST_PRECISION, 1.01, xtol=1e-15, full_output=True)
    return *centred(precision), result.iterations
