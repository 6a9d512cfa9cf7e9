"""Partial correlations of pairs of columns, each given only the neighbours of either."""

import math

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.jit import In2, Index2, Out2, inlined, kernel, subroutine
from ellipsa.kernels.cpu.simd import LANES, at, load, put, splat, store
from ellipsa.kernels.cpu.tiles import scratch
from ellipsa.kernels.threads import ordered_map
from ellipsa.progress import Reporter, silent

# A column that keeps less of its variance than this is determined by the ones before it.
_DETERMINED = 1e-10


def given_neighbours(correlation: Floats, neighbours: Integers, report: Reporter = silent) -> tuple[Floats, Floats]:
    """Two (d, d) matrices, filled above the diagonal: partial correlations, and how many columns each was given.

    Args:
        neighbours: (d, k): each column's neighbours, padded with -1.
    """
    assert correlation.shape == (len(neighbours),) * 2 and neighbours.max(initial=-1) < len(neighbours)
    correlation, neighbours = np.ascontiguousarray(correlation), np.ascontiguousarray(neighbours)
    partials, given = np.zeros(correlation.shape), np.zeros(correlation.shape)
    starts = range(0, len(neighbours), LANES)
    done = ordered_map(lambda start: _given_neighbours(correlation, neighbours, start, partials, given), starts)
    for start, _ in zip(starts, done, strict=True):
        # Each column is paired with the later ones, so the work left shrinks as a square.
        report("Testing pairs", len(neighbours) ** 2 - (len(neighbours) - start) ** 2, len(neighbours) ** 2)
    return partials, given


@kernel
def _given_neighbours(correlation: In2, neighbours: Index2, start: int, partials: Out2, given: Out2) -> None:
    """The pairs (a, b) for a vector's worth of columns a from `start`, one in each lane.

    A pair needs the Cholesky factor of a's neighbours, b's neighbours, b and a, in that order. Its first columns depend
    on a alone, so they are computed once, for every row that may follow.
    """
    width, most = neighbours.shape
    lanes = min(LANES, width - start)
    leading, n_leading = _leading_columns(correlation, neighbours, start, lanes)
    lower, inverses = scratch(most + 2, (2 * most + 2) * LANES), scratch(most + 2, LANES)
    targets, left = scratch(most + 2, LANES), scratch(2, LANES)
    columns, sizes = np.empty(2 * most + 2, np.int64), np.empty(LANES)
    alone = np.empty((2 * most + 2, 2 * most + 2))
    own = scratch(1, most * LANES)
    for lane in range(lanes):
        own[0, lane : most * LANES : LANES] = leading[start + lane, lane : most * LANES : LANES]
    for b in range(start + 1, width):
        size = 0
        for other in neighbours[b]:
            put(columns, size, other)
            size += other >= 0 and other != b
        put(columns, size, b)
        sizes[:] = n_leading
        for i in range(size + 1):
            column = at(columns, i)
            for j in range(i):
                store(targets, (j, 0), splat(at(correlation, (column, at(columns, j)))))
            _extend_lanes(leading[column], most, i, targets, inverses, lower, left[0])
            for lane in range(lanes):
                adds = at(left, (0, lane)) > _DETERMINED and column != start + lane
                put(inverses, (i, lane), 1 / math.sqrt(at(left, (0, lane))) if adds else 0.0)
                put(sizes, lane, at(sizes, lane) + (adds and i < size))
        for j in range(size + 1):
            for lane in range(lanes):
                put(targets, (j, lane), at(correlation, (at(columns, j), start + lane)))
        _extend_lanes(own[0], most, size + 1, targets, inverses, lower, left[1])
        for lane in range(min(lanes, b - start)):
            shared = at(lower, (size + 1, (most + size) * LANES + lane))
            variance = max(at(left, (1, lane)), 0.0) + shared * shared
            given[start + lane, b] = at(sizes, lane)
            if variance > _DETERMINED:
                partials[start + lane, b] = shared / math.sqrt(variance)
    # Where b is one of a's neighbours it has to be left out of them.
    for a in range(start, start + lanes):
        for b in neighbours[a]:
            if b > a:
                partials[a, b], given[a, b] = _one_pair(correlation, neighbours, a, b, columns, alone)


@subroutine
def _leading_columns(correlation: Floats, neighbours: Integers, start: int, lanes: int) -> tuple[Floats, Floats]:
    """Every column's row of the factor of each lane's neighbours, and how many of those add anything."""
    width, most = neighbours.shape
    leading, counts, factor = scratch(width, most * LANES), np.zeros(LANES), np.empty((most, width))
    for lane in range(lanes):
        size = 0
        for other in neighbours[start + lane]:
            if other < 0 or other == start + lane:
                continue
            for j in range(width):
                put(factor, (size, j), at(correlation, (other, j)))
            for i in range(size):
                slope = at(factor, (i, other))
                for j in range(width):
                    put(factor, (size, j), at(factor, (size, j)) - slope * at(factor, (i, j)))
            if at(factor, (size, other)) > _DETERMINED:
                inverse = 1 / math.sqrt(at(factor, (size, other)))
                for j in range(width):
                    put(factor, (size, j), at(factor, (size, j)) * inverse)
                    put(leading, (j, size * LANES + lane), at(factor, (size, j)))
                size += 1
        counts[lane] = size
    return leading, counts


@inlined
def _extend_lanes(
    leading: Floats, most: int, row: int, targets: Floats, inverses: Floats, lower: Floats, left: Floats
) -> None:
    """`_extend` in every lane, for a row that begins with `leading` and has these correlations with those above."""
    variance = splat(1.0)
    for k in range(0, most * LANES, LANES):
        entry = load(leading, k)
        store(lower, (row, k), entry)
        variance = variance - entry * entry
    for j in range(row):
        entry = load(targets, (j, 0))
        for k in range(0, (most + j) * LANES, LANES):
            entry = entry - load(lower, (row, k)) * load(lower, (j, k))
        entry = entry * load(inverses, (j, 0))
        store(lower, (row, (most + j) * LANES), entry)
        variance = variance - entry * entry
    store(left, 0, variance)


@subroutine
def _one_pair(
    correlation: Floats, neighbours: Integers, a: int, b: int, columns: Integers, lower: Floats
) -> tuple[float, int]:
    size = 0
    for column in (a, b):
        for other in neighbours[column]:
            if other >= 0 and other != a and other != b:
                size += _extend(correlation, other, columns, size, lower) > _DETERMINED
    if _extend(correlation, a, columns, size, lower) <= _DETERMINED:
        return 0.0, size
    left = max(_extend(correlation, b, columns, size + 1, lower), 0.0)
    shared = lower[size + 1, size]
    return (shared / math.sqrt(left + shared * shared) if left + shared * shared > _DETERMINED else 0.0), size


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
