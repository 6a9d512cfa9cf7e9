"""The sections of a page that are pictures. Nothing is sampled, imported or drawn unless a page is written."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ellipsa import plot
from ellipsa.arrays import Floats
from ellipsa.report.summary import Chart, Section
from ellipsa.report.wording import percent
from ellipsa.tables.memory import ArrayRows
from ellipsa.tables.rows import Rows
from ellipsa.tables.schema import Column

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ellipsa.analyses.verdict import PValueCounts
    from ellipsa.models.whitening import Whitening
    from ellipsa.table_model.model import TableModel

_SAMPLED_ROWS = 3000
_MOST_PANELS = 12


def p_values(counts: "PValueCounts", alpha: float) -> Section:
    caption = (
        "In a table of ordinary rows the line stays near the grey band. Where it rises above, more rows are strange "
        "than chance explains. Rows to the left of the dashed line are flagged."
    )
    return _pictures(
        "Strange rows, against chance", Chart(caption, lambda ax: plot.calibration(counts, alpha=alpha, ax=ax))
    )


def intervals(title: str, column: Column, estimates: Callable[[], Floats], level: float) -> Section:
    """`estimates` gives (n, 3): encoded values with the ends of their intervals."""

    def draw(ax: "Axes") -> None:
        from ellipsa.plot import canvas

        given = estimates()
        value, lower, upper = given[np.argsort(given[:, 0])].T
        places = np.arange(len(value))
        canvas.panel(ax).vlines(places, lower, upper, color=canvas.BLUE, alpha=0.35, linewidth=3)
        ax.plot(places, value, "o", color=canvas.BLUE, markersize=3.5)
        ax.set(xticks=[], xlabel="the rows listed, from the lowest estimate to the highest")
        canvas.name_axis(ax.yaxis, column)

    caption = f"Each dot is an estimate, and its bar holds the true value {percent(level)} of the time."
    return _pictures(title, Chart(caption, draw, height=3))


def dependence(pairs: Any) -> Section:
    caption = "A line joins two columns that are linked. The thicker it is, the stronger the link."
    return _pictures("The links", Chart(caption, lambda ax: plot.graph(pairs, ax=ax), height=4.5))


def whitened(fitted: "Whitening", rows: Rows) -> Section:
    caption = "Two of the columns. A row keeps its colour, and the ellipses that hold 50% and 95% become circles."
    chart = Chart(caption, lambda *axes: plot.whitening(fitted, _sampled(rows), ax=axes), n_panels=2, width=7.5)
    return _pictures("Before and after", *[chart] * (len(fitted.names) > 1))


def distributions(title: str, caption: str, tables: Mapping[str, "Rows | TableModel"], names: Sequence[str]) -> Section:
    """A panel for each of the first columns, with the tables, or rows drawn from the models, on top of each other."""
    samples = cache(lambda: {label: _sampled(table) for label, table in tables.items()})

    def draw(name: str, ax: "Axes") -> None:
        holders = {label: rows for label, rows in samples().items() if name in rows.schema.names}
        kinds = [rows.schema.columns[rows.schema.position(name)].kind for rows in holders.values()]
        alike = {label: rows for (label, rows), kind in zip(holders.items(), kinds, strict=True) if kind == kinds[0]}
        plot.histograms(alike, name, ax=ax)
        ax.set_ylabel("")
        if len(tables) == 1 or name != names[0]:
            _drop_legend(ax)

    caption += f" These are the first {_MOST_PANELS} of {len(names):,} columns." * (len(names) > _MOST_PANELS)
    panels = [Chart("", partial(draw, name), height=2.3, width=3.1) for name in names[:_MOST_PANELS]]
    return Section(title, caption, charts=panels, page_only=True)


def model_beside_table(model: "TableModel", rows: Rows | None, names: Sequence[str]) -> Section:
    tables: dict[str, Rows | TableModel] = {"model": model} if rows is None else {"table": rows, "model": model}
    caption = "The share of rows at each value, among rows drawn from the model" + " and the table's own" * bool(rows)
    return distributions("What the model draws", f"{caption}.", tables, names)


def _pictures(title: str, *charts: Chart) -> Section:
    return Section(title, charts=charts, page_only=True)


def _drop_legend(ax: "Axes") -> None:
    if legend := ax.get_legend():
        legend.remove()


def _sampled(source: "Rows | TableModel") -> ArrayRows:
    """Rows held in memory, so that a long file is read once however many panels show it."""
    rng = np.random.default_rng(0)
    if isinstance(source, Rows):
        return ArrayRows(source.sample(_SAMPLED_ROWS, rng).values, source.schema)
    from ellipsa.table_model.filling.samples import sample_values

    return ArrayRows(sample_values(source.filler, _SAMPLED_ROWS, rng), source.schema)
