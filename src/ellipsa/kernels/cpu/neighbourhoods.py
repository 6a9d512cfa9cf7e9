"""Partial correlations of pairs of columns, each given only the neighbours of either."""

import math

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.jit import In2, Index2, Out2, inlined, kernel
from ellipsa.kernels.cpu.simd import at, put
from ellipsa.kernels.threads import for_each_span

_SPAN = 16
# A column that keeps less of its variance than this is determined by the ones before it.
_DETERMINED = 1e-10


def given_neighbours(correlation: Floats, neighbours: Integers) -> tuple[Floats, Floats]:
    """Two (d, d) matrices, filled above the diagonal: partial correlations, and how many columns each was given.

    Args:
        neighbours: (d, k): each column's neighbours, padded with -1.
    """
    assert correlation.shape == (len(neighbours),) * 2 and neighbours.max(initial=-1) < len(neighbours)
    correlation, neighbours = np.ascontiguousarray(correlation), np.ascontiguousarray(neighbours)
    partials, given = np.zeros(correlation.shape), np.zeros(correlation.shape)
    for_each_span(
        lambda span: _given_neighbours(correlation, neighbours, span.start, span.stop, partials, given),
        len(neighbours),
        _SPAN,
    )
    return partials, given


@kernel
def _given_neighbours(correlation: In2, neighbours: Index2, start: int, stop: int, partials: Out2, given: Out2) -> None:
    most = 2 * neighbours.shape[1] + 2
    columns, lower = np.empty(most, np.int64), np.empty((most, most))
    for a in range(start, stop):
        for b in range(a + 1, len(neighbours)):
            size = 0
            for column in (a, b):
                for other in neighbours[column]:
                    if other >= 0 and other != a and other != b:
                        size += _extend(correlation, other, columns, size, lower) > _DETERMINED
            given[a, b] = size
            if _extend(correlation, a, columns, size, lower) > _DETERMINED:
                left = max(_extend(correlation, b, columns, size + 1, lower), 0.0)
                shared = lower[size + 1, size]
                if left + shared * shared > _DETERMINED:
                    partials[a, b] = shared / math.sqrt(left + shared * shared)


@inlined
def _extend(correlation: Floats, column: int, columns: Integers, size: int, lower: Floats) -> float:
    """Add a row to the Cholesky factor of columns[:size], and return the variance that they leave `column`."""
    left = 1.0
    for i in range(size):
        entry = at(correlation, (at(columns, i), column))
        for j in range(i):
            entry -= at(lower, (size, j)) * at(lower, (i, j))
        entry *= at(lower, (i, i))
        put(lower, (size, i), entry)
        left -= entry * entry
    put(columns, size, column)
    put(lower, (size, size), 1 / math.sqrt(max(left, _DETERMINED)))  # the diagonal holds reciprocals
    return left
