"""Fit an additive model: ridge regression on the numbers' features, with random effects for the labels."""

from itertools import pairwise

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.fit.regression.filling import rough_inputs
from ellipsa.kernels.threads import ordered_map
from ellipsa.models.regression.additive import Additive, Basis, FilledColumns, KeyedFilling
from ellipsa.tables.schema import Schema

# Ramps for one number and for all together, and the most numbers whose pairs are all multiplied: about 100 of each.
_MOST_RAMPS = (20, 96)
_MOST_CROSSED = 14
# A wider table is fitted in its leading principal components, since a solve costs the cube of the width.
_WIDEST = 400
# A category helps to fill a number if it leaves under this share of its variance.
_MOST_UNEXPLAINED = 0.8
_SWEEPS = 6
# Penalties are in rows. A label's effect starts shrunk as by ten, and one row alone is never wholly believed.
_FIRST_PENALTIES = (3.0, 10.0)
_FEATURE_PENALTIES, _LABEL_PENALTIES = (1e-4, 1e8), (0.05, 1e6)
_TINY = 1e-30


def filled_columns(values: Floats, schema: Schema, order: Integers) -> FilledColumns:
    """For the columns of (n, d) cells, taken in `order`."""
    is_label = np.array([column.kind == "category" for column in schema.columns])[order]
    varies = (np.fmin.reduce(values, axis=0) < np.fmax.reduce(values, axis=0))[order]
    numbers = order[varies & ~is_label]
    inputs = rough_inputs(values[:, numbers], schema.select(numbers.tolist())) if len(numbers) else None
    return FilledColumns(schema, numbers, order[is_label], inputs)


def basis_for(values: Floats, schema: Schema, order: Integers) -> Basis:
    columns = filled_columns(values, schema, order)
    numbers = columns.numbers
    shares = np.linspace(0, 1, 1 + min(_MOST_RAMPS[0], _MOST_RAMPS[1] // max(1, len(numbers))))
    shares = (shares + np.sin(shares * np.pi / 2) ** 2) / 2  # closer at the ends, where quantiles lie far apart
    owners: list[int] = []
    ends: list[tuple[float, float]] = []
    for number, cells in enumerate(columns.standardised(values[:, numbers]).T):
        knots = np.unique(np.quantile(cells[~np.isnan(cells)], shares, method="nearest"))
        if len(knots) > 2:
            owners += [number] * (len(knots) - 1)
            ends += pairwise(knots)
    marked = np.flatnonzero(np.isnan(values[:, numbers]).any(axis=0))
    ramps, n_crossed = (
        (np.array(owners, np.int64), np.reshape(ends, (-1, 2))),
        len(numbers) * (len(numbers) <= _MOST_CROSSED),
    )
    return Basis(
        schema, numbers, columns.categories, columns.inputs, *ramps, marked, n_crossed, _by_key(values, columns, marked)
    )


def _by_key(values: Floats, columns: FilledColumns, gappy: Integers) -> KeyedFilling | None:
    """For each number with gaps, the category whose labels' means best predict it from other rows, if one does well."""
    if columns.inputs is None:
        return None
    numbers, codes, found = values[:, columns.numbers], columns.codes(values), []
    for number in gappy.tolist():
        present = ~np.isnan(numbers[:, number])
        standard = (numbers[present, number] - columns.inputs.means[number]) / columns.inputs.sds[number]
        least, best = _MOST_UNEXPLAINED, None
        for key, (own, size) in enumerate(zip(codes[:, present], np.diff(columns.slot_starts), strict=True)):
            sums, counts = np.bincount(own, standard, size), np.bincount(own, minlength=size)
            if (left := np.square(standard - (sums[own] - standard) / counts[own]).mean()) < least:
                least, best = left * (1 - 1e-9), (key, sums / (counts + 1) * columns.inputs.sds[number])
        if best:
            found.append((number, *best))
            numbers[:, number] -= best[1][codes[best[0]]]
    if not found:
        return None
    keyed, keys, means = zip(*found, strict=True)
    return KeyedFilling(np.array(keyed), np.array(keys), means, rough_inputs(numbers, columns.inputs.encoding.schema))


class Backfitting:
    """Fits to any target on these rows, without each fold. The evidence sets a penalty for each group and category."""

    def __init__(self, basis: Basis, features: Floats, slots: Integers, weights: Floats, folds: Integers) -> None:
        self._centres, self._groups, self._axes = features.mean(axis=0), basis.groups, None
        features = features - self._centres
        if features.shape[1] > _WIDEST:
            self._axes = np.linalg.svd(features, full_matrices=False)[2][:_WIDEST]
            features, self._groups = features @ self._axes.T, np.zeros(len(self._axes), np.int64)
        self._features, self._starts, self._codes = features, basis.slot_starts, slots - basis.slot_starts[:-1, None]
        self._weights = [weights * (folds != fold) for fold in range(folds.max() + 1)]
        rooted = features * np.sqrt(weights)[:, None]
        parts = [(own := rooted[folds == fold]).T @ own for fold in range(len(self._weights))]
        self._scatters = [sum(parts[:fold] + parts[fold + 1 :]) for fold in range(len(parts))]

    def fit(self, target: Floats) -> Additive:
        """`target` is (n,), or one for each fold."""
        targets = np.broadcast_to(target, (len(self._weights), len(self._features)))
        fits = ordered_map(lambda fold: self._without(fold, targets[fold]), range(len(targets)))
        intercepts, coefficients, effects = map(np.array, zip(*fits, strict=True))
        if self._axes is not None:
            coefficients = coefficients @ self._axes
        return Additive(intercepts - coefficients @ self._centres, coefficients, effects)

    def _without(self, fold: int, target: Floats) -> tuple[float, Floats, Floats]:
        features, groups, weights, scatter = self._features, self._groups, self._weights[fold], self._scatters[fold]
        total, sizes = weights.sum(), np.diff(self._starts)
        counts = [np.bincount(codes, weights, size) for codes, size in zip(self._codes, sizes, strict=True)]
        intercept, coefficients, effects = 0.0, np.zeros(len(groups)), [np.zeros(size) for size in sizes]
        penalties, label_penalties = np.full(3, _FIRST_PENALTIES[0]), np.full(len(sizes), _FIRST_PENALTIES[1])
        residuals, label_dfs = target.copy(), np.zeros(len(sizes))
        for _ in range(_SWEEPS):
            shift = residuals @ weights / total
            intercept, residuals = intercept + shift, residuals - shift
            inverse = np.linalg.inv(scatter + np.diag(penalties[groups]))
            step = inverse @ ((residuals * weights) @ features - penalties[groups] * coefficients)
            coefficients, residuals = coefficients + step, residuals - features @ step
            for place, (codes, count, effect) in enumerate(zip(self._codes, counts, effects, strict=True)):
                penalty = label_penalties[place]
                step = (np.bincount(codes, residuals * weights, len(count)) - penalty * effect) / (count + penalty)
                effect += step
                residuals -= step[codes]
                label_dfs[place] = (count / (count + penalty)).sum()
            # MacKay's update: a group's prior variance is its sum of squares over its degrees of freedom.
            dfs = np.bincount(groups, 1 - penalties[groups] * inverse.diagonal(), 3)
            noise = np.square(residuals) @ weights / max(total - dfs.sum() - label_dfs.sum(), total / 4)
            penalties = np.clip(noise * dfs / (np.bincount(groups, coefficients**2, 3) + _TINY), *_FEATURE_PENALTIES)
            squares = np.array([effect @ effect for effect in effects])
            label_penalties = np.clip(noise * label_dfs / (squares + _TINY), *_LABEL_PENALTIES)
        return intercept, coefficients, np.concatenate([np.zeros(0), *effects])
