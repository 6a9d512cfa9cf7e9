"""Regressions whose mean is a sum of terms, each with a coefficient."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions.warped import student
from ellipsa.errors import require_share
from ellipsa.models.regression.base import Belief, StudentRegression, t_multiple
from ellipsa.models.regression.curves import Curve
from ellipsa.models.regression.design import Features
from ellipsa.models.regression.printing import coefficient_table
from ellipsa.tables.rows import Block
from ellipsa.tables.schema import Schema


class CurveRegression(StudentRegression):
    """Printing one shows its coefficients."""

    curve: Curve
    """The mean of the standardised target."""

    @abstractmethod
    def _belief(self, features: Features, cells: Block) -> Belief:
        """What the model expects of these rows."""

    @property
    def schema(self) -> Schema:
        """The predictors' columns."""
        return self.curve.design.inputs.encoding.schema

    @property
    def terms(self) -> tuple[str, ...]:
        """The name of each coefficient: the intercept, then each column's powers or levels."""
        return self.curve.design.names

    @property
    def coef(self) -> Floats:
        """The coefficients of `terms`, in the user's units. Zero for a term that was left out."""
        return self._estimates[0]

    @property
    def se(self) -> Floats:
        """Their standard errors. NaN for a term that was left out."""
        return self._estimates[1]

    @property
    def p_values(self) -> Floats:
        """Two-sided, by Student's t, for each coefficient being zero. NaN for a term that was left out."""
        return self._p_values(self.coef, self.se)

    @cached_property
    def _estimates(self) -> tuple[Floats, Floats]:
        return self.curve.estimates(self.scaling)

    def coef_interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper end of each coefficient's interval."""
        require_share("level", level)
        reach = t_multiple(self.df, level) * self.se
        with np.errstate(invalid="ignore"):  # in extreme units, a high power's coefficient may overflow
            return self.coef - reach, self.coef + reach

    def _cells_per_row(self, incomplete: bool) -> float:
        return self.curve.design.cells_per_row(incomplete)

    def _belief_of(self, cells: Block) -> Belief:
        return self._belief(self.curve.design.features(cells.values, cells.complete), cells)

    def _uncertainty(self, features: Features) -> Floats:
        variance = self.curve.variance(features)
        if self.curve.design.splines:
            variance = variance + self.curve.variance_beyond_knots(features)
        return variance if features.gaps is None else variance + self.curve.variance_from_gaps(features)

    def _p_values(self, coef: Floats, se: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * student(self.df if self.df > 0 else 1.0).sf(np.abs(coef / se))

    def _table(self, terms: tuple[str, ...], coef: Floats, se: Floats, tested: bool = True) -> list[str]:
        p_values = self._p_values(coef, se) if tested else None
        return coefficient_table(terms, coef, se, t_multiple(self.df, 0.95), p_values)
