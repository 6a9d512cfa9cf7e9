"""Powers of standardised columns: the polynomial part of a design matrix."""

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.jit import In1, Index1, Out2, StridedRows, kernel
from ellipsa.kernels.cpu.simd import LANES, at, load, splat, store
from ellipsa.kernels.cpu.tiles import PITCH, TILE, read_by_column, scratch


def standardised_powers(
    values: Floats, centres: Floats, gains: Floats, columns: Integers, powers: Integers, spare: int = 0
) -> Floats:
    """(n, p + spare), stored by column: ((values - centres) * gains)[:, columns] ** powers, then unwritten columns."""
    assert values.shape[1:] == centres.shape == gains.shape and columns.shape == powers.shape
    assert not len(columns) or 0 <= columns.min() <= columns.max() < len(centres)
    # An odd number of cache lines apart, the columns do not compete for the same cache sets.
    by_column = np.empty((len(columns) + spare, (len(values) + 7) // 8 * 8 | 8))
    _fill_powers(values, centres, gains, columns, powers, by_column)
    return by_column[:, : len(values)].T


@kernel
def _fill_powers(values: StridedRows, centres: In1, gains: In1, columns: Index1, powers: Index1, out: Out2) -> None:
    tile = scratch(values.shape[1], PITCH)
    for start in range(0, len(values), TILE):
        count = min(TILE, len(values) - start)
        read_by_column(values, start, count, tile)
        for term in range(len(columns)):
            column, power = at(columns, term), at(powers, term)
            centre, gain = at(centres, column), at(gains, column)
            for row in range(0, count, LANES):
                base, product = (load(tile, (column, row)) - centre) * gain, splat(1.0)
                for _ in range(power):
                    product *= base
                store(out, (term, start + row), product)
