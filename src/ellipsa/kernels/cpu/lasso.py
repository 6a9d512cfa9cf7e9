"""One sweep of the graphical lasso: a lasso regression of each column on the others."""

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.jit import In2, Out2, inlined, kernel, subroutine
from ellipsa.kernels.cpu.simd import LANES, any_lane, at, load, put, splat, store
from ellipsa.kernels.cpu.tiles import scratch

_CHUNK = 4 * LANES
_MOST_ROUNDS = 200


def workspace(size: int) -> Floats:
    """Three square matrices of zeros, whose rows are padded and start on a cache line, as `sweep` needs."""
    pitch = -(-size // _CHUNK) * _CHUNK + 8
    memory = np.zeros(3 * size * pitch + 8)
    skip = -(memory.ctypes.data // 8) % 8
    return memory[skip : skip + 3 * size * pitch].reshape(3, size, pitch)


def sweep(sample: Floats, penalty: float, tolerance: float, estimate: Floats, slopes: Floats) -> float:
    """Update each column of `estimate` in turn, keeping it positive definite. Returns the largest change.

    All three matrices come from `workspace`. `sample` and `estimate` have a unit diagonal, and row j of `slopes`
    regresses column j on the others. Each regression is solved until its gradient is within `tolerance`.
    """
    assert sample.shape == estimate.shape == slopes.shape and (sample.shape[1] - 8) % _CHUNK == 0
    return _sweep(sample, penalty, tolerance, estimate, slopes)


@kernel
def _sweep(sample: In2, penalty: float, tolerance: float, estimate: Out2, slopes: Out2) -> float:
    size, pitch = estimate.shape
    vectors, active = scratch(4, pitch), np.empty(size + 1, np.int64)
    fitted, largest = vectors[0], 0.0
    for column in range(size):
        target, slope = sample[column], slopes[column]
        count = _nonzero(slope, size, active)
        for slot in range(count):
            put(vectors, (1, slot), at(slope, at(active, slot)))
        _combine_rows(estimate, active, count, vectors[1], fitted)
        for _ in range(_MOST_ROUNDS):
            if _descend(estimate, target, column, penalty, slope, fitted) <= tolerance:
                break
            count = _nonzero(slope, size, active)
            _refine(estimate, target, penalty, tolerance / 2, active, count, slope, vectors)

        explained = 0.0
        for j in range(size):
            explained += at(slope, j) * at(fitted, j)
        # The new column leaves the matrix positive definite exactly when some of its variance is unexplained.
        if explained < 1:
            put(fitted, column, 1.0)
            for j in range(size):
                largest = max(largest, abs(at(fitted, j) - at(estimate, (column, j))))
                put(estimate, (column, j), at(fitted, j))
                put(estimate, (j, column), at(fitted, j))
    return largest


@inlined
def _nonzero(slope: Floats, size: int, active: Integers) -> int:
    count = 0
    for j in range(size):
        put(active, count, j)
        count += at(slope, j) != 0
    return count


@subroutine
def _combine_rows(matrix: Floats, rows: Integers, count: int, amounts: Floats, out: Floats) -> None:
    """out = amounts[:count] @ matrix[rows[:count]]."""
    for j in range(0, len(matrix), _CHUNK):
        a = b = c = d = splat(0.0)
        for slot in range(count):
            row, amount = at(rows, slot), at(amounts, slot)
            a, b = a + amount * load(matrix, (row, j)), b + amount * load(matrix, (row, j + LANES))
            c, d = c + amount * load(matrix, (row, j + 2 * LANES)), d + amount * load(matrix, (row, j + 3 * LANES))
        store(out, j, a)
        store(out, j + LANES, b)
        store(out, j + 2 * LANES, c)
        store(out, j + 3 * LANES, d)


@subroutine
def _descend(estimate: Floats, target: Floats, column: int, penalty: float, slope: Floats, fitted: Floats) -> float:
    """A pass of coordinate descent, which lets slopes enter and leave. Returns the largest move."""
    size, largest = len(estimate), 0.0
    for start in range(0, size, LANES):
        if not any_lane((load(slope, start) != 0.0) | (abs(load(target, start) - load(fitted, start)) > penalty)):
            continue
        for j in range(start, min(start + LANES, size)):
            free = at(target, j) - at(fitted, j) + at(slope, j)
            new = free - min(max(free, -penalty), penalty)
            move = new - at(slope, j)
            if move != 0 and j != column:
                put(slope, j, new)
                largest = max(largest, abs(move))
                for k in range(0, size, LANES):
                    store(fitted, k, load(fitted, k) + move * load(estimate, (j, k)))
    return largest


@subroutine
def _refine(
    estimate: Floats,
    target: Floats,
    penalty: float,
    tolerance: float,
    active: Integers,
    count: int,
    slope: Floats,
    vectors: Floats,
) -> None:
    """Conjugate gradients on the slopes that are not zero, started afresh whenever one of them reaches zero.

    Coordinate descent alone crawls when columns are strongly correlated.
    """
    fitted, direction, gradient, image = vectors[0], vectors[1], vectors[2], vectors[3]
    previous = np.inf
    for _ in range(3 * count):
        norm = worst = 0.0
        for slot in range(count):
            j = at(active, slot)
            pull = (at(target, j) - at(fitted, j) - np.copysign(penalty, at(slope, j))) * (at(slope, j) != 0)
            put(gradient, slot, pull)
            norm, worst = norm + pull * pull, max(worst, abs(pull))
        if worst <= tolerance:
            return
        for slot in range(count):
            put(direction, slot, at(gradient, slot) + norm / previous * at(direction, slot))
        _combine_rows(estimate, active, count, direction, image)
        curvature = 0.0
        for slot in range(count):
            curvature += at(direction, slot) * at(image, at(active, slot))
        if not curvature > 0:
            return
        step, leaving = norm / curvature, -1
        for slot in range(count):
            value = at(slope, at(active, slot))
            if value * (value + step * at(direction, slot)) < 0:
                step, leaving = -value / at(direction, slot), at(active, slot)
        for slot in range(count):
            put(slope, at(active, slot), at(slope, at(active, slot)) + step * at(direction, slot))
        for k in range(0, len(estimate), LANES):
            store(fitted, k, load(fitted, k) + step * load(image, k))
        previous = norm
        if leaving >= 0:
            put(slope, leaving, 0.0)
            previous = np.inf
