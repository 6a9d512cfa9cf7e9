"""The table's joint distribution, and drawing from it."""

from functools import cached_property
from typing import Self

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, Floats, Integers
from ellipsa.distributions.stack import MixtureStack
from ellipsa.kernels.cpu import normal
from ellipsa.kernels.cpu.lanes import elementwise
from ellipsa.kernels.interface import Components
from ellipsa.table_model.mixture.encoding import Encoded, Encoding
from ellipsa.values import Frozen

# In spreads of the column.
_WIDEST = 4.0
# With fewer degrees of freedom, a drawn variance would have no spread of its own.
_PRIOR_ROWS = 4


class Density(Frozen):
    """The table's joint distribution: one mixture over the encoded columns. Draws are not yet rounded."""

    encoding: Encoding
    mixture: MixtureStack
    floor: Floats
    """(p, p): the part of each covariance that only keeps it from collapsing. Draws leave it out."""
    spikes: Floats
    """(p,): a value that many rows hold exactly, such as zero, or NaN."""
    spike_shares: Floats
    """(p, K): the share of each component's rows that are at the spike."""
    doubt: float | Floats
    """What a missing number's variance is multiplied by, for all or for each of the p, as held-out cells ask."""
    members: Integers | None = None
    """(K,): the fitted mixture that each component came from, or -1 for a small group's, which all of them share."""
    counts: Floats | None = None
    """(d,): how many cells of each column the fit saw."""

    @cached_property
    def doubts(self) -> Floats:
        """(p,)"""
        return np.broadcast_to(self.doubt, self.spikes.shape)

    def log_densities(self, encoded: Encoded) -> Array:
        """(n,): on the standardised scale."""
        return kernels.on(encoded.numbers).log_mixtures(encoded.numbers, self.mixture.components, encoded.levels)[:, 0]

    def logpdf(self, values: Array) -> Array:
        """(n,): in the table's units."""
        log_densities = self.log_densities(self.encoding.encode(values))
        if not len(self.encoding.number_columns):
            return log_densities + np.log(2 * np.pi * self.floor[0, 0]) / 2
        return log_densities - self.encoding.scales.log_jacobian(self.encoding.numbers_in(values))

    def responsibilities(self, encoded: Encoded) -> Floats:
        """(n, K)"""
        primitives = kernels.on(encoded.numbers)
        return primitives.softmax(primitives.log_joints(encoded.numbers, self.mixture.components, encoded.levels))

    def rows(self, n: int, rng: np.random.Generator) -> Floats:
        """(n, d), grouped by component."""
        chosen = np.repeat(np.arange(len(self.mixture.weights)), _systematic_counts(self.mixture.weights, n, rng))
        return self._decoded(self._numbers(chosen, None, rng), chosen, rng)

    def completions(self, values: Floats, rng: np.random.Generator) -> Floats:
        """(n, d): `values` with each missing cell drawn given the rest of its row."""
        given = self.encoding.encode(values)
        if len(values) and np.array_equal(values, np.broadcast_to(values[0], values.shape), equal_nan=True):
            chosen = rng.choice(len(self.mixture.weights), len(values), p=self.responsibilities(given.take([0]))[0])
        else:
            parts = np.array_split(np.arange(len(values)), 1 + len(values) // 1024)
            chosen = np.concatenate([pick(self.responsibilities(given.take(rows)), rng) for rows in parts])
        return np.where(np.isnan(values), self._decoded(self._numbers(chosen, given.numbers, rng), chosen, rng), values)

    def posterior_draw(self, rng: np.random.Generator) -> Self:
        """Another density that the fitted rows could have come from: one member, with its parameters drawn.

        A component's numbers are a chain of regressions, the fullest column first. Each regression is drawn from its
        posterior given the rows that held its column, which is exact where the gaps are nested.
        """
        if self.members is None or self.counts is None:
            return self
        encoding, weights = self.encoding, self.mixture.weights
        shared = self.members < 0
        own = self.members == self.members[rng.choice(len(weights), p=weights * ~shared / weights[~shared].sum())]
        weights, own = np.where(own, weights * weights[~shared].sum() / weights[own].sum(), weights), own | shared
        mixture, n_rows = self.mixture._replace(weights=weights).keeping(own), self.counts.max()
        changes = {"weights": rng.dirichlet(1 + n_rows * mixture.weights)}
        if len(columns := encoding.number_columns):
            order = np.lexsort((encoding.ranks[columns], -self.counts[columns]))
            # The prior is worth a row to each input of a regression, and keeps a few rows from drawing a wild one.
            seen = np.outer(mixture.weights, self.counts[columns][order]) + np.arange(len(order)) + _PRIOR_ROWS
            noise = np.tril(rng.standard_normal((*seen.shape, len(order))), -1)
            noise += np.sqrt(rng.chisquare(seen))[..., None] * np.eye(len(order))
            roots = np.linalg.cholesky(mixture.covariances[:, order][:, :, order])
            roots = (roots @ np.linalg.inv(noise / np.sqrt(seen)[..., None]))[:, np.argsort(order)]
            shifts = roots @ (rng.standard_normal(seen.shape) / np.sqrt(seen))[..., None]
            changes |= {"means": mixture.means + shifts[..., 0], "covariances": roots @ roots.mT}
        if mixture.level_shares is not None:
            changes["level_shares"] = shares = mixture.level_shares.copy()
            for column, levels in self._level_blocks:
                drawn = rng.gamma(shares[levels] * (1 + self.counts[column] * mixture.weights)) + 1e-3 * shares[levels]
                shares[levels] = drawn / drawn.sum(axis=0)
        mixture = mixture._replace(**changes)
        return self._replace(mixture=mixture, spike_shares=self.spike_shares[:, own], members=None)

    @cached_property
    def _level_blocks(self) -> list[tuple[int, slice]]:
        return sorted(self.encoding.level_blocks(), key=lambda block: self.encoding.ranks[block[0]])

    @cached_property
    def _covariances(self) -> Floats:
        covariances = self.mixture.covariances
        return covariances - self.floor + 1e-12 * covariances * np.eye(len(self.floor))

    @cached_property
    def _roots(self) -> Array:
        order = np.argsort(self.encoding.ranks[self.encoding.number_columns]) if self.spikes.size else np.zeros(1, int)
        covariances = self._covariances[:, order][:, :, order]
        try:
            roots = np.linalg.cholesky(covariances)
        except np.linalg.LinAlgError:  # what is left without the floor may be singular
            variances, axes = np.linalg.eigh(covariances)
            roots = axes * np.sqrt(variances.clip(0))[:, None, :]
        return roots[:, np.argsort(order)]

    def _numbers(self, chosen: Integers, given: Floats | None, rng: np.random.Generator) -> Floats:
        """A free draw becomes a conditional one by adding the regression on its misses at the observed cells."""
        numbers = rng.standard_normal((len(chosen), len(self.floor)))
        order = np.argsort(chosen, kind="stable")
        present, firsts = np.unique(chosen[order], return_index=True)
        packed = self.mixture.components
        given = None if given is None or np.isnan(given).all() else given
        for k, rows in zip(present, np.split(order, firsts[1:]), strict=False):
            drawn = packed.means[k] + numbers[rows] @ self._roots[k].T
            if given is not None:
                misses = given[rows] - drawn
                centred = Components(np.zeros(1), np.zeros((1, len(self.floor))), packed.whiteners[k : k + 1])
                drawn[np.isnan(misses)] += kernels.on(misses).missing_cells(misses, centred)[0][:, 0]
            numbers[rows] = drawn
        return numbers

    def _decoded(self, numbers: Floats, chosen: Integers, rng: np.random.Generator) -> Floats:
        encoding = self.encoding
        values = np.tile(encoding.constants, (len(chosen), 1))
        for column, levels in self._level_blocks:
            assert self.mixture.level_shares is not None
            values[:, column] = pick(self.mixture.level_shares[levels].T[chosen], rng)
        for coordinate in np.flatnonzero(~np.isnan(self.spikes)).tolist():
            numbers[:, coordinate] = self._off_spike(numbers[:, coordinate], chosen, coordinate)
        if len(encoding.number_columns):
            values[:, encoding.number_columns] = np.where(
                np.isnan(numbers), self.spikes, encoding.scales.restore(numbers)
            )
        return values

    def _off_spike(self, drawn: Floats, chosen: Integers, coordinate: int) -> Floats:
        """NaN for the draws nearest the spike, in its share. The others keep their ranks, and restore the moments."""
        at, shares = self.encoding.scales.standardise(self.spikes[None])[0, coordinate], self.spike_shares[coordinate]
        means, variances = self.mixture.means[:, coordinate], np.square(self._roots[:, coordinate]).sum(axis=1)
        rest = 1 - shares
        rest_means = at + (means - at) / rest
        rest_sds = np.sqrt(np.maximum(variances / rest - shares * (rest_means - at) ** 2, 1e-6 * variances))
        # A component with almost nothing off the spike says nothing of where that little lies.
        rest_means, rest_sds = rest_means.clip(means - _WIDEST, means + _WIDEST), rest_sds.clip(None, _WIDEST / 4)
        below = (rest * elementwise(normal.cdf, at, rest_means, rest_sds))[chosen]
        ranks = elementwise(normal.cdf, drawn, means[chosen], np.sqrt(variances)[chosen])
        rest_ranks = np.where(ranks < below, ranks, ranks - shares[chosen]) / rest[chosen]
        moved = elementwise(normal.ppf, rest_ranks.clip(1e-12, 1 - 1e-12), rest_means[chosen], rest_sds[chosen])
        return np.where((ranks >= below) & (ranks < below + shares[chosen]), np.nan, moved)


def pick(shares: Floats, rng: np.random.Generator) -> Integers:
    """One position from each row of probabilities."""
    return (shares.cumsum(axis=1)[:, :-1] < rng.random((len(shares), 1))).sum(axis=1)


def _systematic_counts(weights: Floats, n: int, rng: np.random.Generator) -> Integers:
    return np.diff(np.floor(np.append(0, weights.cumsum() / weights.sum()) * n + rng.random()).clip(0, n)).astype(int)
