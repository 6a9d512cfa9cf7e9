"""The models that a predictor tries, and how it chooses among them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ellipsa.analyses.held_out import HeldOut, cross_validate, score_classes, score_numbers
from ellipsa.errors import EllipsaError
from ellipsa.fit.classification.boosted import classifiers_for
from ellipsa.fit.folding import Folded
from ellipsa.fit.regression.bayesian import bayesian
from ellipsa.fit.regression.ensemble import ensemble
from ellipsa.fit.regression.heteroscedastic import heteroscedastic
from ellipsa.models.classifier import Classifier
from ellipsa.models.regression.base import Regression
from ellipsa.progress import Reporter
from ellipsa.tables.rows import Rows
from ellipsa.values import FitInfo

ENSEMBLE = "boosted trees and an additive model"
# From the simplest, which wins a tie. Each mean comes with constant noise, and then with varying noise.
_PLAIN: dict[str, Callable[..., Any]] = {
    "linear mean, constant noise": bayesian,
    "linear mean, varying noise": heteroscedastic,
    "curved mean, constant noise": partial(heteroscedastic, mean="spline", noise="constant"),
    "curved mean, varying noise": partial(heteroscedastic, mean="spline", noise="spline"),
}
_FEWEST_ROWS_FOR_TREES = 40
# Plain regressions help where rows are scarce. Past these rows times terms, the ensemble does as well, far sooner.
_MOST_CELLS_FOR_PLAIN, _MOST_ROWS_FOR_PLAIN = 8000, 2000
_COST_OF_GAPS = 2
# An ensemble's scores come from the rows that also set its few weights, which flatters it by about this many nats.
_OPTIMISM = 5.0
# Weighting n rows by their noise only fits the same mean better, which takes at most about this / n off its error.
_GAIN_FROM_WEIGHTS = 30.0


class Choice(NamedTuple):
    model: Regression | Classifier
    name: str
    results: dict[str, HeldOut]


def choose_regression(rows: Rows, sample: Folded, level: float, rng: np.random.Generator, report: Reporter) -> Choice:
    """The least log loss wins, but a plain regression only if its squared error is as small as the ensemble's."""
    assert rows.target is not None
    n_rows, results, model = len(sample.target), {}, None
    if n_rows >= _FEWEST_ROWS_FOR_TREES and sample.target[0] < sample.target[-1]:
        model, trial = ensemble(sample, rows.schema, rows.target, int(rng.integers(2**32)), report)
        results[ENSEMBLE] = score_numbers(sample, *trial, level)

    n_terms = sum(max(1, len(column.levels)) for column in rows.schema.columns)
    n_terms *= _COST_OF_GAPS if np.isnan(sample.values).any() else 1
    small = n_rows <= _MOST_ROWS_FOR_PLAIN and n_rows * n_terms <= _MOST_CELLS_FOR_PLAIN
    allowance = _OPTIMISM / n_rows
    worst = (results[ENSEMBLE].rmse or 0.0) * (1 + allowance) if model else np.inf
    within_reach, names = worst * (1 + (_GAIN_FROM_WEIGHTS + n_terms) / n_rows), list(_PLAIN)
    for done, name in enumerate(names[: len(_PLAIN) if small else model is None]):
        report("Comparing models", done, len(_PLAIN))
        constant = results.get(names[done - 1]) if done % 2 else None
        if constant is not None and (constant.rmse or 0.0) > within_reach:
            continue
        try:
            results[name] = cross_validate(partial(_PLAIN[name], y=None), sample, rows.schema, rows.target, level)
        except EllipsaError:
            if not results:  # what the simplest cannot fit is bad input, whereas the others may just lack rows
                raise

    losses = {name: each.log_loss for name, each in results.items() if (each.rmse or 0.0) <= worst}
    best = min(losses, key=lambda name: losses[name] + allowance * (name == ENSEMBLE))
    if model is None or best != ENSEMBLE:
        return Choice(_PLAIN[best](rows, None, progress=report), best, results)
    return Choice(model.with_fit_info(FitInfo(n_rows=float(sample.counts.sum()), notes=rows.notes)), best, results)


def choose_classifier(rows: Rows, sample: Folded, level: float, rng: np.random.Generator, report: Reporter) -> Choice:
    models, results = {}, {}
    for name, model, trial in classifiers_for(rows, sample, len(sample.target) >= _FEWEST_ROWS_FOR_TREES, rng, report):
        models[name], results[name] = model, score_classes(*trial, level)
    best = min(results, key=lambda name: results[name].log_loss)
    return Choice(models[best], best, results)
