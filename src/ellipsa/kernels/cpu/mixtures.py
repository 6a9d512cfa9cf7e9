"""Densities of Gaussian components, and the fused E-step, a tile at a time."""

from typing import Annotated, Any, NamedTuple, TypeAlias, get_args

import numpy as np
from numba import types

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.gaps import add_covariances, condition, fill_in, find_gaps, rows_of_gaps
from ellipsa.kernels.cpu.jit import In1, In2, In3, Index1, Index2, Out1, Out2, Out3, StridedRows, kernel, subroutine
from ellipsa.kernels.cpu.narrow import WIDEST_NARROW, add_narrow_sums
from ellipsa.kernels.cpu.simd import LANES, at, load, put, store, where
from ellipsa.kernels.cpu.tiles import (
    PITCH,
    TILE,
    add_sums,
    normalise,
    padded,
    quadratic_forms,
    read_by_column,
    read_by_row,
    rows_with_weight,
    scratch,
    staggered,
    unpad_sums,
)
from ellipsa.kernels.interface import Components, Expectation, Sums

# A smaller responsibility cannot change a float64 sum that any row of its own has entered.
NEGLIGIBLE = 1e-18
_NO_LEVELS = np.empty((0, 0), np.int64)
_NO_WEIGHTS = np.empty((0, 0))
DISTANCES, LOG_JOINTS, LOG_MIXTURES = range(3)


class PackedComponents(NamedTuple):
    """`Components` as the kernels read them. The last three have components along a padded last axis."""

    bounds: Index1
    log_constants: In1
    means: In2
    whiteners: In3
    log_levels: In2
    lane_means: In2
    lane_precisions: In3
    """Empty until a missing cell is met."""


LayoutArgument: TypeAlias = Annotated[
    PackedComponents,
    types.NamedTuple([get_args(field)[1] for field in PackedComponents.__annotations__.values()], PackedComponents),
]


def squared_distances(values: Floats, components: Components) -> Floats:
    return _evaluated(values, components, None, DISTANCES, len(components.means))


def log_joints(values: Floats, components: Components, levels: Integers | None = None) -> Floats:
    return _evaluated(values, components, levels, LOG_JOINTS, len(components.means))


def log_mixtures(values: Floats, components: Components, levels: Integers | None = None) -> Floats:
    return _evaluated(values, components, levels, LOG_MIXTURES, len(components.mixture_bounds) - 1)


def expectation(
    values: Floats, weights: Floats | None, components: Components, levels: Integers | None = None
) -> tuple[Expectation, Floats]:
    n_components, width = components.means.shape
    n_mixtures = len(components.mixture_bounds) - 1
    if weights is not None:
        weights = np.ascontiguousarray(np.atleast_2d(weights), dtype=np.float64)
        assert weights.shape in ((1, len(values)), (n_mixtures, len(values)))
    logliks, row_logliks = np.empty(n_mixtures), np.empty((len(values), n_mixtures))
    counts, first = np.empty(n_components), np.empty((n_components, width))
    second = np.empty((n_components, 1 if components.diagonal else width, width))
    level_counts = np.empty((0 if components.log_levels is None else len(components.log_levels), n_components))
    outputs = (logliks, row_logliks, counts, first, second, level_counts)
    run(_accumulate, values, components, levels, _NO_WEIGHTS if weights is None else weights, *outputs)
    sums = Sums(counts, first, second[:, 0] if components.diagonal else second)
    return Expectation(logliks, sums, level_counts), row_logliks


def missing_cells(values: Floats, components: Components) -> tuple[Floats, Floats]:
    means, variances = np.empty((2, np.count_nonzero(np.isnan(values)), len(components.means)))
    run(_condition_gaps, values, components, None, means, variances)
    return means, variances


def _evaluated(values: Floats, components: Components, levels: Integers | None, wanted: int, width: int) -> Floats:
    out = np.empty((len(values), width))
    run(_evaluate, values, components, levels, wanted, out)
    return out


def run(work: Any, values: Floats, components: Components, levels: Integers | None, *rest: Any) -> None:
    """Call a kernel, and again with precisions if it stops at a missing cell, so that complete rows never pay."""
    assert values.shape[1] == components.means.shape[1]
    if levels is None or not levels.size:
        levels = _NO_LEVELS
    else:
        assert components.log_levels is not None
        assert len(levels) == len(values) and levels.max() < len(components.log_levels)
        levels = np.ascontiguousarray(levels)
    prepared = components.prepared
    if PackedComponents not in prepared:
        prepared[PackedComponents] = _layout(components)
    if not work(values, levels, prepared[PackedComponents], *rest):
        prepared[PackedComponents] = layout = _with_precisions(prepared[PackedComponents], components)
        work(values, levels, layout, *rest)


def _read_only(array: Any) -> Any:
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def _along_lanes(array: Floats) -> Floats:
    """Components moved from the first axis to the last, and padded to whole vectors with copies."""
    count = len(array)
    return _read_only(np.moveaxis(array, 0, -1).take(np.arange(-(-count // 8) * 8), axis=-1, mode="clip"))


def _layout(components: Components) -> PackedComponents:
    n_components, width = components.means.shape
    whiteners = components.whiteners[:, None] if components.diagonal else components.whiteners
    bounds = components.mixture_bounds
    assert whiteners.shape in ((n_components, 1, width), (n_components, width, width))
    assert bounds[0] == 0 and bounds[-1] == n_components and (bounds[1:] > bounds[:-1]).all()
    assert components.log_levels is None or components.log_levels.shape[1] == n_components
    dense = map(_read_only, (bounds, components.log_constants, components.means, whiteners))
    log_levels = _NOTHING if components.log_levels is None else _along_lanes(components.log_levels.T)
    return PackedComponents(*dense, log_levels, _NOTHING, _NOTHING[None])  # type: ignore[call-arg]


def _with_precisions(layout: PackedComponents, components: Components) -> PackedComponents:
    whiteners = components.whiteners
    precisions = whiteners[:, :, None] ** 2 if components.diagonal else whiteners.mT @ whiteners
    return layout._replace(lane_means=_along_lanes(components.means), lane_precisions=_along_lanes(precisions))


_NOTHING = _read_only(np.empty((0, 0)))


@subroutine
def tile_terms(
    by_column: Floats,
    count: int,
    levels: Integers,
    starts: Integers,
    columns: Integers,
    layout: PackedComponents,
    wanted: int,
    row_terms: Floats,
    terms: Floats,
) -> Floats:
    """Write the tile's log joints, or squared distances, to `terms` (K, TILE). Returns the gaps' conditional means."""
    adjusted = len(columns) > 0 or len(levels) > 0
    if adjusted:
        for row in range(count):
            for lane in range(0, row_terms.shape[1], LANES):
                store(row_terms, (row, lane), 0.0)
            for j in range(levels.shape[1]):
                level = at(levels, (row, j))
                for lane in range(0, row_terms.shape[1] if level >= 0 else 0, LANES):
                    store(row_terms, (row, lane), load(row_terms, (row, lane)) + load(layout.log_levels, (level, lane)))
    fills, rows = row_terms, columns
    if len(columns):
        fills = condition(by_column, starts, columns, layout.lane_means, layout.lane_precisions, row_terms)[0]
        rows = rows_of_gaps(starts, len(columns))
    for k in range(len(layout.means)):
        fill_in(by_column, columns, rows, fills, k)
        quadratic_forms(by_column, count, layout.means[k], layout.whiteners[k], terms[k])
        if wanted != DISTANCES:
            for row in range(0, count, LANES):
                store(terms, (k, row), at(layout.log_constants, k) - 0.5 * load(terms, (k, row)))
            for row in range(count if adjusted else 0):
                put(terms, (k, row), at(terms, (k, row)) + at(row_terms, (row, k)))
    return fills


@kernel
def _evaluate(values: StridedRows, levels: Index2, layout: LayoutArgument, wanted: int, out: Out2) -> bool:
    n_components, width = layout.means.shape
    by_column, terms = scratch(width, PITCH), scratch(n_components, PITCH)
    row_terms, log_totals = scratch(TILE, padded(n_components)), scratch(out.shape[1], PITCH)
    for start in range(0, len(values), TILE):
        count = min(TILE, len(values) - start)
        read_by_column(values, start, count, by_column)
        starts, columns = find_gaps(by_column, count)
        if len(columns) and not len(layout.lane_means):
            return False
        tile_levels = levels[start : start + count]
        tile_terms(by_column, count, tile_levels, starts, columns, layout, wanted, row_terms, terms)
        results = terms
        if wanted == LOG_MIXTURES:
            results = log_totals
            for mixture in range(out.shape[1]):
                normalise(terms, layout.bounds[mixture], layout.bounds[mixture + 1], count, log_totals[mixture])
        for k in range(out.shape[1]):
            for row in range(count):
                put(out, (start + row, k), at(results, (k, row)))
    return True


@kernel
def _accumulate(
    values: StridedRows,
    levels: Index2,
    layout: LayoutArgument,
    weights: In2,
    logliks: Out1,
    row_logliks: Out2,
    counts: Out1,
    first: Out2,
    second: Out3,
    level_counts: Out2,
) -> bool:
    n_components, height, width = second.shape
    n_lanes, pitch = padded(n_components), padded(width)
    padded_height = pitch if height > 1 else 1
    narrow = width <= WIDEST_NARROW
    by_column, by_row = scratch(width, PITCH), scratch(0 if narrow else TILE, staggered(width))
    work = scratch(width + 1, PITCH) if narrow else scratch(2 * TILE, staggered(width))
    terms, row_terms, log_totals = scratch(n_components, PITCH), scratch(TILE, n_lanes), scratch(1, PITCH)[0]
    centres, firsts = scratch(n_components, pitch), scratch(n_components, pitch)
    seconds = scratch(n_components * padded_height, pitch)
    gap_sums = scratch(width * height if len(layout.lane_means) else 0, n_lanes)
    level_sums, row_weights = scratch(len(level_counts), n_lanes), scratch(1, PITCH)[0]
    chosen = np.empty(TILE + 1, np.int64)
    read_by_row(layout.means, 0, n_components, centres)
    logliks.fill(0.0)
    counts.fill(0.0)

    for start in range(0, len(values), TILE):
        count = min(TILE, len(values) - start)
        read_by_column(values, start, count, by_column)
        starts, columns = find_gaps(by_column, count)
        if len(columns) and not len(layout.lane_means):
            return False
        if not narrow:
            read_by_row(values, start, count, by_row)
        rows, tile_levels = rows_of_gaps(starts, len(columns)), levels[start : start + count]
        fills = tile_terms(by_column, count, tile_levels, starts, columns, layout, LOG_JOINTS, row_terms, terms)

        for mixture in range(len(logliks)):
            normalise(terms, layout.bounds[mixture], layout.bounds[mixture + 1], count, log_totals)
            loglik = 0.0
            for row in range(count):
                weight = at(weights, (min(mixture, len(weights) - 1), start + row)) if len(weights) else 1.0
                put(row_weights, row, weight)
                put(row_logliks, (start + row, mixture), at(log_totals, row))
                loglik += weight * at(log_totals, row) if weight > 0 else 0.0
            logliks[mixture] += loglik
            for k in range(layout.bounds[mixture], layout.bounds[mixture + 1]):
                for row in range(0, count, LANES):
                    share, weight_lanes = load(terms, (k, row)), load(row_weights, row)
                    store(terms, (k, row), where(share > NEGLIGIBLE, share * weight_lanes, 0.0))
                own = seconds[k * padded_height : (k + 1) * padded_height]
                if narrow:
                    fill_in(by_column, columns, rows, fills, k)
                    counts[k] += add_narrow_sums(by_column, count, terms[k], centres[k], work, firsts[k], own)
                    continue
                n_chosen = rows_with_weight(terms[k], count, chosen)
                if n_chosen:
                    fill_in(by_row, rows, columns, fills, k)
                    counts[k] += add_sums(by_row, chosen[:n_chosen], terms[k], centres[k], work, firsts[k], own)

        if len(columns) or len(levels):
            for k in range(n_components):
                for row in range(count):
                    put(row_terms, (row, k), at(terms, (k, row)))
            _add_level_counts(tile_levels, row_terms, level_sums)
            if len(columns):
                add_covariances(starts, columns, layout.lane_precisions, row_terms, gap_sums)

    for k in range(n_components):
        for entry in range(len(gap_sums)):
            i, j = divmod(entry, height) if height > 1 else (0, entry)
            seconds[k * padded_height + i, j] += gap_sums[entry, k]
        for level in range(len(level_counts)):
            level_counts[level, k] = level_sums[level, k]
    unpad_sums(firsts, seconds, first, second)
    return True


@subroutine
def _add_level_counts(levels: Integers, weights: Floats, sums: Floats) -> None:
    for row in range(len(levels)):
        for j in range(levels.shape[1]):
            level = at(levels, (row, j))
            for lane in range(0, sums.shape[1] if level >= 0 else 0, LANES):
                store(sums, (level, lane), load(sums, (level, lane)) + load(weights, (row, lane)))


@kernel
def _condition_gaps(values: StridedRows, levels: Index2, layout: LayoutArgument, means: Out2, variances: Out2) -> bool:
    if len(means) and not len(layout.lane_means):
        return False
    n_components, width = layout.means.shape
    by_column, row_terms = scratch(width, PITCH), scratch(TILE, padded(n_components))
    done = 0
    for start in range(0, len(values), TILE):
        count = min(TILE, len(values) - start)
        read_by_column(values, start, count, by_column)
        starts, columns = find_gaps(by_column, count)
        fills, spreads = condition(by_column, starts, columns, layout.lane_means, layout.lane_precisions, row_terms)
        for gap in range(len(columns)):
            for k in range(n_components):
                put(means, (done + gap, k), at(fills, (gap, k)))
                put(variances, (done + gap, k), at(spreads, (gap, k)))
        done += len(columns)
    return True
