"""The count, mean, scatter and level counts of each class: one pass, or EM where numbers are missing."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.distributions.moments import MissingCellsError, moments_by_group, out_of_range
from ellipsa.distributions.stack import MixtureStack
from ellipsa.fit.classification.folds import Folds
from ellipsa.fit.convergence import variances_of
from ellipsa.fit.em import scatter
from ellipsa.fit.incomplete import merged_observed, observed_in
from ellipsa.kernels.cpu.factors import whiteners_of
from ellipsa.kernels.interface import Components, Sums
from ellipsa.linalg.covariance import EPSILON
from ellipsa.models.class_densities import Inputs
from ellipsa.progress import Reporter
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import Schema

# A column is a function of the earlier ones when they leave it under this share of its variance.
_DETERMINED = 1e-12


@dataclass(frozen=True)
class Summary:
    """K classes over d number columns, each of which varies somewhere."""

    counts: Floats
    """(K,): weights."""
    means: Floats
    """(K, d)"""
    squares: Floats
    """(K, d, d), or the diagonal (K, d): summed squares about the means."""
    level_counts: Floats
    """(L, K)"""
    level_starts: Integers
    worth: float
    """Independent rows per unit of weight."""
    spread: Floats
    """(d,): each column's variance over all classes. Zero for the stand-in column of a table without numbers."""
    flat: Booleans
    """(d,): columns that vary within no class."""
    working: Components | None = None
    """The Gaussians under which missing cells were expected, if there are any."""

    @property
    def diagonal(self) -> bool:
        return self.squares.ndim == 2

    def on_diagonal(self) -> "Summary":
        return replace(self, squares=diagonals(self.squares))

    @cached_property
    def level_shares(self) -> Floats | None:
        """(L, K)"""
        overall = self.level_counts.sum(axis=1, keepdims=True)
        return smoothed_shares(self.level_counts * self.worth, overall, self.level_starts)

    def stack(self, covariances: Floats) -> MixtureStack:
        """A Gaussian per class, from a covariance for each or one for all."""
        count = len(self.counts)
        each = np.broadcast_to(covariances, (count, *covariances.shape[1:])).copy()
        return MixtureStack(np.arange(count + 1), np.ones(count), self.means, each, self.level_shares)

    def without(self, folds: Folds, rows: Integers) -> "Summary":
        """The summary of the table less these rows of its sample."""
        held = Block(folds.cells.numbers[rows], folds.weights[rows], folds.classes[rows])
        assert held.weights is not None
        if self.working is None:
            shares = held.weights * (held.target == np.arange(len(self.counts))[:, None])
            sums = kernels.on(held.values).weighted_sums(held.values, shares, self.means, self.diagonal)
        else:
            sums = _moved(_expected_sums(held, one_by_one(self.working))[0], self.working.means - self.means, self)
        counts = np.maximum(self.counts - sums.counts, EPSILON * self.counts)
        _, means, squares = scatter(Sums(counts, -sums.first, self.squares - sums.second), self.means)
        # Subtraction leaves rounding errors of the whole's size, which must not make a variance negative.
        whole = diagonals(self.squares)
        diagonals(squares)[:] += 64 * EPSILON * len(self.spread) * (self.counts / counts)[:, None] * whole
        flat = self.flat | (diagonals(squares).sum(axis=0) <= 1e-9 * whole.sum(axis=0))
        level_counts = self.level_counts
        if folds.cells.levels is not None:
            held_counts = count_levels(folds.cells.levels[rows], folds.classes[rows], held.weights, level_counts.shape)
            level_counts = np.maximum(level_counts - held_counts, 0)
        return replace(self, counts=counts, means=means, squares=squares, level_counts=level_counts, flat=flat)


def diagonals(squares: Floats) -> Floats:
    """A view, (K, d), of (K, d, d) or of (K, d) itself."""
    return squares if squares.ndim == 2 else np.einsum("kii->ki", squares)


def smoothed_shares(counts: Floats, towards: Floats, starts: Integers) -> Floats | None:
    """Each category's (L, K) level counts as shares, with half a row per level added in the proportions `towards`.

    A level that `towards` lacks gets the share 1 throughout, so that it counts as a missing cell.
    """
    if not len(counts):
        return None

    def per_category(entries: Floats) -> Floats:
        return np.repeat(np.add.reduceat(entries, starts[:-1]), np.diff(starts), axis=0)

    seen = towards > 0
    added = per_category(seen / 2) * towards / np.where(seen, per_category(towards), 1)
    return np.where(seen, counts + added, 1) / np.where(seen, per_category(counts + added), 1)


def count_levels(levels: Integers, classes: Integers, weights: Floats | None, shape: tuple[int, ...]) -> Floats:
    """(L, K), from (n, c) levels."""
    slots = (levels + 1) * shape[1] + classes[:, None]
    each = None if weights is None else np.repeat(weights, levels.shape[1])
    return np.bincount(slots.ravel(), each, (shape[0] + 1) * shape[1])[shape[1] :].reshape(shape).astype(np.float64)


def summarise(rows: Rows, diagonal: bool, worth: float) -> tuple[Summary, Inputs, Integers]:
    """The summary, the columns that it covers, and the classes that have rows.

    Columns that tell nothing are left out. Where numbers are missing, the summary is only a start for `expected`.
    """
    assert rows.target is not None
    inputs, n_classes = Inputs.of(rows.schema), len(rows.target.levels)
    numbers = numbers_view(rows, inputs)
    try:
        moments = moments_by_group(numbers, n_classes, diagonal)
        counts, means, squares = (np.array([getattr(m, name) for m in moments]) for name in ("count", "mu", "scatter"))
        cell_counts, incomplete = np.broadcast_to(counts[:, None], means.shape), False
    except MissingCellsError:
        counts, cell_counts, means, squares = _observed_by_class(numbers, n_classes)
        incomplete = True
    present = np.flatnonzero(counts)
    counts, cell_counts, means, squares = counts[present], cell_counts[present], means[present], squares[present]

    totals = np.where(cell_counts.any(axis=0), cell_counts.sum(axis=0), 1)
    origin = means[cell_counts.argmax(axis=0), np.arange(means.shape[1])]  # about which a constant is exactly zero
    centre = origin + (cell_counts / totals * (means - origin)).sum(axis=0)
    means = np.where(cell_counts > 0, means, centre)
    between, within = (means - centre) * np.sqrt(cell_counts / totals), (diagonals(squares) / totals).sum(axis=0)
    with np.errstate(over="ignore"):
        spread = within + np.square(between).sum(axis=0)
    if not (spread < np.inf).all():
        raise out_of_range(numbers.schema.names[(spread < np.inf).argmin()])
    kept = np.flatnonzero(spread)
    if incomplete:
        squares = counts[:, None] * np.where(squares > 0, squares / np.where(squares > 0, cell_counts, 1), within)
        squares = squares if diagonal else squares[:, :, None] * np.eye(len(spread))
    elif not diagonal and len(kept) > 1 and counts.sum() * worth >= 2 * len(kept) + 2:
        overall = (squares.sum(axis=0) / totals + between.T @ between)[np.ix_(kept, kept)]
        kept = kept[whiteners_of(overall[None])[0].diagonal() ** -2 > _DETERMINED * spread[kept]]
    inputs = inputs._replace(numbers=inputs.numbers[kept])
    if not len(kept):
        kept, means, squares, incomplete = np.zeros(1, np.int64), 0 * means, 0 * squares, False
    if len(kept) < len(spread):
        means, squares = means[:, kept], squares[:, kept] if diagonal else squares[:, *np.ix_(kept, kept)]

    level_counts = np.zeros((inputs.level_starts[-1], n_classes))
    if len(level_counts):
        level_counts = rows.reduce(partial(_level_counts, inputs=inputs, shape=level_counts.shape))
    columns = (inputs.level_starts, worth, spread[kept], within[kept] == 0)
    working = Components(np.zeros(len(counts)), means, np.ones(means.shape)) if incomplete else None
    return Summary(counts, means, squares, level_counts[:, present], *columns, working), inputs, present


def numbers_view(rows: Rows, inputs: Inputs) -> Rows:
    if len(inputs.numbers):
        return rows.select(inputs.numbers.tolist())
    return rows.transformed(
        lambda block: replace(block, values=inputs.numbers_of(block.values), complete=True), Schema.of_numbers(1)
    )


def expected(
    numbers: Rows, summary: Summary, estimate: Callable[[Summary], Floats], exact: bool, report: Reporter
) -> tuple[Summary, int, bool]:
    """EM, with `estimate` as the M-step of the covariances. Returns the steps taken too, and whether they sufficed."""
    tolerance, most_steps = (1e-9, 1000) if exact else (3e-3, 50)
    stack = summary.stack(estimate(summary))
    for step in range(1, most_steps + 1):
        report("Estimating around missing cells", step, None)
        _, means, squares = scatter(_pass(numbers, stack.components)[0], stack.means)
        summary = replace(summary, means=means, squares=squares, working=stack.components)
        previous, stack = stack, summary.stack(estimate(summary))
        sds = np.sqrt(variances_of(stack))
        units = sds**2 if summary.diagonal else sds[:, :, None] * sds[:, None]
        # A mean far from zero cannot move by less than its last digit.
        moves = (np.abs(means - previous.means) - 2 * EPSILON * np.abs(means)) / sds
        if max(moves.max(), np.abs((stack.covariances - previous.covariances) / units).max()) < tolerance:
            return summary, step, True
    return summary, most_steps, False


def loglik(numbers: Rows, summary: Summary, gaussians: Components) -> float:
    """Of the observed cells, given their classes, under a Gaussian per class about the summary's means."""
    levels = 0 if gaussians.log_levels is None else np.vdot(summary.level_counts, gaussians.log_levels)
    if summary.working is not None:
        return float(levels + _pass(numbers, gaussians)[1])
    whiteners = gaussians.whiteners
    whitened = whiteners * diagonals(summary.squares) if gaussians.diagonal else whiteners @ summary.squares
    return float(levels + summary.counts @ gaussians.log_constants - 0.5 * np.vdot(whitened, whiteners))


def by_class(block: Block, n_classes: int) -> Iterator[Block]:
    for position in range(n_classes):
        own = block.target == position
        yield Block(block.values[own], None if block.weights is None else block.weights[own], complete=block.complete)


def _observed_by_class(numbers: Rows, n_classes: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Each class's weight, and (K, d) weights, means and summed squares of its observed cells."""

    def of_block(block: Block) -> list:
        return [
            observed_in(own)._replace(n_rows=float(len(own.values) if own.weights is None else own.weights.sum()))
            for own in by_class(block, n_classes)
        ]

    observed = numbers.reduce(of_block, lambda ours, theirs: list(map(merged_observed, ours, theirs)))
    counts, cell_counts, means, squares, lowest, highest = map(np.array, zip(*observed, strict=True))
    return counts, cell_counts, np.where(lowest == highest, lowest, means), np.where(lowest < highest, squares, 0)


def _level_counts(block: Block, inputs: Inputs, shape: tuple[int, ...]) -> Floats:
    levels, classes = kernels.to_host(inputs.levels_of(block.values)), kernels.to_host(block.target).astype(np.int64)
    return count_levels(levels, classes, kernels.to_host(block.weights), shape)


def one_by_one(gaussians: Components) -> list[Components]:
    if "classes" not in gaussians.prepared:
        pairs = zip(gaussians.means, gaussians.whiteners, strict=True)
        gaussians.prepared["classes"] = [Components(np.zeros(1), mean[None], factor[None]) for mean, factor in pairs]
    return gaussians.prepared["classes"]


def _pass(numbers: Rows, gaussians: Components) -> tuple[Sums, float]:
    return numbers.reduce(partial(_expected_sums, each=one_by_one(gaussians)), lambda a, b: (a[0] + b[0], a[1] + b[1]))


def _expected_sums(block: Block, each: list[Components]) -> tuple[Sums, float]:
    """Each class's sums about its own Gaussian's mean, and the log-likelihood."""
    parts = [
        kernels.on(block.values).expectation(own.values, own.weights, gaussian)[0]
        for own, gaussian in zip(by_class(block, len(each)), each, strict=True)
    ]
    sums = (np.concatenate([getattr(part.sums, name) for part in parts]) for name in ("counts", "first", "second"))
    return Sums(*sums), math.fsum(part.logliks[0] for part in parts)


def _moved(sums: Sums, offsets: Floats, like: Summary) -> Sums:
    """The same sums about centres that lie `offsets` behind the present ones, shaped like a summary's."""
    first = sums.first + sums.counts[:, None] * offsets
    if like.diagonal:
        return Sums(sums.counts, first, diagonals(sums.second) + (sums.first + first) * offsets)
    cross = first[:, :, None] * offsets[:, None] + offsets[:, :, None] * sums.first[:, None]
    return Sums(sums.counts, first, sums.second + cross)
