"""How large an ensemble a table gets."""

from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers

_ROWS_PER_COMPONENT = 4
_MOST_COMPONENTS = 64
# Past this many columns each component costs so much that there are fewer.
_AFFORDABLE_WIDTH = 40
_AFFORDABLE_LONG_WIDTH = 16
_LONG_TO_SCREEN = 50_000
_LONG_TO_MODEL = 10_000
# The weights of the prior to try, in rows per column, and how many cells a sample may have for all to be affordable.
_FIRMNESS = np.array([0.2, 1.0, 4.0])
_CELLS_FOR_ALL_PRIORS = 20_000


class Plan(NamedTuple):
    robust: bool
    """Whether the fit must resist outliers, to screen the very rows that it is fitted to."""
    n_folds: int
    sizes: Integers
    """The number of components in each member, rising."""
    firmness: Floats
    """Each member's `Prior.rows_per_column`."""
    n_steps: int
    votes: Floats
    """Each member's weight in judging rows. Those with none serve only the density."""
    marginal_weight: float


def make_plan(n_distinct: int, n_evident: float, n_rows: int, width: int, robust: bool) -> Plan:
    """As many components as the sample's `n_evident` rows support, and fewer where the whole table is wide or long."""
    lean = n_rows > (_LONG_TO_SCREEN if robust else _LONG_TO_MODEL)
    n_folds = 2 if lean else 4 if n_distinct > 3000 else max(2, min(n_distinct, 5))
    affordable = _MOST_COMPONENTS * min(1, (_AFFORDABLE_WIDTH / width) ** 1.5)
    if lean and robust:
        affordable = min(affordable, np.clip(32 * (_AFFORDABLE_LONG_WIDTH / width) ** 2, 8, 32))
    largest = max(1, min(affordable, n_distinct / 2, n_evident * (1 - 1 / n_folds) / _ROWS_PER_COMPONENT))
    powers = np.arange(int(np.log2(largest)) + 1)
    sizes = 2 ** (np.union1d(0, powers[::-2]) if lean else powers)
    tried = _FIRMNESS[: 1 if robust or n_distinct * width > _CELLS_FOR_ALL_PRIORS else None]
    sizes, firmness = np.append(1, sizes[1:].repeat(len(tried))), np.append(tried[0], np.tile(tried, len(sizes) - 1))
    # Large members see the most, but can learn a table's own outliers, which the marginal surprise then has to catch.
    votes, marginal_weight = (np.sqrt(sizes), 1.0) if robust else (1.0 * sizes, 0.6)
    votes *= firmness == tried[0]
    return Plan(robust, n_folds, sizes, firmness, 10 if robust or lean else 16, votes / votes.sum(), marginal_weight)
