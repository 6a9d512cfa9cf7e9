"""Fitting the distribution of one column of numbers: its bulk, its tails and how round its values are."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from ellipsa.arrays import Floats
from ellipsa.kernels.cpu.copulas import coarsest_grids, interpolated_scores
from ellipsa.table_model.cells import tails
from ellipsa.table_model.cells.numbers import Numbers, number_keys, on_lattice, significant_digits
from ellipsa.table_model.cells.vocabulary import UNSEEN_COUNT, discount, worth_keeping
from ellipsa.tables.rounding_step import rounding_step

# The share of the values on each side that the tail's own model takes over: enough to hold most errors.
_TAIL = 0.05
# An empty stretch this wide, as a share of the range between the tails, is a gap between two populations.
_GAP = 0.15
_MOST_PIECES, _SMALLEST_RATIO = 40, 1e-9
# Numbers that span this ratio between their tails are of different orders of magnitude.
_SIZES = 100
# Powers of ten below a column's size that count as written digits. Any finer is taken for a computed number.
_DIGITS = 11
# Numbers that never repeat are written alike, so this many show how.
_SPELLINGS = 4000
# One over the finest grid must not overflow.
_LEAST_POWER = -280
_CLOCK = np.array([1e-3, 1, 60, 3600, 86_400]) / 86_400
# Negative numbers are a column's habit from this share on. Below it, zero is more and more likely a bound.
_SIGNED = 0.01
# Counts within this factor are alike. Beside commoner values than this share, a zero must be judged by its row.
_AS_RARE, _RARE = 4, 0.01
# Fewer values than this may lie evenly apart by chance.
_FEWEST_ON_LATTICE, _ON_LATTICE = 8, 0.95


def tally(numbers: Floats) -> tuple[Floats, Floats]:
    """The distinct numbers, ascending, and their counts."""
    ordered = np.sort(numbers[~np.isnan(numbers)])
    keys = number_keys(ordered)
    firsts = np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))
    return ordered[firsts], np.diff(firsts, append=len(ordered)).astype(float)


def fit_numbers(
    distinct: Floats,
    counts: Floats,
    dated: bool,
    error_rate: float,
    support: Floats | None = None,
    like: Numbers | None = None,
) -> Numbers:
    """From the distinct numbers and their counts. A count of 0 marks a slip, which has its `support`.

    `like` lends its grids and spread, to differences from its own numbers.
    """
    kept = worth_keeping(counts) | (counts == 0)
    atoms, atom_counts = distinct[kept], counts[kept]
    support = np.ones(len(atoms)) if support is None else support[kept]
    distinct, counts = distinct[counts > 0], counts[counts > 0]
    n, weights = float(counts.sum()), np.sqrt(counts)
    running = np.cumsum(weights)

    def quantiles(shares: Floats | list[float]) -> Floats:
        return distinct[np.minimum(running.searchsorted(np.asarray(shares) * running[-1]), len(distinct) - 1)]

    # Even a short column keeps its last value out of the bulk, so that one error cannot vouch for itself.
    tail = min(max(_TAIL, 1.5 / running[-1]), 0.3)
    first, inner_first, centre, inner_last, last = quantiles([tail, tail + 0.15, 0.5, 0.85 - tail, 1 - tail]).tolist()
    usual = like.spread if like else (abs(centre) or float(np.ptp(distinct)) or 1.0)
    spread = (last - first) / 3 or (1.0 if dated and not like else usual / 4)
    grids = like.grids if like else _CLOCK if dated else _decimal_grids(max(abs(first), abs(last), spread))
    some = slice(None, None, 1 + len(distinct) // _SPELLINGS if n == len(distinct) else 1)
    widths, roundness, step = _widths(distinct[some], weights[some], grids, bool(dated or like))
    spread = max(spread, float(np.spacing(abs(centre))) * 2**12)

    # A far group sets the spread, but not the scale on which the rest lie.
    stretches = np.diff(quantiles(np.linspace(tail, 1 - tail, 5)))
    fine = min(spread, 3 * stretches[stretches > 0].min(initial=np.inf))
    # Amounts that come near to zero thin out by orders of magnitude, and not by distance.
    thinning = not dated and not like and 0 < first < centre / 4
    knots, masses = _bulk(distinct, counts, quantiles, first, last, (min(fine, first) if thinning else fine) / 64)
    others = 1 - np.minimum(1 / masses, 1 - UNSEEN_COUNT / len(masses) / masses)
    for side, inner, by_ratio in [(-1, inner_first, True)] * thinning + [
        (-1, inner_first, False),
        (1, inner_last, False),
    ]:
        edge = knots[0] if side < 0 else knots[-1]
        beyond = (side * (distinct - edge) > 0) & ((distinct > 0) | (not by_ratio))
        if by_ratio:
            scale = max(math.log(inner / edge) / 1.4, 0.1)
            distances, far = np.log(edge / distinct[beyond]), edge * np.exp(-scale * tails.STEPS[1:])
        else:
            scale = max(abs(edge - inner) / 1.4, fine / 8)
            distances, far = abs(distinct[beyond] - edge), edge + side * scale * tails.STEPS[1:]
        shares, weight = tails.fit_tail(distances / scale, weights[beyond], 1 + error_rate * n / 4)
        reached = far > edge * _SMALLEST_RATIO if by_ratio else slice(None)
        far, new = far[reached], (weight + UNSEEN_COUNT) * shares[reached]
        knots, masses, others = (
            np.concatenate([inside, outside] if side > 0 else [outside[::-1], inside])
            for inside, outside in ((knots, far), (masses, new), (others, np.ones(len(new))))
        )

    cut = discount(counts)
    knots, ends, others, spans = _scores(knots, masses, others, atoms, np.where(atom_counts > 1, atom_counts - cut, 0))
    negative = 1.0 if dated or like or first < 0 else min(1.0, 0.01 + (counts[distinct < 0].sum() / n / _SIGNED) ** 2)
    return Numbers(
        atoms,
        atom_counts,
        support,
        spans,
        knots,
        ends,
        others,
        grids,
        widths,
        roundness,
        _lattice(distinct, counts, step),
        step,
        n,
        cut,
        centre,
        spread,
        float(negative),
        _from_zero(distinct, counts),
    )


def _from_zero(distinct: Floats, counts: Floats) -> bool:
    if len(distinct) < 4 or distinct[0] != 0 or not np.allclose(distinct[2:4] / distinct[1], [2, 3]):
        return False
    usual = counts[1:4].mean()
    return bool(usual / _AS_RARE <= counts[0] <= usual * _AS_RARE and usual < _RARE * counts.sum())


def _decimal_grids(size: float) -> Floats:
    return np.array(
        [float(f"1e{max(math.floor(math.log10(size)), _LEAST_POWER) + power}") for power in range(-_DIGITS, 1)]
    )


def _widths(distinct: Floats, weights: Floats, grids: Floats, by_grid_alone: bool) -> tuple[Floats, Floats, float]:
    """People round: a round number stands for more of the density, by as much as such numbers are common."""
    own = coarsest_grids(distinct, grids)
    shares = np.bincount(own, weights, len(grids)) / weights.sum()
    step = float(grids[np.argmax(np.cumsum(shares) > _TAIL)])
    widths = (shares + UNSEEN_COUNT / len(grids) / weights.sum()) * grids
    widths[-1] += UNSEEN_COUNT / weights.sum() * grids[-1]
    roundness = np.zeros(len(grids))
    if not by_grid_alone and shares[0] < 0.5:
        roundness = np.bincount(significant_digits(distinct, grids, own), weights, len(grids)) / weights.sum()
    # Where a column keeps to its decimals, one more is odd however few digits that makes in all.
    by_digits = (roundness**2).sum() > 0.8 * (shares**2).sum()
    return np.where(grids > step, np.maximum.accumulate(widths), widths), roundness * by_digits, step


def _lattice(distinct: Floats, counts: Floats, step: float) -> Floats:
    """Knots given as miles an hour have five decimals, and yet lie evenly apart."""
    recurring = distinct[counts > 2]
    if len(recurring) < _FEWEST_ON_LATTICE:
        return np.zeros(2)
    middle = recurring[len(recurring) // 5 : len(recurring) - len(recurring) // 5]
    rough = rounding_step(middle, quantile=0.3)
    gap = (middle[-1] - middle[0]) / np.rint(np.diff(middle) / rough).sum()
    anchor = middle[len(middle) // 2]
    even = gap > 4 * step and counts @ on_lattice(distinct, anchor, gap, step) > _ON_LATTICE * counts.sum()
    return np.array([anchor, gap * even])


def _bulk(
    distinct: Floats, counts: Floats, quantiles: Callable[[Floats], Floats], first: float, last: float, margin: float
) -> tuple[Floats, Floats]:
    """Knots between the tails, and the new values due in each piece: as many as its lone ones (Good-Turing)."""
    inside = slice(distinct.searchsorted(first), distinct.searchsorted(last, "right"))
    distinct, counts = distinct[inside], counts[inside]
    n_pieces = min(_MOST_PIECES, int(math.sqrt(len(distinct)) / 1.5) + 1)
    gaps = np.diff(distinct)
    wide = np.flatnonzero(gaps > max(_GAP, 8 / len(distinct)) * (last - first))
    edges = np.minimum(gaps[wide] / 10, 16 * margin)
    rims = np.concatenate([distinct[wide] + edges, distinct[wide + 1] - edges])
    cuts = quantiles(np.linspace(_TAIL, 1 - _TAIL, n_pieces + 1)[1:-1])
    # Amounts of very different sizes, such as hourly and yearly wages, thin out between them by ratio.
    least = distinct[distinct > 0].min(initial=np.inf) if first >= 0 else np.inf
    if last > _SIZES * least:
        cuts = np.append(cuts, np.geomspace(least, last, min(int(np.log2(last / least)), _MOST_PIECES)))
    knots = np.unique(np.concatenate([[first - margin, last + margin], cuts[(cuts > first) & (cuts < last)], rims]))
    running = np.append(0, np.cumsum(np.exp2(1 - np.minimum(counts, 60))))
    masses = np.diff(running[distinct.searchsorted(knots)])
    return knots, masses + UNSEEN_COUNT / len(masses)


def _scores(
    knots: Floats, masses: Floats, others: Floats, atoms: Floats, atom_masses: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Knots that include the repeated atoms, the scores of their pieces, `others` for those, and the atoms' spans."""
    repeated = (atom_masses > 0) & (atoms > knots[0]) & (atoms < knots[-1])
    merged = np.unique(np.concatenate([knots, atoms[repeated]]))
    pieces = knots.searchsorted(merged[:-1], "right") - 1
    steps = np.zeros((len(pieces), 2))
    at = merged.searchsorted(atoms[repeated])
    steps[at, 0], steps[:, 1] = atom_masses[repeated], masses[pieces] * np.diff(merged) / np.diff(knots)[pieces]
    steps = np.append(steps.ravel(), steps[-1, 1])
    steps[0] = steps[1]
    # Each half is summed from its own end, where the far tail would be lost beside 1.
    below, above = np.cumsum(steps)[:-1] / steps.sum(), np.cumsum(steps[::-1])[-2::-1] / steps.sum()

    def score(below: Floats, above: Floats) -> Floats:
        return ndtri(np.maximum(np.minimum(below, above), np.finfo(float).tiny)) * np.where(below < above, 1, -1)

    ends = score(below, above).reshape(-1, 2)
    spans = np.repeat(interpolated_scores(atoms, merged, ends)[0][:, None], 3, axis=1)
    middles = score((below[2 * at - 1] + below[2 * at]) / 2, (above[2 * at - 1] + above[2 * at]) / 2)
    spans[repeated] = np.column_stack([ends[at - 1, 1], middles, ends[at, 0]])
    return merged, ends, others[pieces], spans
