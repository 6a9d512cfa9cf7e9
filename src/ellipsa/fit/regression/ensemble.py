"""Fit an ensemble: its members, how they are averaged, and their spread, all from one set of folds."""

import math
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions.warped import IDENTITY, Polyline, Warped
from ellipsa.fit.boosting import Booster, Growth, bins_for, held_out
from ellipsa.fit.folding import Folded
from ellipsa.fit.regression.additive import Backfitting, basis_for
from ellipsa.fit.regression.warping import best_warp, shape_of
from ellipsa.kernels.cpu.trees import GAMMA, SQUARED
from ellipsa.models.regression.curves import Scaling
from ellipsa.models.regression.ensemble import ErrorSpread, Members, Stack, StackedRegression, with_clues
from ellipsa.progress import Reporter
from ellipsa.tables.schema import Column, Schema

_MOST_ROUNDS = 300
# The size of an error is a noisy target, so its trees are shallow and their leaves large.
_SPREAD_GROWTH, _MOST_SPREAD_ROUNDS = Growth(depth=4, rate=0.12, lightest=20.0, ridge=20.0), 100
# An error counts as at least this share of the typical one, or a few exact hits would send their scale to zero.
_LEAST_ERROR, _SMALLEST_SCALE = 0.02, 1e-9
_WEIGHT_PRIOR_SD = 0.5
# A column is seldom missing if under this share of held-out rows lacked it, or had a label that was new.
_SELDOM = 0.01
# Columns are hidden in turn from about this many rows in all.
_PROBES, _FEWEST_PROBES = 1000, 8


class Trial(NamedTuple):
    """What each row got from the members that did not see it."""

    means: Floats
    distributions: list[Warped]
    """For the rows of each fold."""


def ensemble(
    rows: Folded, schema: Schema, target: Column, seed: int, report: Reporter
) -> tuple[StackedRegression, Trial]:
    """The target must vary."""
    values, weights, folds = rows.values, rows.weights, rows.folds
    scaling = _scaling(rows.target, weights)
    y, is_label = scaling.standardise(rows.target), [column.kind == "category" for column in schema.columns]

    report("Fitting curves and labels", 0, None)
    basis = basis_for(values, schema, rows.columns)
    standard, slots = basis.standardised(basis.filled(values)), basis.slots(values)
    features = basis.features(values, standard)
    backfitting = Backfitting(basis, features, slots, weights, folds)
    additive = backfitting.fit(y)
    booster = Booster(bins_for(values, is_label, rows.columns.tolist()), values, weights, folds, seed, report)
    trees = booster.fit(SQUARED, y, 0.0, Growth(), _MOST_ROUNDS)

    plain = [trees.held_out[0], held_out(additive.values(features, slots), folds)]
    warp = best_warp(y, _stacked(plain, y, weights)[1:] @ plain, weights)
    warped = warp.inverse(y)
    warped_additive = additive if warp is IDENTITY else backfitting.fit(warped)
    offsets = warped_additive.values(features, slots)
    rest = booster.fit(SQUARED, warped, offsets[:, None], Growth(), _MOST_ROUNDS)
    # What the trees explain was noise to the labels' effects, which can now be measured more finely.
    explained = rest.scores[:, 0] - offsets
    refitted = backfitting.fit(warped - explained) if explained.any() else warped_additive

    both = refitted.values(features, slots) + explained
    members = Members(plain[0], plain[1], held_out(offsets, folds), held_out(both, folds))
    stack = _stack(members, warp, y, weights)
    means = stack.mean(members)
    centres = stack.centre(members, means)

    # As for a new row, a row's own copies are not among those that stand behind its label.
    label_counts = np.bincount(slots.ravel(), minlength=basis.slot_starts[-1]).astype(np.float64)
    clues, errors = with_clues(values, centres, label_counts[slots] - 1), warped - centres
    bins = bins_for(clues, is_label + [False] * 3, [*rows.columns.tolist(), *range(len(is_label), clues.shape[1])])
    typical = max(float(np.average(np.abs(errors), weights=weights)), _SMALLEST_SCALE)
    sizes = np.maximum(np.abs(errors), _LEAST_ERROR * typical)
    scales = Booster(bins, clues, weights, folds, seed, report).fit(
        GAMMA, sizes, math.log(typical), _SPREAD_GROWTH, _MOST_SPREAD_ROUNDS
    )
    scale = np.exp(scales.held_out[0])
    spread = ErrorSpread(bins, scales.forests, math.log(typical), shape_of(errors / scale, weights), label_counts)

    new = np.zeros(len(is_label))
    new[basis.categories] = (label_counts[slots] == 1).mean(axis=1)
    habits = (np.isnan(values).mean(axis=0) + new < _SELDOM, new >= _SELDOM)
    ranges = np.array([standard.min(axis=0), standard.max(axis=0)])
    parts = (booster.bins, trees.forests, additive, warped_additive, rest.forests, refitted, stack, spread, ranges)
    model = StackedRegression(target, scaling, basis, *parts, np.zeros(len(is_label)), *habits)

    distributions = []
    for fold in range(folds.max() + 1):
        own = folds == fold
        shape = shape_of((errors / scale)[~own], weights[~own])
        distributions.append(model._distribution(centres[own], scale[own])._replace(shape=shape))
    return model._replace(importances=_importances(model, values)), Trial(scaling.restore(means), distributions)


def _scaling(target: Floats, weights: Floats) -> Scaling:
    span = target[-1] - target[0]  # which keeps the squares within floating point
    shares = (target - target[0]) / span
    mean = np.average(shares, weights=weights)
    return Scaling(
        float(target[0] + mean * span), math.sqrt(np.average(np.square(shares - mean), weights=weights)) * span
    )


def _stack(members: Members, warp: Polyline, target: Floats, weights: Floats) -> Stack:
    stack = Stack(warp, np.zeros(5), np.array([0.0, 0, 0, 1]))
    stack = stack._replace(mean_weights=_stacked(stack.mean_terms(members), target, weights))
    if not stack.bends:
        return stack
    terms = stack.centre_terms(members, stack.mean(members))
    return stack._replace(centre_weights=_stacked(terms, warp.inverse(target), weights))


def _stacked(terms: list[Floats], target: Floats, weights: Floats) -> Floats:
    """An intercept and weights that are not negative, by least squares under a weak prior of equal weights."""
    from scipy.optimize import nnls

    table = np.array([*terms, target])
    centres = np.average(table, axis=1, weights=weights)
    noise = math.sqrt(np.average(np.square(table[:-1] - target), axis=1, weights=weights).min())
    prior = np.column_stack([np.eye(len(terms)), np.full(len(terms), 1 / len(terms))])
    rooted = np.vstack([((table - centres[:, None]) * np.sqrt(weights)).T, prior * (noise / _WEIGHT_PRIOR_SD + 1e-6)])
    found = nnls(rooted[:, :-1], rooted[:, -1])[0]
    return np.array([centres[-1] - found @ centres[:-1], *found])


def _importances(model: StackedRegression, values: Floats) -> Floats:
    width = values.shape[1]
    count = min(len(values), max(_FEWEST_PROBES, _PROBES // width))
    probes = values[((np.arange(count) + 0.5) * len(values) / count).astype(np.intp)]

    def centres(cells: Floats) -> Floats:
        members = model.members(cells)[0]
        return model.stack.centre(members, model.stack.mean(members)).mean(axis=0)

    usual, moves = centres(probes), []
    for columns in np.array_split(np.arange(width), math.ceil(width * count / _PROBES / 2)):
        hidden = np.where((columns[:, None] == np.arange(width))[:, None], np.nan, probes)
        moves.append(centres(hidden.reshape(-1, width)).reshape(len(columns), count) - usual)
    return np.square(np.concatenate(moves)).mean(axis=1)
