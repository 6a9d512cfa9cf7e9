"""The dependence graph, on a circle."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ellipsa.arrays import Floats, Integers, TableLike
from ellipsa.errors import require_count
from ellipsa.plot import canvas
from ellipsa.plot.inputs import result_columns
from ellipsa.tables.arrow import contiguous, to_numpy

_MOST_LEVEL_NAMES = 14
_MOST_NUMBERED_EDGES = 10
_LONGEST_NAME = 24


def graph(pairs: TableLike, *, most: int = 40, ax: Axes | None = None) -> Axes:
    """Draw the frame from `ellipsa.graph`: a line joins columns that stay dependent given all the others.

    A line's width is the size of the partial correlation, and its colour the sign.

    Args:
        most: The most columns to draw, with at most twice as many edges. The strongest are kept.
    """
    require_count("most", most, least=2)
    names, partials = _edge_matrix(pairs)
    ax = canvas.panel(ax)
    if len(names) < 2:
        return canvas.say_only(ax, "No pair of columns to show.")
    kept = np.sort(np.argsort(-np.abs(partials).max(axis=1), kind="stable")[:most])
    kept = kept[_neighbours_together(partials[np.ix_(kept, kept)])]
    faces = np.where(partials[kept].any(axis=1), canvas.INK, "white")
    n_edges, partials = np.count_nonzero(partials) // 2, _strongest(partials[np.ix_(kept, kept)], 2 * most)
    counts = (len(kept), len(names), "columns"), (np.count_nonzero(partials) // 2, n_edges, "edges")
    if parts := [f"{drawn} of {total:,} {noun}" for drawn, total, noun in counts if drawn < total]:
        ax.set_xlabel(f"The strongest {' and '.join(parts)}", color=canvas.GREY)

    angles = np.pi * (1 + (1 - 2 * np.arange(len(kept))) / len(kept)) if len(kept) > 2 else np.array([np.pi, 0])
    places = np.column_stack([np.cos(angles), np.sin(angles)])
    _draw_edges(ax, places, partials)
    ax.scatter(
        places[:, 0], places[:, 1], np.interp(len(kept), (8, 40), (90, 22)), faces, edgecolors=canvas.INK, zorder=3
    )
    for position, place in zip(kept, places, strict=True):
        _name_node(ax, canvas.shortened(names[position], _LONGEST_NAME), place, radial=len(kept) > _MOST_LEVEL_NAMES)

    longest = min(max(len(names[position]) for position in kept), _LONGEST_NAME)
    reach = 1.25 if len(kept) <= _MOST_LEVEL_NAMES else 1.1 + 0.055 * longest
    ax.set(
        xlim=(-1.2 - 0.06 * longest, 1.2 + 0.06 * longest),
        ylim=(-reach, reach),
        aspect="equal",
        xticks=[],
        yticks=[],
        frame_on=False,
    )
    if len(kept) > _MOST_LEVEL_NAMES:
        canvas.legend(ax, loc="upper left", bbox_to_anchor=(0.9, 1))
    else:
        canvas.legend(ax, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


def _edge_matrix(pairs: TableLike) -> tuple[list[str], Floats]:
    """The columns' names, and their partial correlations with zero where there is no edge."""
    import pyarrow as pa

    table = result_columns(pairs, ("a", "b", "partial_correlation", "edge"), "el.graph")
    ends = pa.concat_arrays([contiguous(table[end]).cast(pa.string()) for end in "ab"]).dictionary_encode()
    names, (a, b) = ends.dictionary.to_pylist(), to_numpy(ends.indices).reshape(2, -1)
    partials = np.zeros((len(names), len(names)))
    partials[a, b] = partials[b, a] = np.where(to_numpy(table["edge"]), to_numpy(table["partial_correlation"]), 0)
    return names, partials


def _strongest(partials: Floats, count: int) -> Floats:
    upper = np.triu(partials)
    upper.flat[np.argsort(-np.abs(upper), axis=None, kind="stable")[count:]] = 0
    return upper + upper.T


def _neighbours_together(partials: Floats) -> Integers:
    from scipy.cluster import hierarchy

    distances = 1 - np.abs(partials[np.triu_indices(len(partials), 1)])
    return hierarchy.leaves_list(hierarchy.linkage(distances, "average", optimal_ordering=True))


def _draw_edges(ax: Axes, places: Floats, partials: Floats) -> None:
    a, b = np.nonzero(np.triu(partials))
    values = partials[a, b]
    # Lines bow towards the centre of a crowded circle, where they would otherwise run through the nodes between.
    middles = (places[a] + places[b]) / 2 * (1 if len(places) <= _MOST_LEVEL_NAMES else 0.7)
    along = np.linspace(0, 1, 21)[:, None, None]
    curves = ((1 - along) ** 2 * places[a] + 2 * along * (1 - along) * middles + along**2 * places[b]).swapaxes(0, 1)
    widths = 0.4 + np.abs(values) * np.interp(len(places), (8, 40), (6, 3.5))
    for own, colour, meaning in (
        (values > 0, canvas.BLUE, "rise together"),
        (values < 0, canvas.RED, "one rises, the other falls"),
    ):
        if own.any():
            ax.add_collection(LineCollection(list(curves[own]), linewidths=widths[own], colors=colour, alpha=0.75))
            ax.plot([], [], color=colour, linewidth=3, alpha=0.75, label=canvas.entry(meaning))
    if len(values) <= _MOST_NUMBERED_EDGES and len(places) <= _MOST_LEVEL_NAMES:
        backing = {"facecolor": "white", "edgecolor": "none", "boxstyle": "round,pad=0.15", "alpha": 0.9}
        # Off the middle, where lines across the circle meet.
        for curve, value in zip(curves, values, strict=True):
            ax.text(curve[7, 0], curve[7, 1], f"{value:+.2f}", ha="center", va="center", fontsize="small", bbox=backing)


def _name_node(ax: Axes, name: str, place: Floats, radial: bool) -> None:
    x, y = place
    if radial:
        angle = np.degrees(np.arctan2(y, x)) + 180 * (x < 0)
        style = {"ha": "right" if x < 0 else "left", "rotation": angle, "rotation_mode": "anchor", "fontsize": "small"}
    else:
        style = {"ha": "center" if abs(x) < 0.1 else "right" if x < 0 else "left"}
    gap = 6 if radial else 12
    ax.annotate(
        name, (x, y), (gap * x, gap * y), textcoords="offset points", va="center", **style, **canvas.as_written()
    )
