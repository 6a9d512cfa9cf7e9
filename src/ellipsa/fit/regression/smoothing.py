"""Ridge penalties on groups of coefficients, whose strengths the data choose."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.models.regression.curves import Curve
from ellipsa.models.regression.design import Design
from ellipsa.models.regression.least_squares import LeastSquares

_STRONGEST = 1e40
_UPDATES = 3
# A spline worth fewer coefficients than this has vanished, and is left where it can come back from.
_FEWEST_DF = 1e-3
# Slopes are reported, and shrunk to nothing they would have standard errors of nothing.
_LEAST_SHARE_OF_SLOPES = 0.4


@dataclass(frozen=True)
class Smoothing:
    """Each group's coefficients have the prior N(0, 1 / strength). The groups are the splines, then the slopes."""

    design: Design
    kept: Integers
    groups: Floats
    """(p, g): 1 where a feature belongs to a group."""
    strengths: Floats
    weakest: float
    fewest_df: Floats
    """(g,): strengths stop growing where their groups are worth only this many coefficients."""

    @classmethod
    def of(cls, design: Design, terms: Integers, shrink_slopes: bool, strength: float, weakest: float) -> Self:
        """For these of the design's terms, and all its splines."""
        members = [np.arange(design.width)[span] for span in design.spline_spans]
        kept = np.concatenate([terms, *members])
        fewest_df = [_FEWEST_DF] * len(members)
        if shrink_slopes and len(terms) > 1:
            fewest_df.append(_LEAST_SHARE_OF_SLOPES * (len(terms) - 1))
            members.append(terms[1:])
        groups = np.zeros((design.width, len(members)))
        for group, features in enumerate(members):
            groups[features, group] = 1.0
        return cls(design, kept, groups, np.full(len(members), strength), weakest, np.array(fewest_df))

    def solve(self, squares: LeastSquares, variance: float = 1.0) -> Curve:
        """The posterior, for rows of unit weight that have this variance."""
        penalties = self.groups @ (self.strengths * variance) if len(self.strengths) else None
        solution = squares.solve(self.kept, penalties)
        return Curve(self.design, solution.coefficients, solution.root * np.sqrt(variance))

    def group_df(self, curve: Curve) -> Floats:
        """(g,): how many of each group's coefficients the data determine."""
        return (1 - (self.groups @ self.strengths) * np.einsum("ij,ij->i", curve.root, curve.root)) @ self.groups

    def df(self, curve: Curve) -> float:
        return float(len(self.kept) - self.groups.sum() + self.group_df(curve).sum())

    def updated(self, curve: Curve) -> Self:
        """A step towards the most probable strengths: each group's df over its sum of squared coefficients."""
        dfs, sizes = self.group_df(curve), np.square(curve.coefficients) @ self.groups
        dfs = np.maximum(dfs, _FEWEST_DF / 10)
        strengths = dfs / np.maximum(sizes, dfs / _STRONGEST)
        strengths = np.clip(strengths, self.strengths / 100, self.strengths * dfs / self.fewest_df)
        return replace(self, strengths=np.clip(strengths, self.weakest, _STRONGEST))

    def tuned(self, squares: LeastSquares) -> tuple[Self, Curve]:
        """A few updates, which are cheap beside a pass over the rows, and the posterior that they lead to."""
        smoothing, curve = self, self.solve(squares)
        for _ in range(_UPDATES if len(self.strengths) else 0):
            smoothing = smoothing.updated(curve)
            curve = smoothing.solve(squares)
        return smoothing, curve
