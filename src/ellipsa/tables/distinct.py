"""Identical rows merged into one, so that a weight of two and a repeated row cannot be told apart."""

import numpy as np

from ellipsa.arrays import Floats, Integers


def distinct_rows(values: Floats, weights: Floats | None) -> tuple[Integers, Floats]:
    """Where each distinct row of (n, d) `values` first stands, in order, and the total weight of its copies."""
    firsts, owners = distinct_owners(values)
    return firsts, np.bincount(owners, weights).astype(np.float64)


def distinct_owners(values: Floats) -> tuple[Integers, Integers]:
    """Where each distinct row first stands, in order, and which of those each row is a copy of."""
    keys = np.ascontiguousarray(values + 0.0).view(np.dtype((np.void, 8 * values.shape[1])))[:, 0]
    _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return firsts[order], np.argsort(order)[copies]
