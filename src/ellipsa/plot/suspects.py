"""A suspect cell among its peers. The cell as written is red, and its suggestion green."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import FuncFormatter, MaxNLocator, MultipleLocator, NullLocator

from ellipsa.arrays import Floats
from ellipsa.plot import canvas
from ellipsa.tables.schema import Column

GREEN = "#1f8a63"
# The ring is the larger, so that it still shows where the two values are close.
_MARKS: tuple[dict[str, Any], ...] = (
    {"label": "as written", "color": canvas.RED, "markerfacecolor": "none", "markersize": 8, "markeredgewidth": 1.6},
    {"label": "suggested", "color": GREEN, "markersize": 5},
)
_BINS = 30
_SECONDS = (60, 300, 900, 3600, 3 * 3600, 6 * 3600)
# With values this many times their median, a plain axis would show the rest as one spot.
_LONG_TAIL = 30


def bars(counts: Mapping[str, int], named: Sequence[str], ax: Axes) -> None:
    """`named` is the text as written, and then any suggestion."""
    colours = dict(zip(named[::-1], (canvas.RED, GREEN)[: len(named)][::-1], strict=True))
    drawn = canvas.panel(ax).barh(
        range(len(counts)), list(counts.values()), 0.65, color=[colours.get(text, canvas.GREY) for text in counts]
    )
    ax.bar_label(drawn, [f"{n:,} row{'s' * (n != 1)}" for n in counts.values()], padding=3)
    # Long names are cut at the end, which must not hide where the two differ.
    alike = len(os.path.commonprefix(list(named))) if len(named) > 1 else 0  # noqa: RUF071
    names = ["…" + text[alike - 8 :] if text in named and alike > 16 else text for text in counts]
    canvas.name_ticks(ax.yaxis, [name if name == name.strip() else f'"{name}"' for name in names])
    for label, text in zip(ax.get_yticklabels(), counts, strict=True):
        label.set_color(colours.get(text, canvas.INK))
    ax.set(
        xticks=[],
        xlim=(0, 1.45 * max(1, *counts.values())),
        ylim=((len(counts) + 5) / 2 - 0.5, (len(counts) - 5) / 2 - 0.5),
    )
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.tick_params(length=0)


def strips(groups: Mapping[str, Floats], value: float, column: Column, ax: Axes) -> None:
    """The values of `column` under the label as written and under the suggested one, and the suspect row's `value`."""
    rng = np.random.default_rng(0)
    for place, (values, style) in enumerate(zip(groups.values(), _MARKS, strict=False)):
        canvas.panel(ax).scatter(values, place + rng.uniform(-0.25, 0.25, len(values)), 7, canvas.GREY, alpha=0.5, lw=0)
        ax.plot(value, place, "o", **style)
    canvas.name_ticks(ax.yaxis, groups)
    _dress(ax.xaxis, column, np.concatenate([*groups.values(), [value]]))


def points(x: Floats, y: Floats, marks: Floats, across: Column, up: Column, ax: Axes, joined: bool = False) -> None:
    """`marks` is (k, 3): each suspect cell as written, as suggested, and its x."""
    if joined:
        canvas.panel(ax).plot(x, y, ".-", color=canvas.GREY, linewidth=1, markersize=4)
    else:
        canvas.panel(ax).scatter(x, y, 7, canvas.GREY, alpha=0.45, lw=0)
    ax.vlines(marks[:, 2], marks[:, 0], marks[:, 1], canvas.RED, linestyle=":", linewidth=1)
    for heights, style in zip(marks.T, _MARKS, strict=False):
        if not np.isnan(heights).all():
            ax.plot(marks[:, 2], heights, "o", **style)
    ax.margins(0.06, 0.1)
    _dress(ax.yaxis, up, np.append(y, marks[:, :2]))
    # A proportion stays a straight line only if both axes are bent.
    _dress(ax.xaxis, across, np.append(x, marks[:, 2]), _LONG_TAIL if joined or ax.get_yscale() == "linear" else 3)
    _legend(ax)


def histogram(values: Floats, marked: Floats, column: Column, ax: Axes) -> None:
    """`marked` is (k, 2): each suspect cell as written and as suggested."""
    spanned = np.append(values, marked[~np.isnan(marked)])
    _dress(canvas.panel(ax).xaxis, column, spanned)
    scale = ax.xaxis.get_transform()
    edges = scale.inverted().transform(np.histogram_bin_edges(scale.transform(spanned), _BINS))
    heights = np.histogram(np.clip(values, edges[0], edges[-1]), edges)[0]
    ax.stairs(heights, edges, fill=True, color=canvas.GREY, alpha=0.6)
    for places, style in zip(marked.T, _MARKS, strict=True):
        if not np.isnan(places).all():
            ax.plot(places, np.full(len(places), 0.06 * max(1, heights.max())), "o", **style)
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)
    _legend(ax)


def _dress(axis: Axis, column: Column, values: Floats, long_tail: float = _LONG_TAIL) -> None:
    """Name the axis, and suit its scale and its few ticks to the values."""
    across = isinstance(axis, XAxis)
    canvas.name_axis(axis, column)
    axis.label.set_text(canvas.shortened(column.name, 44 if across else 24))
    sizes = np.abs(values[np.abs(values) > 0])
    if column.time_of_day:
        span = np.nanmax(values) - np.nanmin(values)
        axis.set_major_locator(MultipleLocator(next((step for step in _SECONDS if span < 5 * step), span)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value // 3600 % 24:02.0f}:{value // 60 % 60:02.0f}"))
    if column.kind != "number" or column.time_of_day or not len(sizes):
        return
    set_scale = axis.axes.set_xscale if across else axis.axes.set_yscale
    if sizes.max() <= long_tail * np.median(sizes):
        axis.set_major_locator(MaxNLocator(4, integer=not np.any(sizes % 1)))
    else:
        if np.nanmin(values) > 0:
            set_scale("log")
        else:
            set_scale("symlog", linthresh=10 ** np.floor(np.log10(np.median(sizes))))
        axis.axes.locator_params("x" if across else "y", numticks=5)
        axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: _tick(value)))


def _tick(value: float) -> str:
    """Years take no comma."""
    if abs(value) >= 1e7:
        return f"{value / 1e6:,.10g}M" if abs(value) < 1e12 else f"{value:.6g}"
    return f"{value:z,.10g}" if abs(value) >= 1e4 else f"{value:z.8g}"


def _legend(ax: Axes) -> None:
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderpad=0, handletextpad=0.1)
