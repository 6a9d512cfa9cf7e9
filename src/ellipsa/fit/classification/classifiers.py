"""Bayes classifiers: a prior times a density for each class."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Booleans, ColumnKey, Floats, Seed, TableLike
from ellipsa.distributions import parameters
from ellipsa.distributions.kernel.shapes import SHAPES
from ellipsa.distributions.stack import MixtureStack
from ellipsa.errors import EllipsaError, require_choice
from ellipsa.fit.classification.folds import Family, Folds, by_class_in_turn
from ellipsa.fit.classification.gaussians import Gaussians, cautious, plain
from ellipsa.fit.classification.mixtures import Mixtures
from ellipsa.fit.classification.passes import numbers_view
from ellipsa.fit.classification.pooling import ChosenPowers, ClassTrial, HeldOutDensities
from ellipsa.fit.classification.refitted import Refitted
from ellipsa.fit.classification.summary import ClassSummary, expected, loglik, summarise
from ellipsa.fit.classification.windows import Windows
from ellipsa.fit.covariance.gaussians import METHODS
from ellipsa.kernels.threads import one_blas_thread
from ellipsa.linalg.checks import finite_array
from ellipsa.models.class_densities import ClassifierInputs, Member
from ellipsa.models.classifier import Classifier
from ellipsa.progress import Progress, Reporter, reporting
from ellipsa.tables.distinct import observations
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import Schema, listing
from ellipsa.values import FitInfo

_SHAPES = ("full", "tied", "diagonal")
_DENSITIES = ("auto", *_SHAPES, "mixture", "parzen")
_ALWAYS_CLASSES = 100  # so few labels are classes, however few rows each has
_MIXTURE_SIZES = (2, 3, 5, 8)
# Sample sizes: for a few amounts of one shape, and for densities that are fitted to the sample itself.
_FEW_ROWS, _MANY_ROWS = 2048, 8192
# With many classes the sample is smaller, to bound rows * classes.
_HELD_OUT_CELLS, _FEWEST_ROWS = 2**18, 256
# Bounds on classes * columns**2, past which the default leaves out mixtures, then full, and then tied covariances.
_MIXTURE_ENTRIES, _FULL_ENTRIES, _TIED_ENTRIES = 2**17, 2**20, 2**23


class Choices(NamedTuple):
    density: str
    estimator: str
    calibrate: bool
    rng: np.random.Generator
    report: Reporter
    window: str = "gaussian"

    @property
    def one_shape(self) -> bool:
        return self.density in _SHAPES

    @property
    def refits(self) -> bool:
        """Whether the estimator needs more than a class's moments."""
        return self.estimator in ("mcd", "glasso")


class _Chosen(NamedTuple):
    """The last fields of a `Classifier`."""

    members: tuple[Member, ...]
    member_weights: dict[str, float]
    sharpness: float
    knee: float | None
    held_out_log_loss: float | None
    held_out_accuracy: float | None


def classifier(
    X: TableLike,
    y: Any,
    density: str = "auto",
    estimator: str = "auto",
    priors: Any = None,
    calibrate: bool = True,
    *,
    window: str = "gaussian",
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
        window: For "parzen": "gaussian", "box" or "epanechnikov".
        ignore: Columns not to classify by.
        categorical: Number columns to treat as categories.
        rng: Picks the sample, and the starts of mixtures.
    """
    require_choice("density", density, _DENSITIES)
    require_choice("estimator", estimator, ("auto", *METHODS))
    require_choice("window", window, SHAPES)
    if window != "gaussian" and density != "parzen":
        raise EllipsaError(f"window={window!r} shapes a Parzen density. Give density='parzen' with it.")
    generator = parameters.generator(rng)
    with reporting(progress) as report, one_blas_thread():
        columns = {"weights": weights, "ignore": ignore, "categorical": categorical}
        rows = open_rows(X, mixed=True, target=y, target_kind="category", report=report, **columns)
        if rows.target is None or rows.target.kind != "category":
            raise EllipsaError("A classifier needs labels. Give y: one for each row, or the name of their column.")
        return fitted(rows, Choices(density, estimator, bool(calibrate), generator, report, window), priors)[0]


def sample_size(choices: Choices, n_labels: int) -> int:
    """How many rows the candidates are compared on."""
    return min(_FEW_ROWS if choices.one_shape else _MANY_ROWS, max(_FEWEST_ROWS, _HELD_OUT_CELLS // max(1, n_labels)))


def fitted(
    rows: Rows, choices: Choices, priors: Any, observed: tuple[Block, float] | None = None
) -> tuple[Classifier, ClassTrial | None, Booleans]:
    """The classifier, what it gave to held-out rows, and which of its sample they are.

    Args:
        observed: The `observations` of a sample, in place of one drawn here.
    """
    assert rows.target is not None
    n_labels = len(rows.target.levels)
    if n_labels > max(_ALWAYS_CLASSES, rows.n_rows / 1.5):
        raise EllipsaError(
            f"{rows.target.name} has {n_labels:,} different labels in {rows.n_rows:,} rows, so it does not hold "
            "classes. For a quantity, fit a regression."
        )
    size = sample_size(choices, n_labels)
    sample = observed[0] if observed else rows.sample(size, choices.rng)
    if not len(sample.values):
        raise EllipsaError("The table has no rows of positive weight. Give some.")
    sampled = not observed and len(sample.values) == size < rows.n_rows
    sample, worth = observed or observations(sample)
    values, labels, weights = sample.values, np.asarray(sample.target, np.int64), np.asarray(sample.weights)

    shapes = _shapes(choices, n_labels, sum(column.kind != "category" for column in rows.schema.columns))
    summary, inputs, present = summarise(rows, values, labels, shapes == ["diagonal"] and not choices.refits, worth)
    target = rows.target._replace(levels=tuple(rows.target.levels[position] for position in present))
    class_priors = _checked_priors(priors, target.levels, summary.counts / summary.counts.sum())
    numbers = numbers_view(rows, inputs)
    if len(present) < n_labels:
        numbers, labels = numbers.transformed(partial(_renumbered, present)), np.searchsorted(present, labels)

    n_steps, converged = None, None
    if summary.working is not None:
        exact = choices.one_shape and choices.estimator in ("mle", "unbiased")
        estimate = partial(plain, estimator="mle", tied=choices.density == "tied") if exact else cautious
        summary, n_steps, converged = expected(numbers, summary, estimate, exact, choices.report)

    # Rows outside the sample are never held out, so with enough of them two folds lose as little as five.
    n_folds = 2 if choices.one_shape and sampled and rows.n_rows > 4 * size else 5
    folds = Folds(
        inputs.cells(values, sample.complete),
        labels,
        weights,
        by_class_in_turn(labels, weights, summary.counts, n_folds),
    )
    chosen, trial = _chosen(_families(numbers, summary, folds, shapes, choices), summary, folds, choices)

    notes = [*rows.notes, *_unused_note(rows.schema, inputs)]
    if sampled and chosen.held_out_log_loss is not None:
        notes.append(f"Densities were compared, and any mixtures fitted, on a sample of {size:,} rows.")
    likelihood, n_parameters = None, None
    if choices.one_shape and not choices.refits:
        likelihood, n_parameters = _likelihood(numbers, summary, chosen.members[0], choices.density, class_priors)
    info = FitInfo(likelihood, float(summary.counts.sum()), n_parameters, n_steps, converged, tuple(notes))
    return Classifier(rows.schema, target, class_priors, inputs, *chosen, fit_info=info), trial, folds.folds >= 0


def _shapes(choices: Choices, n_classes: int, width: int) -> list[str]:
    """The shapes of covariance to try."""
    if choices.one_shape:
        return [choices.density]
    entries = n_classes * width**2
    if width < 2:
        return ["diagonal"]
    if choices.density != "auto":
        return ["full" if entries <= _MIXTURE_ENTRIES else "diagonal"]
    return ["full"] * (entries <= _FULL_ENTRIES) + ["tied"] * (entries <= _TIED_ENTRIES) + ["diagonal"]


def _families(numbers: Rows, summary: ClassSummary, folds: Folds, shapes: list[str], choices: Choices) -> list[Family]:
    if choices.density == "parzen":
        return [Windows(numbers, summary, choices.window, choices.rng)]
    if choices.density == "mixture":
        return [Mixtures(summary, folds, (1, *_MIXTURE_SIZES), choices.rng)]
    if choices.refits:
        return [Refitted(numbers, summary, shapes, choices.estimator)]
    families: list[Family] = [Gaussians(summary, shape, choices.estimator) for shape in shapes]
    if choices.density == choices.estimator == "auto" and summary.means.size * len(summary.spread) <= _MIXTURE_ENTRIES:
        families.append(Mixtures(summary, folds, _MIXTURE_SIZES, choices.rng))
    return families


def _chosen(
    families: list[Family], summary: ClassSummary, folds: Folds, choices: Choices
) -> tuple[_Chosen, ClassTrial | None]:
    candidates = [(family, index) for family in families for index in range(len(family.names))]
    if len(candidates) == 1 and not choices.calibrate:
        return _Chosen((families[0].member(0),), {families[0].names[0]: 1.0}, 1.0, None, None, None), None

    logs, held = [], folds.folds >= 0
    for done, family in enumerate(families):
        choices.report("Comparing densities", done, len(families))
        logs.append(family.held_out(folds).compress(held, axis=1))
    weights, shares = folds.weights[held] * summary.worth, summary.counts / summary.counts.sum()
    evidence = HeldOutDensities(np.concatenate(logs), folds.classes[held], weights, shares, may_bend=choices.calibrate)
    if choices.density in ("auto", "mixture"):
        pool = evidence.average(np.array([family.shares_covariance(index) for family, index in candidates]))
    else:
        pool = evidence.best()

    member_weights = pool.powers / pool.powers.sum()
    sharpness = float(pool.powers.sum()) if choices.calibrate else 1.0
    kept = [(candidates[pool.chosen[each]], float(member_weights[each])) for each in np.argsort(-member_weights)]
    trial = evidence.trial(ChosenPowers(pool.chosen, sharpness * member_weights))
    return _Chosen(
        tuple(family.member(index) for (family, index), _ in kept),
        {family.names[index]: weight for (family, index), weight in kept},
        sharpness,
        evidence.knee,
        *trial.scores(),
    ), trial


def _unused_note(schema: Schema, inputs: ClassifierInputs) -> list[str]:
    used = {*inputs.numbers.tolist(), *inputs.categories.tolist()}
    unused = [name for position, name in enumerate(schema.names) if position not in used]
    return [f"Left out as constant, empty or an exact function of others: {listing(unused)}."] if unused else []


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


def _likelihood(numbers: Rows, summary: ClassSummary, member: Member, shape: str, priors: Floats) -> tuple[float, int]:
    """The log-likelihood of the rows with their labels, under one Gaussian per class, and its number of parameters."""
    assert isinstance(member, MixtureStack)
    n_classes, width = len(priors), int(np.count_nonzero(summary.spread))
    triangle = width * (width + 1) // 2
    spreads = {"full": n_classes * triangle, "tied": triangle, "diagonal": n_classes * width}[shape]
    free_levels = int(np.count_nonzero(summary.level_counts.sum(axis=1))) - (len(summary.level_starts) - 1)
    with np.errstate(divide="ignore"):
        total = float(summary.counts @ np.log(priors)) + loglik(numbers, summary, member.components)
    return total, n_classes * (1 + width + free_levels) - 1 + spreads
