"""Axes, colours and text. Every word that a user wrote reaches a figure through this file."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import matplotlib
from matplotlib import dates, font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from ellipsa.display import printable
from ellipsa.errors import EllipsaError
from ellipsa.tables.schema import Column

INK, GREY, WASH = "#1c2530", "#8793a1", "#eef2f6"
BLUE, RED, AMBER = "#2a6f97", "#c0432a", "#d9930d"
_COLOURS = (BLUE, "#e07b1a", "#2a9d7c", "#a45aa8", "#8c6239", "#5fb4e5", "#d1608f", "#9a9a22", "#4b4fa6", GREY)
_KOREAN_FONTS = (
    "Noto Sans CJK KR",
    "Noto Sans KR",
    "Apple SD Gothic Neo",
    "AppleGothic",
    "Malgun Gothic",
    "NanumGothic",
)
# Matplotlib drops a label that starts with an underscore, so ours start with a space of no width.
_OURS = "\u200b"
_LONGEST_NAME = 40
_MOST_IN_LEGEND = 14


def panels(ax: Any, count: int) -> list[Axes]:
    """The caller's axes, or those of a new figure. Only the latter needs pyplot and a backend."""
    if ax is None:
        from matplotlib import pyplot

        size = (5 * count, 4.4) if count > 1 else None
        return list(pyplot.subplots(1, count, figsize=size, layout="constrained", squeeze=False)[1][0])
    given = list(ax) if isinstance(ax, Iterable) else [ax]
    if len(given) != count or not all(isinstance(each, Axes) for each in given):
        raise EllipsaError(f"ax is {ax!r}; give {count} Matplotlib axes, as from plt.subplots(1, {count}).")
    return given


def panel(ax: Axes | None) -> Axes:
    ax = panels(ax, 1)[0]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colour(position: int) -> str:
    return _COLOURS[position % len(_COLOURS)]


def shortened(name: object, most: int = _LONGEST_NAME) -> str:
    text = printable(str(name))
    return text if len(text) <= most else text[: most - 1] + "…"


def as_written() -> dict[str, Any]:
    """Text properties under which $ is a dollar sign and Korean has a font."""
    return {"parse_math": False, "usetex": False, "fontfamily": [*matplotlib.rcParams["font.family"], *_korean_font()]}


@cache
def _korean_font() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in _KOREAN_FONTS if name in installed][:1]


def name_axis(axis: Axis, column: Column) -> None:
    """Title an axis that holds a column's encoded values, and show dates and categories as such."""
    axis.set_label_text(shortened(column.name), **as_written())
    if column.kind == "date":
        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif column.kind == "category":
        name_ticks(axis, column.levels)


def name_ticks(axis: Axis, names: Iterable[object], **style: Any) -> None:
    """A name at each of 0, 1, 2 and so on."""
    labels = [shortened(name, 24) for name in names]
    axis.set_ticks(range(len(labels)), labels, **as_written(), **style)


def slant(names: Iterable[object], side: str = "right") -> dict[str, Any]:
    """Text properties that keep names along the x axis from running into each other."""
    lengths = [len(str(name)) + 2 for name in names]
    crowded = max(lengths, default=0) * len(lengths) > 56
    return {"rotation": 35 if len(lengths) <= 20 else 70, "ha": side, "rotation_mode": "anchor"} if crowded else {}


def entry(name: object) -> str:
    """The `label=` of an artist that `legend` is to list."""
    return _OURS + shortened(name, 60)


def legend(ax: Axes, **placing: Any) -> None:
    """List everything on the axes that has a label, earlier calls and the user's own artists included."""
    handles, labels = ax.get_legend_handles_labels()
    by_label = dict(zip(labels, handles, strict=True))
    labels = list(by_label)[:_MOST_IN_LEGEND]
    if not labels:
        return
    style: dict[str, Any] = {"loc": "best", "fontsize": "small", "framealpha": 0.8, "edgecolor": "none"} | placing
    if len(by_label) > len(labels):
        style |= {"title": f"first {len(labels)} of {len(by_label)}", "title_fontsize": "small"}
    for text in ax.legend([by_label[label] for label in labels], labels, **style).get_texts():
        if text.get_text().startswith(_OURS):
            text.set(text=text.get_text().removeprefix(_OURS), **as_written())


def share(level: float) -> str:
    return f"{100 * level:.4g}%"


def say_only(ax: Axes, sentence: str) -> Axes:
    """For a figure with nothing to show."""
    ax.set_axis_off()
    ax.text(0.5, 0.5, sentence, ha="center", va="center", color=GREY, transform=ax.transAxes)
    return ax
