"""The value to put in each gap, with its interval or its probability, so that the filled row is possible."""

import numpy as np
from scipy.special import ndtr, ndtri

from ellipsa.arrays import Booleans, Floats
from ellipsa.table_model.cells.contexts import EncodedRows
from ellipsa.table_model.filling.advice import SCORES, has_opinion, pooled
from ellipsa.table_model.filling.filler import Filler
from ellipsa.table_model.filling.forecasts import Forecasts, forecast, label_chances, number_quantiles
from ellipsa.table_model.mixture.density import Density

# A label that is likelier than not is taken as known when the numbers beside it are filled. Below that, one label of
# a key among its hundreds is no more than a guess.
LIKELY = 0.5
# Not zero, since the row's other cells may bar every other level.
_RULED_OUT = 1e-9


def expected_cells(model: Filler, values: Floats, level: float | None, context: EncodedRows | None) -> Forecasts:
    """An entry for each missing cell. Intervals and probabilities take in the doubt about the row's other gaps."""
    gaps = np.isnan(values)
    settled = model.implied(values)
    free = np.isnan(settled)
    if context is not None:
        context = model.adviser.showing(context, settled, gaps & ~free)
    # The rule of succession, for a rule that the rows have kept.
    chances = np.where(gaps & ~model.numbers, 1 - 1 / (model.n_rows + 2), np.nan)
    filled, lower, upper = settled.copy(), *np.where(model.numbers, settled, np.nan)[None].repeat(2, axis=0)
    cells = _forecast(model, settled, level, context)
    at = cells.rows, cells.columns
    filled[at], lower[at], upper[at], chances[at] = cells[2:]
    if model.regularities is not None:
        _choose_labels(model, settled, filled, chances, context)
        _follow_labels(model, settled, filled, free & (chances >= LIKELY) & ~model.optional, context)

    loose = free & model.numbers & (lower != upper)
    rounding, (low, high) = model.rounding, model.limits(settled)
    filled = np.where(loose, rounding.dressed(filled.clip(low, high)), filled)
    doubts = _doubts(model, settled, filled)
    filled = model.mended(filled, free, doubts)
    if level is not None:
        for total in model.regularities.totals if model.regularities else ():
            total.bracket(settled, lower, upper, doubts * loose)
        ends = [rounding.dressed(each.clip(low, high)) for each in (lower, upper)]
        combinations = model.regularities.combinations if model.regularities else None
        for column in combinations.blocks if combinations else ():
            if combinations and len(rows := np.flatnonzero(loose[:, column])):
                for each in ends:
                    each[rows, column] = combinations.nearest(settled[rows], column, each[rows, column])
        lower = np.where(loose, np.minimum(ends[0], filled), lower)
        upper = np.where(loose, np.maximum(ends[1], filled), upper)
        # An end that falls on a value of the column must hold that value, whatever its last digit.
        lower = np.fmin(lower, rounding.bounded(lower - rounding.slack))
        upper = np.fmax(upper, rounding.bounded(upper + rounding.slack))
    rows, columns = np.nonzero(gaps)
    return Forecasts(rows, columns, filled[gaps], lower[gaps], upper[gaps], chances[gaps])


def mixture_points(density: Density, values: Floats, column: int) -> Floats:
    """(n, SCORES): the mixture's quantiles of a missing number, straight between whole scores."""
    knots = np.arange(SCORES[0], SCORES[-1] + 1)
    between = np.array([np.interp(SCORES, knots, each) for each in np.eye(len(knots))])
    scales = density.encoding.scales.take(density.encoding.number_columns.searchsorted([column]))
    return scales.restore((number_quantiles(density, values, column, ndtr(knots)) @ between)[..., None])[..., 0]


def _doubts(model: Filler, values: Floats, filled: Floats) -> Floats:
    """(n, d): the mixture's spread of each gap, in the rows whose filled parts exceed their total."""
    doubts = np.zeros(values.shape)
    over = [total.broken(filled) for total in (model.regularities.totals if model.regularities else ())]
    if len(rows := np.flatnonzero(np.any(over, axis=0))):
        cells = forecast(model.density, values[rows], LIKELY)
        doubts[rows[cells.rows], cells.columns] = cells.upper - cells.lower
    return doubts


def _forecast(model: Filler, values: Floats, level: float | None, context: EncodedRows | None) -> Forecasts:
    """The mixture's forecasts, with the predictors' opinions of numbers pooled in."""
    cells = forecast(model.density, values, level)
    for column in np.intersect1d(model.advised, model.density.encoding.number_columns).astype(int).tolist():
        own = np.flatnonzero(cells.columns == column)
        if not len(own) or context is None or model.regularities is None:
            continue
        rows, means = cells.rows[own], cells.values[own]
        opinions = model.adviser.opinions(model.adviser.given(column, context, rows))
        points, weights = pooled(means[:, None] + 0 * SCORES, opinions, model.regularities.trust[column])
        cells.values[own] = (points * weights).sum(axis=1)
        # A value that holds nearly all of the chance is the answer, and not its mean with the little that is left.
        middle = _quantiles(points, weights, np.array([[0.05], [0.95]]))
        cells.values[own] = np.where(middle[0] == middle[1], middle[0], cells.values[own])
        if level is not None:
            points[:, : len(SCORES)] = mixture_points(model.density, values[rows], column)
            reach = ndtri((1 + level) / 2) * np.where(has_opinion(weights), model.regularities.narrowing[column], 1)
            ends = _quantiles(points, weights, ndtr([-reach, reach]))
            # The points stop at three sds, so at a level beyond them the mixture's own ends count too.
            beyond = level > 2 * ndtr(SCORES[-1]) - 1
            cells.lower[own] = np.minimum(ends[0], cells.lower[own]) if beyond else ends[0]
            cells.upper[own] = np.maximum(ends[1], cells.upper[own]) if beyond else ends[1]
    return cells


def _quantiles(points: Floats, weights: Floats, shares: Floats) -> Floats:
    """(s, n), from weighted points (n, q), at shares (s, n) or (s, 1)."""
    order = np.argsort(points, axis=1)
    below = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
    places = (below[:, :-1] < shares[..., None]).sum(axis=2)
    return np.take_along_axis(points, order, axis=1)[np.arange(len(points)), places]


def _choose_labels(model: Filler, values: Floats, filled: Floats, chances: Floats, context: EncodedRows | None) -> None:
    """In place. The surer labels are chosen first, and each leaves the next only the levels that go with it."""
    known, adviser, density = model.regularities, model.adviser, model.density
    assert known is not None
    options = {}
    for column in np.flatnonzero(np.isnan(values).any(axis=0) & ~model.numbers).tolist():
        rows = np.flatnonzero(np.isnan(values[:, column]))
        given = adviser.given(column, context, rows) if context is not None and column in model.advised else None
        if column in density.encoding.category_columns:
            shares = label_chances(density, values[rows], column)
            if given is not None:
                shares += known.trust[column, 0] * (adviser.label_chances(column, given) - shares)
            shares = shares * np.where(
                known.blanks.ruled_out(values[rows], column, np.arange(shares.shape[1], dtype=float)), _RULED_OUT, 1
            )
            shares = known.combinations.allowed(values[rows], column, shares)
            options[column] = rows, shares / shares.sum(axis=1, keepdims=True)
        elif given is not None:
            filled[rows, column], chances[rows, column] = adviser.likeliest(column, given)
    chosen = values.copy()
    for floor in (0.9, LIKELY, 0):
        for column in sorted(options, key=density.encoding.ranks.__getitem__):
            rows, shares = options[column]
            due = np.isnan(chosen[rows, column]) & (shares.max(axis=1) >= floor)
            rows, shares = rows[due], shares[due]
            levels = known.combinations.allowed(chosen[rows], column, shares).argmax(axis=1)
            chosen[rows, column] = filled[rows, column] = levels
            chances[rows, column] = shares[np.arange(len(rows)), levels]


def _follow_labels(model: Filler, values: Floats, filled: Floats, sure: Booleans, context: EncodedRows | None) -> None:
    """In place: the numbers that are expected beside the labels that were filled."""
    given = np.where(sure, filled, values)
    rows = np.flatnonzero(sure.any(axis=1) & (np.isnan(values) & model.numbers).any(axis=1))
    if len(rows):
        if context is not None:
            context = model.adviser.showing(model.adviser.subset(context, rows), given[rows], sure[rows])
        cells = _forecast(model, given[rows], None, context)
        cells = cells.take(model.numbers[cells.columns])
        filled[rows[cells.rows], cells.columns] = cells.values
