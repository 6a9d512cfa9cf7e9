"""Counts and sums within groups of rows, each row judged by the others of its group."""

import math

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.kernels.cpu.jit import In1, In2, Index1, Index2, Out1, Out2, Out3, OutIndex1, kernel
from ellipsa.kernels.cpu.simd import LANES, at, load, put, store

_POWERS = np.eye(3, LANES)


def count_gains(groups: Integers, codes: Integers, chances: Floats) -> Floats:
    """How much each grouping (g, n) raises the log-likelihood of `codes` over `chances`, by counts in the groups.

    Rows with one code have one chance. A negative code, or a group of -1, is passed over.
    """
    gains, by_code = np.zeros(len(groups)), np.bincount(codes[codes >= 0])
    # NumPy sorts short integers in linear time. Negative codes come first.
    order = np.argsort(codes.astype(np.int16) if len(by_code) < 2**15 else codes, kind="stable")
    order, stops = order[len(codes) - by_code.sum() :], by_code.cumsum()[by_code > 0]
    counts, sizes, kinds, owners, together = np.zeros((5, max(len(codes), groups.max(initial=0) + 2) + 1), np.int64)
    _count_gains(groups, order, stops, 1 / chances[order[stops - 1]], counts, sizes, kinds, owners, together, gains)
    return gains


def mean_gains(groups: Integers, chosen: Integers, values: Floats, sizes: Integers) -> Floats:
    """How much some of the groupings (g, n) lower the sum of squares of `values`, by shrunk means.

    Each grouping has its `sizes` groups. NaN, and a group of -1, are passed over.
    """
    gains, rows = np.zeros(len(chosen)), np.flatnonzero(~np.isnan(values))
    _mean_gains(groups, chosen, sizes, rows, values[rows], np.zeros((sizes.max(initial=0) + 1, LANES)), gains)
    return gains


def means_of_others(members: Floats, groups: Integers, own: Booleans, summaries: Floats, shrinkage: float) -> Floats:
    """(3, n): for each row's group, without the row where it is `own`: the shrunk mean or NaN, the sum of deviations
    and the size. `summaries` are those of `winsorised`, and a row with no group takes the last."""
    result = np.empty((3, len(members)))
    _means_of_others(members, groups, own.astype(float), summaries, float(shrinkage), result)
    return result


def winsorised(
    members: Floats, groups: Integers, n_groups: int, reach: float, least: float
) -> tuple[Floats, float, float]:
    """(groups + 1, 5): each group's centre, how far from it a member counts, the sums of such distances with and
    without their signs, and its size. Also the pooled mean deviation, at least `least`, and the pooled variance.

    A member counts up to `reach` mean deviations. NaN and negative groups are passed over.
    """
    summaries, pooled = np.zeros((n_groups + 1, 5)), np.zeros(2)
    _winsorise(members, groups, reach, least, summaries, pooled)
    return summaries, float(pooled[0]), float(pooled[1])


def products_within(matrix: Floats, lines: Integers, groups: Integers) -> Floats:
    """The sums of products of `matrix[lines]` about their groups' means.

    A place is passed over where its group is negative or the last line is NaN. Any other NaN counts as 0.
    """
    filled, sums = np.empty((len(lines), len(groups))), np.zeros((len(lines) + 1, groups.max(initial=0) + 1))
    _group_sums(matrix, lines, groups, filled, sums)
    return filled @ filled.T - sums[:-1] / np.maximum(sums[-1], 1) @ sums[:-1].T


def grouped_grams(rows: Floats, weights: Floats, groups: Integers, n_groups: int) -> Floats:
    """The weighted sum of the outer products of the rows of each group."""
    grams = np.zeros((n_groups, rows.shape[1], rows.shape[1]))
    largest = np.bincount(groups, minlength=1).argmax()
    others = np.flatnonzero(groups != largest)
    _grouped_grams(np.ascontiguousarray(rows[others]), weights[others], groups[others], grams)
    grams[largest] = (rows.T * (weights * (groups == largest))) @ rows
    return grams


@kernel
def _count_gains(
    groups: Index2,
    order: Index1,
    stops: Index1,
    inverses: In1,
    counts: OutIndex1,
    sizes: OutIndex1,
    kinds: OutIndex1,
    owners: OutIndex1,
    together: OutIndex1,
    gains: Out1,
) -> None:
    """Rows come code by code. Each pair of a code and a group gets a place in `owners` and `together`."""
    ends = np.empty_like(stops)
    for g in range(len(groups)):
        n_pairs = first = 0
        for code in range(len(stops)):
            start = n_pairs
            for place in range(first, at(stops, code)):
                group = at(groups, (g, at(order, place))) + 1
                put(owners, n_pairs, group)
                n_pairs += at(counts, group) == 0
                put(counts, group, at(counts, group) + 1)
            for pair in range(start, n_pairs):
                group = at(owners, pair)
                put(together, pair, at(counts, group))
                put(sizes, group, at(sizes, group) + at(counts, group))
                put(kinds, group, at(kinds, group) + 1)
                put(counts, group, 0)
            first, ends[code] = at(stops, code), n_pairs
        product, first = 1.0, 0
        for code in range(len(stops)):
            for pair in range(first, ends[code]):
                group, others = at(owners, pair), at(together, pair) - 1
                if group > 0 and at(sizes, group) > 1:
                    # Half of the row's chance stays as it was, so a poor grouping costs little and a partial one shows.
                    own = max(others - 0.5, 0.0) * at(inverses, code) + 1 + 0.5 * (at(kinds, group) - (others == 0))
                    factor = 0.5 + 0.5 * own / at(sizes, group)
                    if others > 1:
                        gains[g] += (others + 1) * math.log(factor)
                    else:
                        product *= factor * factor if others else factor
                        if not 1e-100 < product < 1e100:
                            gains[g] += math.log(product)
                            product = 1.0
            first = ends[code]
        gains[g] += math.log(product)
        for pair in range(n_pairs):
            put(sizes, at(owners, pair), 0)
            put(kinds, at(owners, pair), 0)


@kernel
def _mean_gains(
    groups: Index2, chosen: Index1, sizes: Index1, rows: Index1, values: In1, sums: Out2, gains: Out1
) -> None:
    # One vector holds a group's count, sum and sum of squares.
    ones, firsts, seconds = load(_POWERS, (0, 0)), load(_POWERS, (1, 0)), load(_POWERS, (2, 0))
    for place in range(len(chosen)):
        g = chosen[place]
        for i in range(len(rows)):
            group, value = at(groups, (g, at(rows, i))) + 1, at(values, i)
            store(sums, (group, 0), load(sums, (group, 0)) + (ones + value * (firsts + value * seconds)))
        cross, spread = 0.0, 0.0
        for group in range(sizes[g] + 1):
            size, summed, squares = at(sums, (group, 0)), at(sums, (group, 1)), at(sums, (group, 2))
            if size > 1 and group > 0:
                cross += (summed * summed - squares) / size
                spread += ((size - 2) * summed * summed + squares) / (size * size)
            store(sums, (group, 0), 0.0)
        if cross > 0:
            gains[place] = cross * min(1.0, cross / spread) * (2 - min(1.0, cross / spread) * spread / cross)


@kernel
def _means_of_others(members: In1, groups: Index1, own: In1, summaries: In2, shrinkage: float, result: Out2) -> None:
    for row in range(len(members)):
        group = groups[row]
        centre, reach, size = summaries[group, 0], summaries[group, 1], summaries[group, 4]
        offset = 0.0
        if own[row] > 0 and group >= 0 and members[row] == members[row]:
            offset, size = min(max(members[row] - centre, -reach), reach), max(size - 1, 0.0)
        result[0, row] = (centre * size + summaries[group, 2] - offset) / (size + shrinkage) if size > 0 else np.nan
        result[1, row] = max(summaries[group, 3] - abs(offset), 0.0) if size > 1 else 0.0
        result[2, row] = size


@kernel
def _winsorise(members: In1, groups: Index1, reach: float, least: float, summaries: Out2, pooled: Out1) -> None:
    for group in range(len(summaries)):
        summaries[group, 1] = np.inf
    for step in range(5):
        squares, deviations, freedom = 0.0, 0.0, 0.0
        for group in range(len(summaries)):
            summaries[group, 2] = summaries[group, 3] = summaries[group, 4] = 0.0
        for row in range(len(members)):
            group = groups[row]
            if group >= 0 and members[row] == members[row]:
                offset = min(max(members[row] - summaries[group, 0], -summaries[group, 1]), summaries[group, 1])
                summaries[group, 2] += offset
                summaries[group, 3] += abs(offset)
                summaries[group, 4] += 1
                squares += offset * offset
        for group in range(len(summaries)):
            deviations += summaries[group, 3]
            freedom += max(summaries[group, 4] - 1, 0.0)
        pooled[0], pooled[1] = max(deviations / max(freedom, 1.0), least), squares / max(freedom, 1.0)
        for group in range(len(summaries) if step < 4 else 0):
            deviation, size = summaries[group, 3], summaries[group, 4]
            summaries[group, 0] += summaries[group, 2] / max(size, 1.0)
            if step > 0:
                # Of three members or fewer, none can be told for the odd one.
                wide = reach * (deviation + pooled[0]) / (size + 1) if size > 3 else max(deviation, pooled[0])
                summaries[group, 1] = wide


@kernel
def _group_sums(matrix: In2, lines: Index1, groups: Index1, filled: Out2, sums: Out2) -> None:
    for row in range(len(groups)):
        last, group = at(matrix, (at(lines, len(lines) - 1), row)), max(at(groups, row), 0)
        counted = last == last and at(groups, row) >= 0
        put(sums, (len(lines), group), at(sums, (len(lines), group)) + counted)
        for j in range(len(lines)):
            value = at(matrix, (at(lines, j), row))
            value = value if counted and value == value else 0.0
            put(filled, (j, row), value)
            put(sums, (j, group), at(sums, (j, group)) + value)


@kernel
def _grouped_grams(rows: In2, weights: In1, groups: Index1, grams: Out3) -> None:
    for row in range(len(rows)):
        gram = grams[groups[row]]
        for i in range(rows.shape[1]):
            weighted = weights[row] * rows[row, i]
            for j in range(rows.shape[1]):
                gram[i, j] += weighted * rows[row, j]
