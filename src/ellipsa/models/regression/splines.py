"""The wiggles of a penalised cubic spline: what it adds to a straight line."""

from functools import cached_property
from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.values import Frozen

# Knots closer than this, in sds of their column, are one.
_CLOSEST_KNOTS = 1e-4
_FEWEST_KNOTS = 4
# A slope at the edge of the data is trusted for about this share of their range.
_REACH = 0.2


class Spline(Frozen):
    """Curves in one standardised input, whose squared coefficients add up to the roughness of their sum.

    Roughness is the change of slope between neighbouring B-spline coefficients, times the local spacing of the knots.
    A straight line has none, and the curve can bend faster where the data lie closer together. Beyond the outer knots,
    each curve sets off along its tangent and then levels off, which leaves the straight trend.
    """

    input: int
    knots: Floats

    @classmethod
    def through(cls, input: int, values: Floats, most_knots: int) -> "Spline | None":
        """Knots at quantiles of the distinct values, or None where there are too few for a curve."""
        distinct = np.unique(values[~np.isnan(values)])
        if min(len(distinct), most_knots) < _FEWEST_KNOTS:
            return None
        knots = np.quantile(distinct, np.linspace(0, 1, min(len(distinct), most_knots)))
        knots = knots[np.diff(knots, prepend=-np.inf) > _CLOSEST_KNOTS]
        return cls(input, knots) if len(knots) >= _FEWEST_KNOTS else None

    @property
    def width(self) -> int:
        return len(self.knots)

    @cached_property
    def _curves(self) -> Any:
        from scipy.interpolate import BSpline

        padded = np.pad(self.knots, 3, mode="edge")
        places = np.convolve(padded[1:-1], np.ones(3) / 3, mode="valid")  # where each B-spline's coefficient acts
        slopes = np.diff(np.eye(len(places)), axis=0) / np.diff(places)[:, None]
        bends = np.diff(slopes, axis=0) * ((places[2:] - places[:-2]) / 2)[:, None]
        coefficients = np.linalg.pinv(bends)
        return BSpline(padded, coefficients * np.sqrt(len(places)) / np.linalg.norm(coefficients), 3)

    @cached_property
    def end_slopes(self) -> Floats:
        """(2, width): the curves' slopes at the first and the last knot."""
        return self._curves(self.knots[[0, -1]], nu=1)

    def overshoot(self, values: Floats) -> tuple[Floats, Floats]:
        """How far each value lies beyond the outer knots, and for how much of that the curves follow their tangents."""
        past, reach = values - np.clip(values, self.knots[0], self.knots[-1]), _REACH * np.ptp(self.knots)
        return past, reach * np.tanh(past / reach)

    def __call__(self, values: Floats) -> Floats:
        """(n,) to (n, width). The curves are scaled so that their squares sum to about 1."""
        inside = np.clip(values, self.knots[0], self.knots[-1])
        curves = self._curves(inside)
        if len(beyond := np.flatnonzero(inside != values)):
            past, followed = self.overshoot(values[beyond])
            curves[beyond] += self.end_slopes[(past > 0).astype(np.intp)] * followed[:, None]
        return curves
