"""In a panel, each entity has one row at each time. A wrong entity or time puts a row in another's place."""

import math
from typing import ClassVar

import numpy as np

from ellipsa.arrays import Booleans, Floats
from ellipsa.table_model.cells.predictors.base import Conditional, Evidence, Predictor, Target, Wording, listed
from ellipsa.table_model.cells.values import Values

# Even a panel with no clash may have a reason for one, such as the hour that repeats each autumn.
_LEAST_FACTOR = 1e-4
# The wrong row itself leaves a place vacant, and so do other errors.
_LEAST_VACANT = 0.02


class Clash(Predictor):
    others: tuple[int, ...]
    """The other columns that place a row."""
    factor: float
    vacant: float
    """The share of places that no row holds. A slip seldom finds one, which speaks for a row without a clash."""

    SAVED: ClassVar = {"others": tuple[int, ...], "factor": float, "vacant": float}

    @property
    def inputs(self) -> tuple[int, ...]:
        return self.others

    def prepare(self, earlier: Conditional) -> tuple[Booleans, Values]:
        return earlier.rows.neighbours[earlier.column][0] > 0, earlier.written

    def update(self, known: tuple[Booleans, Values], values: Values, chances: Floats) -> Floats:
        clashing, written = known
        factors = np.where(clashing[values.rows], self.factor, 1 / self.vacant)
        return np.where(values.codes == written.codes[values.rows], chances * factors, chances)

    def explain(self, known: tuple[Booleans, Values], earlier: Conditional, wording: Wording) -> list[Evidence]:
        names = listed([wording.names[at] for at in (earlier.column, *self.others)])
        clauses = [f"another row has the same {names}"] * len(known[0])
        return [Evidence("key", self.inputs, clause) for clause in clauses]


def fit(target: Target) -> None:
    if target.column in target.series and target.column in target.rows.neighbours:
        others = tuple(at for at in target.series if at != target.column)
        share = np.mean(target.rows.neighbours[target.column][0] > 0)
        marginals = (target.search.marginals[at] for at in target.series)
        n_places = math.prod(max(int(np.sum(each.counts > 1)), 1) for each in marginals)
        target.add(Clash(others, float(_LEAST_FACTOR + share**2), max(1 - len(target.rows) / n_places, _LEAST_VACANT)))
