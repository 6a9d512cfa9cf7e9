"""Texts as runs of code points: which lie one edit apart, and what the edit is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Booleans, Integers
from ellipsa.kernels.cpu.jit import Index1, OutIndex1, kernel

NOTHING, SWAP = -1, -2
# Any large odd number serves as the base of a polynomial hash modulo 2^64.
_BASE = 0x2545F4914F6CDD1D


class Letters(NamedTuple):
    """Texts end to end."""

    points: Integers
    starts: Integers
    """(n + 1,)"""

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Letters":
        points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.int64)
        return cls(points, np.append(0, np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)))))

    @property
    def lengths(self) -> Integers:
        return np.diff(self.starts)


def deletion_hashes(letters: Letters) -> tuple[Integers, Integers]:
    """A hash of each text whole, and without each of its characters in turn, and the text that each belongs to.

    Two texts that are one edit apart share one of these.
    """
    owners = np.repeat(np.arange(len(letters.starts) - 1), letters.lengths + 1)
    hashes = np.empty(len(owners), np.int64)
    _deletion_hashes(letters.points, letters.starts, hashes)
    return hashes, owners


def first_edits(written: Letters, meant: Letters, pairs: Integers) -> tuple[Integers, Integers, Booleans, Booleans]:
    """For pairs (2, n) of texts, the character that the first edit took out of `meant`, and the one that it put in.

    Either may be NOTHING. Where neighbours changed places, what was put in is SWAP. Then come whether that
    edit is the only one, and whether it is also at the end of the text.
    """
    lost, gained, last = np.empty((3, pairs.shape[1]), np.int64)
    firsts, seconds = np.ascontiguousarray(pairs)
    _first_edits(*written, *meant, firsts, seconds, lost, gained, last)
    return lost, gained, last > 0, last > 1


@kernel
def _deletion_hashes(points: Index1, starts: Index1, hashes: OutIndex1) -> None:
    for text in range(len(starts) - 1):
        first, last = starts[text], starts[text + 1]
        head = 0
        for at in range(first, last):
            hashes[at + text] = head
            head = head * _BASE + points[at] + 1
        hashes[last + text] = head
        tail, power = 0, 1
        for at in range(last - 1, first - 1, -1):
            hashes[at + text] = hashes[at + text] * power + tail
            tail += (points[at] + 1) * power
            power *= _BASE


@kernel
def _first_edits(
    written: Index1,
    written_starts: Index1,
    meant: Index1,
    meant_starts: Index1,
    firsts: Index1,
    seconds: Index1,
    lost: OutIndex1,
    gained: OutIndex1,
    last: OutIndex1,
) -> None:
    for pair in range(len(firsts)):
        a, a_end = written_starts[firsts[pair]], written_starts[firsts[pair] + 1]
        b, b_end = meant_starts[seconds[pair]], meant_starts[seconds[pair] + 1]
        while a < a_end and b < b_end and written[a] == meant[b]:
            a, b = a + 1, b + 1
        longer = (a_end - a) - (b_end - b)
        lost[pair] = meant[b] if longer <= 0 and b < b_end else NOTHING
        gained[pair] = written[a] if longer >= 0 and a < a_end else NOTHING
        if longer == 0 and a + 1 < a_end and written[a] == meant[b + 1] and written[a + 1] == meant[b]:
            gained[pair] = SWAP
            a, b = a + 1, b + 1
        a, b = a + (longer >= 0), b + (longer <= 0)
        at_end = a == a_end
        while a < a_end and b < b_end and written[a] == meant[b]:
            a, b = a + 1, b + 1
        last[pair] = (a == a_end and b == b_end) * (1 + at_end)
