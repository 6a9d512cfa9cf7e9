"""Weighted sums for rows too narrow to fill a vector. Here vectors run along the rows."""

from ellipsa.arrays import Floats
from ellipsa.kernels.cpu.jit import subroutine
from ellipsa.kernels.cpu.simd import LANES, at, load, put, splat, store, total, where
from ellipsa.kernels.cpu.tiles import padded

WIDEST_NARROW = 5


@subroutine
def add_narrow_sums(
    by_column: Floats, count: int, weights: Floats, centre: Floats, work: Floats, first: Floats, second: Floats
) -> float:
    """`tiles.add_sums` for a tile kept by column. `work` is (d + 1, TILE), and `weights` is cleared after `count`."""
    width, weight_total = len(by_column), splat(0.0)
    for row in range(count, padded(count)):
        put(weights, row, 0.0)
    for row in range(0, count, LANES):
        weight_total += load(weights, row)
    for i in range(width):
        linear = square = splat(0.0)
        for row in range(0, count, LANES):
            weight = load(weights, row)
            centred = where(weight > 0.0, load(by_column, (i, row)) - at(centre, i), 0.0)
            weighted = centred * weight
            store(work, (i, row), centred)
            store(work, (width, row), weighted)
            linear, square = linear + weighted, square + weighted * centred
        line = min(i, len(second) - 1)
        put(first, i, at(first, i) + total(linear))
        put(second, (line, i), at(second, (line, i)) + total(square))
        for j in range(line):
            product = splat(0.0)
            for row in range(0, count, LANES):
                product += load(work, (j, row)) * load(work, (width, row))
            put(second, (i, j), at(second, (i, j)) + total(product))
    return total(weight_total)
