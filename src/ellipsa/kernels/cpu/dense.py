"""Row primitives on complete rows: weighted sums, affine maps and log-sum-exp."""

import math

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.kernels.cpu.jit import In1, In2, Out1, Out2, Out3, StridedRows, kernel
from ellipsa.kernels.cpu.narrow import WIDEST_NARROW, add_narrow_sums
from ellipsa.kernels.cpu.simd import LANES, any_lane, at, load, put, splat, store
from ellipsa.kernels.cpu.tiles import (
    PITCH,
    STRIP,
    TILE,
    add_sums,
    four_products,
    normalise,
    padded,
    read_by_column,
    read_by_row,
    rows_with_weight,
    scratch,
    staggered,
    unpad_sums,
)
from ellipsa.kernels.cpu.wide import wide_affine, wide_sums
from ellipsa.kernels.interface import Sums

# Beyond this many columns a tile leaves the cache, and packed panels are faster.
_WIDEST_TILE = 64
_NO_WEIGHTS = np.empty((0, 0))


def weighted_sums(values: Floats, weights: Floats | None, centres: Floats, diagonal: bool = False) -> Sums:
    n_centres, width = centres.shape
    assert values.shape[1] == width
    if weights is not None:
        weights = np.ascontiguousarray(np.atleast_2d(weights), dtype=np.float64)
        assert weights.shape in ((1, len(values)), (n_centres, len(values)))
    counts, first = np.zeros(n_centres), np.empty((n_centres, width))
    second = np.empty((n_centres, 1 if diagonal else width, width))
    if diagonal or width <= _WIDEST_TILE:
        centres = np.ascontiguousarray(centres)
        _weighted_sums(values, _NO_WEIGHTS if weights is None else weights, centres, counts, first, second)
        return Sums(counts, first, second[:, 0] if diagonal else second)
    for k, centre in enumerate(centres):
        own = None if weights is None else weights[k % len(weights)]
        counts[k] = len(values) if own is None else own.sum()
        wide_sums(values, own, centre, first[k], second[k])
    return Sums(counts, first, second)


def affine(
    values: Floats, centre: Floats, matrix: Floats, offset: Floats | None = None, out: Floats | None = None
) -> Floats:
    assert values.shape[1:] == centre.shape == matrix.shape[1:]
    offset = np.zeros(len(matrix)) if offset is None else offset
    out = np.empty((len(values), len(matrix))) if out is None else out
    assert offset.shape == (len(matrix),) and out.shape == (len(values), len(matrix))
    if len(centre) > _WIDEST_TILE:
        return wide_affine(values, centre, matrix, offset, out)
    _affine(values, np.ascontiguousarray(centre), np.ascontiguousarray(matrix), np.ascontiguousarray(offset), out)
    return out


def logsumexp(terms: Floats) -> Floats:
    return _normalised(terms, np.empty((len(terms), 0)))


def softmax(terms: Floats) -> Floats:
    shares = np.empty(terms.shape)
    _normalised(terms, shares)
    return shares


def _normalised(terms: Floats, shares: Floats) -> Floats:
    assert terms.shape[1] > 0
    log_totals = np.empty(len(terms))
    _normalise_rows(terms, log_totals, shares)
    return log_totals


def non_finite(values: Floats) -> tuple[bool, bool]:
    return _non_finite(values.T if abs(values.strides[0]) < abs(values.strides[1]) else values)


@kernel
def _weighted_sums(values: StridedRows, weights: In2, centres: In2, counts: Out1, first: Out2, second: Out3) -> None:
    n_centres, height, width = second.shape
    pitch, stride = padded(width), staggered(width)
    padded_height = pitch if height > 1 else 1
    narrow, row_weights = width <= WIDEST_NARROW, scratch(1, TILE)[0]
    tile = scratch(width, PITCH) if narrow else scratch(TILE, stride)
    work = scratch(width + 1, PITCH) if narrow else scratch(2 * TILE, stride)
    middles, firsts = scratch(n_centres, pitch), scratch(n_centres, pitch)
    seconds, chosen = scratch(n_centres * padded_height, pitch), np.empty(TILE + 1, np.int64)
    read_by_row(centres, 0, n_centres, middles)
    row_weights.fill(1.0)
    for start in range(0, len(values), TILE):
        count = min(TILE, len(values) - start)
        if narrow:
            read_by_column(values, start, count, tile)
        else:
            read_by_row(values, start, count, tile)
        for k in range(n_centres):
            for row in range(count if len(weights) else 0):
                put(row_weights, row, at(weights, (min(k, len(weights) - 1), start + row)))
            own = seconds[k * padded_height : (k + 1) * padded_height]
            if narrow:
                counts[k] += add_narrow_sums(tile, count, row_weights, middles[k], work, firsts[k], own)
                continue
            n_chosen = rows_with_weight(row_weights, count, chosen)
            if n_chosen:
                counts[k] += add_sums(tile, chosen[:n_chosen], row_weights, middles[k], work, firsts[k], own)
    unpad_sums(firsts, seconds, first, second)


@kernel
def _affine(values: StridedRows, centre: In1, matrix: In2, offset: In1, out: Out2) -> None:
    height, width = matrix.shape
    by_column, results = scratch(width, PITCH), scratch(height + 3, PITCH)
    for start in range(0, len(values), TILE):
        count = min(TILE, len(values) - start)
        read_by_column(values, start, count, by_column)
        for row in range(0, count, STRIP):
            for last in range(height - 1, -1, -4):
                products = four_products(by_column, row, centre, matrix, last, width)
                for part in range(8):
                    shift = at(offset, max(last - 3 + part // 2, 0))
                    store(results, (last + part // 2, row + part % 2 * LANES), products[part] + shift)
        read_by_column(results[3:, :count], 0, height, out[start:])


@kernel
def _normalise_rows(terms: StridedRows, log_totals: Out1, shares: Out2) -> None:
    tile, totals = scratch(terms.shape[1], PITCH), scratch(1, PITCH)[0]
    for start in range(0, len(terms), TILE):
        count = min(TILE, len(terms) - start)
        read_by_column(terms, start, count, tile)
        normalise(tile, 0, len(tile), count, totals)
        for row in range(count):
            put(log_totals, start + row, at(totals, row))
            for k in range(shares.shape[1]):
                put(shares, (start + row, k), at(tile, (k, row)))


@kernel
def _non_finite(values: StridedRows) -> tuple[bool, bool]:
    n_lines, length = values.shape
    if values.strides[1] == 8 and values.strides[0] == 8 * length:
        n_lines, length = min(n_lines, 1), n_lines * length
    whole = length - length % LANES if values.strides[1] == 8 else 0
    missing = infinite = False
    missing_lanes = infinite_lanes = splat(0.0) > 0.0
    for line in range(n_lines):
        for j in range(0, whole, LANES):
            cells = load(values, (line, j))
            missing_lanes = missing_lanes | (cells != cells)
            infinite_lanes = infinite_lanes | (abs(cells) == math.inf)
        for j in range(whole, length):
            missing |= math.isnan(at(values, (line, j)))
            infinite |= math.isinf(at(values, (line, j)))
    return missing or any_lane(missing_lanes), infinite or any_lane(infinite_lanes)
