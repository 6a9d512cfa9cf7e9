"""A Bayes classifier, and the same with boosted trees, which see interactions that its densities miss."""

from collections.abc import Iterator

import numpy as np

from ellipsa.errors import EllipsaError
from ellipsa.fit.boosting import Booster, Growth, bins_for
from ellipsa.fit.classification.classifiers import Choices, fitted, sample_size
from ellipsa.fit.classification.pooling import ClassTrial, HeldOutDensities
from ellipsa.fit.folding import Folded
from ellipsa.kernels.cpu.trees import SOFTMAX
from ellipsa.models.classifier import BoostedClassifier, Classifier, normalised, softened
from ellipsa.progress import Reporter
from ellipsa.tables.rows import Block, Rows

# A class's curvature is at most a quarter of its rows, so leaves may be lighter than for numbers.
_GROWTH = Growth(rate=0.15, lightest=0.5, ridge=1.0)
# A round grows a tree for each class, so many classes get fewer rounds.
_MOST_ROUNDS, _MOST_TREES = 300, 2000
_MOST_CLASSES = 100
# Gaps make mixtures several times dearer than all the trees, so densities are then compared on fewer rows.
_MOST_ROWS_WITH_GAPS = 2500


def classifiers_for(
    rows: Rows, sample: Folded, with_trees: bool, rng: np.random.Generator, report: Reporter
) -> Iterator[tuple[str, Classifier, ClassTrial]]:
    """Each by name, with what it gave to held-out rows."""
    assert rows.target is not None
    choices, n_rows = Choices("auto", "auto", True, rng, report), len(sample.target)
    size = min(n_rows, sample_size(choices, len(rows.target.levels)))
    size = min(size, _MOST_ROWS_WITH_GAPS) if np.isnan(sample.values).any() else size
    spaced = np.arange(size) * n_rows // size
    values = sample.values[spaced]
    block = Block(values, sample.counts[spaced], sample.target[spaced], complete=not np.isnan(values).any())
    bayes, trial, held = fitted(rows, choices, None, (block, sample.worth))
    if trial is None or not held.any():
        raise EllipsaError(f"No class of {rows.target.name} occurs twice, so none can be learnt. Give more rows.")
    if size < n_rows and bayes.fit_info:
        note = f"Classifiers were compared, and any mixtures fitted, on a sample of {size:,} rows."
        bayes = bayes.with_fit_info(bayes.fit_info._replace(notes=(*bayes.fit_info.notes, note)))
    yield "Bayes classifier", bayes, trial

    n_classes = len(bayes.priors)
    if not (with_trees and 1 < n_classes <= _MOST_CLASSES):
        return
    places = {label: place for place, label in enumerate(bayes.target.levels)}
    classes = np.array([places.get(label, -1) for label in rows.target.levels], float)[sample.target.astype(np.intp)]
    bins = bins_for(sample.values, [each.kind == "category" for each in rows.schema.columns], sample.columns.tolist())
    booster = Booster(bins, sample.values, sample.weights, sample.folds, int(rng.integers(2**32)), report)
    log_priors = np.log(bayes.priors)
    trees = booster.fit(SOFTMAX, classes, log_priors[:, None], _GROWTH, min(_MOST_ROUNDS, _MOST_TREES // n_classes))
    if not len(trees.forests[0].trees):
        return

    logs = np.array([softened(trial.logs, log_priors), normalised(trees.held_out.T[spaced[held]]) - log_priors])
    pool = HeldOutDensities(logs.copy(), trial.classes, trial.weights, bayes.priors, may_bend=False).average(
        np.zeros(2, bool)
    )
    powers = np.bincount(pool.chosen, pool.powers, 2).astype(np.float64)
    pooled = trial._replace(logs=normalised(np.tensordot(powers, logs, 1) + log_priors))
    model = BoostedClassifier(**bayes.__getstate__(), bins=bins, forests=trees.forests, powers=powers)
    log_loss, accuracy = pooled.scores()
    yield (
        "Bayes classifier and boosted trees",
        model._replace(held_out_log_loss=log_loss, held_out_accuracy=accuracy),
        pooled,
    )
