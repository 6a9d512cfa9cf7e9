"""Mixtures of several sizes, fitted side by side by EM under a weak prior."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.distributions.stack import MixtureStack, joined, single
from ellipsa.em import steps as em
from ellipsa.em.starts import Seeder
from ellipsa.kernels.interface import Expectation
from ellipsa.linalg.shrinkage import shrinkage_amount
from ellipsa.table_model.mixture.encoding import Encoded
from ellipsa.table_model.mixture.levels import Levels

# On the standardised scale. It keeps duplicated columns invertible, and any real difference between them glaring.
_RIDGE = 1e-7
# Seeds only place the components roughly. In spreads, the range keeps far rows from taking them all.
_SEEDED_ROWS, _SEEDED_RANGE = 2048, 10
# In spreads: far past any population, and still near enough to leave a covariance its digits.
_FAR = 30
# The prior needs the correlations only roughly.
_STEPS_WITH_GAPS = 8
# In spreads. No normal cell reaches the first, and the others serve tables whose tails are heavy.
_GROSS_LIMITS = (6, 12, 50, 1000)
# Where more of a column's cells are far, they are a group, and not gross errors.
_GROSS_SHARE = 0.03


class Prior(NamedTuple):
    floor: Floats
    """(p, p): added to each covariance, so that none collapses onto rounded or repeated values."""
    shrinkage: float
    """The share taken off each correlation."""
    levels: Levels
    rows_per_column: Floats | float = 0.2
    """With one row more, the weight in each component's covariance of the one pooled within components."""

    def for_numbers(self) -> "Prior":
        return self._replace(levels=Levels(np.zeros(1, np.int64), np.empty(0)))


def make_prior(rows: Encoded, weights: Floats, resolutions: Floats, level_starts: Integers) -> Prior:
    ridge = _RIDGE * np.eye(len(resolutions))
    pooled = single(np.eye(len(resolutions)))
    # Far cells would decide the correlations by themselves.
    tamed = np.where(np.abs(rows.numbers) > _FAR, np.nan, rows.numbers)

    def update(stack: MixtureStack, found: Expectation) -> MixtureStack:
        return em.maximise(stack, found.sums, prior_squares=ridge * weights.sum())

    pooled = em.iterate(pooled, tamed, weights, None, update, _STEPS_WITH_GAPS if np.isnan(tamed).any() else 1)
    covariance = pooled.covariances[0]
    # Rounding errors are taken to be as correlated as the columns, so that a copy of a column stays a copy.
    rounding_sds = resolutions / np.sqrt(12 * covariance.diagonal())
    floor = covariance * np.outer(rounding_sds, rounding_sds) + ridge
    shrinkage = shrinkage_amount(covariance, weights.sum() - 1)
    return Prior(floor, shrinkage * (shrinkage > 10 * _RIDGE), Levels.of(rows.levels, weights, level_starts))


def start(rows: Encoded, weights: Floats, sizes: Integers, prior: Prior, rng: np.random.Generator) -> MixtureStack:
    """A mixture of each size, in the rising order given, seeded on the numbers and the commoner levels."""
    chosen = np.flatnonzero(weights)
    chosen = chosen[thinned(len(chosen), _SEEDED_ROWS)]
    numbers, levels = rows.take(chosen)
    width = numbers.shape[1]
    values = np.hstack([numbers.clip(-_SEEDED_RANGE, _SEEDED_RANGE), prior.levels.indicators(levels)])
    values[:, np.isnan(values).all(axis=0)] = 0
    seeder = Seeder(values, weights[chosen])
    stack = joined([seeder.starts(k, n, rng, True) for k, n in zip(*np.unique(sizes, return_counts=True), strict=True)])
    variances = stack.covariances[:, :width]
    variances = (variances + stack.totals(variances * stack.weights[:, None])) / 2
    return stack._replace(
        means=stack.means[:, :width].copy(),
        covariances=variances[:, :, None] * np.eye(width) + prior.floor,
        level_shares=prior.levels.start(stack.means[:, width:]),
    )


def _maximised(prior: Prior, stack: MixtureStack, found: Expectation) -> MixtureStack:
    counts, means, squares = em.scatter(found.sums, stack.means)
    width, firsts = means.shape[1], stack.bounds[:-1]
    squares *= 1 - prior.shrinkage * (1 - np.eye(width))
    totals, strength = np.add.reduceat(counts, firsts), np.ones(len(stack)) + prior.rows_per_column * width
    freedom = np.maximum(totals - np.diff(stack.bounds), totals / 2)
    squares += (np.add.reduceat(squares, firsts) * (strength / freedom)[:, None, None])[stack.owners]
    squares /= (np.maximum(counts - 1, counts / 2) + strength[stack.owners])[:, None, None]
    squares += prior.floor
    shares = None if stack.level_shares is None else prior.levels.shares(found.level_counts, stack)
    return stack._replace(weights=counts / totals[stack.owners], means=means, covariances=squares, level_shares=shares)


def refined(stack: MixtureStack, rows: Encoded, weights: Floats, prior: Prior, n_steps: int) -> MixtureStack:
    """After some steps of EM."""
    return em.iterate(stack, rows.numbers, weights, rows.levels, partial(_maximised, prior), n_steps)


def pruned(stack: MixtureStack, least_weight: float) -> MixtureStack:
    """Without the components lighter than this, but with each mixture's heaviest."""
    heaviest = np.maximum.reduceat(stack.weights, stack.bounds[:-1])[stack.owners]
    kept = (stack.weights >= least_weight) | (stack.weights == heaviest)
    return stack if kept.all() else stack.keeping(kept)


def pooled_covariance(stack: MixtureStack) -> Floats:
    """(p, p): within components, averaged over the mixtures."""
    return np.tensordot(stack.weights, stack.covariances, 1) / len(stack)


def gross_rows(numbers: Floats, weights: Floats, most: float) -> Booleans:
    """Rows with one of a column's few cells that lie many spreads out, as long as they weigh at most `most` in all."""
    sizes = np.abs(numbers)
    for limit in _GROSS_LIMITS:
        far = sizes > limit
        gross = far @ (weights @ far <= max(2, _GROSS_SHARE * weights.sum()))
        if weights @ gross <= most:
            return gross
    return np.zeros(len(numbers), bool)


def thinned(n_rows: int, most: int) -> slice:
    """Every so many rows, so that at most `most` are left."""
    return slice(None, None, max(1, -(-n_rows // most)))
