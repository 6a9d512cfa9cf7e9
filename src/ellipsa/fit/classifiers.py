"""Bayes classifiers: a prior times a density for each class."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import ColumnKey, Floats, Seed, TableLike
from ellipsa.distributions import parameters
from ellipsa.distributions.stack import MixtureStack
from ellipsa.errors import EllipsaError, require_choice
from ellipsa.fit.classification.folds import Family, Folds, dealt, merged
from ellipsa.fit.classification.gaussians import Amounts, Gaussians, cautious, plain
from ellipsa.fit.classification.mixtures import Mixtures
from ellipsa.fit.classification.pooling import Evidence, Pool
from ellipsa.fit.classification.refitted import Refitted
from ellipsa.fit.classification.summary import Summary, expected, loglik, numbers_view, summarise
from ellipsa.fit.classification.windows import Windows
from ellipsa.fit.gaussians import METHODS
from ellipsa.linalg.checks import finite_array
from ellipsa.models.class_densities import Member
from ellipsa.models.classifier import Classifier
from ellipsa.progress import Progress, Reporter, reporting
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import listing
from ellipsa.values import FitInfo

_SHAPES = ("full", "tied", "diagonal")
_DENSITIES = ("auto", *_SHAPES, "mixture", "parzen")
_AMOUNTS = {
    "full": [Amounts(*pair) for pair in product((0, 0.25, 0.6), (0, 0.03, 0.2, 0.6))],
    "tied": [Amounts(1, shrinkage) for shrinkage in (0, 0.03, 0.2, 0.6)],
    "diagonal": [Amounts(pooling, 0) for pooling in (0, 0.25, 0.6, 1)],
}
_MIXTURE_SIZES = (2, 3, 5, 8)
# Sample sizes: for a few amounts of one shape, and for densities that are fitted to the sample itself.
_FEW_ROWS, _MANY_ROWS = 2048, 8192
_HELD_OUT_CELLS = 2**17
# Bounds on classes * columns**2, past which the default leaves out mixtures, then full, and then tied covariances.
_MIXTURE_ENTRIES, _FULL_ENTRIES, _TIED_ENTRIES = 2**17, 2**20, 2**23


def classifier(
    X: TableLike,
    y: Any,
    density: str = "auto",
    estimator: str = "auto",
    priors: Any = None,
    calibrate: bool = True,
    *,
    weights: Any = None,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    rng: Seed = 0,
    progress: Progress = None,
) -> Classifier:
    """Fit a density to each class, and classify by Bayes' rule. Columns may be numbers, dates or categories.

    Gaussians take one pass, or repeated passes (EM) where numbers are missing. Mixtures are fitted to a bounded sample,
    on which every choice is also made, by cross-validation. Parzen windows need the rows, and keep them.

    Args:
        y: A label for each row, or the name of the column that holds them.
        density: "full" (quadratic discriminant analysis), "tied" (linear), "diagonal" (naive Bayes), "mixture" or
            "parzen". "auto" averages Gaussians and mixtures, weighted by their held-out log-loss.
        estimator: For Gaussian densities, a method of `fit.gaussian`. "auto" tries several amounts of shrinkage.
        priors: The classes' probabilities, in sorted order or as a dict, or "uniform". By default their shares.
        calibrate: Sharpen or soften the probabilities so that they hold on held-out rows.
        ignore: Columns not to classify by.
        categorical: Number columns to treat as categories.
        rng: Picks the sample, and the starts of mixtures.
    """
    require_choice("density", density, _DENSITIES)
    require_choice("estimator", estimator, ("auto", *METHODS))
    generator = parameters.generator(rng)
    with reporting(progress) as report:
        columns = {"weights": weights, "ignore": ignore, "categorical": categorical}
        rows = open_rows(X, mixed=True, target=y, target_kind="category", report=report, **columns)
        if rows.target is None or rows.target.kind != "category":
            raise EllipsaError("A classifier needs labels. Give y: one for each row, or the name of their column.")
        return _fit(rows, density, estimator, priors, bool(calibrate), generator, report)


def _fit(
    rows: Rows, density: str, estimator: str, priors: Any, calibrate: bool, rng: np.random.Generator, report: Reporter
) -> Classifier:
    assert rows.target is not None
    n_labels, one_shape = len(rows.target.levels), density in _SHAPES
    size = _FEW_ROWS if one_shape else int(np.clip(_HELD_OUT_CELLS // max(1, n_labels), _FEW_ROWS, _MANY_ROWS))
    sample = rows.sample(size, rng)
    if not len(sample.values):
        raise EllipsaError("The table has no rows of positive weight. Give some.")
    sampled = len(sample.values) == size < rows.n_rows
    values, labels, sample_weights, worth = merged(sample)

    entries = n_labels * sum(column.kind != "category" for column in rows.schema.columns) ** 2
    bounds = {"full": _FULL_ENTRIES, "tied": _TIED_ENTRIES, "diagonal": np.inf}
    shapes = [density] if one_shape else [shape for shape in _SHAPES if entries <= bounds[shape]]
    diagonal = shapes == ["diagonal"] or (density in ("mixture", "parzen") and entries > _MIXTURE_ENTRIES)
    summary, inputs, present = summarise(rows, diagonal and estimator not in ("mcd", "glasso"), worth)
    target = rows.target._replace(levels=tuple(rows.target.levels[position] for position in present))
    shares = summary.counts / summary.counts.sum()
    class_priors = _checked_priors(priors, target.levels, shares)
    numbers = numbers_view(rows, inputs)
    if len(present) < n_labels:
        numbers, labels = numbers.transformed(partial(_renumbered, present)), np.searchsorted(present, labels)

    n_steps, converged = None, None
    if summary.working is not None:
        exact = one_shape and estimator in ("mle", "unbiased")
        estimate = partial(plain, estimator="mle", tied=density == "tied") if exact else cautious
        summary, n_steps, converged = expected(numbers, summary, estimate, exact, report)

    # Rows outside the sample are never held out, so with enough of them two folds lose as little as ten.
    n_folds = 2 if one_shape and rows.n_rows > 4 * size and sampled else 5
    folds = Folds(inputs.cells(values, sample.complete), labels, sample_weights, dealt(labels, n_folds))
    families = _families(numbers, summary, folds, density, estimator, shapes, rng)
    candidates = [(family, index) for family in families for index in range(len(family.names))]
    pool, scores = Pool(np.zeros(1, np.int64), np.ones(1)), (None, None)
    notes = list(rows.notes)
    if calibrate or len(candidates) > 1:
        evidence = _evidence(families, folds, worth, shares, report)
        pool = evidence.average() if density in ("auto", "mixture") else evidence.best()
        pool = pool if calibrate else pool._replace(powers=pool.powers / pool.powers.sum())
        scores = evidence.scores(pool)
        if sampled:
            notes.append(f"Densities were compared, and any mixtures fitted, on a sample of {size:,} rows.")

    order = np.argsort(-pool.powers, kind="stable")
    chosen = [candidates[each] for each in pool.chosen[order]]
    members = tuple(family.member(index) for family, index in chosen)
    member_shares = (pool.powers[order] / pool.powers.sum()).tolist()
    member_weights = {family.names[index]: share for (family, index), share in zip(chosen, member_shares, strict=True)}
    unused = np.setdiff1d(np.arange(len(rows.schema.columns)), [*inputs.numbers, *inputs.categories])
    if len(unused):
        names = listing([rows.schema.names[position] for position in unused])
        notes.append(f"Left out as constant, empty or an exact function of other columns: {names}.")
    likelihood = (None, None)
    if one_shape and estimator not in ("mcd", "glasso"):
        likelihood = _likelihood(numbers, summary, members[0], density, class_priors)
    info = FitInfo(likelihood[0], float(summary.counts.sum()), likelihood[1], n_steps, converged, tuple(notes))
    sharpness = float(pool.powers.sum()) if calibrate else 1.0
    return Classifier(
        rows.schema, target, class_priors, inputs, members, member_weights, sharpness, *scores, fit_info=info
    )


def _families(
    numbers: Rows,
    summary: Summary,
    folds: Folds,
    density: str,
    estimator: str,
    shapes: list[str],
    rng: np.random.Generator,
) -> list[Family]:
    if density == "parzen":
        return [Windows(numbers, summary, rng)]
    if density == "mixture":
        return [Mixtures(summary, folds, (1, *_MIXTURE_SIZES), rng)]
    if estimator in ("mcd", "glasso"):
        return [Refitted(numbers, summary, shapes, estimator)]
    if estimator != "auto":
        return [Gaussians.textbook(summary, shape, estimator) for shape in shapes]
    families: list[Family] = [Gaussians.shrunk(summary, shape, _AMOUNTS[shape]) for shape in shapes]
    if density == "auto" and summary.squares.size <= _MIXTURE_ENTRIES:
        families.append(Mixtures(summary, folds, _MIXTURE_SIZES, rng))
    return families


def _evidence(families: list[Family], folds: Folds, worth: float, shares: Floats, report: Reporter) -> Evidence:
    logs = []
    for done, family in enumerate(families):
        report("Comparing densities", done, len(families))
        logs.append(family.held_out(folds))
    held = slice(None) if folds.folds.min() >= 0 else folds.folds >= 0
    return Evidence(
        np.ascontiguousarray(np.concatenate(logs)[:, held]), folds.classes[held], folds.weights[held] * worth, shares
    )


def _renumbered(present: Any, block: Block) -> Block:
    """Number the classes without those that have no weight, whose rows go to a neighbour and still weigh nothing."""
    positions = np.searchsorted(present[:-1], kernels.to_host(block.target))
    return replace(block, target=kernels.beside(block.target, positions))


def _checked_priors(priors: Any, classes: tuple[Any, ...], shares: Floats) -> Floats:
    if priors is None:
        return shares
    if isinstance(priors, str):
        require_choice("priors", priors, ["uniform"])
        return np.full(len(classes), 1 / len(classes))
    names = listing([repr(label) for label in classes])
    if hasattr(priors, "labels"):
        priors = dict(zip(priors.labels, priors.probabilities, strict=True))
    if hasattr(priors, "keys"):
        if set(priors.keys()) != set(classes):
            raise EllipsaError(f"priors has the keys {list(priors.keys())}; give one for each class: {names}.")
        priors = [priors[label] for label in classes]
    given = finite_array("priors", priors)
    if given.shape != shares.shape or given.min() < 0 or abs(given.sum() - 1) > 1e-5:
        raise EllipsaError(f"priors is {given}; give probabilities that sum to 1, one for each class: {names}.")
    return given / given.sum()


def _likelihood(numbers: Rows, summary: Summary, member: Member, shape: str, priors: Floats) -> tuple[float, int]:
    """The log-likelihood of the rows with their labels, under one Gaussian per class, and its number of parameters."""
    assert isinstance(member, MixtureStack)
    n_classes, width = len(priors), int(np.count_nonzero(summary.spread))
    triangle = width * (width + 1) // 2
    spreads = {"full": n_classes * triangle, "tied": triangle, "diagonal": n_classes * width}[shape]
    free_levels = int(np.count_nonzero(summary.level_counts.sum(axis=1))) - (len(summary.level_starts) - 1)
    with np.errstate(divide="ignore"):
        total = float(summary.counts @ np.log(priors)) + loglik(numbers, summary, member.components)
    return total, n_classes * (1 + width + free_levels) - 1 + spreads
