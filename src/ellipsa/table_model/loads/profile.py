"""What is settled once about each column of a feed: how it is read, whether it moves on, and its scale."""

import dataclasses
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from ellipsa.arrays import Booleans, Floats
from ellipsa.consistency import require
from ellipsa.table_model.loads.calendar import PARTS, agreeing
from ellipsa.table_model.loads.sample import Load, quantiles
from ellipsa.table_model.rules.cells import Cells, label_hashes, present, spelling_type
from ellipsa.tables.arrow import is_date, is_text, to_numpy, value_type
from ellipsa.tables.columns.dates import DateSpelling
from ellipsa.tables.columns.numbers import NumberSpelling
from ellipsa.tables.columns.reading import Reading
from ellipsa.tables.request import Origin
from ellipsa.tables.schema import Column
from ellipsa.values import Frozen

# With fewer loads than this, nothing is learnt of how they vary.
FEWEST_LOADS = 5
# Past this many standard deviations a value counts by its logarithm, so that one wild cell cannot move a mean.
_KNEE = 3.0
_CALENDAR_NAME = re.compile(r"(?i)(.*[ _.-])?(day|week|month|quarter)([ _.-]?(of.*|no|num|number|name))?")
_MOST_COMMON_LABELS = 8
_NEIGHBOURS = 5


class Profile(Frozen):
    column: Column
    """Without its levels."""
    stored_as: str = ""
    """Its type in a format that has types: numbers, dates, text, or true and false."""
    spelling: dict[str, Any] | None = None
    na: tuple[str, ...] = ()
    personal: bool = False
    role: Literal["steady", "clock", "moving", "calendar", "free"] = "steady"
    """The clock is the date that orders the loads. Other dates and counters move with it. A calendar column restates
    part of it. Of a free column, only the gaps and the type are checked."""
    optional: bool = False
    """Whether it only told the past loads apart, so that a new load need not have it."""
    part: str = ""
    """For a calendar column, a key of `PARTS`."""
    logged: bool = False
    centre: float = 0.0
    scale: float = 1.0
    reach: float = np.inf
    """A score that is further than this from its load's median is far out."""
    size: float = 0.0
    """The median absolute value, zeros aside. It is 0 for a column that held nothing else."""
    continuous: bool = False
    habits: tuple[float, ...] = ()
    """Values that are far commoner than their neighbours, such as list prices and dozens."""
    labels: tuple[str, ...] = ()
    """The common labels, or the one value that a calendar column has had so far."""

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def kind(self) -> str:
        return "text" if self.column.kind == "category" else self.column.kind

    @cached_property
    def reading(self) -> Reading:
        if self.kind == "text":
            return Reading(self.name, "category", Column(self.name, "category", self.labels), na=self.na)
        spelling = spelling_type(self.column)(**self.spelling) if self.spelling else None
        return Reading(self.name, self.column.kind, self.column, spelling, self.na)

    def reading_in(self, origin: Origin) -> Reading:
        """As the past loads were read, except where a new load's options or its typed cells say otherwise."""
        reading, file = self.reading, origin.file
        if file is None:
            return reading
        spelling = reading.spelling or (None if self.kind == "text" else spelling_type(self.column)())
        if isinstance(spelling, NumberSpelling) and (mark := origin.marks.get(self.name, file.decimal)):
            reading = dataclasses.replace(reading, spelling=dataclasses.replace(spelling, decimal=mark))
        elif isinstance(spelling, DateSpelling) and file.date_order:
            day_first = file.date_order == "dmy"
            reading = dataclasses.replace(reading, spelling=dataclasses.replace(spelling, day_first=day_first))
        return dataclasses.replace(reading, na=tuple(dict.fromkeys((*self.na, *file.na))))

    def is_respelt(self, origin: Origin) -> bool:
        """Whether a load is declared to write this column's dates in another order than the past ones did."""
        order, spelling = origin.file and origin.file.date_order, self.reading.spelling
        return bool(order) and isinstance(spelling, DateSpelling) and order != spelling.order

    def scores(self, values: Floats) -> Floats:
        """Values on a standard scale. A column that is logged has none for zero, and ignores signs."""
        if self.logged:
            values = np.log(np.abs(np.where(values == 0, np.nan, values)))
        return _KNEE * np.arcsinh((values - self.centre) / self.scale / _KNEE)

    def value(self, scores: Any) -> Any:
        """The inverse of `scores`."""
        with np.errstate(over="ignore"):
            values = self.centre + self.scale * _KNEE * np.sinh(scores / _KNEE)
            return np.exp(values) if self.logged else values

    def far(self, scores: Floats, weights: Floats) -> Booleans:
        """Which scores stand apart from the rest of their load. The whole load may move with the season."""
        return np.abs(scores - quantiles(scores, weights, 0.5)[0]) > self.reach

    def check(self) -> None:
        require(self.scale > 0 and np.isfinite(self.centre + self.scale), "a column's scale is not a positive number")
        require((self.part in PARTS) == (self.role == "calendar"), "a column restates an unknown part of a date")
        require(self.reading, "")


def first_profile(reading: Reading, kind: pa.DataType | None) -> Profile:
    """How a column is read. `kind` is its type, in a format that has types."""
    column, spelling = reading.column, reading.spelling
    if column is None or column.kind == "category" or reading.personal:
        column, spelling = Column(reading.name, "category"), None
    state = dataclasses.asdict(spelling) if isinstance(spelling, spelling_type(column)) else None
    return Profile(column, "" if kind is None else stored_as(kind), state, reading.na, reading.personal)


def stored_as(kind: pa.DataType) -> str:
    kind = value_type(kind)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "numbers"
    return "dates" if is_date(kind) else "text" if is_text(kind) else "true and false" * pa.types.is_boolean(kind)


def quartiles(loads: Sequence[Load], name: str) -> Floats:
    """(n, 3): those of a column in each load."""
    return np.array([quantiles(load.cells.numbers(name), load.weights, 0.25, 0.5, 0.75) for load in loads])


def separate(quartiles: Floats) -> bool:
    """Whether nearly every load lies after the one before it."""
    return len(quartiles) > 1 and bool(np.mean(quartiles[1:, 0] > quartiles[:-1, 2]) >= 0.8)


def advancing(quartiles: Floats) -> bool:
    """Whether the loads move on, if only as a sliding window does. Six in order by chance are one in 720."""
    steps = np.diff(quartiles[:, 1])
    return separate(quartiles) or bool(len(steps) >= 5 and np.mean(steps >= 0) >= 0.9 and np.nansum(steps) > 0)


def with_role(profile: Profile, loads: Sequence[Load], pooled: Load, clock: str | None) -> Profile:
    name, cells = profile.name, pooled.cells
    if name == clock:
        return profile._replace(role="clock")
    if profile.kind != "date" and not profile.personal:
        dates = [clock] if clock else [each for each in cells.readings if cells.kind(each) == "date"]
        if part := next(filter(None, (_part_of(cells, name, date) for date in dates)), None):
            seen = cells.text(name).drop_null().unique().to_pylist()
            role = {"role": "calendar", "part": part, "labels": tuple(seen) * (len(seen) == 1)}
            return profile._replace(**role if clock else {"role": "free"})
        if _CALENDAR_NAME.fullmatch(name):
            return profile._replace(role="free")
    # An identifier that is made of digits may be a counter.
    if profile.personal or (
        profile.kind == "text" and np.isnan(_head(cells, name).numbers(name, "number")).mean() > 0.1
    ):
        return profile
    by_load, values = quartiles(loads, name), cells.numbers(name)
    whole = not np.any(values % 1 > 0)
    if profile.kind == "date" and advancing(by_load):
        return profile._replace(role="moving")
    if len(loads) < FEWEST_LOADS and profile.kind != "text":
        # Whether it moves on cannot be seen yet.
        return profile._replace(role="free") if profile.kind == "date" or _may_count(cells, name) else profile
    # A measurement may climb for a season, but not in whole numbers or at an even pace.
    counts = separate(by_load) and (whole or _correlation(by_load[:, 1], np.arange(len(loads))) > 0.995)
    return profile._replace(role="moving") if counts else profile


def _head(cells: Cells, *names: str) -> Cells:
    """A sample is in the order of its hashes, so its head is a smaller one."""
    return Cells(cells.table.select(names).slice(0, 300), cells.readings)


def _part_of(cells: Cells, name: str, date: str) -> str | None:
    head = _head(cells, name, date)
    known = present(head.text(name)) & ~np.isnan(days := head.numbers(date))
    if not known.any():
        return None
    # One row rules out nearly every part at little cost.
    one = Cells(head.table.slice(int(known.argmax()), 1), cells.readings)
    likely = [part for part in PARTS if agreeing(one, name, part, one.numbers(date)).all()]
    return next((part for part in likely if agreeing(head, name, part, days)[known].mean() > 0.98), None)


def _may_count(cells: Cells, name: str) -> bool:
    """Whether whole numbers hardly repeat and have few gaps between them, or keep step with a date."""
    values = cells.numbers(name)
    known = values[~np.isnan(values)]
    if not len(known) or np.any(known % 1 > 0):
        return False
    dates = (cells.numbers(each) for each in cells.readings if cells.kind(each) == "date")
    return len(np.unique(known)) > 0.95 * len(known) or any(_correlation(values, days) > 0.95 for days in dates)


def _correlation(x: Floats, y: Any) -> float:
    known = ~np.isnan(x + y)
    return float(np.corrcoef(x[known], y[known])[0, 1]) if known.any() and np.ptp(x[known]) * np.ptp(y[known]) else 0.0


def with_scale(profile: Profile, loads: Sequence[Load], pooled: Load, clock: str | None) -> Profile:
    """A column's common labels, or the scale of its numbers."""
    if profile.kind == "text":
        common = profile.role == "steady" and not profile.personal
        return profile._replace(labels=_common_labels(pooled, profile.name)) if common else profile
    values = measured(profile, pooled.cells, clock)
    values = values[~np.isnan(values)]
    if not len(values):
        return profile
    sizes = values[values > 0]
    # Amounts vary by ratios. The logarithm is taken where it makes them clearly more symmetric, or most are 0.
    amounts = profile.kind == "number" and len(sizes) > 9 * np.sum(values < 0)
    logged = amounts and (_skew(np.log(sizes)) < _skew(sizes) - 0.1 or 2 * len(sizes) < len(values))
    taken = np.log(sizes) if logged else values
    low, centre, high = np.quantile(taken, [0.1, 0.5, 0.9])
    # The 10% and 90% points of a normal distribution are 2.56 standard deviations apart.
    scale = max((high - low) / 2.56, np.abs(taken - centre).mean()) or abs(centre) or 1.0
    profile = profile._replace(logged=bool(logged), centre=float(centre), scale=float(scale))
    reach = float(np.nanquantile(np.abs(profile.scores(values)), 0.998)) + 0.5
    size = float(np.median(np.abs(values[values != 0]))) if values.any() else 0.0
    continuous = np.unique(taken, return_counts=True)[1].max() < 0.5 * len(taken) and len(taken) > 0.5 * len(values)
    habits = _habits(profile.name, loads, values) if (profile.kind, profile.role) == ("number", "steady") else ()
    return profile._replace(reach=reach, size=size, continuous=bool(continuous), habits=habits)


def measured(profile: Profile, cells: Cells, clock: str | None) -> Floats:
    """A column's numbers. A date that moves on counts from the clock."""
    values = cells.numbers(profile.name)
    if profile.role == "moving" and profile.kind == "date":
        return values - (cells.numbers(clock) if clock in cells.table.schema.names and clock else np.nan)
    return values


def _habits(name: str, loads: Sequence[Load], pooled: Floats) -> tuple[float, ...]:
    """Those that most loads hold, if they make up a quarter of the cells. A change of unit leaves few of them."""
    values, counts = np.unique(pooled[pooled != 0], return_counts=True)
    if len(values) <= 2 * _NEIGHBOURS or len(loads) < FEWEST_LOADS:
        return ()
    around = np.lib.stride_tricks.sliding_window_view(np.pad(counts, _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1)
    peaks = np.flatnonzero((counts > 3 * np.median(around, axis=1)) & (counts > 0.005 * counts.sum()))
    peaks = peaks[np.mean([np.isin(values[peaks], load.cells.numbers(name)) for load in loads], axis=0) > 0.5]
    return tuple(values[peaks].tolist()) if 4 * counts[peaks].sum() > counts.sum() else ()


def _skew(values: Floats) -> float:
    low, centre, high = np.quantile(values, [0.02, 0.5, 0.98])
    return abs(high + low - 2 * centre) / (high - low) if high > low else 0.0


def _common_labels(pooled: Load, name: str) -> tuple[str, ...]:
    """Those of a twentieth of the rows or more, from the commonest."""
    counted = pooled.cells.text(name).drop_null().value_counts()
    counts = to_numpy(counted.field("counts"))
    common = np.flatnonzero((counts >= 0.05 * counts.sum()) & (counts >= 5))
    ranked = sorted((-counts[at], counted.field("values")[int(at)].as_py()) for at in common)
    return tuple(label for _, label in ranked[:_MOST_COMMON_LABELS])


def indicators(profile: Profile, cells: Cells) -> Floats:
    """(labels, n): 1 where a row has that common label, 0 where it has another, and NaN for a gap."""
    hashes = cells.hashes(profile.name)
    return np.where(hashes == 0, np.nan, label_hashes(profile.labels)[:, None] == hashes)
