"""What the counts of a column's distinct values say about values yet to come."""

import numpy as np

from ellipsa.arrays import Booleans, Floats

# The count credited to a kind of event that has not been seen. It is under Jeffreys' half, since in a table the
# first exception to a habit is more often a slip than not.
UNSEEN_COUNT = 0.3
# Where fewer cells than this repeat, a value that came once is unlikely to come again, and is not stored.
_REPEATING = 0.2


def worth_keeping(counts: Floats) -> Booleans:
    return counts > (counts[counts > 1].sum() < _REPEATING * counts.sum())


def discount(counts: Floats) -> float:
    """What each count overstates, from the numbers of values seen once and twice (Ney, Essen and Kneser, 1994)."""
    once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    return float((once + 0.5) / (once + 2 * twice + 1))


def peers(counts: Floats) -> Floats:
    """For each count, about how many other values have it: an average over the counts from half to twice as large."""
    ordered = np.sort(counts)
    near = ordered.searchsorted(2 * counts) - ordered.searchsorted(counts / 2, "right") - 1
    return (near + UNSEEN_COUNT) / (1.5 * counts - 0.5)
