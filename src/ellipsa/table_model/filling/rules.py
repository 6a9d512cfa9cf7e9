"""Relations that a table keeps exactly, where a mixture could only keep them nearly."""

from functools import cached_property

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, Booleans, Floats, Integers
from ellipsa.table_model.mixture.encoding import same_value
from ellipsa.values import Frozen

# In spreads of the columns. Sums that pass through float32 or a far origin stay well within it.
TOLERANCE = 1e-5
# A relation is exact if no more than this share of the rows break it, and at least so many bear it out.
BROKEN_SHARE, LEAST_SUPPORT = 0.01, 20


def holds_exactly(broken: Booleans, cells: Floats) -> bool:
    """Of a relation among these cells (n, k), given the rows that break it."""
    n = np.count_nonzero(~np.isnan(cells).any(axis=1))
    return bool(n >= LEAST_SUPPORT and broken.sum() <= max(1, BROKEN_SHARE * n))


class Lookups(Frozen):
    """Columns that a category settles, as a country does its currency or a product its price."""

    keys: Integers
    """(r,): the category's column."""
    targets: Integers
    """(r,): the column that it settles."""
    entries: Floats
    """(r, most levels): the target's value at each level, or NaN where too few rows show it."""

    def look_up(self, values: Floats, rule: int) -> Floats:
        codes = values[:, self.keys[rule]]
        return np.append(self.entries[rule], np.nan)[np.nan_to_num(codes, nan=-1).astype(int)]

    def broken(self, values: Floats) -> Booleans:
        """(n, r)"""
        expected = (
            np.array([self.look_up(values, rule) for rule in range(len(self.keys))])
            .reshape(len(self.keys), len(values))
            .T
        )
        found = values[:, self.targets]
        return ~(same_value(found, expected) | np.isnan(found) | np.isnan(expected))


class LinearIdentities(Frozen):
    """Linear identities among numbers, such as a total or a copy: terms @ ((x - centres) / spreads) = 0."""

    terms: Floats
    """(r, d): 0 for the columns that take no part."""
    centres: Floats
    """(d,): a row that keeps them all."""
    spreads: Floats
    totals: Integers
    """(r,): the column that is in this identity alone."""

    def misses(self, values: Floats) -> tuple[Floats, Floats]:
        """Two (n, r): each sum over the observed cells, and the size of its terms."""
        standard = np.nan_to_num(((values - self.centres) / self.spreads).clip(-1e100, 1e100))
        return standard @ self.terms.T, (1 + np.abs(standard)) @ np.abs(self.terms).T

    def broken(self, values: Floats, tolerance: float = TOLERANCE) -> Booleans:
        """(n, r)"""
        with np.errstate(over="ignore"):
            misses, sizes = self.misses(values)
        return (np.abs(misses) > tolerance * sizes) & ~(np.isnan(values) @ (self.terms != 0).T)

    def solve(self, values: Floats, rule: int, rows: Integers, columns: Integers) -> Floats:
        """The value at each of these cells that makes its row keep one identity."""
        others = values[rows]
        others[np.arange(len(rows)), columns] = np.nan
        return (
            self.centres[columns] - self.spreads[columns] * self.misses(others)[0][:, rule] / self.terms[rule, columns]
        )


class ExactRelations(Frozen):
    lookups: Lookups
    sums: LinearIdentities

    @classmethod
    def none(cls, width: int, most_levels: int) -> "ExactRelations":
        empty = np.zeros(0, np.int64)
        sums = LinearIdentities(np.zeros((0, width)), np.zeros(width), np.ones(width), empty)
        return cls(Lookups(empty, empty, np.zeros((0, most_levels))), sums)

    @cached_property
    def members(self) -> Booleans:
        """(rules, d): the columns in each lookup, then in each sum."""
        columns = np.arange(self.sums.terms.shape[1])
        pairs = (columns == self.lookups.keys[:, None]) | (columns == self.lookups.targets[:, None])
        return np.vstack([pairs, self.sums.terms != 0])

    def broken(self, values: Array) -> Booleans:
        """(n, rules). A row that lacks one of a rule's cells does not break it."""
        if not len(self.members):
            return np.zeros((len(values), 0), bool)
        values = kernels.to_host(values)
        return np.hstack([self.lookups.broken(values), self.sums.broken(values)])

    def kept(self, values: Floats, free: Booleans) -> Floats:
        """With cells that are `free` (n, d) changed so that the rules hold, where the other cells allow."""
        if not len(self.members):
            return values
        values = values.copy()
        for _ in range(2):  # a cell that one rule settles may complete another
            for rule, target in enumerate(self.lookups.targets):
                entries = self.lookups.look_up(values, rule)
                np.copyto(values[:, target], entries, where=free[:, target] & ~np.isnan(entries))
            for rule, terms in enumerate(self.sums.terms):
                missing = np.isnan(values) & (terms != 0)
                # A gap takes the strain if there is one, else the total, else the weightiest term.
                fitness = free * (
                    np.abs(terms) + 1e3 * (np.arange(len(terms)) == self.sums.totals[rule]) + 1e6 * missing
                )
                rows = np.flatnonzero(fitness.any(axis=1) & (missing.sum(axis=1) <= 1))
                columns = fitness[rows].argmax(axis=1)
                values[rows, columns] = self.sums.solve(values, rule, rows, columns)
        return values
