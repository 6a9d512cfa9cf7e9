"""How well a model predicts rows that it was not fitted to."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.fit.folding import Folded
from ellipsa.models.regression.base import Regression
from ellipsa.tables.memory import ArrayRows
from ellipsa.tables.rows import Rows
from ellipsa.tables.schema import Column, Schema
from ellipsa.values import Frozen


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
    below: float | None = None
    """For numbers: the share of targets below their interval."""
    above: float | None = None
    """For numbers: the share of targets above their interval."""


def cross_validate(
    fit: Callable[[Rows], Regression], rows: Folded, schema: Schema, target: Column, level: float
) -> HeldOut:
    """Fit a regression without each fold, and score it there."""
    means, distributions = np.empty(len(rows.target)), []
    for fold in range(rows.folds.max() + 1):
        held = rows.folds == fold
        model = fit(ArrayRows(rows.values[~held], schema, rows.counts[~held], rows.target[~held], target))
        distributions.append(model.predictive(ArrayRows(rows.values[held], schema)))
        means[held] = distributions[-1].mu
    return score_numbers(rows, means, distributions, level)


def score_numbers(rows: Folded, means: Floats, distributions: Sequence[Any], level: float) -> HeldOut:
    """From each row's held-out mean, and the distributions of each fold's rows."""
    scores = np.empty((3, len(means)))
    for fold, distribution in enumerate(distributions):
        held = rows.folds == fold
        y, (lower, upper) = rows.target[held], distribution.interval(level)
        scores[:, held] = -distribution.logpdf(y), y < lower, y > upper
    log_loss, below, above = np.average(scores, axis=1, weights=rows.counts).tolist()
    rmse = math.hypot(*((rows.target - means) * np.sqrt(rows.counts / rows.counts.sum())))
    return HeldOut(len(means), log_loss, 1 - below - above, rmse=rmse, below=below, above=above)


def score_classes(logs: Floats, classes: Integers, weights: Floats, level: float) -> HeldOut:
    """From held-out log-probabilities, (n, K)."""
    own = logs[np.arange(len(logs)), classes]
    likelier = np.where(logs > own[:, None], np.exp(logs), 0.0).sum(axis=1)
    scores = [-own, likelier < level, logs.argmax(axis=1) == classes]
    log_loss, coverage, accuracy = np.average(scores, axis=1, weights=weights).tolist()
    return HeldOut(len(logs), log_loss, coverage, accuracy=accuracy)
