"""Linear combinations of some lines of a matrix, read where they lie, with other slopes for each pattern of gaps."""

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.hashing import factorize
from ellipsa.kernels.cpu.jit import In2, Index1, Out1, inlined, kernel
from ellipsa.kernels.cpu.lanes import lane_numbers
from ellipsa.kernels.cpu.simd import LANES, Vector, at, load_some, splat, store_some, where

_ONE_PATTERN = np.zeros(0, np.int64)


def gap_patterns(matrix: Floats, lines: Integers, extras: Floats) -> tuple[Integers, Integers]:
    """The sets of terms that are not NaN, a bit for each, and the set at each place.

    The terms are a constant, `matrix[lines]` and `extras`.
    """
    bits = np.empty(matrix.shape[1])
    powers = np.ldexp(1.0, np.arange(1 + len(lines) + len(extras)))
    _combine(matrix, lines, extras, powers[None], _ONE_PATTERN, True, bits)
    others, which = np.flatnonzero(bits != bits[:1]), np.zeros(len(bits), np.int64)
    patterns, found = factorize(np.append(bits[:1], bits[others]).astype(np.int64))
    which[others] = found[1:]
    return patterns, which


def combination(
    matrix: Floats, lines: Integers, extras: Floats, slopes: Floats, which: Integers = _ONE_PATTERN
) -> Floats:
    """The sum of those terms times `slopes[which]`, in which NaN counts as 0."""
    sums = np.empty(matrix.shape[1])
    _combine(matrix, lines, extras, np.ascontiguousarray(slopes), which, False, sums)
    return sums


@inlined
def _term(values: Vector, counting: bool) -> Vector:
    return where(values == values, splat(1.0) if counting else values, 0.0)


@kernel
def _combine(matrix: In2, lines: Index1, extras: In2, slopes: In2, which: Index1, counting: bool, sums: Out1) -> None:
    lanes, start = lane_numbers(), 0
    while start < len(sums):
        # Each step takes a run of places with one pattern.
        pattern, size = 0, min(LANES, len(sums) - start)
        if len(which):
            pattern, run = at(which, start), 1
            while run < size and at(which, start + run) == pattern:
                run += 1
            size = run
        inside, summed = lanes < size, splat(at(slopes, (pattern, 0)))
        for j in range(len(lines) + len(extras)):
            if j < len(lines):
                values = load_some(matrix, (at(lines, j), start), inside)
            else:
                values = load_some(extras, (j - len(lines), start), inside)
            summed += at(slopes, (pattern, 1 + j)) * _term(values, counting)
        store_some(sums, start, summed, inside)
        start += size
