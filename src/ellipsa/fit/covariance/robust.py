"""The reweighted minimum covariance determinant (MCD), which up to half of the rows cannot lead astray."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import special

from ellipsa.arrays import Booleans, Floats
from ellipsa.distributions.moments import moments_of_values, require_rows
from ellipsa.distributions.multivariate_normal import MultivariateNormal
from ellipsa.fit.covariance.incomplete import observed_cells, weighed_rows
from ellipsa.fit.covariance.minimum_determinant import robust_scales, tightest_subset
from ellipsa.linalg.covariance import reciprocal
from ellipsa.progress import Reporter
from ellipsa.tables.distinct import distinct_rows
from ellipsa.tables.memory import ArrayRows
from ellipsa.tables.rows import Rows
from ellipsa.tables.schema import Schema

Fit: TypeAlias = Callable[[Rows], MultivariateNormal]

# Reweighting keeps the rows inside the ellipsoid of this level.
_LEVEL = 0.975
_FEWEST_ROWS_PER_COLUMN = 2
_FEWEST_COMPLETE_ROWS_PER_COLUMN = 10
_TRIMMING_STEPS = 6
# In robust sds of the log of a row's distance, how far out a row of a wide table is left out.
_WIDE_CUT = 3.5

# The constants of `small_sample_factor`, by whether the estimate is reweighted.
_NARROW_BIAS = {
    False: ((0.262024211897096, 0.604756680630497), (0.673292623522027, 0.691365864961895)),
    True: ((1.11098143415027, 1.5182890270453), (3.11101712909049, 1.91401056721863)),
}
_WIDE_BIAS = {
    False: ((1.42764571687802, 1.26263336932151), (1.06141115981725, 1.28907991440387)),
    True: ((1.02842572724793, 1.67659883081926), (0.26800273450853, 1.35968562893582)),
}
# The fitted curves pass 1 on the very smallest tables.
_LARGEST_BIAS = 0.6


class Inliers(NamedTuple):
    """The rows to fit, and the factor that undoes what leaving out the tails does to a Gaussian's covariance."""

    rows: Rows
    n_rows: float
    """Outliers included."""
    factor: float
    notes: tuple[str, ...]
    few: bool = False
    """Whether there are too few rows for a determinant, so that their covariance needs shrinking."""


def inliers(rows: Rows, fit: Fit, rng: np.random.Generator, report: Reporter) -> Inliers:
    """Needs the rows. `fit` gives a Gaussian of full rank for rows that have missing cells."""
    block = rows.collect()
    values, weights = weighed_rows(block)
    require_rows(weights.sum())
    if not block.complete:
        observed_cells(rows)  # refuses a column with no cell
        used = ~np.isnan(values).all(axis=1)
        values, weights = values[used], weights[used]
    firsts, weights = distinct_rows(values, weights)  # so that a weight of 2 and a repeated row search alike
    table = _Table(values if len(firsts) == len(values) else values[firsts], weights, rows.schema)
    if table.n_rows < _FEWEST_ROWS_PER_COLUMN * table.width + 1:
        return _wide_inliers(table)

    complete = block.complete or not np.isnan(table.values).any()
    raw = _raw_complete(table, rng, report) if complete else _raw_incomplete(table, fit, rng, report)
    ratios = _distance_ratios(raw, table.values, _LEVEL)
    inside = ratios <= 1
    notes = [f"{table.weights[~inside].sum():g} of {table.n_rows:g} rows were left out as outliers."]
    if not raw.covariance.full_rank and np.isinf(ratios).any():
        notes.append(f"Most rows fit a flat of {raw.rank} dimensions exactly; any row off it is infinitely far.")
    factor = consistency_factor(_LEVEL, raw.rank) * small_sample_factor(table.n_rows, raw.rank, reweighted=True)
    return Inliers(table.keeping(inside), table.n_rows, factor, tuple(notes))


def consistency_factor(share: float, width: int) -> float:
    """A Gaussian's covariance over that of its innermost `share`."""
    if not width or share >= 1:
        return 1.0
    return share / special.gammainc(width / 2 + 1, special.gammaincinv(width / 2, share))


def small_sample_factor(count: float, width: int, reweighted: bool) -> float:
    """The correction of Pison, Van Aelst and Willems (2002), who fitted the bias 1 - exp(a) / n**b to simulations."""
    if not width:
        return 1.0
    if width <= 2:
        a, b = _NARROW_BIAS[reweighted][width - 1]
        bias = math.exp(a) / count**b
    else:
        # The bias is tabulated at n = 2 d**2 and n = 3 d**2, and follows a power of n.
        at_two, at_three = (scale / width**power for scale, power in _WIDE_BIAS[reweighted])
        bias = at_two * (count / (2 * width**2)) ** (math.log(at_three / at_two) / math.log(1.5))
    return 1 / (1 - min(bias, _LARGEST_BIAS))


class _Table(NamedTuple):
    values: Floats
    weights: Floats
    schema: Schema

    @property
    def n_rows(self) -> float:
        return float(self.weights.sum())

    @property
    def width(self) -> int:
        return self.values.shape[1]

    @property
    def half(self) -> float:
        """h = floor((n + d + 1) / 2), the subset size that withstands the most outliers."""
        return (self.n_rows + self.width + 1) // 2

    def keeping(self, kept: Booleans) -> Rows:
        return ArrayRows(self.values, self.schema, self.weights * kept)


def _raw_complete(table: _Table, rng: np.random.Generator, report: Reporter) -> MultivariateNormal:
    subset = tightest_subset(table.values, table.weights, table.half, rng, report)
    moments = moments_of_values(table.values, subset, table.schema)
    tightest = MultivariateNormal.trusted(moments.mu, moments.cov(unbiased=True), table.schema)
    # In an exact fit, the subset is the innermost part only of the rows on the flat.
    count = table.n_rows
    if not tightest.covariance.full_rank:
        count = table.weights @ np.isfinite(tightest.mahalanobis(table.values))
    factor = consistency_factor(table.half / count, tightest.rank) * small_sample_factor(count, tightest.rank, False)
    return MultivariateNormal.trusted(moments.mu, tightest.cov() * factor, table.schema)


def _raw_incomplete(table: _Table, fit: Fit, rng: np.random.Generator, report: Reporter) -> MultivariateNormal:
    """Concentration steps by EM, on rows ranked by their tail probability over the cells that they have."""
    complete = ~np.isnan(table.values).any(axis=1)
    if table.weights @ complete >= _FEWEST_COMPLETE_ROWS_PER_COLUMN * table.width:
        raw = _raw_complete(_Table(table.values[complete], table.weights[complete], table.schema), rng, report)
    else:
        centre, spread = robust_scales(table.values, table.weights)
        raw = MultivariateNormal.trusted(centre, spread**2, table.schema)
    share = table.half / table.n_rows
    for _ in range(_TRIMMING_STEPS):
        ratios = _distance_ratios(raw, table.values, share)
        trimmed = fit(table.keeping(ratios <= _quantile(ratios, table.weights, share)))
        factor = _quantile(_distance_ratios(trimmed, table.values, share), table.weights, share)
        raw = MultivariateNormal.trusted(trimmed.mu, trimmed.cov() * (factor if factor < np.inf else 1), table.schema)
    return raw


def _distance_ratios(gaussian: MultivariateNormal, values: Floats, share: float) -> Floats:
    """Squared distances over their `share` quantile for as many cells, which makes unlike rows comparable."""
    freedom = np.arange(gaussian.dim + 1).clip(1, max(gaussian.rank, 1))
    quantiles = 2 * special.gammaincinv(freedom / 2, share)
    return gaussian.mahalanobis(values, squared=True) / quantiles[(~np.isnan(values)).sum(axis=1)]


def _quantile(values: Floats, weights: Floats, share: float) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


def _wide_inliers(table: _Table) -> Inliers:
    """Any half of so few rows lies on a flat, so they are judged by their distance from the medians instead."""
    centre, spread = robust_scales(table.values, table.weights)
    with np.errstate(over="ignore"):
        deviations = np.abs(table.values - centre) * reciprocal(spread)
        sizes = np.log1p(np.nanmean(deviations**2, axis=1, keepdims=True))
    middle, scale = robust_scales(np.minimum(sizes, 1e3), table.weights)
    inside = sizes[:, 0] <= middle + _WIDE_CUT * scale
    note = (
        f"There are too few rows for the MCD, so {table.weights[~inside].sum():g} of {table.n_rows:g} rows were left "
        "out for their distance from the medians."
    )
    return Inliers(table.keeping(inside), table.n_rows, 1.0, (note,), few=True)
