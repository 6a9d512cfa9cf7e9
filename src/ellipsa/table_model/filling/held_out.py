"""Tuning forecasts on held-out cells: how wide the intervals must be, and how far to follow each predictor."""

from collections.abc import Callable

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu import normal
from ellipsa.kernels.cpu.lanes import elementwise
from ellipsa.table_model.cells.contexts import EncodedRows
from ellipsa.table_model.filling.advice import MOST_OPINIONS, SCORES, WEIGHTS, Adviser, has_opinion, pooled
from ellipsa.table_model.filling.ensemble import FoldEnsemble
from ellipsa.table_model.filling.expectation import mixture_points
from ellipsa.table_model.filling.forecasts import forecast, label_chances, number_scores
from ellipsa.table_model.mixture.density import Density

# The cells that set the intervals, in all, and the least and most for one column.
_CELLS, _CELLS_A_COLUMN = 4000, (10, 600)
# Trust is one share, which this many cells settle to within about a tenth.
_TRUST_CELLS = 400
# The misses between these ranks set the width, so that it suits the usual levels and no few wrong cells decide it.
_TAIL = (0.88, 0.985)
# A column's own cells count for as much as those of the whole table when there are this many.
_PRIOR_CELLS = 40
# A narrower mixture would owe it to ties, as at a spike, and not to being too wide.
_LEAST_DOUBT = 0.3
# A width from the largest misses of n cells is as unsure as a variance from a quarter of them. Student's t then asks
# for about 1 + 10 / n times the variance.
_NOISE = 10.0
# An opinion is followed if it helps by so many standard errors, and by this share of the squared misses. The mixtures
# that it is set against have seen fewer rows than the whole ensemble, which alone would explain less.
_LEAST_ERRORS, _LEAST_GAIN = 2.0, 0.03
# More trust than this is within the noise of all.
_FULL_TRUST = 0.9
_EXACT = 0.97
# Its multiples spread most evenly between 0 and 1.
_GOLDEN = (5**0.5 - 1) / 2


def fit_doubt(ensemble: FoldEnsemble, values: Floats) -> Floats:
    """(p,): what each number's variances must be multiplied by."""
    columns = ensemble.density.encoding.number_columns
    if not len(columns):
        return np.ones(0)
    size, known = int(np.clip(_CELLS // len(columns), *_CELLS_A_COLUMN)), ~np.isnan(values[:, columns])
    ranks = ensemble.density.encoding.ranks[columns]
    # Each column starts at another row, so that no few rows decide for all.
    chosen = [np.roll(np.flatnonzero(each), -size * rank)[:size] for each, rank in zip(known.T, ranks, strict=True)]
    rows, sizes = np.concatenate(chosen), np.array(list(map(len, chosen)))
    groups, misses = np.repeat(np.arange(len(columns)), sizes), np.empty(len(rows))
    for fold, density in enumerate(ensemble.held_out):
        own = ensemble.folds[rows] == fold
        misses[own] = abs(number_scores(density, values[rows[own]], columns[groups[own]]))
    own, shared = _log_excess(misses, groups, sizes), _log_excess(misses, 0 * groups, sizes.sum(keepdims=True))
    # A column that is seldom known is unlike the others, and has few cells to show it.
    counts = known.sum(axis=0)
    prior = _PRIOR_CELLS * (counts / counts.max()) ** 2
    weights = sizes / (sizes + prior)
    return np.exp(shared + (own - shared) * weights).clip(_LEAST_DOUBT) * (1 + _NOISE * weights**2 / sizes)


def fit_trust(ensemble: FoldEnsemble, values: Floats, adviser: Adviser, context: EncodedRows) -> Floats:
    """(d, opinions): by least squares, for one opinion after another. `context` leaves each row out of its counts."""
    encoding, trust = ensemble.density.encoding, np.zeros((values.shape[1], MOST_OPINIONS))
    for column in adviser.advised:
        rows = np.flatnonzero(~np.isnan(values[:, column]))[:_TRUST_CELLS]
        if adviser.is_key(column):
            trust[column] = 1
        if not len(rows) or column not in encoding.modelled:
            continue
        truths, given = values[rows, column], adviser.given(column, context, rows)
        if column in encoding.category_columns:
            current = _held_out(ensemble, values, rows, column, label_chances)
            misses = np.eye(current.shape[1])[truths.astype(int)] - current
            trust[column, 0] = _best_share(misses, adviser.label_chances(column, given) - current)
            continue
        current = _held_out(ensemble, values, rows, column, _means)
        scales = encoding.scales.take(encoding.number_columns.searchsorted([column]))
        for at, opinion in enumerate(adviser.opinions(given)):
            means = opinion.quantiles(np.tile(SCORES, (len(rows), 1))) @ WEIGHTS
            offered = current + opinion.confidence * np.where(opinion.confidence > 0, means - current, 0)
            now, then, truth = (scales.standardise(each[:, None]) for each in (current, offered, truths))
            # A lookup is followed even where an earlier opinion did as well, since that one may lack its inputs.
            sure = opinion.confidence > _FULL_TRUST
            exact = sure.mean() > 0.5 and np.isclose(means, truths, rtol=1e-12, atol=0)[sure].mean() > _EXACT
            trust[column, at] = 1.0 if exact else _best_share(truth - now, then - now)
            current = current + trust[column, at] * (offered - current)
    return trust


def fit_narrowing(
    ensemble: FoldEnsemble, values: Floats, adviser: Adviser, context: EncodedRows, trust: Floats
) -> Floats:
    """(d,): the factor on the normal scores at which a pooled forecast's interval ends.

    Forecasts that are each as wide as their own misses make too wide a pool, since their misses partly cancel.
    """
    narrowing = np.ones(len(trust))
    numbers = np.intersect1d(adviser.advised, ensemble.density.encoding.number_columns).astype(int)
    for column in numbers[trust[numbers].any(axis=1)].tolist():
        rows = np.flatnonzero(~np.isnan(values[:, column]))[:_TRUST_CELLS]
        opinions = adviser.opinions(adviser.given(column, context, rows))
        points = _held_out(ensemble, values, rows, column, mixture_points)
        points, weights = pooled(points, opinions, trust[column])
        truths, mixed = values[rows, column, None], has_opinion(weights)
        # Cells that tie with a point take turns at each rank within its weight.
        turns = (np.arange(len(rows)) * _GOLDEN % 1)[:, None]
        ranks = (weights * np.where(points == truths, turns, points < truths)).sum(axis=1)[mixed]
        misses = abs(elementwise(normal.ppf, ranks.clip(WEIGHTS[0] / 2, 1 - WEIGHTS[0] / 2), 0.0, 1.0))
        if n := len(misses):
            excess = _log_excess(misses, np.zeros(n, np.int64), np.array([n]))[0] * n / (n + _PRIOR_CELLS)
            narrowing[column] = np.sqrt(np.clip(np.exp(excess) * (1 + _NOISE / n), _LEAST_DOUBT, 1))
    return narrowing


def _means(density: Density, values: Floats, column: int) -> Floats:
    cells = forecast(density, values, None)
    return cells.values[cells.columns == column]


def _held_out(
    ensemble: FoldEnsemble, values: Floats, rows: Integers, column: int, ask: Callable[[Density, Floats, int], Floats]
) -> Floats:
    hidden, folds = values[rows], ensemble.folds[rows]
    hidden[:, column] = np.nan
    answers = [ask(ensemble.held_out[fold], hidden[folds == fold], column) for fold in np.unique(folds)]
    return np.concatenate(answers)[np.argsort(np.argsort(folds, kind="stable"))]


def _best_share(misses: Floats, steps: Floats) -> float:
    """How much of the steps best makes up for the misses."""
    pulls, size = (misses * steps).sum(axis=1), float(np.square(steps).sum())
    if not pulls.sum() > _LEAST_ERRORS * np.sqrt(pulls @ pulls):
        return 0.0
    share = min(1.0, float(pulls.sum()) / size)
    if share * pulls.sum() < _LEAST_GAIN * np.square(misses).sum():
        return 0.0
    return 1.0 if share > _FULL_TRUST else share


def _log_excess(misses: Floats, groups: Integers, sizes: Integers) -> Floats:
    """For each group, the log of the variance that its larger misses suggest, which is 1 for standard normals."""
    order = np.lexsort((misses, groups))
    groups = groups[order]
    ranks = (np.arange(len(order)) - (sizes.cumsum() - sizes)[groups] + 1) / (sizes[groups] + 1)
    counted = (ranks >= np.minimum(_TAIL[0], 1 - 4 / (sizes[groups] + 1))) & (ranks <= _TAIL[1])
    usual = elementwise(normal.ppf, (1 + ranks) / 2, 0.0, 1.0)
    found, wanted = (np.bincount(groups, each * counted, len(sizes)) for each in (misses[order], usual))
    return 2 * np.log(np.divide(found, wanted, out=np.ones(len(sizes)), where=found > 0))
