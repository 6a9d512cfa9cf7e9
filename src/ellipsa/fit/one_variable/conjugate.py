"""Bayes' rule in closed form: priors whose posterior is of their own family."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, TableLike
from ellipsa.distributions import parameters
from ellipsa.distributions.beta import Beta
from ellipsa.distributions.dirichlet import Dirichlet
from ellipsa.distributions.normal import Normal, NormalMeanPosterior
from ellipsa.distributions.normal_inverse_gamma import NormalInverseGamma
from ellipsa.errors import EllipsaError
from ellipsa.fit.one_variable.observations import Spread, observed, open_column, refuse_any, spread_of
from ellipsa.fit.one_variable.tallies import label_counts
from ellipsa.progress import Progress, Reporter, reporting
from ellipsa.tables.rows import Block, Rows
from ellipsa.values import FitInfo


def posterior(
    prior: Beta | Dirichlet | Normal | NormalInverseGamma,
    x: TableLike,
    *,
    sigma: float | None = None,
    n: Any = 1,
    weights: Any = None,
    progress: Progress = None,
) -> Any:
    """The belief after seeing `x`, in one pass. Its `predictive()` is the distribution of the next observation.

    Updating in several steps gives the same as in one. Missing values tell nothing, and no data leaves the prior.

    Args:
        prior: A `Beta` for successes, a `Dirichlet` for labels, a `Normal` for the mean of numbers whose sd is
            `sigma`, or a `NormalInverseGamma` for their mean and variance.
        x: One column of observations.
        sigma: The observations' sd, for a `Normal` prior. A posterior remembers it.
        n: For a `Beta` prior, the trials behind each count of successes: one number, or one per row.
    """
    if not isinstance(prior, Beta | Dirichlet | Normal | NormalInverseGamma):
        raise EllipsaError(f"prior is a {type(prior).__name__}; give a Beta, Dirichlet, Normal or NormalInverseGamma.")
    if sigma is not None and not isinstance(prior, Normal):
        raise EllipsaError(f"sigma is for a Normal prior, and this one is a {type(prior).__name__}. Leave it out.")
    belief: Any
    with reporting(progress) as report:
        if isinstance(prior, Beta):
            count, successes, failures = count_successes(*open_trials(x, n, weights, report))
            belief = Beta(prior.a + successes, prior.b + failures)
        elif isinstance(prior, Dirichlet):
            counts = counts_under(prior, label_counts(x, weights, report))
            count, belief = counts.sum(), Dirichlet(prior.alpha + counts, prior.labels)
        else:
            data = spread_of(x, weights, report)
            count = data.weight
            belief = update_mean(prior, data, sigma) if isinstance(prior, Normal) else update_both(prior, data)
    return belief.with_fit_info(FitInfo(n_rows=float(count), converged=True))


def update_mean(prior: Normal, data: Spread, sigma: float | None) -> NormalMeanPosterior:
    sigma = getattr(prior, "noise_sigma", None) if sigma is None else sigma
    if sigma is None:
        raise EllipsaError("A Normal prior needs the observations' sd. Pass sigma=, or use a NormalInverseGamma prior.")
    noise = parameters.positive("sigma", sigma)
    if not data.weight:
        return NormalMeanPosterior(prior.mu, prior.sigma, noise)
    error = noise / np.sqrt(data.weight)
    both = np.hypot(prior.sigma, error)
    mu = _blend(prior.mu, (error / both) ** 2, data.mean, (prior.sigma / both) ** 2)
    return NormalMeanPosterior(mu, prior.sigma / both * error, noise)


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


def open_trials(x: TableLike, n: Any, weights: Any, report: Reporter) -> tuple[Rows, Any]:
    """The successes as rows, and the number of trials. Where that differs by row it is also the rows' target."""
    trials = parameters.whole("n", n)
    return open_column(x, weights, report, target=trials if trials.ndim else None), trials


def count_successes(rows: Rows, trials: Any) -> Floats:
    """One pass: the weight of the rows, of the successes and of the failures."""
    return rows.reduce(partial(_block_successes, trials=None if trials.ndim else trials))


def _block_successes(block: Block, trials: Any) -> Floats:
    values, weights = observed(block)
    most = kernels.to_host(block.target) if trials is None else trials
    remedy = "give 0 or 1" if trials == 1 else "give whole numbers from 0 to n"
    refuse_any(block, (values < 0) | (values > most) | (values > np.floor(values)), remedy)
    values = values if block.complete else np.nan_to_num(values)
    return np.array([weights.sum(), weights @ values, weights @ (most - values)])
