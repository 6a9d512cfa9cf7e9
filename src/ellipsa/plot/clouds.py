"""Rows as points in a plane, under the ellipses of Gaussians."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ellipsa.arrays import ColumnKey, Floats, TableLike
from ellipsa.distributions.gaussian_mixture import GaussianMixture
from ellipsa.distributions.multivariate_normal import MultivariateNormal
from ellipsa.errors import EllipsaError
from ellipsa.fit.covariance.gaussians import gaussian
from ellipsa.models.whitening import Whitening
from ellipsa.plot import canvas
from ellipsa.plot.inputs import MOST_COUNTED, by_label, chosen, dots, require_kind, thinned
from ellipsa.plot.one_column import curve_points, draw_histogram
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Rows
from ellipsa.tables.schema import Column, Schema
from ellipsa.tables.weights_and_targets import as_array

_TURN = np.linspace(0, 2 * np.pi, 121)
_CIRCLE = np.stack([np.cos(_TURN), np.sin(_TURN)])
_DASHES = ("-", "--", ":", "-.")
_LIKE_SPREADS = 2.5
_FEWEST_FOR_ELLIPSE = 3


def ellipses(
    source: MultivariateNormal | TableLike,
    X: TableLike | None = None,
    *,
    columns: Sequence[ColumnKey] | None = None,
    levels: float | Sequence[float] = (0.5, 0.95),
    principal_axes: bool = True,
    groups: Any = None,
    flagged: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw two columns of a Gaussian as probability ellipses with their principal axes, over its rows.

    Args:
        source: A Gaussian. Or a table, to draw its rows and the Gaussian fitted to those that are not flagged.
        X: Rows to draw under a Gaussian.
        columns: The two to draw. By default, the first two of numbers.
        levels: The share of the probability within each ellipse.
        groups: A label per row, or a column's name. Each group gets a colour and, for a table, its own ellipses.
        flagged: True or False per row, as from `ellipsa.screen`. These rows are ringed.
    """
    model, table = (source, X) if isinstance(source, MultivariateNormal) else (None, source)
    if model is None and (X is not None or table is None):
        raise EllipsaError("Give a Gaussian and its rows, as in ellipses(el.fit.gaussian(X), X), or the rows alone.")
    like = None if model is None else model.schema
    opened = partial(open_rows, table, like=like, mixed=True, keep_strays=True, target=groups, target_kind="auto")
    rows = None if table is None else opened()
    schema = source.schema if rows is None else rows.schema
    pair, ax = chosen(schema, columns, 2), canvas.panel(ax)
    shapes = [] if model is None else [(model.marginal(pair), canvas.INK)]

    if rows is not None and flagged is not None and (marks := _flags(flagged, rows.n_rows)).any():
        # Thinned apart, since a sample of all the rows would miss most of them.
        x, y = thinned(opened(weights=marks)).values[:, pair].T
        ax.scatter(x, y, 40, facecolors="none", edgecolors=canvas.RED, label=canvas.entry("flagged"), zorder=4)
        rows = None if marks.all() else opened(weights=~marks)
    for points, colour in () if rows is None else _draw_groups(ax, rows, pair):
        if model is None and len(points) >= _FEWEST_FOR_ELLIPSE:
            shapes.append((gaussian(points), canvas.INK if groups is None else colour))

    for shape, colour in shapes:
        _draw_ellipses(ax, shape, levels, colour)
        if principal_axes:
            _draw_principal_axes(ax, shape, float(np.max(levels)), colour)
    _finish(ax, schema, pair, levels if shapes else ())
    _use_one_scale(ax)
    return ax


def mixture(
    model: GaussianMixture,
    X: TableLike | None = None,
    *,
    columns: ColumnKey | Sequence[ColumnKey] | None = None,
    levels: float | Sequence[float] = (0.5, 0.95),
    ax: Axes | None = None,
) -> Axes:
    """Draw each component of a mixture, and colour each row by its most probable one.

    Args:
        columns: Two, for ellipses, or one, for the components' densities and their sum. By default, the first two.
        levels: The share of its component within each ellipse.
    """
    require_kind(model, GaussianMixture, "el.fit.mixture")
    count = min(model.dim if columns is None else np.size(columns), 2)  # type: ignore[arg-type]
    shown = chosen(model.schema, columns, count)
    rows, ax = None if X is None else open_rows(X, like=model.schema), canvas.panel(ax)
    margin = model.marginal(shown)
    entries = [canvas.entry(f"component {at}: {weight:.0%}") for at, weight in enumerate(model.weights)]
    if count == 1:
        _draw_mixture_line(ax, margin, entries)
        if rows is not None:
            values = thinned(rows.select(shown), MOST_COUNTED).values[:, 0]
            draw_histogram(ax, values[~np.isnan(values)])
        canvas.name_axis(ax.xaxis, model.schema.columns[shown[0]])
        canvas.legend(ax)
        return ax

    values = np.empty((0, model.dim)) if rows is None else thinned(rows).values
    owners = model.predict(values)
    for position, component in enumerate(margin.components):
        colour = canvas.colour(position)
        dots(ax, values[owners == position][:, shown], colour, len(values))
        _draw_ellipses(ax, component, levels, colour)
        ax.plot(*component.mu, "P", color=colour, markeredgecolor="white", markersize=9, label=entries[position])
    _finish(ax, model.schema, shown, levels)
    return ax


def whitening(
    model: Whitening, X: TableLike, *, columns: Sequence[ColumnKey] | None = None, ax: Sequence[Axes] | None = None
) -> tuple[Axes, Axes]:
    """Draw rows before and after whitening, on two axes. A row keeps its colour, which shows any rotation.

    Args:
        columns: The two to draw before. The same two are drawn after, or the first two principal components.
    """
    require_kind(model, Whitening, "el.fit.whitening")
    pair = chosen(model.schema, columns, 2)
    white_schema = Schema(tuple(map(Column, model.names)), named=True)
    white_pair = chosen(white_schema, None if model.method.startswith("pca") else pair, 2)
    block = thinned(open_rows(X, like=model.schema))
    before, after = map(canvas.panel, canvas.panels(ax, 2))
    white = model.transform_block(block)[:, white_pair]
    sides = (
        (before, "before", model.schema, pair, model.gaussian.marginal(pair), block.values[:, pair]),
        (after, f"after {model.method} whitening", white_schema, white_pair, MultivariateNormal([0, 0], 1), white),
    )
    shades = np.nan_to_num(block.values[:, pair[0]], nan=model.mu[pair[0]]).argsort().argsort()
    for side, title, schema, positions, shape, points in sides:
        dots(side, points, None, c=shades, cmap="viridis")
        _draw_ellipses(side, shape, (0.5, 0.95), canvas.INK)
        _finish(side, schema, positions, (0.5, 0.95) if side is before else ())
        side.set_title(title, fontsize="medium")
        _use_one_scale(side)
    return before, after


def _flags(flagged: Any, n_rows: int) -> Any:
    marks = as_array(flagged)
    if marks.dtype != bool or marks.shape != (n_rows,):
        raise EllipsaError(f"flagged is not {n_rows} values of True or False. Give one for each row.")
    return marks


def _draw_groups(ax: Axes, rows: Rows, pair: list[int]) -> list[tuple[Floats, str]]:
    """Scatter the rows, and give back each group's whole points with its colour."""
    block = thinned(rows)
    points = block.values[:, pair]
    whole = ~np.isnan(points).any(axis=1)
    if block.target is None or rows.target is None:
        dots(ax, points[whole], canvas.BLUE)
        return [(points[whole], canvas.BLUE)]
    drawn = []
    for position, (label, own) in enumerate(by_label(rows.target, block.target).items()):
        colour = canvas.GREY if label is None else canvas.colour(position)
        dots(ax, points[own & whole], colour, len(points), label=canvas.entry("missing" if label is None else label))
        drawn += [] if label is None else [(points[own & whole], colour)]
    return drawn


def _draw_ellipses(ax: Axes, shape: MultivariateNormal, levels: float | Sequence[float], colour: str) -> None:
    for position, level in enumerate(np.sort(np.ravel(levels)).tolist()):
        centre, radii, directions, _ = shape.ellipsoid(level)
        outline = centre[:, None] + (directions * radii) @ _CIRCLE
        ax.plot(*outline, color=colour, linewidth=1.3, linestyle=_DASHES[position % len(_DASHES)])


def _draw_principal_axes(ax: Axes, shape: MultivariateNormal, level: float, colour: str) -> None:
    centre, radii, directions, _ = shape.ellipsoid(level)
    for reach in (directions * radii).T:
        ax.plot(*np.column_stack([centre - reach, centre + reach]), color=colour, linewidth=0.8, alpha=0.7)


def _draw_mixture_line(ax: Axes, line: GaussianMixture, entries: list[str]) -> None:
    points = curve_points(line)
    for position, (weight, component) in enumerate(zip(line.weights, line.components, strict=True)):
        heights = weight * component.pdf(points)
        ax.fill_between(points, heights, color=canvas.colour(position), alpha=0.35, lw=0, label=entries[position])
    ax.plot(points, line.pdf(points), color=canvas.INK, linewidth=1.8, label=canvas.entry("their sum"))
    ax.set(ylabel="density", ylim=(0, None))


def _finish(ax: Axes, schema: Schema, pair: list[int], levels: float | Sequence[float]) -> None:
    for position, level in enumerate(np.sort(np.ravel(levels)).tolist()):
        dashes = _DASHES[position % len(_DASHES)]
        ax.plot([], [], color=canvas.INK, lw=1.3, linestyle=dashes, label=canvas.entry(f"holds {canvas.share(level)}"))
    for axis, position in zip((ax.xaxis, ax.yaxis), pair, strict=True):
        canvas.name_axis(axis, schema.columns[position])
    canvas.legend(ax)


def _use_one_scale(ax: Axes) -> None:
    """So that right angles and circles look right, unless that would squash the rows or move other axes' limits."""
    narrow, wide = sorted(ax.dataLim.size)
    shared = ax.get_shared_x_axes().get_siblings(ax)[1:] or ax.get_shared_y_axes().get_siblings(ax)[1:]
    if not shared and 0 < wide <= _LIKE_SPREADS * narrow:
        ax.set_aspect("equal", adjustable="datalim")
