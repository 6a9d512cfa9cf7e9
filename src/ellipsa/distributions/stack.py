"""Mixtures as plain arrays, several side by side, as EM and the table model hold them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, Floats, Integers
from ellipsa.kernels.cpu.factors import whiteners_of
from ellipsa.kernels.interface import Components
from ellipsa.values import Frozen


def level_rows(values: Array, categories: Integers, level_starts: Integers) -> Array:
    """(n, c): the row of `level_shares` for each label of (n, d) cells, on their device, or -1 for a gap."""
    xp = kernels.namespace(values)
    codes = values[:, categories.tolist()] + kernels.beside(values, level_starts[:-1])
    return xp.asarray(xp.where(xp.isnan(codes), -1, codes), dtype=xp.int64)


class MixtureStack(Frozen):
    """g mixtures with K components in all, each a full-rank Gaussian times independent categorical columns."""

    bounds: Integers
    """(g + 1,): mixture i is components bounds[i]:bounds[i + 1]."""
    weights: Floats
    """(K,): sums to one within each mixture."""
    means: Floats
    """(K, d)"""
    covariances: Floats
    """(K, d, d), or (K, d) variances."""
    level_shares: Floats | None = None
    """(L, K): the probability of each level, for all categorical columns end to end."""

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @cached_property
    def owners(self) -> Integers:
        """(K,): the mixture that each component belongs to."""
        return np.repeat(np.arange(len(self)), self.bounds[1:] - self.bounds[:-1])

    @cached_property
    def components(self) -> Components:
        whiteners = self.covariances**-0.5 if self.covariances.ndim == 2 else whiteners_of(self.covariances)
        with np.errstate(divide="ignore"):
            log_levels = None if self.level_shares is None else np.log(self.level_shares)
            return Components(np.log(self.weights), self.means, whiteners, self.bounds, log_levels)

    def totals(self, per_component: Floats) -> Floats:
        """(K, ...): for each component, the sum over its own mixture."""
        return np.add.reduceat(per_component, self.bounds[:-1])[self.owners]

    def blended(self, votes: Floats) -> Self:
        """The mixtures as one, in these shares. It keeps their factors, which in a wide table take long to find."""
        whole = self._replace(bounds=np.array([0, len(self.weights)]), weights=self.weights * votes[self.owners])
        own = self.components
        with np.errstate(divide="ignore"):
            log_weights = np.log(whole.weights)
        vars(whole)["components"] = Components(log_weights, own.means, own.whiteners, whole.bounds, own.log_levels)
        return whole

    def keeping(self, kept: Any) -> Self:
        """The components that a mask of shape (K,) marks, reweighted. A mixture left with none is dropped."""
        sizes = np.bincount(self.owners[kept])
        return self._replace(
            bounds=np.concatenate([[0], np.cumsum(sizes[sizes > 0])]),
            weights=self.weights[kept] / self.totals(self.weights * kept)[kept],
            means=self.means[kept],
            covariances=self.covariances[kept],
            level_shares=None if self.level_shares is None else self.level_shares[:, kept],
        )


def joined(stacks: Sequence[MixtureStack]) -> MixtureStack:
    """The mixtures of several stacks, in order."""
    shares = [stack.level_shares for stack in stacks if stack.level_shares is not None]
    return MixtureStack(
        np.concatenate([[0], *(np.diff(stack.bounds) for stack in stacks)]).cumsum(),
        np.concatenate([stack.weights for stack in stacks]),
        np.concatenate([stack.means for stack in stacks]),
        np.concatenate([stack.covariances for stack in stacks]),
        np.hstack(shares) if shares else None,
    )


def single(covariance: Floats) -> MixtureStack:
    """One Gaussian about zero."""
    return MixtureStack(np.arange(2), np.ones(1), np.zeros((1, len(covariance))), covariance[None])
