"""The straight line between a cell's nearest known neighbours in time.

Screening takes a median of four neighbours, since one may be wrong. A fill does better with the nearest two.
"""

from dataclasses import replace

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.table_model.cells.contexts import EncodedRows
from ellipsa.table_model.cells.predictors.series import N_SUMMARIES, Series

# The spread is set so that the usual interval holds this share of the known cells, whatever their tails.
_LEVEL, _SDS = 0.95, 1.96
_FEWEST_CELLS = 20


def interpolated(series: Series, rows: EncodedRows) -> EncodedRows:
    """With two more lines in each column's `neighbours`: the value between them, and its sd under a random walk."""
    if not series.columns:
        return rows
    order, entities = series.order(rows)
    times = rows.written[series.times[0]].numbers[order] if len(series.times) == 1 else np.arange(len(order)) * 1.0
    neighbours = dict(rows.neighbours)
    for column in series.columns:
        cells, found = rows.written[column].numbers[order], np.full((2, len(rows)), np.nan)
        known = np.flatnonzero(~np.isnan(cells))
        if len(known) >= _FEWEST_CELLS:
            places, padded = np.arange(len(order)), np.append(known, -1)
            sides = padded[[known.searchsorted(places) - 1, known.searchsorted(places, "right")]]
            usable = (sides >= 0) & (entities[sides] == entities) & (times[sides] != times)
            pulls = usable / np.where(usable, abs(times[sides] - times), 1)
            total = np.where(usable.any(axis=0), pulls.sum(axis=0), np.nan)
            between = (pulls * np.nan_to_num(cells[sides])).sum(axis=0) / total
            misses = abs(between - cells) * np.sqrt(total)
            if len(misses := misses[~np.isnan(misses)]) >= _FEWEST_CELLS:
                found[:, order] = between, np.quantile(misses, _LEVEL) / _SDS / np.sqrt(total)
        neighbours[column] = np.vstack([neighbours[column], found])
    return replace(rows, neighbours=neighbours)


def line_of(rows: EncodedRows, column: int) -> Floats | None:
    """(2, n): what `interpolated` added for a column of the series, or NaN where it was not asked."""
    around = rows.neighbours.get(column)
    if around is None or len(around) < N_SUMMARIES:
        return None
    return around[N_SUMMARIES:] if len(around) > N_SUMMARIES else np.full((2, len(rows)), np.nan)
