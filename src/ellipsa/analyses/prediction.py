"""Predict one column from the others, with the model that does best on held-out rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.analyses.choosing import ENSEMBLE, choose_classifier, choose_regression
from ellipsa.analyses.held_out import HeldOut
from ellipsa.arrays import ColumnKey, Floats, Seed, TableLike
from ellipsa.display import printable
from ellipsa.distributions import parameters
from ellipsa.distributions.categorical import Categorical
from ellipsa.distributions.warped import Warped, kept_positive
from ellipsa.errors import EllipsaError, require_share
from ellipsa.fit.folding import folded
from ellipsa.kernels.threads import one_blas_thread
from ellipsa.models.classifier import Classifier
from ellipsa.models.regression.base import Regression
from ellipsa.models.regression.passes import on_host, usable_sample
from ellipsa.models.regression.printing import counted
from ellipsa.progress import Progress, reporting
from ellipsa.tables.arrow import arrow_table
from ellipsa.tables.coding import decode_rows
from ellipsa.tables.folds import N_FOLDS
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import Column, Schema
from ellipsa.values import FitInfo, Fitted

# Trees need their rows in memory. These bounds keep a fit to some seconds and a few hundred megabytes.
_SAMPLE_ROWS, _SAMPLE_CELLS = 100_000, 2**22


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
    knee: float | None
    """Half the least target, where none was negative. Predictions under it are squeezed between it and zero."""

    def predict(self, new: TableLike) -> Any:
        """A frame with a line per row: prediction, then lower, upper, sd_noise and sd_model, or p_<class> per class."""
        return self._open(new).frame(self.predict_block)

    def predictive(self, new: TableLike) -> Any:
        """The distribution of the target in each row of `new`: `predictive(new).ppf(0.9)` is every 90th centile.

        It is skewed where the target is. A date counts in days since 1970, and classes give a `Categorical`.
        """
        if not isinstance(self.model, Regression):
            logs = np.asarray(kernels.to_host(self.model.predict_log_proba(self._open(new))))
            return Categorical.from_logits(logs.reshape(-1, len(self.model.priors)), self.model.target.levels)
        found = self.model.predictive(self._open(new))
        if self.knee is None:
            return found
        if not isinstance(found, Warped):
            found = Warped(getattr(found, "df", np.float64(np.inf)), found.mu, found.sigma)
        return found._replace(knee=self.knee)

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
        columns = {name: self._as_target(name, kept_positive(place, self.knee)) for name, place in places.items()}
        return arrow_table({**columns, "sd_noise": sd_noise, "sd_model": sd_model})

    def _open(self, new: TableLike) -> Rows:
        return open_rows(new, like=self.schema, mixed=True, keep_strays=True)

    def _as_target(self, name: str, encoded: Any, levels: tuple[Any, ...] = ()) -> Any:
        column = self.target._replace(name=name, levels=levels)
        return decode_rows(Schema((column,), named=True), encoded[:, None])[name]

    def __repr__(self) -> str:
        held = self.held_out
        error = f"accuracy {held.accuracy:.1%}" if held.rmse is None else f"root mean squared error {held.rmse:.4g}"
        covered = f"{'sets of classes' if held.rmse is None else 'intervals'} covered {held.coverage:.1%}"
        if held.below is not None:
            covered += f", with {held.below:.1%} below and {held.above:.1%} above"
        lines = [
            f"Predictor of {self.target.name}: {self.name}",
            f"On {counted(held.n_rows, 'held-out row')}: log loss {held.log_loss:.4g}, {error}, "
            f"and {self.level * 100:g}% {covered}.",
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
    """Compare models of `target` by cross-validation and return the best. Trees learn from a bounded sample.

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
        rows = open_rows(train, mixed=True, target_kind="auto", keep_strays=True, report=report, **sides)
        if rows.target is None:
            raise EllipsaError("There is no target. Name the column to predict.")
        if not rows.schema.columns:
            raise EllipsaError("The table has no column of numbers, dates or categories to predict from. Give one.")
        stray_notes = rows.layout.stray_notes
        *counts, least = rows.reduce(_count_targets, lambda a, b: np.append(a[:-1] + b[:-1], min(a[-1], b[-1])))
        n_targets, n_without_target, n_zeros, n_ones = map(int, counts)
        if rows.target.kind == "number" and 0 < n_zeros == n_targets - n_ones < n_targets:
            rows = _with_target(rows, Column(rows.target.name, "category", (0, 1)))
        target = rows.target
        assert target is not None
        generator = parameters.generator(rng)
        size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(len(rows.schema.columns), 2 * min(len(target.levels), 100)))
        sample = usable_sample(rows, size, n_targets, n_without_target, generator)
        _require_learnable(sample, target)
        classes = target.kind == "category"
        if classes and rows.n_rows > n_targets:
            rows = rows.transformed(_without_unclassified)
        choose = choose_classifier if classes else choose_regression
        model, name, results = choose(rows, folded(sample, generator), level, generator, report)

    info = model.fit_info or FitInfo()
    notes = [*info.notes, *stray_notes]
    if n_without_target and (classes or name == ENSEMBLE):
        notes.append(f"Left out {counted(n_without_target)} with no {target.name}.")
    if len(sample.values) < n_targets:
        notes.append(f"Grew any trees on a sample of {counted(len(sample.values))}.")
    scores = {each: result.log_loss for each, result in results.items()}
    knee = float(least) / 2 if least >= 0 and target.kind == "number" else None
    state = (rows.schema, target, float(level), results[name], scores, knee)
    return Predictor(model, name, *state, fit_info=info._replace(notes=tuple(notes)))


def _with_target(rows: Rows, target: Column) -> Rows:
    view = rows.transformed(lambda block: block)  # the caller's rows stay as they are
    view.target = target
    return view


def _count_targets(block: Block) -> Floats:
    """Among the rows of positive weight, how many targets are present, missing, zero and one; then the least."""
    block = on_host(block)
    target = np.asarray(block.target)[... if block.weights is None else block.weights > 0]
    missing, least = np.count_nonzero(np.isnan(target)), np.fmin.reduce(target, initial=np.inf)
    return np.array([len(target) - missing, missing, (target == 0).sum(), (target == 1).sum(), least])


def _without_unclassified(block: Block) -> Block:
    """Give rows with no class some class and no weight, since a classifier wants a class for every row."""
    xp = kernels.namespace(block.target)
    known = xp.asarray(~xp.isnan(block.target), dtype=xp.float64)
    weights = known if block.weights is None else known * block.weights
    return replace(block, weights=weights, target=xp.nan_to_num(block.target))


def _require_learnable(sample: Block, target: Column) -> None:
    if len(sample.values) < N_FOLDS:
        raise EllipsaError(
            f"Only {counted(len(sample.values))} with a value of {target.name} could be found, and checking a model "
            f"takes at least {N_FOLDS}. Give more rows that have one."
        )
    if target.kind == "category" and len(np.unique(np.asarray(sample.target))) == len(sample.values):
        raise EllipsaError(f"No class of {target.name} occurs twice, so none can be learnt. Give more rows.")
