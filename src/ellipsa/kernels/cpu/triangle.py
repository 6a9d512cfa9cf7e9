"""The triangular factor of a tall matrix, by Householder reflections on tiles of rows that stay in the cache."""

import math

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.kernels.cpu.jit import Out1, Out2, Strided, StridedRows, inlined, kernel
from ellipsa.kernels.cpu.simd import LANES, at, load, put, splat, store, total

_TILE_CELLS = 4096
_WIDEST = 256  # beyond this, LAPACK's blocked reflections win
_WIDEST_MERGED = 100  # and beyond this, its skipping the zeros of two triangles
_PANEL = 32
# Columns within this factor of 1 are squared safely, and beside them _NEGLIGIBLE is far below rounding.
# Others go to LAPACK, which rescales as it goes.
_SAFE_SIZE = 2.0**200
_NEGLIGIBLE = 2.0**-900
_ABSENT = np.empty(0)


def triangle(values: Floats, last: Floats | None = None, weights: Floats | None = None) -> Floats:
    """An upper triangular R with R'R = A' diag(weights) A, as accurate as a QR factorisation.

    A is `values` (n, d), followed by the column `last` (n,) if there is one.
    """
    if any(column is not None and column.shape != values.shape[:1] for column in (last, weights)):
        raise ValueError("the columns differ in length")
    width = values.shape[1] + (last is not None)
    roots = _ABSENT if weights is None else np.sqrt(weights)
    if width <= _WIDEST:
        factor, safe = _reflect(values, _ABSENT if last is None else last, roots, width)
        if safe:
            return factor
    return _by_lapack(values, last, None if weights is None else roots, width)


def merged(first: Floats, second: Floats) -> Floats:
    """The `triangle` of two upper triangular (d, d) matrices, one above the other."""
    if len(first) <= _WIDEST_MERGED:
        return triangle(np.concatenate([first, second]))
    from scipy.linalg.lapack import dtpqrt

    return np.ascontiguousarray(dtpqrt(len(first), _PANEL, first, second)[0])


def _by_lapack(values: Floats, last: Floats | None, roots: Floats | None, width: int) -> Floats:
    from scipy.linalg.lapack import dgeqrt

    matrix = np.zeros((max(len(values), width), width), order="F")
    matrix[: len(values), : values.shape[1]] = values
    if last is not None:
        matrix[: len(values), -1] = last
    if roots is not None:
        matrix[: len(values)] *= roots[:, None]
    return np.triu(dgeqrt(min(_PANEL, width), matrix, overwrite_a=True)[0][:width])


def _reflect(values: Floats, last: Floats, roots: Floats, width: int) -> tuple[Floats, bool]:
    tile_rows = min(max(64, _TILE_CELLS // max(8, width)), len(values) + LANES) // LANES * LANES
    factor = np.zeros((width, width))
    return factor, _absorb_rows(values, last, roots, np.zeros((width + 4, tile_rows)), np.zeros(width + 4), factor)


@kernel
def _absorb_rows(values: StridedRows, last: Strided, roots: Strided, tile: Out2, products: Out1, factor: Out2) -> bool:
    """Fold the rows into `factor`, and return whether every column was of a safe size."""
    n_rows, width = len(values), len(factor)
    for start in range(0, n_rows, tile.shape[1]):
        count = min(tile.shape[1], n_rows - start)
        padded = -(-count // LANES) * LANES
        for column in range(width):
            source = values[:, column] if column < values.shape[1] else last
            if len(roots):
                for row in range(count):
                    put(tile, (column, row), at(source, start + row) * at(roots, start + row))
            else:
                for row in range(count):
                    put(tile, (column, row), at(source, start + row))
            for row in range(count, padded):
                put(tile, (column, row), 0.0)
        _absorb_tile(tile, padded, products, factor)

    for column in range(width):
        size = 0.0
        for row in range(column + 1):
            size += abs(at(factor, (row, column)))
        if not size < _SAFE_SIZE:
            return False
        if size < 1 / _SAFE_SIZE:
            source = values[:, column] if column < values.shape[1] else last
            for row in range(n_rows):
                if at(source, row) != 0.0:
                    return False
    return True


@inlined
def _absorb_tile(tile: Floats, count: int, products: Floats, factor: Floats) -> None:
    """Reflect each column of the transposed tile into `factor`. Four spare zero columns end the tile.

    On entering step j, `products[k]` is the dot product of columns j and k. One sweep then both applies the
    reflection and gathers the products of the next step.
    """
    width = len(factor)
    products[:] = 0.0
    _sweep(tile, count, products, 0, 0, width)
    for pivot in range(width):
        head, square = at(factor, (pivot, pivot)), at(products, pivot)
        if square <= _NEGLIGIBLE:
            products[:] = 0.0
        else:
            norm = math.copysign(math.sqrt(head * head + square), head)
            lead = head + norm
            reciprocal = 1.0 / (lead * norm)
            put(factor, (pivot, pivot), -norm)
            for column in range(pivot + 1, width):
                entry = at(factor, (pivot, column))
                multiple = (lead * entry + at(products, column)) * reciprocal
                put(factor, (pivot, column), entry - multiple * lead)
                put(products, column, multiple)
        _sweep(tile, count, products, pivot, pivot + 1, width)


@inlined
def _sweep(tile: Floats, count: int, products: Floats, pivot: int, first: int, width: int) -> None:
    """Subtract `products[k]` times the pivot from each column k from `first` on, then dot it with column `first`."""
    for k in range(first, width, 4):
        m0, m1, m2, m3 = at(products, k), at(products, k + 1), at(products, k + 2), at(products, k + 3)
        s0 = s1 = s2 = s3 = splat(0.0)
        for row in range(0, count, LANES):
            reflector = load(tile, (pivot, row))
            c0 = load(tile, (k, row)) - m0 * reflector
            c1 = load(tile, (k + 1, row)) - m1 * reflector
            c2 = load(tile, (k + 2, row)) - m2 * reflector
            c3 = load(tile, (k + 3, row)) - m3 * reflector
            following = c0 if k == first else load(tile, (first, row))
            store(tile, (k, row), c0)
            store(tile, (k + 1, row), c1)
            store(tile, (k + 2, row), c2)
            store(tile, (k + 3, row), c3)
            s0 += c0 * following
            s1 += c1 * following
            s2 += c2 * following
            s3 += c3 * following
        put(products, k, total(s0))
        put(products, k + 1, total(s1))
        put(products, k + 2, total(s2))
        put(products, k + 3, total(s3))
