"""How surprising each row is to some mixtures, as a whole and in each cell given the others."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.gaps import fill_in, find_gaps, rows_of_gaps, widenings
from ellipsa.kernels.cpu.jit import In1, In2, In3, Index2, Out2, StridedRows, kernel, subroutine
from ellipsa.kernels.cpu.mixtures import LOG_JOINTS, LayoutArgument, run, tile_terms
from ellipsa.kernels.cpu.simd import LANES, at, load, maximum, put, store
from ellipsa.kernels.cpu.tiles import PITCH, STRIP, TILE, four_products, normalise, padded, read_by_column, scratch
from ellipsa.kernels.interface import Components


@dataclass(frozen=True)
class Ensemble:
    """g mixtures with full covariances, whose answers are averaged."""

    members: Components
    weights: Floats
    """(g,)"""
    level_starts: Integers
    """(c + 1,): where each category's levels begin."""

    @cached_property
    def regressions(self) -> Floats:
        """(K, d, d): row j times x - mean, squared, is half the squared z-score of cell j given the others."""
        precisions = self.members.whiteners.mT @ self.members.whiteners
        return precisions / np.sqrt(2 * np.diagonal(precisions, axis1=1, axis2=2))[:, :, None]

    @cached_property
    def level_drops(self) -> Floats:
        """(L, K): how far each level's log-probability lies below that of its column's likeliest."""
        log_levels, starts = self.members.log_levels, self.level_starts
        if log_levels is None:
            return np.empty((0, len(self.members.means)))
        return np.ascontiguousarray(
            np.maximum.reduceat(log_levels, starts[:-1]).repeat(np.diff(starts), 0) - log_levels
        )


def surprises(values: Floats, ensemble: Ensemble, levels: Integers) -> tuple[Floats, Floats]:
    """Minus each row's log-density (n,), and the surprise of each of its cells (n, d + c), numbers first.

    To a member, a cell's surprise is how much its best log joint would rise were that cell the likeliest value.
    """
    assert ensemble.weights.shape == (len(ensemble.members.mixture_bounds) - 1,)
    out = np.empty((values.shape[1] + levels.shape[1] + 1, len(values)))
    run(_judge, values, ensemble.members, levels, ensemble.weights, ensemble.regressions, ensemble.level_drops, out)
    return out[-1], out[:-1].T


@kernel
def _judge(
    values: StridedRows,
    levels: Index2,
    layout: LayoutArgument,
    weights: In1,
    regressions: In3,
    level_drops: In2,
    out: Out2,
) -> bool:
    n_components, width = layout.means.shape
    n_cells = width + levels.shape[1]
    by_column, terms = scratch(width, PITCH), scratch(n_components, PITCH)
    row_terms, log_totals = scratch(TILE, padded(n_components)), scratch(1, PITCH)[0]
    # The last row of `best` is the best joint itself, and that of `sums` the surprise of the whole row.
    best, sums = scratch(n_cells + 1, PITCH), scratch(n_cells + 1, PITCH)
    widened = scratch(n_components * width if len(layout.lane_means) else 0, PITCH)
    for start in range(0, len(values), TILE):
        count = min(TILE, len(values) - start)
        read_by_column(values, start, count, by_column)
        starts, columns = find_gaps(by_column, count)
        if len(columns) and not len(layout.lane_means):
            return False
        rows, tile_levels = rows_of_gaps(starts, len(columns)), levels[start : start + count]
        fills = tile_terms(by_column, count, tile_levels, starts, columns, layout, LOG_JOINTS, row_terms, terms)
        if len(columns):
            widenings(starts, columns, layout.lane_precisions, widened)
        _fill(sums, 0.0)
        for member in range(len(weights)):
            first, stop = layout.bounds[member], layout.bounds[member + 1]
            _fill(best, -math.inf)
            for k in range(first, stop):
                fill_in(by_column, columns, rows, fills, k)
                own = widened[k * width : (k + 1) * width if len(columns) else 0]
                _raise_by_numbers(best, terms[k], by_column, count, layout.means[k], regressions[k], own)
                for row in range(len(tile_levels)):
                    for j in range(width, n_cells):
                        level = at(tile_levels, (row, j - width))
                        drop = at(level_drops, (level, k)) if level >= 0 else 0.0
                        put(best, (j, row), max(at(best, (j, row)), at(terms, (k, row)) + drop))
            for j in range(n_cells):
                for row in range(0, count, LANES):
                    gain = load(best, (j, row)) - load(best, (n_cells, row))
                    store(sums, (j, row), load(sums, (j, row)) + weights[member] * gain)
            normalise(terms, first, stop, count, log_totals)
            for row in range(0, count, LANES):
                store(sums, (n_cells, row), load(sums, (n_cells, row)) - weights[member] * load(log_totals, row))
        for j in range(n_cells + 1):
            for row in range(count):
                put(out, (j, start + row), at(sums, (j, row)))
    return True


@subroutine
def _fill(tile: Floats, value: float) -> None:
    for j in range(len(tile)):
        for row in range(0, TILE, LANES):
            store(tile, (j, row), value)


@subroutine
def _raise_by_numbers(
    best: Floats, joints: Floats, by_column: Floats, count: int, mean: Floats, regressions: Floats, widened: Floats
) -> None:
    """Raise best[-1] to one component's joints, and best[j] to those with cell j at its conditional mean."""
    width, top = len(mean), len(best) - 1
    for row in range(0, count, STRIP):
        left, right = load(joints, row), load(joints, row + LANES)
        store(best, (top, row), maximum(left, load(best, (top, row))))
        store(best, (top, row + LANES), maximum(right, load(best, (top, row + LANES))))
        for last in range(width - 1, -1, -4):
            products = four_products(by_column, row, mean, regressions, last, width)
            for part in range(4):
                j, a, b = max(0, last - 3 + part), products[2 * part], products[2 * part + 1]
                a, b = a * a, b * b
                if len(widened):
                    a, b = a * load(widened, (j, row)), b * load(widened, (j, row + LANES))
                store(best, (j, row), maximum(left + a, load(best, (j, row))))
                store(best, (j, row + LANES), maximum(right + b, load(best, (j, row + LANES))))
