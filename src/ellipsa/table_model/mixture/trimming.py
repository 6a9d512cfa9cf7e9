"""Choosing the rows that a robust fit starts from."""

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.distributions.stack import MixtureStack
from ellipsa.table_model.mixture.columns import Shapes
from ellipsa.table_model.mixture.encoding import Encoded
from ellipsa.table_model.mixture.levels import Levels
from ellipsa.table_model.mixture.tally import Tally

_TRIMMED = 0.1
# Among more, no one value can decide a row's rank.
_MOST_VALUES = 200


class Trimmer:
    """Leaves out the most surprising tenth of the rows, but never a whole kind of row.

    A broad population, a rare label or grade, a cell off its spike and a filled cell all lower a row's density without
    making it an outlier, so what they explain is taken off its surprise first.
    """

    def __init__(
        self, shapes: Shapes, levels: Levels, values: Floats, rows: Encoded, populations: Integers, weights: Floats
    ) -> None:
        numbers, closed = values[:, shapes.encoding.number_columns], np.nonzero(~np.isnan(shapes.closed_sets))
        labels, at_spike = np.nan_to_num(levels.indicators(rows.levels)), numbers == shapes.spikes
        at_value = (
            numbers[:, closed[0]] == shapes.closed_sets[closed] if len(closed[0]) <= _MOST_VALUES else numbers[:, :0]
        )
        marks = np.hstack([labels, at_spike, at_value, np.isnan(values)])
        self._kinds = np.hstack([populations[:, None] == np.unique(populations), marks[:, marks.any(axis=0)]])
        self._rows, self._weights = rows, weights

    def likelier(self, stack: MixtureStack) -> Booleans:
        numbers, levels = self._rows
        surprises = -kernels.on(numbers).log_mixtures(numbers, stack.components, levels).mean(axis=1)
        middle, high = self._quantiles(surprises, np.array([0.5, 1 - _TRIMMED]))
        tamed, weighted = surprises.clip(None, 2 * high - middle) - middle, self._kinds.T * self._weights
        # The ridge keeps a kind of a row or two from explaining those rows away.
        effects = np.linalg.solve(weighted @ self._kinds + 5 * np.eye(len(weighted)), weighted @ tamed)
        residuals = surprises - self._kinds @ effects
        return residuals <= self._quantiles(residuals, np.array([1 - _TRIMMED])) + 1e-4  # nats: ties stay together

    def _quantiles(self, values: Floats, shares: Floats) -> Floats:
        order = np.argsort(values)
        return Tally(values[order], self._weights[order]).quantiles(shares)
