"""How well a model predicts rows that it was not fitted to."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.models.classifier import Classifier
from ellipsa.models.regression.base import Regression
from ellipsa.tables.memory import ArrayRows
from ellipsa.tables.rows import Block, Rows
from ellipsa.values import Frozen

N_FOLDS = 5
# Once this many rows are scored, further folds would not change a choice.
_ENOUGH_ROWS = 3000


class HeldOut(Frozen):
    """Scores by cross-validation."""

    n_rows: int
    """How many rows were scored. Copies of a row count once."""
    log_loss: float
    """The mean negative log-likelihood of the targets, in nats. Lower is better."""
    coverage: float
    """The share of targets inside their interval, or among the fewest classes whose probabilities reach the level."""
    rmse: float | None = None
    """For numbers: the root mean squared error."""
    accuracy: float | None = None
    """For classes: the share predicted right."""


def cross_validate(fit: Callable[[Rows], Any], rows: Rows, sample: Block, folds: Integers, level: float) -> HeldOut:
    """Fit without each fold of a sample of `rows`, and score on it."""
    assert sample.target is not None
    scores, weights = [], []
    for fold in range(N_FOLDS):
        held = folds == fold
        training = None if sample.weights is None else sample.weights[~held]
        model = fit(ArrayRows(sample.values[~held], rows.schema, training, sample.target[~held], rows.target))
        values = _without_new_levels(sample.values, held, rows)
        if not isinstance(model, Regression):
            known = np.isin(sample.target[held], sample.target[~held])
            held[held], values = known, values[known]
        new = ArrayRows(values, rows.schema, None, sample.target[held], rows.target)
        scores.append((_score_numbers if isinstance(model, Regression) else _score_classes)(model, new, level))
        weights.append(np.ones(len(values)) if sample.weights is None else sample.weights[held])
        if sum(map(len, weights)) >= _ENOUGH_ROWS:
            break

    losses, covered, errors = np.concatenate(scores, axis=1)
    counts = np.concatenate(weights)
    log_loss, coverage = np.average([losses, covered], axis=1, weights=counts).tolist()
    if isinstance(model, Regression):
        return HeldOut(len(counts), log_loss, coverage, rmse=math.hypot(*(errors * np.sqrt(counts / counts.sum()))))
    return HeldOut(len(counts), log_loss, coverage, accuracy=1 - float(np.average(errors, weights=counts)))


def _without_new_levels(values: Floats, held: Booleans, rows: Rows) -> Floats:
    """The held-out rows, in which a category that only they have counts as missing."""
    new = values[held]
    for place, column in enumerate(rows.schema.columns):
        if column.kind == "category":
            new[~np.isin(new[:, place], values[~held, place]), place] = np.nan
    return new


def _score_numbers(model: Regression, rows: ArrayRows, level: float) -> Floats:
    prediction, y = model.predict(rows, level), rows.targets
    return np.array([-model.logpdf(rows, y), (prediction.lower <= y) & (y <= prediction.upper), y - prediction.mean])


def _score_classes(model: Classifier, rows: ArrayRows, level: float) -> Floats:
    assert rows.target is not None and rows.targets is not None
    logs = model.predict_log_proba(rows)
    places = {label: place for place, label in enumerate(model.target.levels)}
    truth = np.array([places[rows.target.levels[int(code)]] for code in rows.targets], dtype=np.intp)
    own = logs[np.arange(len(logs)), truth]
    likelier = np.where(logs > own[:, None], np.exp(logs), 0.0).sum(axis=1)
    return np.array([-own, likelier < level, logs.argmax(axis=1) != truth])
