"""The row primitives that each device implements, and what they take and return.

A primitive works serially on one block of rows, `values` of shape (n, d), in which NaN is a missing cell.
Parameters and summaries are float64 NumPy arrays. Results with an entry per row stay on the rows' device.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ellipsa.arrays import Array, Floats, Integers


@dataclass(frozen=True)
class Components:
    """K Gaussians of full rank over d columns, packed for the primitives.

    They form g mixtures side by side, so that one pass serves several starts or the members of an ensemble.
    """

    log_weights: Floats
    """(K,)"""
    means: Floats
    """(K, d)"""
    whiteners: Floats
    """(K, d, d) lower triangular W with W'W the precision, or (K, d) reciprocal sds for diagonal covariances."""
    bounds: Integers | None = None
    """(g + 1,): mixture i is components bounds[i]:bounds[i + 1]. None means one mixture."""
    log_levels: Floats | None = None
    """(L, K): the log-probability, in each component, of the levels of all categorical columns end to end."""

    @property
    def diagonal(self) -> bool:
        return self.whiteners.ndim == 2

    @cached_property
    def mixture_bounds(self) -> Integers:
        return np.array([0, len(self.means)]) if self.bounds is None else self.bounds

    @cached_property
    def log_constants(self) -> Floats:
        """(K,): the log of each weight times the density at the mean."""
        scales = self.whiteners if self.diagonal else np.diagonal(self.whiteners, axis1=1, axis2=2)
        return self.log_weights + np.log(scales).sum(axis=1) - 0.5 * np.log(2 * np.pi) * self.means.shape[1]

    @cached_property
    def prepared(self) -> dict[Any, Any]:
        """Where a device keeps its own layout of these parameters from one block to the next."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self))


@dataclass(frozen=True)
class Sums:
    """Weighted sums of rows about K centres that the caller chose. Sums about the same centres add."""

    counts: Floats
    """(K,): sum of w."""
    first: Floats
    """(K, d): sum of w (x - centre)."""
    second: Floats
    """(K, d, d): sum of w (x - centre)(x - centre)', or its diagonal, (K, d)."""

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(self.counts + other.counts, self.first + other.first, self.second + other.second)


@dataclass(frozen=True)
class Expectation:
    """What one E-step gives the M-step. Expectations under the same components add."""

    logliks: Floats
    """(g,): the weighted log-likelihood of the observed cells under each mixture."""
    sums: Sums
    """About the components' means, with w the row's weight times its responsibility. Exact over missing cells."""
    level_counts: Floats
    """(L, K)"""

    def __add__(self, other: "Expectation") -> "Expectation":
        return Expectation(self.logliks + other.logliks, self.sums + other.sums, self.level_counts + other.level_counts)


@dataclass(frozen=True)
class KernelPoints:
    """The centres of a kernel density, already centred and divided by the bandwidth."""

    values: Floats
    """(m, d), with no missing cell and m at least 1."""
    weights: Floats
    """(m,): positive, and at most 1."""

    @cached_property
    def prepared(self) -> dict[Any, Any]:
        """Where a device keeps its own layout of these points from one block to the next."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self))


class Primitives(Protocol):
    """`levels` is (n, c) int64: rows of `Components.log_levels`, with -1 for a missing category."""

    def squared_distances(self, values: Array, components: Components) -> Array:
        """(n, K): squared Mahalanobis distances over the observed cells."""

    def log_joints(self, values: Array, components: Components, levels: Array | None = None) -> Array:
        """(n, K): log of each component's weight times its density at the observed cells."""

    def log_mixtures(self, values: Array, components: Components, levels: Array | None = None) -> Array:
        """(n, g): each mixture's log-density at the observed cells."""

    def expectation(
        self, values: Array, weights: Array | None, components: Components, levels: Array | None = None
    ) -> tuple[Expectation, Array]:
        """The fused E-step, and `log_mixtures` with it. `weights` is (n,), or (g, n) to weigh rows per mixture."""

    def missing_cells(self, values: Array, components: Components) -> tuple[Array, Array]:
        """Two (m, K): mean and variance of each missing cell, in row-major order, given its row's observed cells."""

    def weighted_sums(self, values: Array, weights: Array | None, centres: Floats, diagonal: bool = False) -> Sums:
        """Sums about `centres` (K, d) of rows with no missing cell. `weights` is (n,) or (K, n)."""

    def affine(self, values: Array, centre: Floats, matrix: Floats, offset: Floats | None = None) -> Array:
        """(n, r): (values - centre) @ matrix.T + offset, for `matrix` (r, d)."""

    def logsumexp(self, terms: Array) -> Array:
        """(n,): log(sum(exp(terms))) along each row of (n, K)."""

    def softmax(self, terms: Array) -> Array:
        """(n, K): exp(terms), scaled so that each row sums to one."""

    def non_finite(self, values: Array) -> tuple[bool, bool]:
        """Whether any cell is NaN, and whether any is infinite."""

    def kernel_sums(self, queries: Array, points: KernelPoints, kernel: str) -> Array:
        """(n,): log(sum(weight * profile(query - point))), over each query's observed cells.

        The profile is 1 at zero: exp(-|u|**2 / 2) for "gaussian", and the product over columns of
        [|u| <= 1] for "box" and of max(0, 1 - u**2) for "epanechnikov".
        """
