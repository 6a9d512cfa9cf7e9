"""Fits of distributions over counts and labels."""

from functools import partial
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Integers, TableLike
from ellipsa.distributions.bernoulli import Bernoulli
from ellipsa.distributions.beta import Beta
from ellipsa.distributions.binomial import Binomial
from ellipsa.distributions.categorical import Categorical
from ellipsa.distributions.dirichlet import Dirichlet
from ellipsa.distributions.joint_table import JointTable
from ellipsa.fit.one_variable.conjugate import counts_under
from ellipsa.fit.one_variable.counts import CountData
from ellipsa.fit.one_variable.observations import require_prior, require_values
from ellipsa.fit.one_variable.tallies import count_labels, label_counts
from ellipsa.progress import Progress, Reporter, reporting
from ellipsa.values import FitInfo

_MOST_EM_STEPS = 1000
_EM_TOLERANCE = 1e-12


def bernoulli(x: TableLike, prior: Beta | None = None, *, weights: Any = None, progress: Progress = None) -> Bernoulli:
    """The share of ones in `x`, or with a `Beta` prior the posterior's mode. One pass; missing values are skipped."""
    with reporting(progress) as report:
        count, successes, failures = CountData(x, 1, weights, report, of_trials=True).totals()
    fitted = Bernoulli(_rate(successes, failures, prior))
    loglik = kernels.weighted_total(fitted.logpmf([0, 1]), np.array([failures, successes]))
    return fitted.with_fit_info(FitInfo(loglik, float(count), 1, converged=True))


def binomial(
    x: TableLike, n: Any, prior: Beta | None = None, *, weights: Any = None, progress: Progress = None
) -> Binomial:
    """The rate of success, where each of `x` counts the successes in `n` trials. Two passes.

    `n` is one number, or one per row. With a `Beta` prior the rate is the posterior's mode.
    """
    with reporting(progress) as report:
        counts = CountData(x, n, weights, report, of_trials=True)
        count, successes, failures = counts.totals()
        p = _rate(successes, failures, prior)
        loglik = counts.loglik(partial(Binomial, p=p))
    return Binomial(counts.n, p).with_fit_info(FitInfo(loglik, float(count), 1, converged=True))


def categorical(
    x: TableLike, prior: Dirichlet | None = None, *, weights: Any = None, progress: Progress = None
) -> Categorical:
    """The share of each label in `x`, in sorted order. One pass; missing values are skipped.

    With a `Dirichlet` prior it is the posterior's mode, over the prior's labels.
    """
    with reporting(progress) as report:
        seen = label_counts(x, weights, report)
    if prior is None:
        labels, counts = tuple(seen), np.array(list(seen.values()))
        require_values(counts.sum())
        shares = counts / counts.sum()
    else:
        require_prior(prior, Dirichlet)
        labels, counts = prior.labels, counts_under(prior, seen)
        shares = Dirichlet(prior.alpha + counts).mode()
    fitted = Categorical(shares, labels)
    loglik = kernels.weighted_total(fitted.log_probabilities, counts)
    return fitted.with_fit_info(FitInfo(loglik, float(counts.sum()), len(labels) - 1, converged=True))


def joint(table: TableLike, *, weights: Any = None, progress: Progress = None) -> JointTable:
    """The share of each combination of values in a table whose every column is a category. One pass.

    A row with missing cells is shared among the combinations that it could be, by maximum likelihood.
    """
    with reporting(progress) as report:
        columns, tally = count_labels(table, weights, report)
        levels, counts = tally.levels, tally.counts
        # Values that only rows of weight zero have are not values of the variable.
        labels = []
        for column, own in zip(columns, levels.T, strict=True):
            present = np.unique(own[own >= 0])
            require_values(len(present), f"Column {column.name}")
            labels.append([column.levels[level] for level in present])
            own[own >= 0] = np.searchsorted(present, own[own >= 0])
        shares, loglik, n_iter = _shares(levels, counts, tuple(map(len, labels)), report)
    info = FitInfo(loglik, float(counts.sum()), shares.size - 1, n_iter, (n_iter or 0) < _MOST_EM_STEPS)
    return JointTable(shares, [column.name for column in columns], labels).with_fit_info(info)


def _rate(successes: float, failures: float, prior: Beta | None) -> float:
    if prior is None:
        require_values(successes + failures)
        return successes / (successes + failures)
    require_prior(prior, Beta)
    return Beta(prior.a + successes, prior.b + failures).mode()


def _shares(
    levels: Integers, counts: Floats, shape: tuple[int, ...], report: Reporter
) -> tuple[Floats, float, int | None]:
    """The likeliest table for these counts, its log-likelihood, and the EM steps that missing cells took."""
    groups = []  # for each pattern of missing cells: its axes, and its rows' places in that margin and weights
    patterns = (levels < 0) @ (1 << np.arange(len(shape)))
    for pattern in np.unique(patterns):
        rows = patterns == pattern
        axes = tuple(axis for axis in range(len(shape)) if pattern >> axis & 1)
        if len(axes) < len(shape):
            groups.append((axes, tuple(np.maximum(levels[rows], 0).T), counts[rows]))
    complete = not any(axes for axes, _, _ in groups)
    shares, step = np.full(shape, 1 / np.prod(shape)), 0
    while step < _MOST_EM_STEPS:
        step += 1
        factors = np.zeros(shape)
        for axes, places, weights in groups:
            margin = shares.sum(axis=axes, keepdims=True)
            ratios = np.zeros_like(margin)
            ratios[places] = weights / margin[places]
            factors += ratios
        previous, shares = shares, shares * factors
        shares /= shares.sum()
        if complete or abs(shares - previous).max() < _EM_TOLERANCE:
            break
        report("Sharing out rows with missing cells", step, None)
    loglik = sum(weights @ np.log(shares.sum(axis=axes, keepdims=True)[places]) for axes, places, weights in groups)
    return shares, float(loglik), None if complete else step
