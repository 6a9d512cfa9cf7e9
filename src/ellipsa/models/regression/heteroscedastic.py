"""Regression whose mean and noise both depend on the predictors."""

import math
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.models.regression.base import FEWEST_ROW_DF, Belief
from ellipsa.models.regression.coefficients import CurveRegression
from ellipsa.models.regression.curves import Curve, Scaling
from ellipsa.models.regression.design import Features
from ellipsa.tables.rows import Block

Link: TypeAlias = Literal["log", "softplus"]

_FARTHEST_LOG = 100.0  # keeps the squares of standardised sds, and their ratios, within floating point
_MOST_ROW_DF = 1e12


def noise_sd(link: Link, linear: Floats, unit: float) -> tuple[Floats, Floats | float]:
    """The sd for a value of the noise curve, and the slope of its logarithm. `unit` multiplies a softplus."""
    if link == "log":
        return np.exp(np.clip(linear, -_FARTHEST_LOG, _FARTHEST_LOG)), 1.0
    linear = np.maximum(linear, -_FARTHEST_LOG)
    softplus = np.maximum(linear, 0.0) + np.log1p(np.exp(-np.abs(linear)))
    return unit * softplus, -np.expm1(-softplus) / softplus


def linked(link: Link, sd: float, unit: float) -> float:
    """The value of the noise curve that gives this sd."""
    return math.log(sd) if link == "log" else sd / unit + math.log(-math.expm1(-sd / unit))


class HeteroscedasticRegression(CurveRegression):
    """y ~ N(mu(x), sigma(x)**2). Fit one with `fit.heteroscedastic`.

    Its intervals are Student-t, with fewer degrees of freedom at rows where sigma itself is less certain. Where a
    part has splines, its coefficients are those of the straight trend that they wiggle around.
    """

    noise_curve: Curve
    """The linked sd of the standardised target."""
    link: Link
    residual_df: float
    widening: float
    """Scales the variance behind the intervals, for the optimism of maximum likelihood or of a chosen smoothness."""
    curve_df: Floats
    """The effective number of coefficients in each spline of the mean."""
    noise_curve_df: Floats
    noise_unit: float
    """What multiplies a softplus, for the standardised target."""

    @property
    def df(self) -> float:
        return self.residual_df

    @property
    def noise_scale(self) -> float | None:
        """For the softplus link: sigma is this times the softplus."""
        return None if self.link == "log" else self.noise_unit * self.scaling.scale

    @property
    def noise_terms(self) -> tuple[str, ...]:
        """The name of each of `noise_coef`."""
        return self.noise_curve.design.names

    @property
    def noise_coef(self) -> Floats:
        """The coefficients of log sigma, or else of the value whose softplus is sigma / `noise_scale`."""
        return self._noise_estimates[0]

    @property
    def noise_se(self) -> Floats:
        """Their standard errors, from the expected information."""
        return self._noise_estimates[1]

    @cached_property
    def _noise_estimates(self) -> tuple[Floats, Floats]:
        return self.noise_curve.estimates(Scaling(math.log(self.scaling.scale) if self.link == "log" else 0.0, 1.0))

    def _belief(self, features: Features, cells: Block) -> Belief:
        design = self.noise_curve.design
        own = features if design is self.curve.design else design.features(cells.values, cells.complete)
        sd, slope = noise_sd(self.link, self.noise_curve.value(own), self.noise_unit)
        # An sd measured on df degrees of freedom has a logarithm of variance 1 / (2 df).
        doubt = (self.noise_curve.variance(own) + self.noise_curve.variance_from_gaps(own)) * slope**2
        df = 1 / np.clip(2 * self.widening * doubt, 1 / _MOST_ROW_DF, 1 / FEWEST_ROW_DF)
        return Belief(self.curve.value(features), sd * sd, self._uncertainty(features), df, self.widening)

    def _describe(self) -> list[str]:
        noise = "log sd" if self.link == "log" else f"sd = {self.noise_scale:.6g} * softplus"
        return [
            f"Heteroscedastic regression of {self.target.name}{self._on_rows()}",
            "Mean:",
            *self._table(self.terms, self.coef, self.se),
            *_spline_lines(self.curve, self.curve_df),
            f"Noise ({noise}):",
            *self._table(self.noise_terms, self.noise_coef, self.noise_se),
            *_spline_lines(self.noise_curve, self.noise_curve_df),
        ]


def _spline_lines(curve: Curve, dfs: Floats) -> list[str]:
    names = curve.design.inputs.encoding.names
    return [
        f"plus a spline in {names[spline.input]}, worth {df:.1f} coefficients"
        for spline, df in zip(curve.design.splines, dfs, strict=True)
    ]
