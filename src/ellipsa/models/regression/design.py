"""The design matrix: from a table's cells to standardised features, and from coefficients back to the user's units."""

import math
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.errors import EllipsaError
from ellipsa.kernels.cpu.powers import standardised_powers
from ellipsa.linalg.covariance import MAX_COLUMNS, reciprocal
from ellipsa.models.regression.inputs import NUMBER, FilledGaps, Inputs
from ellipsa.models.regression.splines import Spline
from ellipsa.values import Frozen

_NODES_FOR_CURVES = 12
_CELLS_AT_ONCE = 2**19
_FEWEST_ROWS_AT_ONCE = 1024  # with fewer, merging the factors of a wide design would cost more than making them
_FINEST_RANK_TOLERANCE = 1e-11
_COARSEST_RANK_TOLERANCE = 1e-4


class Features(NamedTuple):
    """The design matrix of some rows."""

    matrix: Floats
    """(n, p), averaged over whatever a missing input may have been."""
    gaps: FilledGaps | None = None
    deviations: Floats | None = None
    """(nodes, r, p): for a curved design, how rows with gaps move as their missing inputs run through `_nodes`."""


class Terms(NamedTuple):
    """The features that are a power of an input. The intercept is the zeroth power of the first."""

    inputs: Integers
    powers: Integers


class Design(Frozen):
    """The features, in order: an intercept; powers of each number, and indicators; then the wiggles of splines."""

    inputs: Inputs
    degree: int = 1
    """Zero leaves only the intercept."""
    intercept: bool = True
    centred: bool = True
    """Whether inputs are measured from their means, which needs an intercept."""
    splines: tuple[Spline, ...] = ()
    levels_off: bool = False
    """Whether an input that has a spline is held within its outer knots."""

    @cached_property
    def terms(self) -> Terms:
        encoding = self.inputs.encoding
        counts = np.where(encoding.levels == NUMBER, min(self.degree, MAX_COLUMNS + 1), min(self.degree, 1))
        # Each category's first level is the baseline, unless it has to stand in for the intercept.
        for source in encoding.categories[0 if self.intercept else 1 :]:
            counts[np.flatnonzero(encoding.sources == source)[:1]] = 0
        if counts.sum() + sum(spline.width for spline in self.splines) > MAX_COLUMNS:
            raise EllipsaError(
                f"A regression is limited to {MAX_COLUMNS:,} coefficients. "
                "Select fewer columns, lower the degree, or do without splines."
            )
        pairs = [(input, power) for input, count in enumerate(counts.tolist()) for power in range(1, count + 1)]
        return Terms(*np.array([(0, 0)] * self.intercept + pairs, dtype=np.int64).reshape(-1, 2).T.copy())

    @cached_property
    def names(self) -> tuple[str, ...]:
        """A name for each of the `terms`."""
        names = self.inputs.encoding.names
        return tuple(
            "intercept" if power == 0 else names[input] + (f"^{power}" if power > 1 else "")
            for input, power in zip(*self.terms, strict=True)
        )

    @cached_property
    def spline_spans(self) -> list[slice]:
        """Where the wiggles of each spline stand among the features."""
        ends = np.cumsum([len(self.terms.powers), *(spline.width for spline in self.splines)]).tolist()
        return list(map(slice, ends, ends[1:]))

    @cached_property
    def width(self) -> int:
        return len(self.terms.powers) + sum(spline.width for spline in self.splines)

    @cached_property
    def centres(self) -> Floats:
        return self.inputs.means if self.centred else np.zeros(len(self.inputs.means))

    @cached_property
    def gains(self) -> Floats:
        """(m,): an input is standardised to (input - centre) * gain. Indicators keep their unit."""
        sizes = self.inputs.sds if self.centred else np.hypot(self.inputs.means, self.inputs.sds)
        gains = reciprocal(sizes) if self.centred else 1 / np.where(sizes > 0, sizes, 1.0)
        return np.where(self.inputs.encoding.levels == NUMBER, gains, 1.0)

    @cached_property
    def rank_tolerance(self) -> float:
        """The share of a feature that may be rounding, which is larger for a column far from zero."""
        rounding = 16 * np.finfo(np.float64).eps * np.abs(self.centres * self.gains).max(initial=0.0)
        return min(max(float(rounding), _FINEST_RANK_TOLERANCE), _COARSEST_RANK_TOLERANCE)

    def cells_per_row(self, incomplete: float) -> float:
        """The size of `features`, where this share of the rows have gaps."""
        return self.width * (1 + incomplete * (2 if self._is_straight else _NODES_FOR_CURVES))

    def features(self, values: Floats, complete: bool) -> Features:
        """The features of (n, d) cells."""
        inputs, gaps = self.inputs.filled(values, complete)
        matrix = self._expand(inputs)
        if gaps is None or self._is_straight:
            return Features(matrix, gaps)
        tried = inputs[gaps.rows] + _nodes()[:, None, None] * (gaps.sds * self.inputs.sds)
        outcomes = self._expand(tried.reshape(-1, inputs.shape[1])).reshape(len(tried), len(gaps.rows), -1)
        matrix[gaps.rows] = outcomes.mean(axis=0)
        return Features(matrix, gaps, outcomes - matrix[gaps.rows])

    def variance_from_gaps(self, features: Features, coefficients: Floats) -> Floats | float:
        """(n,): the variance of features @ coefficients that comes from not knowing the missing inputs.

        Each input's effect is split into a straight line, for which the inputs' correlations count, and the rest.
        """
        gaps = features.gaps
        if gaps is None:
            return 0.0
        variance = np.zeros(len(features.matrix))
        if features.deviations is None:
            totals = np.bincount(self.terms.inputs, coefficients * self.terms.powers, len(self.gains))
            slopes = np.isnan(gaps.holes) * (totals * self.gains * self.inputs.sds)
            variance[gaps.rows] = self.inputs.variance_along(slopes, gaps)
            return variance
        by_input = np.zeros((self.width, len(self.gains)))
        by_input[np.arange(self.width), self._feature_inputs] = coefficients
        effects = features.deviations @ by_input
        straight = np.tensordot(_nodes(), effects, 1) / len(effects)
        curved = np.square(effects - _nodes()[:, None, None] * straight).mean(axis=0).sum(axis=1)
        variance[gaps.rows] = curved + self.inputs.variance_along(straight * reciprocal(gaps.sds), gaps)
        return variance

    def input_of(self, spline: Spline, matrix: Floats) -> Floats:
        """A view of the spline's standardised input among the features."""
        return matrix[:, np.flatnonzero(self.terms.inputs == spline.input)[-1]]

    def to_user_units(self, kind: type = np.float64) -> tuple[Floats, Floats]:
        """`units` and `shifts`: the user's coefficients are units * (shifts @ the coefficients of the `terms`)."""
        inputs, powers = self.terms
        gains: Floats = self.gains.astype(kind)[inputs]
        origins = -self.centres[inputs] * gains
        # The binomial theorem spreads each power of (gain * x + origin) over the lower ones and the intercept.
        lower, higher = np.nonzero(((inputs[:, None] == inputs) | (powers[:, None] == 0)) & (powers[:, None] <= powers))
        ways: Floats = np.array(list(map(math.comb, powers[higher].tolist(), powers[lower].tolist())), dtype=kind)
        shifts: Floats = np.zeros((len(powers), len(powers)), dtype=kind)
        with np.errstate(over="ignore"):
            shifts[lower, higher] = ways * origins[higher] ** (powers[higher] - powers[lower])
            return gains**powers, shifts

    def from_user_units(self, coef: Floats, centre: float, scale: float) -> Floats:
        """The coefficients of the `terms` for (y - centre) / scale, from the user's for y."""
        units, shifts = self.to_user_units()
        shifted = coef - centre * (self.terms.powers == 0)
        return np.linalg.solve(shifts, np.divide(shifted / scale, units, out=np.zeros(len(coef)), where=units > 0))

    @cached_property
    def _feature_inputs(self) -> Integers:
        return np.concatenate([self.terms.inputs, *(np.full(spline.width, spline.input) for spline in self.splines)])

    @cached_property
    def _is_straight(self) -> bool:
        return not self.splines and self.degree <= 1

    def _expand(self, inputs: Floats) -> Floats:
        matrix = standardised_powers(inputs, self.centres, self.gains, *self.terms, self.width - len(self.terms.powers))
        for spline, span in zip(self.splines, self.spline_spans, strict=True):
            standard = self.input_of(spline, matrix)
            if self.levels_off:
                np.clip(standard, spline.knots[0], spline.knots[-1], out=standard)
            matrix[:, span] = spline(standard)
        return matrix


def pieces(n_rows: int, cells_per_row: float) -> list[slice]:
    """Spans of a block whose features stay as small as a block, however many there are for each row."""
    count = max(1, round(n_rows * cells_per_row / _CELLS_AT_ONCE))
    step = max(_FEWEST_ROWS_AT_ONCE, -(-n_rows // count))
    return [slice(start, start + step) for start in range(0, max(1, n_rows), step)]


@cache
def _nodes() -> Floats:
    """Equally likely values of mean 0 and variance 1. Unlike Gauss-Hermite nodes, none lies far outside the data."""
    from scipy.special import ndtri

    quantiles = ndtri((np.arange(_NODES_FOR_CURVES) + 0.5) / _NODES_FOR_CURVES)
    return quantiles / quantiles.std()
