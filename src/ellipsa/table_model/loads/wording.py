"""A statistic that is out of line, in plain words."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.display import percent
from ellipsa.table_model.loads.history import History, Judgement
from ellipsa.table_model.loads.measures import MEASURES, SLIGHT, Key
from ellipsa.table_model.loads.memory import shape_hashes
from ellipsa.table_model.loads.profile import Profile, measured
from ellipsa.table_model.loads.sample import Load, quantiles
from ellipsa.tables.arrow import to_arrow
from ellipsa.tables.columns.dates import to_datetime
from ellipsa.tables.columns.times import TimeSpelling

# The load in which every cell is so, and the one in which some are.
_SHARES = {
    "duplicates": ("", "{share} of the rows appear more than once"),
    "seen": ("every row was in an earlier load", "{share} of the rows were in an earlier load"),
    "findings": ("", "{name} contradicts the rest of its row in about {share} of the rows"),
    "formula": ("{formula} no longer holds", "{formula} fails in {share} of the rows"),
    "gaps": ("{name} is empty", "{name} is empty in {share} of the rows"),
    "strays": (
        "{name} no longer holds {kinds} of the usual form{such}",
        "{share} of {name} cannot be read as {kinds}{such}",
    ),
    "calendar": ("", "{name} contradicts {clock} in {share} of the rows"),
    "zeros": ("{name} is always 0", "{name} is 0 in {share} of the rows"),
    "nonzeros": ("{name} is never 0", "{name} is other than 0 in {share} of the rows"),
    "negatives": ("{name} is always negative", "{name} is negative in {share} of the rows"),
    "new labels": ("every label in {name} is new{such}", "{name} has a new label in {share} of the rows{such}"),
    "new shapes": ("{name} is written in a new way{such}", "{share} of {name} is written in a new way{such}"),
    "old labels": ("every {name} was in an earlier load", "{share} of {name} was in an earlier load"),
    "commonest": ("{name} is always {common}", "{name} is {common} in {share} of the rows"),
    "far": ("", "{share} of {name} is far from the rest{such}"),
    "habits": ("", "{name} has one of its usual values in {share} of the rows"),
    "whole": ("{name} has lost its {fraction}", "{share} of {name} has no {fraction}"),
    "hour": ("", "{name} is from {hours} in {share} of the rows"),
    "label": ("{name} is always {label}", "{name} is {label} in {share} of the rows"),
}


class _Usual(NamedTuple):
    """What a statistic is compared with."""

    values: Floats
    when: str

    def spelt(self, spell: Callable[[float], str]) -> str:
        low, high = map(spell, np.quantile(self.values, [0.05, 0.95]))
        return f"usually {low if low == high else f'{low} to {high}'} {self.when}".strip()


def natural(history: History, key: Key, values: Any) -> Any:
    """A statistic in its own units: a share, a count, a typical value."""
    if MEASURES[key.measure].share:
        return np.sin(np.clip(values, 0, np.pi / 2)) ** 2
    if key.measure == "location":
        return history.columns[key.column].value(values)
    return np.exp(values) - SLIGHT * (key.measure == "spread")


def sentence(history: History, at: int, judgement: Judgement, load: Load) -> str:
    key = history.keys[at]
    name, profile = key.column, history.columns.get(key.column)
    now, expected = (natural(history, key, each[at]) for each in (judgement.values, judgement.expected))
    alike, when = history.alike(at, load)
    past = _Usual(natural(history, key, alike), when)
    if np.quantile(past.values, 0.05) < now < np.quantile(past.values, 0.95):  # so it is off its trend
        past = _Usual(np.array([expected]), "by now")
    if key.measure == "rows":
        scaled = past.spelt(lambda n: f"{float(f'{n * history.n_days(load):.2g}'):,.0f}")
        return f"{load.n_rows:,} row{'s' * (load.n_rows > 1)}, {scaled}"
    if key.measure == "duplicates" and (copies := int(load.weights.min())) > 1:
        return f"every row appears {'twice' if copies == 2 else f'{copies} times'}"
    if key.measure == "label" and now == 0:
        usually = past._replace(when=f"of the rows {when}").spelt(_percent)
        return f"{name} is never {_quoted(key.label)}, which is {usually}"
    if key.measure == "habits":
        location = history.keys.index(Key("location", name))
        if judgement.p_values[location] < 1:  # too little to fail by itself, but it says more
            return sentence(history, location, judgement, load)
    if key.measure == "negatives":  # the statistic leaves out those near zero
        values = load.cells.numbers(name)
        now = load.weights[values < 0].sum() / load.weights[np.abs(values) > 0].sum()
    if key.measure in _SHARES:
        total, partial = _SHARES[key.measure]
        words = {"name": name, "share": _percent(now), "clock": history.clock, "label": _quoted(key.label)}
        words["hours"] = words["formula"] = key.label
        words |= _examples(history, key, profile, load) if profile else {}
        return total.format(**words) if now == 1 and total else f"{partial.format(**words)}, {past.spelt(_percent)}"
    assert profile is not None
    if key.measure == "location":
        return _moved(history, profile, now, expected, past, load)
    if key.measure == "relation":
        return f"{name} no longer goes with {' and '.join(history.relations.partners(name))} as it did"
    if key.measure == "spread":
        return f"{name} varies far {'more' if now > expected else 'less'} than usual"
    if key.measure == "length":
        return f"{name} is typically {figure(now)} characters long, {past.spelt(figure)}"
    return f"{name} covers {duration(now)}, {past.spelt(duration)}"


def _moved(history: History, profile: Profile, now: float, expected: float, past: _Usual, load: Load) -> str:
    name = profile.name
    if profile.kind == "date" and profile.role == "moving":
        lags = (f"{duration(abs(lag))} {'after' if lag >= 0 else 'before'}" for lag in (now, expected))
        return f"{name} is typically {next(lags)} {history.clock}, and usually {next(lags)} it"
    if profile.kind == "date":
        return f"{name} is typically {moment(np.floor(now))}, {past.spelt(lambda day: moment(np.floor(day)))}"
    # Scores are blunted far out, so the mean of the values themselves gives the truer ratio there.
    if not profile.logged and abs(profile.scores(np.array(now))) > 3:
        now = float(quantiles(measured(profile, load.cells, None), load.weights, 0.5)[0])
    if profile.column.time_of_day:
        way = "later" if now > expected else "earlier"
        return f"{name} is {way} than usual: typically {clock_time(now)}, {past.spelt(clock_time)}"
    evidence = f"typically {figure(now)}, {past.spelt(figure)}"
    ratio = float(now / expected) if np.all(past.values * now > 0) and expected * now > 0 else 1.0
    if max(ratio, 1 / ratio) < 1.5:
        return f"{name} is {'higher' if now > expected else 'lower'} than usual: {evidence}"
    factor = max(ratio, 1 / ratio)
    power = 10.0 ** round(float(np.log10(factor)))
    factor = power if 0.75 < factor / power < 1.33 else float(f"{factor:.2g}")
    size = f"{figure(factor)} times" if ratio > 1 else f"1/{figure(factor)} of"
    return f"{name} is about {size} its usual size: {evidence}"


def _examples(history: History, key: Key, profile: Profile, load: Load) -> dict[str, Any]:
    """Cells that show the fault. Those that identify people are not shown."""
    name, cells, memory = profile.name, load.cells, history.memory
    odd = ~cells.gaps(name)
    if key.measure == "strays":
        odd &= np.isnan(cells.numbers(name))
    elif key.measure == "new labels":
        odd &= ~np.isin(cells.hashes(name), memory.labels.get(name, []))
    elif key.measure == "new shapes":
        odd &= ~np.isin(np.asarray(shape_hashes(cells, name)), memory.shapes.get(name, []))
    elif key.measure == "far":
        odd &= profile.far(profile.scores(measured(profile, cells, history.clock)), load.weights)
    texts, owners = np.unique(cells.written(name).filter(to_arrow(odd)).to_pylist(), return_inverse=True)
    common = texts[np.argsort(-np.bincount(owners, load.weights[odd]), kind="stable")[:2]].tolist()
    shown = (
        []
        if profile.personal
        else [
            each if profile.kind != "text" and key.measure in ("far", "commonest") else _quoted(each) for each in common
        ]
    )
    return {
        "kinds": "times of day" if profile.column.time_of_day else f"{profile.kind}s",
        "such": f" (such as {' and '.join(shown)})" if shown else "",
        "common": shown[0] if shown else "one value",
        "fraction": "times of day" if profile.kind == "date" else "decimals",
    }


def _quoted(text: str) -> str:
    return f'"{text if len(text) <= 40 else text[:37] + "..."}"'


def _percent(share: float) -> str:
    return percent(round(float(share), 2 if 0.02 < share < 0.99 else 3))


def figure(value: float) -> str:
    return f"{value:z,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:z.3g}"


def duration(days: float) -> str:
    unit, size = next(
        each
        for each in (("day", 1), ("hour", 24), ("minute", 1440), ("second", 86_400))
        if abs(days) * each[1] >= 2 or each[1] > 1440 or days % 1 == 0
    )
    return f"{days * size:z,.0f} {unit}{'s' * (round(days * size) != 1)}"


def clock_time(seconds: float) -> str:
    return str(TimeSpelling("00:00").spell(np.array([seconds]))[0].as_py())


def moment(days: float) -> str:
    return to_datetime(days).isoformat(" ", "minutes").removesuffix(" 00:00")
