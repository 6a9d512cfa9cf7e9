"""Fitting one joint model to a table of numbers, dates and categories."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from ellipsa.arrays import ColumnKey, Floats, Seed, TableLike
from ellipsa.distributions.parameters import generator
from ellipsa.errors import EllipsaError
from ellipsa.kernels.threads import one_blas_thread
from ellipsa.linalg.covariance import require_full_covariance_fits
from ellipsa.progress import Progress, Reporter, reporting
from ellipsa.table_model.filling.rule_search import find_rules
from ellipsa.table_model.loads.fitting import fit_history
from ellipsa.table_model.mixture.bending import likeliest_shapes, with_totals_blurred
from ellipsa.table_model.mixture.columns import read_shapes
from ellipsa.table_model.mixture.crossing import CrossFit
from ellipsa.table_model.mixture.groups import far_groups
from ellipsa.table_model.mixture.plans import make_plan
from ellipsa.table_model.model import TableModel
from ellipsa.table_model.rows.calibration import fit_rarities, fit_reference
from ellipsa.table_model.rows.influence import fit_influence
from ellipsa.table_model.rows.scoring import Scorer
from ellipsa.table_model.rows.screener import OwnRows, Screener
from ellipsa.tables.distinct import distinct_owners
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block, Rows, choose_rows
from ellipsa.values import FitInfo

_FEWEST_ROWS = 5
# A row recurs by nature if independent columns would give at least this many copies of it.
_BY_CHANCE = 1e-3
_SCREENING_ROWS = 12_000
_MODELLING_ROWS = 20_000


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
        rows = open_rows(table, mixed=True, weights=weights, ignore=ignore, categorical=categorical, report=report)
        model = _fit(rows, _sample(rows, _MODELLING_ROWS, rng := generator(rng)), False, rng, report)[0]
        return model._replace(history=fit_history(rows, getattr(model, "cells", None), batch, report)) if history else model


def own_screener(rows: Rows, alpha: float, rng: np.random.Generator, report: Reporter) -> Screener:
    """Fit a table robustly, to screen that same table."""
    positions = choose_rows(rows.n_rows, _SCREENING_ROWS, copy.deepcopy(rng))
    sample = _sample(rows, _SCREENING_ROWS, rng)
    model, scores = _fit(rows, sample, True, rng, report)
    flagged = model.density.encoding.encode(sample.values[scores >= -np.log(alpha)]).numbers
    groups = far_groups(model.density, flagged, np.full(len(flagged), rows.n_rows / len(positions)))
    return Screener(model, alpha, OwnRows(positions, scores, groups))


def _sample(rows: Rows, size: int, rng: np.random.Generator) -> Block:
    if not rows.schema.columns:
        raise EllipsaError("The table has no column to model. It needs numbers, dates or categories.")
    require_full_covariance_fits(len(rows.schema.columns))
    return rows.sample(size, rng)


def _fit(
    rows: Rows, sample: Block, robust: bool, rng: np.random.Generator, report: Reporter
) -> tuple[TableModel, Floats]:
    """The model, and each sampled row's score from members that did not see it."""
    filled = ~np.isnan(sample.values).all(axis=1)
    counts = (np.ones(len(filled)) if sample.weights is None else sample.weights)[filled]
    if max(len(counts), counts.sum()) < _FEWEST_ROWS:
        raise EllipsaError(
            f"A model needs at least {_FEWEST_ROWS} rows with a filled cell, and the table has {len(counts)}."
        )
    firsts, owners = distinct_owners(sample.values[filled])
    values = sample.values[filled][firsts]
    weights = np.bincount(owners, counts / min(1, counts.min())).astype(np.float64)
    sampled = rows.n_rows > len(filled) >= _SCREENING_ROWS

    with one_blas_thread():
        bent, straight = read_shapes(rows.schema, values, weights)
        rules = find_rules(straight.encoding, values)
        broken = rules.broken(values)
        shapes = likeliest_shapes(bent, straight, rules, values, weights * ~broken.any(axis=1))
        if robust:
            shapes = with_totals_blurred(shapes, rules)
        # Copies that chance could not explain are one piece of evidence, entered several times.
        common = (weights > 1) & (shapes.log_shares + np.log(weights.sum()) > np.log(_BY_CHANCE))
        evidence = weights / (1 if common.all() else weights[~common].mean())
        plan = make_plan(len(values), max(len(values), evidence.sum()), rows.n_rows, len(shapes.resolutions), robust)
        fitted = CrossFit(shapes, rules, values, evidence, common, plan, rng, report)
        density = fitted.density(1 if robust and sampled else plan.n_folds)
        ordinary = fitted.scores < np.log(len(values)) + 2
        influence = fit_influence(shapes.encoding, values[ordinary], evidence[ordinary])

    rarities = fit_rarities(rows.schema, shapes, values, weights, sampled)
    rare = rarities.row_scores(rarities.cell_scores(shapes.encoding, values)[1], rules, broken)
    loglik = None if robust else float(counts @ density.logpdf(values)[owners])
    model = TableModel(
        schema=rows.schema,
        density=density,
        rounding=shapes.rounding,
        rules=rules,
        scorer=Scorer(fitted.panel(), fitted.yardstick, fitted.tail, rarities),
        reference=fit_reference(np.maximum(fitted.scores, rare), weights),
        n_reference_rows=float(weights.sum()),
        influence=influence,
        conditions=np.full(values.shape[1], np.nan),
        library=rows.library.name,
        fit_info=FitInfo(loglik, float(counts.sum()), n_iter=plan.n_steps, notes=_notes(rows, sample.values, sampled)),
    )
    scores = np.zeros(len(filled))
    scores[filled] = fitted.scores[owners]
    return model, scores


def _notes(rows: Rows, values: Floats, sampled: bool) -> tuple[str, ...]:
    notes = list(rows.notes)
    if sampled:
        notes.append(f"The model was fitted to {len(values):,} rows, drawn evenly from all {rows.n_rows:,}.")
    for position in np.flatnonzero(np.isnan(values).all(axis=0)):
        notes.append(f"Column {rows.schema.names[position]} is empty{' in those rows' * sampled}, and is not modelled.")
    return tuple(notes)
