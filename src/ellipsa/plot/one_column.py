"""The distribution of one column: a model's, or those of several tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ellipsa.arrays import ColumnKey, Floats, TableLike
from ellipsa.distributions.base import Distribution
from ellipsa.distributions.categorical import Categorical
from ellipsa.distributions.dirac import Dirac
from ellipsa.distributions.gaussian_mixture import GaussianMixture
from ellipsa.distributions.multivariate_normal import MultivariateNormal
from ellipsa.distributions.univariate import Continuous, Discrete
from ellipsa.errors import EllipsaError, require_share
from ellipsa.plot import canvas
from ellipsa.plot.inputs import MOST_COUNTED, padded_range, require_kind, thinned
from ellipsa.tables.opening import open_rows
from ellipsa.tables.schema import Column

_STEPS = 400
# An unbounded density is cut off at this many times its height at the median.
_TALLEST_POLE = 8
_MOST_STEMS, _MOST_BARS, _MOST_BINS = 200, 20, 60


def density(
    distribution: Any,
    x: TableLike | None = None,
    *,
    level: float | None = 0.95,
    between: tuple[float, float] | None = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the density or the probabilities of one variable, with an interval shaded. Calls on one `ax` overlay.

    Args:
        distribution: A family, or a Gaussian, a mixture or a kernel density of one column.
        x: Values to show as a histogram behind a density.
        level: The share that the shaded central interval holds, or None for no shade.
        between: (a, b), to shade a < X <= b instead. Either may be infinite.
    """
    line = _one_variable(distribution)
    ax = canvas.panel(ax)
    colour = canvas.colour(len(ax.lines) + len(ax.containers))
    if isinstance(line, Categorical):
        _draw_bars(ax, {label: dict(zip(line.labels, line.probabilities.tolist(), strict=True))}, [colour])
        ax.set_ylabel("probability")
    elif isinstance(line, Discrete):
        _draw_stems(ax, line, _shaded(line, level, between), colour, label)
    else:
        _draw_curve(ax, line, _shaded(line, level, between), colour, label)
        if x is not None:
            draw_histogram(ax, _column_of(x, None, ())[1])
    if hasattr(line, "schema") and line.schema.named:
        canvas.name_axis(ax.xaxis, line.schema.columns[0])
    canvas.legend(ax)
    return ax


def histograms(
    tables: Mapping[str, TableLike],
    column: ColumnKey | None = None,
    *,
    categorical: Sequence[ColumnKey] = (),
    ax: Axes | None = None,
) -> Axes:
    """Overlay one column of several tables, such as before and after a drift. It may hold numbers, dates or labels.

    Args:
        tables: By name, as in {"before": a, "after": b}.
        column: Needed where the tables have several.
        categorical: Number columns to treat as categories.
    """
    if not isinstance(tables, Mapping) or not tables:
        raise EllipsaError('Give the tables by name, as in {"before": a, "after": b}.')
    samples = {name: _column_of(table, column, categorical) for name, table in tables.items()}
    kinds = {described.kind for described, values in samples.values() if len(values)}
    if len(kinds) > 1:
        raise EllipsaError(f"The column is a {' in one table and a '.join(sorted(kinds))} in another. Make them agree.")
    ax, samples = canvas.panel(ax), {name: sample for name, sample in samples.items() if len(sample[1])}
    if not samples:
        return canvas.say_only(ax, "No values to show.")
    described, colours = next(iter(samples.values()))[0], [canvas.colour(each) for each in range(len(samples))]
    if described.kind == "category":
        _draw_bars(ax, {name: _level_shares(*sample) for name, sample in samples.items()}, colours)
        described = Column(described.name)
    else:
        edges = _bin_edges([values for _, values in samples.values()])
        for (name, (_, values)), colour in zip(samples.items(), colours, strict=True):
            shares = np.histogram(values.clip(edges[0], edges[-1]), edges)[0] / len(values)
            ax.stairs(shares, edges, fill=True, color=colour, alpha=0.2, linewidth=0)
            ax.stairs(shares, edges, color=colour, linewidth=1.5, label=canvas.entry(name))
    canvas.name_axis(ax.xaxis, described)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylabel("share of values")
    canvas.legend(ax)
    return ax


def draw_histogram(ax: Axes, values: Floats) -> None:
    """On the scale of a density, behind everything else."""
    if len(values):
        edges = _bin_edges([values])
        heights = np.histogram(values, edges)[0] / len(values) / np.diff(edges)
        ax.stairs(heights, edges, fill=True, color=canvas.GREY, alpha=0.35, linewidth=0, zorder=0)


def curve_points(line: Any) -> Floats:
    """Even steps for the tails, and steps of equal probability for narrow peaks."""
    quantiles = line.ppf(np.linspace(0.005, 0.995, _STEPS // 2))
    low, high = padded_range(quantiles, 0.2)
    return np.unique(np.concatenate([np.linspace(low, high, _STEPS), quantiles]))


def _one_variable(distribution: Any) -> Any:
    require_kind(distribution, Distribution, "el.Normal or el.fit.kde")
    if getattr(distribution, "batch_shape", ()):
        raise EllipsaError("This is a batch of distributions. Draw one at a time, on the same ax.")
    if getattr(distribution, "dim", 1) > 1 or not (
        hasattr(distribution, "ppf") or isinstance(distribution, MultivariateNormal)
    ):
        raise EllipsaError(f"This {type(distribution).__name__} has several variables. Draw the marginal of one.")
    if isinstance(distribution, MultivariateNormal):
        return GaussianMixture([1], [distribution]) if distribution.rank else Dirac(distribution.mu[0])
    return distribution


def _shaded(line: Any, level: float | None, between: tuple[float, float] | None) -> tuple[float, float, str] | None:
    """The ends of the interval a < X <= b, and its entry in the legend."""
    if between is not None:
        if np.shape(between) != (2,) or not between[0] < between[1]:
            raise EllipsaError(f"between is {between!r}; give (a, b) with a under b.")
        a, b = between
        event = f"X ≤ {b:g}" if a == -np.inf else f"X > {a:g}" if b == np.inf else f"{a:g} < X ≤ {b:g}"
        return a, b, f"P({event}) = {float(line.probability(a, b)):.3g}"
    if level is None:
        return None
    require_share("level", level)
    lower, upper = map(float, line.interval(level))
    digits = int(np.clip(3 + np.log10(max(abs(lower), abs(upper)) / (upper - lower)), 4, 15)) if upper > lower else 6
    text = f"{canvas.share(level)}: {lower:.{digits}g} to {upper:.{digits}g}"
    return np.nextafter(lower, -np.inf), upper, text


def _draw_curve(ax: Axes, line: Any, shaded: tuple[float, float, str] | None, colour: str, label: str | None) -> None:
    points = curve_points(line)
    if shaded is not None:
        ends = np.array([end for end in shaded[:2] if np.isfinite(end)])
        points = np.unique(np.concatenate([points, ends, np.linspace(*padded_range(np.append(points, ends), 0))]))
    heights = line.pdf(points)
    if isinstance(line, Continuous) and np.isinf(line.pdf(line.support())).any():
        heights[heights > _TALLEST_POLE * line.pdf(line.median())] = np.nan
    ax.plot(points, heights, color=colour, linewidth=1.8, label=label and canvas.entry(label))
    if shaded is not None:
        inside = (points >= shaded[0]) & (points <= shaded[1])
        ax.fill_between(points[inside], heights[inside], color=colour, alpha=0.22, lw=0, label=canvas.entry(shaded[2]))
    ax.lines[-1].sticky_edges.y.append(0)  # type: ignore[union-attr]
    ax.update_datalim([(points[0], 0)])
    ax.set_ylabel("density")


def _draw_stems(ax: Axes, line: Any, shaded: tuple[float, float, str] | None, colour: str, label: str | None) -> None:
    low, high = line.interval(0.9999)
    points = np.array([low]) if low == high else np.unique(np.linspace(low, high, _MOST_STEMS).round())
    masses = line.pmf(points)
    inside = np.ones(len(points), bool) if shaded is None else (points > shaded[0]) & (points <= shaded[1])
    ax.vlines(points[~inside], 0, masses[~inside], color=colour, linewidth=2, alpha=0.3)
    ax.vlines(
        points[inside], 0, masses[inside], color=colour, linewidth=2, label=canvas.entry(shaded[2]) if shaded else ""
    )
    size = np.interp(len(points), (20, _MOST_STEMS), (5, 1.5))
    ax.plot(points, masses, "o", color=colour, markersize=size, label=label and canvas.entry(label))
    ax.collections[-1].sticky_edges.y.append(0)  # type: ignore[union-attr]
    if not isinstance(line, Dirac):
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    ax.set_ylabel("probability")


def _draw_bars(ax: Axes, shares: Mapping[Any, Mapping[Any, float]], colours: Sequence[str]) -> None:
    """A group of bars per label. Of many labels, the rarest share one group."""
    labels = list({label: None for each in shares.values() for label in each})
    heights = np.array([[each.get(label, 0) for label in labels] for each in shares.values()])
    if len(labels) > _MOST_BARS:
        order = np.argsort(-heights.max(axis=0), kind="stable")
        kept, rest = order[: _MOST_BARS - 1], order[_MOST_BARS - 1 :]
        labels = [*(labels[position] for position in kept), f"{len(rest)} others"]
        heights = np.column_stack([heights[:, kept], heights[:, rest].sum(axis=1)])
    width = 0.8 / len(shares)
    for position, (name, colour) in enumerate(zip(shares, colours, strict=True)):
        places = np.arange(len(labels)) - 0.4 + (position + 0.5) * width
        entry = None if name is None else canvas.entry(name)
        ax.bar(places, heights[position], width, color=colour, alpha=0.85, label=entry)
    canvas.name_ticks(ax.xaxis, labels, **canvas.slant(labels))


def _column_of(table: TableLike, key: ColumnKey | None, categorical: Sequence[ColumnKey]) -> tuple[Column, Floats]:
    """A column, and a sample of its observed cells."""
    rows = open_rows(table, mixed=True, keep_strays=True, categorical=categorical)
    if key is None and len(rows.schema.columns) > 1:
        raise EllipsaError(f"The table has {len(rows.schema.columns)} columns. Choose one to draw.")
    rows = rows.select([0 if key is None else key])
    values = thinned(rows, MOST_COUNTED).values[:, 0]
    return rows.schema.columns[0], values[~np.isnan(values)]


def _level_shares(column: Column, codes: Floats) -> dict[str, float]:
    shares = np.bincount(codes.astype(int), minlength=len(column.levels)) / len(codes)
    return dict(zip(map(str, column.levels), shares.tolist(), strict=True))


def _bin_edges(samples: Sequence[Floats]) -> Floats:
    """Bins over all but the wildest values, each holding as many of a rounded column's steps as the next."""
    tails = np.array([np.quantile(values, (0.02, 0.98), method="nearest") for values in samples])
    low, high = padded_range(tails, 0.5)
    distinct = np.unique(np.concatenate(samples))
    distinct = distinct[(distinct >= low) & (distinct <= high)]
    if len(distinct) == 1:
        return np.array([low, high])
    count = np.clip(2.5 * min(map(len, samples)) ** (1 / 3), 8, _MOST_BINS)
    step, span = np.diff(distinct).min(), distinct[-1] - distinct[0]
    width = span / count if step < span / MOST_COUNTED else step * np.ceil(span / count / step)
    return distinct[0] - step / 2 + width * np.arange((span + step / 2) // width + 2)
