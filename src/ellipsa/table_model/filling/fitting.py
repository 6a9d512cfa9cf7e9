"""Fitting the parts of a table model that fill gaps and draw rows."""

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.kernels.threads import one_blas_thread
from ellipsa.progress import Reporter, silent
from ellipsa.table_model.cells.contexts import EncodedRows
from ellipsa.table_model.cells.model import CellModel
from ellipsa.table_model.cells.sample import take_sample
from ellipsa.table_model.filling.advice import MOST_OPINIONS, Adviser
from ellipsa.table_model.filling.blanks import Blanks, find_blanks
from ellipsa.table_model.filling.combinations import find_combinations
from ellipsa.table_model.filling.date_lookups import find_date_lookups
from ellipsa.table_model.filling.ensemble import fit_ensemble, with_spike_shares
from ellipsa.table_model.filling.filler import Filler
from ellipsa.table_model.filling.held_out import fit_doubt, fit_narrowing, fit_trust
from ellipsa.table_model.filling.interpolation import interpolated
from ellipsa.table_model.filling.open_texts import find_open_texts
from ellipsa.table_model.filling.people import FEWEST_PEOPLE, person_columns
from ellipsa.table_model.filling.regularities import Regularities
from ellipsa.table_model.filling.relations import exact_relations
from ellipsa.table_model.filling.roundings import limits_of
from ellipsa.table_model.filling.skew import likeliest_forms
from ellipsa.table_model.filling.small_groups import with_small_groups
from ellipsa.table_model.filling.trends import fit_trends
from ellipsa.table_model.mixture.columns import read_forms
from ellipsa.table_model.mixture.ensembles import gross_rows
from ellipsa.tables.distinct import distinct_owners, distinct_rows
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import Schema
from ellipsa.tables.states import state_codes

# A row recurs by nature if independent columns would give at least this many copies of it.
_BY_CHANCE = 1e-3
# A column that is mostly empty needs this many known cells for an interval that means something. If they are all alike
# it needs twice as many, before the chance of another value falls to a twentieth.
_FEWEST_KNOWN = 10
# With fewer to a component, samples come nearer to real people than other people do.
_PEOPLE_A_COMPONENT = 25


def fit_filler(rows: Rows, sample: Block, cells: CellModel, rng: np.random.Generator, report: Reporter) -> Filler:
    """From a sample in an order that is set by its content, and the model of the same table's cells."""
    schema, adviser = rows.schema, Adviser(cells, rows.schema)
    filled = np.flatnonzero(~np.isnan(sample.values).all(axis=1))
    counts = np.ones(len(filled)) if sample.weights is None else sample.weights[filled]
    firsts, weights = distinct_rows(sample.values[filled], counts / min(1, counts.min()))
    whole = sample.values[filled[firsts]]
    keys = np.array([adviser.is_key(column) for column in range(whole.shape[1])])
    values = np.where(keys, np.nan, whole)
    with one_blas_thread():
        bent, straight = read_forms(schema, values, weights)
        relations = exact_relations(cells, schema, straight.encoding, straight.rounding, values)
        rules = relations.rules
        lawful = ~rules.broken(values).any(axis=1)
        forms = likeliest_forms(bent, straight, rules, values, weights * lawful)
        # Copies that chance could not explain are one piece of evidence, entered several times.
        common = (weights > 1) & (forms.log_shares + np.log(weights.sum()) > np.log(_BY_CHANCE))
        evidence = weights / (1 if common.all() else weights[~common].mean())
        usual = lawful & ~gross_rows(forms.encoding.encode(values).numbers, evidence, 0.01 * evidence.sum() + 1)
        units, most = _units(schema, whole, common)
        ensemble = fit_ensemble(forms, values, evidence * (usual | ~usual.any()), units, rows.n_rows, most, rng, report)
        ensemble = with_small_groups(ensemble, values, evidence)
        density = with_spike_shares(ensemble.density, values, evidence)
        density = density._replace(doubt=fit_doubt(ensemble, values))
        trust, narrowing = np.zeros((len(keys), MOST_OPINIONS)), np.ones(len(keys))
        if adviser.advised:
            context = _fitted_context(rows, sample, filled[firsts], adviser)
            trust = fit_trust(ensemble, whole, adviser, context)
            doubted = [each._replace(doubt=density.doubt) for each in ensemble.held_out]
            narrowing = fit_narrowing(ensemble._replace(held_out=doubted), whole, adviser, context, trust)
        people = [position for position, column in enumerate(schema.columns) if column.personal]
        blanks = find_blanks(schema, whole, adviser.times + people)
        # Where most rows occur once, a copy is one record entered twice.
        records = np.where(common | (np.median(weights) > 1), weights, 1)
        regularities = Regularities(
            blanks,
            find_combinations(schema, values, weights),
            relations.products,
            relations.near_products,
            relations.totals,
            relations.orderings,
            tuple(find_date_lookups(schema, values)),
            limits_of(schema, values),
            _thin(whole, weights, blanks),
            _state_shares(schema, whole, weights, blanks),
            trust,
            narrowing,
            tuple(fit_trends(adviser, whole, rng)),
            tuple(find_open_texts(schema, whole, records, blanks)),
            (),
        )
    conditions = np.full(len(keys), np.nan)
    return Filler(schema, density, forms.rounding, rules, cells, regularities, conditions, float(weights.sum()))


def _fitted_context(rows: Rows, sample: Block, chosen: Integers, adviser: Adviser) -> EncodedRows:
    """Some of the sample's rows, each left out of the predictors' counts."""
    cells = adviser.cells
    if cells.series.columns and rows.n_rows > len(sample.values):
        # A row's neighbours in time are not in the sample, so the row is looked up among those that the cells learnt.
        block = take_sample(rows, silent).block
        owners = distinct_owners(np.vstack([block.values, sample.values[chosen]]))
        found = owners[0][owners[1][len(block.values) :]]
        if (found < len(block.values)).all():
            sample, chosen = block, found
    context = cells.encode(cells.page(sample, rows.layout), np.ones(len(sample.values), bool))
    return adviser.subset(interpolated(cells.series, context), chosen)


def _units(schema: Schema, values: Floats, common: Booleans) -> tuple[Integers, float]:
    """The rows of one person are one unit, and so is any other row that does not recur by nature.

    Also the most components that a mixture may have, if it is not to learn people's own numbers by heart.
    """
    units, most = np.where(common, -1, np.arange(len(values))), np.inf
    people = [(len(np.unique(values[:, at])), at) for at in person_columns(schema)]
    if people and max(people)[0] >= FEWEST_PEOPLE:
        person = values[:, max(people)[1]]
        units = np.where(np.isnan(person), units, len(values) + np.unique(person, return_inverse=True)[1])
        order = np.argsort(person)
        numbers = values[order][:, [column.kind != "category" for column in schema.columns]]
        steps, same = np.diff(numbers, axis=0), np.diff(person[order]) == 0
        fixed = (steps[same] == 0).sum(axis=0) > 10 * (abs(steps[same]) > 0).sum(axis=0)
        if (fixed & ((abs(steps[~same]) > 0).sum(axis=0) > (steps[~same] == 0).sum(axis=0))).any():
            most = len(np.unique(units)) / _PEOPLE_A_COMPONENT
    return np.where(units < 0, -1, np.unique(units, return_inverse=True)[1]), most


def _thin(values: Floats, weights: Floats, blanks: Blanks) -> Booleans:
    known, due = weights @ ~np.isnan(values), weights @ ((blanks.settled(values) < 0) & (state_codes(values) < 0))
    alike = np.fmin.reduce(values) == np.fmax.reduce(values)
    return (known < _FEWEST_KNOWN * (1 + alike)) & (known < due / 2)


def _state_shares(schema: Schema, values: Floats, weights: Floats, blanks: Blanks) -> Floats:
    codes, open_ = state_codes(values), blanks.settled(values) < 0
    totals = (weights @ (open_ & (~np.isnan(values) | (codes >= 0)))).clip(1)
    n_states = max(len(column.states) for column in schema.columns)
    shares = [weights @ (open_ & (codes == state)) / totals for state in range(n_states)]
    return np.array(shares).reshape(n_states, len(totals)).T.copy()
