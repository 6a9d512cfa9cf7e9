"""The count, mean, scatter and level counts of each class: one pass, or EM where numbers are missing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.distributions.moments import require_representable
from ellipsa.distributions.stack import MixtureStack
from ellipsa.em.steps import scatter
from ellipsa.fit.classification.folds import Folds
from ellipsa.fit.classification.passes import (
    class_moments,
    class_sums,
    count_levels,
    expectation_pass,
    expected_sums,
    level_counts,
    numbers_view,
)
from ellipsa.fit.convergence import variances_of
from ellipsa.kernels.cpu.factors import whiteners_of
from ellipsa.kernels.interface import Components, Sums
from ellipsa.linalg.covariance import EPSILON, require_full_covariance_fits
from ellipsa.models.class_densities import ClassifierInputs
from ellipsa.progress import Reporter
from ellipsa.tables.rows import Block, Rows

# A column is a function of the earlier ones when they leave it under this share of its variance.
_DETERMINED = 1e-12
_SMALLEST_SPREAD = float(np.finfo(np.float64).smallest_normal)


@dataclass(frozen=True)
class ClassSummary:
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

    @property
    def rows_needed(self) -> int:
        """About the fewest that give a covariance of full rank."""
        return 2 + (0 if self.diagonal else len(self.spread))

    def on_diagonal(self) -> "ClassSummary":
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

    def without(self, folds: Folds, rows: Integers) -> "ClassSummary":
        """The summary of the table less these rows of its sample."""
        held = Block(folds.cells.numbers[rows], folds.weights[rows], folds.classes[rows])
        if self.working is None:
            sums = class_sums(held, self.means, self.diagonal)
        else:
            sums = _moved(expected_sums(held, self.working)[0], self.working.means - self.means, self.diagonal)
        counts = np.maximum(self.counts - sums.counts, EPSILON * self.counts)
        _, means, squares = scatter(Sums(counts, -sums.first, self.squares - sums.second), self.means)
        # Subtraction leaves rounding errors of the whole's size, which must not make a variance negative.
        whole = diagonals(self.squares)
        diagonals(squares)[:] += 64 * EPSILON * len(self.spread) * (self.counts / counts)[:, None] * whole
        flat = self.flat | (diagonals(squares).sum(axis=0) <= 1e-9 * whole.sum(axis=0))
        levels = self.level_counts
        if folds.cells.levels is not None:
            levels = levels - count_levels(folds.cells.levels[rows], folds.classes[rows], held.weights, levels.shape)
        return replace(self, counts=counts, means=means, squares=squares, level_counts=levels.clip(0), flat=flat)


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


def summarise(
    rows: Rows, sample: Floats, labels: Integers, diagonal: bool, worth: float
) -> tuple[ClassSummary, ClassifierInputs, Integers]:
    """The summary, the columns that it covers, and the classes that have rows.

    Columns that tell nothing are left out. Where numbers are missing, the summary is only a start for `expected`.
    """
    assert rows.target is not None
    inputs, n_classes = ClassifierInputs.of(rows.schema), len(rows.target.levels)
    numbers = numbers_view(rows, inputs)
    if not diagonal:
        require_full_covariance_fits(len(numbers.schema.columns))
    moments = class_moments(numbers, inputs.numbers_of(sample), labels, n_classes, diagonal)
    present, incomplete = np.flatnonzero(moments.counts), moments.cell_counts is not None
    counts, means, squares = (each[present] for each in moments[:3])
    cell_counts = counts[:, None] if moments.cell_counts is None else moments.cell_counts[present]

    totals = np.where(cell_counts.any(axis=0), cell_counts.sum(axis=0), 1)
    origin = means[cell_counts.argmax(axis=0), np.arange(means.shape[1])]  # about which a constant is exactly zero
    with np.errstate(over="ignore", invalid="ignore"):
        centre = origin + (cell_counts / totals * (means - origin)).sum(axis=0)
        means = np.where(cell_counts > 0, means, centre)
        between, within = (means - centre) * np.sqrt(cell_counts / totals), (diagonals(squares) / totals).sum(axis=0)
        spread = within + np.square(between).sum(axis=0)
    constant = (means == centre).all(axis=0) & (within == 0)
    require_representable(constant | ((spread > _SMALLEST_SPREAD) & (spread < np.inf)), numbers.schema)

    kept = np.flatnonzero(spread)
    if incomplete:
        squares = counts[:, None] * np.where(squares > 0, squares / np.where(squares > 0, cell_counts, 1), within)
        squares = squares if diagonal else squares[:, :, None] * np.eye(len(spread))
    elif not diagonal and len(kept) > 1 and counts.sum() * worth >= 2 * len(kept) + 2:
        overall = (squares.sum(axis=0) / totals + between.T @ between)[kept][:, kept]
        kept = kept[whiteners_of(overall[None])[0].diagonal() ** -2 > _DETERMINED * spread[kept]]
    if len(kept) < len(spread):
        inputs = inputs._replace(numbers=inputs.numbers[kept])
        if not len(kept):
            kept, means, squares, incomplete = np.zeros(1, np.int64), 0 * means, 0 * squares, False
        means, squares = means[:, kept], squares[:, kept] if diagonal else squares[:, kept[:, None], kept]

    levels = (level_counts(rows, inputs, n_classes)[:, present], inputs.level_starts)
    working = Components(np.zeros(len(counts)), means, np.ones(means.shape)) if incomplete else None
    return (
        ClassSummary(counts, means, squares, *levels, worth, spread[kept], within[kept] == 0, working),
        inputs,
        present,
    )


def expected(
    numbers: Rows, summary: ClassSummary, estimate: Callable[[ClassSummary], Floats], exact: bool, report: Reporter
) -> tuple[ClassSummary, int, bool]:
    """EM, with `estimate` as the M-step of the covariances. Returns the steps taken too, and whether they sufficed."""
    tolerance, most_steps = (1e-9, 1000) if exact else (3e-3, 50)
    stack = summary.stack(estimate(summary))
    for step in range(1, most_steps + 1):
        report("Estimating around missing cells", step, None)
        _, means, squares = scatter(expectation_pass(numbers, stack.components)[0], stack.means)
        summary = replace(summary, means=means, squares=squares, working=stack.components)
        previous, stack = stack, summary.stack(estimate(summary))
        sds = np.sqrt(variances_of(stack))
        units = sds**2 if summary.diagonal else sds[:, :, None] * sds[:, None]
        # A mean far from zero cannot move by less than its last digit.
        moves = (np.abs(means - previous.means) - 2 * EPSILON * np.abs(means)) / sds
        if max(moves.max(), np.abs((stack.covariances - previous.covariances) / units).max()) < tolerance:
            return summary, step, True
    return summary, most_steps, False


def loglik(numbers: Rows, summary: ClassSummary, gaussians: Components) -> float:
    """Of the observed cells, given their classes, under a Gaussian per class about the summary's means."""
    levels = 0 if gaussians.log_levels is None else np.vdot(summary.level_counts, gaussians.log_levels)
    if summary.working is not None:
        return float(levels + expectation_pass(numbers, gaussians)[1])
    whiteners = gaussians.whiteners
    whitened = whiteners * diagonals(summary.squares) if gaussians.diagonal else whiteners @ summary.squares
    return float(levels + summary.counts @ gaussians.log_constants - 0.5 * np.vdot(whitened, whiteners))


def _moved(sums: Sums, offsets: Floats, diagonal: bool) -> Sums:
    """The same sums about centres that lie `offsets` behind the present ones."""
    first = sums.first + sums.counts[:, None] * offsets
    if diagonal:
        return Sums(sums.counts, first, diagonals(sums.second) + (sums.first + first) * offsets)
    cross = first[:, :, None] * offsets[:, None] + offsets[:, :, None] * sums.first[:, None]
    return Sums(sums.counts, first, sums.second + cross)
