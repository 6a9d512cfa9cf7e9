"""Rare is not wrong: a row is excused as far as it is ordinary among its peers.

Peers share a label, a value that many rows hold, a gap or a cluster. Executives are far from a payroll's other rows,
but not from each other. So each such kind of row that tends to be strange has a centre and a spread of its own.
"""

from typing import Any, ClassVar

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.consistency import require
from ellipsa.table_model.cells.parts import Part

# Fewer rows could be one error, made a few times over.
FEWEST_PEERS = 5
# A number with no more values than this is a grade or a code, and each value is a kind of its own.
_MOST_GRADES = 12
# Rounding gives a value about as many rows as its neighbours have. This many times more is a choice.
_SPIKE_RATIO = 4
# A strangeness of 0 is the median of a table's rows, and 1 is this quantile.
UNIT_QUANTILE = 0.85
# What peers excuse a row to: that of one normal row in twenty, so it still ranks high but is not flagged.
EXCUSED = 1.8
# For a normal, the distance from the median to that quantile over the distance to the upper quartile.
_PER_QUARTILE = 1.54
# In standard errors. A row has dozens of kinds, and none must excuse it by chance.
_SIGNIFICANT = 3.5


class ColumnPeers(Part):
    """A column's kinds of row: one for each shared value, one for any other value, and one for a gap."""

    column: int
    values: Floats
    centres: Floats
    """The median strangeness of each kind's rows, or 0 for a kind that is like the rest."""
    spreads: Floats
    """At least 1."""

    SAVED: ClassVar[dict[str, Any]] = {
        "column": int,
        "values": (Floats, "v"),
        "centres": (Floats, "k"),
        "spreads": (Floats, "k"),
    }

    def among(self, strangeness: Floats, values: Floats) -> Floats:
        """(n,): each row's strangeness among the rows of its kind."""
        kinds = _kinds(self.values, values[:, self.column])
        return (strangeness - self.centres[kinds]) / self.spreads[kinds]

    def check(self) -> None:
        require(len(self.centres) == len(self.values) + 2 and (self.spreads >= 1).all(), "its peers do not add up")


def fit_peers(strangeness: Floats, values: Floats, labelled: Booleans, counts: Integers) -> tuple[ColumnPeers, ...]:
    """From distinct rows (n, d), each of which is `counts` pieces of evidence. `labelled` (d,) marks the categories."""
    order = np.argsort(strangeness)
    order = order.repeat(counts[order])
    strangeness, peers = strangeness[order], []
    first_high = strangeness.searchsorted(1, "right")
    share = max(1 - first_high / len(order), 1 - UNIT_QUANTILE)
    for column, cells in enumerate(values.T[:, order]):
        shared = _shared_values(cells, labelled[column])
        if not len(shared) and not np.isnan(cells).any():
            continue
        kinds = _kinds(shared, cells)
        sizes, high = (np.bincount(each, minlength=len(shared) + 2) for each in (kinds, kinds[first_high:]))
        raised = (sizes >= FEWEST_PEERS) & (high - share * sizes > _SIGNIFICANT * np.sqrt(share * (1 - share) * sizes))
        if raised.any():
            members, centres, spreads = np.flatnonzero(raised[kinds]), np.zeros(len(sizes)), np.ones(len(sizes))
            ordered, sizes = strangeness[members[np.argsort(kinds[members], kind="stable")]], sizes[raised]
            median, quartile = (ordered[sizes.cumsum() - sizes + (sizes - 1) * quarters // 4] for quarters in (2, 3))
            centres[raised], spreads[raised] = median.clip(0), (_PER_QUARTILE * (quartile - median)).clip(1)
            peers.append(ColumnPeers(column, shared, centres, spreads))
    return tuple(peers)


def _shared_values(cells: Floats, labelled: bool) -> Floats:
    distinct, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    shared = counts >= FEWEST_PEERS
    if not labelled and len(distinct) > _MOST_GRADES:
        shared &= counts >= _SPIKE_RATIO * (1 + np.maximum(np.append(0, counts[:-1]), np.append(counts[1:], 0)))
    return distinct[shared]


def _kinds(shared: Floats, cells: Floats) -> Integers:
    kinds = np.append(shared, [np.inf, np.nan])
    places = kinds.searchsorted(cells)
    return np.where(kinds[places] > cells, len(shared), places)
