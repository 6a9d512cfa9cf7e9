"""One small chart for each pattern of errors, which sets its likeliest cell among the rows that speak against it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from ellipsa.analyses.patterns import Pattern
from ellipsa.arrays import Floats
from ellipsa.plot import suspects
from ellipsa.report.peers import Peers, Question, find_peers, shapes
from ellipsa.report.summary import Chart
from ellipsa.report.wording import shown
from ellipsa.tables.arrow import text_array
from ellipsa.tables.rows import Rows
from ellipsa.tables.schema import Column

_WIDTH, _HEIGHT, _BARS_HEIGHT = 3.9, 2.1, 1.3
_MOST_BARS = 5
# With fewer rows than this, the suspect's own included, a key shows nothing, and a wider one is drawn.
_FEWEST_PEERS = 4
# Two values that are nearer than this share of the column's range would be one spot on a histogram.
_ONE_SPOT = 0.02

Same = tuple[tuple[str, str], ...]


class _Plan(NamedTuple):
    question: Question
    chart: Callable[[Peers], Chart]


def evidence_charts(rows: Rows, patterns: Sequence[Pattern]) -> list[list[Chart]]:
    """For each pattern, its chart or none. This reads the table once."""
    plans = [list(_plans(rows, pattern)) for pattern in patterns]
    questions = [plan.question for own in plans for plan in own]
    answers = iter(find_peers(rows, questions) if questions else ())
    answered = [[(plan, next(answers)) for plan in own] for own in plans]
    return [[plan.chart(peers) for plan, peers in own if peers.n_rows >= _FEWEST_PEERS][:1] for own in answered]


def _plans(rows: Rows, pattern: Pattern) -> Iterator[_Plan]:
    """The charts that could be drawn, the most telling first."""
    name, schema, line = pattern.column, rows.schema, pattern.examples[0]
    if name is None or line["evidence"] == "duplicate" or line["value"] is None:
        return
    cells = dict(zip((reading.name for reading in rows.layout.readings), line["cells"], strict=True))
    measured = {column.name: at for at, column in enumerate(schema.columns) if column.kind in ("number", "date")}
    given = [each for each in line["given"] or () if cells.get(each) and each != name]
    by_key = line["evidence"] in ("key", "conflict")
    partners = [measured[each] for each in given if each in measured and not by_key]
    partners = [at for at in partners if not np.isnan(line["values"][at])]
    keys = tuple((each, cells[each]) for each in given if by_key or each not in measured)
    groups: list[Same] = list(dict.fromkeys([keys, *((key,) for key in keys), ()]))
    texts, row = tuple(filter(None, (line["value"], line["suggestion"]))), line["row"] + 1

    if name in measured and not np.isnan(line["values"][measured[name]]):
        yield from _plans_for_number(rows, pattern, partners, groups, texts)
    elif line["evidence"] == "shape" or (name in measured and not keys):
        caption = f"How {name} is written. 9 stands for a digit, and A for letters."
        named = tuple(dict.fromkeys(shapes(text_array(texts)).to_pylist()))
        yield _Plan(Question(counted=name, by_shape=True, named=named), partial(_bars, caption=caption))
    elif partners and name in schema.names and name not in measured and line["suggestion"]:
        at, partner = schema.position(name), partners[0]
        draw = partial(_strips, schema.columns[at], schema.columns[partner], texts, line["values"][partner])
        caption = f"The rows with each of the two values. The ring is row {row}."
        yield _Plan(Question(numbers=(partner, at)), partial(_chart, caption, draw))
    else:
        yield from (_Plan(Question(same, counted=name, named=texts), _bars) for same in groups)


def _plans_for_number(
    rows: Rows, pattern: Pattern, partners: list[int], groups: list[Same], texts: tuple[str, ...]
) -> Iterator[_Plan]:
    line, columns = pattern.examples[0], rows.schema.columns
    at = rows.schema.position(line["column"])
    marked, row = np.array([_marked(each, at) for each in pattern.examples]), line["row"] + 1
    if partners and line["evidence"] == "series":
        time = partners[0]
        caption = f"The series around row {row}{_where(groups[0])}."
        draw = partial(_series, columns[at], columns[time], marked[0])
        yield _Plan(Question(groups[0], (at, time), line["values"][time]), partial(_chart, caption, draw))
    elif partners:
        listed = np.column_stack([marked, [each["values"][partners] for each in pattern.examples]])
        draw = partial(_scatter, [columns[each] for each in (at, *partners)], listed, line["evidence"] == "formula")
        caption = "The rows listed, among a sample of the others."
        yield _Plan(Question(numbers=(at, *partners)), partial(_chart, caption, draw))
    for same in groups:
        yield _Plan(
            Question(same, (at,), counted=line["column"], named=texts), partial(_spread, columns[at], marked, row)
        )


def _marked(line: dict[str, Any], position: int) -> Floats:
    """The cell as written and as suggested, either of which may be NaN."""
    return np.array([line["values"][position], line["suggested_number"]], np.float64)


def _where(same: Same) -> str:
    return " where " * bool(same) + " and ".join(f"{name} is {shown(text, 40)}" for name, text in same)


def _chart(caption: str, draw: Callable[[Peers, Axes], None], peers: Peers) -> Chart:
    return Chart(caption, partial(draw, peers), height=_HEIGHT, width=_WIDTH)


def _bars(peers: Peers, caption: str = "") -> Chart:
    question, counts = peers.question, peers.counts
    others = [text for text, _ in counts.most_common(_MOST_BARS) if text not in question.named]
    texts = sorted(
        {*question.named, *others[: _MOST_BARS - len(question.named)]}, key=lambda text: (-counts[text], text)
    )
    draw = partial(suspects.bars, {text: counts[text] for text in texts}, question.named)
    caption = caption or f"How often these values of {question.counted} occur{_where(question.same)}."
    return Chart(caption, draw, height=_BARS_HEIGHT, width=_WIDTH)


def _spread(column: Column, marked: Floats, row: int, peers: Peers) -> Chart:
    values, same = peers.values[:, 0], peers.question.same
    lowest, highest = np.quantile(values, [0.01, 0.99])
    if len(peers.counts) <= _MOST_BARS or abs(marked[0, 0] - marked[0, 1]) < _ONE_SPOT * (highest - lowest):
        return _bars(peers)
    caption = f"Row {row} among the rows{_where(same)}." if same else "The cells listed, among the rest of the column."
    draw = partial(suspects.histogram, values, marked[:1] if same else marked, column)
    return Chart(caption, draw, height=_HEIGHT, width=_WIDTH)


def _strips(labels: Column, column: Column, named: Sequence[str], value: float, peers: Peers, ax: Axes) -> None:
    codes = {str(level): code for code, level in enumerate(labels.levels)}
    suspects.strips(
        {text: peers.values[peers.values[:, 1] == codes.get(text, -1), 0] for text in named}, value, column, ax
    )


def _series(column: Column, time: Column, marked: Floats, peers: Peers, ax: Axes) -> None:
    values, times = peers.values[np.argsort(peers.values[:, 1], kind="stable")].T
    suspects.points(times, values, np.array([[*marked, peers.question.near]]), time, column, ax, joined=True)


def _scatter(columns: Sequence[Column], listed: Floats, formula: bool, peers: Peers, ax: Axes) -> None:
    """Against whichever of the other columns, or for a formula of their sums and products, follows it most closely."""
    values, partners = peers.values[:, 0], np.vstack([peers.values[:, 1:], listed[:, 2:]]).T
    choices = list(zip(columns[1:], partners, strict=True))
    if formula and len(partners) > 1:
        (a, b, *_), names = partners, [column.name for column in columns[1:]]
        with np.errstate(all="ignore"):
            made = {
                " + ".join(names): partners.sum(axis=0),
                " \u2212 ".join(names): a - partners[1:].sum(axis=0),
                " \u00d7 ".join(names): partners.prod(axis=0),
                f"{names[0]} / {names[1]}": a / b,
            }
        choices += [(Column(name), np.where(np.isfinite(each), each, np.nan)) for name, each in made.items()]
    column, best = max(choices, key=lambda choice: _closeness(choice[1][: len(values)], values))
    marks = np.column_stack([listed[:, :2], best[len(values) :]])
    suspects.points(best[: len(values)], values, marks, column, columns[0], ax)


def _closeness(x: Floats, y: Floats) -> float:
    """The size of the rank correlation, or 0 where there is none."""
    a, b = (np.sort(each).searchsorted(each) for each in (x[~np.isnan(x)], y[~np.isnan(x)]))
    return abs(np.corrcoef(a, b)[0, 1]) if a.any() and b.any() else 0.0
