"""Searching for the columns that add up to another, or whose logarithms do.

The model of cells gives a column only the relation that predicts it best. An invoice's net is then its total without
the tax, and nothing ties the two to the quantity and the price. Here every slope is 1, and the caller bars columns.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers

# Enough pairs of rows to tell a term from noise, with a tenth of each column missing.
_ROWS = 256
# A column that merely follows the target, as a cost follows a price, can be the best first term and lead nowhere.
_STARTS = 3
# A term must take this share off the spread that is left, which chance does not in so many rows.
_LEAST_GAIN = 0.05
_FEWEST_PAIRS = 10
# The largest differences may come from wrong cells, so they count as no more than the one at this rank.
_CAPPED = 0.9


class Terms(NamedTuple):
    chosen: list[int]
    left: float
    """The share of the target's spread that they leave."""


def differences(cells: Floats) -> Floats:
    """(k, m) from (n, k): between one row and the next, in which a relation's constant cancels."""
    return np.diff(cells[np.unique(np.linspace(0, len(cells) - 1, _ROWS).astype(int))], axis=0).T


def best_terms(target: Floats, terms: Floats, owners: Integers, allowed: Booleans, most: int) -> Iterator[Terms]:
    """Each step of a few greedy searches among `differences`. Of terms with one owner, a search takes only one."""
    firsts = _left(target, terms)
    for start in np.argsort(np.where(allowed, firsts, np.inf), kind="stable")[:_STARTS].tolist():
        chosen: list[int] = []
        rest, open_, shares, left, term = target, allowed, firsts, 1.0, start
        while open_[term] and shares[term] < 1 - _LEAST_GAIN:
            rest, chosen, left = rest - terms[term], [*chosen, term], left * shares[term]
            yield Terms(chosen, float(left))
            if len(chosen) == most:
                break
            open_, shares = open_ & (owners != owners[term]), _left(rest, terms)
            term = int(np.where(open_, shares, np.inf).argmin())


def _left(rest: Floats, terms: Floats) -> Floats:
    """(k,): the share of the spread of `rest` that is left without each term, in the rows that have both."""
    sizes = np.sort(abs(rest[abs(rest) > 0]))
    cap = sizes[int(_CAPPED * len(sizes))] if len(sizes) else 0
    misses = np.minimum(abs(rest - terms), cap)
    both = ~np.isnan(misses)
    before = both @ np.nan_to_num(np.minimum(abs(rest), cap))
    usable = (before > 0) & (both.sum(axis=1) >= _FEWEST_PAIRS)
    return np.divide(misses.sum(axis=1, where=both), before, out=np.ones(len(terms)), where=usable)
