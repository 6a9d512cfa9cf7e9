"""What a classifier or a regression predicts across the range of its rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from ellipsa.arrays import ColumnKey, Floats, TableLike
from ellipsa.errors import EllipsaError, require_share
from ellipsa.models.classifier import Classifier
from ellipsa.models.regression.base import Prediction, Regression
from ellipsa.plot import canvas
from ellipsa.plot.inputs import by_label, chosen, dots, padded_range, require_kind, thinned
from ellipsa.tables.coding import encode_value
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block
from ellipsa.tables.schema import Schema

_GRID_SIDE, _CURVE_STEPS = 160, 300
_DEEPEST_TINT = 0.32


def classes(
    model: Classifier,
    X: TableLike,
    y: Any = None,
    *,
    columns: Sequence[ColumnKey] | None = None,
    given: Mapping[ColumnKey, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Tint two columns' plane by the most probable class, paler where the classifier is less sure, under the rows.

    Args:
        y: The rows' classes, or the name of their column.
        columns: The two to draw. By default, the first two of numbers.
        given: Values at which to hold other columns. The rest are unknown, and so marginalised.
    """
    require_kind(model, Classifier, "el.fit.classifier")
    pair = chosen(model.schema, columns, 2)
    rows = open_rows(X, like=model.schema, mixed=True, target=y, target_kind="auto")
    block, ax = thinned(rows), canvas.panel(ax)
    points, labels = block.values[:, pair], list(model.target.levels)
    ranges = [padded_range(values) for values in points.T]
    grid = np.meshgrid(*(np.linspace(*ends, _GRID_SIDE) for ends in ranges))
    nodes = _rows_with(model.schema, given, dict(zip(pair, map(np.ravel, grid), strict=True)))
    _draw_regions(ax, grid, model.block_probabilities(nodes).reshape(_GRID_SIDE, _GRID_SIDE, -1))

    if block.target is None or rows.target is None:
        dots(ax, points, canvas.INK)
    else:
        for label, own in by_label(rows.target, block.target).items():
            dots(ax, points[own], canvas.colour(labels.index(label)) if label in labels else canvas.INK, len(points))
    for position, label in enumerate(labels):
        ax.plot([], [], "o", color=canvas.colour(position), label=canvas.entry(label))
    for axis, position in zip((ax.xaxis, ax.yaxis), pair, strict=True):
        canvas.name_axis(axis, model.schema.columns[position])
    ax.set(xlim=ranges[0], ylim=ranges[1])
    canvas.legend(ax)
    return ax


def regression(
    model: Regression,
    X: TableLike,
    y: Any = None,
    *,
    column: ColumnKey | None = None,
    given: Mapping[ColumnKey, Any] | None = None,
    level: float = 0.95,
    span: tuple[Any, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a regression along one column, with a wide band for a new observation and a narrow one for the mean.

    Args:
        y: The rows' targets, or the name of their column.
        column: The predictor to draw. By default, the first of numbers.
        given: Values at which to hold other predictors. The rest are unknown, which widens both bands.
        span: Where the curve starts and ends. By default it covers the rows.
    """
    require_kind(model, Regression, "el.fit.linear")
    require_share("level", level)
    (position,) = chosen(model.schema, column, 1)
    described = model.schema.columns[position]
    block = thinned(open_rows(X, like=model.schema, mixed=True, target=y, target_kind=model.target))
    if span is not None and np.shape(span) != (2,):
        raise EllipsaError(f"span is {span!r}; give (start, end).")
    ends = padded_range(block.values[:, position], 0.02) if span is None else [encode_value(described, x) for x in span]
    steps = np.linspace(ends[0], ends[1], _CURVE_STEPS)
    curve = Prediction(*model.predict_block(_rows_with(model.schema, given, {position: steps}), level))

    ax = canvas.panel(ax)
    for lower, upper, alpha, meaning in (
        (curve.lower, curve.upper, 0.15, "a new observation"),
        (curve.mean_lower, curve.mean_upper, 0.35, "the mean"),
    ):
        if np.isfinite(lower).any():
            entry = canvas.entry(f"{canvas.share(level)} for {meaning}")
            ax.fill_between(steps, lower, upper, color=canvas.BLUE, alpha=alpha, linewidth=0, label=entry)
    ax.plot(steps, curve.mean, color=canvas.BLUE, linewidth=2)
    if block.target is not None:
        dots(ax, np.column_stack([block.values[:, position], block.target]), canvas.INK)
        _keep_rows_in_view(ax, block.target)
    ax.set_xlim(ends[0], ends[1])
    canvas.name_axis(ax.xaxis, described)
    canvas.name_axis(ax.yaxis, model.target)
    canvas.legend(ax)
    return ax


def _rows_with(schema: Schema, given: Mapping[ColumnKey, Any] | None, varied: Mapping[int, Floats]) -> Block:
    """Rows that hold the varied and the given cells, and no others."""
    values = np.full((len(next(iter(varied.values()))), len(schema.columns)), np.nan)
    for key, value in (given or {}).items():
        position = schema.position(key)
        if position in varied:
            raise EllipsaError(f"Column {schema.names[position]} is both drawn and given. Leave it out of given.")
        values[:, position] = encode_value(schema.columns[position], value)
    for position, steps in varied.items():
        values[:, position] = steps
    return Block(values, complete=not np.isnan(values).any())


def _draw_regions(ax: Axes, grid: Sequence[Floats], probabilities: Floats) -> None:
    """`probabilities` is (side, side, K)."""
    winners = probabilities.argmax(axis=2)
    tints = to_rgba_array([canvas.colour(position) for position in range(probabilities.shape[2])])[winners]
    ranked = np.sort(np.pad(probabilities, ((0, 0), (0, 0), (1, 0))), axis=2)
    tints[..., 3] = _DEEPEST_TINT * (ranked[..., -1] - ranked[..., -2])
    extent = grid[0].min(), grid[0].max(), grid[1].min(), grid[1].max()
    ax.imshow(tints, extent=extent, origin="lower", aspect="auto", interpolation="bilinear")
    # Between two regions there is one border to draw, so the last class needs none of its own.
    for position in np.unique(winners)[:-1]:
        lead = probabilities[..., position] - np.delete(probabilities, position, axis=2).max(axis=2)
        ax.contour(*grid, lead, levels=[0], colors=canvas.GREY, linewidths=0.8)


def _keep_rows_in_view(ax: Axes, targets: Floats) -> None:
    """A polynomial's bands can grow until the rows are a flat line."""
    if np.isnan(targets).all():
        return
    low, high = padded_range(targets, 1)
    bottom, top = ax.get_ylim()
    ax.set_ylim(max(bottom, low), min(top, high))
