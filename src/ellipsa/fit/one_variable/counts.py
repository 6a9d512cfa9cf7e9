"""Totals of a column of counts: of successes in trials, or of events in an exposure."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, TableLike
from ellipsa.distributions import parameters
from ellipsa.fit.one_variable.observations import observed, open_column, refuse_any
from ellipsa.progress import Reporter
from ellipsa.tables.rows import Block


class CountData:
    """Counts, each with its `n`: a number of trials, which it cannot exceed, or else an exposure."""

    def __init__(self, x: TableLike, n: Any, weights: Any, report: Reporter, *, of_trials: bool) -> None:
        self.n = (parameters.whole if of_trials else parameters.positive)("n", n)
        self._rows = open_column(x, weights, report, target=self.n if self.n.ndim else None)
        self._common_n, self._of_trials = None if self.n.ndim else self.n, of_trials

    def totals(self) -> Floats:
        """One pass: the weight of the rows, of the counts, and of the failures or else the exposures."""
        return self._rows.reduce(partial(_totals, n=self._common_n, of_trials=self._of_trials))

    def loglik(self, distribution_for: Callable[[Any], Any]) -> float:
        """One pass, under the distribution that the function gives for an `n`."""
        return self._rows.reduce(partial(_loglik, n=self._common_n, distribution_for=distribution_for))


def _totals(block: Block, n: Any, of_trials: bool) -> Floats:
    values, weights = observed(block)
    sizes = kernels.to_host(block.target) if n is None else n
    wrong, remedy = (values < 0) | (values > np.floor(values)), "give whole numbers from 0 up"
    if of_trials:
        wrong, remedy = wrong | (values > sizes), "give 0 or 1" if n == 1 else "give whole numbers from 0 to n"
    refuse_any(block, wrong, remedy)
    values = values if block.complete else np.nan_to_num(values)
    return np.array([weights.sum(), weights @ values, weights @ (sizes - of_trials * values)])


def _loglik(block: Block, n: Any, distribution_for: Callable[[Any], Any]) -> float:
    values, weights = observed(block)
    return kernels.weighted_total(
        distribution_for(kernels.to_host(block.target) if n is None else n).logpmf(values), weights
    )
