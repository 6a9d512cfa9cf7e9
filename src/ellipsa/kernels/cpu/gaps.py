"""Missing cells inside a tile.

For a row that lacks the cells M, under mean m and precision P, the conditional covariance of those cells is
inv(P[M, M]), and their conditional mean is m[M] - inv(P[M, M]) P[M, O] (x - m)[O]. With that mean filled in, the
complete row has the Mahalanobis distance of the observed cells, and the observed cells' log-determinant is the whole
one plus log det P[M, M]. So a row costs only one small inversion more than a complete one, whatever its pattern.
Vectors run along the components here.
"""

import math

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.elementary import log
from ellipsa.kernels.cpu.jit import inlined, subroutine
from ellipsa.kernels.cpu.simd import LANES, Vector, any_lane, at, load, put, splat, store, where
from ellipsa.kernels.cpu.tiles import scratch

_LOG_2_PI = math.log(2 * math.pi)


@subroutine
def find_gaps(by_column: Floats, count: int) -> tuple[Integers, Integers]:
    """The missing cells in row-major order: row r lacks columns[starts[r]:starts[r + 1]]. Both empty if none."""
    found = False
    for j in range(len(by_column)):
        probe = splat(0.0)
        for row in range(0, count, LANES):
            probe += abs(load(by_column, (j, row)))
        found |= any_lane(probe != probe)
    starts = np.empty(count + 1 if found else 0, np.int64)
    columns = np.empty(count * len(by_column) + 1 if found else 0, np.int64)
    n_gaps = 0
    if found:
        for row in range(count):
            starts[row] = n_gaps
            for j in range(len(by_column)):
                put(columns, n_gaps, j)
                n_gaps += math.isnan(at(by_column, (j, row)))
        starts[count] = n_gaps
    return starts, columns[:n_gaps]


@inlined
def _pair(a: int, b: int) -> int:
    """The place of an entry in a symmetric matrix stored by rows of its lower triangle."""
    high = max(a, b)
    return (high * (high + 1) >> 1) + min(a, b)


@inlined
def _negated_inverse(
    precisions: Floats, lane: int, columns: Integers, first: int, size: int, height: int, block: Floats, spare: Floats
) -> Vector:
    """Sweep the precision's block on columns[first:first + size] into minus its inverse. Returns its log det.

    Rows of `block` from `size` to `height` are solved for on the way. Where columns nearly determine each other, that
    is far more accurate than a product with the inverse.
    """
    for a in range(size):
        for b in range(a + 1):
            entry = load(precisions, (at(columns, first + a), at(columns, first + b), lane))
            store(block, (_pair(a, b), 0), entry)
    log_determinant = splat(0.0)
    for p in range(size):
        pivot = load(block, (_pair(p, p), 0))
        log_determinant += log(pivot)
        reciprocal = 1.0 / pivot
        for a in range(height):
            store(spare, (a, 0), load(block, (_pair(a, p), 0)))
        for a in range(height):
            ratio, base = load(spare, (a, 0)) * reciprocal, _pair(a, 0)
            for b in range(min(a + 1, size)):
                store(block, (base + b, 0), load(block, (base + b, 0)) - ratio * load(spare, (b, 0)))
        for a in range(height):
            store(block, (_pair(a, p), 0), load(spare, (a, 0)) * reciprocal)
        store(block, (_pair(p, p), 0), -reciprocal)
    return log_determinant


@inlined
def _workspace(starts: Integers, diagonal: bool) -> tuple[Floats, Floats]:
    most = 0
    for row in range(0 if diagonal else len(starts) - 1):
        most = max(most, starts[row + 1] - starts[row])
    return scratch(_pair(most + 1, 0), LANES), scratch(most + 1, LANES)


@subroutine
def condition(
    by_column: Floats, starts: Integers, columns: Integers, means: Floats, precisions: Floats, log_terms: Floats
) -> tuple[Floats, Floats]:
    """Each gap's conditional mean and variance, (gaps, K), from `means` (d, K) and `precisions` (d, d or 1, K).

    Adds to `log_terms` (TILE, K) what turns a filled row's log-density into that of its observed cells.
    """
    width, n_lanes = means.shape
    diagonal = precisions.shape[1] == 1
    fills, variances = scratch(len(columns), n_lanes), scratch(len(columns), n_lanes)
    block, spare = _workspace(starts, diagonal)
    residuals = scratch(width, LANES)
    for lane in range(0, n_lanes, LANES):
        for row in range(len(starts) - 1):
            first, size = at(starts, row), at(starts, row + 1) - at(starts, row)
            if size == 0:
                continue
            if diagonal:
                log_determinant = splat(0.0)
                for gap in range(first, first + size):
                    precision = load(precisions, (at(columns, gap), 0, lane))
                    log_determinant += log(precision)
                    store(fills, (gap, lane), load(means, (at(columns, gap), lane)))
                    store(variances, (gap, lane), 1.0 / precision)
            else:
                for j in range(width):
                    store(residuals, (j, 0), at(by_column, (j, row)) - load(means, (j, lane)))
                for a in range(size):
                    store(residuals, (at(columns, first + a), 0), 0.0)
                for a in range(size):
                    pull, i = splat(0.0), at(columns, first + a)
                    for j in range(width):
                        pull += load(precisions, (i, j, lane)) * load(residuals, (j, 0))
                    store(block, (_pair(size, a), 0), pull)
                log_determinant = _negated_inverse(precisions, lane, columns, first, size, size + 1, block, spare)
                for a in range(size):
                    shift = load(block, (_pair(size, a), 0))
                    store(fills, (first + a, lane), load(means, (at(columns, first + a), lane)) - shift)
                    store(variances, (first + a, lane), -load(block, (_pair(a, a), 0)))
            store(log_terms, (row, lane), load(log_terms, (row, lane)) + 0.5 * (size * _LOG_2_PI - log_determinant))
    return fills, variances


@subroutine
def add_covariances(starts: Integers, columns: Integers, precisions: Floats, weights: Floats, sums: Floats) -> None:
    """Add each row's conditional covariance, times `weights` (TILE, K), to `sums` (d * d or d, K)."""
    height = precisions.shape[1]
    block, spare = _workspace(starts, height == 1)
    for lane in range(0, precisions.shape[2], LANES):
        for row in range(len(starts) - 1):
            first, size = at(starts, row), at(starts, row + 1) - at(starts, row)
            weight = load(weights, (row, lane))
            if height == 1:
                for gap in range(first, first + size):
                    i = at(columns, gap)
                    store(sums, (i, lane), load(sums, (i, lane)) + weight / load(precisions, (i, 0, lane)))
            elif size and any_lane(weight > 0.0):
                _negated_inverse(precisions, lane, columns, first, size, size, block, spare)
                for a in range(size):
                    for b in range(a + 1):
                        entry = (at(columns, first + a) * height + at(columns, first + b), lane)
                        store(sums, entry, load(sums, entry) - weight * load(block, (_pair(a, b), 0)))


@subroutine
def widenings(starts: Integers, columns: Integers, precisions: Floats, out: Floats) -> None:
    """How many times wider each observed cell's conditional variance is for the cells that its row lacks.

    `out` is (K * d, TILE), and gets 0 for a missing cell. The precision of the observed cells is
    P[O, O] - P[O, M] inv(P[M, M]) P[M, O].
    """
    width = len(precisions)
    block, spare = _workspace(starts, False)
    ratios = scratch(width, LANES)
    for lane in range(0, len(out) // width, LANES):
        for row in range(len(starts) - 1):
            first, size = at(starts, row), at(starts, row + 1) - at(starts, row)
            _negated_inverse(precisions, lane, columns, first, size, size, block, spare)
            for j in range(width):
                whole = left = load(precisions, (j, j, lane))
                for a in range(size):
                    link = load(precisions, (at(columns, first + a), j, lane))
                    inner = 0.5 * link * load(block, (_pair(a, a), 0))
                    for b in range(a):
                        inner += load(precisions, (at(columns, first + b), j, lane)) * load(block, (_pair(a, b), 0))
                    left += 2.0 * link * inner
                store(ratios, (j, 0), where(left > 0.0, whole / left, 0.0))
            for a in range(size):
                store(ratios, (at(columns, first + a), 0), 0.0)
            for k in range(lane, min(lane + LANES, len(out) // width)):
                for j in range(width):
                    put(out, (k * width + j, row), at(ratios, (j, k - lane)))


@subroutine
def rows_of_gaps(starts: Integers, n_gaps: int) -> Integers:
    rows = np.empty(n_gaps, np.int64)
    for row in range(len(starts) - 1):
        for gap in range(starts[row], starts[row + 1]):
            put(rows, gap, row)
    return rows


@inlined
def fill_in(tile: Floats, major: Integers, minor: Integers, fills: Floats, component: int) -> None:
    for gap in range(len(major)):
        put(tile, (at(major, gap), at(minor, gap)), at(fills, (gap, component)))
