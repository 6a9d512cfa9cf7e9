"""Whether stated probabilities are true."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullLocator, PercentFormatter

from ellipsa import kernels
from ellipsa.analyses.verdict import THRESHOLDS, PValueCounts
from ellipsa.arrays import Floats
from ellipsa.distributions.beta import Beta
from ellipsa.distributions.binomial import Binomial
from ellipsa.distributions.univariate import require_probabilities
from ellipsa.errors import EllipsaError, require_count, require_share
from ellipsa.plot import canvas
from ellipsa.plot.inputs import result_columns
from ellipsa.tables.arrow import to_numpy
from ellipsa.tables.opening import open_rows

_LEVEL = 0.95


def calibration(p_values: Any, *, alpha: float | None = None, label: str = "observed", ax: Axes | None = None) -> Axes:
    """Draw the share of p-values at or under each threshold, on log scales.

    For ordinary rows it follows the diagonal, within the shaded band. Strange rows lift it at the left.

    Args:
        p_values: An array of them, or the frame from `ellipsa.screen`.
        alpha: A threshold to mark.
    """
    counted = p_values if isinstance(p_values, PValueCounts) else PValueCounts.of(_p_values(p_values))
    if alpha is not None:
        require_share("alpha", alpha)
    ax, n_rows = canvas.panel(ax), counted.n_rows
    if not n_rows:
        return canvas.say_only(ax, "No p-values to show.")
    floor = 0.5 / n_rows
    shown = np.flatnonzero(min(floor, alpha or 1) / 10 <= THRESHOLDS)
    thresholds, position = THRESHOLDS[shown], len(ax.patches)
    if not position:
        lower, upper = (np.maximum(end / n_rows, floor) for end in Binomial(n_rows, thresholds).interval(_LEVEL))
        band = canvas.entry(f"chance alone ({canvas.share(_LEVEL)})")
        ax.fill_between(thresholds, lower, upper, color=canvas.GREY, alpha=0.25, linewidth=0, step="post", label=band)
        ax.plot([floor, 1], [floor, 1], color=canvas.GREY, linewidth=1)
    shares = np.maximum(counted.counts[shown] / n_rows, floor / 2)
    ax.stairs(
        shares[:-1], thresholds, baseline=None, color=canvas.colour(position), linewidth=2, label=canvas.entry(label)
    )
    if alpha is not None:
        ax.axvline(alpha, color=canvas.RED, linewidth=1, linestyle="--", label=canvas.entry(f"alpha {alpha:g}"))

    ax.set(xscale="log", yscale="log", xlim=(thresholds[0], 1), ylim=(floor, 1.2))
    ax.set(xlabel="p-value threshold", ylabel="share of rows at or under it")
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: canvas.share(value)))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_minor_locator(NullLocator())
    canvas.legend(ax, loc="lower right")
    return ax


def reliability(
    probabilities: Any, outcomes: Any, *, bins: int = 10, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw how often an event happened against the probability that it was given. True ones lie on the diagonal.

    Args:
        probabilities: (n,): of one event, such as a column of `predict_proba`.
        outcomes: (n,): whether it happened.
        bins: Into how many equal ranges of probability the rows are pooled. Each gets a 95% interval.
    """
    require_count("bins", bins)
    stated, happened = _shares("probabilities", probabilities), _shares("outcomes", outcomes)
    if len(stated) != len(happened):
        raise EllipsaError(
            f"There are {len(stated)} probabilities and {len(happened)} outcomes. Give one each per row."
        )
    known = ~np.isnan(stated + happened)
    places = np.minimum(stated[known] * bins, bins - 1).astype(int)
    counts, sums, hits = (np.bincount(places, each, bins) for each in (None, stated[known], happened[known]))
    counts, sums, hits = (each[counts > 0] for each in (counts, sums, hits))

    ax = canvas.panel(ax)
    if not len(counts):
        return canvas.say_only(ax, "No probabilities to show.")
    colour = canvas.colour(len(ax.collections))
    ax.axline((0, 0), (1, 1), color=canvas.GREY, linewidth=1)
    ax.vlines(sums / counts, *Beta(hits + 0.5, counts - hits + 0.5).interval(_LEVEL), color=colour, alpha=0.4)
    ax.plot(sums / counts, hits / counts, "o-", color=colour, markersize=5, label=label and canvas.entry(label))
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xlabel="stated probability", ylabel="how often it happened")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    canvas.legend(ax, loc="upper left")
    return ax


def _p_values(source: Any) -> Floats:
    if hasattr(type(source), "columns"):
        source = to_numpy(result_columns(source, ["p_value"], "el.screen")["p_value"])
    values = _shares("p_values", source)
    return values[~np.isnan(values)]


def _shares(name: str, source: Any) -> Floats:
    rows = open_rows(source)
    if len(rows.schema.columns) != 1:
        raise EllipsaError(f"{name} has {len(rows.schema.columns)} columns; give one value per row.")
    values = np.asarray(kernels.to_host(rows.collect().values), np.float64)[:, 0]
    require_probabilities(name, values)
    return values
