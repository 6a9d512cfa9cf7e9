"""Reading the shape of each column from a sample: its skew, spike, grid and bounds."""

from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.kernels.cpu import normal
from ellipsa.kernels.cpu.lanes import elementwise
from ellipsa.models.table.encoding import Encoding, Scales, same_value
from ellipsa.models.table.rounding import UNROUNDED, Rounding
from ellipsa.tables.schema import Schema

# Candidate origins of a logarithm lie this far beyond the short tail, in units of that tail's length.
_ORIGIN_GAPS = 2.0 ** np.arange(-7, 2.1, 0.5)
_QUANTILES = (np.arange(49) + 0.5) / 49
# A quantile counts as no more than this far from the normal's, so that a few far rows do not pass for skew.
_LARGEST_MISFIT = 0.5
_WIDEST_GAP = 0.9
_STRAIGHT = (0.0, 0.0)
_MOST_DECIMALS = 9


class Tally(NamedTuple):
    """A column's distinct values in order, and the weight of rows at each."""

    values: Floats
    counts: Floats

    def quantiles(self, shares: Floats) -> Floats:
        cumulative = self.counts.cumsum()
        # The nudge keeps rounding in the sum from choosing between two neighbours.
        return self.values[cumulative.searchsorted(shares * cumulative[-1] * (1 - 1e-9))]

    def without(self, value: float) -> "Tally":
        return Tally(self.values[self.values != value], self.counts[self.values != value])


class Shapes(NamedTuple):
    encoding: Encoding
    rounding: Rounding
    resolutions: Floats
    """(p,): the finest difference that each standardised number shows."""
    spikes: Floats
    """(p,): the value at which each number has a spike, or NaN."""
    log_shares: Floats
    """(n,): the log-probability of each row's exact values, were the columns independent."""


def read_shapes(schema: Schema, values: Floats, weights: Floats) -> tuple[Shapes, Shapes]:
    """With the skewed columns bent, and with none."""
    tallies, signatures, log_shares = [], [], np.zeros(len(values))
    pattern = np.cos(np.arange(len(values)) ** 2.0)
    for cells in values.T:
        distinct, ranks = np.unique(cells, return_inverse=True)
        counts = np.bincount(ranks, weights)
        log_shares += np.log(counts / weights.sum())[ranks]
        signatures.append(abs((ranks - ranks.mean()) @ pattern))
        tallies.append(Tally(distinct[~np.isnan(distinct)], counts[~np.isnan(distinct)]))

    numbers, categories, constants = [], [], np.full(len(tallies), np.nan)
    for position, (column, tally) in enumerate(zip(schema.columns, tallies, strict=True)):
        if not len(tally.values):
            continue
        if column.kind == "category":
            categories.append(position)
        elif _is_constant(tally):
            constants[position] = tally.values[tally.counts.argmax()]
        else:
            numbers.append(position)
    level_starts = np.cumsum([0, *(len(schema.columns[position].levels) for position in categories)])
    rounding = Rounding(*map(np.array, zip(*map(_rounding, tallies), strict=True)))
    places = np.argsort(np.argsort(signatures))
    spikes = np.array([_spike(tallies[position]) for position in numbers])

    def shapes(bends: list[tuple[float, float]]) -> Shapes:
        scales = [_scale(tallies[position], *bend) for position, bend in zip(numbers, bends, strict=True)]
        *fields, resolutions = np.array(scales).reshape(-1, 5).T.copy()
        columns = np.array(numbers, np.int64), np.array(categories, np.int64)
        encoding = Encoding(columns[0], Scales(*fields), columns[1], level_starts, constants, places)
        return Shapes(encoding, rounding, resolutions if numbers else np.ones(1), spikes, log_shares)

    bends = [_bend(tallies[position].without(spike)) for position, spike in zip(numbers, spikes, strict=True)]
    straight = shapes([_STRAIGHT] * len(numbers))
    return (straight if set(bends) <= {_STRAIGHT} else shapes(bends)), straight


def _is_constant(tally: Tally) -> bool:
    """A column with one exception, or one in 500, is a constant that some rows break."""
    total = tally.counts.sum()
    exceptions = tally.counts @ ~same_value(tally.values, tally.values[tally.counts.argmax()])
    return bool(exceptions <= max(0.002 * total, total >= 20))


def _spike(tally: Tally) -> float:
    """A value that holds far more rows than rounding could give it, or the commoner of two. Otherwise NaN."""
    first = tally.counts.argmax()
    count, others = tally.counts[first], np.delete(tally.counts, first)
    stands_out = count >= 4 * others.max() and count >= max(8, 0.05 * tally.counts.sum())
    return tally.values[first] if stands_out or len(others) == 1 else np.nan


def _scale(tally: Tally, origin: float, width: float) -> tuple[float, ...]:
    """The column's entries in `Scales`, and its resolution on that scale."""
    straight = Tally(np.arcsinh((tally.values - origin) / width), tally.counts) if width else tally
    # These quantiles take in any population, and few of the outliers.
    low, centre, high = straight.quantiles(np.array([0.05, 0.5, 0.95]))
    spread = (high - low) / 3.29
    if not spread:
        away = np.abs(straight.values - centre)
        spread = np.median(away[away > 0])
    gaps = np.diff(straight.values) / spread
    resolution = np.sort(gaps)[len(gaps) // 4]
    return centre, spread, origin, width, resolution


def _bend(tally: Tally) -> tuple[float, float]:
    """The origin and width of the logarithm that makes the quantiles most like a normal's, if one is needed."""
    if len(tally.values) < 12:
        return _STRAIGHT
    quantiles = tally.quantiles(_QUANTILES)
    middle = quantiles[len(quantiles) // 2]
    short_end = quantiles[0] if middle - quantiles[0] <= quantiles[-1] - middle else quantiles[-1]
    tail = short_end - middle
    if not tail:
        return _STRAIGHT
    origins, widths = short_end + tail * _ORIGIN_GAPS, abs(tail) * _ORIGIN_GAPS / 2
    with np.errstate(over="ignore"):
        candidates = np.vstack(
            [(quantiles - middle) / abs(tail), np.arcsinh((quantiles - origins[:, None]) / widths[:, None])]
        )
    errors = _errors(candidates.clip(-1e100, 1e100))
    misfits = (np.minimum(np.abs(errors), _LARGEST_MISFIT) ** 2).mean(axis=1)
    best = int(misfits[1:].argmin())
    gain = misfits[0] - misfits[best + 1]
    if gain < 0.6 * misfits[0] or gain * tally.counts.sum() < 4:
        return _STRAIGHT
    # A gap that the logarithm leaves wide is no skew: it parts two groups, and the larger one decides.
    gaps = np.diff(errors[best + 1])
    if gaps.max() > _WIDEST_GAP:
        lower = tally.values <= quantiles[gaps.argmax()] / 2 + quantiles[gaps.argmax() + 1] / 2
        larger = lower if 2 * gaps.argmax() >= len(gaps) else ~lower
        return _bend(Tally(tally.values[larger], tally.counts[larger]))
    return float(origins[best]), float(widths[best])


def _errors(quantiles: Floats) -> Floats:
    """For each row of quantiles, their distances in sds from those of the normal that fits its middle best."""
    scores = elementwise(normal.ppf, _QUANTILES, 0.0, 1.0)
    middle = np.abs(scores) < 1.25
    centred = quantiles - quantiles[:, middle].mean(axis=1, keepdims=True)
    slopes = centred[:, middle] @ scores[middle] / (scores[middle] @ scores[middle])
    return centred / np.where(slopes > 0, slopes, np.inf)[:, None] - scores


def _rounding(tally: Tally) -> tuple[float, float, float, float, int, bool]:
    """The column's entries in `Rounding`."""
    values, counts = tally
    if not len(values):
        return 0.0, 0.0, -np.inf, np.inf, UNROUNDED, False
    step, gaps = 0.0, np.diff(values)
    # Two or three values lie on some grid by chance, so a grid needs repeats or many values.
    if (
        len(gaps)
        and (counts.max() > counts.min() or len(gaps) > 4 or counts.min() > 1)
        and gaps.min() > 1e-4 * np.median(gaps)
    ):
        with np.errstate(over="ignore", invalid="ignore"):
            multiples = gaps / gaps.min()
            if np.abs(multiples - np.rint(multiples)).max() < 0.01:
                step = (values[-1] - values[0]) / np.rint(multiples).sum()
    piled = (counts >= max(5, 0.03 * counts.sum())) | (len(values) <= 2)
    lowest, highest = values[0] if piled[0] else -np.inf, values[-1] if piled[-1] else np.inf
    return step, values[len(values) // 2], lowest, highest, _decimals(values), bool(values[0] >= 0)


def _decimals(values: Floats) -> int:
    if np.abs(values).max() > 2**63:
        return UNROUNDED
    for decimals in range(_MOST_DECIMALS + 1):
        if np.round(values[0], decimals) == values[0] and (np.round(values, decimals) == values).all():
            return decimals
    return UNROUNDED
