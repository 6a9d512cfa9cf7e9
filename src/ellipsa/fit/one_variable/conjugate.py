"""Bayes' rule in closed form: priors whose posterior is of their own family."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ellipsa.arrays import Floats, TableLike
from ellipsa.distributions import parameters
from ellipsa.distributions.beta import Beta
from ellipsa.distributions.dirichlet import Dirichlet
from ellipsa.distributions.gamma import Gamma, GammaFamily, GammaRatePosterior, PrecisionPosterior
from ellipsa.distributions.log_normal import LogNormal, LogNormalMedianPosterior
from ellipsa.distributions.multivariate_normal import MultivariateNormal
from ellipsa.distributions.normal import Normal, NormalMeanPosterior
from ellipsa.distributions.normal_inverse_gamma import NormalInverseGamma
from ellipsa.errors import EllipsaError
from ellipsa.fit.covariance.mean_posterior import update_means
from ellipsa.fit.one_variable.counts import CountData
from ellipsa.fit.one_variable.observations import Spread, open_column, positive_spread, spread_of
from ellipsa.fit.one_variable.tallies import label_counts
from ellipsa.progress import Progress, Reporter, reporting
from ellipsa.tables.weights_and_targets import as_array
from ellipsa.values import FitInfo

# The keywords that each family of prior takes.
_KEYWORDS: dict[type, tuple[str, ...]] = {
    Beta: ("n",),
    Dirichlet: (),
    GammaFamily: ("n", "mu", "shape"),
    Normal: ("sigma",),
    LogNormal: ("sigma",),
    NormalInverseGamma: (),
    MultivariateNormal: ("sigma", "cov"),
}


def posterior(
    prior: Beta | Dirichlet | GammaFamily | Normal | LogNormal | NormalInverseGamma | MultivariateNormal,
    x: TableLike,
    *,
    sigma: Any = None,
    n: Any = None,
    cov: Any = None,
    mu: Any = None,
    shape: Any = None,
    weights: Any = None,
    progress: Progress = None,
) -> Any:
    """The belief after seeing `x`, in one pass. Its `predictive()` is the distribution of the next observation.

    Updating in several steps gives the same as in one, and a posterior remembers `sigma`, `cov`, `mu` and `shape`.
    Missing values tell nothing, and no data leaves the prior.

    Args:
        prior: A `Beta` for successes, a `Dirichlet` for labels, a `Gamma` for the rate of Poisson counts, a `Normal`
            for the mean of numbers, a `LogNormal` for the median of log-normal ones, a `NormalInverseGamma` for a
            mean and a variance, or a `MultivariateNormal` for the mean of rows.
        x: One column of observations, or a table for a `MultivariateNormal`. A batch of priors, such as the arms of
            an experiment, takes one value or one column for each, or a single column of shape (rows, 1) for all.
        sigma: The observations' known sd: of their logs for a `LogNormal`, and of each column for rows.
        n: The trials behind each count for a `Beta`, or the exposure for a `Gamma`: one number, or one per count.
        cov: The known covariance of the rows, for a `MultivariateNormal`.
        mu: The known mean of normal observations. A `Gamma` is then the belief about their precision.
        shape: The known shape of gamma observations, 1 for waiting times. A `Gamma` is then about their rate.
    """
    _require_keywords(prior, sigma=sigma, n=n, cov=cov, mu=mu, shape=shape)
    belief: Any
    with reporting(progress) as report:
        if isinstance(prior, MultivariateNormal):
            return update_means(prior, x, cov, sigma, weights, report)
        data = _Data(x, n, weights, getattr(prior, "batch_shape", ()), report)
        if isinstance(prior, Beta):
            count, successes, failures = data.summary(lambda *given: CountData(*given, of_trials=True).totals())
            belief = Beta(prior.a + successes, prior.b + failures)
        elif isinstance(prior, Dirichlet):
            counts = data.summary(lambda x, _, *rest: counts_under(prior, label_counts(x, *rest)))
            count, belief = counts.sum(axis=0), Dirichlet(prior.alpha + np.moveaxis(counts, 0, -1), prior.labels)
        elif isinstance(prior, GammaFamily):
            count, belief = _update_gamma(prior, data, mu, shape)
        elif isinstance(prior, LogNormal):
            logs = Spread(*data.summary(lambda x, _, *rest: positive_spread(open_column(x, *rest), logs=True)))
            of_log = update_mean(prior, logs, sigma)
            count, belief = logs.weight, LogNormalMedianPosterior(of_log.mu, of_log.sigma, of_log.noise_sigma)
        else:
            spread = data.spread()
            count = spread.weight
            belief = update_mean(prior, spread, sigma) if isinstance(prior, Normal) else update_both(prior, spread)
    return belief.with_fit_info(FitInfo(n_rows=float(np.sum(count)), converged=True))


def _require_keywords(prior: Any, **given: Any) -> None:
    name = type(prior).__name__
    allowed = next((keywords for family, keywords in _KEYWORDS.items() if isinstance(prior, family)), None)
    if allowed is None:
        families = ", ".join(family.__name__.removesuffix("Family") for family in _KEYWORDS)
        raise EllipsaError(f"prior is a {name}; give one of {families}.")
    for keyword, value in given.items():
        if value is not None and keyword not in allowed:
            raise EllipsaError(f"{keyword} has no meaning for a {name} prior. Leave it out.")


class _Data(NamedTuple):
    """The observations, and the shape of the batch of priors that they are divided among."""

    x: Any
    n: Any
    weights: Any
    batch: tuple[int, ...]
    report: Reporter

    def summary(self, of: Callable[[Any, Any, Any, Reporter], Any]) -> Floats:
        """The statistics `of(x, n, weights, report)` along a first axis, and then the batch's axes if x has them."""
        n = 1 if self.n is None else self.n
        shares = self._divided(n) if math.prod(self.batch) > 1 else None
        if shares is None:
            return np.asarray(of(self.x, n, self.weights, self.report))
        return np.transpose([of(*own, self.weights, self.report) for own in shares]).reshape(-1, *self.batch)

    def _divided(self, n: Any) -> list[tuple[Any, Any]] | None:
        """Each prior's own x and n, or None where x is one column for them all."""
        x = self.x
        if isinstance(x, Mapping) and self.batch == (len(x),):
            if np.shape(n) not in ((), self.batch):
                raise EllipsaError("With a dict of columns, give one n for all of them, or one for each.")
            return list(zip(x.values(), np.broadcast_to(n, self.batch), strict=True))
        given = np.asarray(x, object).shape if isinstance(x, list | tuple) else np.shape(x)
        if given[1:] == (1,) or given in ((), (0,)):
            return None
        if self.batch not in (given, given[1:]):
            raise EllipsaError(
                f"The prior is a batch of shape {self.batch}, and x has shape {given}. Give a value or a column for "
                "each prior, or, to update them all with the same values, one column of shape (rows, 1)."
            )
        if parameters.common_shape(x=given, n=np.shape(n)) != given:
            raise EllipsaError(f"n has shape {np.shape(n)}, and x {given}. Give one n for each count.")
        x = as_array(x).reshape(-1, math.prod(self.batch))
        return list(zip(x.T, np.broadcast_to(n, given).reshape(x.shape).T, strict=True))

    def spread(self) -> Spread:
        return Spread(*self.summary(lambda x, _, *rest: spread_of(x, *rest)))


def _update_gamma(prior: GammaFamily, data: _Data, mu: Any, shape: Any) -> tuple[Any, Gamma]:
    """The weight of the data, and the posterior."""
    a, rate = prior.shape_and_rate
    mu = getattr(prior, "data_mu", None) if mu is None else mu
    shape = getattr(prior, "data_shape", None) if shape is None else shape
    if sum(each is not None for each in (data.n, mu, shape)) > 1:
        raise EllipsaError("n is for counts, mu for normal numbers and shape for waiting times. Give only one.")
    if mu is not None:
        count, mean, scatter = data.spread()
        squares = scatter + count * (mean - parameters.finite("mu", mu)) ** 2
        return count, PrecisionPosterior(a + count / 2, rate + squares / 2, mu)
    if shape is not None:
        count, mean, _ = data.summary(lambda x, _, weights, report: spread_of(x, weights, report, (0, np.inf)))
        return count, GammaRatePosterior(a + count * parameters.positive("shape", shape), rate + count * mean, shape)
    count, events, exposure = data.summary(lambda *given: CountData(*given, of_trials=False).totals())
    return count, Gamma(a + events, rate + exposure)


def update_mean(prior: Normal | LogNormal, data: Spread, sigma: float | None) -> NormalMeanPosterior:
    sigma = getattr(prior, "noise_sigma", None) if sigma is None else sigma
    if sigma is None:
        raise EllipsaError("This prior needs the observations' sd. Pass sigma=, or use a NormalInverseGamma prior.")
    noise, seen = parameters.positive("sigma", sigma), data.weight > 0
    error = noise / np.sqrt(np.where(seen, data.weight, 1))
    both = np.hypot(prior.sigma, error)
    mu = _blend(prior.mu, (error / both) ** 2, data.mean, (prior.sigma / both) ** 2)
    sd = prior.sigma / both * error
    return NormalMeanPosterior(np.where(seen, mu, prior.mu), np.where(seen, sd, prior.sigma), noise)


def update_both(prior: NormalInverseGamma, data: Spread) -> NormalInverseGamma:
    count, mean, kappa = data.weight, data.mean, prior.kappa + data.weight
    surprise = (np.sqrt(prior.kappa / kappa * count) * (mean - prior.mu)) ** 2
    mu = _blend(prior.mu, prior.kappa / kappa, mean, count / kappa)
    return NormalInverseGamma(mu, kappa, prior.alpha + count / 2, prior.beta + (data.scatter + surprise) / 2)


def _blend(a: Any, share_of_a: Any, b: Any, share_of_b: Any) -> Floats:
    """A weighted mean, taken as a step from the heavier value so that a far and light one costs no digits."""
    return np.where(share_of_a > share_of_b, a + share_of_b * (b - a), b + share_of_a * (a - b))


def counts_under(prior: Dirichlet, counts: Mapping[Any, float]) -> Floats:
    """The counts in the order of the prior's labels."""
    known = set(prior.labels)
    for label in counts:
        if label not in known:
            raise EllipsaError(
                f"x holds {label!r}, and the prior's labels are {prior.labels!r:.200}. "
                "Give the prior a value for every label, as in Dirichlet({'a': 1, 'b': 1})."
            )
    return np.array([counts.get(label, 0.0) for label in prior.labels])
