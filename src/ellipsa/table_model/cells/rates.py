"""How often each column suffers each slip, learnt by EM: columns borrow from their table, and it from a weak prior."""

from collections.abc import Sequence

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.table_model.cells.slips import SLIPS

# One cell in five hundred is wrong, as in a table that somebody looks after. That belief is worth this many errors.
PRIOR_RATE, _PRIOR_ERRORS = 0.002, 2.0
# A table without plain slips, such as one that a program wrote, still has errors of other kinds. The rate that is
# allowed for, over the prior's, is this over the root of the number of cells.
_LEAST_LEVEL = 50.0
# The slips' prior shares are worth this many errors, and a table's rate of a slip this many in each column.
_SHARE_ERRORS, _COLUMN_ERRORS, _VAGUE_COLUMN_ERRORS = 10.0, 1.5, 8.0
# A vague slip may be this much commoner than the table's plain errors would have it.
_VAGUE_EXCESS = 3.0
# About half of the predictors' flaws stand out enough to be counted, and the first one or two may be errors.
_MISFITS_SEEN, _CHANCE_MISFITS = 0.45, 1.5
# There are always some, beside the errors. A flaw that is commoner than this, the predictors would have learnt.
_LEAST_MISFITS, _MOST_MISFITS = 0.1, 0.01
_MOST_RATE = 0.3
_SHORT_TABLE = 100_000

_VAGUE = np.array([slip.vague for slip in SLIPS])
# These show how carelessly a table was typed. Variants in case are more often the styles of its sources.
_CARELESS = ~_VAGUE & np.array([slip.kind != "case or spacing" for slip in SLIPS])
_MISPLACED = np.array([slip.kind == "another row's value" for slip in SLIPS])
# These have no cause that would favour one column.
_SCATTERED = np.array([slip.vague and slip.repeats is None for slip in SLIPS])


def prior_rates(styles: Sequence[str]) -> Floats:
    """(columns, slips)"""
    return PRIOR_RATE * np.array([[slip.share * (style in slip.styles) for slip in SLIPS] for style in styles]).reshape(
        -1, len(SLIPS)
    )


def starting_rates(styles: Sequence[str], n_cells: float) -> Floats:
    """Rates by which to pick the suspects. A long table that has as many errors as the prior expects will show them."""
    return prior_rates(styles) * min(1, np.sqrt(_SHORT_TABLE / max(n_cells, 1)))


def learnt_rates(styles: Sequence[str], errors: Floats, n_cells: Floats, new: bool = False) -> Floats:
    """From the expected number of errors found (columns, slips), and the number of filled cells in each column.

    Rows that are `new` to the model may break any number of the relations that its own rows kept.
    """
    prior = prior_rates(styles)
    expected = prior * n_cells[:, None]
    found, due = errors.sum(axis=0), expected.sum(axis=0)
    # What shows in one column only may be that column's nature.
    found -= _VAGUE * np.maximum(np.diff(np.sort(np.vstack([errors, np.zeros(len(SLIPS))]), axis=0)[-2:], axis=0)[0], 0)
    level = (found[_CARELESS].sum() + _PRIOR_ERRORS) / (due[_CARELESS].sum() + _PRIOR_ERRORS)
    level = max(level, min(1, _LEAST_LEVEL / np.sqrt(n_cells.sum() + 1)))
    weight = _SHARE_ERRORS * np.array([slip.share for slip in SLIPS])
    # Many typos are only weak evidence of many errors of other kinds.
    usual = np.where(_VAGUE, min(level, np.sqrt(level)), level)
    levels = (found + weight) / (due + weight / usual)
    levels = np.where(_VAGUE, np.clip(levels, usual / _VAGUE_EXCESS, level * _VAGUE_EXCESS), levels)
    weight = np.where(_SCATTERED, _VAGUE_COLUMN_ERRORS, _COLUMN_ERRORS)
    factors = (errors + weight) / (expected + weight / levels)
    factors = np.where(_VAGUE & ~(new & _MISPLACED), np.minimum(factors, levels * _VAGUE_EXCESS), factors)
    return np.minimum(prior * factors, _MOST_RATE)


def learnt_misfits(rates: Floats, found: Floats, n_cells: Floats) -> Floats:
    """The share of each column's cells that are right and yet defy its predictors, from the number found."""
    beyond_chance = np.maximum(found - _CHANCE_MISFITS, 0) / np.maximum(n_cells, 1)
    # A table whose other columns have flaws is no exact table.
    beyond_chance += max(found.sum() - _CHANCE_MISFITS, 0) / max(n_cells.sum(), 1)
    return np.minimum(beyond_chance / _MISFITS_SEEN + _LEAST_MISFITS * rates.sum(axis=1), _MOST_MISFITS)
