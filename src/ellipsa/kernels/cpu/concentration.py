"""Concentration steps: refit a Gaussian to the rows nearest to it, which never raises its determinant."""

import math

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.kernels.cpu.jit import In1, In2, Out1, Out2, inlined, kernel, subroutine
from ellipsa.kernels.cpu.simd import LANES, Vector, at, load, maximum, minimum, put, splat, store, total, where
from ellipsa.kernels.cpu.tiles import (
    PITCH,
    TILE,
    add_sums,
    padded,
    quadratic_forms,
    read_by_column,
    read_by_row,
    rows_with_weight,
    scratch,
)

# The least variance that a column keeps given the others. Rows on an exact flat then win, without a division by zero.
_FLAT = 1e-12
_FARTHEST = 1e300


def concentrate(values: Floats, weights: Floats, kept: float, members: Floats, steps: int) -> Floats:
    """Improve each candidate subset in place, and return the log-determinants of their covariances.

    Args:
        values: (n, d) complete rows, centred and on the scale of 1.
        weights: (n,) positive.
        kept: The weight that a subset holds.
        members: (K, n): each row's weight in each candidate, which may start with any positive total.
        steps: The most steps that a candidate takes.
    """
    assert weights.shape == members.shape[1:] == values.shape[:1] and steps > 0
    log_dets = np.empty(len(members))
    _concentrate(np.ascontiguousarray(values), np.ascontiguousarray(weights), kept, steps, members, log_dets)
    return log_dets


@kernel
def _concentrate(values: In2, weights: In1, kept: float, steps: int, members: Out2, log_dets: Out1) -> None:
    count, width = values.shape
    n_tiles, pitch = -(-count // TILE), padded(width)
    by_row, by_column = scratch(n_tiles * TILE, pitch), scratch(n_tiles * width, PITCH)
    read_by_row(values, 0, count, by_row)
    for tile in range(n_tiles):
        read_by_column(values, tile * TILE, min(TILE, count - tile * TILE), by_column[tile * width :])
    distances, row_weights = scratch(1, n_tiles * TILE)[0], scratch(1, n_tiles * TILE)[0]
    for row in range(count):
        row_weights[row] = weights[row]
    work, second, whitener = scratch(2 * TILE, pitch), scratch(pitch, pitch), scratch(width, pitch)
    origin, first = scratch(1, pitch)[0], scratch(1, pitch)[0]
    mean, chosen = np.empty(width), np.empty(TILE + 1, np.int64)

    for candidate in range(len(members)):
        member, previous = members[candidate], math.inf
        for step in range(steps + 1):
            first.fill(0.0)
            second.fill(0.0)
            weight = 0.0
            for start in range(0, count, TILE):
                found = rows_with_weight(member[start:], min(TILE, count - start), chosen)
                weight += add_sums(by_row[start:], chosen[:found], member[start:], origin, work, first, second)
            log_dets[candidate] = _factorise(first, second, weight, whitener)
            if step == steps or log_dets[candidate] >= previous - _FLAT:
                break
            previous = log_dets[candidate] if step else math.inf
            for j in range(width):
                mean[j] = first[j] / weight
            for tile in range(n_tiles):
                rows = min(TILE, count - tile * TILE)
                quadratic_forms(by_column[tile * width :], rows, mean, whitener, distances[tile * TILE :])
            _keep_nearest(distances, row_weights, kept, member)


@subroutine
def _factorise(first: Floats, second: Floats, weight: float, whitener: Floats) -> float:
    """Write the inverse Cholesky factor of the sums' covariance, and return its log-determinant."""
    width = len(whitener)
    log_det = 0.0
    whitener.fill(0.0)
    for i in range(width):
        for j in range(i + 1):
            put(second, (i, j), (at(second, (i, j)) - at(first, i) * at(first, j) / weight) / weight)
        variance = left = at(second, (i, i))
        put(whitener, (i, i), 1.0)
        for j in range(i):
            loading = 0.0
            for k in range(j + 1):
                loading += at(whitener, (j, k)) * at(second, (i, k))
            left -= loading * loading
            for k in range(0, j + 1, LANES):
                store(whitener, (i, k), load(whitener, (i, k)) - loading * load(whitener, (j, k)))
        # A floor that followed an ordinary variance would let a duplicated column choose between subsets.
        floor = _FLAT * max(variance / 10, 1.0)
        left = left if left > floor else floor
        log_det += math.log(left)
        for k in range(0, i + 1, LANES):
            store(whitener, (i, k), load(whitener, (i, k)) * (1 / math.sqrt(left)))
    return log_det


@subroutine
def _keep_nearest(distances: Floats, weights: Floats, kept: float, member: Floats) -> None:
    """Give the nearest rows their weights, until `kept` is used up.

    The cut is found by bisection: a few vector passes cost less than the mispredicted branches of a partial sort.
    """
    count, lanes = len(member), np.empty(LANES)
    for row in range(0, count, LANES):
        store(distances, row, where(load(weights, row) > 0.0, minimum(load(distances, row), _FARTHEST), _FARTHEST))
    low, high, inside, pivot = 0.0, _FARTHEST, 0.0, 8.0
    while low < high:
        weight, below, above = splat(0.0), splat(0.0), splat(_FARTHEST)
        for row in range(0, count, LANES):
            distance = load(distances, row)
            near = distance <= pivot
            weight += where(near, load(weights, row), 0.0)
            below, above = maximum(where(near, distance, 0.0), below), minimum(where(near, _FARTHEST, distance), above)
        if total(weight) >= kept:
            high = _largest(below, lanes)
        else:
            low, inside = -_largest(-above, lanes), total(weight)
        middle = high / 2 if low == 0 else 2 * low if high == _FARTHEST else math.sqrt(low) * math.sqrt(high)
        pivot = middle if low <= middle < high else low
    spare = kept - inside
    for row in range(count):
        share = at(weights, row) * (at(distances, row) < high)
        if at(distances, row) == high:
            share = max(min(at(weights, row), spare), 0.0)
            spare -= share
        put(member, row, share)


@inlined
def _largest(vector: Vector, lanes: Floats) -> float:
    store(lanes, 0, vector)
    largest = at(lanes, 0)
    for lane in range(1, LANES):
        largest = max(largest, at(lanes, lane))
    return largest
