"""Tables and results as the few thousand values that a figure can show."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ellipsa.arrays import Booleans, ColumnKey, Floats, TableLike
from ellipsa.errors import EllipsaError
from ellipsa.tables.frames import frame_cells
from ellipsa.tables.request import is_key
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import Column, Schema, listing

MOST_DOTS = 3000
MOST_COUNTED = 100_000


def thinned(rows: Rows, most: int = MOST_DOTS) -> Block:
    """The same random rows each time, so that a figure can be drawn again."""
    return rows.sample(most, np.random.default_rng(0))


def dots(ax: Axes, points: Floats, colour: str | None, among: int | None = None, **style: Any) -> None:
    """Scatter (n, 2) points, smaller and fainter the more there are. `among` counts those of every group."""
    crowd = np.log10(max(among or len(points), 1))
    size, alpha = np.interp(crowd, (1, 3.5), (26, 5)), np.interp(crowd, (1.5, 3.5), (0.85, 0.35))
    ax.scatter(points[:, 0], points[:, 1], size, alpha=float(alpha), color=colour, linewidths=0, **style)


def chosen(schema: Schema, columns: ColumnKey | Sequence[ColumnKey] | None, count: int) -> list[int]:
    """The positions of the `count` columns to draw: those asked for, or the first that are not categories."""
    wanted = "one column" if count == 1 else "two columns"
    numeric = [position for position, column in enumerate(schema.columns) if column.kind != "category"]
    if columns is None:
        if len(numeric) < count:
            raise EllipsaError(f"This figure needs {wanted} of numbers, and the columns are {listing(schema.names)}.")
        return numeric[:count]
    positions = [schema.position(key) for key in ([columns] if is_key(columns) else columns)]  # type: ignore[arg-type, union-attr]
    if len(positions) != count or len(set(positions) & set(numeric)) != count:
        choices = listing([schema.names[position] for position in numeric])
        raise EllipsaError(f"Cannot draw {columns!r}; choose {wanted} of numbers from {choices}.")
    return positions


def by_label(target: Column, codes: Floats) -> dict[Any, Booleans]:
    """The rows that hold each label, in sorted order. Those with none are under None."""
    groups: dict[Any, Booleans] = {}
    for code in np.unique(codes[~np.isnan(codes)]).tolist():
        label = target.levels[int(code)] if target.levels else int(code) if code.is_integer() else code
        groups[label] = codes == code
    return groups | ({None: np.isnan(codes)} if np.isnan(codes).any() else {})


def padded_range(values: Floats, margin: float = 0.06) -> tuple[float, float]:
    seen = values[np.isfinite(values)]
    if not len(seen):
        raise EllipsaError("A column to be drawn has no values. Choose another column, or give rows that have it.")
    low, high = float(seen.min()), float(seen.max())
    room = margin * (high - low or abs(high) or 1)
    return low - room, high + room


def result_columns(frame: TableLike, names: Sequence[str], source: str) -> Any:
    """Some columns of a frame that `source` returned, as a `pyarrow.Table`."""
    table = frame_cells(frame)[0] if hasattr(type(frame), "columns") or isinstance(frame, dict) else None
    if table is None or not set(names) <= set(table.column_names):
        raise EllipsaError(f"Give the frame that {source} returns, with its columns {', '.join(names)}.")
    return table.select(list(names))


def require_kind(model: object, kind: type, source: str) -> None:
    if not isinstance(model, kind):
        raise EllipsaError(f"Cannot draw a {type(model).__name__} here; give a {kind.__name__}, as from {source}.")
