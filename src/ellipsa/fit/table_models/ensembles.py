"""Mixtures of several sizes, fitted side by side by EM under a weak prior."""

from typing import NamedTuple

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Integers
from ellipsa.distributions.stack import MixtureStack, joined
from ellipsa.fit import em
from ellipsa.fit.starts import Seeder
from ellipsa.linalg.shrinkage import shrinkage_amount
from ellipsa.models.table.encoding import Encoded, Encoding

# On the standardised scale. It keeps duplicated columns invertible, and any real difference between them glaring.
RIDGE = 1e-7
_SEEDED_ROWS = 2048
_SEEDED_LEVELS = 8
# The weight of the priors, in rows.
_PRIOR_ROWS = 2
_PRIOR_ROWS_PER_COLUMN = 0.2
_PRIOR_ROWS_PER_LEVEL = 0.25


class Prior(NamedTuple):
    floor: Floats
    """(p, p): added to each covariance, so that none collapses onto rounded or repeated values."""
    shrinkage: float
    """The share taken off each pooled correlation."""
    level_rows: Floats
    """(L,): rows of each level that every component is given."""
    level_starts: Integers


def make_prior(rows: Encoded, weights: Floats, resolutions: Floats, encoding: Encoding) -> Prior:
    width, level_starts = len(resolutions), encoding.level_starts
    sizes = np.diff(level_starts)
    counts = level_counts(rows.levels, weights, level_starts[-1]) + 0.5
    level_rows = np.repeat(_PRIOR_ROWS_PER_LEVEL * sizes, sizes) * _shares(counts, level_starts)
    ridge = RIDGE * np.eye(width)
    prior = Prior(ridge, 0.0, level_rows, level_starts)

    pooled = MixtureStack(np.arange(2), np.ones(1), np.zeros((1, width)), np.eye(width)[None])
    # Far cells would decide the correlations by themselves.
    tamed = Encoded(np.where(np.abs(rows.numbers) > 30, np.nan, rows.numbers), rows.levels[:, :0])
    for _ in range(8 if np.isnan(tamed.numbers).any() else 1):
        sums = kernels.on(weights).expectation(tamed.numbers, weights, pooled.components)[0].sums
        pooled = em.maximise(pooled, sums, prior_squares=ridge * weights.sum())
    covariance = pooled.covariances[0]
    # Rounding errors are taken to be as correlated as the columns, so that a copy of a column stays a copy.
    rounding_sds = resolutions / np.sqrt(12 * covariance.diagonal())
    floor = covariance * np.outer(rounding_sds, rounding_sds) + ridge
    return prior._replace(floor=floor, shrinkage=shrinkage_amount(covariance, weights.sum() - 1))


def level_counts(levels: Integers, weights: Floats, n_levels: int) -> Floats:
    return np.bincount(levels.ravel() + 1, np.repeat(weights, levels.shape[1]), n_levels + 1)[1:]


def start(rows: Encoded, weights: Floats, sizes: Integers, prior: Prior, rng: np.random.Generator) -> MixtureStack:
    """A mixture of each size, in the rising order given, seeded on the numbers and the commoner levels."""
    chosen = np.flatnonzero(weights)
    chosen = chosen[:: -(-len(chosen) // _SEEDED_ROWS)]
    numbers, levels = rows.take(chosen)
    width, starts = numbers.shape[1], prior.level_starts
    seeded = [
        (feature, first + level)
        for feature, (first, stop) in enumerate(zip(starts, starts[1:], strict=False))
        for level in np.argsort(-prior.level_rows[first:stop], kind="stable")[: min(_SEEDED_LEVELS, stop - first - 1)]
    ]
    features, seeded_levels = np.array(seeded, np.int64).reshape(-1, 2).T
    indicators = np.where(levels[:, features] < 0, np.nan, levels[:, features] == seeded_levels)
    values = np.hstack([numbers.clip(-10, 10), indicators])
    values[:, np.isnan(values).all(axis=0)] = 0
    seeder = Seeder(values, weights[chosen])
    stack = joined([seeder.starts(k, n, rng, True) for k, n in zip(*np.unique(sizes, return_counts=True), strict=True)])

    shares = None
    if len(prior.level_rows):
        pooled = _shares(prior.level_rows, starts)[:, None]
        shares = np.zeros((len(pooled), len(stack.weights)))
        shares[seeded_levels] = stack.means[:, width:].T.clip(0, 1)
        rest = np.where(np.isin(np.arange(len(pooled)), seeded_levels)[:, None], 0, pooled)
        shares += (1 - _totals(shares, starts)).clip(0) * _shares(rest, starts)
        shares = 0.8 * shares + 0.2 * pooled
    variances = stack.covariances[:, :width]
    variances = (variances + stack.totals(variances * stack.weights[:, None])) / 2
    covariances = variances[:, :, None] * np.eye(width) + prior.floor
    return stack._replace(means=stack.means[:, :width].copy(), covariances=covariances, level_shares=shares)


def step(stack: MixtureStack, rows: Encoded, weights: Floats, prior: Prior) -> tuple[MixtureStack, Floats]:
    """One EM step, and each row's log-density (n, g) under the mixtures before it.

    Each covariance is drawn towards the one pooled within its mixture's components.
    """
    found, log_densities = kernels.on(weights).expectation(rows.numbers, weights, stack.components, rows.levels)
    counts, means, squares = em.scatter(found.sums, stack.means)
    width, firsts = means.shape[1], stack.bounds[:-1]
    totals = np.add.reduceat(counts, firsts)
    pooled = np.add.reduceat(squares, firsts) / np.maximum(totals - np.diff(stack.bounds), totals / 2)[:, None, None]
    pooled *= 1 - prior.shrinkage * (1 - np.eye(width))
    strength = _PRIOR_ROWS + _PRIOR_ROWS_PER_COLUMN * width
    squares *= 1 - prior.shrinkage * (1 - np.eye(width))
    squares += (strength * pooled)[stack.owners]
    squares /= (np.maximum(counts - 1, counts / 2) + strength)[:, None, None]
    squares += prior.floor
    shares = stack.level_shares
    if shares is not None:
        shares = _shares(found.level_counts + prior.level_rows[:, None], prior.level_starts)
    weights = counts / totals[stack.owners]
    return stack._replace(weights=weights, means=means, covariances=squares, level_shares=shares), log_densities


def pruned(stack: MixtureStack, n_rows: float) -> MixtureStack:
    """Without the components that hold too few rows to mean anything."""
    heaviest = np.maximum.reduceat(stack.weights, stack.bounds[:-1])[stack.owners]
    kept = (stack.weights * n_rows >= 1.5) | (stack.weights == heaviest)
    return stack if kept.all() else stack.keeping(kept)


def _totals(per_level: Floats, starts: Integers) -> Floats:
    return np.repeat(np.add.reduceat(per_level, starts[:-1]), np.diff(starts), axis=0) if len(per_level) else per_level


def _shares(counts: Floats, starts: Integers) -> Floats:
    return counts / _totals(counts, starts)
