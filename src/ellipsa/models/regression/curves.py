"""A fitted function of the predictors, and the units of what it predicts."""

from functools import cached_property

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.kernels.cpu.primitives import squared_distances
from ellipsa.kernels.interface import Components
from ellipsa.models.regression.design import Design, Features
from ellipsa.values import Frozen


class Scaling(Frozen):
    """Models work on (y - centre) / scale."""

    centre: float
    scale: float

    def standardise(self, y: Floats) -> Floats:
        return (y - self.centre) / self.scale

    def restore(self, standard: Floats) -> Floats:
        return standard * self.scale + self.centre


class Curve(Frozen):
    """features @ coefficients, whose coefficients are known up to a Gaussian error."""

    design: Design
    coefficients: Floats
    """(p,)"""
    root: Floats
    """(p, p) upper triangular: root @ root.T is their covariance. A feature that was left out has zeros."""

    def value(self, features: Features) -> Floats:
        return features.matrix @ self.coefficients

    def variance(self, features: Features) -> Floats:
        """(n,): the variance of `value` that comes from not knowing the coefficients."""
        return squared_distances(features.matrix, self._form)[:, 0]

    def variance_from_gaps(self, features: Features) -> Floats | float:
        return self.design.variance_from_gaps(features, self.coefficients)

    def variance_beyond_knots(self, features: Features) -> Floats:
        """(n,): the mean square of how far the splines would have gone, had they kept their slopes past the data."""
        variance = np.zeros(len(features.matrix))
        for spline, span in zip(self.design.splines, self.design.spline_spans, strict=True):
            slopes = spline.end_slopes
            before, after = np.square(slopes @ self.coefficients[span]) + np.square(slopes @ self.root[span]).sum(
                axis=1
            )
            past, followed = spline.overshoot(self.design.input_of(spline, features.matrix))
            variance += np.where(past < 0, before, after) * np.square(past - followed)
        return variance

    @cached_property
    def _form(self) -> Components:
        # Components want a positive diagonal, and neither change shows in the variance.
        lower = np.ascontiguousarray((self.root * np.copysign(1.0, self.root.diagonal())).T)
        np.fill_diagonal(lower, np.maximum(lower.diagonal(), np.finfo(np.float64).smallest_normal))
        return Components(np.zeros(1), np.zeros((1, len(lower))), lower[None])

    def in_user_units(self, scaling: Scaling) -> tuple[Floats, Floats]:
        """The coefficients of the design's terms for the restored value, and a factor F of their covariance F F'."""
        units, shifts = self.design.to_user_units()
        with np.errstate(over="ignore", invalid="ignore"):
            units = units * scaling.scale
            coef = units * (shifts @ self.coefficients[: len(units)])
            factor = units[:, None] * (shifts @ self.root[: len(units)])
        coef[: self.design.intercept] += scaling.centre
        return coef, factor

    def estimates(self, scaling: Scaling) -> tuple[Floats, Floats]:
        """The coefficients in the user's units and their standard errors, which are NaN for terms left out."""
        coef, factor = self.in_user_units(scaling)
        se = np.hypot.reduce(factor, axis=1)
        se[(se == 0) & self.root.any()] = np.nan
        coef.flags.writeable = se.flags.writeable = False
        return coef, se
