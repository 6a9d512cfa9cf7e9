"""The inner loops, on tiles of rows small enough to stay in the nearest cache.

A tile is kept by column, (d, TILE), where vectors run along rows, and by row, (TILE, d), where they run along columns.
"""

import math

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.elementary import exp, log
from ellipsa.kernels.cpu.jit import inlined, subroutine
from ellipsa.kernels.cpu.simd import (
    LANES,
    Vector,
    at,
    copy_transposed,
    load,
    maximum,
    prefetch,
    put,
    splat,
    store,
    where,
)

TILE = 128
# A pitch that is a power of two would map every column to the same cache sets.
PITCH = TILE + 8
STRIP = 2 * LANES


@inlined
def padded(count: int) -> int:
    """`count` rounded up to whole cache lines, which are whole vectors too."""
    return (count + 7) // 8 * 8


@inlined
def staggered(count: int) -> int:
    """`count` rounded up to an odd number of cache lines, so that rows of this length spread over every cache set."""
    return padded(count) | 8


@subroutine
def scratch(rows: int, columns: int) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    memory = np.zeros(rows * columns + 8)
    skip = -(np.int64(memory.ctypes.data) // 8) % 8
    return memory[skip : skip + rows * columns].reshape((rows, columns))


@subroutine
def read_by_column(values: Floats, start: int, count: int, by_column: Floats) -> None:
    width, rows = values.shape[1], count - count % LANES
    if values.strides[0] == 8:
        for j in range(width):
            for row in range(0, rows, LANES):
                store(by_column, (j, row), load(values, (start + row, j)))
                prefetch(values, (start + row + TILE, j))
    elif values.strides[1] == 8 and width >= LANES:
        for row in range(0, rows, LANES):
            for j in range(0, width, LANES):
                corner = min(j, width - LANES)  # the last square overlaps the one before
                copy_transposed(values, (start + row, corner), by_column, (corner, row))
                for line in range(LANES):
                    prefetch(values, (start + row + line + TILE, j))
    else:
        for row in range(0, rows, LANES):
            for j in range(width):
                for lane in range(LANES):
                    put(by_column, (j, row + lane), at(values, (start + row + lane, j)))
    for row in range(rows, count):
        for j in range(width):
            put(by_column, (j, row), at(values, (start + row, j)))


@subroutine
def read_by_row(values: Floats, start: int, count: int, by_row: Floats) -> None:
    width = values.shape[1]
    if values.strides[0] == 8 and min(width, count) >= LANES:
        read_by_column(values[start : start + count].T, 0, width, by_row)
        return
    whole = width - width % LANES if values.strides[1] == 8 else 0
    for row in range(count):
        for j in range(0, whole, LANES):
            store(by_row, (row, j), load(values, (start + row, j)))
            prefetch(values, (start + row + TILE, j))
        for j in range(whole, width):
            put(by_row, (row, j), at(values, (start + row, j)))


@inlined
def four_products(
    by_column: Floats, row: int, centre: Floats, matrix: Floats, last: int, width: int
) -> tuple[Vector, ...]:
    """Matrix rows last - 3 to last, over `width` columns, times a centred strip: two vectors for each.

    Eight accumulators keep both multipliers busy and fit AVX2's registers. Rows before the first repeat it.
    """
    i0, i1, i2 = max(last - 3, 0), max(last - 2, 0), max(last - 1, 0)
    a0 = b0 = a1 = b1 = a2 = b2 = a3 = b3 = splat(0.0)
    for j in range(width):
        a = load(by_column, (j, row)) - at(centre, j)
        b = load(by_column, (j, row + LANES)) - at(centre, j)
        w0, w1, w2, w3 = at(matrix, (i0, j)), at(matrix, (i1, j)), at(matrix, (i2, j)), at(matrix, (last, j))
        a0, b0, a1, b1 = a0 + a * w0, b0 + b * w0, a1 + a * w1, b1 + b * w1
        a2, b2, a3, b3 = a2 + a * w2, b2 + b * w2, a3 + a * w3, b3 + b * w3
    return a0, b0, a1, b1, a2, b2, a3, b3


@inlined
def quadratic_forms(by_column: Floats, count: int, mean: Floats, whitener: Floats, out: Floats) -> None:
    """|W (x - mean)|**2 per row, for lower triangular W, or a diagonal one given as a single row."""
    width = len(mean)
    for row in range(0, count, STRIP):
        a = b = splat(0.0)
        if len(whitener) == 1:
            for j in range(width):
                za = (load(by_column, (j, row)) - at(mean, j)) * at(whitener, (0, j))
                zb = (load(by_column, (j, row + LANES)) - at(mean, j)) * at(whitener, (0, j))
                a, b = a + za * za, b + zb * zb
        else:
            for last in range(width - 1, -1, -4):
                a0, b0, a1, b1, a2, b2, a3, b3 = four_products(by_column, row, mean, whitener, last, last + 1)
                a, b = a + a3 * a3, b + b3 * b3
                if last >= 1:
                    a, b = a + a2 * a2, b + b2 * b2
                if last >= 2:
                    a, b = a + a1 * a1, b + b1 * b1
                if last >= 3:
                    a, b = a + a0 * a0, b + b0 * b0
        store(out, row, a)
        store(out, row + LANES, b)


@subroutine
def normalise(terms: Floats, first: int, stop: int, count: int, log_totals: Floats) -> None:
    """Replace the log-terms in terms[first:stop] by their shares of each row's total, whose log is written out."""
    for row in range(0, count, LANES):
        peak = load(terms, (first, row))
        if stop - first == 1:
            store(log_totals, row, peak)
            store(terms, (first, row), 1.0)
            continue
        for k in range(first + 1, stop):
            peak = maximum(load(terms, (k, row)), peak)
        peak = where(abs(peak) < math.inf, peak, 0.0)
        total = splat(0.0)
        for k in range(first, stop):
            share = exp(load(terms, (k, row)) - peak)
            store(terms, (k, row), share)
            total += share
        store(log_totals, row, peak + log(total))
        scale = 1.0 / total
        for k in range(first, stop):
            store(terms, (k, row), load(terms, (k, row)) * scale)


@inlined
def rows_with_weight(weights: Floats, count: int, chosen: Integers) -> int:
    """List the rows of positive weight, without a branch to mispredict."""
    found = 0
    for row in range(count):
        put(chosen, found, row)
        found += at(weights, row) > 0
    return found


@subroutine
def add_sums(
    by_row: Floats, chosen: Integers, weights: Floats, centre: Floats, work: Floats, first: Floats, second: Floats
) -> float:
    """Add the chosen rows' weighted sums about `centre`, and return their weight.

    Widths are padded. `second` gets its lower triangle, or the diagonal if it has one row. `work` is (2 TILE, width).
    """
    width, count = len(centre), len(chosen)
    weight_total = 0.0
    for j in range(0, width, LANES):
        middle = load(centre, j)
        linear = square = splat(0.0)
        weight_total = 0.0
        for slot in range(count):
            row = at(chosen, slot)
            centred = load(by_row, (row, j)) - middle
            weighted = centred * at(weights, row)
            store(work, (slot, j), centred)
            store(work, (TILE + slot, j), weighted)
            linear, square = linear + weighted, square + weighted * centred
            weight_total += at(weights, row)
        store(first, j, load(first, j) + linear)
        if len(second) == 1:
            store(second, (0, j), load(second, (0, j)) + square)
    if len(second) > 1:
        for i in range(0, width, 8):
            # Sixteen accumulators need AVX-512's 32 registers. They halve the loads for each product.
            paired = (i + 8) // STRIP * STRIP if LANES == 8 else 0
            for j in range(0, paired, STRIP):
                _add_paired_outer_products(work, count, i, j, second)
            for j in range(paired, i + 8, LANES):
                _add_outer_products(work, count, i, j, second)
    return weight_total


@inlined
def _add_outer_products(work: Floats, count: int, i: int, j: int, second: Floats) -> None:
    sums = _eight_zeros()
    for slot in range(count):
        sums = _plus_products(sums, load(work, (slot, j)), work, TILE + slot, i)
    _add_eight(sums, i, j, second)


@inlined
def _add_paired_outer_products(work: Floats, count: int, i: int, j: int, second: Floats) -> None:
    left = right = _eight_zeros()
    for slot in range(count):
        left = _plus_products(left, load(work, (slot, j)), work, TILE + slot, i)
        right = _plus_products(right, load(work, (slot, j + LANES)), work, TILE + slot, i)
    _add_eight(left, i, j, second)
    _add_eight(right, i, j + LANES, second)


@inlined
def _eight_zeros() -> tuple[Vector, ...]:
    zero = splat(0.0)
    return zero, zero, zero, zero, zero, zero, zero, zero


@inlined
def _plus_products(sums: tuple[Vector, ...], x: Vector, work: Floats, row: int, i: int) -> tuple[Vector, ...]:
    """Eight sums, each plus `x` times its own entry of work[row, i:i + 8]."""
    return (
        sums[0] + x * at(work, (row, i)),
        sums[1] + x * at(work, (row, i + 1)),
        sums[2] + x * at(work, (row, i + 2)),
        sums[3] + x * at(work, (row, i + 3)),
        sums[4] + x * at(work, (row, i + 4)),
        sums[5] + x * at(work, (row, i + 5)),
        sums[6] + x * at(work, (row, i + 6)),
        sums[7] + x * at(work, (row, i + 7)),
    )


@inlined
def _add_eight(sums: tuple[Vector, ...], i: int, j: int, second: Floats) -> None:
    for offset in range(8):
        store(second, (i + offset, j), load(second, (i + offset, j)) + sums[offset])


@subroutine
def unpad_sums(padded_first: Floats, padded_second: Floats, first: Floats, second: Floats) -> None:
    """Copy K components' sums out of their padded forms, (K, width) and (K * height, width), mirroring triangles."""
    n_components, height, width = second.shape
    padded_height = len(padded_second) // n_components
    for k in range(n_components):
        for j in range(width):
            first[k, j] = padded_first[k, j]
            for i in range(height):
                below, beside = (max(i, j), min(i, j)) if height > 1 else (0, j)
                second[k, i, j] = padded_second[k * padded_height + below, beside]
