"""Fitting a model of cells to the rows of one block."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.kernels.threads import one_blas_thread, ordered_map
from ellipsa.progress import Reporter, silent
from ellipsa.table_model.cells.column import ColumnModel
from ellipsa.table_model.cells.contexts import EncodedRows
from ellipsa.table_model.cells.doubts import fit_marginals
from ellipsa.table_model.cells.duplicates import fit_habits
from ellipsa.table_model.cells.encoding import encode
from ellipsa.table_model.cells.float_noise import is_noisy
from ellipsa.table_model.cells.model import CellModel
from ellipsa.table_model.cells.numbers import Numbers
from ellipsa.table_model.cells.numbers_fit import fit_numbers, tally
from ellipsa.table_model.cells.populations import excused, fit_populations
from ellipsa.table_model.cells.predictors import FITS
from ellipsa.table_model.cells.predictors.base import Search, Target
from ellipsa.table_model.cells.predictors.series import fit_series
from ellipsa.table_model.cells.rates import PRIOR_RATE, learnt_misfits, learnt_rates
from ellipsa.table_model.cells.reading import Field, Page, Raw, fields_of
from ellipsa.table_model.cells.sample import take_sample
from ellipsa.table_model.cells.sources import fit_sources
from ellipsa.table_model.cells.suspects import Suspects
from ellipsa.table_model.cells.values import BLANK
from ellipsa.table_model.sampling import choose_by_content
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.columns.split_dates import find_split_dates
from ellipsa.tables.rows import Block, Rows

# A table is fitted again without its likely errors where they are this share of its cells, and this many; and again
# while their number grows by this factor.
_DIRTY, _FEWEST_ASIDE, _GROWING, _MOST_REFITS = 0.004, 10, 1.08, 5
# The odds from which a cell is left out.
_ASIDE = 0.5
_RATE_ROUNDS = 6
# A column with fewer cells than this has no habits to judge a cell by.
_FEWEST_CELLS = 5


class Examined(NamedTuple):
    """The rows of a block, with what a model makes of them."""

    model: CellModel
    page: Page
    rows: EncodedRows
    order: Integers
    """The position in the block of each of `rows`."""
    suspects: Suspects


def fit_cells(rows: Rows, report: Reporter = silent) -> CellModel:
    """From all the rows, or from a sample of a long table."""
    return fit_block(take_sample(rows, report).block, rows.layout, report).model


def fit_block(block: Block, layout: Layout, report: Reporter = silent) -> Examined:
    named = fields_of(layout)
    page = Page(block, list(named.values()))
    with one_blas_thread():
        read = [raw for raw in ordered_map(page.raw, range(len(named))) if raw is not None]
        judged = [at for at, raw in enumerate(read) if _n_filled(raw) >= _FEWEST_CELLS] or [0]
        names, fields = [list(named)[at] for at in judged], [list(named.values())[at] for at in judged]
        raws = [read[at] for at in judged]
        order = choose_by_content(np.column_stack([raw.keys for raw in raws]), len(block.values))
        raws = [raw.take(order) for raw in raws]
        styles = [field.style if _n_filled(raw) else "text" for field, raw in zip(fields, raws, strict=True)]
        noisy = [style == "number" and is_noisy(raw.keys) for style, raw in zip(styles, raws, strict=True)]
        raws = list(map(Raw.denoised, raws, noisy))
        marginals, words, typist, rates = fit_marginals(raws, styles, [field.reading.personal for field in fields])
        rows = encode(marginals, raws, np.ones(len(order), bool), words)
        series = fit_series(rows, marginals, _clocks(layout, block, fields, marginals))
        rows = replace(rows, neighbours=series.neighbours(rows))
        columns = tuple(map(ColumnModel, names, styles, marginals, noisy))
        habits = fit_habits(raws, fields)
        sources = fit_sources(rows, marginals, habits.identifiers.tolist())
        model = CellModel(
            columns,
            series,
            sources,
            (),
            typist,
            habits,
            rates,
            np.zeros(len(rates)),
        )
        page = replace(page, fields=fields)
        model, chances = _with_predictors(model, page, rows, report)
        examined = learnt(Examined(model, page, rows, order, model.examiner(page).suspects(rows, chances)))
        n_aside = _DIRTY * len(rows) * len(raws)
        for _ in range(_MOST_REFITS):
            likely = examined.suspects.odds(examined.model.rates, examined.model.misfits).wrong > _ASIDE
            if likely.sum() < max(n_aside, _FEWEST_ASIDE):
                break
            examined, n_aside = _refitted(examined, likely, raws, report), _GROWING * likely.sum()
    return examined


def _refitted(examined: Examined, likely: Booleans, raws: list[Raw], report: Reporter) -> Examined:
    """Without the likely errors, from which the predictors have learnt to expect more of them."""
    model, page, rows, order, suspects = examined
    columns, written, set_aside = list(model.columns), [], {}
    for at, (column, raw) in enumerate(zip(model.columns, raws, strict=True)):
        aside, values = np.zeros(len(rows), bool), rows.judging(at).written[at]
        aside[suspects.rows[likely & (suspects.columns == at)]] = True
        if isinstance(column.marginal, Numbers) and raw.numbers is not None and not np.isnan(raw.numbers[~aside]).all():
            marginal = fit_numbers(*tally(raw.numbers[~aside]), column.style == "date", model.rates[at].sum())
            columns[at], values = replace(column, marginal=marginal), encode([marginal], [raw], ~aside).written[0]
        written.append(values.hiding(aside)._replace(chances=np.where(aside, np.nan, values.chances)))
        set_aside[at] = values, aside
    rows = EncodedRows(tuple(written), rows.own, rows.words, {}, set_aside)
    rows = replace(rows, neighbours=model.series.neighbours(rows))
    model = _with_predictors(replace(model, columns=tuple(columns), misfits=0 * model.misfits), page, rows, report)[0]
    return learnt(Examined(model, page, rows, order, model.examiner(page).suspects(rows)))


def learnt(examined: Examined) -> Examined:
    """With the populations and the rates of slips that these rows show."""
    model, rows = examined.model, examined.rows
    new = not rows.own.any()
    styles, rates = [column.style for column in model.columns], model.rates
    populations = model.populations if new else fit_populations(examined.suspects, rows, rates)
    suspects = excused(examined.suspects, rows, populations, rates)
    n_cells = np.array([np.count_nonzero(values.codes != BLANK) for values in rows.written], float)
    misfits = np.maximum(model.misfits, PRIOR_RATE)
    for _ in range(_RATE_ROUNDS):
        odds, shares, misfit = suspects.odds(rates, misfits)
        errors = np.zeros_like(rates)
        np.add.at(errors, suspects.columns, shares * (odds / (1 + odds))[:, None])
        rates = learnt_rates(styles, errors, n_cells, new)
        misfits = np.maximum(
            learnt_misfits(rates, np.bincount(suspects.columns, misfit, len(rates)).astype(float), n_cells),
            model.misfits,
        )
    return examined._replace(
        model=replace(model, populations=populations, rates=rates, misfits=misfits), suspects=suspects
    )


def _with_predictors(
    model: CellModel, page: Page, rows: EncodedRows, report: Reporter
) -> tuple[CellModel, list[tuple[Floats, Floats]]]:
    """Also `Examiner.chances` of each column, which the fit has at hand."""
    search, examiner = Search(rows, [column.marginal for column in model.columns]), model.examiner(page)

    def fit(at: int) -> tuple[ColumnModel, tuple[Floats, Floats]]:
        slipped = examiner.rough_chances(at, rows)
        target = Target(at, search, model.series.inputs, slipped, float(model.rates[at].sum()))
        for each in FITS if len(target.picks) else ():
            each(target)
        column = replace(model.columns[at], predictors=tuple(predictor for predictor, _ in target.steps))
        return column, (slipped, target.chances(target.written))

    fitted = []
    for each in ordered_map(fit, range(len(model.columns))):
        fitted.append(each)
        report("Learning the columns", len(fitted), len(model.columns))
    return replace(model, columns=tuple(column for column, _ in fitted)), [chances for _, chances in fitted]


def _clocks(layout: Layout, block: Block, fields: list[Field], marginals: list) -> list[tuple[int, ...]]:
    at = {field.position: at for at, field in enumerate(fields) if isinstance(marginals[at], Numbers)}
    dates = [(column,) for column in at.values() if fields[column].style == "date"]
    split = find_split_dates(layout.schema, np.asarray(kernels.to_host(block.values[:1000])))
    return dates + [tuple(at[part] for part in date.positions) for date in split if set(date.positions) <= at.keys()]


def _n_filled(raw: Raw) -> int:
    return int(np.count_nonzero(~np.isnan(raw.keys)))
