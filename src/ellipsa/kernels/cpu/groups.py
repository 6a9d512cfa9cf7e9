"""Weighted sums of rows that each belong to one group, at the cost of a single group's."""

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.kernels.cpu.jit import In2, Out1, Out2, Out3, Strided, StridedRows, kernel
from ellipsa.kernels.cpu.simd import at, put
from ellipsa.kernels.cpu.tiles import TILE, add_sums, padded, read_by_row, scratch, unpad_sums
from ellipsa.kernels.interface import Sums

_CHUNK = 4 * TILE  # enough rows that each of a few groups gets a good run of them
_NO_WEIGHTS = np.empty(0)


def group_sums(values: Floats, weights: Floats | None, groups: Floats, centres: Floats, diagonal: bool) -> Sums:
    """Sums of each group's rows about its own centre. `groups` (n,) holds positions in `centres` (K, d)."""
    n_groups, width = centres.shape
    assert values.shape == (len(groups), width) and (weights is None or len(weights) == len(groups))
    counts, first = np.zeros(n_groups), np.empty((n_groups, width))
    second = np.empty((n_groups, 1 if diagonal else width, width))
    weights = _NO_WEIGHTS if weights is None else weights
    _group_sums(
        values, weights, groups.astype(np.float64, copy=False), np.ascontiguousarray(centres), counts, first, second
    )
    return Sums(counts, first, second[:, 0] if diagonal else second)


@kernel
def _group_sums(
    values: StridedRows, weights: Strided, groups: Strided, centres: In2, counts: Out1, first: Out2, second: Out3
) -> None:
    n_groups, height, width = second.shape
    pitch = padded(width)
    padded_height = pitch if height > 1 else 1
    chunk = max(1, min(_CHUNK, len(values)))
    by_row, work, row_weights = scratch(chunk, pitch), scratch(2 * TILE, pitch), np.empty(chunk)
    middles, firsts, seconds = (
        scratch(n_groups, pitch),
        scratch(n_groups, pitch),
        scratch(n_groups * padded_height, pitch),
    )
    members, sizes = np.empty((n_groups, chunk), np.int64), np.zeros(n_groups, np.int64)
    read_by_row(centres, 0, n_groups, middles)
    for start in range(0, len(values), chunk):
        count = min(chunk, len(values) - start)
        read_by_row(values, start, count, by_row)
        for row in range(count):
            weight, group = at(weights, start + row) if len(weights) else 1.0, at(groups, start + row)
            put(row_weights, row, weight)
            if weight > 0 and 0 <= group < n_groups:
                k = int(group)
                put(members, (k, at(sizes, k)), row)
                put(sizes, k, at(sizes, k) + 1)
        for k in range(n_groups):
            for run in range(0, sizes[k], TILE):
                chosen = members[k, run : min(run + TILE, sizes[k])]
                own = seconds[k * padded_height : (k + 1) * padded_height]
                counts[k] += add_sums(by_row, chosen, row_weights, middles[k], work, firsts[k], own)
            sizes[k] = 0
    unpad_sums(firsts, seconds, first, second)
