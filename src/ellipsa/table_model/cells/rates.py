"""How often each column suffers each slip, learnt by EM: columns borrow from their table, and it from a weak prior."""

from collections.abc import Sequence

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.table_model.cells.slips import SLIPS

# One cell in five hundred is wrong, as in a table that somebody looks after. That belief is worth this many errors.
PRIOR_RATE, _PRIOR_ERRORS = 0.002, 2.0
# The slips' prior shares are worth this many errors, and a table's rate of a slip this many in each column.
_SHARE_ERRORS, _COLUMN_ERRORS, _VAGUE_COLUMN_ERRORS = 10.0, 1.5, 8.0
# A vague slip may be this much commoner than the table's plain errors would have it.
_VAGUE_EXCESS = 3.0
_MOST_RATE = 0.3
_SHORT_TABLE = 100_000

_VAGUE = np.array([slip.vague for slip in SLIPS])


def prior_rates(styles: Sequence[str]) -> Floats:
    """(columns, slips)"""
    return PRIOR_RATE * np.array([[slip.share * (style in slip.styles) for slip in SLIPS] for style in styles]).reshape(
        -1, len(SLIPS)
    )


def starting_rates(styles: Sequence[str], n_cells: float) -> Floats:
    """Rates by which to pick the suspects. A long table that has as many errors as the prior expects will show them."""
    return prior_rates(styles) * min(1, np.sqrt(_SHORT_TABLE / max(n_cells, 1)))


def learnt_rates(styles: Sequence[str], errors: Floats, n_cells: Floats) -> Floats:
    """From the expected number of errors found (columns, slips), and the number of filled cells in each column."""
    prior = prior_rates(styles)
    expected = prior * n_cells[:, None]
    found, due = errors.sum(axis=0), expected.sum(axis=0)
    level = (found[~_VAGUE].sum() + _PRIOR_ERRORS) / (due[~_VAGUE].sum() + _PRIOR_ERRORS)
    weight = _SHARE_ERRORS * np.array([slip.share for slip in SLIPS])
    levels = (found + weight) / (due + weight / level)
    levels = np.where(_VAGUE, np.clip(levels, level / _VAGUE_EXCESS, level * _VAGUE_EXCESS), levels)
    weight = np.where(_VAGUE, _VAGUE_COLUMN_ERRORS, _COLUMN_ERRORS)
    factors = (errors + weight) / (expected + weight / levels)
    factors = np.where(_VAGUE, np.minimum(factors, levels * _VAGUE_EXCESS), factors)
    return np.minimum(prior * factors, _MOST_RATE)
