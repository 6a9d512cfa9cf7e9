"""What is wrong with a load, as the fewest problems that explain it."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Integers
from ellipsa.table_model.loads.history import History, Judgement
from ellipsa.table_model.loads.measures import MEASURES, Key
from ellipsa.table_model.loads.profile import Profile, stored_as
from ellipsa.table_model.loads.sample import Load
from ellipsa.table_model.loads.wording import clock_time, duration, figure, moment, sentence
from ellipsa.table_model.rules.cells import among
from ellipsa.tables.arrow import is_text, plain, to_arrow, value_type

# A model may go this long without a refit, and a date that is a year out is still caught.
_MOST_DAYS_AHEAD = 300
# For a counter, in loads, allowing for a feed that grows.
_MOST_STEPS_AHEAD = 1000
_MOST_SWAPS_TRIED = 8
_KINDS = {
    "rows": "row count",
    "duplicates": "duplicate rows",
    "seen": "repeated rows",
    "strays": "retyped",
    "calendar": "relation",
    "formula": "relation",
    "negatives": "sign",
    "nonzeros": "zeros",
    "new shapes": "format",
    "old labels": "repeated value",
    "commonest": "repeated value",
    "far": "range",
    "habits": "location",
    "whole": "rounding",
    "length": "format",
    "label": "label mix",
    "span": "time covered",
    "hour": "time of day",
}


class Problem(NamedTuple):
    column: str | None
    kind: str
    p_value: float
    """Zero for a fault that is not a matter of chance."""
    detail: str
    statistic: int | None = None
    """Its place among the history's keys."""


def changed_columns(history: History, names: Collection[str], ignored: Collection[str]) -> list[Problem]:
    known = {*history.columns, *history.unchecked, *ignored}
    added = [name for name in names if name not in known]
    needed = [each.name for each in history.profiles if not each.optional and each.name not in ignored]
    lost = [name for name in needed if name not in names]
    if len(lost) == len(added) == 1:
        return [Problem(lost[0], "column lost", 0.0, f"{lost[0]} is missing, and {added[0]} is new: was it renamed?")]
    return [
        *(Problem(name, "column lost", 0.0, f"{name} is missing") for name in lost),
        *(Problem(name, "column added", 0.0, f"{name} is a new column") for name in added),
    ]


def header_rows(cells: pa.Table) -> Integers:
    """The rows that repeat the names of the columns, as they do where files were joined end to end."""
    rows = np.arange(len(cells) * all(is_text(value_type(kind)) for kind in cells.schema.types))
    for name, column in zip(cells.column_names, cells.columns, strict=True):
        if len(rows):
            rows = rows[among(pc.utf8_trim(plain(column.take(to_arrow(rows))), ' "\ufeff'), [name])]
    return rows


def retyped_columns(history: History, load: Load) -> Iterator[Problem]:
    """For a load in a format that has types."""
    for name in load.sums:
        before, now = history.columns[name].stored_as, stored_as(load.table[name].type)
        # A column of nothing but gaps is given any type.
        filled = history.extents[name].n_filled and not load.cells.gaps(name).all()
        if before and now and before != now and filled:
            yield Problem(name, "retyped", 0.0, f"{name} is stored as {now}, and used to be {before}")


def problems_of(history: History, load: Load, judgement: Judgement, alpha: float) -> list[Problem]:
    stale = list(itertools.islice(_repeats(history, load), 1)) or list(_out_of_step(history, load))
    failing = np.flatnonzero(judgement.p_values <= alpha).tolist()
    failing.sort(key=lambda at: (list(MEASURES).index(history.keys[at].measure), judgement.p_values[at]))
    unusual = [
        Problem(history.keys[at].column, history.keys[at].measure, float(judgement.p_values[at]), "", at)
        for at in failing
    ]
    swaps = dict(_swaps(history, load, judgement, [each for each in (*unusual, *stale) if each.column], alpha))
    swapped = {name for pair in swaps for name in pair}
    problems = [*(each for each in stale if each.column not in swapped), *swaps.values()]
    explained = swapped | {each.column for each in stale}
    measures: set[str] = {"seen"} if stale else set()
    for at in failing:
        key = history.keys[at]
        if key.column in explained or _follows(key, measures, bool(explained - {None})):
            continue
        least = min(judgement.p_values[each] for each in failing if history.keys[each].column == key.column)
        p_value = float(least if key.column else judgement.p_values[at])
        kind = _KINDS.get(key.measure, key.measure)
        problems.append(Problem(key.column or None, kind, p_value, sentence(history, at, judgement, load), at))
        explained |= {key.column} - {""}
        measures.add(key.measure)
    if "duplicates" in measures and load.weights.min() > 1:  # which explains their number
        problems = [each for each in problems if each.kind != "row count"]
    return problems


def _follows(key: Key, reported: set[str], column_failed: bool) -> bool:
    """Whether a failing statistic is only to be expected, given what is reported already."""
    if key.measure in ("formula", "relation", "findings", "calendar"):
        return column_failed
    if key.measure in ("span", "hour"):
        return bool(reported & {"rows", "seen"})
    return key.measure in ("seen", "old labels") and "seen" in reported


def _repeats(history: History, load: Load) -> Iterator[Problem]:
    """A load with the very cells of an earlier one, in a feed that has never sent one twice."""
    dated = any(each.kind == "date" for each in history.profiles)
    if len(history.names) == 1 and not dated:
        return  # a table of reference may well be the same each time
    everything = [at for at, name in enumerate(history.columns) if name in load.sums and name not in history.batch]
    steady = [at for at in everything if history.profiles[at].role == "steady"]
    # Chance gives a few rows of a few labels the same cells twice, but not many different rows.
    varied = any(len(np.unique(load.cells.hashes(history.profiles[at].name))) >= 10 for at in steady)
    for columns, words in ((everything, ""), (steady * varied, ", apart from its dates and counters")):
        past = history.sums[:, columns]
        same = np.flatnonzero(np.all(past == [load.sums[history.profiles[at].name] for at in columns], axis=1))
        if columns and len(same) and len(np.unique(past, axis=0)) >= 0.9 * len(past) and (len(past) > 1 or not words):
            yield Problem(None, "stale", 0.0, f"the load is the same as {history.names[same[-1]]}{words}")


def _out_of_step(history: History, load: Load) -> Iterator[Problem]:
    moving = [each for each in history.profiles if each.role in ("clock", "moving")]
    for profile in sorted(moving, key=lambda each: each.role):
        # The other dates are judged by their distance from the clock.
        if profile.role == "moving" and profile.kind == "date" and history.clock:
            continue
        if problem := _step_problem(history, profile, history.median(load, profile.name)):
            yield problem
            if profile.role == "clock":
                return


def _step_problem(history: History, profile: Profile, now: float) -> Problem | None:
    name, track = profile.name, history.track(profile.name)
    track = track[~np.isnan(track)]
    if np.isnan(now) or not len(track):
        return None
    last, pace, dated = track[-1], history.pace(name), profile.kind == "date"
    spell = moment if dated else (lambda value: f"{value:.12g}" if abs(value) < 1e12 else figure(value))
    spell = clock_time if profile.column.time_of_day else spell
    evidence = f"it is around {spell(now)}, and was around {spell(last)} in the last load"
    # Several loads a day share their date.
    pauses = len(track) > 1 and np.mean(np.diff(track) <= 0) > 0.1
    if now < last or (now == last and not pauses):
        return Problem(name, "stale", 0.0, f"{name} has not moved on: {evidence}")
    reach = max(_MOST_DAYS_AHEAD, 2 * np.ptp(track), 4 * pace) if dated else _MOST_STEPS_AHEAD * pace
    if now - last > reach:
        size = f" by {duration(np.round(now - last))}" if dated else ""
        return Problem(name, "jump", 0.0, f"{name} has jumped ahead{size}: {evidence}. If that is right, fit again")
    return None


def _swaps(
    history: History, load: Load, judgement: Judgement, suspects: list[Problem], alpha: float
) -> Iterator[tuple[tuple[str, str], Problem]]:
    """Pairs of columns, at least one of which fails, that pass once they are given each other's cells."""
    worst = {str(each.column): each for each in sorted(suspects, key=lambda each: -each.p_value)}
    names = sorted(worst, key=lambda name: worst[name].p_value)[:_MOST_SWAPS_TRIED]
    odd = sorted({history.keys[at].column for at in np.flatnonzero(judgement.p_values < 1)} - {"", *worst})
    odd += [history.clock] if history.clock in load.sums and history.clock not in (*odd, *worst) else []
    # Where only their relations fail, those must come right. Otherwise a third column's fault may spoil them.
    plain = {each.column for each in suspects if each.kind not in ("relation", "findings")}
    taken: set[str] = set()
    for pair in (*itertools.combinations(names, 2), *itertools.product(names[:2], odd[-_MOST_SWAPS_TRIED:])):
        if not taken & set(pair) and _pass_when_swapped(history, load, pair, alpha, not plain & set(pair)):
            taken |= set(pair)
            a, b = sorted(pair, key=list(history.columns).index)
            shown = worst[pair[0]].statistic
            if (location := Key("location", pair[0])) in history.keys:
                shown = history.keys.index(location)
            yield pair, Problem(a, "swapped", worst[pair[0]].p_value, f"{a} and {b} look swapped", shown)


def _pass_when_swapped(history: History, load: Load, pair: tuple[str, str], alpha: float, relations: bool) -> bool:
    exchange = dict(zip(pair, reversed(pair), strict=True))
    swapped = replace(
        load, table=load.table.rename_columns([exchange.get(name, name) for name in load.table.schema.names])
    )
    # The two columns alone are quick to measure, and rule out nearly every pair.
    alone = replace(swapped, sums={name: each for name, each in load.sums.items() if name in (*pair, history.clock)})
    for trial in (alone, swapped) if relations else (alone,):
        found = {key: each for key, each in history.measure(trial).items() if key.column in pair}
        found = {key: each for key, each in found.items() if trial is swapped or key.measure != "relation"}
        if np.any(history.judge(trial, found).p_values <= alpha):
            return False
    return not any(each.column in pair for each in _out_of_step(history, swapped))
