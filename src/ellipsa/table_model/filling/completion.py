"""Drawing the missing cells of rows, so that the table could hold them."""

import numpy as np

from ellipsa.arrays import Booleans, Floats
from ellipsa.table_model.cells.contexts import EncodedRows
from ellipsa.table_model.filling.filler import Filler
from ellipsa.table_model.filling.open_texts import OpenText
from ellipsa.table_model.mixture.density import Density

# Cutting a draw off would pile rows up at the cut, so a row that could not be real is drawn again so many times. The
# cells of a clash get as many more, since one may take the place of another.
_CHANCES = 6


def completions(
    model: Filler,
    values: Floats,
    rng: np.random.Generator,
    *,
    density: Density | None = None,
    context: EncodedRows | None = None,
    everything: bool = False,
    discreet: bool = False,
) -> Floats:
    """Encoded rows (n, d) with their gaps drawn, and dressed like their columns.

    Args:
        density: One to draw from in place of the model's own.
        context: The rows as the predictors of cells see them, with their neighbours in time.
        everything: Whether to draw the cells that do not apply too.
        discreet: Whether a row is drawn again if it has a real row's own text. A few such texts may be left.
    """
    known, rounding = model.regularities, model.rounding
    values = model.implied(values)
    free, (low, high) = np.isnan(values), model.limits(values)
    new = context is None
    if new and model.advised:
        context = model.adviser.showing(model.adviser.blank_rows(len(values)), values, ~free)
    # A remark is dropped instead, and so is the text of a column that has no other kind.
    guarded = {
        at: each for at, each in model.open_texts.items() if discreet and not each.optional and each.shared.any()
    }
    drawn, rows, again = values.copy(), np.arange(len(values)), free
    lots = rng.exponential(size=values.shape) if known and known.blanks.exclusive.any() else np.ones(values.shape)
    for chance in range(1, 2 * _CHANCES + 1):
        raw = (density or model.density).completions(np.where(again, np.nan, drawn[rows]), rng)
        if context is not None and model.advised:
            raw = _advised(model, raw, free[rows], again, model.adviser.subset(context, rows), new, guarded, rng)
        for trend in known.trends if known and new else ():
            raw[:, trend.column] = trend.drawn(model.adviser, raw, again, rng)
        numbers, ends = free[rows] & model.numbers, (low[rows], high[rows])
        dressed = np.where(numbers & again, rounding.dressed(raw.clip(*ends), to_decimals=True), raw)
        if new and known is not None:
            dressed = model.adviser.recurring(dressed, numbers & again, rng)
        for near in known.near_products if known and new else ():
            dressed = near.drawn(dressed, free[rows], rng)
        kept = model.kept(dressed, free[rows])
        drawn[rows] = np.where(numbers, rounding.to_decimals(rounding.bounded(kept)), kept)
        unreal = rounding.implausible(raw) | rounding.implausible(kept)
        for each in (raw, kept):
            unreal |= (each < ends[0] - rounding.steps / 2) | (each > ends[1] + rounding.steps / 2)
        whole = (unreal & numbers).any(axis=1) | model.rules.broken(drawn[rows]).any(axis=1)
        private = np.zeros(again.shape, bool)
        for column, text in guarded.items():
            private[:, column] = text.private(drawn[rows]) & free[rows, column]
        # The text alone goes first, since drawing whole rows again would favour those that suit the common texts.
        whole = np.where(chance < _CHANCES, whole, private.any(axis=1))
        again = free[rows] & whole[:, None]
        if known is not None:
            shown = drawn[rows] if everything else known.blanks.emptied(drawn[rows], free[rows], lots[rows])
            faults = (known.faults(shown) | (unreal & numbers) | private) & free[rows]
            again |= (faults | (faults @ model.rules.members.T @ model.rules.members)) & free[rows]
        rows, again = rows[again.any(axis=1)], again[again.any(axis=1)]
        if not len(rows):
            break
    if known is None:
        return drawn
    drawn[rows] = model.mended(drawn[rows], free[rows])
    return drawn if everything else known.blanks.emptied(drawn, free, lots)


def _advised(
    model: Filler,
    values: Floats,
    free: Booleans,
    fresh: Booleans,
    context: EncodedRows,
    new: bool,
    guarded: dict[int, OpenText],
    rng: np.random.Generator,
) -> Floats:
    """One sweep of Gibbs sampling over the `fresh` cells, keys first.

    The numbers that wait their turn are hidden, since the mixture drew them without knowing the keys.
    """
    adviser, known, rounding = model.adviser, model.regularities, model.rounding
    assert known is not None
    values, columns = values.copy(), np.arange(values.shape[1])
    # The time of a new row is what its other cells follow from.
    swept = [column for column in model.advised if not (new and column in adviser.times)]
    waiting = fresh & model.numbers & np.isin(columns, swept) & adviser.has_keys
    shown = np.where(model.numbers, rounding.dressed(values, to_decimals=True), values)
    if new:
        recurring = adviser.recurring(shown, fresh & ~rounding.implausible(values), rng)
        values, shown = np.where(recurring != shown, recurring, values), recurring
    context = adviser.showing(context, np.where(waiting | model.optional, np.nan, shown), free)
    for column in swept:
        rows = np.flatnonzero(fresh[:, column])
        if len(rows) and not model.schema.columns[column].personal:
            given = adviser.given(column, context, rows)
            allowed = guarded[column].shared if column in guarded else None
            cells = values[rows, column] = adviser.drawn(
                column, given, known.trust[column], values[rows, column], new, allowed, rng
            )
            own = rounding.take(np.array([column]))
            shown[rows, column] = own.dressed(cells[:, None], True)[:, 0] if model.numbers[column] else cells
            context = adviser.showing(context, shown, fresh & (columns == column) & ~model.optional)
    return values
