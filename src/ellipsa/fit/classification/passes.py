"""Passes over the rows that give sums for each class. `Block.target` numbers the classes from 0."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Integers
from ellipsa.distributions.moments import require_representable
from ellipsa.fit.covariance.incomplete import Observed, merged_observed, observed_in
from ellipsa.kernels.cpu.centring import centre_sums
from ellipsa.kernels.cpu.groups import group_sums
from ellipsa.kernels.interface import Components, Sums
from ellipsa.models.class_densities import ClassifierInputs
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import Schema

# Sums about a centre that is many sds from the mean lose digits. Past this squared distance they are taken again.
_FARTHEST_CENTRE = 1000
# Beyond this many columns the general primitive has a faster way with full covariances.
_WIDEST_GROUPED = 64


class ClassMoments(NamedTuple):
    counts: Floats
    """(K,)"""
    means: Floats
    """(K, d)"""
    squares: Floats
    """(K, d, d), or the diagonal (K, d)."""
    cell_counts: Floats | None = None
    """(K, d): the weight of the observed cells, where some are missing. `squares` is then diagonal."""


def numbers_view(rows: Rows, inputs: ClassifierInputs) -> Rows:
    if len(inputs.numbers):
        return rows.select(inputs.numbers.tolist())
    return rows.transformed(
        lambda block: replace(block, values=inputs.numbers_of(block.values), complete=True), Schema.of_numbers(1)
    )


def by_class(block: Block, n_classes: int) -> Iterator[Block]:
    for position in range(n_classes):
        own = block.target == position
        yield Block(block.values[own], None if block.weights is None else block.weights[own], complete=block.complete)


def class_sums(block: Block, centres: Floats, diagonal: bool) -> Sums:
    """Each class's sums about its own centre. A missing cell makes them NaN."""
    values, weights = block.values, block.weights
    if not kernels.is_tensor(values) and (diagonal or values.shape[1] <= _WIDEST_GROUPED):
        return group_sums(values, weights, np.asarray(block.target), centres, diagonal)
    members = 1.0 * (block.target == kernels.beside(values, np.arange(len(centres))[:, None]))
    return kernels.on(values).weighted_sums(
        values, members if weights is None else members * weights, centres, diagonal
    )


def class_moments(numbers: Rows, sample: Floats, labels: Integers, n_classes: int, diagonal: bool) -> ClassMoments:
    """As a rule one pass, about a sampled row of each class, so that a constant has a scatter of exactly zero."""
    if np.isnan(sample).any():
        return _observed_moments(numbers, n_classes)
    centres = np.tile(sample[0], (n_classes, 1))
    centres[labels] = sample
    for _ in range(4):
        with np.errstate(over="ignore", invalid="ignore"):
            sums = numbers.reduce(partial(class_sums, centres=centres, diagonal=diagonal))
        counts, shifts, squares = sums.counts, sums.first, np.ascontiguousarray(sums.second)
        if np.isnan(shifts).any():
            return _observed_moments(numbers, n_classes)
        offsets, lost = np.array([centre_sums(counts[k], shifts[k], squares[k]) for k in np.flatnonzero(counts)]).T
        centres = centres + shifts
        if offsets.max() <= _FARTHEST_CENTRE:
            break
    require_representable(np.arange(centres.shape[1]) != lost.max(), numbers.schema)
    return ClassMoments(counts, centres, squares)


def _observed_moments(numbers: Rows, n_classes: int) -> ClassMoments:
    def of_block(block: Block) -> list[Observed]:
        # A row with no number at all still counts towards its class.
        return [
            observed_in(own)._replace(n_rows=float(len(own.values) if own.weights is None else own.weights.sum()))
            for own in by_class(block, n_classes)
        ]

    observed = numbers.reduce(of_block, lambda ours, theirs: list(map(merged_observed, ours, theirs)))
    counts, cell_counts, means, squares, lowest, highest = map(np.array, zip(*observed, strict=True))
    means, squares = np.where(lowest == highest, lowest, means), np.where(lowest < highest, squares, 0)
    return ClassMoments(counts, means, squares, cell_counts)


def level_counts(rows: Rows, inputs: ClassifierInputs, n_classes: int) -> Floats:
    """(L, K)"""
    shape = (int(inputs.level_starts[-1]), n_classes)

    def of_block(block: Block) -> Floats:
        levels, classes, weights = map(kernels.to_host, (inputs.levels_of(block.values), block.target, block.weights))
        return count_levels(levels, classes.astype(np.int64), weights, shape)

    return rows.reduce(of_block) if shape[0] else np.zeros(shape)


def count_levels(levels: Integers, classes: Integers, weights: Floats | None, shape: tuple[int, ...]) -> Floats:
    """(L, K), from (n, c) levels."""
    slots = (levels + 1) * shape[1] + classes[:, None]
    each = None if weights is None else np.repeat(weights, levels.shape[1])
    return np.bincount(slots.ravel(), each, (shape[0] + 1) * shape[1])[shape[1] :].reshape(shape).astype(np.float64)


def one_by_one(gaussians: Components) -> list[Components]:
    """Each class's Gaussian by itself."""
    if one_by_one not in gaussians.prepared:
        pairs = zip(gaussians.means, gaussians.whiteners, strict=True)
        gaussians.prepared[one_by_one] = [Components(np.zeros(1), mean[None], factor[None]) for mean, factor in pairs]
    return gaussians.prepared[one_by_one]


def expected_sums(block: Block, gaussians: Components) -> tuple[Sums, float]:
    """Each class's sums about its own Gaussian's mean, exact over missing cells, and the log-likelihood."""
    parts = [
        kernels.on(block.values).expectation(own.values, own.weights, gaussian)[0]
        for own, gaussian in zip(by_class(block, len(gaussians.means)), one_by_one(gaussians), strict=True)
    ]
    sums = (np.concatenate([getattr(part.sums, name) for part in parts]) for name in ("counts", "first", "second"))
    return Sums(*sums), math.fsum(part.logliks[0] for part in parts)


def expectation_pass(numbers: Rows, gaussians: Components) -> tuple[Sums, float]:
    return numbers.reduce(partial(expected_sums, gaussians=gaussians), lambda a, b: (a[0] + b[0], a[1] + b[1]))
