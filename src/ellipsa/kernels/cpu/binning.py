"""Linear binning of rows onto a regular grid of one or two dimensions."""

import functools
import math
import operator

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.kernels.cpu.jit import In1, Out2, Strided, StridedRows, kernel
from ellipsa.kernels.cpu.simd import at, put
from ellipsa.kernels.threads import ordered_map

_FEWEST_SPAN_ROWS = 2**19
_NO_WEIGHTS = np.empty(0)


def linear_bins(values: Floats, weights: Floats | None, lower: Floats, step: Floats, shape: tuple[int, ...]) -> Floats:
    """Share each row's weight among the nodes around it, by nearness. Node i lies at lower + i * step.

    Rows before the first node, or on or after the last, are left out.
    """
    assert values.shape[1] == len(lower) == len(step) == len(shape) <= 2
    assert weights is None or len(weights) == len(values)
    span = max(_FEWEST_SPAN_ROWS, 4 * math.prod(shape))

    def binned(start: int) -> Floats:
        rows, bins = slice(start, start + span), np.zeros(shape)
        add = _add_along_line if len(shape) == 1 else _add_on_plane
        add(values[rows], _NO_WEIGHTS if weights is None else weights[rows], lower, 1 / step, np.atleast_2d(bins))
        return bins

    return functools.reduce(operator.iadd, ordered_map(binned, range(0, len(values), span)))


@kernel
def _add_along_line(values: StridedRows, weights: Strided, lower: In1, rate: In1, bins: Out2) -> None:
    origin, per_unit, last = lower[0], rate[0], bins.shape[1] - 1.0
    for row in range(len(values)):
        position = (at(values, (row, 0)) - origin) * per_unit
        if 0.0 <= position < last:
            node = int(position)
            weight = at(weights, row) if len(weights) else 1.0
            above = weight * (position - node)
            put(bins, (0, node), at(bins, (0, node)) + (weight - above))
            put(bins, (0, node + 1), at(bins, (0, node + 1)) + above)


@kernel
def _add_on_plane(values: StridedRows, weights: Strided, lower: In1, rate: In1, bins: Out2) -> None:
    for row in range(len(values)):
        x = (at(values, (row, 0)) - at(lower, 0)) * at(rate, 0)
        y = (at(values, (row, 1)) - at(lower, 1)) * at(rate, 1)
        if 0.0 <= x < bins.shape[0] - 1.0 and 0.0 <= y < bins.shape[1] - 1.0:
            i, j = int(x), int(y)
            weight = at(weights, row) if len(weights) else 1.0
            for line, share in ((i, weight * (1.0 - (x - i))), (i + 1, weight * (x - i))):
                above = share * (y - j)
                put(bins, (line, j), at(bins, (line, j)) + (share - above))
                put(bins, (line, j + 1), at(bins, (line, j + 1)) + above)
