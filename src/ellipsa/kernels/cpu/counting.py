"""Counts and sums within groups of rows, each row judged by the others of its group."""

import math

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.kernels.cpu.jit import In1, In2, Index1, Index2, Out1, Out2, Out3, OutIndex1, kernel


def count_gains(groups: Integers, orders: Integers, codes: Integers, chances: Floats) -> Floats:
    """How much each grouping (g, n) raises the log-likelihood of `codes` over `chances`, by counts in the groups.

    `orders` sorts each grouping. A negative group or code is passed over.
    """
    gains = np.zeros(len(groups))
    _count_gains(groups, orders, codes, 1 / chances, np.zeros(codes.max(initial=0) + 1, np.int64), gains)
    return gains


def mean_gains(groups: Integers, values: Floats) -> Floats:
    """How much each grouping (g, n) lowers the sum of squares of `values`, by shrunk means. NaN is passed over."""
    gains, size = np.zeros(len(groups)), groups.max(initial=0) + 1
    _mean_gains(groups, values, np.zeros(size), np.zeros(size), gains)
    return gains


def class_totals(chances: Floats, groups: Integers, classes: Integers, n_groups: int) -> tuple[Floats, Floats]:
    """The observed and the expected count of each class in each group, from each row's chances (n, classes)."""
    observed, expected = np.zeros((2, n_groups, chances.shape[1]))
    _class_totals(chances, groups, classes, observed, expected)
    return observed, expected


def reweighed(
    chances: Floats, groups: Integers, own: Integers, observed: Floats, expected: Floats, strength: float
) -> Floats:
    """Chances (n, classes) times their group's shrunk ratio of observed to expected counts, summing to one.

    `own` is the class under which a row is in those counts, from which it is taken out, or -1.
    """
    result = np.empty_like(chances)
    _reweigh(chances, groups, own, observed, expected, float(strength), result)
    return result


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


def grouped_grams(rows: Floats, weights: Floats, groups: Integers, n_groups: int) -> Floats:
    """The weighted sum of the outer products of the rows of each group."""
    grams = np.zeros((n_groups, rows.shape[1], rows.shape[1]))
    largest = np.bincount(groups, minlength=1).argmax()
    others = np.flatnonzero(groups != largest)
    _grouped_grams(np.ascontiguousarray(rows[others]), weights[others], groups[others], grams)
    grams[largest] = (rows.T * (weights * (groups == largest))) @ rows
    return grams


@kernel
def _count_gains(groups: Index2, orders: Index2, codes: Index1, inverses: In1, counts: OutIndex1, gains: Out1) -> None:
    n = len(codes)
    for g in range(len(groups)):
        group, order, first, product = groups[g], orders[g], 0, 1.0
        while first < n:
            last, size, kinds = first, 0, 0
            while last < n and group[order[last]] == group[order[first]]:
                code = codes[order[last]]
                if code >= 0:
                    kinds += counts[code] == 0
                    counts[code] += 1
                    size += 1
                last += 1
            if size > 1 and group[order[first]] >= 0:
                # Half of the row's chance stays as it was, so a poor grouping costs little and a partial one shows.
                share = 0.5 / size
                for row in order[first:last]:
                    if codes[row] >= 0:
                        others = counts[codes[row]] - 1
                        novelty = 0.5 + 0.5 * (kinds - (others == 0))
                        product *= 0.5 + share * (max(others - 0.5, 0.0) * inverses[row] + novelty + 0.5)
                        if not 1e-100 < product < 1e100:
                            gains[g] += math.log(product)
                            product = 1.0
            for row in order[first:last]:
                counts[max(codes[row], 0)] = 0
            first = last
        gains[g] += math.log(product)


@kernel
def _mean_gains(groups: Index2, values: In1, sums: Out1, sizes: Out1, gains: Out1) -> None:
    squares = np.zeros_like(sums)
    for g in range(len(groups)):
        top = 0
        for row in range(len(values)):
            group, value = groups[g, row], values[row]
            if group >= 0 and value == value:
                sums[group] += value
                squares[group] += value * value
                sizes[group] += 1
                top = max(top, group)
        cross, spread = 0.0, 0.0
        for group in range(top + 1):
            total, size = sums[group], sizes[group]
            if size > 1:
                cross += (total * total - squares[group]) / size
                spread += ((size - 2) * total * total + squares[group]) / (size * size)
            sums[group] = squares[group] = sizes[group] = 0.0
        if cross > 0:
            gains[g] = cross * min(1.0, cross / spread) * (2 - min(1.0, cross / spread) * spread / cross)


@kernel
def _class_totals(chances: In2, groups: Index1, classes: Index1, observed: Out2, expected: Out2) -> None:
    for row in range(len(groups)):
        if groups[row] >= 0 and classes[row] >= 0:
            observed[groups[row], classes[row]] += 1
            for k in range(chances.shape[1]):
                expected[groups[row], k] += chances[row, k]


@kernel
def _reweigh(
    chances: In2, groups: Index1, own: Index1, observed: In2, expected: In2, strength: float, result: Out2
) -> None:
    for row in range(len(groups)):
        group, total, counted = groups[row], 0.0, own[row] >= 0
        for k in range(chances.shape[1]):
            chance = chances[row, k]
            if group >= 0:
                seen = max(observed[group, k] - (own[row] == k), 0.0)
                chance *= (seen + strength) / (max(expected[group, k] - counted * chance, 0.0) + strength)
            result[row, k] = chance
            total += chance
        for k in range(chances.shape[1]):
            result[row, k] /= total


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
def _grouped_grams(rows: In2, weights: In1, groups: Index1, grams: Out3) -> None:
    for row in range(len(rows)):
        gram = grams[groups[row]]
        for i in range(rows.shape[1]):
            weighted = weights[row] * rows[row, i]
            for j in range(rows.shape[1]):
                gram[i, j] += weighted * rows[row, j]
