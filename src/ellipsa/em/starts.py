"""Starts for EM that ignore units: k-means++ on standardised rows, which may have missing cells."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Integers
from ellipsa.distributions.stack import MixtureStack
from ellipsa.em.steps import scatter
from ellipsa.kernels.interface import Components
from ellipsa.linalg.shrinkage import ridged

# Each component starts as if it had this many more rows, spread like the table's, so that none starts out flat.
_PRIOR_ROWS = 0.01
# Whitening for starts stretches no direction more than a hundredfold, which leaves exact relations flat.
_RIDGE = 1e-4
_REFILLS = 4
# The ratio of the greatest variance to the least, as for two columns correlated at 0.8.
_ELONGATED = 9


class Seeder:
    """Draws starts from rows in memory.

    Args:
        values: (n, d), in which every column has an observed cell.
        weights: (n,) positive frequency weights.
        scales: (d,) what counts as one unit of each column, by default its sd.
    """

    def __init__(self, values: Floats, weights: Floats | None = None, scales: Floats | None = None) -> None:
        self.weights = np.ones(len(values)) if weights is None else weights
        observed = ~np.isnan(values)
        totals = self.weights @ observed
        self.centre = self.weights @ np.where(observed, values, 0) / totals
        deviations = np.where(observed, values - self.centre, 0)
        sds = np.sqrt(self.weights / self.weights.sum() @ np.square(deviations) * (self.weights.sum() / totals))
        self.scales = np.where(sds > 0, sds, 1) if scales is None else scales
        self.rows = deviations / self.scales
        self._observed = observed
        # With these, one product gives squared distances over each row's observed cells.
        self._terms = np.vstack([-2 * self.rows.T, observed.T, np.square(self.rows).sum(axis=1)])

    def starts(self, k: int, n_starts: int, rng: np.random.Generator, diagonal: bool = False) -> MixtureStack:
        """`n_starts` mixtures of `k` components, in the data's units. A missing cell counts as its column's mean."""
        centres = self._seeds(k, n_starts, rng)
        members = self._members(centres)
        # Half of the starts move towards k-means, which is safer with many columns. The rest stay varied.
        polished = slice(0, (n_starts + 1) // 2 if k > 1 else 0)
        for _ in range(min(8, self.rows.shape[1] // 2) if k > 1 else 0):
            counts = members[polished] @ self._observed
            np.divide(members[polished] @ self.rows, counts, out=centres[polished], where=counts > 0)
            members[polished] = self._members(centres[polished])

        centres = centres.reshape(n_starts * k, -1)
        sums = kernels.on(self.rows).weighted_sums(self.rows, members.reshape(len(centres), -1), centres, diagonal)
        counts, means, squares = scatter(sums, centres)
        prior_rows = _PRIOR_ROWS * min(1, self.weights.mean())
        counts = counts + prior_rows
        identity = np.ones(len(self.scales)) if diagonal else np.eye(len(self.scales))
        shares, covariances = (
            counts / (self.weights.sum() + k * prior_rows),
            ((squares + prior_rows * identity).T / counts).T,
        )
        return self.unstandardised(MixtureStack(np.arange(n_starts + 1) * k, shares, means, covariances))

    @cached_property
    def elongated(self) -> bool:
        """Whether whitening would change the rows' shape enough to give other starts."""
        variances = np.linalg.eigvalsh(self.rows.T * self.weights @ self.rows)
        return bool(variances[-1] > _ELONGATED * variances[0])

    def whitened_starts(self, k: int, n_starts: int, rng: np.random.Generator) -> MixtureStack:
        """Full `starts` from whitened rows, which find groups that hide behind a factor common to the columns."""
        seeder, factor = self._whitened
        stack = seeder.starts(k, n_starts, rng)
        coloured = stack._replace(means=stack.means @ factor.T, covariances=factor @ stack.covariances @ factor.T)
        return self.unstandardised(coloured)

    @cached_property
    def _whitened(self) -> tuple["Seeder", Floats]:
        """A seeder of the whitened rows, and the factor that takes them back to `rows`."""
        rows, width = self.rows, len(self.scales)
        # A gap at its column's mean would lie far off the common factor, so it moves to its mean given its row.
        for refills_left in reversed(range(1 if self._observed.all() else 1 + _REFILLS)):
            squares = rows.T * (self.weights / self.weights.sum()) @ rows
            lower: Any = np.linalg.cholesky(ridged(squares, _RIDGE))
            whitener = np.linalg.inv(lower)
            if refills_left:
                gaussian = Components(np.zeros(1), np.zeros((1, width)), whitener[None])
                rows = np.where(self._observed, self.rows, np.nan)
                rows[~self._observed] = kernels.on(rows).missing_cells(rows, gaussian)[0][:, 0]
        return Seeder(rows @ whitener.T, self.weights, np.ones(width)), lower

    def unstandardised(self, stack: MixtureStack) -> MixtureStack:
        """Mixtures of the standardised `rows`, in the data's units."""
        units = self.scales**2 if stack.covariances.ndim == 2 else np.outer(self.scales, self.scales)
        return stack._replace(means=self.centre + stack.means * self.scales, covariances=stack.covariances * units)

    def _seeds(self, k: int, n_starts: int, rng: np.random.Generator) -> Floats:
        """(n_starts, k, d): each seed is the best of a few rows drawn in proportion to their squared distance."""
        n_candidates, each = 1 + int(math.log2(k)), np.arange(n_starts)
        seeds = np.empty((n_starts, k, self.rows.shape[1]))
        seeds[:, 0] = self.rows[_draw(self.weights[None], rng.random((1, n_starts)))[0]]
        nearest = self._distances(seeds[:, 0])
        for index in range(1, k):
            candidates = self.rows[_draw(nearest.clip(0) * self.weights, rng.random((n_starts, n_candidates)))]
            distances = self._distances(candidates)
            np.minimum(distances, nearest[:, None], out=distances)
            # Either of two lone neighbours leaves the same total, and the first wins whatever the rounding.
            totals = distances @ self.weights
            best = (totals <= totals.min(axis=1, keepdims=True) + 1e-5 * self.weights.min()).argmax(axis=1)
            seeds[:, index], nearest = candidates[each, best], distances[each, best]
        return seeds

    def _distances(self, centres: Floats) -> Floats:
        """(..., n) from centres (..., d)."""
        flat = centres.reshape(-1, centres.shape[-1])
        factors = np.concatenate([flat, flat * flat, np.ones((len(flat), 1))], axis=1)
        return (factors @ self._terms).reshape(*centres.shape[:-1], -1)

    def _members(self, centres: Floats) -> Floats:
        """(g, k, n): each row's weight at its nearest centre, shared evenly among centres that tie."""
        distances = self._distances(centres)
        # Rounded values tie often, and rounding errors, which change with units, must not decide for them.
        nearest = distances <= distances.min(axis=1, keepdims=True) + 1e-5
        return nearest * (self.weights / nearest.sum(axis=1, keepdims=True))


def _draw(masses: Floats, uniforms: Floats) -> Integers:
    """Positions along each row of `masses`, by its inverse CDF, so that a weight of 2 acts as a repeated row."""
    cumulative = masses.cumsum(axis=1)
    drawn = [row.searchsorted(targets) for row, targets in zip(cumulative, uniforms * cumulative[:, -1:], strict=True)]
    return np.array(drawn)
