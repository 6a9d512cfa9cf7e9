"""What changed in a column, in a few words and in the column's own units."""

import numpy as np

from ellipsa.analyses.drifting.contrasts import NOBODY, Contrast
from ellipsa.analyses.drifting.pairing import Pair
from ellipsa.analyses.drifting.pooling import EDGES, MANY_LEVELS
from ellipsa.analyses.ranks import MISSING, codes, correlations, ranked
from ellipsa.arrays import Floats
from ellipsa.tables.coding import describe_value
from ellipsa.tables.schema import Column


def finding(pair: Pair, position: int, contrast: Contrast) -> tuple[str, str]:
    """The kind of change in a column whose strongest sign is `contrast`, and its figures."""
    contrast = contrast._replace(change=_plainest(pair, position, contrast))
    return contrast.change, _detail(pair, position, contrast)


def _plainest(pair: Pair, position: int, contrast: Contrast) -> str:
    """A number's mean, spread and bins move together, so the largest of the three is named."""
    if contrast.change not in ("mean", "spread", "shape"):
        return contrast.change
    scores, bins = ranked(pair.values[:, position], EDGES)
    later = np.arange(len(bins))[bins != MISSING] >= pair.n_before
    scores, bins = scores[bins != MISSING], bins[bins != MISSING]
    if later.all() or not later.any():
        return "missing"
    # Each is the share of the variance of `later` that it explains, beyond chance.
    linear = correlations(np.column_stack([later, scores, scores**2]))[0, 1:] ** 2
    counts = np.bincount(bins)
    binned = counts @ (np.bincount(bins, later) / counts - later.mean()) ** 2 / (len(later) * later.var())
    rest = binned - linear.sum() - len(counts) / len(later)
    return ("mean", "spread", "shape")[np.argmax([*linear, rest])]


def _detail(pair: Pair, position: int, contrast: Contrast) -> str:
    column, cells = pair.columns[position], np.split(pair.values[:, position], [pair.n_before])
    before, after = (each[~np.isnan(each)] for each in cells)
    if contrast.change == "dependence":
        return _dependence(pair, position, contrast)
    if contrast.change == "missing" or not (len(before) and len(after)):
        what = f"cells that are missing or {column.states[0]}" if column.states else "missing cells"
        return what + " went from {:.1%} to {:.1%}".format(*(np.isnan(each).mean() for each in cells))
    if column.kind == "category":
        old, new = (np.bincount(codes(each), minlength=len(column.levels)) / len(each) for each in (before, after))
        many = len(column.levels) > MANY_LEVELS
        level = np.abs(new - old).argmax() if many or contrast.other == NOBODY else contrast.other
        # Labels seen once tell how many new ones to expect (Good and Turing).
        fresh, expected = new[old == 0].sum(), old[old * len(before) < 1.5].sum()
        if many and fresh - expected > abs(new - old)[level]:
            return f"{fresh:.1%} of rows have a new label, where about {expected:.1%} would be expected"
        level = (new - old).argmax() if len(column.levels) == 2 else level
        return f"{column.levels[level]} went from {old[level]:.1%} to {new[level]:.1%}"
    return _numbers(column, before, after, contrast.change)


def _numbers(column: Column, before: Floats, after: Floats, change: str) -> str:
    origin = before[0]
    unit = max(np.abs(each / 2 - origin / 2).max() for each in (before, after)) or 1.0
    scaled = [each / unit - origin / unit for each in (before, after)]
    if change == "spread" and column.time_of_day:
        return "the sd went from {:.3g} to {:.3g} minutes".format(*(each.std() * unit / 60 for each in scaled))
    if change == "spread":
        return "the sd went from {:.3g} to {:.3g}".format(*(each.std() * unit for each in scaled))
    if change == "mean":
        means = [origin + each.mean() * unit for each in scaled]
        if column.kind == "date" and not (np.concatenate([before, after]) % 1).any() and np.ptp(means) >= 1:
            means = np.floor(means).tolist()  # days without a time get none
        return "the mean went from {} to {}".format(*_told_apart(column, means))
    before, after = np.sort(before), np.sort(after)
    points = np.concatenate([before, after])
    old, new = (np.searchsorted(each, points, "right") / len(each) for each in (before, after))
    widest = (np.abs(new - old) / np.sqrt((new + old) * (2 - new - old) + 1 / len(points))).argmax()
    return (
        f"the share up to {describe_value(column, points[widest], 6)} went from {old[widest]:.1%} to {new[widest]:.1%}"
    )


def _told_apart(column: Column, values: list[float]) -> list[str]:
    """With three digits, or as many more as show the difference."""
    old, new = values
    digits = 3 if old == new else 3 + int(np.clip(np.log10(max(abs(old), abs(new)) / abs(new - old)), 0, 12))
    return [describe_value(column, value, digits) for value in values]


def _dependence(pair: Pair, position: int, contrast: Contrast) -> str:
    other = contrast.other if contrast.column == position else contrast.column
    if other == NOBODY:
        return "its dependence on the other columns changed"
    if "category" in (pair.columns[position].kind, pair.columns[other].kind):
        return f"its dependence on {pair.columns[other].name} changed"
    strengths = []
    for side in np.split(pair.values[:, [position, other]], [pair.n_before]):
        both = side[~np.isnan(side).any(axis=1)]
        strengths.append(correlations(np.column_stack([ranked(each).scores for each in both.T]))[0, 1])
    return f"its rank correlation with {pair.columns[other].name} went from {strengths[0]:z.2f} to {strengths[1]:z.2f}"
