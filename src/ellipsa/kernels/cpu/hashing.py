"""Whole numbers as dense codes, through an open-addressing hash table."""

from functools import cached_property

import numpy as np

from ellipsa.arrays import Integers
from ellipsa.kernels.cpu.jit import Index1, OutIndex1, kernel
from ellipsa.kernels.cpu.simd import at, put

# 2^64 over the golden ratio, which spreads consecutive keys evenly (Fibonacci hashing).
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FEW_KEYS = 2000


class Index:
    """The position of each of some distinct keys."""

    def __init__(self, keys: Integers) -> None:
        self.keys = np.ascontiguousarray(keys)

    def find(self, keys: Integers) -> Integers:
        """The position of each key, or -1."""
        codes = np.empty(len(keys), np.int64)
        _probe(np.ascontiguousarray(keys), *self._table, codes, False)
        return codes

    @cached_property
    def _table(self) -> tuple[Integers, Integers]:
        return _entered(self.keys)[:2]


def factorize(keys: Integers) -> tuple[Integers, Integers]:
    """The distinct keys, in the order in which they first come, and the position of each key among them."""
    return _entered(np.ascontiguousarray(keys), few=True)[1:]


def paired(first: Integers, second: Integers) -> Integers:
    """One key for two codes, or -1 where either is negative."""
    keys = (first << 31) | second
    return np.maximum(keys, -1, out=keys)


def scrambled(keys: Integers) -> Integers:
    """A one-to-one map that leaves no pattern, so that sums of results seldom collide (the SplitMix64 finaliser)."""
    bits = keys.view(np.uint64) + _GOLDEN
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits.view(np.int64)


def _entered(keys: Integers, few: bool = False) -> tuple[Integers, Integers, Integers]:
    """With `few`, a table that stays in the cache is tried first."""
    size = min(len(keys), _FEW_KEYS) if few else len(keys)
    slots = np.full(1 << (2 * size + 1).bit_length(), -1)
    distinct, codes = np.empty(size, np.int64), np.empty(len(keys), np.int64)
    n_distinct = _probe(keys, slots, distinct, codes, True)
    return _entered(keys) if n_distinct < 0 else (slots, distinct[:n_distinct].copy(), codes)


@kernel
def _probe(keys: Index1, slots: OutIndex1, distinct: OutIndex1, codes: OutIndex1, enter: bool) -> int:
    mask, n_distinct = len(slots) - 1, 0
    for i in range(len(keys)):
        key = at(keys, i)
        bits = np.uint64(key)
        slot = np.int64(((bits ^ (bits >> np.uint64(29))) * _GOLDEN) >> np.uint64(33)) & mask
        code = at(slots, slot)
        while code >= 0 and at(distinct, code) != key:
            slot = (slot + 1) & mask
            code = at(slots, slot)
        if enter and code < 0:
            if n_distinct == len(distinct):
                return -1
            code, n_distinct = n_distinct, n_distinct + 1
            put(slots, slot, code)
            put(distinct, code, key)
        put(codes, i, code)
    return n_distinct
