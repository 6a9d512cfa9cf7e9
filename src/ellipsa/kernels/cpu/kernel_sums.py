"""Sums of kernels over many points, exact to rounding.

The points lie in tiles, each with a bounding box. A query passes over every tile whose whole weight, placed at the
nearest corner of its box, could not change the sum.
"""

import math
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.elementary import exp
from ellipsa.kernels.cpu.jit import (
    In1,
    In2,
    In3,
    Index1,
    Out1,
    Out2,
    Out3,
    Strided,
    StridedRows,
    inlined,
    kernel,
    subroutine,
)
from ellipsa.kernels.cpu.simd import LANES, Vector, any_lane, at, load, maximum, splat, store, total, where
from ellipsa.kernels.interface import KernelPoints
from ellipsa.kernels.threads import for_each_span

TILE = 128
_GROUP = 16  # queries that visit a tile while it is in the first-level cache
_MOST_ORDERED_COLUMNS = 6  # with more, hardly any box is far enough to skip
_PAIRS_PER_SPAN = 2**21
_LOG_ROUNDING = math.log(2.0**-54)


class Tiles(NamedTuple):
    """t tiles of points. The last is filled up with points of no weight."""

    points: Floats
    """(t, d, TILE)"""
    log_weights: Floats
    """(t, TILE)"""
    weights: Floats
    """(t, TILE)"""
    boxes: Floats
    """(2, d, t'): lower and upper corners, with t' a whole number of vectors."""
    log_totals: Floats
    """(t',): the log of each tile's weight."""


def kernel_sums(queries: Floats, points: KernelPoints, kernel: str, leave_out: bool = False) -> Floats:
    """See `Primitives.kernel_sums`. With `leave_out`, a Gaussian sum omits the points that coincide with its query."""
    assert queries.shape[1] == points.values.shape[1] and len(points.values) == len(points.weights) > 0
    if "cpu" not in points.prepared:
        points.prepared["cpu"] = _tiled(points)
    tiles = points.prepared["cpu"]
    sums = np.empty(len(queries))

    def fill(span: slice) -> None:
        if kernel == "gaussian":
            _gaussian_sums(
                queries[span], tiles.points, tiles.log_weights, tiles.boxes, tiles.log_totals, leave_out, sums[span]
            )
        else:
            _compact_sums(queries[span], tiles.points, tiles.weights, tiles.boxes, kernel == "box", sums[span])

    for_each_span(fill, len(queries), _GROUP * (1 + _PAIRS_PER_SPAN // (_GROUP * tiles.weights.size)))
    return sums


def _tiled(points: KernelPoints) -> Tiles:
    count, width = points.values.shape
    n_tiles = -(-count // TILE)
    padded = -(-n_tiles // LANES) * LANES
    tiles = Tiles(
        _aligned(n_tiles, width, TILE),
        _aligned(n_tiles, TILE),
        _aligned(n_tiles, TILE),
        np.zeros((2, width, padded)),
        np.full(padded, -np.inf),
    )
    _fill_tiles(points.values, points.weights, _spatial_order(points.values), *tiles)
    return tiles


def _aligned(*shape: int) -> Floats:
    """An array that starts a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    spare = np.empty(size + 8)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + size].reshape(shape)


def _spatial_order(values: Floats) -> Integers:
    """The leaves of a k-d tree, end to end, with every cut between two tiles."""
    count, width = values.shape
    order = np.arange(count)
    if count <= 8 * TILE or not 0 < width <= _MOST_ORDERED_COLUMNS:
        return order
    if width == 1:
        return np.argsort(values[:, 0])
    # Halving the longest side in turn needs only the extent of the whole.
    pending = [(order, values.std(axis=0))]
    while pending:
        members, sides = pending.pop()
        if len(members) > TILE:
            column = sides.argmax()
            half = -(-len(members) // (2 * TILE)) * TILE
            members[:] = members[np.argpartition(values[:, column][members], half)]
            sides = sides.copy()
            sides[column] /= 2
            pending += [(members[:half], sides), (members[half:], sides)]
    return order


@kernel
def _fill_tiles(
    values: StridedRows,
    weights: Strided,
    order: Index1,
    tiled: Out3,
    tiled_log_weights: Out2,
    tiled_weights: Out2,
    boxes: Out3,
    log_totals: Out1,
) -> None:
    for tile in range(len(tiled)):
        boxes[0, :, tile] = math.inf
        boxes[1, :, tile] = -math.inf
        tile_weight = 0.0
        for slot in range(TILE):
            position = tile * TILE + slot
            row = order[min(position, len(order) - 1)]
            weight = weights[row] if position < len(order) else 0.0
            tiled_weights[tile, slot] = weight
            tiled_log_weights[tile, slot] = math.log(weight)
            tile_weight += weight
            for column in range(values.shape[1]):
                value = values[row, column]
                tiled[tile, column, slot] = value
                boxes[0, column, tile] = min(boxes[0, column, tile], value)
                boxes[1, column, tile] = max(boxes[1, column, tile], value)
        log_totals[tile] = math.log(tile_weight)


@inlined
def _gaps(value: float, boxes: In3, column: int, tile: int) -> Vector:
    """How far `value` lies outside consecutive boxes, along one column. Zero for a missing cell."""
    return maximum(maximum(load(boxes, (0, column, tile)) - value, value - load(boxes, (1, column, tile))), 0.0)


@inlined
def _exponents(
    queries: StridedRows, row: int, points: In3, log_weights: In2, tile: int, leave_out: bool, out: Out1
) -> Vector:
    """Write log(weight) - distance**2 / 2 for one tile into `out`, and return the largest in each lane."""
    largest = splat(-math.inf)
    for slot in range(0, TILE, 4 * LANES):
        a = b = c = d = splat(0.0)
        for column in range(points.shape[1]):
            value = at(queries, (row, column))
            if value == value:
                step_a = load(points, (tile, column, slot)) - value
                step_b = load(points, (tile, column, slot + LANES)) - value
                step_c = load(points, (tile, column, slot + 2 * LANES)) - value
                step_d = load(points, (tile, column, slot + 3 * LANES)) - value
                a, b, c, d = a + step_a * step_a, b + step_b * step_b, c + step_c * step_c, d + step_d * step_d
        a = _exponent(a, log_weights, tile, slot, leave_out, out)
        b = _exponent(b, log_weights, tile, slot + LANES, leave_out, out)
        c = _exponent(c, log_weights, tile, slot + 2 * LANES, leave_out, out)
        d = _exponent(d, log_weights, tile, slot + 3 * LANES, leave_out, out)
        largest = maximum(largest, maximum(maximum(a, b), maximum(c, d)))
    return largest


@inlined
def _exponent(squared: Vector, log_weights: In2, tile: int, slot: int, leave_out: bool, out: Out1) -> Vector:
    exponent = load(log_weights, (tile, slot)) - 0.5 * squared
    if leave_out:
        exponent = where(squared == 0.0, -math.inf, exponent)
    store(out, slot, exponent)
    return exponent


@subroutine
def _largest(values: In1) -> int:
    best = 0
    for index in range(1, len(values)):
        if at(values, index) > at(values, best):
            best = index
    return best


@kernel
def _gaussian_sums(
    queries: StridedRows, points: In3, log_weights: In2, boxes: In3, log_totals: In1, leave_out: bool, out: Out1
) -> None:
    ceilings = np.empty((_GROUP, len(log_totals)))  # the log of the most that each tile could add
    shifts = np.empty(_GROUP)  # each sum is kept relative to exp(shift), one of its own terms
    sums = np.empty((_GROUP, LANES))
    exponents = np.empty(TILE)
    lanes = np.empty(LANES)
    negligible = _LOG_ROUNDING - math.log(len(points))
    for first in range(0, len(queries), _GROUP):
        size = min(_GROUP, len(queries) - first)
        for member in range(size):
            row = first + member
            for tile in range(0, len(log_totals), LANES):
                ceiling = load(log_totals, tile)
                for column in range(points.shape[1]):
                    gap = _gaps(at(queries, (row, column)), boxes, column, tile)
                    ceiling -= 0.5 * gap * gap
                store(ceilings, (member, tile), ceiling)
            store(sums, (member, 0), 0.0)
            shifts[member] = -math.inf
            if len(points) > 8:
                nearest = _largest(ceilings[member])
                store(lanes, 0, _exponents(queries, row, points, log_weights, nearest, leave_out, exponents))
                shifts[member] = lanes[_largest(lanes)]

        for tile in range(len(points)):
            for member in range(size):
                shift = at(shifts, member)
                if not at(ceilings, (member, tile)) >= shift + negligible:
                    continue
                largest = _exponents(queries, first + member, points, log_weights, tile, leave_out, exponents)
                if not any_lane(largest - shift > negligible - math.log(TILE)):
                    continue
                running = load(sums, (member, 0))
                if any_lane(largest - shift > 8.0):
                    store(lanes, 0, largest)
                    shifts[member] = lanes[_largest(lanes)]
                    running *= math.exp(shift - shifts[member])
                    shift = shifts[member]
                added = splat(0.0)
                for slot in range(0, TILE, LANES):
                    added += exp(load(exponents, slot) - shift)
                store(sums, (member, 0), running + added)

        for member in range(size):
            # The shift's own term counts even where its size rounds every ceiling below it.
            out[first + member] = shifts[member] + math.log(max(1.0, total(load(sums, (member, 0)))))


@kernel
def _compact_sums(queries: StridedRows, points: In3, weights: In2, boxes: In3, flat: bool, out: Out1) -> None:
    gaps = np.empty(boxes.shape[2])
    for row in range(len(queries)):
        for tile in range(0, len(gaps), LANES):
            gap = splat(0.0)
            for column in range(points.shape[1]):
                gap = maximum(gap, _gaps(at(queries, (row, column)), boxes, column, tile))
            store(gaps, tile, gap)

        running = splat(0.0)
        for tile in range(len(points)):
            if at(gaps, tile) > 1.0:
                continue
            added = splat(0.0)
            for slot in range(0, TILE, LANES):
                term = load(weights, (tile, slot))
                farthest = splat(0.0)
                for column in range(points.shape[1]):
                    value = at(queries, (row, column))
                    if value == value:
                        step = abs(load(points, (tile, column, slot)) - value)
                        farthest = maximum(farthest, step)
                        if not flat:
                            term *= (1.0 - step) * (1.0 + step)
                added += where(farthest <= 1.0, term, 0.0)
            running += added
        out[row] = math.log(total(running))
