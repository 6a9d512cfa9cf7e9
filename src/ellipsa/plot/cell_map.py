"""The strangest rows of a screened table, with the cell most to blame in each."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from ellipsa.arrays import Integers, TableLike
from ellipsa.errors import EllipsaError, require_count
from ellipsa.plot import canvas
from ellipsa.plot.inputs import result_columns, thinned
from ellipsa.tables.arrow import to_arrow, to_numpy
from ellipsa.tables.coding import describe_value
from ellipsa.tables.opening import open_rows
from ellipsa.tables.schema import Column
from ellipsa.tables.weights_and_targets import as_array

_FIELDS = ("score", "p_value", "flagged", "column", "value", "expected")
_MARKS = {
    "higher than expected": (canvas.RED, "^"),
    "lower than expected": (canvas.BLUE, "v"),
    "unexpected label or text": (canvas.AMBER, "D"),
}
_MOST_COLUMNS, _MOST_COLUMNS_WITH_CELLS = 30, 9
_LONGEST_CELL = 12
_SMALLEST_P_VALUE = 1e-12


def cells(
    screened: TableLike,
    table: TableLike | None = None,
    *,
    row_labels: Sequence[Any] | None = None,
    most: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Map the frame from `ellipsa.screen`: a line per flagged row, strangest first, with the cell most to blame marked.

    Args:
        table: The table that was screened. With it the map shows the rows' cells, and otherwise only the marks.
        row_labels: A name for each line of `screened`. By default rows are numbered from 0.
        most: The most rows to draw. Allow about five to an inch of height.
    """
    require_count("most", most)
    result = result_columns(screened, _FIELDS, "el.screen")
    if row_labels is not None and len(row_labels) != len(result):
        raise EllipsaError(f"row_labels has {len(row_labels)} entries for {len(result)} rows. Give one for each row.")
    flagged = np.flatnonzero(to_numpy(result["flagged"]))
    if not len(flagged):
        return canvas.say_only(canvas.panel(ax), "No row is flagged.")
    worst = flagged[np.lexsort((-to_numpy(result["score"])[flagged], to_numpy(result["p_value"])[flagged]))[:most]]
    lines = result.take(to_arrow(worst)).to_pylist()
    blamed = Counter(line["column"] for line in lines)
    texts = {} if table is None else _cell_texts(table, worst, len(result))
    names = _columns_to_show(blamed, list(texts))

    ax = canvas.panel(ax)
    with_cells = table is not None and len(names) <= _MOST_COLUMNS_WITH_CELLS
    _draw_marks(ax, lines, names, with_cells)
    for x, name in enumerate(names if with_cells else ()):
        for y, text in enumerate(texts.get(name, ())):
            ink = "white" if lines[y]["column"] == name else canvas.INK
            ax.text(x, y, text, ha="center", va="center", fontsize="small", color=ink, **canvas.as_written())

    _draw_grid(ax, names, (worst if row_labels is None else as_array(row_labels)[worst]).tolist())
    p_values = [line["p_value"] for line in lines]
    margin = ax.secondary_yaxis("right", ylabel="p-value", frame_on=False)
    margin.set_yticks(
        range(len(lines)), [f"{p:.1g}" if p >= _SMALLEST_P_VALUE else f"<{_SMALLEST_P_VALUE:g}" for p in p_values]
    )
    margin.tick_params(length=0, labelsize="small")
    ax.set_ylabel(
        "row" if len(worst) == len(flagged) else f"the {len(worst)} strangest of {len(flagged):,} flagged rows"
    )
    canvas.legend(ax, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3)
    return ax


def _cell_texts(table: TableLike, worst: Integers, n_rows: int) -> dict[str, list[str]]:
    """By column, the cells of these rows."""
    wanted = np.zeros(n_rows)
    wanted[worst] = 1
    if (length := open_rows(table, mixed=True, keep_strays=True).n_rows) != n_rows:
        raise EllipsaError(f"The table has {length} rows and the result {n_rows}. Give the table that was screened.")
    rows = open_rows(table, mixed=True, keep_strays=True, weights=wanted)
    block, ranks = thinned(rows, len(worst)), worst.argsort().argsort()
    strays = {(row, column): text for row, column, text in zip(*block.strays or (), strict=True)}
    return {
        column.name: [
            canvas.shortened(strays.get((row, at)) or _cell_text(column, block.values[row, at]), _LONGEST_CELL)
            for row in ranks.tolist()
        ]
        for at, column in enumerate(rows.schema.columns)
    }


def _cell_text(column: Column, value: float) -> str:
    """A long number is rounded, since cutting it short would change its size."""
    text = describe_value(column, value)
    return f"{value:.5g}" if column.kind == "number" and len(text) > _LONGEST_CELL else text


def _columns_to_show(blamed: Counter[str], in_table: list[str]) -> list[str]:
    """Those most often blamed, then others while there is room, all in the table's order."""
    ranked = [name for name, _ in blamed.most_common(_MOST_COLUMNS)]
    others = [name for name in in_table if name not in blamed][: max(0, _MOST_COLUMNS_WITH_CELLS - len(ranked))]
    kept = ranked + others
    return [name for name in dict.fromkeys(in_table + kept) if name in kept]


def _fault(line: dict[str, Any]) -> str:
    high, low, other = _MARKS
    value, expected = np.array([line["value"], line["expected"]], float)
    return high if value > expected else low if value < expected else other


def _draw_marks(ax: Axes, lines: list[dict[str, Any]], names: list[str], with_cells: bool) -> None:
    shades = np.full((len(lines), len(names), 4), to_rgba(canvas.WASH))
    for fault, (colour, marker) in _MARKS.items():
        own = [(y, line["column"]) for y, line in enumerate(lines) if _fault(line) == fault and line["column"] in names]
        if not own:
            continue
        ys, xs = [y for y, _ in own], [names.index(name) for _, name in own]
        shades[ys, xs] = to_rgba(colour)
        ax.plot([], [], "s" if with_cells else marker, color=colour, markersize=8, label=canvas.entry(fault))
        if not with_cells:
            ax.scatter(xs, ys, 24, "white", marker=marker, linewidths=0)
    edges = np.arange(len(names) + 1) - 0.5, np.arange(len(lines) + 1) - 0.5
    ax.pcolormesh(*edges, shades, edgecolors="white", linewidth=1, zorder=0)


def _draw_grid(ax: Axes, names: list[str], labels: list[Any]) -> None:
    ax.xaxis.tick_top()
    canvas.name_ticks(ax.xaxis, names, **canvas.slant(names, "left"))
    canvas.name_ticks(ax.yaxis, labels)
    ax.tick_params(length=0, labelsize="small")
    ax.set(xlim=(-0.5, len(names) - 0.5), ylim=(len(labels) - 0.5, -0.5), frame_on=False)
