"""A column of numbers through its ranks, which no change of units, skew or outlier moves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu import normal
from ellipsa.kernels.cpu.lanes import elementwise
from ellipsa.linalg.covariance import standardised

MISSING = -1


class Ranked(NamedTuple):
    scores: Floats
    """(n,): the normal quantile of each cell's mid-rank, or NaN."""
    bins: Integers
    """(n,): counted from 0 with none empty, or MISSING. Equal cells share a bin."""


def ranked(cells: Floats, edges: Sequence[float] | Floats = ()) -> Ranked:
    """`edges` are the shares of the observed cells at which one bin ends and the next begins."""
    scores, bins, observed = np.full(len(cells), np.nan), np.full(len(cells), MISSING), ~np.isnan(cells)
    _, owners, counts = np.unique(cells[observed], return_inverse=True, return_counts=True)
    shares = (counts.cumsum() - counts / 2) / max(1, counts.sum())
    scores[observed] = elementwise(normal.ppf, shares, 0.0, 1.0)[owners]
    starts_bin = np.diff(np.searchsorted(edges, shares), prepend=-1) > 0
    bins[observed] = (starts_bin.cumsum() - 1)[owners]
    return Ranked(scores, bins)


def codes(cells: Floats) -> Integers:
    """A category's levels as bins."""
    return np.nan_to_num(cells, nan=MISSING).astype(np.int64)


def commonest(cells: Floats, most: int) -> Integers:
    """A category's levels as at most `most` bins, of which the last takes all the rarer ones."""
    levels = codes(cells)
    counts = np.bincount(levels[levels != MISSING])
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.append(ranks.clip(max=most - 1), MISSING)[levels]


def correlations(cells: Floats) -> Floats:
    """(d, d) of (n, d) cells of modest size. A missing cell counts as its column's mean, and a constant has zeros."""
    observed = ~np.isnan(cells)
    centred = np.where(observed, cells - np.nansum(cells, axis=0) / observed.sum(axis=0).clip(1), 0)
    return standardised(centred.T @ centred)
