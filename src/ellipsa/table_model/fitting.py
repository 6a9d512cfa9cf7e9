"""Fitting one joint model to a table of numbers, dates and categories."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ellipsa.arrays import ColumnKey, Floats, Seed, TableLike
from ellipsa.distributions.parameters import generator
from ellipsa.errors import EllipsaError
from ellipsa.kernels.threads import one_blas_thread
from ellipsa.linalg.covariance import require_full_covariance_fits
from ellipsa.progress import Progress, Reporter, reporting, silent
from ellipsa.table_model.cells.finder import Finder
from ellipsa.table_model.cells.fitting import fit_cells
from ellipsa.table_model.cells.model import CellModel
from ellipsa.table_model.filling.filler import Filler
from ellipsa.table_model.filling.fitting import fit_filler
from ellipsa.table_model.filling.privacy import with_identifiers
from ellipsa.table_model.filling.rules import ExactRelations
from ellipsa.table_model.loads.fitting import fit_history
from ellipsa.table_model.margins import Margins
from ellipsa.table_model.model import TableModel
from ellipsa.table_model.rows.far_groups import find_far_groups
from ellipsa.table_model.rows.screener import Screener
from ellipsa.table_model.rows.training import Trained, fit_scorer
from ellipsa.table_model.sampling import sample_by_content
from ellipsa.tables.distinct import distinct_rows
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block, Rows
from ellipsa.values import FitInfo

_FEWEST_ROWS = 5
# Enough to place the 1% point of the scores within a tenth, and to hold five rows of a group of one in 2,000.
_SCREENING_ROWS = 10_000
_MODELLING_ROWS = 20_000
# A model that is redrawn from its own density gets at least this many rows, so that chance adds little.
_FEWEST_REDRAWN = 1000
# Real rows have heavier tails than a fitted mixture. With its variances doubled, about alpha of them are flagged.
_WIDENING = 2


class _Sample(NamedTuple):
    block: Block
    values: Floats
    """Its distinct rows that have a filled cell."""
    weights: Floats
    """How many rows each stands for: at least 1."""


def table(
    table: TableLike,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    *,
    weights: Any = None,
    batch: ColumnKey | None = None,
    history: bool = True,
    rng: Seed = 0,
    progress: Progress = None,
) -> TableModel:
    """One joint model of a table's numbers, dates and categories, with missing cells.

    It averages Gaussian mixtures of 1 to 64 components, each fitted without one fold of the rows. It works from a
    sample of at most 20,000 rows, drawn from the whole table. `fit_info.loglik` is that of the sample.

    Args:
        ignore: Columns to leave out.
        categorical: Number columns to treat as categories.
        weights: Frequency weights, or the name of the column that holds them.
        batch: The column whose days or values are the past loads. By default they are a folder's files, or the days.
        history: Whether to learn how loads vary, for `ellipsa.check`. It takes one pass over all the rows.
    """
    with reporting(progress) as report:
        rows = open_rows(
            table, mixed=True, keep_strays=True, weights=weights, ignore=ignore, categorical=categorical, report=report
        )
        sample = _sample(rows, _MODELLING_ROWS, rng := generator(rng))
        model = _reference_model(rows, sample, report)
        filler = fit_filler(rows, sample.block, model.cells, rng, report)
        return model._replace(
            density=filler.density,
            rounding=filler.rounding,
            rules=filler.rules,
            regularities=with_identifiers(filler.regularities, rows),
            fit_info=_fit_info(rows, sample, filler),
            margins=Margins.of(rows.schema, sample.block.values, sample.block.weights),
            history=fit_history(rows, model.cells, batch, report) if history else None,
        )


def own_filler(rows: Rows, rng: np.random.Generator, report: Reporter) -> Filler:
    """What fills gaps as the model of `table` does, without the parts that only screen."""
    return fit_filler(rows, _sample(rows, _MODELLING_ROWS, rng).block, fit_cells(rows, report), rng, report)


def reference_model(rows: Rows, rng: np.random.Generator, report: Reporter) -> TableModel:
    """A model that screens other tables as that of `table` does, without the parts that only fill and sample."""
    return _reference_model(rows, _sample(rows, _MODELLING_ROWS, rng), report)


def own_screener(
    rows: Rows, alpha: float, rng: np.random.Generator, report: Reporter, rules: Any = None
) -> tuple[TableModel, Screener]:
    """Fit a table robustly, to screen that same table."""
    sample = _sample(rows, _SCREENING_ROWS, rng)
    finder = Finder.alone(rows, report, rules)
    with one_blas_thread():
        trained = fit_scorer(rows, sample.values, sample.weights, finder.model, False, report)
        # The rows of a long tail are flagged by their ranks, and make no group. Outliers lie past every rank.
        outlying = trained.scores >= np.log(max(1 / alpha, sample.weights.sum()))
        groups = find_far_groups(trained.scorer.mixtures, sample.values[outlying])
    model = _model(rows, sample, trained, finder.model)
    return model, Screener(model, finder, alpha, alone=True, groups=groups)


def with_screening_redrawn(model: TableModel) -> TableModel:
    """With its row scores and its model of cells fitted to rows that are drawn from its density."""
    n_rows, rng = int(np.clip(model.n_reference_rows, _FEWEST_REDRAWN, _MODELLING_ROWS)), np.random.default_rng(0)
    mixture = model.density.mixture
    widened = model.density._replace(mixture=mixture._replace(covariances=_WIDENING * mixture.covariances))
    unconditioned = model._replace(density=widened, conditions=np.full_like(model.conditions, np.nan))
    drawn = pa.concat_tables(unconditioned.sample_batches(n_rows, rng))
    refitted = reference_model(open_rows(drawn, like=model.schema, mixed=True, keep_strays=True), rng, silent)
    return model._replace(scorer=refitted.scorer, cells=refitted.cells)


def _sample(rows: Rows, size: int, rng: np.random.Generator) -> _Sample:
    if not rows.schema.columns:
        raise EllipsaError("The table has no column to model. It needs numbers, dates or categories.")
    require_full_covariance_fits(len(rows.schema.columns))
    block = sample_by_content(rows, size, rng)
    filled = ~np.isnan(block.values).all(axis=1)
    counts = (np.ones(len(filled)) if block.weights is None else block.weights)[filled]
    if max(len(counts), counts.sum()) < _FEWEST_ROWS:
        raise EllipsaError(
            f"A model needs at least {_FEWEST_ROWS} rows with a filled cell, and the table has {len(counts)}."
        )
    values = block.values[filled]
    firsts, weights = distinct_rows(values, counts / min(1, counts.min()))
    return _Sample(block, values[firsts], weights)


def _reference_model(rows: Rows, sample: _Sample, report: Reporter) -> TableModel:
    cells = fit_cells(rows, report)
    with one_blas_thread():
        trained = fit_scorer(rows, sample.values, sample.weights, cells, True, report)
    return _model(rows, sample, trained, cells)


def _model(rows: Rows, sample: _Sample, trained: Trained, cells: CellModel) -> TableModel:
    width = len(rows.schema.columns)
    most_levels = np.diff(trained.scorer.mixtures.encoding.level_starts).max(initial=0)
    return TableModel(
        schema=rows.schema,
        density=trained.scorer.mixtures.density(0),
        rounding=trained.rounding,
        rules=ExactRelations.none(width, most_levels),
        scorer=trained.scorer,
        cells=cells,
        n_reference_rows=float(sample.weights.sum()),
        conditions=np.full(width, np.nan),
        library=rows.library.name,
        fit_info=FitInfo(n_rows=float(sample.weights.sum()), notes=_notes(rows, sample.block.values)),
    )


def _fit_info(rows: Rows, sample: _Sample, filler: Filler) -> FitInfo:
    given = sample.block.weights
    weights = sample.weights * (1 if given is None else min(1, given.min()))
    loglik = float(weights @ filler.density.logpdf(sample.values))
    return FitInfo(loglik, float(weights.sum()), notes=_notes(rows, sample.block.values))


def _notes(rows: Rows, values: Floats) -> tuple[str, ...]:
    notes, sampled = list(rows.notes), rows.n_rows > len(values) >= _SCREENING_ROWS
    if sampled:
        notes.append(f"The model was fitted to {len(values):,} rows, drawn evenly from all {rows.n_rows:,}.")
    for position in np.flatnonzero(np.isnan(values).all(axis=0)):
        notes.append(f"Column {rows.schema.names[position]} is empty{' in those rows' * sampled}, and is not modelled.")
    return tuple(notes)
