"""The fewest cells that make a row strange, and what was expected in them."""

from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.table_model.filling.forecasts import Forecasts, forecast
from ellipsa.table_model.rows.mixtures import FoldMixtures
from ellipsa.table_model.rows.scorer import Scorer

# A reason that names more cells is no longer read.
MOST_BLAMED = 3
_LEVEL = 0.95


class Blamed(NamedTuple):
    cells: Forecasts
    """At least one for each row, the worst first."""
    known: Booleans
    """(n, d): the cells that the forecasts rest on. A row that is strange only as a whole has none."""


def blame(scorer: Scorer, values: Floats, threshold: float) -> Blamed:
    """Mend the cell that is least likely given the others, until the row scores under `threshold`."""
    ranks, mended, rows = np.zeros(values.shape, np.int64), values.copy(), np.arange(len(values))
    judged = np.isin(np.arange(values.shape[1]), scorer.mixtures.encoding.modelled) & ~np.isnan(values)
    settled = []
    for rank in range(MOST_BLAMED, 0, -1):
        surprises = np.where(judged[rows] & (ranks[rows] == 0), scorer.mixtures.cell_surprises(mended[rows]), -np.inf)
        ranks[rows, surprises.argmax(axis=1)] = rank
        found = expected_in(scorer.mixtures, values[rows], ranks[rows] > 0)
        found = found._replace(rows=rows[found.rows])
        mended[found.rows, found.columns] = found.values
        rows = rows[scorer.scores(mended[rows]) >= threshold] if rank > 1 else rows[:0]
        settled.append(found.take(~np.isin(found.rows, rows)))
        if not len(rows):
            break
    cells, known = _joined(settled), ~np.isnan(values) & (ranks == 0)
    cells = cells.take(~cells.hold(values[cells.rows, cells.columns]))
    # Every cell of such a row agrees with the others, so the one that is farthest from its column's centre is named.
    as_a_whole = np.setdiff1d(np.arange(len(values)), cells.rows)
    if len(as_a_whole):
        usual = forecast(scorer.mixtures.density(0), np.full_like(values[:1], np.nan), _LEVEL, median=True)
        farthest = _farthest(usual, values[as_a_whole], ranks[as_a_whole].argmax(axis=1))
        cells, known[as_a_whole] = _joined([cells, usual.take(farthest)._replace(rows=as_a_whole)]), False
    return Blamed(cells.take(np.lexsort((-ranks[cells.rows, cells.columns], cells.rows))), known)


def expected_in(mixtures: FoldMixtures, values: Floats, hidden: Booleans) -> Forecasts:
    """The median and the interval of each hidden cell, by mixtures that did not see its row."""
    parts = []
    for own, fold in mixtures.folds_of(values):
        cells = forecast(mixtures.density(fold), np.where(hidden[own], np.nan, values[own]), _LEVEL, median=True)
        parts.append(cells._replace(rows=own[cells.rows]))
    cells = _joined(parts)
    return cells.take(hidden[cells.rows, cells.columns])


def _farthest(usual: Forecasts, values: Floats, least_likely: Integers) -> Integers:
    """Each row's number that lies farthest outside its column's usual range, or else its least likely cell."""
    reach = np.where(values > usual.values, usual.upper, usual.lower) - usual.values
    with np.errstate(over="ignore"):
        beyond = np.nan_to_num((values - usual.values) / np.where(reach, reach, np.nan))
    return np.where(beyond.max(axis=1) > 1, beyond.argmax(axis=1), least_likely)


def _joined(parts: list[Forecasts]) -> Forecasts:
    return Forecasts._make(map(np.concatenate, zip(*parts, strict=True)))
