"""The statistics of past loads, and how surprising those of a new one are."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.consistency import require, shaped
from ellipsa.table_model.loads.calendar import phase_name, phases
from ellipsa.table_model.loads.extent import Extent
from ellipsa.table_model.loads.measures import MEASURES, Estimate, Key, broken_formulas, measure
from ellipsa.table_model.loads.memory import MOST_LOADS, Memory
from ellipsa.table_model.loads.profile import FEWEST_LOADS, Profile
from ellipsa.table_model.loads.relations import Relations, feature_names
from ellipsa.table_model.loads.sample import Load, quantiles
from ellipsa.table_model.loads.variation import Timeline, forecast
from ellipsa.table_model.rules.conditions import Condition, parse_condition
from ellipsa.table_model.rules.learnt import LearntRule
from ellipsa.values import Frozen

# How many times the usual floor a statistic is given where its variation between loads could not be learnt.
_BLIND = 3.0
# The part in the chance of a false alarm of a share that is at its extreme for the first time. Few normal loads are.
_EXTREME_PART = 0.2
# A formula that fewer rows keep has exceptions of its own, which come and go.
_FIRM = 0.995


class Judgement(NamedTuple):
    """An entry for each of a history's keys, NaN where the load lacks that statistic."""

    values: Floats
    expected: Floats
    p_values: Floats
    """Each allows for the number of statistics, so the smallest is the load's."""


class History(Frozen):
    """Up to 60 past loads, without their rows."""

    profiles: tuple[Profile, ...]
    unchecked: tuple[str, ...]
    """Columns that were left out, and that a load may have or lack."""
    extents: dict[str, Extent]
    relations: Relations
    memory: Memory
    names: tuple[str, ...]
    """Each load's file, day or value of the batch column."""
    statistics: tuple[tuple[str, ...], ...]
    values: Floats
    variances: Floats
    """Both are (loads, statistics), and NaN where a load lacks the statistic or it is not taken as normal."""
    medians: Floats
    """(loads, columns): of the clock, and of the other columns that move on."""
    sums: Integers
    """(loads, columns): as in `Load.sums`."""
    rules: tuple[LearntRule, ...] = ()
    notes: tuple[str, ...] = ()
    """What was taken for a load, and which loads were not taken as normal."""
    whole: Any = None
    """Where one table was split by date unasked: its `History` as a single load, for a load of the same dates."""

    @cached_property
    def keys(self) -> list[Key]:
        return [Key(*each) for each in self.statistics]

    @cached_property
    def columns(self) -> dict[str, Profile]:
        return {each.name: each for each in self.profiles}

    @cached_property
    def clock(self) -> str | None:
        return next((each.name for each in self.profiles if each.role == "clock"), None)

    @cached_property
    def formulas(self) -> list[Condition]:
        """The sums and products that all or almost all past rows kept, among columns that do not move on."""
        firm = (each for each in self.rules if each.kind == "condition" and each.n_kept >= _FIRM * each.n_tested)
        steady = {each.name for each in self.profiles if each.role == "steady"}
        parsed = (parse_condition(each.text) for each in firm if not each.is_order)
        return [each for each in parsed if steady >= set(each.names)]

    @property
    def batch(self) -> list[str]:
        return [each.name for each in self.profiles if each.optional]

    @property
    def is_short(self) -> bool:
        return len(self.names) < FEWEST_LOADS

    def track(self, name: str) -> Floats:
        """A moving column's median in each load."""
        return self.medians[:, list(self.columns).index(name)]

    def pace(self, name: str) -> float:
        """How far a moving column usually goes when it does move."""
        steps = np.diff(self.track(name)[~np.isnan(self.track(name))])
        return float(np.median(steps[steps > 0])) if np.any(steps > 0) else 1.0

    def median(self, load: Load, name: str | None) -> float:
        if name is None or name not in load.sums:
            return np.nan
        return float(quantiles(load.cells.numbers(name), load.weights, 0.5)[0])

    def n_days(self, load: Load) -> float:
        """How many days a load is worth, where its size is only known by the day. Otherwise 1."""
        if self.whole is None or np.isnan(self.median(load, self.clock)):
            return 1.0
        days = np.floor(load.cells.numbers(str(self.clock)))
        shares = np.bincount(np.unique(days, return_inverse=True)[1], load.weights) / load.weights.sum()
        return float(1 / (shares @ shares))

    def suited_to(self, load: Load) -> "History":
        """This history, or the whole table if the load is spread over its dates and is not the next in line."""
        if self.whole is None or self.clock is None or self.clock not in load.sums:
            return self
        first, last = quantiles(load.cells.numbers(self.clock), load.weights, 0.1, 0.9)
        spread = first < np.nanmax(self.track(self.clock)) and last - first > 3 * self.pace(self.clock)
        return self.whole if spread else self

    def measure(
        self, load: Load, allowed: dict[str, list[str]] | None = None, relations: Relations | None = None
    ) -> dict[Key, Estimate]:
        found = measure(load, self.profiles, self.memory, relations or self.relations, allowed or {})
        found |= broken_formulas(load, self.formulas)
        if self.whole is not None:
            rows = found[Key("rows")]
            found[Key("rows")] = rows._replace(value=rows.value - np.log(self.n_days(load)))
            found.pop(Key("span", str(self.clock)), None)
        return found

    def with_load(self, load: Load, name: str, found: dict[Key, Estimate]) -> "History":
        keys = list(dict.fromkeys([*self.keys, *found]))
        new = np.array([found.get(key, (np.nan, np.nan)) for key in keys]).T
        widening = ((0, 0), (0, len(keys) - len(self.keys)))
        values, variances = (np.pad(each, widening, constant_values=np.nan) for each in (self.values, self.variances))
        moving = [each.name if each.role in ("clock", "moving") else None for each in self.profiles]
        return self._replace(
            memory=self.memory.with_load(self.profiles, load),
            names=(*self.names, name)[-MOST_LOADS:],
            statistics=tuple(map(tuple, keys)),
            values=np.vstack([values, new[0]])[-MOST_LOADS:],
            variances=np.vstack([variances, new[1]])[-MOST_LOADS:],
            medians=np.vstack([self.medians, [self.median(load, each) for each in moving]])[-MOST_LOADS:],
            sums=np.vstack([self.sums, [load.sums.get(name, 0) for name in self.columns]])[-MOST_LOADS:],
        )

    def judge(self, load: Load, found: dict[Key, Estimate]) -> Judgement:
        values, variances = np.array([found.get(key, (np.nan, np.nan)) for key in self.keys]).T
        timeline = self._timeline(self.median(load, self.clock), cyclic=self.n_days(load) < 2 or self.whole is None)
        return self._judged(self.values, timeline, values, variances, np.arange(len(values)))

    def alike(self, at: int, load: Load) -> tuple[Floats, str]:
        """A statistic's values in the recent loads. If it has a rhythm, only those that are "for a Tuesday" too."""
        day = self.median(load, self.clock)
        cycle = self._timeline(day, cyclic=self.n_days(load) < 2).phases
        values = self.values[:, at]
        known = ~np.isnan(values)
        same = known & (cycle[:-1] == cycle[-1])
        groups = [values[known & (cycle[:-1] == phase)] for phase in np.unique(cycle[:-1][known])]
        n_free = known.sum() - len(groups)
        if same.sum() > 1 and sum(len(each) * each.var() for each in groups) < n_free * values[known].var() / 3:
            return values[same][-30:], phase_name(day, self.pace(str(self.clock)))
        return values[known][-30:], ""

    def judge_own(self, index: int, columns: Integers) -> Judgement:
        """Some statistics of a past load, by the other loads."""
        own = [*range(len(self.names)), index]
        timeline = Timeline(*(each[own] for each in self._timeline(np.nan, cyclic=False)))
        others = np.where(np.arange(len(self.names))[:, None] == index, np.nan, self.values[:, columns])
        return self._judged(others, timeline, self.values[index, columns], self.variances[index, columns], columns)

    def _judged(self, past: Floats, when: Timeline, values: Floats, variances: Floats, columns: Integers) -> Judgement:
        measures = [MEASURES[self.keys[at].measure] for at in columns]
        usual, floors = self._sampling[columns], self._floors[columns]
        # A small load is noisier than the past ones were, which is no excuse for its being small.
        counted = np.array([self.keys[at].measure == "rows" for at in columns])
        effect = np.where([each.restless for each in measures], self._design_effect, 1)
        added = floors**2 + np.maximum(np.nan_to_num(variances) - usual, 0) * effect * ~counted
        past = np.where(np.isnan(values), np.nan, past)
        predicted = forecast(past, when, usual * effect + floors**2, usual, added)
        below, above = predicted.tails(values)
        tails = np.choose([each.side + 1 for each in measures], [below, 2 * np.minimum(below, above), above])
        parts = np.array([each.weight for each in measures]) / sum(MEASURES[key.measure].weight for key in self.keys)
        extreme = (values == [each.extreme for each in measures]) & ~np.any(past == values, axis=0)
        return Judgement(values, predicted.expected, np.minimum(1, tails / np.where(extreme, _EXTREME_PART, parts)))

    @cached_property
    def _sampling(self) -> Floats:
        """Each statistic's usual variance from sampling."""
        return column_medians(self.variances)

    @cached_property
    def _floors(self) -> Floats:
        counts = np.sum(~np.isnan(self.values), axis=0)
        floors = np.array([MEASURES[key.measure].floor for key in self.keys])
        floors *= np.where(counts < FEWEST_LOADS, _BLIND, 1)
        if self.is_short or self.whole is not None:
            # A load a quarter or four times the size passes, since nothing says how large one should be.
            floors[self.keys.index(Key("rows"))] = 0.3
        return floors

    @cached_property
    def _design_effect(self) -> float:
        """How many times more this feed's statistics vary than independent rows would make them.

        It is the top of the hierarchy: a statistic that has been still so far is trusted less in a restless feed.
        """
        steps = column_medians(np.diff(self.values, axis=0) ** 2)
        unit_free = np.array([key.measure not in ("whole", "findings") for key in self.keys])
        # The median of the squared difference of two standard normal variables.
        ratios = (steps / 0.91 / self._sampling)[(steps > 0) & (self._sampling > 0) & unit_free]
        return max(1.0, float(np.median(ratios))) if len(ratios) else 1.0

    def _timeline(self, day: float, cyclic: bool) -> Timeline:
        n = len(self.names)
        if self.clock is None or self.is_short:
            return Timeline(np.arange(n + 1.0) * (not self.is_short), np.full(n + 1, np.nan))
        days, pace = self.track(self.clock), self.pace(self.clock)
        days = np.interp(np.arange(n), np.flatnonzero(~np.isnan(days)), days[~np.isnan(days)])
        # Trends are followed for half the history's length and no further. A load out of line is taken as the next.
        ahead = min((day - days[-1]) / pace, n / 2) if day > days[-1] else 1
        cycle = phases(np.append(days, day if np.isfinite(day) else days[-1]), pace)
        cycle[-1] = cycle[-1] if cyclic and np.isfinite(day) else np.nan
        return Timeline(np.append((days - days[-1]) / pace, ahead), cycle)

    def check(self) -> None:
        require(isinstance(self.whole, History | None), "whole has the wrong type")
        n, d, m = len(self.names), len(self.profiles), len(self.statistics)
        shaped(self, values=(n, m), variances=(n, m), medians=(n, d), sums=(n, d))
        known = all(key.measure in MEASURES and key.column in ("", *self.columns) for key in self.keys)
        require(n and known and Key("rows") in self.keys, "a statistic of past loads is unknown")
        related: Sequence[Profile] = [each for each in self.profiles if each.name in self.relations.names]
        require(feature_names(related) == self.relations.names, "the relations are not those of the columns")
        require(self.clock is None or np.isfinite(self.track(self.clock)).any(), "the loads have no dates")


def column_medians(table: Floats) -> Floats:
    """Of the cells that are not NaN, or NaN for a column with none."""
    return np.ma.median(np.ma.masked_invalid(table), axis=0).filled(np.nan) if len(table) else table.sum(0) * np.nan
