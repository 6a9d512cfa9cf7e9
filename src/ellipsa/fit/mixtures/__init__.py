"""Fitting a mixture of Gaussians."""

import itertools
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np

from ellipsa.arrays import ColumnKey, Floats, Integers, Seed, TableLike
from ellipsa.distributions import parameters
from ellipsa.distributions.gaussian_mixture import GaussianMixture
from ellipsa.distributions.multivariate_normal import MultivariateNormal
from ellipsa.distributions.stack import MixtureStack
from ellipsa.errors import EllipsaError, require_choice, require_count
from ellipsa.fit.convergence import MAX_STEPS, TOLERANCE, converge
from ellipsa.fit.mixtures.resolution import ranges_of
from ellipsa.fit.mixtures.search import MOST_COMPONENTS, MixtureSearch
from ellipsa.fit.mixtures.steps import SHAPES, MixtureStep, is_diagonal
from ellipsa.kernels.threads import one_blas_thread
from ellipsa.linalg.covariance import require_full_covariance_fits
from ellipsa.progress import Progress, Reporter, reporting
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import Schema
from ellipsa.values import FitInfo

# The search takes this many rows, or more to have ten for each column of each component.
_SEARCH_ROWS, _USUAL_COUNT = 10_000, 8
_MOST_SAMPLE_CELLS = 2**23
# With a start given, a sample only has to show how the columns are rounded.
_RESOLUTION_ROWS = 512


def mixture(
    X: TableLike,
    k: int | Literal["auto"] = "auto",
    covariance: str = "full",
    init: GaussianMixture | None = None,
    max_iter: int = MAX_STEPS,
    tol: float = TOLERANCE,
    rng: Seed = 0,
    *,
    weights: Any = None,
    ignore: Sequence[ColumnKey] = (),
    progress: Progress = None,
) -> GaussianMixture:
    """Fit a Gaussian mixture by EM, in repeated passes. Missing cells are marginalised exactly.

    Many starts run, on a sample if the table is long, and the winner climbs to its maximum on all the rows. The result
    is the plain maximum-likelihood fit, except that a component which would shrink onto a few rows, or onto repeated or
    rounded values, is held open; `fit_info.notes` then says so.

    Args:
        k: The number of components, or "auto" to choose it by BIC.
        covariance: "full", "tied" (one matrix for all), "diagonal", "spherical", or "auto" to choose by BIC.
        init: A mixture to start from, whose components keep their order. Otherwise the heaviest comes first.
        max_iter: The most EM steps to take on all the rows.
        tol: Stop within about this much of the maximum log-likelihood per row. 0 takes exactly `max_iter` plain steps.
        rng: Seeds the sample and the starts.
    """
    _check_options(k, covariance, init, max_iter, tol)
    count = len(init.components) if init is not None else None if isinstance(k, str) else int(k)
    like = init.schema if init is not None and init.schema.named else None
    generator = parameters.generator(rng)
    with reporting(progress) as report, one_blas_thread():
        rows = open_rows(X, like=like, weights=weights, ignore=ignore, report=report)
        try:
            with np.errstate(over="raise", invalid="raise"):
                return _fit(rows, count, covariance, init, max_iter, tol, generator, report)
        except FloatingPointError as error:
            raise EllipsaError(
                "Some cells lie too many orders of magnitude from the rest, or from init, for floating point. "
                "If they stand for missing values, make them NaN."
            ) from error


def _fit(
    rows: Rows,
    k: int | None,
    covariance: str,
    init: GaussianMixture | None,
    max_iter: int,
    tol: float,
    rng: np.random.Generator,
    report: Reporter,
) -> GaussianMixture:
    size = _sample_size(len(rows.schema.columns), k, covariance, init)
    sample = rows.sample(size, rng)
    _require_rows(sample, k if k and init is None else 1)
    lows, highs = ranges_of(rows, sample)
    varying = np.flatnonzero(lows < highs)
    if not len(varying):
        return _point(rows, lows, k)

    search = MixtureSearch(*_showing_ranges(sample, lows, highs))
    if init is None:
        stack, shape, _ = search.best(SHAPES if covariance == "auto" else [covariance], k, rng, report)
        notes = _search_notes(size if len(sample.values) == size < rows.n_rows else None, k, len(stack.weights))
        fewest_rows = search.fewest_rows(shape, len(stack.weights))
    else:
        stack, shape, notes, fewest_rows = _stack_of(init, varying, covariance), covariance, [], 0

    modelled = rows if len(varying) == len(lows) else rows.select(varying.tolist())
    step = MixtureStep(modelled, shape, search.resolution(shape), fewest_rows)
    stack, loglik, n_iter, converged = _climb(step, stack, tol, max_iter, report)
    if (held := step.held_open()) is not None:
        notes.append(
            f"Components held open: {held.any(axis=1).sum()} of {len(held)}. Left alone, they would collapse onto "
            "a few rows, or onto repeated or rounded values."
        )
    if tol and not converged:
        notes.append(f"EM had not reached the maximum after {n_iter} steps. Raise max_iter.")
    n_parameters = search.n_parameters(shape, len(stack.weights))
    info = FitInfo(loglik, step.total_weight, n_parameters, n_iter, converged, (*rows.notes, *notes))
    stack = _heaviest_first(stack) if init is None else stack
    return _mixture_of(stack, varying, lows, rows.schema).with_fit_info(info)


def _check_options(k: Any, covariance: str, init: Any, max_iter: int, tol: float) -> None:
    if isinstance(k, str):
        require_choice("k", k, ["auto"])
    else:
        require_count("k", k)
    require_choice("covariance", covariance, [*SHAPES, "auto"])
    require_count("max_iter", max_iter)
    if not isinstance(tol, Real) or not 0 <= tol < math.inf:
        raise EllipsaError(f"tol is {tol!r}; give a small positive number, or 0 to take exactly max_iter steps.")
    if init is None:
        return
    if not isinstance(init, GaussianMixture):
        raise EllipsaError(f"init is a {type(init).__name__}; give a GaussianMixture.")
    if k not in ("auto", len(init.components)):
        raise EllipsaError(
            f"k is {k}, but init has {len(init.components)} components. Make them agree, or leave k out."
        )
    if covariance == "auto":
        raise EllipsaError("covariance='auto' makes its own starts. Name a shape, or leave init out.")


def _sample_size(width: int, k: int | None, covariance: str, init: GaussianMixture | None) -> int:
    if not is_diagonal(covariance):
        require_full_covariance_fits(width)
    most = _MOST_SAMPLE_CELLS // width
    if init is None:
        return max(min(max(_SEARCH_ROWS, 10 * (k or _USUAL_COUNT) * width), most), 2 * (k or 1))
    if init.dim != width:
        raise EllipsaError(f"The table has {width} columns and init has {init.dim}. Start from the same columns.")
    return max(_RESOLUTION_ROWS, min(2 * width, most))


def _require_rows(sample: Block, needed: int) -> None:
    n_rows = len(sample.values) if sample.weights is None else max(len(sample.values), sample.weights.sum())
    if not n_rows:
        raise EllipsaError("The table has no rows of positive weight. Give some.")
    if n_rows < needed:
        raise EllipsaError(f"The table has {n_rows:g} rows, too few for {needed} components. Ask for fewer.")


def _showing_ranges(sample: Block, lows: Floats, highs: Floats) -> tuple[Floats, Floats | None]:
    """The sample's varying columns, and its weights. A column whose variation it missed gets the table's extremes."""
    varying = lows < highs
    values = sample.values.compress(varying, axis=1)
    missed = ~(np.fmin.reduce(values) < np.fmax.reduce(values))
    if missed.any():
        values[0, missed], values[-1, missed] = lows[varying][missed], highs[varying][missed]
    return values, sample.weights


def _climb(
    step: MixtureStep, stack: MixtureStack, tol: float, max_iter: int, report: Reporter
) -> tuple[MixtureStack, float, int, bool]:
    """The mixture after EM on all the rows, its log-likelihood, the steps taken, and whether they were enough."""
    passes = itertools.count()

    def reported(current: MixtureStack) -> tuple[Floats, MixtureStack]:
        report("Fitting the mixture", next(passes), None if tol else max_iter)
        return step(current)

    if not tol:
        for _ in range(max_iter):
            stack = reported(stack)[1]
        return stack, step.loglik(stack), max_iter, False
    stack, objectives, converged, n_iter, _ = converge(reported, stack, tol, max_iter)
    return stack, float(objectives[0] * step.total_weight), n_iter, bool(converged[0])


def _search_notes(sample_size: int | None, asked: int | None, found: int) -> list[str]:
    notes = []
    if sample_size:
        chosen = "start was" if asked else "start and the number of components were"
        notes.append(f"The {chosen} chosen on a sample of {sample_size:,} rows; the fit then used them all.")
    if asked is None and found == MOST_COMPONENTS:
        notes.append(f"The search stops at {MOST_COMPONENTS} components. Give k to fit more.")
    return notes


def _point(rows: Rows, cells: Floats, k: int | None) -> GaussianMixture:
    """The fit to rows that are all equal."""
    if k not in (None, 1):
        raise EllipsaError(f"Every row is the same, so there are not {k} components to find. Ask for one.")
    total = rows.reduce(lambda block: float(len(block.values) if block.weights is None else block.weights.sum()))
    point = MultivariateNormal.trusted(cells, np.zeros(len(cells)), rows.schema)
    return GaussianMixture([1], [point]).with_fit_info(FitInfo(0.0, total, 0, 0, True, rows.notes))


def _heaviest_first(stack: MixtureStack) -> MixtureStack:
    order = np.argsort(-stack.weights.round(6), kind="stable")
    return stack._replace(weights=stack.weights[order], means=stack.means[order], covariances=stack.covariances[order])


def _stack_of(init: GaussianMixture, columns: Integers, shape: str) -> MixtureStack:
    start = init if len(columns) == init.dim else init.marginal(columns)
    forms = [each.covariance for each in start.components]
    if not all(form.variances().all() if is_diagonal(shape) else form.full_rank for form in forms):
        raise EllipsaError("A component of init is singular, and EM cannot leave its support. Start with a wider one.")
    covariances = np.array([form.variances() if is_diagonal(shape) else form.dense() for form in forms])
    return MixtureStack(np.array([0, len(forms)]), start.weights, start.means, covariances)


def _mixture_of(stack: MixtureStack, varying: Integers, constants: Floats, schema: Schema) -> GaussianMixture:
    """A stack of one as a distribution, with the constant columns put back."""
    means, covariances = stack.means, stack.covariances
    if len(varying) < len(constants):
        axes = covariances.ndim - 1
        means, covariances = np.tile(constants, (len(means), 1)), np.zeros((len(means), *[len(constants)] * axes))
        means[:, varying] = stack.means
        covariances[np.ix_(np.arange(len(means)), *[varying] * axes)] = stack.covariances
    pairs = zip(np.ascontiguousarray(means), np.ascontiguousarray(covariances), strict=True)
    return GaussianMixture.trusted(stack.weights, [MultivariateNormal.trusted(*pair, schema) for pair in pairs])
