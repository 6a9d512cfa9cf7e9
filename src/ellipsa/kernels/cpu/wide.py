"""Matrix products for rows too wide for a tile: second moments and affine maps.

Rows are centred while they are packed into panels that stay in the cache, which a call to BLAS would need a
copy of the block for.
"""

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.kernels.cpu.jit import In1, In2, Out1, Out2, StridedRows, inlined, kernel, subroutine
from ellipsa.kernels.cpu.simd import LANES, Vector, at, load, put, splat, store
from ellipsa.kernels.cpu.tiles import scratch

# A product is built in patches of LANES by _PANEL sums, which with three operands fill the vector registers.
_PANEL = 3 * LANES
_DEPTH = 256
_ROWS = 192


def wide_sums(values: Floats, weights: Floats | None, centre: Floats, first: Floats, second: Floats) -> None:
    """Write the weighted sums of x - centre to `first` (d,), and of its outer product to `second` (d, d)."""
    roots = np.ones(len(values)) if weights is None else np.sqrt(weights)
    assert values.shape == roots.shape + centre.shape and second.shape == first.shape * 2 == centre.shape * 2
    _wide_sums(values, roots, np.ascontiguousarray(centre), first, second)


def wide_affine(values: Floats, centre: Floats, matrix: Floats, offset: Floats, out: Floats) -> Floats:
    """(n, r): (values - centre) @ matrix.T + offset."""
    assert matrix.shape == offset.shape + centre.shape and values.shape[1:] == centre.shape
    if len(values) < _ROWS or len(matrix) < _PANEL:  # too little work to repay the packing
        return np.add((values - centre) @ matrix.T, offset, out=out)
    _wide_affine(values, *map(np.ascontiguousarray, (centre, matrix, offset)), out)  # type: ignore[call-arg]
    return out


@kernel
def _wide_sums(values: StridedRows, roots: In1, centre: In1, first: Out1, second: Out2) -> None:
    count, width = values.shape
    n_panels = -(-width // _PANEL)
    pitch = n_panels * _PANEL
    panels, centred, sums = scratch(n_panels * _DEPTH, _PANEL), scratch(8, pitch), scratch(pitch + 1, pitch + 8)
    depth = 0
    for start in range(0, count, 8):
        _read_centred(values, start, min(8, count - start), 0, width, centre, centred)
        for row in range(min(8, count - start)):
            root = at(roots, start + row)
            for j in range(0, pitch if root > 0 else 0, LANES):
                scaled = load(centred, (row, j)) * root
                store(panels, (j // _PANEL * _DEPTH + depth, j % _PANEL), scaled)
                store(sums, (pitch, j), load(sums, (pitch, j)) + scaled * root)
            depth += root > 0
        if depth + 8 > _DEPTH or start + 8 >= count:
            for panel in range(n_panels):
                for i in range(panel * _PANEL, width, LANES):
                    left, right = panels[i // _PANEL * _DEPTH :], panels[panel * _DEPTH :]
                    _add_patch(left, i % _PANEL, right, depth, sums, i, panel * _PANEL)
            depth = 0
    for i in range(width):
        put(first, i, at(sums, (pitch, i)))
    for band in range(0, width, 8):
        for i in range(band, width):
            for j in range(band, min(band + 8, i + 1)):
                put(second, (i, j), at(sums, (i, j)))
                put(second, (j, i), at(sums, (i, j)))


@kernel
def _wide_affine(values: StridedRows, centre: In1, matrix: In2, offset: In1, out: Out2) -> None:
    height, width = matrix.shape
    n_panels = -(-height // _PANEL)
    panels, centred = scratch(n_panels * width, _PANEL), scratch(_ROWS, _DEPTH + 8)
    sums = scratch(_ROWS, n_panels * _PANEL + 8)
    for panel in range(n_panels):
        for j in range(width):
            for lane in range(min(_PANEL, height - panel * _PANEL)):
                put(panels, (panel * width + j, lane), at(matrix, (panel * _PANEL + lane, j)))
    for start in range(0, len(values), _ROWS):
        count = min(_ROWS, len(values) - start)
        for column in range(0, width, _DEPTH):
            depth = min(_DEPTH, width - column)
            _read_centred(values, start, count, column, depth, centre, centred)
            for panel in range(n_panels):
                for row in range(0, count, LANES):
                    _add_patch(centred.T, row, panels[panel * width + column :], depth, sums, row, panel * _PANEL)
        for row in range(count):
            for i in range(height):
                put(out, (start + row, i), at(sums, (row, i)) + at(offset, i))
        sums.fill(0.0)


@subroutine
def _read_centred(values: Floats, start: int, count: int, column: int, width: int, centre: Floats, out: Floats) -> None:
    whole = width - width % LANES if values.strides[1] == 8 else 0
    for row in range(count):
        for j in range(0, whole, LANES):
            store(out, (row, j), load(values, (start + row, column + j)) - load(centre, column + j))
    for j in range(whole, width):
        for row in range(count):
            put(out, (row, j), at(values, (start + row, column + j)) - at(centre, column + j))


@inlined
def _add_patch(left: Floats, place: int, right: Floats, depth: int, sums: Floats, i: int, j: int) -> None:
    """sums[i : i + LANES, j : j + _PANEL] += left[:depth, place : place + LANES].T @ right[:depth]."""
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = (splat(0.0), splat(0.0), splat(0.0))
    for k in range(depth):
        x = load(right, (k, 0)), load(right, (k, LANES)), load(right, (k, 2 * LANES))
        s0, s1 = _plus(s0, x, at(left, (k, place))), _plus(s1, x, at(left, (k, place + 1)))
        s2, s3 = _plus(s2, x, at(left, (k, place + 2))), _plus(s3, x, at(left, (k, place + 3)))
        if LANES == 8:
            s4, s5 = _plus(s4, x, at(left, (k, place + 4))), _plus(s5, x, at(left, (k, place + 5)))
            s6, s7 = _plus(s6, x, at(left, (k, place + 6))), _plus(s7, x, at(left, (k, place + 7)))
    _add_lines(sums, i, j, s0, s1)
    _add_lines(sums, i + 2, j, s2, s3)
    if LANES == 8:
        _add_lines(sums, i + 4, j, s4, s5)
        _add_lines(sums, i + 6, j, s6, s7)


@inlined
def _plus(line: tuple[Vector, ...], x: tuple[Vector, ...], times: float) -> tuple[Vector, Vector, Vector]:
    return line[0] + x[0] * times, line[1] + x[1] * times, line[2] + x[2] * times


@inlined
def _add_lines(sums: Floats, i: int, j: int, upper: tuple[Vector, ...], lower: tuple[Vector, ...]) -> None:
    for part in range(3):
        store(sums, (i, j + part * LANES), load(sums, (i, j + part * LANES)) + upper[part])
        store(sums, (i + 1, j + part * LANES), load(sums, (i + 1, j + part * LANES)) + lower[part])
