"""Fits of distributions over positive numbers and over counts of events."""

import math
from functools import partial
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import TableLike
from ellipsa.distributions.gamma import Gamma
from ellipsa.distributions.log_normal import LogNormal
from ellipsa.distributions.numerics.gamma_functions import deviance, digamma_gap
from ellipsa.distributions.poisson import Poisson
from ellipsa.fit.one_variable.counts import CountData
from ellipsa.fit.one_variable.observations import (
    observed,
    open_column,
    positive_spread,
    require_prior,
    require_values,
    require_variation,
)
from ellipsa.progress import Progress, reporting
from ellipsa.tables.rows import Block
from ellipsa.values import FitInfo


def poisson(
    x: TableLike, n: Any = 1, prior: Gamma | None = None, *, weights: Any = None, progress: Progress = None
) -> Poisson:
    """The rate of events per unit of exposure, where each of `x` counts the events in an exposure `n`. Two passes.

    `n` is one number, or one per row. With a `Gamma` prior the rate is the posterior's mode.
    """
    with reporting(progress) as report:
        counts = CountData(x, n, weights, report, of_trials=False)
        count, events, exposure = counts.totals()
        if prior is None:
            require_values(exposure)
            rate = events / exposure
        else:
            require_prior(prior, Gamma)
            rate = Gamma(prior.shape + events, prior.rate + exposure).mode()
        loglik = counts.loglik(lambda n: Poisson(rate * n))
    return Poisson(rate).with_fit_info(FitInfo(loglik, float(count), 1, converged=True))


def gamma(x: TableLike, *, weights: Any = None, progress: Progress = None) -> Gamma:
    """The gamma of greatest likelihood for one column of positive numbers. Two passes; missing values are skipped."""
    from scipy.optimize import brentq

    with reporting(progress) as report:
        rows = open_column(x, weights, report)
        count, mean, scatter = positive_spread(rows)
        require_variation(count, scatter)
        # log(mean) - mean(log x), as a sum of terms that are never negative
        gap = rows.reduce(partial(_total_deviance, mean=mean)) / count
    # log(a) - digamma(a) lies between 1 / (2 a) and 1 / a.
    ratio, result = brentq(lambda r: digamma_gap(r / gap) / gap - 1, 0.49, 1.01, xtol=1e-15, full_output=True)
    fitted = Gamma(ratio / gap, ratio / gap / mean)
    # The log-density is linear in x and log x, whose means the fit matches.
    return fitted.with_fit_info(FitInfo(-count * float(fitted.entropy()), count, 2, result.iterations, True))


def log_normal(x: TableLike, *, weights: Any = None, progress: Progress = None) -> LogNormal:
    """The log-normal of greatest likelihood for one column of positive numbers. One pass; gaps are skipped."""
    with reporting(progress) as report:
        count, mean, scatter = positive_spread(open_column(x, weights, report), logs=True)
    require_variation(count, scatter)
    fitted = LogNormal(mean, math.sqrt(scatter / count))
    return fitted.with_fit_info(FitInfo(-count * float(fitted.entropy()), count, 2, converged=True))


def _total_deviance(block: Block, mean: float) -> float:
    values, weights = observed(block)
    return kernels.weighted_total(deviance(mean, np.where(weights > 0, values, mean)) / mean, weights)
