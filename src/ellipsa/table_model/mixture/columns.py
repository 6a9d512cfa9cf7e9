"""Reading the shape of each column from a sample: its scale, skew and spike."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.table_model.filling.rounding import Rounding
from ellipsa.table_model.filling.roundings import fences, read_rounding
from ellipsa.table_model.mixture.encoding import Encoding, Scales, same_value
from ellipsa.table_model.mixture.tally import Tally
from ellipsa.tables.rounding_step import rounding_step
from ellipsa.tables.schema import Schema

# Candidate origins of a logarithm lie this far beyond the short tail, in units of that tail's length.
_ORIGIN_GAPS = 2.0 ** np.arange(-7, 2.1, 0.5)
_QUANTILES = (np.arange(49) + 0.5) / 49
_NORMAL_SCORES = np.array([NormalDist().inv_cdf(share) for share in _QUANTILES])
# The middle four fifths of the quantiles, which outliers do not reach.
_MIDDLE = np.abs(_NORMAL_SCORES) < 1.25
# A quantile counts as no more than this far from the normal's, so that a few far rows do not pass for skew.
_LARGEST_MISFIT = 0.5
# In sds, between neighbouring quantiles. A normal's are a tenth of this apart.
_WIDEST_GAP = 0.9
# Fewer distinct values show no shape.
_FEWEST_VALUES = 12
# A logarithm must take this share off the misfit, and more than chance would: this much, times the rows.
_LEAST_GAIN, _SIGNIFICANT_GAIN = 0.6, 2
# A few values off the grid make narrow gaps, and the tails make wide ones. The lower quartile is neither.
_RESOLUTION_RANK = 0.25
_LINEAR = (0.0, 0.0)


class ColumnForms(NamedTuple):
    encoding: Encoding
    rounding: Rounding
    resolutions: Floats
    """(p,): the finest difference that each standardised number shows."""
    spikes: Floats
    """(p,): the value at which each number has a spike, or NaN."""
    log_shares: Floats
    """(n,): the log-probability of each row's exact values, were the columns independent."""


def read_forms(schema: Schema, values: Floats, weights: Floats) -> tuple[ColumnForms, ColumnForms]:
    """With each skewed column on a logarithmic scale, and with none. The rows are in an order set by their cells."""
    tallies, signatures, log_shares = [], [], np.zeros(len(values))
    # A column's signature is the product of its ranks with any fixed pattern, and so has no units.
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
    for position in numbers:
        fenced = tallies[position].within(*fences(tallies[position]))
        tallies[position] = fenced if len(fenced.values) > 1 else tallies[position]
    rounding = read_rounding(tallies)
    places = np.argsort(np.argsort(signatures))
    spikes = np.array([_spike(tallies[position]) for position in numbers])

    def forms(scales: list[tuple[float, ...]]) -> ColumnForms:
        *fields, resolutions = np.array(scales).reshape(-1, 5).T.copy()
        columns = np.array(numbers, np.int64), np.array(categories, np.int64)
        encoding = Encoding(columns[0], Scales(*fields), columns[1], level_starts, constants, places)
        return ColumnForms(encoding, rounding, resolutions if numbers else np.ones(1), spikes, log_shares)

    own = [tallies[position] for position in numbers]
    linear = [_scale(tally, *_LINEAR) for tally in own]
    logarithms = [_logarithm(tally.without(spike)) for tally, spike in zip(own, spikes, strict=True)]
    plain = forms(linear)
    if set(logarithms) <= {_LINEAR}:
        return plain, plain
    choices = zip(own, logarithms, linear, strict=True)
    return forms([scale if each == _LINEAR else _scale(tally, *each) for tally, each, scale in choices]), plain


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
    # These quantiles take in any population, and few of the outliers: never the last value or two of a short column.
    tail = float(np.clip(2.5 / tally.counts.sum(), 0.05, 0.26))
    low, centre, high = straight.quantiles(np.array([tail, 0.5, 1 - tail]))
    spread = (high - low) / (-2 * NormalDist().inv_cdf(tail))
    if not spread:
        away = np.abs(straight.values - centre)
        spread = np.median(away[away > 0])
    return centre, spread, origin, width, rounding_step(straight.values, quantile=_RESOLUTION_RANK) / spread


def _logarithm(tally: Tally) -> tuple[float, float]:
    """The origin and width of the logarithm that makes the quantiles most like a normal's, if one is needed."""
    if len(tally.values) < _FEWEST_VALUES:
        return _LINEAR
    quantiles = tally.quantiles(_QUANTILES)
    middle = quantiles[len(quantiles) // 2]
    # The short tail ends at its last quantile, unless wrong cells lie beyond its real end.
    ends = quantiles[[0, 2] if middle - quantiles[2] <= quantiles[-3] - middle else [-1, -3], None]
    tail = ends[1, 0] - middle
    if not tail:
        return _LINEAR
    origins, widths = (ends + tail * _ORIGIN_GAPS).ravel(), np.tile(abs(tail) * _ORIGIN_GAPS / 2, 2)
    with np.errstate(over="ignore"):
        candidates = np.vstack(
            [(quantiles - middle) / abs(tail), np.arcsinh((quantiles - origins[:, None]) / widths[:, None])]
        )
    errors = _errors(candidates.clip(-1e100, 1e100))
    misfits = (np.minimum(np.abs(errors), _LARGEST_MISFIT) ** 2).mean(axis=1)
    best = int(misfits[1:].argmin())
    gain = misfits[0] - misfits[best + 1]
    if gain < _LEAST_GAIN * misfits[0] or gain * tally.counts.sum() < _SIGNIFICANT_GAIN:
        return _LINEAR
    # A gap that the logarithm leaves wide is no skew: it parts two groups, and the larger one decides.
    gaps = np.diff(errors[best + 1])
    gaps[[0, 1, -2, -1]] = 0
    if gaps.max() > _WIDEST_GAP:
        lower = tally.values <= quantiles[gaps.argmax()] / 2 + quantiles[gaps.argmax() + 1] / 2
        larger = lower if 2 * gaps.argmax() >= len(gaps) else ~lower
        return _logarithm(Tally(tally.values[larger], tally.counts[larger]))
    return float(origins[best]), float(widths[best])


def _errors(quantiles: Floats) -> Floats:
    """For each row of quantiles, their distances in sds from those of the normal that fits its middle best."""
    scores, middle = _NORMAL_SCORES, _MIDDLE
    centred = quantiles - quantiles[:, middle].mean(axis=1, keepdims=True)
    slopes = centred[:, middle] @ scores[middle] / (scores[middle] @ scores[middle])
    return centred / np.where(slopes > 0, slopes, np.inf)[:, None] - scores
