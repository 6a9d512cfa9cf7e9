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
_MOST_DECIMALS = 9


class Tally(NamedTuple):
    """A column's distinct values in order, and the weight of rows at each."""

    values: Floats
    counts: Floats

    def quantiles(self, shares: Floats) -> Floats:
        cumulative = self.counts.cumsum()
        # The nudge keeps rounding in the sum from choosing between two neighbours.
        return self.values[cumulative.searchsorted(shares * cumulative[-1] * (1 - 1e-9))]


class Shapes(NamedTuple):
    encoding: Encoding
    rounding: Rounding
    resolutions: Floats
    """(p,): the finest difference that each standardised number shows."""
    spikes: Floats
    """(p,): the value at which each number has a spike, or NaN."""
    log_shares: Floats
    """(n,): the log-probability of each row's exact values, were the columns independent."""


def read_shapes(schema: Schema, values: Floats, weights: Floats) -> Shapes:
    numbers, categories, scales, roundings = [], [], [], []
    constants, log_shares = np.full(len(schema.columns), np.nan), np.zeros(len(values))
    for position, column in enumerate(schema.columns):
        distinct, ranks = np.unique(values[:, position], return_inverse=True)
        counts = np.bincount(ranks, weights)
        log_shares += np.log(counts / weights.sum())[ranks]
        tally = Tally(distinct[~np.isnan(distinct)], counts[~np.isnan(distinct)])
        roundings.append(_rounding(tally))
        if not len(tally.values):
            continue
        if column.kind == "category":
            categories.append(position)
        elif _is_constant(tally):
            constants[position] = tally.values[tally.counts.argmax()]
        else:
            numbers.append(position)
            scales.append(_scale(tally))
    *fields, resolutions, spikes = np.array(scales).reshape(-1, 6).T.copy()
    level_starts = np.cumsum([0, *(len(schema.columns[position].levels) for position in categories)])
    encoding = Encoding(np.array(numbers, int), Scales(*fields), np.array(categories, int), level_starts, constants)
    rounding = Rounding(*map(np.array, zip(*roundings, strict=True)))
    return Shapes(encoding, rounding, resolutions if numbers else np.ones(1), spikes, log_shares)


def _is_constant(tally: Tally) -> bool:
    """A column with one exception, or one in 500, is a constant that some rows break."""
    total = tally.counts.sum()
    exceptions = tally.counts @ ~same_value(tally.values, tally.values[tally.counts.argmax()])
    return bool(exceptions <= max(0.002 * total, total >= 20))


def _spike(tally: Tally) -> int | None:
    """The position of a value that holds far more rows than rounding could give it, or the commoner of two."""
    second, first = np.argsort(tally.counts, kind="stable")[-2:]
    if len(tally.values) == 2:
        return int(first)
    count = tally.counts[first]
    stands_out = count >= 4 * tally.counts[second] and count >= max(8, 0.05 * tally.counts.sum())
    return int(first) if stands_out else None


def _scale(tally: Tally) -> tuple[float, ...]:
    """The column's entries in `Scales`, its resolution on that scale, and its spike."""
    spike = _spike(tally)
    smooth = tally if spike is None else Tally(np.delete(tally.values, spike), np.delete(tally.counts, spike))
    origin, width = _bend(smooth)
    straight = Tally(np.arcsinh((tally.values - origin) / width), tally.counts) if width else tally
    # These quantiles take in any population, and few of the outliers.
    low, centre, high = straight.quantiles(np.array([0.05, 0.5, 0.95]))
    spread = (high - low) / 3.29
    if not spread:
        away = np.abs(straight.values - centre)
        spread = np.median(away[away > 0])
    gaps = np.diff(straight.values) / spread
    resolution = np.sort(gaps)[len(gaps) // 4]
    return centre, spread, origin, width, resolution, np.nan if spike is None else tally.values[spike]


def _bend(tally: Tally) -> tuple[float, float]:
    """The origin and width of the logarithm that makes the quantiles most like a normal's, or zeros if none is needed."""
    if len(tally.values) < 12:
        return 0.0, 0.0
    quantiles = tally.quantiles(_QUANTILES)
    middle = quantiles[len(quantiles) // 2]
    short_end = quantiles[0] if middle - quantiles[0] <= quantiles[-1] - middle else quantiles[-1]
    tail = short_end - middle
    if not tail:
        return 0.0, 0.0
    origins, widths = short_end + tail * _ORIGIN_GAPS, abs(tail) * _ORIGIN_GAPS / 2
    with np.errstate(over="ignore"):
        candidates = np.vstack(
            [(quantiles - middle) / abs(tail), np.arcsinh((quantiles - origins[:, None]) / widths[:, None])]
        )
    misfits = _misfits(candidates.clip(-1e100, 1e100))
    best = int(misfits[1:].argmin())
    gain = misfits[0] - misfits[best + 1]
    if gain < 0.6 * misfits[0] or gain * tally.counts.sum() < 4:
        return 0.0, 0.0
    return float(origins[best]), float(widths[best])


def _misfits(quantiles: Floats) -> Floats:
    """For each row of quantiles, the mean squared distance in sds from the normal that fits its middle best."""
    scores = elementwise(normal.ppf, _QUANTILES, 0.0, 1.0)
    middle = np.abs(scores) < 1.25
    centred = quantiles - quantiles[:, middle].mean(axis=1, keepdims=True)
    slopes = centred[:, middle] @ scores[middle] / (scores[middle] @ scores[middle])
    errors = centred / np.where(slopes > 0, slopes, np.inf)[:, None] - scores
    return (np.minimum(np.abs(errors), _LARGEST_MISFIT) ** 2).mean(axis=1)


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
