"""Kernel density estimates."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import ColumnKey, Floats, Seed, TableLike
from ellipsa.distributions import parameters
from ellipsa.distributions.gaussian_set import GaussianSet
from ellipsa.distributions.kernel.density import KernelDensity
from ellipsa.distributions.kernel.shapes import SHAPES
from ellipsa.distributions.moments import moments_of
from ellipsa.distributions.multivariate_normal import MultivariateNormal
from ellipsa.errors import EllipsaError, require_choice
from ellipsa.fit.covariance.gaussians import gaussian
from ellipsa.fit.kernel_densities import bandwidths
from ellipsa.fit.kernel_densities.completions import completions
from ellipsa.kernels.threads import for_each_span, one_blas_thread
from ellipsa.linalg.checks import checked_covariance, finite_array
from ellipsa.linalg.covariance import MAX_COLUMNS, covariance_of, standardised
from ellipsa.linalg.shrinkage import shrunk
from ellipsa.progress import Progress, reporting
from ellipsa.tables.distinct import distinct_rows
from ellipsa.tables.memory import ArrayRows
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block, choose_rows
from ellipsa.tables.schema import Schema
from ellipsa.values import FitInfo

_RULES = ("auto", "scott", "silverman", "sj", "cv")
_AUTO_SJ_ROWS = 2**14
_AUTO_CV_ROWS = 2**10
_CV_ROWS = 2**13
_COMPLETIONS = 2**14
# A gross error lies this many times the range of the middle 80% of its column beyond that range.
_GROSS_RANGES, _MOST_GROSS_SHARE = 10, 0.02


class _Weighted(NamedTuple):
    values: Floats
    weights: Floats | None

    @property
    def total(self) -> float:
        return float(len(self.values) if self.weights is None else self.weights.sum())

    def taken(self, rows: Any) -> "_Weighted":
        return _Weighted(self.values[rows], None if self.weights is None else self.weights[rows])


class _Spread(NamedTuple):
    centre: Floats
    sds: Floats
    correlation: Floats | None

    @property
    def dimension(self) -> int:
        return int(np.count_nonzero(self.sds))


def kde(
    X: TableLike,
    bandwidth: Any = "auto",
    kernel: str = "gaussian",
    *,
    weights: Any = None,
    ignore: Sequence[ColumnKey] = (),
    rng: Seed = 0,
    progress: Progress = None,
) -> KernelDensity:
    """A kernel density estimate: the average of one kernel on each row. This fit needs the rows, and keeps them.

    A row with missing cells is spread over draws of those cells given its others.

    Args:
        bandwidth: The kernel's sd in the data's units, one for all columns or one for each; its covariance matrix;
            or a rule. "scott" and "silverman" scale the data's covariance, as SciPy does. "sj" is Sheather and
            Jones's rule for each column. "cv" maximises the leave-one-out likelihood. "auto" is "sj" for one column
            and "cv" for several, on a bounded sample without any gross errors.
        kernel: "gaussian", "box" (the Parzen window) or "epanechnikov".
        ignore: Columns to leave out.
        rng: Picks the sample for a rule, and the draws of missing cells.
    """
    require_choice("kernel", kernel, SHAPES)
    if isinstance(bandwidth, str):
        require_choice("bandwidth", bandwidth, _RULES)
    with reporting(progress) as report, one_blas_thread():
        rows = open_rows(X, weights=weights, ignore=ignore, report=report)
        schema, block = rows.schema, rows.collect()
        observed = points = _informative(block)
        notes = rows.notes
        if not block.complete and np.isnan(points.values).any():
            observed, points = _completed(observed, schema, parameters.generator(rng))
            notes += ("Rows with missing cells are spread over draws of those cells from a Gaussian fit.",)

        if isinstance(bandwidth, str):
            report("Choosing the bandwidth", 0, None)
            sds, correlation, sampled = _by_rule(
                bandwidth, observed, schema, kernel == "gaussian", parameters.generator(rng)
            )
            notes += (f"The bandwidth was chosen on a sample of {sampled:,} rows.",) if sampled else ()
        else:
            sds, correlation = _given(bandwidth, len(schema.columns))
    info = FitInfo(n_rows=observed.total, notes=notes)
    return KernelDensity(points.values, points.weights, sds, correlation, kernel, schema, fit_info=info)


def _informative(block: Block) -> _Weighted:
    """A copy, on the host, of the rows that have a positive weight and an observed cell."""
    values = kernels.to_host(block.values)
    rows = _Weighted(values, None if block.weights is None else np.array(kernels.to_host(block.weights), np.float64))
    if not block.complete:
        rows = rows.taken(~np.isnan(rows.values).all(axis=1))
    if rows.weights is not None and not rows.weights.all():
        rows = rows.taken(rows.weights > 0)
    if not len(rows.values):
        raise EllipsaError("The table has no row with an observed cell and a positive weight. Give at least one.")
    copy = np.empty(rows.values.shape)
    for_each_span(lambda span: np.copyto(copy[span], rows.values[span]), len(copy), 1 + 2**19 // values.shape[1])
    return _Weighted(copy, rows.weights)


def _completed(rows: _Weighted, schema: Schema, rng: np.random.Generator) -> tuple[_Weighted, _Weighted]:
    """Each distinct row with one draw of its missing cells, and with several."""
    firsts, weights = distinct_rows(*rows)
    values = rows.values[firsts]
    model = gaussian(ArrayRows(values, schema, weights * max(1, 1 / weights.mean())), "shrunk")
    constant = model.var() == 0
    # Constant columns take part with any variance, and then get their value back.
    regular = MultivariateNormal.trusted(model.mu, model.cov() + np.diag(constant * 1.0), schema)
    components = GaussianSet([regular]).components
    assert components is not None
    drawn = completions(values, weights, components, _COMPLETIONS, rng)
    drawn.values[:, constant] = model.mu[constant]
    return _Weighted(drawn.values[: len(values)], weights), _Weighted(drawn.values, drawn.weights)


def _given(bandwidth: Any, width: int) -> tuple[Floats, Floats | None]:
    """The kernel's sds and correlation, from sds or a covariance matrix."""
    given = finite_array("bandwidth", bandwidth)
    if given.ndim == 2:
        covariance = checked_covariance(bandwidth, width, "bandwidth")
        if not covariance.full_rank:
            raise EllipsaError("bandwidth is a singular matrix. Give a positive definite one.")
        correlation = standardised(covariance.dense())
        return np.sqrt(covariance.variances()), correlation if np.tril(correlation, -1).any() else None
    if given.shape not in ((), (1,), (width,)) or not (given > 0).all():
        raise EllipsaError(f"bandwidth is {given}; give one positive sd, or one for each of the {width} columns.")
    return np.full(width, given), None


def _by_rule(
    rule: str, rows: _Weighted, schema: Schema, may_tilt: bool, rng: np.random.Generator
) -> tuple[Floats, Floats | None, int | None]:
    """The kernel's sds and correlation, and the size of the sample that they were chosen on, if any."""
    rows, (size, width) = _as_counts(rows), rows.values.shape
    if rule in ("scott", "silverman"):
        spread = _spread(rows, schema, may_tilt, shrink=False)
        return spread.sds * getattr(bandwidths, rule)(rows.total, spread.dimension), spread.correlation, None

    by_column = rule == "sj" or (rule == "auto" and width == 1)
    most = {"sj": size, "cv": _CV_ROWS, "auto": _AUTO_SJ_ROWS if by_column else _AUTO_CV_ROWS}[rule]
    sample = rows.taken(choose_rows(size, most if by_column else 8 * most, rng))
    sampled = len(sample.values) < size
    if not by_column:
        firsts, merged = distinct_rows(*sample)
        sample = _Weighted(sample.values[firsts], merged)
        sample = _without_gross_errors(sample) if rule == "auto" else sample
    # These rules find their own scale, so the sample's spread will do, and spares a pass over a long table.
    typical = _as_counts(sample) if np.ptp(sample.values, axis=0).all() else rows
    spread = _spread(typical, schema, may_tilt and not by_column, shrink=True)
    if not by_column and len(sample.values) > most:
        sample, sampled = sample.taken(choose_rows(len(sample.values), most, rng)), True

    sample, sds, varying = _as_counts(sample), spread.sds, spread.sds > 0
    white = (sample.values - spread.centre)[:, varying] / sds[varying]
    counts = np.ones(len(white)) if sample.weights is None else sample.weights
    # From the sample to the table, bandwidths shrink at Scott's rate.
    wanted = bandwidths.scott(rows.total, spread.dimension)
    if by_column:
        shrink = wanted / bandwidths.scott(sample.total, 1)
        sds[varying] *= [bandwidths.sheather_jones(column, counts, shrink) for column in white.T]
    else:
        if spread.correlation is not None:
            white = covariance_of(spread.correlation[np.ix_(varying, varying)]).whiten(white)
        sds *= bandwidths.leave_one_out(white, counts) * wanted / bandwidths.scott(sample.total, spread.dimension)
    return sds, spread.correlation, len(white) if sampled else None


def _without_gross_errors(rows: _Weighted) -> _Weighted:
    """Leave out a few rows that are so far from the rest that a kernel wide enough to reach them would show nothing."""
    columns = np.sort(rows.values.T)
    lower, upper = columns[:, [len(rows.values) // 10, -1 - len(rows.values) // 10]].T
    reach = np.where(upper > lower, _GROSS_RANGES * (upper - lower), np.inf)
    far = ((rows.values < lower - reach) | (rows.values > upper + reach)).any(axis=1)
    return rows.taken(~far) if 0 < far.sum() <= max(1, _MOST_GROSS_SHARE * len(far)) else rows


def _as_counts(rows: _Weighted) -> _Weighted:
    """Weights that are shares rather than counts are worth as many rows as their evenness allows."""
    if rows.weights is None:
        return rows
    relative = rows.weights / rows.weights.max()
    return _Weighted(rows.values, relative * max(rows.weights.max(), relative.sum() / (relative @ relative)))


def _spread(rows: _Weighted, schema: Schema, may_tilt: bool, shrink: bool) -> _Spread:
    """The shape of the rows, for a kernel to follow. A singular correlation is always shrunk."""
    tilted = may_tilt and 1 < len(schema.columns) < min(rows.total, MAX_COLUMNS)
    moments = moments_of(ArrayRows(rows.values, schema, rows.weights), diagonal=not tilted)
    if moments.count <= 1 or not moments.scatter.any():
        raise EllipsaError("The rows are all the same, so no rule can choose a bandwidth. Give it as a number.")
    covariance = moments.cov(unbiased=True)
    if not tilted:
        return _Spread(moments.mu, np.sqrt(covariance), None)
    sds, correlation = np.sqrt(covariance.diagonal()), standardised(covariance)
    np.fill_diagonal(correlation, 1)
    if shrink or not covariance_of(correlation).full_rank:
        varying = np.ix_(sds > 0, sds > 0)
        correlation[varying] = shrunk(correlation[varying], moments.count - 1)
    return _Spread(moments.mu, sds, correlation)
