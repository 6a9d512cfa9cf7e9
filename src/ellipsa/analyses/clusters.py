"""Groups of rows with thin ground between them, and what sets each group apart."""

import itertools

import numpy as np

from ellipsa.analyses.ranks import codes, correlations
from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.fit.mixtures import mixture
from ellipsa.tables.coding import describe_value
from ellipsa.tables.schema import Column

# A column with fewer values, such as a year or a rating, would make a cluster of each.
_FEWEST_VALUES = 12
_MOST_DIMENSIONS = 6
_FARTHEST = 6
_LEAST_SHARE = 0.02
# Rows are counted in windows of this many sds. Between clusters the count falls, by this many of its own sds and to
# at most this share of the lower peak.
_WINDOW, _CLEAR_VALLEY, _SHALLOWEST = 1.5, 2.5, 0.7
_TRAITS, _LEAST_TRAIT = 3, 0.5


def find_clusters(columns: tuple[Column, ...], values: Floats, rng: np.random.Generator) -> Integers:
    """(n,): each row's cluster, with the largest first. Only numbers and dates decide."""
    points = _points(columns, values)
    if not points.size:
        return np.zeros(len(values), np.int64)
    model = mixture(points, rng=rng)
    components = model.predict(points)
    for position, component in enumerate(model.components):
        points[components == position] = component.completed(points[components == position])
    _, owners, sizes = np.unique(_joined(points, components), return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[owners]


def traits(columns: tuple[Column, ...], values: Floats, owners: Integers) -> list[str]:
    """For each cluster, the columns in which it differs most from the other rows."""
    if not owners.any():
        return ["no separate groups"]
    descriptions, standard = [], _standard(values)
    for cluster in range(owners.max() + 1):
        inside = owners == cluster
        found = [
            _trait(column, cells[seen], scores[seen], inside[seen])
            for column, cells, scores, seen in zip(columns, values.T, standard.T, ~np.isnan(values.T), strict=True)
            if inside[seen].any() and not inside[seen].all()
        ]
        strongest = sorted(found, key=lambda each: -each[0])[:_TRAITS]
        words = [text for size, text in strongest if size >= min(_LEAST_TRAIT, strongest[0][0])]
        descriptions.append(", ".join(words))
    return descriptions


def _trait(column: Column, cells: Floats, scores: Floats, inside: Booleans) -> tuple[float, str]:
    """The gap to the other rows, in sds of the column, and the words for it."""
    if column.kind == "category":
        own, rest = (
            np.bincount(codes(cells[side]), minlength=len(column.levels)) / side.sum() for side in (inside, ~inside)
        )
        level = (own - rest).argmax()
        return 2.5 * (own - rest)[level], f"{column.name} {column.levels[level]} ({own[level]:.0%})"
    gap, middle = scores[inside].mean() - scores[~inside].mean(), np.quantile(cells[inside], 0.5, method="lower")
    word = (("low", "high"), ("early", "late"))[column.kind == "date"][bool(gap > 0)]
    return abs(gap), f"{word} {column.name} (median {describe_value(column, middle, 6)})"


def _standard(values: Floats) -> Floats:
    """About each column's median, in units of its central 90%, scaled like a normal's sd and cut off far out."""
    standard = np.where(np.isnan(values), np.nan, 0.0)
    for position, cells in enumerate(values.T):
        if len(observed := cells[~np.isnan(cells)]):
            low, middle, high = np.quantile(observed, [0.05, 0.5, 0.95])
            if unit := (high - low) / 3.3 or np.ptp(observed):
                with np.errstate(over="ignore"):
                    standard[:, position] = ((cells - middle) / unit).clip(-_FARTHEST, _FARTHEST)
    return standard


def _points(columns: tuple[Column, ...], values: Floats) -> Floats:
    """The continuous columns, or of many, their leading principal components."""
    continuous = [
        column.kind != "category" and len(np.unique(cells[~np.isnan(cells)])) >= _FEWEST_VALUES
        for column, cells in zip(columns, values.T, strict=True)
    ]
    points = _standard(values[:, continuous])
    if points.shape[1] <= _MOST_DIMENSIONS:
        return points
    axes = np.linalg.eigh(correlations(points))[1][:, -_MOST_DIMENSIONS:]
    return np.nan_to_num(points) @ axes


def _joined(points: Floats, components: Integers) -> Integers:
    """A skewed, flat or curved cluster takes several components, so those with no valley between them are joined."""
    owners = components.copy()
    while pairs := list(itertools.combinations(np.unique(owners), 2)):
        depths = np.array([_valley(points[owners == first], points[owners == second]) for first, second in pairs])
        small = np.bincount(owners)[pairs].min(axis=1) < _LEAST_SHARE * len(owners)
        if depths.min() > _CLEAR_VALLEY:
            if not small.any():
                break
            depths[~small] = np.inf
        first, second = pairs[depths.argmin()]
        owners[owners == second] = first
    return owners


def _valley(first: Floats, second: Floats) -> float:
    """How clearly the rows thin out along the line that best separates two groups, as a normal deviate."""
    within = np.vstack([each - each.mean(axis=0) for each in (first, second)])
    direction = np.linalg.lstsq(within.T @ within, second.mean(axis=0) - first.mean(axis=0))[0]
    low, high = first @ direction, second @ direction
    places, reach = np.sort(np.concatenate([low, high])), _WINDOW * (low.std() + high.std()) / 4
    centres = np.linspace(np.median(low), np.median(high), 25)
    counts = places.searchsorted(centres + reach, "right") - places.searchsorted(centres - reach)
    peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    return float(((peaks - counts) / np.sqrt(peaks + counts + 1) * (counts < _SHALLOWEST * peaks)).max())
