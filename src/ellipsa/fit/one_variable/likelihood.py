"""Maximum likelihood for any distribution that can be built from named numbers."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, TableLike
from ellipsa.distributions import labels as labelling
from ellipsa.distributions import parameters
from ellipsa.distributions.base import Distribution
from ellipsa.distributions.categorical import Categorical
from ellipsa.distributions.information import log_likelihood
from ellipsa.distributions.normal import Normal
from ellipsa.distributions.univariate import Univariate
from ellipsa.errors import EllipsaError, require_share
from ellipsa.fit.one_variable.ascent import Curvature, NewtonAscent
from ellipsa.fit.one_variable.observations import observed, open_column, require_values
from ellipsa.fit.one_variable.tallies import label_counts
from ellipsa.progress import Progress, Reporter, reporting
from ellipsa.tables.opening import open_rows
from ellipsa.values import FitInfo, Fitted


class LikelihoodFit(Fitted):
    """What `fit.maximum_likelihood` found."""

    estimate: dict[str, float]
    se: dict[str, float]
    """From the curvature at the top: infinite where the data do not pin a parameter down, NaN on a bound."""
    correlation: Floats
    """Of the estimates, in their order. NaN where a standard error is not finite."""
    identified: bool
    """False where other values of the parameters fit the data equally well, or no top was found."""
    distribution: Distribution
    bounds: dict[str, tuple[float, float]]
    """(lower, upper) for each parameter."""

    def interval(self, level: float = 0.95) -> dict[str, tuple[float, float]]:
        """Each estimate, less and plus so many standard errors as hold `level` of a normal, within its bounds."""
        require_share("level", level)
        z = np.array(Normal().interval(level))
        return {
            name: tuple((value + z * self.se[name]).clip(*self.bounds[name]).tolist())
            for name, value in self.estimate.items()
        }

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value:.6g} ± {self.se[name]:.3g}" for name, value in self.estimate.items())
        return f"LikelihoodFit({shown}, identified={self.identified})"


def maximum_likelihood(
    build: Callable[..., Distribution],
    x: TableLike,
    start: Mapping[str, float],
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    *,
    weights: Any = None,
    progress: Progress = None,
) -> LikelihoodFit:
    """Climb from `start` to the parameters under which `x` is likeliest. It needs the rows, and finds a local top.

    Args:
        build: Takes the parameters by name and returns a distribution: one for all rows, or a batch with one for
            each. Values for which it raises a `ValueError`, such as probabilities that sum past 1, count as impossible.
        x: The observations. Missing ones are skipped.
        start: A first guess at each parameter, under which every observation is possible.
        bounds: (lower, upper) for any of the parameters, with None for no bound.
    """
    names, first, lower, upper = _read_parameters(build, start, bounds or {})

    def built(point: Floats) -> Any:
        return build(**dict(zip(names, point.tolist(), strict=True)))

    def row_logliks(point: Floats) -> Floats | None:
        try:
            logs = log_likelihood(built(point), values)[counted]
        except (ValueError, ArithmeticError):
            return None
        return logs if np.isfinite(logs).all() else None

    with reporting(progress) as report, np.errstate(all="ignore"):
        values, row_weights = _observations(built(first), x, weights, report)
        count = float(row_weights.sum())
        require_values(count)
        counted = slice(None) if row_weights.all() else row_weights > 0
        ascent = NewtonAscent(row_logliks, row_weights[counted], first, lower, upper)
        if ascent.rows is None:
            raise EllipsaError(f"Some of x is impossible under start={dict(start)}. Check x, or start elsewhere.")
        shape = ascent.run(report)
        se, correlation = _uncertainty(shape, len(names), count)

    converged = shape is not None
    loose = [name for name, error in zip(names, se, strict=True) if np.isinf(error)]
    held = [] if shape is None else [name for name, free in zip(names, shape.free, strict=True) if not free]
    notes = (
        loose and f"The data do not pin down {', '.join(loose)}: other values fit them equally well.",
        held and f"The top is on a bound of {', '.join(held)}, where a standard error has no meaning.",
        not converged
        and "The climb found no top. The likelihood may rise for ever, or end at an edge that bounds omit.",
    )
    n_parameters = len(names) - (0 if shape is None else int(shape.flat.sum()))
    loglik = float(row_weights[counted] @ ascent.rows)
    info = FitInfo(loglik, count, n_parameters, ascent.n_iter, converged, tuple(note for note in notes if note))
    estimate, errors = (dict(zip(names, each.tolist(), strict=True)) for each in (ascent.point, se))
    limits = dict(zip(names, zip(lower.tolist(), upper.tolist(), strict=True), strict=True))
    fitted = built(ascent.point).with_fit_info(info)
    return LikelihoodFit(estimate, errors, correlation, converged and not loose, fitted, limits, fit_info=info)


def _read_parameters(build: Any, start: Any, bounds: Any) -> tuple[list[str], Floats, Floats, Floats]:
    if not (isinstance(start, Mapping) and isinstance(bounds, Mapping) and start):
        raise EllipsaError("start and bounds are dicts by parameter, such as {'q': 0.5} and {'q': (0, 1)}.")
    try:
        inspect.signature(build).bind(**start)
    except TypeError as error:
        raise EllipsaError(
            f"build cannot take {', '.join(map(str, start))} by name ({error}). Match start to it."
        ) from None
    for name, pair in bounds.items():
        if name not in start or np.shape(pair) != (2,):
            raise EllipsaError(f"bounds has {name!r}: {pair!r}; give (lower, upper) for a parameter that start has.")
    columns = []
    for name, value in start.items():
        low, high = parameters.numbers(f"bounds of {name}", bounds.get(name, (None, None)))
        low, high = np.fmax(low, -np.inf), np.fmin(high, np.inf)
        value = parameters.finite(f"The start of {name}", value)
        if value.ndim or not (low <= value <= high and low < high):
            raise EllipsaError(f"The start of {name} is {value}; give one number between its bounds, {low} and {high}.")
        columns.append((value, low, high))
    first, lower, upper = np.transpose(columns)
    return list(start), first, lower, upper


def _observations(dist: Any, x: TableLike, weights: Any, report: Reporter) -> tuple[Any, Floats]:
    """`x` in the form that `dist` takes, with repeats merged where that is possible, and a weight for each."""
    if not isinstance(dist, Distribution):
        raise EllipsaError(f"build returned a {type(dist).__name__}; return a distribution, such as a Normal.")
    if isinstance(dist, Categorical) and not dist.batch_shape:
        counts = label_counts(x, weights, report)
        return labelling.as_array(tuple(counts)), np.array(list(counts.values()))
    if isinstance(dist, Univariate) and not isinstance(dist, Categorical):
        values, row_weights = observed(open_column(x, weights, report).collect())
        if dist.batch_shape not in ((), (1,), values.shape):
            raise EllipsaError(f"build returned a batch of {dist.batch_shape} for {len(values)} rows. Give one a row.")
        if dist.batch_shape:
            return values, row_weights
        distinct, places = np.unique(values, return_inverse=True)
        return distinct, np.bincount(places, row_weights).astype(np.float64)
    if hasattr(dist, "dim"):
        block = open_rows(x, like=dist.schema, weights=weights, report=report).collect()  # type: ignore[attr-defined]
        x, weights = kernels.to_host(block.values), kernels.to_host(block.weights)
    logs = np.atleast_1d(log_likelihood(dist, x))
    if logs.ndim > 1:
        raise EllipsaError(f"build's distribution gives log-likelihoods of shape {logs.shape}. It must give one a row.")
    return x, observed(open_rows(np.where(np.isnan(logs), np.nan, 0), weights=weights).collect())[1]


def _uncertainty(shape: Curvature | None, size: int, count: float) -> tuple[Floats, Floats]:
    """Standard errors and correlations, from the inverse of the observed information."""
    se, correlation = np.full(size, np.nan), np.full((size, size), np.nan)
    if shape is not None:
        factor = shape.axes[:, ~shape.flat] / np.sqrt(count * shape.curvatures[~shape.flat])
        lengths = np.linalg.norm(factor, axis=1)
        loose = np.linalg.norm(shape.axes[:, shape.flat], axis=1) > 1e-4
        se[shape.free] = np.where(loose, np.inf, shape.units * lengths)
        directions = factor / np.where(loose, np.nan, lengths)[:, None]
        correlation[np.ix_(shape.free, shape.free)] = directions @ directions.T
    return se, correlation
