"""The search for the rows whose covariance has the smallest determinant (Rousseeuw and Van Driessen, 1999)."""

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.concentration import concentrate
from ellipsa.kernels.threads import ordered_map
from ellipsa.progress import Reporter, silent

_GROUP_ROWS = 300
_GROUP_ROWS_PER_COLUMN = 8
_N_GROUPS = 4
_FINALISTS_PER_GROUP = 10
_LARGEST_SAMPLE = 50_000
# Starts are bounded by their cost in multiplications: a small table gets many, and a wide one, where a random
# subset is hardly ever clean, few.
_START_BUDGET = 1.5e7
_FEWEST_STARTS, _MOST_STARTS = 4, 600
_FIRST_STEPS, _LAST_STEPS = 2, 200
_WILDEST = 1e50
_MAD_TO_SD = 1.482602218505602


def weighted_median(values: Floats, weights: Floats) -> Floats:
    """(d,): the lower median of each column's observed cells."""
    order = np.argsort(values.T)
    ordered = np.take_along_axis(values.T, order, axis=1)
    running = np.cumsum(np.where(np.isnan(ordered), 0, weights[order]), axis=1)
    return ordered[np.arange(len(ordered)), (running < running[:, -1:] / 2).sum(axis=1)]


def robust_scales(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Each column's median and a robust sd, which is zero only for a constant column."""
    centre = weighted_median(values, weights)
    deviations = np.abs(values - centre)
    spread = weighted_median(deviations, weights)
    if not spread.all():
        untied = np.nan_to_num(weighted_median(np.where(deviations > 0, deviations, np.nan), weights))
        spread = np.where(spread > 0, spread, untied)
    return centre, _MAD_TO_SD * spread


def tightest_subset(
    values: Floats, weights: Floats, kept: float, rng: np.random.Generator, report: Reporter = silent
) -> Floats:
    """(n,): each complete row's weight in the best subset found, of total weight `kept`.

    Many starts take two steps on small groups of rows. The best go on to ever larger samples, each of which
    contains the last, and only the winner sees a long table in full.
    """
    count, width = values.shape
    order = rng.permutation(count)
    group_rows = max(_GROUP_ROWS, _GROUP_ROWS_PER_COLUMN * width)
    pooled = min(count, _N_GROUPS * group_rows)
    centre, spread = robust_scales(values[order[:pooled]], weights[order[:pooled]])
    scaled, weights = values.take(order, axis=0), weights[order]
    with np.errstate(over="ignore"):
        scaled -= centre
        scaled /= np.where(spread > 0, spread, 1)
    np.clip(scaled, -_WILDEST, _WILDEST, out=scaled)
    share = kept / weights.sum()

    def improved(rows: slice, members: Floats, steps: int, n_best: int) -> Floats:
        log_dets = concentrate(scaled[rows], weights[rows], weight_of(rows), members, steps)
        return members[_best(log_dets, n_best)]

    def weight_of(rows: slice) -> float:
        return kept if rows == slice(0, count) else share * weights[rows].sum()

    def search(task: tuple[slice, int]) -> Floats:
        rows, own_rng = task[0], np.random.default_rng(task[1])
        members = improved(rows, _starts(scaled[rows], weights[rows], own_rng), _FIRST_STEPS, _FINALISTS_PER_GROUP)
        return np.pad(members, ((0, 0), (rows.start, pooled - rows.stop)))

    size = pooled // _N_GROUPS
    groups = [slice(g * size, (g + 1) * size) if count > 2 * group_rows else slice(0, count) for g in range(_N_GROUPS)]
    report("Searching for the tightest subset", 0, count)
    members = np.vstack(list(ordered_map(search, zip(groups, rng.integers(2**63, size=_N_GROUPS), strict=True))))
    stages = [(pooled, _FIRST_STEPS, _FINALISTS_PER_GROUP), (min(count, _LARGEST_SAMPLE), _FIRST_STEPS, 1)]
    for stop, steps, n_best in [*(stages if count > pooled else []), (count, _LAST_STEPS, 1)]:
        report("Searching for the tightest subset", members.shape[1], count)
        members = improved(slice(0, stop), np.pad(members, ((0, 0), (0, stop - members.shape[1]))), steps, n_best)
    subset = np.empty(count)
    subset[order] = members[0]
    return subset


def _best(log_dets: Floats, n_best: int) -> Integers:
    """The smallest, leaving out repeats of one subset."""
    order = np.argsort(log_dets, kind="stable")
    return order[np.diff(log_dets[order], prepend=-np.inf) > 1e-10][:n_best]


def _starts(scaled: Floats, weights: Floats, rng: np.random.Generator) -> Floats:
    """(K, n): a few random rows each, and starts that lean away from the rows far from the median."""
    count, width = scaled.shape
    n_random = int(np.clip(_START_BUDGET / (count * (width + 4) ** 2), _FEWEST_STARTS, _MOST_STARTS))
    members = np.zeros((n_random + 3, count))
    np.put_along_axis(members[3:], rng.integers(count, size=(n_random, width + 2)), 1.0, axis=1)
    squares = np.square(scaled).sum(axis=1)
    members[0] = weights * (squares <= np.median(squares))
    members[1] = weights / (1 + squares / width) ** 2
    largest = np.abs(scaled).max(axis=1)
    members[2] = weights * (largest <= np.median(largest))
    return members
