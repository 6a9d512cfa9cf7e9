"""The table's joint distribution, and drawing from it."""

from functools import cached_property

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
    doubt: float
    """What a missing number's variance is multiplied by, since its regression on the others is only estimated."""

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
            chosen = np.concatenate([_pick(self.responsibilities(given.take(rows)), rng) for rows in parts])
        return np.where(np.isnan(values), self._decoded(self._numbers(chosen, given.numbers, rng), chosen, rng), values)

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
        for column, levels in sorted(encoding.level_blocks(), key=lambda block: encoding.ranks[block[0]]):
            assert self.mixture.level_shares is not None
            values[:, column] = _pick(self.mixture.level_shares[levels].T[chosen], rng)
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
        means, variances = self.mixture.means[:, coordinate], self._covariances[:, coordinate, coordinate]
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


def _pick(shares: Floats, rng: np.random.Generator) -> Integers:
    """One position from each row of probabilities."""
    return (shares.cumsum(axis=1)[:, :-1] < rng.random((len(shares), 1))).sum(axis=1)


def _systematic_counts(weights: Floats, n: int, rng: np.random.Generator) -> Integers:
    return np.diff(np.floor(np.append(0, weights.cumsum() / weights.sum()) * n + rng.random()).clip(0, n)).astype(int)
