"""Gradient boosting of decision trees on binned columns.

A column has at most 64 bins, of which bin 0 holds its missing cells, so any split is one 64-bit mask of the bins that
go right. A node is a row of (column, first child, mask). A leaf is its own first child and has an empty mask, so a walk
of a fixed number of steps needs no branch.
"""

import math
from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import types
from numpy.typing import NDArray

from ellipsa.arrays import Integers
from ellipsa.kernels.cpu.jit import In1, Index1, Index2, Out1, Out2, inlined, kernel, subroutine

Binned: TypeAlias = Annotated[NDArray[np.uint8], types.Array(types.uint8, 2, "C", readonly=True)]
OutIndex2: TypeAlias = Annotated[Integers, types.Array(types.int64, 2, "C")]

N_BINS = 64
MAX_DEPTH = 6
SQUARED, GAMMA, SOFTMAX = range(3)

_ROWS_AT_ONCE = 512
# Two columns that part the rows alike differ in gain by rounding alone, and the first must win in any units.
_CLEARLY_MORE = 1 + 1e-9
# Under the gamma loss, a target this many times its expectation pulls no harder than that.
_LARGEST_RATIO = 8.0
# Labels are ordered by their mean gradient, shrunk as if by this many rows, or a rare one would lead by chance.
_LABEL_SHRINKAGE = 10.0


@inlined
def _uniform(state: Any) -> float:
    """The next of a 64-bit linear congruential stream, with Knuth's constants, in [0, 1)."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return (state[0] >> np.uint64(11)) * 2.0**-53


@inlined
def _walk(bins: Any, nodes: Any, root: int, depth: int, start: int, places: Any) -> None:
    """The leaf of each of `len(places)` rows from `start`. Unsigned indices spare the checks for negative ones."""
    column, child, mask = nodes[root, 0], nodes[root, 1], nodes[root, 2]
    cells = bins[column, start : start + len(places)]
    for row in range(len(places)):
        places[row] = child + ((mask >> cells[row]) & 1)
    for _ in range(depth - 1):
        for row in range(len(places)):
            at = np.uint64(places[row])
            cell = bins[np.uint64(nodes[at, 0]), np.uint64(start + row)]
            places[row] = nodes[at, 1] + ((nodes[at, 2] >> cell) & 1)


@kernel
def add_trees(bins: Binned, nodes: Index2, values: In1, trees: Index2, sums: Out2) -> None:
    """Add to (outputs, n) `sums` the leaves of (columns, n) `bins`. A tree is a row of (root, depth, output)."""
    buffer = np.empty(_ROWS_AT_ONCE, np.int64)
    for start in range(0, bins.shape[1], _ROWS_AT_ONCE):
        places = buffer[: min(_ROWS_AT_ONCE, bins.shape[1] - start)]
        for tree in range(len(trees)):
            _walk(bins, nodes, trees[tree, 0], trees[tree, 1], start, places)
            own = sums[trees[tree, 2], start:]
            for row in range(len(places)):
                own[row] += values[np.uint64(places[row])]


@subroutine
def _derivatives(loss: int, target: Any, weights: Any, scores: Any, slopes: Any, curvatures: Any) -> None:
    """Of the log-likelihood in each of the (outputs, n) scores."""
    for row in range(len(target)):
        weight = weights[row]
        if loss == SQUARED:
            slopes[0, row], curvatures[0, row] = weight * (target[row] - scores[0, row]), weight
        elif loss == GAMMA:
            ratio = min(target[row] * math.exp(-scores[0, row]), _LARGEST_RATIO)
            slopes[0, row], curvatures[0, row] = weight * (ratio - 1), weight
        else:
            highest, total = -np.inf, 0.0
            for output in range(len(scores)):
                highest = max(highest, scores[output, row])
            for output in range(len(scores)):
                slopes[output, row] = math.exp(scores[output, row] - highest)
                total += slopes[output, row]
            for output in range(len(scores)):
                share = slopes[output, row] / total
                slopes[output, row] = weight * ((target[row] == output) - share)
                curvatures[output, row] = weight * share * (1 - share)


@subroutine
def _count(bins: Any, columns: Any, rows: Any, slopes: Any, curvatures: Any, histograms: Any) -> None:
    for place in range(len(columns)):
        histogram, cells = histograms[place], bins[columns[place]]
        for cell in range(N_BINS):
            histogram[cell, 0] = histogram[cell, 1] = 0.0
        for row in rows:
            cell = cells[row]
            histogram[cell, 0] += slopes[row]
            histogram[cell, 1] += curvatures[row]


@subroutine
def _best_split(
    histogram: Any, size: int, is_label: bool, totals: Any, lightest: float, ridge: float, best: float, scratch: Any
) -> tuple[float, int]:
    """The score and the mask of a column's best split, or an empty mask if none beats `best`."""
    (slope, curvature), (order, keys) = totals, scratch
    empty, count = curvature * 1e-9, 0  # what subtracting histograms may leave in a bin with no rows
    for cell in range(0 if is_label else 1, size):
        order[count] = cell
        count += histogram[cell, 1] > empty
    if is_label:
        for place in range(count):
            cell = order[place]
            key = histogram[cell, 0] / (histogram[cell, 1] + _LABEL_SHRINKAGE)
            while place > 0 and keys[place - 1] > key + 1e-9 * abs(key):
                keys[place], order[place] = keys[place - 1], order[place - 1]
                place -= 1
            keys[place], order[place] = key, cell

    has_gaps = not is_label and histogram[0, 1] > empty
    cut, gaps_left, left_weight = -1, False, 0.0
    for side in range(1 + has_gaps):
        left_slope, left = side * histogram[0, 0], side * histogram[0, 1]
        for place in range(count):
            left_slope += histogram[order[place], 0]
            left += histogram[order[place], 1]
            below, above = left + ridge, curvature - left + ridge
            score = left_slope**2 * above + (slope - left_slope) ** 2 * below
            if score > best * below * above and min(left, curvature - left) >= lightest:
                best, cut, gaps_left, left_weight = score / (below * above) * _CLEARLY_MORE, place, side == 1, left
    if cut < 0:
        return best, 0

    # A bin with no rows here follows the heavier side, or for a number, its nearer neighbour.
    heavier_right = left_weight * 2 * _CLEARLY_MORE < curvature
    if is_label:
        mask = -1 if heavier_right else 0
        for place in range(count):
            mask = mask | (1 << order[place]) if place > cut else mask & ~(1 << order[place])
        return best, mask
    mask = -2 << ((order[cut] + order[cut + 1] - 1) // 2) if cut + 1 < count else 0
    return best, mask | int(not gaps_left if has_gaps else heavier_right)


@subroutine
def _grow(
    bins: Any,
    sizes: Any,
    columns: Any,
    rows: Any,
    slopes: Any,
    curvatures: Any,
    settings: Any,
    histograms: Any,
    nodes: Any,
    values: Any,
    root: int,
) -> tuple[int, int]:
    """One tree, depth first. Returns the next free node and the depth."""
    most_depth, rate, lightest, ridge = settings
    scratch = np.empty(N_BINS + 1, np.int64), np.empty(N_BINS)
    spare = np.empty_like(rows)
    pending = np.empty((MAX_DEPTH + 2, 4), np.int64)  # node, first row, end, depth; each has the histograms beside it
    pending[0, 0], pending[0, 1], pending[0, 2], pending[0, 3] = root, 0, len(rows), 0
    _count(bins, columns, rows, slopes, curvatures, histograms[0])
    top, free, deepest = 0, root + 1, 0
    while top >= 0:
        node, start, end, depth = pending[top, 0], pending[top, 1], pending[top, 2], pending[top, 3]
        slope, curvature = 0.0, 0.0
        for row in rows[start:end]:
            slope += slopes[row]
            curvature += curvatures[row]
        best, column, mask = slope**2 / (curvature + ridge) * _CLEARLY_MORE, 0, 0
        if depth < most_depth and curvature >= 2 * lightest:
            for place in range(len(columns)):
                size = sizes[columns[place]]
                best, found = _best_split(
                    histograms[top, place], abs(size), size < 0, (slope, curvature), lightest, ridge, best, scratch
                )
                if found:
                    column, mask = columns[place], found
        nodes[node, 0], nodes[node, 1], nodes[node, 2] = column, free if mask else node, mask
        values[node] = 0.0 if mask else rate * slope / (curvature + ridge)
        if not mask:
            top, deepest = top - 1, max(deepest, depth)
            continue

        middle, n_right, cells = start, 0, bins[column]
        for place in range(start, end):
            row = rows[place]
            right = (mask >> cells[row]) & 1
            rows[middle], spare[n_right] = row, row
            middle, n_right = middle + 1 - right, n_right + right
        for place in range(n_right):
            rows[middle + place] = spare[place]
        # The smaller child is counted, and the larger takes what is left of its parent's histograms.
        smaller = int(n_right < middle - start)
        for slot, side in ((top, 1 - smaller), (top + 1, smaller)):
            pending[slot, 0], pending[slot, 3] = free + side, depth + 1
            pending[slot, 1], pending[slot, 2] = (middle, end) if side else (start, middle)
        if depth + 1 < most_depth:
            own = rows[pending[top + 1, 1] : pending[top + 1, 2]]
            _count(bins, columns, own, slopes, curvatures, histograms[top + 1])
            whole, part = histograms[top].reshape(-1), histograms[top + 1].reshape(-1)
            for entry in range(len(columns) * N_BINS * 2):
                whole[entry] -= part[entry]
        top, free = top + 1, free + 2
    return free, deepest


@kernel
def boost(
    bins: Binned,
    sizes: Index1,
    starts: Index1,
    loss: int,
    target: In1,
    weights: In1,
    settings: In1,
    seed: int,
    scores: Out2,
    nodes: OutIndex2,
    values: Out1,
    trees: OutIndex2,
) -> int:
    """Grow a tree for each row of `trees`, whose outputs are given, and add them to `scores`. Returns the nodes used.

    `sizes` counts each column's bins, and is negative for labels. Columns `starts[i]` to `starts[i + 1]` are versions
    of one, of which a tree sees at most one. Rows of no weight are predicted but not fitted.
    """
    depth, rate, lightest, ridge, row_share, column_share = settings
    n_rows, n_groups = len(target), len(starts) - 1
    state = np.empty(1, np.uint64)
    state[0] = seed
    slopes, curvatures = np.empty(scores.shape), np.empty(scores.shape)
    rows, columns, places = np.empty(n_rows, np.uint32), np.empty(n_groups, np.int64), np.empty(n_rows, np.int64)
    histograms = np.empty((MAX_DEPTH + 2, n_groups, N_BINS, 2))
    free, own = 0, (depth, rate, lightest, ridge)
    for tree in range(len(trees)):
        output = trees[tree, 2]
        if output == trees[0, 2]:
            _derivatives(loss, target, weights, scores, slopes, curvatures)
        n_drawn, n_columns = 0, 0
        for row in range(n_rows):
            rows[n_drawn] = row
            n_drawn += (_uniform(state) < row_share) & (weights[row] > 0)
        for group in range(n_groups):
            if _uniform(state) * (n_groups - group) < math.ceil(column_share * n_groups) - n_columns:
                columns[n_columns] = starts[group] + int(_uniform(state) * (starts[group + 1] - starts[group]))
                n_columns += 1
        trees[tree, 0] = free
        free, trees[tree, 1] = _grow(
            bins, sizes, columns[:n_columns], rows[:n_drawn], slopes[output], curvatures[output], own, histograms,
            nodes, values, free,
        )  # fmt: skip
        _walk(bins, nodes, trees[tree, 0], trees[tree, 1], 0, places)
        for row in range(n_rows):
            scores[output, row] += values[np.uint64(places[row])]
    return free
