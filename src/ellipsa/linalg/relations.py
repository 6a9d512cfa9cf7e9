"""Columns that are exact functions of others."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ellipsa.arrays import Floats, Integers


class LinearRelations(NamedTuple):
    free: Integers
    """The columns that vary, and that earlier ones do not determine."""
    slopes: Floats
    """(d, d), in sds: a column that is determined holds its slopes on the free columns before it."""


def linear_relations(correlation: Floats, exact: float) -> LinearRelations:
    """A column is determined if those before it leave it under the share `exact` of its variance."""
    free, slopes = np.flatnonzero(correlation.diagonal()), np.zeros(correlation.shape)
    while len(free):
        upper, failed = lapack.dpotrf(correlation[np.ix_(free, free)])
        sound = failed - 1 if failed else len(free)
        place = min(np.flatnonzero(upper.diagonal()[:sound] ** 2 <= exact), default=sound)
        if place == len(free):
            break
        own = lapack.dpotrs(upper[:place, :place], correlation[free[:place], free[place]])[0]
        slopes[free[:place], free[place]] = np.where(own**2 > exact, own, 0)
        free = np.delete(free, place)
    return LinearRelations(free, slopes)


def duplicates(correlation: Floats, exact: float) -> LinearRelations:
    """Only copies of single columns: with few rows, any column is a function of enough others."""
    slopes = np.triu(np.where(1 - correlation**2 <= exact, correlation, 0), 1)
    copies = slopes.any(axis=0)
    slopes[copies] = 0
    return LinearRelations(np.flatnonzero((correlation.diagonal() > 0) & ~copies), slopes)
