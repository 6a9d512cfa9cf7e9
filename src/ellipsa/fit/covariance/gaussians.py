"""A multivariate Gaussian, fitted to a table or to its moments."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import ColumnKey, Seed, TableLike
from ellipsa.distributions import parameters
from ellipsa.distributions.gaussian_set import LOG_TWO_PI, GaussianSet
from ellipsa.distributions.moments import MissingCellsError, Moments, moments_of, require_rows
from ellipsa.distributions.multivariate_normal import MultivariateNormal
from ellipsa.errors import EllipsaError, require_choice
from ellipsa.fit.covariance.estimators import Empirical, Estimator, Shrunk, Sparse, free_entries
from ellipsa.fit.covariance.incomplete import (
    EXACT_AFTER_EM,
    Expected,
    Observed,
    collapsed,
    expected_moments,
    observed_cells,
)
from ellipsa.linalg.covariance import require_full_covariance_fits, standardised
from ellipsa.linalg.threading import blas_threads_for
from ellipsa.progress import Progress, Reporter, reporting, silent
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Rows
from ellipsa.values import FitInfo

METHODS = ("mle", "unbiased", "shrunk", "mcd", "glasso")

Source: TypeAlias = Rows | Moments


def moments(
    X: TableLike, *, weights: Any = None, ignore: Sequence[ColumnKey] = (), progress: Progress = None
) -> Moments:
    """The count, mean and scatter of complete rows, in one pass. Add to them as rows arrive, with `update` or `+`."""
    with reporting(progress) as report:
        return moments_of(open_rows(X, weights=weights, ignore=ignore, report=report))


def gaussian(
    X: TableLike | Moments,
    method: str = "mle",
    *,
    penalty: float | None = None,
    weights: Any = None,
    ignore: Sequence[ColumnKey] = (),
    rng: Seed = 0,
    progress: Progress = None,
) -> MultivariateNormal:
    """Fit a Gaussian to the columns of a table, or to `Moments`.

    It takes one pass over complete rows, and repeated passes (EM) where cells are missing. "mcd" needs the rows.

    Args:
        method: "mle" divides the scatter by n, and "unbiased" by n - 1. "shrunk" moves the correlations towards zero
            by the share that best predicts new rows. "mcd" resists up to half of the rows being outliers. "glasso"
            gives a precision matrix with exact zeros.
        penalty: For "glasso": the weight of the absolute off-diagonal entries of the inverse correlation matrix.
            By default sqrt(log(d) / n).
        rng: For the random starts of "mcd".
    """
    require_choice("method", method, METHODS)
    with reporting(progress) as report:
        source = open_source(X, weights, ignore, report)
        with blas_threads_for(len(source.schema.columns)):
            return fit_gaussian(source, method, penalty, rng, report)


def open_source(X: TableLike | Moments, weights: Any, ignore: Sequence[ColumnKey], report: Reporter) -> Source:
    if not isinstance(X, Moments):
        rows = open_rows(X, weights=weights, ignore=ignore, report=report)
        require_full_covariance_fits(len(rows.schema.columns))
        return rows
    if weights is not None or ignore:
        raise EllipsaError("Moments have no rows left to weigh or ignore. Give weights and ignore to fit.moments.")
    return X


def summarised(source: Source) -> Source:
    """The moments, or the rows themselves where they have missing cells."""
    try:
        return source if isinstance(source, Moments) else moments_of(source)
    except MissingCellsError:
        return source


def fit_gaussian(
    source: Source, method: str, penalty: float | None = None, rng: Seed = 0, report: Reporter = silent
) -> MultivariateNormal:
    if penalty is not None and method != "glasso":
        raise EllipsaError(f"penalty has no effect on {method!r}. Leave it out, or choose 'glasso'.")
    if penalty is not None and not (isinstance(penalty, Real) and 0 <= penalty < math.inf):
        raise EllipsaError(f"penalty is {penalty!r}; give a number of at least 0, such as 0.1.")
    if method == "mcd":
        return _robust(source, parameters.generator(rng), report)

    def estimator_for(count: float) -> Estimator:
        if method == "glasso":
            return Sparse(count, len(source.schema.columns), penalty, report)
        return Shrunk(count) if method == "shrunk" else Empirical(count, unbiased=method == "unbiased")

    summary = summarised(source)
    if isinstance(summary, Rows):
        return _of_incomplete(summary, estimator_for, report)
    require_rows(summary.count)
    covariance, n_parameters, notes, n_iter, converged, error = estimator_for(summary.count).estimate(summary)
    if method in ("mle", "unbiased"):
        squares = (summary.count - (method == "unbiased")) * covariance.rank
    else:
        squares = float(np.vdot(covariance.precision(), summary.scatter))
    loglik = -0.5 * (summary.count * (covariance.rank * LOG_TWO_PI + covariance.log_det()) + squares)
    info = FitInfo(loglik, summary.count, covariance.dim + n_parameters, n_iter, converged, notes)
    return MultivariateNormal.trusted(summary.mu, covariance, summary.schema, info, error)


def likeliest_moments(rows: Rows, observed: Observed, report: Reporter) -> Expected | None:
    """The expected moments at the maximum of the likelihood, or None where it has none."""
    if observed.worth <= len(observed.varying):
        return None
    estimator = Empirical(observed.worth, unbiased=False)
    expected = expected_moments(rows, observed, estimator.em_step, estimator.em_tolerance, report)
    return None if collapsed(rows, expected.moments) else expected


def _of_incomplete(rows: Rows, estimator_for: Callable[[float], Estimator], report: Reporter) -> MultivariateNormal:
    observed = observed_cells(rows)
    estimator, notes = estimator_for(observed.worth), []
    expected = likeliest_moments(rows, observed, report) if isinstance(estimator, Empirical) else None
    if expected is None:
        if isinstance(estimator, Empirical):
            estimator = Shrunk(observed.worth)
            notes.append("The likelihood has no maximum: there are too few rows for so many columns and missing cells.")
        expected = expected_moments(rows, observed, estimator.em_step, estimator.em_tolerance, report)
    if not expected.converged:
        notes.append(f"EM had not settled after {expected.n_steps:,} steps: too few cells bear on some correlations.")

    # EM only approaches an exact relation between columns. Make it exact, unless some row then breaks it.
    for summary in (*_flattened(expected.moments), expected.moments):
        estimate = estimator.estimate(summary)
        fitted = MultivariateNormal.trusted(summary.mu, estimate.covariance, rows.schema, None, estimate.sampling_error)
        loglik = _loglik(fitted, rows)
        if loglik > -math.inf:
            break
    converged = expected.converged and estimate.converged
    n_parameters = fitted.dim + estimate.n_parameters
    return fitted.with_fit_info(
        FitInfo(loglik, observed.n_rows, n_parameters, expected.n_steps, converged, (*notes, *estimate.notes))
    )


def _flattened(summary: Moments) -> list[Moments]:
    """These moments without the variance that EM's own shrinkage left across a flat, if there is such a flat."""
    sds = np.sqrt(summary.scatter.diagonal())
    values, vectors = np.linalg.eigh(standardised(summary.scatter))
    kept = values > EXACT_AFTER_EM
    if kept.sum() == np.count_nonzero(sds):
        return []
    factor = sds[:, None] * vectors[:, kept] * np.sqrt(values[kept])
    return [Moments(summary.count, summary.mu, factor @ factor.T, summary.schema)]


def _robust(source: Source, rng: np.random.Generator, report: Reporter) -> MultivariateNormal:
    from ellipsa.fit.covariance.robust import inliers

    if isinstance(source, Moments):
        raise EllipsaError("'mcd' looks at single rows, which moments no longer hold. Give it the table.")
    kept = inliers(source, partial(fit_gaussian, method="shrunk", report=report), rng, report)
    plain = fit_gaussian(kept.rows, "shrunk" if kept.few else "unbiased", report=report)
    assert plain.fit_info is not None
    fitted = MultivariateNormal.trusted(plain.mu, plain.cov() * kept.factor, plain.schema, None, plain.sampling_error)
    n_parameters, notes = fitted.dim + free_entries(fitted.covariance), kept.notes + plain.fit_info.notes
    info = FitInfo(_loglik(fitted, source), kept.n_rows, n_parameters, None, plain.fit_info.converged, notes)
    return fitted.with_fit_info(info)


def _loglik(fitted: MultivariateNormal, rows: Rows) -> float:
    alone = GaussianSet([fitted])
    return rows.reduce(lambda block: kernels.weighted_total(alone.log_joints(block.values)[:, 0], block.weights))
