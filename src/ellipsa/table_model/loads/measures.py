"""The statistics of one load, each on a scale on which normal loads differ by about the same amount."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ellipsa.arrays import Floats
from ellipsa.table_model.loads.calendar import agreeing
from ellipsa.table_model.loads.memory import Memory, shape_hashes
from ellipsa.table_model.loads.profile import Profile, indicators, measured
from ellipsa.table_model.loads.relations import Relations
from ellipsa.table_model.loads.sample import Load, quantiles
from ellipsa.table_model.rules.cells import among
from ellipsa.table_model.rules.conditions import Condition
from ellipsa.tables.arrow import to_numpy

_HOUR = 1 / 24
_ALL = np.pi / 2


class Measure(NamedTuple):
    title: str
    floor: float
    """Normal loads are taken to vary by at least this, however alike the past ones were. A change must be about five
    times as large to be a fault: from none to 2% of the cells for 0.03, or from half to three quarters for 0.06."""
    share: bool = True
    """A share p is kept as arcsin(sqrt(p)), whose sampling variance does not depend on p."""
    side: int = 0
    """1 if only a rise is a fault, and -1 if only a fall is."""
    weight: float = 1.0
    """Its part in the chance of a false alarm. Every feed can lose rows, and few lose only their minus signs."""
    restless: bool = True
    """Whether the weather or a large customer moves it, as they do a typical value but not unreadable cells."""
    extreme: float = np.nan
    """The end of its scale that common faults drive it to, as an empty column does."""


# In the order in which they explain a fault: a column's first that fails is the one reported.
MEASURES = {
    "rows": Measure("rows", 0.06, share=False, weight=30, restless=False),
    "duplicates": Measure("rows that have a copy", 0.04, side=1, weight=5, extreme=_ALL),
    "seen": Measure("rows seen in an earlier load", 0.03, side=1, weight=5, restless=False),
    "strays": Measure("unreadable cells", 0.03, side=1, restless=False, extreme=_ALL),
    "gaps": Measure("empty cells", 0.03, side=1, weight=2, extreme=_ALL),
    "calendar": Measure("cells that contradict the date", 0.06, side=1),
    "zeros": Measure("zeros", 0.04, side=1, extreme=_ALL),
    "negatives": Measure("negative values", 0.04),
    "nonzeros": Measure("values other than zero", 0.15, side=1, weight=0.5),
    "new labels": Measure("new labels", 0.04, side=1, weight=2, extreme=_ALL),
    "new shapes": Measure("cells written in a new way", 0.04, side=1, extreme=_ALL),
    "old labels": Measure("labels seen in an earlier load", 0.1, side=1),
    "commonest": Measure("cells with the commonest value", 0.06, side=1),
    "far": Measure("values far from the rest", 0.03, side=1, weight=2, restless=False),
    "location": Measure("typical value", 0.06, share=False, weight=10),
    "whole": Measure("whole numbers", 0.06),
    "habits": Measure("cells with one of the usual values", 0.08, side=-1, weight=5),
    "spread": Measure("spread", 0.1, share=False),
    "length": Measure("length", 0.03, share=False, side=-1),
    "label": Measure("share", 0.06, weight=0.5, extreme=0),
    "span": Measure("time covered", 0.08, share=False),
    "hour": Measure("share", 0.06, side=1),
    "relation": Measure("misfit to the other columns", 0.12, share=False, side=1, weight=2),
    "formula": Measure("fails", 0.01, side=1, weight=5, restless=False),
    "findings": Measure("likely errors", 0.05, side=1),
}
# In standard deviations of the column. Spreads and misfits are logged after adding this, since zero is a usual one.
SLIGHT = 0.05
# A column with more labels than this is expected to bring new ones, until a history shows that it does not.
_FEW_LABELS = 50


class Key(NamedTuple):
    measure: str
    column: str = ""
    label: str = ""


class Estimate(NamedTuple):
    value: float
    variance: float
    """From sampling alone, were the rows independent."""


Estimates = Iterator[tuple[Key, Estimate | None]]


def measure(
    load: Load, profiles: Sequence[Profile], memory: Memory, relations: Relations, allowed: dict[str, list[str]]
) -> dict[Key, Estimate]:
    """`allowed` lists labels that are not to count as new."""
    clock = next((each.name for each in profiles if each.role == "clock" and each.name in load.sums), None)
    weights = load.weights
    found: dict[Key, Estimate | None] = {Key("rows"): Estimate(np.log(load.n_rows), 1 / load.n_rows)}
    found[Key("duplicates")] = _share(weights > 1, weights)
    if memory.sketches:
        found[Key("seen")] = _share(memory.seen(load), weights)
    for each in profiles:
        if each.name in load.sums:
            found.update(_of_column(each, load, memory, clock, allowed.get(each.name, [])))
    for name, sizes in relations.misfits(profiles, load):
        found[Key("relation", name)] = _log_mean(sizes + SLIGHT, weights)
    return {key: estimate for key, estimate in found.items() if estimate is not None}


def broken_formulas(load: Load, formulas: Sequence[Condition]) -> dict[Key, Estimate]:
    """For each, the share that break it of the rows that can be tested."""
    found = {}
    for formula in (each for each in formulas if load.sums.keys() >= set(each.names)):
        kept, broken = formula.verdicts(load.cells)
        if share := _share(broken, load.weights * (kept | broken)):
            found[Key("formula", formula.names[0], formula.text)] = share
    return found


def _of_column(profile: Profile, load: Load, memory: Memory, clock: str | None, allowed: list[str]) -> Estimates:
    name, cells, weights = profile.name, load.cells, load.weights
    gaps = cells.gaps(name)
    yield Key("gaps", name), _share(gaps, weights)
    filled = weights * ~gaps
    if profile.kind != "text":
        yield Key("strays", name), _share(np.isnan(cells.numbers(name)), filled)
    if profile.role == "calendar" and clock:
        days = cells.numbers(clock)
        agrees = agreeing(cells, name, profile.part, days) | among(cells.text(name), profile.labels)
        yield Key("calendar", name), _share(~agrees, filled * ~np.isnan(days))
    if profile.role in ("calendar", "free") or not filled.any():
        return
    unlisted = ~among(cells.text(name), allowed) if allowed else True
    if (shapes := shape_hashes(cells, name)) is not None:
        if name in memory.shapes:
            yield Key("new shapes", name), _share(~np.isin(shapes, memory.shapes[name]) & unlisted, filled)
        elif not memory.sketches:
            yield Key("new shapes", name), _good_turing(shapes, filled)
    if profile.kind != "text":
        yield from _of_numbers(profile, load, clock)
        return
    hashes = cells.hashes(name)
    if name in memory.labels:
        old = np.isin(hashes, memory.labels[name])
        yield Key("new labels", name), _share(~old & unlisted, filled)
        if len(memory.labels[name]) > _FEW_LABELS:
            yield Key("old labels", name), _share(old, filled)
    elif len(np.unique(hashes)) <= _FEW_LABELS:
        yield Key("new labels", name), _good_turing(hashes, filled)
    yield Key("commonest", name), _commonest(hashes, filled)
    if len(memory.labels.get(name, np.unique(hashes))) > _FEW_LABELS:
        yield Key("length", name), _log_mean(to_numpy(pc.utf8_length(cells.text(name)), 1), filled)
    for label, found in zip(profile.labels, indicators(profile, cells), strict=True):
        yield Key("label", name, label), _share(found, filled)


def _of_numbers(profile: Profile, load: Load, clock: str | None) -> Estimates:
    name, values = profile.name, load.cells.numbers(profile.name)
    weights = load.weights * ~np.isnan(values)
    if not weights.any():
        return
    yield Key("commonest", name), _commonest(values, weights)
    nonzero = weights * (values != 0)
    yield Key("whole", name), _share(values % 1 == 0, nonzero)
    if profile.role == "clock":
        first, last = quantiles(values, weights, 0.02, 0.98)
        timed = np.any(values % 1 > 0)
        # Dates without times cover their last day too. The minutes that a job takes to stamp its rows do not matter.
        yield Key("span", name), Estimate(np.log(last - first + (_HOUR if timed else 1)), 1 / weights.sum())
        for hour in range(0, 24, 6) if timed and last - first > 3 * _HOUR else ():
            yield (
                Key("hour", name, f"{hour:02}:00 to {hour + 6:02}:00"),
                _share(values % 1 * 24 // 6 == hour // 6, weights),
            )
        return
    if profile.kind == "number":
        if not profile.size:
            return  # something rare has not happened yet, and may
        yield Key("zeros", name), _share(values == 0, weights)
        yield Key("nonzeros", name), _share(values != 0, weights)
        # A value with the wrong sign is as large as ever, whereas a cold day only dips below zero.
        yield Key("negatives", name), _share(values < -profile.size / 2, nonzero)
        if profile.habits:
            yield Key("habits", name), _share(np.isin(values, profile.habits), nonzero)
    scores = profile.scores(measured(profile, load.cells, clock))
    if (location := _mean(scores, weights, least=1.0)) is None:
        return
    if profile.continuous:
        yield Key("far", name), _share(profile.far(scores, weights), weights)
    if (profile.kind, profile.role) == ("number", "moving"):
        return
    yield Key("location", name), location
    if profile.continuous:
        yield Key("spread", name), _log_mean(np.abs(scores - location.value) + SLIGHT, weights, least=1.0)


def as_share(share: float, n: float) -> Estimate:
    return Estimate(float(np.arcsin(np.sqrt(np.clip(share, 0, 1)))), 0.25 / n)


def _share(flags: Any, weights: Floats) -> Estimate | None:
    mean = _mean(np.asarray(flags, np.float64), weights)
    return mean and as_share(mean.value, float(weights @ ~np.isnan(flags)))


def _mean(values: Floats, weights: Floats, least: float = 0.0) -> Estimate | None:
    """`least` is a variance that counts for two rows, since a few rows say little of their own spread."""
    known = ~np.isnan(values) & (weights > 0)
    if not known.any():
        return None
    values, weights, n = values[known], weights[known], weights[known].sum()
    mean = float(weights @ values / n)
    return Estimate(mean, float((weights @ (values - mean) ** 2 + 2 * least) / (n + 1) / n))


def _log_mean(values: Floats, weights: Floats, least: float = 0.5) -> Estimate | None:
    if (mean := _mean(values, weights)) is None:
        return None
    n = weights @ ~np.isnan(values)
    return Estimate(float(np.log(mean.value)), float(mean.variance / mean.value**2 + 2 * least / n**2))


def _totals(values: Any, weights: Floats) -> Any:
    return np.bincount(np.unique(values[weights > 0], return_inverse=True)[1], weights[weights > 0])


def _commonest(values: Any, weights: Floats) -> Estimate | None:
    """Of the other rows, so that it is zero where nothing repeats, however few they are."""
    n = weights.sum()
    return as_share((_totals(values, weights).max() - 1) / (n - 1), n - 1) if n > 1 else None


def _good_turing(hashes: Any, weights: Floats) -> Estimate:
    """With no earlier load, the share that would be new in the next is that of the values seen once."""
    return as_share(np.sum(_totals(hashes, weights) == 1) / weights.sum(), weights.sum())
