"""Regression with constant noise, by least squares."""

import math

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.models.regression.base import Belief
from ellipsa.models.regression.coefficients import CurveRegression
from ellipsa.models.regression.design import Features
from ellipsa.models.regression.printing import counted
from ellipsa.tables.rows import Block


class LinearRegression(CurveRegression):
    """y ~ N(features . coef, sigma**2), with exact Student-t intervals. Fit one with `fit.linear`.

    With no more rows than coefficients the curve passes through every row, and nothing is left to measure the noise
    by: `sigma`, `se` and the intervals are then infinite.
    """

    noise_variance: float
    """Of the standardised target."""
    residual_df: float
    r_squared: float
    """The share of the target's variance that the fit explains; without an intercept, of its mean square."""
    refined_coef: Floats | None = None
    """The coefficients to more digits than the standardised ones can carry, where that matters."""
    robust_root: Floats | None = None
    """Like `curve.root`, for robust standard errors, where those were asked for."""

    @property
    def df(self) -> float:
        return self.residual_df

    @property
    def sigma(self) -> float:
        """The sd of the noise."""
        return math.sqrt(self.noise_variance) * self.scaling.scale if self.df > 0 else math.inf

    @property
    def coef(self) -> Floats:
        return super().coef if self.refined_coef is None else self.refined_coef

    @property
    def se(self) -> Floats:
        if self.robust_root is not None:
            return self.curve._replace(root=self.robust_root).estimates(self.scaling)[1]
        return super().se if self.df > 0 else np.where(np.isnan(super().se), np.nan, np.inf)

    def _belief(self, features: Features, cells: Block) -> Belief:
        mean = self.curve.value(features)
        if self.df <= 0:
            return Belief(mean, math.inf, np.full(len(mean), np.inf), self.df)
        return Belief(mean, self.noise_variance, self._uncertainty(features), self.df)

    def _describe(self) -> list[str]:
        return [
            f"Linear regression of {self.target.name}{self._on_rows()}"
            + ", with robust standard errors" * (self.robust_root is not None),
            *self._table(self.terms, self.coef, self.se),
            f"Noise sd {self.sigma:.6g} on {counted(self.df, 'degree')} of freedom; R squared {self.r_squared:.4f}.",
        ]
