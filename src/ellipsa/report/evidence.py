"""One small chart for each pattern of errors, which sets its likeliest cell among the rows that speak against it."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ellipsa.analyses.patterns import Pattern
from ellipsa.arrays import Floats
from ellipsa.report.peers import Peers, Question, find_peers, shapes
from ellipsa.report.summary import Chart
from ellipsa.report.wording import shown
from ellipsa.tables.arrow import text_array
from ellipsa.tables.rows import Rows
from ellipsa.tables.schema import Column

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WIDTH, _HEIGHT, _BARS_HEIGHT = 3.9, 2.1, 1.3
_MOST_BARS = 5


class _Plan(NamedTuple):
    caption: str
    question: Question
    draw: Callable[[Peers, "Axes"], None]

    @property
    def height(self) -> float:
        return _BARS_HEIGHT if self.draw is _bars else _HEIGHT


def evidence_charts(rows: Rows, patterns: Sequence[Pattern]) -> list[list[Chart]]:
    """For each pattern, its chart or none. The table is not read until the first is drawn."""
    plans = {at: plan for at, pattern in enumerate(patterns) if (plan := _plan(rows, pattern))}
    peers = cache(lambda: dict(zip(plans, find_peers(rows, [plan.question for plan in plans.values()]), strict=True)))

    def draw(at: int, ax: "Axes") -> None:
        plans[at].draw(peers()[at], ax)

    return [
        [Chart(plans[at].caption, partial(draw, at), height=plans[at].height, width=_WIDTH)] if at in plans else []
        for at in range(len(patterns))
    ]


def _plan(rows: Rows, pattern: Pattern) -> _Plan | None:
    name, schema, line = pattern.column, rows.schema, pattern.examples[0]
    if name is None or line["evidence"] == "duplicate" or line["value"] is None:
        return None
    cells = dict(zip((reading.name for reading in rows.layout.readings), line["cells"], strict=True))
    measured = {column.name: at for at, column in enumerate(schema.columns) if column.kind in ("number", "date")}
    given = [each for each in line["given"] or () if cells.get(each) and each != name]
    partners = [measured[each] for each in given if each in measured and not np.isnan(line["values"][measured[each]])]
    keys = [each for each in given if line["evidence"] == "key" or each not in measured]
    same, row = tuple((each, cells[each]) for each in keys), f"row {line['row'] + 1}"
    among = " where " + " and ".join(f"{each} is {shown(text, 40)}" for each, text in same) if same else ""
    texts = tuple(filter(None, (line["value"], line["suggestion"])))

    if name not in measured:
        if line["evidence"] == "shape":
            named = tuple(shapes(text_array(texts)).to_pylist())
            caption = f"How {name} is written. 9 stands for a digit, and A for letters."
            return _Plan(caption, Question(counted=name, by_shape=True, named=named), _bars)
        if partners and line["evidence"] != "key" and name in schema.names and line["suggestion"]:
            at = schema.position(name)
            caption = f"The rows with each of the two values. The ring is {row}."
            draw = partial(_strips, schema.columns[at], schema.columns[partners[0]], texts, line["values"][partners[0]])
            return _Plan(caption, Question(numbers=(partners[0], at)), draw)
        return _Plan(
            f"How often these values of {name} occur{among}.", Question(same, counted=name, named=texts), _bars
        )

    at = measured[name]
    column, marked = schema.columns[at], _marked(line, at)
    if np.isnan(marked).all():
        return None
    if line["evidence"] == "series" and partners:
        time = partners[0]
        same = tuple((each, cells[each]) for each in given if each not in measured or measured[each] != time)
        among = " where " + " and ".join(f"{each} is {shown(text, 40)}" for each, text in same) if same else ""
        draw = partial(_series, column, schema.columns[time], marked)
        return _Plan(f"The series around {row}{among}.", Question(same, (at, time), line["values"][time]), draw)
    if partners and line["evidence"] != "key":
        numbers = [at, *partners]
        listed = np.array([[*_marked(each, at), *each["values"][partners]] for each in pattern.examples])
        draw = partial(_scatter, [schema.columns[each] for each in numbers], listed, line["evidence"] == "formula")
        return _Plan("The rows listed, among a sample of the others.", Question(numbers=tuple(numbers)), draw)
    question = Question(same, (at,), counted=name if same else None, named=texts)
    return _Plan(
        f"{row.capitalize()} among the rows{among or ' of the table'}.", question, partial(_spread, column, marked)
    )


def _marked(line: dict[str, Any], position: int) -> Floats:
    """The cell as written and as suggested, either of which may be NaN."""
    return np.array([line["values"][position], line["suggested_number"]], np.float64)


def _bars(peers: Peers, ax: "Axes") -> None:
    from ellipsa.plot import suspects

    named = peers.question.named
    commonest = [text for text, _ in peers.counts.most_common(_MOST_BARS) if text not in named]
    texts = sorted({*named, *commonest[: _MOST_BARS - len(named)]}, key=lambda text: (-peers.counts[text], text))
    suspects.bars({text: peers.counts[text] for text in texts}, named, ax)


def _strips(labels: Column, column: Column, named: Sequence[str], value: float, peers: Peers, ax: "Axes") -> None:
    from ellipsa.plot import suspects

    codes = {str(level): code for code, level in enumerate(labels.levels)}
    suspects.strips(
        {text: peers.values[peers.values[:, 1] == codes.get(text, -1), 0] for text in named}, value, column, ax
    )


def _series(column: Column, time: Column, marked: Floats, peers: Peers, ax: "Axes") -> None:
    from ellipsa.plot import suspects

    values, times = peers.values[np.argsort(peers.values[:, 1], kind="stable")].T
    suspects.points(times, values, np.array([[*marked, peers.question.near]]), time, column, ax, joined=True)


def _scatter(columns: Sequence[Column], listed: Floats, formula: bool, peers: Peers, ax: "Axes") -> None:
    """Against whichever of the other columns, or for a formula of their sums and products, follows it most closely."""
    from ellipsa.plot import suspects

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


def _spread(column: Column, marked: Floats, peers: Peers, ax: "Axes") -> None:
    from ellipsa.plot import suspects

    if peers.question.counted and len(peers.counts) <= _MOST_BARS:
        _bars(peers, ax)
    else:
        suspects.histogram(peers.values[:, 0], marked, column, ax)
