"""Kernel density estimates."""

from typing import Any, NamedTuple

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Seed, TableLike
from ellipsa.distributions import parameters
from ellipsa.distributions.gaussian_set import GaussianSet
from ellipsa.distributions.kernel_density import KernelDensity
from ellipsa.distributions.kernel_shapes import SHAPES
from ellipsa.distributions.moments import moments_of
from ellipsa.distributions.multivariate_normal import MultivariateNormal
from ellipsa.errors import EllipsaError, require_choice
from ellipsa.fit import bandwidths
from ellipsa.fit.completions import completions
from ellipsa.fit.gaussians import gaussian
from ellipsa.kernels.threads import for_each_span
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


class _Weighted(NamedTuple):
    values: Floats
    weights: Floats | None

    def taken(self, rows: Any) -> "_Weighted":
        return _Weighted(self.values[rows], None if self.weights is None else self.weights[rows])


def kde(
    X: TableLike,
    bandwidth: Any = "auto",
    kernel: str = "gaussian",
    *,
    weights: Any = None,
    rng: Seed = 0,
    progress: Progress = None,
) -> KernelDensity:
    """A kernel density estimate: the average of one kernel on each row. This fit needs the rows, and keeps them.

    A row with missing cells is spread over draws of those cells given its others.

    Args:
        bandwidth: The kernel's sd in the data's units, one for all columns or one for each; its covariance matrix;
            or a rule. "scott" and "silverman" scale the data's covariance, as SciPy does. "sj" is Sheather and
            Jones's rule for each column. "cv" maximises the leave-one-out likelihood. "auto" is "sj" for one column
            and "cv" for several, on a bounded sample.
        kernel: "gaussian", "box" (the Parzen window) or "epanechnikov".
        rng: Picks the sample for a rule, and the draws of missing cells.
    """
    require_choice("kernel", kernel, SHAPES)
    if isinstance(bandwidth, str):
        require_choice("bandwidth", bandwidth, _RULES)
    with reporting(progress) as report:
        rows = open_rows(X, weights=weights, report=report)
        schema, block = rows.schema, rows.collect()
        observed = points = _informative(block)
        notes = rows.notes
        if not block.complete and np.isnan(points.values).any():
            observed, points = _completed(observed, schema, parameters.generator(rng))
            notes += ("Rows with missing cells are spread over draws of those cells from a Gaussian fit.",)

        if isinstance(bandwidth, str):
            report("Choosing the bandwidth", 0, None)
            sds, correlation, sampled = _by_rule(bandwidth, observed, schema, kernel == "gaussian", rng)
            notes += (f"The bandwidth was chosen on a sample of {sampled:,} rows.",) if sampled else ()
        else:
            sds, correlation = _given(bandwidth, len(schema.columns))
    count = len(observed.values) if observed.weights is None else observed.weights.sum()
    info = FitInfo(n_rows=float(count), notes=notes)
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
    for_each_span(lambda span: np.copyto(copy[span], rows.values[span]), len(copy), 1 + 2**19 // copy.shape[1])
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
    rule: str, rows: _Weighted, schema: Schema, may_tilt: bool, rng: Seed
) -> tuple[Floats, Floats | None, int | None]:
    """The kernel's sds and correlation, and the size of the sample that they were chosen on, if any."""
    values, weights = rows
    if weights is not None:
        # Weights that are shares rather than counts are worth as many rows as their evenness allows.
        relative = weights / weights.max()
        weights = relative * max(weights.max(), relative.sum() / (relative @ relative))
    size, width = values.shape
    tilted = may_tilt and rule != "sj" and 1 < width <= MAX_COLUMNS
    count, generator = size if weights is None else float(weights.sum()), parameters.generator(rng)
    if rule == "auto" and width == 1 and size > _AUTO_SJ_ROWS:
        # The sample is all that this rule looks at, so a pass for the moments is spared.
        sample = _Weighted(values, weights).taken(choose_rows(size, _AUTO_SJ_ROWS, generator))
        if np.ptp(sample.values) > 0:
            values, weights = sample
    moments = moments_of(ArrayRows(values, schema, weights), diagonal=not tilted)
    if moments.count <= 1 or not moments.scatter.any():
        raise EllipsaError("The rows are all the same, so no rule can choose a bandwidth. Give it as a number.")
    covariance = moments.cov(unbiased=True)
    sds = np.sqrt(covariance.diagonal() if tilted else covariance)
    varying = sds > 0
    dimension = int(varying.sum())
    correlation = None
    if tilted:
        correlation = standardised(covariance)
        np.fill_diagonal(correlation, 1)
        if rule in ("auto", "cv") or not covariance_of(correlation).full_rank:
            inner = np.ix_(varying, varying)
            correlation[inner] = shrunk(correlation[inner], count - 1)
    if rule in ("scott", "silverman"):
        return sds * getattr(bandwidths, rule)(count, dimension), correlation, None

    by_column = rule == "sj" or (rule == "auto" and dimension == 1)
    most = {"sj": size, "cv": _CV_ROWS, "auto": _AUTO_SJ_ROWS if by_column else _AUTO_CV_ROWS}[rule]
    sample = _Weighted(values, weights).taken(choose_rows(len(values), most if by_column else 8 * most, generator))
    sampled = len(sample.values) < size
    if not by_column:
        firsts, merged = distinct_rows(*sample)
        sample = _Weighted(sample.values[firsts], merged).taken(choose_rows(len(firsts), most, generator))
        sampled |= len(firsts) > most
    white = (sample.values - moments.mu)[:, varying] / sds[varying]
    counts = np.ones(len(white)) if sample.weights is None else sample.weights
    counts = counts * max(1, min(count, 2) / counts.sum())
    if by_column:
        factors = np.array([bandwidths.sheather_jones(column, counts) for column in white.T])
        sds[varying] *= factors / bandwidths.scott(counts.sum(), 1)
    else:
        if correlation is not None:
            white = covariance_of(correlation[np.ix_(varying, varying)]).whiten(white)
        sds *= bandwidths.leave_one_out(white, counts) / bandwidths.scott(counts.sum(), dimension)
    # Bandwidths shrink with the number of rows at Scott's rate, from the sample to the table.
    return sds * bandwidths.scott(count, dimension), correlation, len(white) if sampled else None
