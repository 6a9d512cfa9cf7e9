"""Element-wise kernels: how they read their operands, and the driver that broadcasts and threads them.

Such a kernel takes flat operands and then flat outputs. An operand has one value, or as many as the outputs,
which have at least LANES.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ellipsa.kernels.cpu.jit import In1, Out1, inlined
from ellipsa.kernels.cpu.simd import LANES, Vector, at, load, splat, store, total, where
from ellipsa.kernels.threads import for_each_span

# A long chain of dependent steps runs faster in stages over this many values, where neighbours can overlap.
TILE = 256
_SPAN = 2**18  # an output span is then a huge page, which one thread faults in alone
_LANE_NUMBERS = np.arange(float(LANES))


@inlined
def read(operand: In1, start: int) -> Vector:
    """The vector at `start`. The last one overlaps its neighbour, so that no loop needs a remainder."""
    if len(operand) == 1:
        return splat(at(operand, 0))
    return load(operand, min(start, len(operand) - LANES))


@inlined
def write(output: Out1, start: int, vector: Vector) -> None:
    store(output, min(start, len(output) - LANES), vector)


@inlined
def lane_numbers() -> Vector:
    return load(_LANE_NUMBERS, 0)


@inlined
def first(vector: Vector) -> float:
    return total(where(lane_numbers() == 0.0, vector, 0.0))


@inlined
def polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    """Highest power first. Horner's rule on the even and the odd powers halves the chain of dependent steps."""
    square = x * x
    behind, ahead = splat(coefficients[0]), splat(coefficients[1])
    for index in range(2, len(coefficients)):
        behind, ahead = ahead, behind * square + coefficients[index]
    return behind * x + ahead


def elementwise(function: Callable[..., Any], *operands: Any, outputs: int = 1, span: int = _SPAN) -> Any:
    """Apply an element-wise kernel to arrays of any layout and number type. Several outputs are stacked."""
    arrays = [np.asarray(operand) for operand in operands]
    layout = np.broadcast(*arrays)
    shape, size = layout.shape, layout.size
    if len(shape) > 1 and outputs == 1 and all(a.ndim == 0 or (a.shape == shape and np.isfortran(a)) for a in arrays):
        return elementwise(function, *(a.T for a in arrays), span=span).T
    flat = [(a if a.size in (1, size) else np.broadcast_to(a, shape)).reshape(-1) for a in arrays]
    if 1 < size < LANES:
        flat = [a if len(a) == 1 else a.take(np.arange(LANES), mode="clip") for a in flat]
    results = np.empty((outputs, max(size, LANES)))

    def fill(part: slice) -> None:
        if part.stop - part.start < LANES:
            return
        if results.shape[1] - part.stop < LANES:  # too few are left to fill a vector
            part = slice(part.start, None)
        inputs = [np.ascontiguousarray(a if len(a) == 1 else a[part], np.float64) for a in flat]
        function(*inputs, *[results[index, part] for index in range(outputs)])

    if size:
        for_each_span(fill, results.shape[1], span)
    return results[:, :size].reshape(shape if outputs == 1 else (outputs, *shape))
