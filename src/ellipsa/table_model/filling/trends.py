"""Each entity's own line through time, for new rows, which have no neighbours to follow."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ellipsa.arrays import Booleans, Floats
from ellipsa.table_model.cells.numbers import Numbers
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.filling.advice import Adviser

# Lines that leave more of a column unexplained would lose what the mixture knows from the rest of the row.
_UNEXPLAINED = 0.1
# A line through fewer rows gives those rows away.
_FEWEST_ROWS = 4
# Each line is moved by about this many of the column's sds, so that a sample does not retrace an entity's record.
_BLUR = 0.15


class Trend(Part):
    """In the normal scores of the column and of the time."""

    column: int
    entity: int
    time: int
    lines: Floats
    """(entities, 3): the level at time 0, the slope, and 1 if the entity has a line."""
    noise: float
    """How far a row lies from the middle of its neighbours."""

    SAVED: ClassVar = {**dict.fromkeys(("column", "entity", "time"), int), "lines": (Floats, "e3"), "noise": float}

    def drawn(self, adviser: Adviser, values: Floats, fresh: Booleans, rng: np.random.Generator) -> Floats:
        """(n,): the column's cells, of which the `fresh` ones now lie along their entity's line."""
        entities = np.nan_to_num(values[:, self.entity], nan=-1).astype(np.int64)
        level, slope, known = self.lines.take(entities, axis=0, mode="clip").T
        scores = level + slope * _scores(adviser, values, self.time) + self.noise * rng.standard_normal(len(values))
        usable = fresh[:, self.column] & (entities >= 0) & (known > 0) & ~np.isnan(scores)
        return np.where(usable, _marginal(adviser, self.column).quantiles(scores), values[:, self.column])


def fit_trends(adviser: Adviser, values: Floats, rng: np.random.Generator) -> Iterator[Trend]:
    series, columns = adviser.cells.series, {place: column for column, place in adviser.places.items()}
    if len(series.entities) != 1 or not set(series.inputs) <= columns.keys():
        return
    entity, time = columns[series.entities[0]], columns[series.times[0]]
    if adviser.schema.columns[entity].personal or not (size := len(adviser.schema.columns[entity].levels)):
        return
    values = values[np.lexsort((values[:, time], values[:, entity]))]
    for column in (columns[place] for place in series.columns if place in columns):
        own = values[~np.isnan(values[:, [column, entity, time]]).any(axis=1)]
        groups, y, x = own[:, entity].astype(np.int64), _scores(adviser, own, column), _scores(adviser, own, time)
        n, *sums = (np.bincount(groups, each, size) for each in (None, x, y, x * x, x * y))
        mean_x, mean_y, mean_xx, mean_xy = sums / n.clip(1)
        # One row's worth of prior keeps the slope of a short series from running wild.
        slopes = (mean_xy - mean_x * mean_y) / (mean_xx - mean_x**2 + 1 / n.clip(1) ** 2)
        levels, long = mean_y - slopes * mean_x, n >= _FEWEST_ROWS
        misses = (y - levels[groups] - slopes[groups] * x)[long[groups]]
        if len(misses) > len(y) / 2 and misses.var() < _UNEXPLAINED * y.var():
            # Second differences of independent noise have a median size of 0.6745 sqrt(6) sds.
            noise = float(np.median(abs(np.diff(misses, 2))) / 1.65)
            levels += _BLUR * rng.standard_normal(size)
            yield Trend(column, entity, time, np.column_stack([levels, slopes, np.ones(size)]) * long[:, None], noise)


def _marginal(adviser: Adviser, column: int) -> Numbers:
    marginal = adviser.cells.columns[adviser.places[column]].marginal
    assert isinstance(marginal, Numbers)
    return marginal


def _scores(adviser: Adviser, values: Floats, column: int) -> Floats:
    return _marginal(adviser, column).values(np.arange(len(values)), np.ascontiguousarray(values[:, column])).scores
