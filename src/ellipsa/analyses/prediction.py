"""Predict one column from the others, with the model that does best on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.analyses.held_out import N_FOLDS, HeldOut, cross_validate
from ellipsa.arrays import ColumnKey, Integers, Seed, TableLike
from ellipsa.display import printable
from ellipsa.distributions import parameters
from ellipsa.errors import EllipsaError, require_share
from ellipsa.fit.classification.classifiers import classifier
from ellipsa.fit.regression.bayesian import bayesian
from ellipsa.fit.regression.heteroscedastic import heteroscedastic
from ellipsa.kernels.threads import one_blas_thread
from ellipsa.models.classifier import Classifier
from ellipsa.models.regression.base import Regression
from ellipsa.models.regression.passes import on_host, usable_sample
from ellipsa.models.regression.printing import counted
from ellipsa.progress import Progress, reporting
from ellipsa.tables.arrow import arrow_table
from ellipsa.tables.coding import decode_rows
from ellipsa.tables.distinct import observations
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import Column, Schema
from ellipsa.values import Fitted

_SAMPLE_ROWS = 15_000
_SAMPLE_CELLS = 2**20
_MOST_COLUMNS_FOR_CURVES = 100
_FEWEST_DISTINCT_ROWS = 4 * N_FOLDS  # with fewer, a fold would take away much that the others cannot make up

# From the simplest, which wins a tie.
_LINES: dict[str, Callable[..., Any]] = {
    "linear mean, constant noise": bayesian,
    "linear mean, varying noise": heteroscedastic,
}
_CURVES: dict[str, Callable[..., Any]] = {
    "curved mean, constant noise": partial(heteroscedastic, mean="spline", noise="constant"),
    "curved mean, varying noise": partial(heteroscedastic, mean="spline", noise="spline"),
}
# The classifier weighs its own kinds of density by held-out likelihood.
_CLASSIFIERS: dict[str, Callable[..., Any]] = {"Bayes classifier": classifier}


class Predictor(Fitted):
    """The model that `predictor` chose, and the evidence for it."""

    model: Regression | Classifier
    name: str
    """The model, in words."""
    schema: Schema
    target: Column
    level: float
    held_out: HeldOut
    """How this kind of model did on rows that it had not seen."""
    scores: dict[str, float]
    """The held-out log loss of each model tried."""
    never_negative: bool
    """Whether no target was negative, in which case no prediction or end of an interval is."""

    def predict(self, new: TableLike) -> Any:
        """A frame with a line per row: prediction, then lower, upper, sd_noise and sd_model, or p_<class> per class."""
        return open_rows(new, like=self.schema, mixed=True).frame(self.predict_block)

    def predict_block(self, block: Block) -> Any:
        """`predict` for a block of rows opened with `schema`, as a `pyarrow.Table`."""
        block = on_host(block)
        if not isinstance(self.model, Regression):
            shares = self.model.block_probabilities(block)
            classes = self.model.target.levels
            likeliest = self._as_target("prediction", shares.argmax(axis=1).astype(np.float64), levels=classes)
            columns = {f"p_{label}": column for label, column in zip(classes, shares.T, strict=True)}
            return arrow_table({"prediction": likeliest, **columns})

        mean, sd_noise, sd_model, lower, upper, *_ = self.model.predict_block(block, self.level)
        places = {"prediction": mean, "lower": lower, "upper": upper}
        least = 0.0 if self.never_negative else -np.inf
        columns = {name: self._as_target(name, np.maximum(place, least)) for name, place in places.items()}
        return arrow_table({**columns, "sd_noise": sd_noise, "sd_model": sd_model})

    def _as_target(self, name: str, encoded: Any, levels: tuple[Any, ...] = ()) -> Any:
        return decode_rows(
            Schema((Column(name, self.target.kind, levels, self.target.zoned),), named=True), encoded[:, None]
        )[name]

    def __repr__(self) -> str:
        held = self.held_out
        error = f"accuracy {held.accuracy:.1%}" if held.rmse is None else f"root mean squared error {held.rmse:.4g}"
        holders = "sets of classes" if held.rmse is None else "intervals"
        lines = [
            f"Predictor of {self.target.name}: {self.name}",
            f"On {counted(held.n_rows, 'held-out row')}: log loss {held.log_loss:.4g}, {error}, "
            f"and {self.level * 100:g}% {holders} covered {held.coverage:.1%}.",
            *(f"{name} had log loss {loss:.4g}." for name, loss in self.scores.items() if name != self.name),
            *(self.fit_info.notes if self.fit_info else ()),
        ]
        return "\n".join(map(printable, lines))


def predict(
    train: TableLike,
    target: Any,
    new: TableLike,
    level: float = 0.95,
    *,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    weights: Any = None,
    rng: Seed = 0,
    progress: Progress = None,
) -> Any:
    """Learn `target` from the other columns of `train`, and predict it for each row of `new`.

    This is `predictor(train, target).predict(new)`. Call that to see which model was chosen and how well it does.

    Returns:
        A frame: prediction, then lower, upper, sd_noise and sd_model for numbers, or p_<class> for each class.
    """
    chosen = predictor(
        train, target, level=level, ignore=ignore, categorical=categorical, weights=weights, rng=rng, progress=progress
    )
    return chosen.predict(new)


def predictor(
    train: TableLike,
    target: Any,
    *,
    level: float = 0.95,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    weights: Any = None,
    rng: Seed = 0,
    progress: Progress = None,
) -> Predictor:
    """Compare models of `target` by cross-validation on a bounded sample, and fit the best to every row.

    Args:
        train: A table of numbers, dates and categories, with any cells missing.
        target: The column to predict, or one value per row. Text, booleans, and 0 and 1 are classes.
        level: The probability that each interval holds.
        ignore: Columns not to predict from.
        categorical: Number columns to treat as categories. Naming the target makes its values classes.
        weights: Frequency weights, or the column that holds them.
        rng: Decides the sample and the folds.
    """
    require_share("level", level)
    with reporting(progress) as report, one_blas_thread():
        sides = {"target": target, "weights": weights, "ignore": ignore, "categorical": categorical}
        rows = open_rows(train, mixed=True, target_kind="auto", report=report, **sides)
        if rows.target is None:
            raise EllipsaError("There is no target. Name the column to predict.")
        n_targets, n_negative, n_without_target, n_zeros, n_ones = rows.reduce(_count_targets).tolist()
        if rows.target.kind == "number" and 0 < n_zeros == n_targets - n_ones < n_targets:
            rows = _with_target(rows, Column(rows.target.name, "category", (0, 1)))
        assert rows.target is not None
        generator = parameters.generator(rng)
        size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(1, len(rows.schema.columns)))
        sample = usable_sample(rows, size, n_targets, n_without_target, generator)
        _require_learnable(sample, rows.target)
        distinct = observations(sample)[0]
        if len(distinct.values) < _FEWEST_DISTINCT_ROWS:
            distinct = sample
        folds = generator.permutation(len(distinct.values)) % N_FOLDS

        candidates = _candidates(rows.target, rows.schema)
        results: dict[str, HeldOut] = {}
        for done, (name, fit) in enumerate(candidates.items()):
            report("Comparing models", done, len(candidates))
            try:
                results[name] = cross_validate(partial(fit, y=None), rows, distinct, folds, level)
            except EllipsaError:
                if not done:  # what the simplest cannot fit is bad input, whereas the others may just lack rows
                    raise
        scores = {name: result.log_loss for name, result in results.items()}
        best = min(scores, key=scores.__getitem__)
        unlabelled = rows.n_rows > n_targets and rows.target.kind == "category"
        model = candidates[best](rows.transformed(_without_unlabelled) if unlabelled else rows, None, progress=report)

    notes = list(model.fit_info.notes)
    if unlabelled and n_without_target:
        notes.append(f"Left out {counted(n_without_target)} with no {rows.target.name}.")
    if len(sample.values) < n_targets:
        notes.append(f"Scored the models on a sample of {counted(len(sample.values))}.")
    never_negative = not n_negative and rows.target.kind == "number"
    state = (rows.schema, rows.target, float(level), results[best], scores, never_negative)
    return Predictor(model, best, *state, fit_info=model.fit_info._replace(notes=tuple(notes)))


def _candidates(target: Column, schema: Schema) -> dict[str, Callable[..., Any]]:
    if target.kind == "category":
        return _CLASSIFIERS
    return _LINES | _CURVES if len(schema.columns) <= _MOST_COLUMNS_FOR_CURVES else _LINES


def _with_target(rows: Rows, target: Column) -> Rows:
    view = rows.transformed(lambda block: block)  # the caller's rows stay as they are
    view.target = target
    return view


def _count_targets(block: Block) -> Integers:
    """Among the rows of positive weight, how many targets are present, negative, missing, zero and one."""
    block = on_host(block)
    target = np.asarray(block.target)[... if block.weights is None else block.weights > 0]
    missing = np.count_nonzero(np.isnan(target))
    return np.array(
        [len(target) - missing, np.count_nonzero(target < 0), missing, (target == 0).sum(), (target == 1).sum()]
    )


def _without_unlabelled(block: Block) -> Block:
    """Give rows with no class some class and no weight, since a classifier wants every row labelled."""
    xp = kernels.namespace(block.target)
    labelled = xp.asarray(~xp.isnan(block.target), dtype=xp.float64)
    weights = labelled if block.weights is None else labelled * block.weights
    return replace(block, weights=weights, target=xp.nan_to_num(block.target))


def _require_learnable(sample: Block, target: Column) -> None:
    if len(sample.values) < N_FOLDS:
        raise EllipsaError(
            f"Only {counted(len(sample.values))} with a value of {target.name} could be found, and checking a model "
            f"takes at least {N_FOLDS}. Give more rows that have one."
        )
    if target.kind == "category" and len(np.unique(np.asarray(sample.target))) == len(sample.values):
        raise EllipsaError(f"No class of {target.name} occurs twice, so none can be learnt. Give more rows.")
