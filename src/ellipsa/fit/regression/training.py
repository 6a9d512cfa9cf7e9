"""The rows that a regression is fitted to, and what a first pass learns about them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers, TableLike
from ellipsa.distributions.moments import Moments, moments_of_values
from ellipsa.errors import EllipsaError
from ellipsa.fit.regression.filling import inputs_of, moments_with_gaps
from ellipsa.linalg.covariance import require_full_covariance_fits
from ellipsa.models.regression.bayesian import BayesianRegression
from ellipsa.models.regression.curves import Scaling
from ellipsa.models.regression.design import Design, pieces
from ellipsa.models.regression.inputs import NUMBER, OTHER, DummyCoding, Inputs
from ellipsa.models.regression.least_squares import SMALLEST_VARIANCE
from ellipsa.models.regression.linear import LinearRegression
from ellipsa.models.regression.passes import Gathered, Passes, gather, usable, usable_sample
from ellipsa.models.regression.printing import counted
from ellipsa.progress import Reporter
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import Column, Schema, listing

ConstantNoise = TypeVar("ConstantNoise", LinearRegression, BayesianRegression)

_SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 2**22
# Categories of more than a few levels share this many indicators, since a fit costs the square of their number.
_FEW_LEVELS, _MOST_LEVELS = 100, 300
_MOST_REWEIGHTINGS = 30
_REWEIGHTINGS_FOR_GIVEN_NOISE = 2
_NOISE_TOLERANCE = 1e-4


class FirstPass(NamedTuple):
    """Of the rows that have a target and some weight."""

    target: Moments
    inputs: Moments
    """Of the complete rows."""
    seen: Booleans
    """Which inputs are numbers, or levels that occur."""
    n_rows: int
    n_incomplete: int
    n_without_target: int

    def __add__(self, other: "FirstPass") -> "FirstPass":  # type: ignore[override]
        return FirstPass(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))  # type: ignore[operator]


@dataclass
class Training:
    rows: Rows
    target: Column
    encoding: DummyCoding
    """Of the levels that occur."""
    survey: FirstPass
    report: Reporter

    @classmethod
    def open(cls, X: TableLike, y: Any, report: Reporter, **columns: Any) -> "Training":
        """`columns` are the `weights`, `ignore` and `categorical` of `open_rows`."""
        rows = open_rows(X, mixed=True, target=y, report=report, **columns)
        if rows.target is None or rows.target.kind == "category":
            raise EllipsaError("A regression needs a target y of numbers. For categories, use fit.classifier.")
        if not rows.schema.columns:
            raise EllipsaError("The table has no column of numbers, dates or categories to predict from. Give one.")
        every = DummyCoding.of(rows.schema, _common_levels(rows))
        require_full_covariance_fits(len(every.sources))
        names = Schema.of_numbers(len(every.names), tuple(every.names)) if every.categories else rows.schema
        report("Reading the rows", 0, None)
        survey = rows.reduce(partial(_survey, encoding=every, names=names, target=Schema((rows.target,), True)))
        if not survey.n_rows:
            raise EllipsaError(f"No row has both a value of {rows.target.name} and a positive weight. Give some.")
        if not survey.seen.any():
            raise EllipsaError(f"No row with a value of {rows.target.name} has any predictor. Give some.")
        encoding = DummyCoding(rows.schema, every.sources[survey.seen], every.levels[survey.seen])
        return cls(rows, rows.target, every if survey.seen.all() else encoding, survey, report)

    @property
    def count(self) -> float:
        """The sum of the weights."""
        return self.survey.target.count

    @property
    def complete(self) -> bool:
        return not self.survey.n_incomplete

    @cached_property
    def drawn(self) -> Block:
        """A bounded sample of the usable rows."""
        size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(1, len(self.encoding.sources)))
        return usable_sample(
            self.rows, size, self.survey.n_rows, self.survey.n_without_target, np.random.default_rng(0)
        )

    @cached_property
    def sample(self) -> Block:
        """The same, with the values encoded as inputs."""
        block = self.drawn
        return Block(self.encoding.encode(block.values), block.weights, block.target, complete=self.complete)

    @cached_property
    def inputs(self) -> Inputs:
        if self.complete:
            moments, seen = self.survey.inputs, self.survey.seen
            means, covariance = moments.mu[seen], moments.cov()[seen][:, seen]
        else:
            means, covariance = moments_with_gaps(self.sample, self.rows, self.encoding, self.count)
        return inputs_of(self.encoding, means, covariance, self.count)

    def scaling(self, centred: bool = True) -> Scaling:
        mean, sd = float(self.survey.target.mu[0]), math.sqrt(self.survey.target.scatter[0, 0] / self.count)
        return Scaling(mean, sd or abs(mean) or 1.0) if centred else Scaling(0.0, math.hypot(mean, sd) or 1.0)

    def passes(self, scaling: Scaling, *designs: Design, repeated: bool = False) -> Passes:
        passes = Passes(self.rows, scaling, *designs)
        if repeated or not self.complete:
            passes.keep_if_small(self.survey.n_rows, self.survey.n_incomplete)
        return passes

    def with_constant_noise(self, passes: Passes, solve: Callable[[Gathered], ConstantNoise]) -> ConstantNoise:
        """`solve` of one pass. Rows with gaps need more, since their weights depend on the fit."""
        self.report("Solving least squares", 0, None)
        model = solve(passes.reduce(gather))
        noise = model.noise_variance
        for iteration in range(0 if self.complete or model.df <= 0 else _MOST_REWEIGHTINGS):
            self.report("Weighing rows with missing cells", iteration, None)
            gathered = passes.reduce(partial(gather, mean=model.curve, noise=noise))
            model = solve(gathered)
            if model.df == math.inf:  # the noise was given, so the weights follow the coefficients alone
                if iteration == _REWEIGHTINGS_FOR_GIVEN_NOISE:
                    break
                continue
            # The solution moves the noise only by the share of its information that the gaps have left.
            change = (model.noise_variance - noise) * self.count / max(self.count - gathered.lost, 1.0)
            if abs(change) <= _NOISE_TOLERANCE * noise + SMALLEST_VARIANCE:
                break
            noise = min(max(noise + change, noise / 10), noise * 10)
        return model

    def row_notes(self) -> list[str]:
        """What the reader should know of the rows."""
        notes, survey = list(self.rows.notes), self.survey
        if survey.n_without_target:
            notes.append(f"Left out {counted(survey.n_without_target)} with no {self.target.name}.")
        if survey.n_incomplete:
            notes.append(f"Filled missing predictors in {counted(survey.n_incomplete)} from the other predictors.")
            if len(self.drawn.values) < survey.n_rows:
                notes.append(f"Learnt how to fill them from a sample of {counted(len(self.drawn.values))}.")
        return notes

    def notes(self, design: Design, independent: Integers, outcome: str = "Left out") -> tuple[str, ...]:
        """The same, and which labels are pooled, and which terms are not among the `independent` ones."""
        notes = self.row_notes()
        for source in self.encoding.sources[self.encoding.levels == OTHER]:
            name, n_own = self.rows.schema.names[source], np.count_nonzero(self.encoding.sources == source) - 1
            notes.append(f"In {name}, gaps and all but the {n_own} commonest labels count as one label, (other).")
        if len(independent) < len(design.terms.powers):
            dependent = np.delete(np.arange(len(design.names)), independent)
            inputs = design.terms.inputs[dependent]
            names, constant = np.array(design.names, object)[dependent], self.inputs.sds[inputs] == 0
            # Notes are saved with the model, so they name no person.
            for at, source in enumerate(self.encoding.sources[inputs].tolist()):
                if (column := self.rows.schema.columns[source]).personal and design.terms.powers[dependent[at]]:
                    names[at] = f"a label of {column.name}"
            if constant.any():
                fate = "Left out" if design.centred else outcome
                notes.append(f"{fate}, being constant: {listing(names[constant].tolist(), 8)}.")
            if not constant.all():
                notes.append(f"{outcome}, being collinear with earlier terms: {listing(names[~constant].tolist(), 8)}.")
        return tuple(notes)


def _common_levels(rows: Rows) -> dict[int, Integers]:
    """For each category of many levels, those that get a term. It takes a pass if there is such a category."""
    columns = rows.schema.columns
    sizes = {source: len(column.levels) for source, column in enumerate(columns) if len(column.levels) > _FEW_LEVELS}
    if not sizes:
        return {}

    def count(block: Block) -> Floats:
        used = usable(block)
        codes = np.nan_to_num(used.values[:, list(sizes)], nan=-1).astype(np.intp) + 1
        return np.array([np.bincount(own, used.weights, max(sizes.values()) + 1)[1:] for own in codes.T], np.float64)

    most = max(_FEW_LEVELS // 4, _MOST_LEVELS // len(sizes))
    counts = dict(zip(sizes, rows.reduce(count), strict=True))
    commonest = {source: np.argsort(-own, kind="stable")[:most] for source, own in counts.items()}
    return {source: np.sort(levels[counts[source][levels] > 0]) for source, levels in commonest.items()}


def _survey(block: Block, encoding: DummyCoding, names: Schema, target: Schema) -> FirstPass:
    used = usable(block)
    assert used.target is not None
    seen, inputs, n_incomplete = encoding.levels == NUMBER, [], 0
    for span in pieces(len(used.values), len(seen)):
        values, weights = encoding.encode(used.values[span]), None if used.weights is None else used.weights[span]
        if encoding.categories:
            seen = seen | (values == 1).any(axis=0)
        if not used.complete:
            whole = ~np.isnan(values).any(axis=1)
            n_incomplete += len(values) - int(whole.sum())
            values, weights = values[whole], None if weights is None else weights[whole]
        inputs.append(moments_of_values(values, weights, names))
    n_without_target = len(block.values) - len(used.values)
    if n_without_target and block.weights is not None:
        n_without_target -= int((block.weights == 0).sum())
    targets = moments_of_values(used.target[:, None], used.weights, target)
    return FirstPass(targets, sum(inputs[1:], inputs[0]), seen, len(used.values), n_incomplete, n_without_target)
