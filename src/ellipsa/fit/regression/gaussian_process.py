"""Gaussian process regression: length scales by the evidence, and then one pass over the rows."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from ellipsa.arrays import ColumnKey, Floats, Integers, TableLike
from ellipsa.errors import EllipsaError
from ellipsa.fit.folding import folded
from ellipsa.fit.regression.additive import filled_columns
from ellipsa.fit.regression.training import Training
from ellipsa.kernels.cpu.matern import mixed_distances, weighted_squares
from ellipsa.kernels.threads import one_blas_thread
from ellipsa.models.regression.curves import Scaling
from ellipsa.models.regression.design import pieces
from ellipsa.models.regression.gaussian_process import (
    Correlation,
    GaussianProcess,
    Places,
    matern,
    pivoted_whitener,
    places_of,
)
from ellipsa.models.regression.least_squares import SMALLEST_VARIANCE, LeastSquares
from ellipsa.models.regression.passes import Gathered, usable
from ellipsa.models.regression.printing import counted
from ellipsa.progress import Progress, Reporter, reporting
from ellipsa.tables.rows import Block
from ellipsa.values import FitInfo

# The evidence costs the cube of its rows, so starts are compared on a few, and the best is refined on more.
_STARTING_ROWS, _EVIDENCE_ROWS = 250, 1000
_MOST_POINTS, _MOST_CANDIDATES = 1000, 2000
# Past `_MOST_POINTS` rows, the points thin out towards this many, which bounds the cost of a row.
_FEWEST_POINTS = 500
# Points are added until the variance that they miss at any row is this share of the noise.
_MISSED_SHARE, _ROUNDING = 1e-5, 1e-12
# The sum of the relevances at each start: a gentle curve, and one that turns several times.
_STARTS = (0.5, 20.0)
# Log-normal priors, wide enough to matter only where a few rows would otherwise be fitted exactly.
_USUAL_NOISE_SHARE, _PRIOR_SD = 0.1, 3.0
_LOG_RELEVANCES, _LOG_NOISE_SHARES = (-25.0, 14.0), (math.log(1e-9), math.log(1e4))
_MOST_STEPS = 60


def gaussian_process(
    X: TableLike,
    y: Any,
    *,
    weights: Any = None,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    progress: Progress = None,
) -> GaussianProcess:
    """Fit a smooth function of all the predictors together, with a length scale for each chosen by the evidence.

    It is exact on up to 1,000 complete rows. A longer table takes two passes, and time in proportion to its rows.

    Args:
        X: The predictors: numbers, dates and categories, with any cells missing.
        y: One number per row, or the name of the column of `X` that holds them.
        weights: Frequency weights: 2 means the row twice.
        ignore: Columns not to predict from.
        categorical: Number columns to treat as categories.
    """
    with reporting(progress) as report, one_blas_thread():
        training = Training.open(X, y, report, weights=weights, ignore=ignore, categorical=categorical)
        if training.count < 3:
            raise EllipsaError("A Gaussian process takes at least 3 rows, counted by weight. Give more rows.")
        sample, scaling = folded(training.drawn, np.random.default_rng(0)), training.scaling()
        columns = filled_columns(sample.values, training.rows.schema, sample.columns)
        places, n_distinct = places_of(columns, sample.values), len(sample.target)
        search = partial(
            _most_probable, places, len(columns.numbers), scaling.standardise(sample.target), sample.weights
        )
        width = places.cells.shape[1]
        starts = (np.log([*np.full(width, total / max(1, width)), _USUAL_NOISE_SHARE]) for total in _STARTS)
        # Starts that reach one maximum tie but for rounding, and the first must win in any units.
        best = min((search(start, _STARTING_ROWS, report) for start in starts), key=lambda found: round(found.fun, 1))
        if n_distinct > _STARTING_ROWS:
            best = search(best.x, _EVIDENCE_ROWS, report)
        relevances, noise_share = np.exp(best.x[:-1]), math.exp(best.x[-1])

        candidates = places.cells[_spaced(n_distinct, _MOST_CANDIDATES)]
        prior = matern(mixed_distances(candidates, candidates, len(columns.numbers), relevances))[0]
        most = max(_FEWEST_POINTS, min(_MOST_POINTS, _MOST_POINTS * _MOST_CANDIDATES // n_distinct))
        chosen, whitener = pivoted_whitener(prior, max(_MISSED_SHARE * noise_share, _ROUNDING), most)
        correlation = Correlation(columns, relevances, candidates[chosen], whitener)
        report("Solving least squares", 0, None)
        gather = partial(_gather, correlation=correlation, noise_share=noise_share, scaling=scaling)
        squares, log_shares, *_ = training.rows.reduce(gather)

    penalties = np.append(0.0, np.ones(len(chosen)))
    coefficients, root, minimum = squares.solve(np.arange(len(penalties)), penalties)
    count = squares.count
    signal = max(minimum / (count - 1), SMALLEST_VARIANCE)
    n_parameters = len(root) - float(np.square(root[1:]).sum())
    # The constant's flat prior is as high as N(0, 1) at its peak, as in `bayesian`, so the two evidences compare.
    deviance = count * math.log(2 * math.pi * scaling.scale) + count * math.log(scaling.scale) - log_shares
    log_evidence = float(np.log(np.abs(root.diagonal())).sum()) - (deviance + (count - 1) * (math.log(signal) + 1)) / 2

    notes = training.row_notes()
    if n_distinct > _EVIDENCE_ROWS:
        notes.append(f"Chose the length scales on {counted(_EVIDENCE_ROWS)}; {len(chosen)} stand for the curve.")
    info = FitInfo(None, count, n_parameters, int(best.nit), best.nit < _MOST_STEPS, tuple(notes))
    state = (signal, signal * noise_share, max(count - n_parameters, 1.0), log_evidence)
    return GaussianProcess(
        training.target, scaling, correlation, coefficients, root * math.sqrt(signal), *state, fit_info=info
    )


def _spaced(n_rows: int, most: int) -> Integers:
    return (2 * np.arange(min(n_rows, most)) + 1) * n_rows // (2 * min(n_rows, most))


def _most_probable(
    places: Places, n_numbers: int, target: Floats, weights: Floats, start: Floats, most_rows: int, report: Reporter
) -> Any:
    """Over the logs of the relevances and of the noise's share, which is its variance over the signal's."""
    from scipy.optimize import minimize

    rows, width = _spaced(len(target), most_rows), len(start) - 1
    own = (Places(places.cells[rows], places.doubts[rows]), n_numbers, target[rows], weights[rows])
    usual = np.log([*np.full(width, _STARTS[0] / max(1, width)), _USUAL_NOISE_SHARE])

    def cost(logs: Floats) -> tuple[float, Floats]:
        report("Choosing length scales", 0, None)
        value, slopes = negative_log_evidence(logs, *own)
        return value + np.square((logs - usual) / _PRIOR_SD).sum() / 2, slopes + (logs - usual) / _PRIOR_SD**2

    bounds = [_LOG_RELEVANCES] * width + [_LOG_NOISE_SHARES]
    options = {"maxiter": _MOST_STEPS, "ftol": 0.0, "gtol": 0.003 * math.sqrt(len(rows)), "maxls": 8}
    return minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)


def negative_log_evidence(
    logs: Floats, places: Places, n_numbers: int, target: Floats, weights: Floats
) -> tuple[float, Floats]:
    """And its gradient, up to a constant, with the mean integrated out and the signal's variance at its best."""
    relevances, noises = np.exp(logs[:-1]), math.exp(logs[-1]) / weights
    apart = places.doubts @ relevances
    covariance, slopes = matern(
        mixed_distances(places.cells, places.cells, n_numbers, relevances) + apart + apart[:, None]
    )
    np.fill_diagonal(covariance, 1 + noises)
    np.fill_diagonal(slopes, 0.0)
    factor, failed = lapack.dpotrf(covariance.T, overwrite_a=True)
    if failed:
        return math.inf, np.zeros(len(logs))
    log_volume = np.log(factor.diagonal()).sum()
    upper = lapack.dpotri(factor, overwrite_c=True)[0]
    precision = upper + upper.T
    np.fill_diagonal(precision, upper.diagonal())
    totals = precision.sum(axis=0)
    precision -= np.outer(totals, totals / totals.sum())
    pulls, df = precision @ target, len(target) - 1
    misfit = max(float(pulls @ target), len(target) * SMALLEST_VARIANCE)
    precision -= np.outer(pulls, pulls * (df / misfit))
    slopes *= precision
    by_column = weighted_squares(places.cells, n_numbers, slopes) + slopes.sum(axis=0) @ places.doubts
    value = (df * math.log(misfit) + math.log(totals.sum())) / 2 + log_volume
    return value, np.append(by_column * relevances, precision.diagonal() @ noises / 2)


def _gather(block: Block, correlation: Correlation, noise_share: float, scaling: Scaling) -> Gathered:
    """What the inducing points miss of a row counts as more noise, as in Snelson and Ghahramani's approximation."""
    block, parts = usable(block), []
    assert block.target is not None
    for span in pieces(len(block.values), len(correlation.points) + 1):
        features, rest = correlation.features(places_of(correlation.columns, block.values[span]))
        weights, shares = None if block.weights is None else block.weights[span], 1 / (noise_share + rest)
        squares = LeastSquares.of(features, scaling.standardise(block.target[span]), weights, shares)
        parts.append(Gathered(squares, float((np.log(shares) * (1 if weights is None else weights)).sum())))
    return sum(parts[1:], parts[0])
