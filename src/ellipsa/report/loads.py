"""A load's statistics, each drawn against its history."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ellipsa.analyses.checking import Check, LoadEvidence
from ellipsa.arrays import Floats
from ellipsa.report.summary import Chart, Section
from ellipsa.table_model.loads.measures import MEASURES, Key
from ellipsa.table_model.loads.wording import clock_time, natural
from ellipsa.tables.schema import Column

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CHARTS = 12
_HEIGHT = 2.4


def against_history(result: Check) -> list[Section]:
    """A chart for each problem that has a history. For a load with none, its size and its oddest statistics."""
    if (evidence := result.evidence) is None:
        return []
    history, charts = evidence.history, []
    rows = history.keys.index(Key("rows"))
    for problem in result.found:
        name = problem.column or history.clock
        if problem.statistic is not None:
            charts.append(Chart(problem.detail, partial(_statistic, evidence, problem.statistic, True), height=_HEIGHT))
        elif problem.kind in ("stale", "jump") and name is not None:
            charts.append(Chart(problem.detail, partial(_progress, evidence, name), height=_HEIGHT))
    if result.passed:
        closest = [
            at for at in np.argsort(evidence.judgement.p_values)[:2].tolist() if evidence.judgement.p_values[at] < 1
        ]
        for at in dict.fromkeys([rows, *closest]):
            caption = "The size of the load." if at == rows else "A little unusual, but not enough to fail."
            charts.append(Chart(caption, partial(_statistic, evidence, at, False), height=_HEIGHT))
    explanation = "Each blue dot is a past load, from the earliest. The diamond is this one."
    return [Section("Against past loads", explanation, charts=charts[:_MOST_CHARTS], page_only=True)] * bool(charts)


def _statistic(evidence: LoadEvidence, at: int, failed: bool, ax: "Axes") -> None:
    history = evidence.history
    key, measure = history.keys[at], MEASURES[history.keys[at].measure]
    values = natural(history, key, np.append(history.values[:, at], evidence.judgement.values[at]))
    title = "rows a day" if key.measure == "rows" and history.whole else measure.title
    title = f"{key.column}: " * bool(key.column) + f"{key.label} " * bool(key.label) + title
    profile = history.columns.get(key.column)
    dated = key.measure == "location" and profile is not None and profile.kind == "date" and profile.role == "steady"
    _draw(ax, evidence, values, Column("", "date" if dated else "number"), title, failed)
    if measure.share:
        from matplotlib.ticker import PercentFormatter

        ax.yaxis.set_major_formatter(PercentFormatter(1))
    elif key.measure == "location" and profile is not None and profile.column.time_of_day:
        ax.yaxis.set_major_formatter(lambda seconds, _: clock_time(seconds))
    elif not dated and np.nanmin(values) > 0 and np.nanmax(values) > 30 * np.nanmin(values):
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter("{x:,.10g}")


def _progress(evidence: LoadEvidence, name: str, ax: "Axes") -> None:
    history = evidence.history
    values = np.append(history.track(name), history.median(evidence.load, name))
    _draw(ax, evidence, values, Column("", "date" if history.columns[name].kind == "date" else "number"), name, True)


def _draw(ax: "Axes", evidence: LoadEvidence, values: Floats, axis: Column, title: str, failed: bool) -> None:
    from ellipsa.plot import canvas

    names = evidence.history.names
    canvas.panel(ax).plot(values[:-1], "o-", color=canvas.BLUE, markersize=4, linewidth=1)
    ax.plot(len(names), values[-1], "D", color=canvas.RED if failed else canvas.INK, markersize=8)
    ticks = list(range(0, max(1, len(names) - len(names) // 6), max(1, -(-len(names) // 5))))
    labels = [*(canvas.shortened(names[at], 24) for at in ticks), "this load"]
    ax.set_xticks([*ticks, len(names)], labels, **canvas.as_written())
    ax.set_title(canvas.shortened(title, 90), loc="left", **canvas.as_written())
    ax.margins(y=0.12)
    canvas.name_axis(ax.yaxis, axis)
