"""Regression with a mean and a noise that both depend on the predictors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Literal

import numpy as np

from ellipsa.arrays import ColumnKey, Integers, TableLike
from ellipsa.errors import EllipsaError, require_choice
from ellipsa.fit.regression.scoring import Scores, State, assess, converge
from ellipsa.fit.regression.smoothing import Smoothing
from ellipsa.fit.regression.training import Training
from ellipsa.kernels.threads import one_blas_thread
from ellipsa.models.regression.curves import Curve, Scaling
from ellipsa.models.regression.design import Design
from ellipsa.models.regression.heteroscedastic import HeteroscedasticRegression, Link, linked
from ellipsa.models.regression.inputs import NUMBER
from ellipsa.models.regression.least_squares import LeastSquares
from ellipsa.models.regression.passes import Passes, gather
from ellipsa.models.regression.printing import counted
from ellipsa.models.regression.splines import Spline
from ellipsa.progress import Progress, reporting
from ellipsa.tables.rounding_step import rounding_step
from ellipsa.values import FitInfo

# The most knots for one column, and for all columns together. The penalty decides how many of them count.
_MEAN_KNOTS = (30, 160)
_NOISE_KNOTS = (12, 64)
_ROWS_PER_KNOT = 3
_ROWS_PER_PARAMETER = 4  # with fewer, maximum likelihood all but always collapses
_SMALLEST_SD = 1e-12
_STARTING_ROUNDS = 12
# The prior sds of the coefficients stay below 1000 target sds for the mean, and 3 for the linked noise.
_WEAKEST_MEAN_PRIOR = 1e-6
_WEAKEST_NOISE_PRIOR = 1 / 9
# Twenty times above or below the typical noise, a softplus is already an exponential or a line.
_LOG_UNIT_REACH = 3.0
_RESTRAINED = ("Maximum likelihood would let the noise collapse onto a few rows, so it was restrained.",)


def heteroscedastic(
    X: TableLike,
    y: Any,
    mean: Literal["linear", "spline"] = "linear",
    noise: Literal["linear", "spline", "constant"] = "linear",
    link: Link = "log",
    *,
    weights: Any = None,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    progress: Progress = None,
) -> HeteroscedasticRegression:
    """Fit y ~ N(mu(x), sigma(x)**2), in repeated passes.

    With both parts linear this is maximum likelihood, unless that would let sigma collapse onto a few rows. Then, and
    with splines, sigma also has to cover the uncertainty of the mean, and its coefficients are shrunk by as much as
    the data suggest.

    Args:
        X: The predictors: numbers, dates and categories, with any cells missing.
        y: One number per row, or the name of the column of `X` that holds them.
        mean: "spline" adds a penalised spline in each number column, whose smoothness is chosen automatically.
        noise: The same for sigma, which may also be "constant".
        link: sigma is exp of its part, or a scale times its softplus, which grows only linearly. The scale is
            fitted too where the noise is "linear", and is otherwise sd(y).
        weights: Frequency weights: 2 means the row twice.
        ignore: Columns not to predict from.
        categorical: Number columns to treat as categories.
    """
    require_choice("mean", mean, ("linear", "spline"))
    require_choice("noise", noise, ("linear", "spline", "constant"))
    require_choice("link", link, ("log", "softplus"))
    with reporting(progress) as report, one_blas_thread():
        training = Training.open(X, y, report, weights=weights, ignore=ignore, categorical=categorical)
        straight, scaling = Design(training.inputs), training.scaling()
        for_mean = _with_splines(straight, training, _MEAN_KNOTS) if mean == "spline" else straight
        for_noise = straight if noise == "linear" else straight._replace(degree=0)
        if noise == "spline":
            for_noise = _with_splines(straight._replace(levels_off=True), training, _NOISE_KNOTS)
        passes = training.passes(scaling, for_mean, for_noise, repeated=True)

        squares = passes.reduce(gather).squares
        terms = squares.independent(straight.width, straight.rank_tolerance)
        if training.count < len(terms) + 1:
            raise EllipsaError(
                f"{counted(training.count)}, counted by weight, cannot show the noise around {len(terms)} "
                "coefficients. Give more rows or fewer columns, or use fit.bayesian."
            )
        start = _constant_noise(squares, for_mean, for_noise, terms, link)
        notes = training.notes(straight, terms)
        if "spline" in (mean, noise) and len(training.sample.values) < training.survey.n_rows:
            notes = (*notes, f"Placed the splines' knots on a sample of {counted(len(training.sample.values))}.")

        def fitted(start: State) -> HeteroscedasticRegression:
            if mean == noise == "linear" and (found := _maximum_likelihood(start, passes, training)):
                return _model(*found, training, scaling, notes)
            state = converge(_restrained(start, training, scaling), passes, report)
            return _model(*assess(state, passes), training, scaling, notes + _RESTRAINED * (mean == noise == "linear"))

        return _with_best_unit(fitted, start) if link == "softplus" and noise == "linear" else fitted(start)


def _with_best_unit(fitted: Callable[[State], HeteroscedasticRegression], start: State) -> HeteroscedasticRegression:
    """Profile the likelihood over the softplus's unit: a small one makes sigma a line, a large one an exponential."""
    from scipy.optimize import minimize_scalar

    @cache
    def at(log_ratio: float) -> HeteroscedasticRegression:
        unit, coefficients = start.typical_sd * math.exp(log_ratio), np.zeros(start.noise.design.width)
        coefficients[0] = linked(start.link, start.typical_sd, unit)
        return fitted(replace(start, unit=unit, noise=start.noise._replace(coefficients=coefficients)))

    def cost(log_ratio: float) -> float:
        info = at(round(log_ratio, 3)).fit_info  # rounded, so that the search takes the same steps in any units
        assert info is not None and info.loglik is not None
        return -info.loglik

    found = minimize_scalar(cost, bounds=(-_LOG_UNIT_REACH, _LOG_UNIT_REACH), options={"xatol": 0.03})
    model = at(round(found.x, 3))
    assert model.fit_info is not None and model.fit_info.n_parameters is not None
    return model.with_fit_info(model.fit_info._replace(n_parameters=model.fit_info.n_parameters + 1))


def _with_splines(design: Design, training: Training, most_knots: tuple[int, int]) -> Design:
    numbers = np.flatnonzero((training.encoding.levels == NUMBER) & (design.gains > 0)).tolist()
    each, together = most_knots
    count = min(each, max(5, together // max(1, len(numbers))), int(training.count // _ROWS_PER_KNOT))
    standard = (training.sample.values - design.centres) * design.gains
    splines = (Spline.through(input, standard[:, input], count) for input in numbers)
    return design._replace(splines=tuple(spline for spline in splines if spline is not None))


def _constant_noise(squares: LeastSquares, for_mean: Design, for_noise: Design, terms: Integers, link: Link) -> State:
    """The best fit with constant noise, which takes no further pass."""
    smoothing = Smoothing.of(for_mean, terms, bool(for_mean.splines), strength=1.0, weakest=_WEAKEST_MEAN_PRIOR)
    # Starting from little noise, and so from a flexible curve, keeps the noise from explaining the curve away.
    variance = 0.1
    for _ in range(_STARTING_ROUNDS if for_mean.splines else 1):
        mean = smoothing.solve(squares, variance)
        df = max(squares.count - smoothing.df(mean), 1.0)
        variance = max(squares.residual(mean.coefficients) / df, _SMALLEST_SD**2)
        smoothing = smoothing.updated(mean)

    coefficients = np.zeros(for_noise.width)
    coefficients[0] = linked(link, math.sqrt(variance), 1.0)
    noise = Curve(for_noise, coefficients, np.zeros((for_noise.width, for_noise.width)))
    free = Smoothing.of(for_noise, terms if for_noise.degree else terms[:1], False, 1.0, _WEAKEST_NOISE_PRIOR)
    return State(smoothing.solve(squares, variance), noise, smoothing, free, link, 1.0, math.sqrt(variance), floor=None)


def _maximum_likelihood(start: State, passes: Passes, training: Training) -> tuple[State, Scores] | None:
    """None where the noise collapses."""
    n_parameters = len(start.mean_smoothing.kept) + len(start.noise_smoothing.kept)
    if training.count < _ROWS_PER_PARAMETER * n_parameters or start.typical_sd <= _SMALLEST_SD:
        return None
    state = converge(start, passes, training.report)
    if not state.converged:
        return None
    state, scores = assess(state, passes)
    return None if scores.n_collapsed else (state, scores)


def _restrained(start: State, training: Training, scaling: Scaling) -> State:
    """The start with a prior on the noise's slopes, and a floor under the residuals.

    Tied targets show only that the noise is below the step to which they were rounded.
    """
    design, kept = start.noise.design, start.noise_smoothing.kept
    smoothing = Smoothing.of(design, kept[kept < len(design.terms.powers)], True, 1.0, _WEAKEST_NOISE_PRIOR)
    rounding = rounding_step(np.asarray(training.sample.target), quantile=0) / scaling.scale / math.sqrt(12)
    floor = max(min(rounding, start.typical_sd / 3), _SMALLEST_SD)
    return replace(start, noise_smoothing=smoothing, floor=floor)


def _model(
    state: State, scores: Scores, training: Training, scaling: Scaling, notes: tuple[str, ...]
) -> HeteroscedasticRegression:
    count = training.count
    parts = ((state.mean_smoothing, state.mean), (state.noise_smoothing, state.noise))
    mean_df, noise_df = (smoothing.df(curve) for smoothing, curve in parts)
    mean_dfs, noise_dfs = (smoothing.group_df(curve)[: len(curve.design.splines)] for smoothing, curve in parts)
    df = max(count - mean_df, 1.0)
    # Each smoothness that the data chose has followed their noise about as much as a coefficient would.
    n_chosen = sum(float(np.minimum(smoothing.group_df(curve), 1.0).sum()) for smoothing, curve in parts)
    widening = count / df if state.floor is None else 1 + n_chosen / df
    if not state.converged:
        notes = (*notes, f"The fit was still moving after {state.n_iter} passes.")
    loglik = scores.loglik - count * math.log(scaling.scale)
    info = FitInfo(loglik, count, mean_df + noise_df, state.n_iter, state.converged, notes)
    return HeteroscedasticRegression(
        training.target,
        scaling,
        state.mean,
        state.noise,
        state.link,
        df,
        widening,
        mean_dfs,
        noise_dfs,
        state.unit,
        fit_info=info,
    )
