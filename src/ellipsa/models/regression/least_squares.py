"""The one least-squares core: triangular factors that merge, and penalised solutions from them."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.triangle import merged, triangle
from ellipsa.values import Frozen

# A standardised target is known no more finely than this, so an exact fit still has a likelihood.
SMALLEST_VARIANCE = float(np.finfo(np.float64).eps) ** 2


class Solution(NamedTuple):
    """The minimum of |target - features @ b|**2 + sum(penalties * b**2)."""

    coefficients: Floats
    """(p,): zero for the features left out."""
    root: Floats
    """(p, p) upper triangular: root @ root.T is the inverse of features'features + diag(penalties)."""
    minimum: float


class LeastSquares(Frozen):
    """All that least squares needs to know of some rows. `a + b` stands for both sets of rows together."""

    factor: Floats
    """(p + 1, p + 1): R of the QR factorisation of the weighted features with the target beside them."""
    count: float
    """The sum of the rows' frequency weights."""

    @classmethod
    def of(
        cls, features: Floats, target: Floats, weights: Floats | None, shares: Floats | None = None
    ) -> "LeastSquares":
        """`shares` scale the rows' weights without changing how many rows they count as."""
        count = float(len(target) if weights is None else weights.sum())
        if shares is not None:
            weights = shares if weights is None else shares * weights
        return cls(triangle(features, target, weights), count)

    def __add__(self, other: "LeastSquares") -> "LeastSquares":
        return LeastSquares(merged(self.factor, other.factor), self.count + other.count)

    def residual(self, coefficients: Floats) -> float:
        """The weighted sum of squared residuals under these coefficients."""
        return float(np.square(self.factor[:, :-1] @ coefficients - self.factor[:, -1]).sum())

    def in_basis(self, basis: Floats) -> "LeastSquares":
        """The problem whose features are ours times an upper triangular matrix."""
        factor = self.factor.copy()
        factor[:, :-1] @= basis
        return LeastSquares(factor, self.count)

    def about(self, coefficients: Floats) -> "LeastSquares":
        """The problem whose target is our residual under these coefficients."""
        factor = self.factor.copy()
        factor[:, -1] -= factor[:, :-1] @ coefficients
        return LeastSquares(factor, self.count)

    def less_residual(self, amount: float) -> "LeastSquares":
        """The same problem with `amount` taken off the sum of squares that no coefficients can explain."""
        factor = self.factor.copy()
        factor[-1, -1] = math.sqrt(max(factor[-1, -1] ** 2 - amount, 0.0))
        return LeastSquares(factor, self.count)

    def independent(self, width: int, tolerance: float) -> Integers:
        """Those of the first `width` features that differ from all blends of earlier ones by a share of `tolerance`."""
        columns = self.factor[:width, :width]
        least = tolerance * np.sqrt(np.einsum("ij,ij->j", columns, columns))
        if (np.abs(columns.diagonal()) > least).all():
            return np.arange(width)
        # The diagonal misleads after the first dependent feature, which took a direction that it does not need.
        basis, kept = np.zeros((width, width)), []  # type: ignore[var-annotated]
        for feature, rest in enumerate(columns.T):
            known = basis[: len(kept)]
            for _ in range(2):
                rest = rest - (known @ rest) @ known
            if (size := np.linalg.norm(rest)) > least[feature]:
                basis[len(kept)] = rest / size
                kept.append(feature)
        return np.array(kept, dtype=np.int64)

    def solve(self, kept: Integers, penalties: Floats | None = None) -> Solution:
        """Fit the `kept` features. Those without a penalty must be independent."""
        width, rank = len(self.factor) - 1, len(kept)
        factor = self.factor if rank == width else triangle(self.factor[:, [*kept, width]])
        if penalties is not None:
            factor = merged(factor, np.diag(np.append(np.sqrt(penalties[kept]), 0.0)))
        coefficients, root = np.zeros(width), np.zeros((width, width))
        if rank:
            coefficients[kept] = lapack.dtrtrs(factor[:-1, :-1], factor[:-1, -1])[0]
            root[np.ix_(kept, kept) if rank < width else ...] = lapack.dtrtri(factor[:-1, :-1])[0]
        return Solution(coefficients, root, float(factor[-1, -1] ** 2))
