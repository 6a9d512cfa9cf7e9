"""A number that is never below another, or never above it, as a house is not remodelled before it is built."""

from typing import ClassVar

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.table_model.cells.numbers import Numbers
from ellipsa.table_model.cells.predictors.base import Conditional, Evidence, Predictor, Search, Target, Wording
from ellipsa.table_model.cells.values import Guesses, Values

# The columns must rise together this much, and the order be broken by fewer than this share of the rows that press
# against it, which must be this many. Columns whose ranges merely differ have no such rows.
_LEAST_CORRELATION, _MOST_BROKEN, _FEWEST_CLOSE = 0.2, 0.04, 30
# Codes of a few values fall into an order by accident.
_MOST_PAIRS_A_COLUMN, _FEWEST_VALUES = 6, 8
# Most pairs are plainly in no order within this many rows.
_GLANCE = 300
# The count of true exceptions that is allowed for.
_UNBROKEN = 0.1


class Order(Predictor):
    other: int
    side: float
    """1 if the column is at least the other, and -1 if at most."""
    factor: float
    """On the chance of a value that breaks the order."""
    n_kept: float
    n_rows: float

    SAVED: ClassVar = {"other": int, **dict.fromkeys(("side", "factor", "n_kept", "n_rows"), float)}

    @property
    def inputs(self) -> tuple[int, ...]:
        return (self.other,)

    def prepare(self, earlier: Conditional) -> Floats:
        return earlier.rows.written[self.other].numbers

    def update(self, known: Floats, values: Values, chances: Floats) -> Floats:
        return np.where(self.side * (values.numbers - known[values.rows]) < 0, chances * self.factor, chances)

    def guesses(self, known: Floats, earlier: Conditional) -> list[Guesses]:
        rows = np.flatnonzero(~np.isnan(known))
        return [Guesses(rows, known[rows])]

    def explain(self, known: Floats, earlier: Conditional, wording: Wording) -> list[Evidence]:
        clause = f"in {self.n_kept:,.0f} of {self.n_rows:,.0f} rows it is at {'least' if self.side > 0 else 'most'}"
        bounds = wording.spell(self.other, np.nan_to_num(known))
        clauses = [f"{clause} {wording.names[self.other]}, which is {bound}" for bound in bounds]
        return [Evidence("order", self.inputs, clause) for clause in clauses]


def fit(target: Target) -> None:
    for order in target.search.shared(find_orders).get(target.column, ()):
        target.add(order)


def find_orders(search: Search) -> dict[int, list[Order]]:
    sizes = np.sqrt(np.maximum(search.products.diagonal(), 1))
    correlations = search.products / sizes / sizes[:, None] - np.eye(len(sizes))
    closest = np.argsort(-correlations, axis=1, kind="stable")[:, :_MOST_PAIRS_A_COLUMN]
    pairs = {
        tuple(sorted((a, b)))
        for a, row in enumerate(closest.tolist())
        for b in row
        if correlations[a, b] > _LEAST_CORRELATION
    }
    found: dict[int, list[Order]] = {}
    for pair in sorted(pairs):
        a, b = (search.numbers[place] for place in pair)
        first, second = search.marginals[a], search.marginals[b]
        assert isinstance(first, Numbers) and isinstance(second, Numbers)
        few = any(each.counts.sum() == each.n and (each.counts > 1).sum() < _FEWEST_VALUES for each in (first, second))
        if few or abs(first.centre - second.centre) > 4 * (first.spread + second.spread):
            continue
        x, y = search.rows.written[a].numbers, search.rows.written[b].numbers
        if min(np.count_nonzero(x[:_GLANCE] > y[:_GLANCE]), np.count_nonzero(x[:_GLANCE] < y[:_GLANCE])) > _GLANCE / 10:
            continue
        gaps = (x - y)[~np.isnan(x + y) & ((x != 0) | (y != 0))]
        side = 1.0 if np.count_nonzero(gaps > 0) > np.count_nonzero(gaps < 0) else -1.0
        n_broken = np.count_nonzero(side * gaps < 0)
        if not n_broken < _MOST_BROKEN * len(gaps) / 2 or np.count_nonzero(gaps) < _FEWEST_CLOSE:
            continue
        reach = min(float(np.median(side * gaps[gaps != 0])), first.spread, second.spread) / 4
        n_close = np.count_nonzero(side * gaps <= reach) - n_broken
        # Slips land anywhere. Several rows just past the line show that it is only a tendency.
        n_just_past = int(np.sum((side * gaps < 0) & (side * gaps >= -max(4 * reach, 2 * first.step))))
        if n_close >= _FEWEST_CLOSE and n_broken < _MOST_BROKEN * n_close and n_just_past <= 2 + n_broken / 4:
            counts = (
                float((_UNBROKEN + max(n_just_past - 1, 0)) / n_close),
                float(len(gaps) - n_broken),
                float(len(gaps)),
            )
            found.setdefault(a, []).append(Order(b, side, *counts))
            found.setdefault(b, []).append(Order(a, -side, *counts))
    return found
