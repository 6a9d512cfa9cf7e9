"""Least squares."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from ellipsa.arrays import ColumnKey, Floats, TableLike
from ellipsa.errors import EllipsaError, require_choice, require_count
from ellipsa.fit.regression.training import Training
from ellipsa.kernels.threads import one_blas_thread
from ellipsa.models.regression.curves import Curve, Scaling
from ellipsa.models.regression.design import Design, pieces
from ellipsa.models.regression.least_squares import SMALLEST_VARIANCE, LeastSquares
from ellipsa.models.regression.linear import LinearRegression
from ellipsa.models.regression.passes import FeatureBatch, Gathered, usable
from ellipsa.progress import Progress, reporting
from ellipsa.tables.rows import Block
from ellipsa.values import FitInfo

_WANTED_ACCURACY = 1e-10
_LEAST_LEFT = 1e-8  # a leverage this close to 1 is 1 but for rounding


def linear(
    X: TableLike,
    y: Any,
    degree: int = 1,
    intercept: bool = True,
    *,
    errors: Literal["classical", "robust"] = "classical",
    weights: Any = None,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    progress: Progress = None,
) -> LinearRegression:
    """Fit y ~ N(features . coef, sigma**2) by least squares.

    It takes one pass to standardise and one to solve, and a few more if predictors are missing. Rows with no target
    are left out. So are constant and collinear terms, whose coefficients are zero. The summary names both.

    Args:
        X: The predictors: numbers, dates and categories, with any cells missing.
        y: One number per row, or the name of the column of `X` that holds them.
        degree: The highest power of each number column. There are no interactions.
        intercept: Whether there is a constant term.
        errors: "robust" gives standard errors that hold where the noise is uneven (HC3), in one more pass.
        weights: Frequency weights: 2 means the row twice.
        ignore: Columns not to predict from.
        categorical: Number columns to treat as categories.
    """
    require_count("degree", degree, least=0)
    require_choice("errors", errors, ("classical", "robust"))
    with reporting(progress) as report, one_blas_thread():
        training = Training.open(X, y, report, weights=weights, ignore=ignore, categorical=categorical)
        design = Design(training.inputs, int(degree), intercept=bool(intercept), centred=bool(intercept))
        if not design.width:
            raise EllipsaError("With degree 0 and no intercept there is nothing to fit. Raise the degree.")
        scaling = training.scaling(design.centred)
        solve = partial(_solved, training=training, design=design, scaling=scaling)
        passes = training.passes(scaling, design)
        model = training.with_constant_noise(passes, solve)
        if errors == "robust" and model.df > 0:
            model = model._replace(robust_root=passes.reduce(partial(_influences, model=model)).factor[:-1, :-1].T)
        if degree > 1 and training.complete and _lost_digits(model, training.count):
            return model._replace(refined_coef=_refined_coef(model, training))
        return model


def _solved(gathered: Gathered, training: Training, design: Design, scaling: Scaling) -> LinearRegression:
    squares, count = gathered.settled(), training.count
    kept = squares.independent(design.width, design.rank_tolerance)
    solution, notes = squares.solve(kept), training.notes(design, kept)
    df = max(count - len(kept), 0.0)
    residual = max(solution.minimum, count * SMALLEST_VARIANCE)
    if not df:
        notes = (*notes, "The rows, counted by weight, do not outnumber the coefficients, so the noise is unknown.")
    noise = residual / df if df else 1.0
    loglik = gathered.loglik(solution.coefficients, residual / count) - count * math.log(scaling.scale)
    total = float(np.square(gathered.squares.factor[design.intercept :, -1]).sum())
    r_squared = 1 - gathered.squares.residual(solution.coefficients) / total if total else 1.0
    curve = Curve(design, solution.coefficients, solution.root * math.sqrt(noise))
    info = FitInfo(loglik, count, len(kept) + 1, 1, True, notes)
    return LinearRegression(training.target, scaling, curve, noise, df, r_squared, fit_info=info)


def _influences(batch: FeatureBatch, model: LinearRegression) -> LeastSquares:
    """How far leaving out each row moves the coefficients. The sum of these moves' squares is HC3."""
    features, curve, noise = batch.features[0], model.curve, model.noise_variance
    precisions = 1 / (noise + curve.variance_from_gaps(features))
    left = 1 - curve.variance(features) * precisions
    # A row that sets a coefficient by itself has no residual, so it is taken to have the usual noise.
    alone = left < _LEAST_LEFT
    misses = np.where(alone, precisions**-0.5, (batch.target - curve.value(features)) / np.where(alone, 1.0, left))
    moves = (features.matrix @ curve.root) @ curve.root.T * (misses * precisions)[:, None]
    return LeastSquares.of(moves, np.zeros(len(moves)), batch.weights)


def _lost_digits(model: LinearRegression, count: float) -> bool:
    """Whether some coefficient is so small beside the terms that it is made of that rounding shows in it.

    The error is about what noise of one rounding per target would cause if it all pushed the same way.
    """
    errors = model._estimates[1] * math.sqrt(count * SMALLEST_VARIANCE / model.noise_variance)
    return bool((errors > _WANTED_ACCURACY * np.abs(model.coef)).any() and np.isfinite(model.coef).all())


def _refined_coef(model: LinearRegression, training: Training) -> Floats:
    """One step of iterative refinement, with residuals and the change of units in extended precision."""
    curve, scaling = model.curve, model.scaling
    gradient = training.rows.reduce(partial(_gradient, curve=curve, scaling=scaling))
    coefficients = curve.coefficients + curve.root @ (gradient @ curve.root) / model.noise_variance
    units, shifts = curve.design.to_user_units(np.longdouble)
    coef = units * scaling.scale * (shifts @ coefficients)
    coef[: curve.design.intercept] += scaling.centre
    return coef.astype(np.float64)


def _gradient(block: Block, curve: Curve, scaling: Scaling) -> Floats:
    block, design = usable(block), curve.design
    assert block.target is not None
    gradient: Any = np.zeros(design.width, dtype=np.longdouble)
    for span in pieces(len(block.values), design.width):
        inputs = design.inputs.encoding.encode(block.values[span]).astype(np.longdouble)
        features = ((inputs - design.centres) * design.gains)[:, design.terms.inputs] ** design.terms.powers
        residuals = scaling.standardise(block.target[span].astype(np.longdouble)) - features @ curve.coefficients
        gradient += (residuals if block.weights is None else residuals * block.weights[span]) @ features
    return gradient
