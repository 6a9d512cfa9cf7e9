"""Moves sums about a centre to their mean."""

import math

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.kernels.cpu.jit import Out1, Out2, kernel

_SMALLEST_VARIANCE = float(np.finfo(np.float64).smallest_normal)


def centre_sums(count: float, first: Floats, second: Floats) -> tuple[float, int]:
    """In place, turn `first` (d,) into the mean's offset, and `second`, (d, d) or (d,), into the scatter about it.

    Returns:
        The largest squared offset in sds, which is the factor of accuracy lost, and the first column whose variance
        overflowed or underflowed, or -1.
    """
    assert second.shape in (first.shape, first.shape * 2)
    return _centre_sums(count, first, second.reshape(-1, len(first)))


@kernel
def _centre_sums(count: float, first: Out1, second: Out2) -> tuple[float, int]:
    root, farthest, lost = math.sqrt(count), 0.0, -1
    for j in range(len(first)):
        first[j] /= root
    for i in range(len(second)):
        for j in range(len(first)):
            second[i, j] -= first[i if len(second) > 1 else j] * first[j]
    for j in range(len(first) - 1, -1, -1):
        squares = second[j if len(second) > 1 else 0, j]
        if first[j] != 0:
            farthest = max(farthest, first[j] ** 2 / squares if squares > 0 else math.inf)
        if not squares < math.inf or (first[j] != 0 and squares < _SMALLEST_VARIANCE * count):
            lost = j
        first[j] /= root
    return farthest, lost
