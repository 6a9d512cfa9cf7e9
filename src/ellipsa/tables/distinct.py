"""Identical rows merged into one, so that a weight of two and a repeated row cannot be told apart."""

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.tables.rounding_step import rounding_step
from ellipsa.tables.rows import Block

_MOST_COPIES = 5
_FEW_VALUES = 20


def distinct_rows(values: Floats, weights: Floats | None) -> tuple[Integers, Floats]:
    """Where each distinct row of (n, d) `values` first stands, in order, and the total weight of its copies."""
    firsts, owners = distinct_owners(values)
    return firsts, np.bincount(owners, weights).astype(np.float64)


def distinct_owners(values: Floats) -> tuple[Integers, Integers]:
    """Where each distinct row first stands, in order, and which of those each row is a copy of."""
    leading = np.sort(values[:, 0])
    if (leading[1:] > leading[:-1]).all():  # one column often tells all rows apart, and is far quicker to sort
        return np.arange(len(values)), np.arange(len(values))
    bits = np.ascontiguousarray(values + 0.0).view(np.uint64)
    # Hashes sort several times as fast as whole rows, which are compared only if two hashes collide.
    mixers = np.random.default_rng(0).integers(2**63, size=bits.shape[1], dtype=np.uint64) * 2 + 1
    _, firsts, copies = np.unique((bits ^ (bits >> 32)) @ mixers, return_index=True, return_inverse=True)
    if len(firsts) < len(bits) and not np.array_equal(bits[firsts[copies]], bits):
        _, firsts, copies = np.unique(bits, axis=0, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return firsts[order], np.argsort(order)[copies]


def observations(sample: Block) -> tuple[Block, float]:
    """A sample with a target, ready to be dealt into folds, and how many independent rows one unit of weight is worth.

    Copies of a row are one observation, which no model that saw a twin should score, unless the table is so coarse
    that they arise by chance. Then each is split in up to five again.
    """
    assert sample.target is not None
    rows, weights = distinct_rows(np.column_stack([sample.values, sample.target]), sample.weights)
    total = float(weights.sum())
    worth = len(rows) / total
    if total > 1.5 * len(rows) and sum(map(_log_possible_values, sample.values[rows].T)) <= np.log(total):
        copies = np.clip(weights, 1, _MOST_COPIES).astype(np.int64)
        rows, weights, worth = np.repeat(rows, copies), np.repeat(weights / copies, copies), 1.0
    return Block(sample.values[rows], weights, sample.target[rows], complete=sample.complete), worth


def _log_possible_values(column: Floats) -> float:
    """A column of a few values may take only those. One of many may take any that its finest step allows."""
    values = np.unique(column[~np.isnan(column)])
    if len(values) <= _FEW_VALUES:
        return float(np.log(max(1, len(values))))
    return float(np.log(np.ptp(values)) - np.log(rounding_step(values, quantile=0)))
