"""Fitting what scores rows: the mixtures to a part of a sample, and their calibration to all of it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.progress import Reporter
from ellipsa.table_model.cells.model import CellModel
from ellipsa.table_model.cells.predictors.formulas import Formula
from ellipsa.table_model.filling.rounding import Rounding
from ellipsa.table_model.mixture import ensembles
from ellipsa.table_model.mixture.columns import ColumnForms, read_forms
from ellipsa.table_model.mixture.encoding import Encoded
from ellipsa.table_model.rows.clusters import Clusters, find_populations
from ellipsa.table_model.rows.influence import fit_informants
from ellipsa.table_model.rows.mixtures import Effort, fit_mixtures
from ellipsa.table_model.rows.null import fit_null
from ellipsa.table_model.rows.peers import EXCUSED, UNIT_QUANTILE, fit_peers
from ellipsa.table_model.rows.scorer import Excuses, Scorer, Strangeness, with_clusters
from ellipsa.tables.rows import Rows
from ellipsa.tables.schema import Schema

# On its own a table is screened once, so its fit is lean: more rows, folds or components rank its rows no better.
# A reference serves many tables, and holds no outliers that larger mixtures could learn.
_OWN_ROWS, _REFERENCE_ROWS = 4000, 12_000
_OWN = Effort(n_folds=3, most_components=32)
_REFERENCE = Effort(n_folds=5, most_components=64)
# Past this many numbers each component costs so much that there are fewer.
_OWN_WIDTH, _REFERENCE_WIDTH = 16, 32
# Scoring outweighs the fit from about this many rows, so the components thin out by degrees, to this share of them.
_LONG, _LEAST_FOR_LENGTH = 50_000, 1 / 3
# Each fold holds a dozen matrices as wide as the table, so folds times numbers is kept under this.
_FOLDED_WIDTH = 1500
# A few dozen components can learn little of a category with more levels. The model of cells checks such keys.
_MOST_LEVELS = 100
# A formula that leaves one remainder in this share of the rows is exact, but for a few surcharges.
_USUAL_SHARE = 0.2
# A row recurs by nature if independent columns would give at least this many copies of it.
_BY_CHANCE = 1e-3
# Peers are counted copy by copy, so heavy weights are scaled down to about this many rows in all.
_MOST_COPIES = 50_000
# Even a reference may hold this share of gross errors, which would decide the covariances by themselves.
_GROSS_SHARE = 0.01
# In nats. Where rows hardly differ in surprise, a slight difference must not become a large one.
_LEAST_SPREAD = 0.5
# The quantiles between which rows are surely ordinary.
_BULK = (0.02, 0.98)
# Normal rows stay within this many spreads, so that only heavier tails are drawn in.
_LINEAR_RANGE = 3.0
# The worst cell takes the lead at about one row in 200. Sooner, it would crowd out rows that are strange as a whole.
_CELL_GAIN, _CELL_HANDICAP = 2.0, 4.5
# A column whose every label recurs is taken to be nearly closed: as if this share of one row held a label of its own.
_LEAST_SINGLETONS = 0.1
# So slight that no excused row is flagged, however far.
_KEPT_SHARE = 0.01


class Trained(NamedTuple):
    scorer: Scorer
    rounding: Rounding
    scores: Floats
    """Of the rows given."""


def fit_scorer(
    table: Rows, values: Floats, weights: Floats, cells: CellModel, reference: bool, report: Reporter
) -> Trained:
    """From distinct rows of the table in a shuffled order, each of which stands for at least one.

    A `reference` is taken as it is. Otherwise the fit leaves out far groups and scattered rows, so as to flag them.
    """
    schema = table.schema
    chosen, shares = _subsample(weights, _REFERENCE_ROWS if reference else _OWN_ROWS)
    report("Reading the columns", 0, None)
    forms = read_forms(schema, values[chosen], shares)[0]
    forms = _without_keys_or_totals(forms, _totals(schema, cells))
    encoding = forms.encoding
    rows = encoding.encode(values[chosen])
    # Copies that chance could not explain are one piece of evidence, entered several times.
    recurring = (weights[chosen] > 1) & (forms.log_shares + np.log(weights.sum()) > np.log(_BY_CHANCE))
    evidence = shares / (1 if recurring.all() else shares[~recurring].mean())

    report("Looking for far groups", 0, None)
    resolutions = _blurred_at_spikes(forms, rows.numbers)
    kept = ~ensembles.gross_rows(rows.numbers, evidence, _GROSS_SHARE * evidence.sum() + 1)
    prior = ensembles.make_prior(rows, evidence * kept, resolutions, encoding.level_starts)
    labels = _populations(forms, rows, evidence, prior)
    if not reference and (kept & (labels < 0)).any():
        kept &= labels >= 0
        prior = ensembles.make_prior(rows, evidence * kept, resolutions, encoding.level_starts)
    clusters = Clusters.of(rows.numbers, evidence, labels, prior.floor)

    effort = _effort(table.n_rows, len(resolutions), reference)
    mixtures = fit_mixtures(encoding, rows.take(kept), evidence[kept], recurring[kept], prior, effort, report)

    report("Ranking the rows", 0, None)
    surprises, filled = mixtures.surprises(values)
    scale = _fit_strangeness(surprises[:, chosen[kept]], filled[chosen[kept]], shares[kept])
    unexcused, counts = scale.of(surprises, filled), np.ones(len(values), np.int64)
    counts[chosen[recurring]] = np.ceil(weights[chosen[recurring]] * min(1, _MOST_COPIES / weights.sum()))
    labelled = np.array([column.kind == "category" for column in schema.columns] + [True])
    peers = fit_peers(unexcused, with_clusters(values, clusters, mixtures), labelled, counts)
    excuses = Excuses(clusters, peers, EXCUSED, _KEPT_SHARE)
    strangeness = excuses.applied(unexcused, values, mixtures)
    # A row whose only cells are keys or constants has nothing to be judged by, and is as ordinary as can be.
    null = fit_null(strangeness.clip(-(_LINEAR_RANGE**2)), unexcused, weights, reference)
    informants = fit_informants(encoding, rows.take(kept), evidence[kept])
    scorer = Scorer(mixtures, scale, excuses, null, informants, _novelties(values, weights, labelled[:-1]))
    return Trained(scorer, forms.rounding, null.score(strangeness))


def _effort(n_rows: int, width: int, reference: bool) -> Effort:
    most, affordable_width = (_REFERENCE, _REFERENCE_WIDTH) if reference else (_OWN, _OWN_WIDTH)
    for_length = 1 if reference else max(_LEAST_FOR_LENGTH, (1 + n_rows / _LONG) ** -0.5)
    n_folds = int(np.clip(_FOLDED_WIDTH // width, 2, most.n_folds))
    return Effort(n_folds, most.most_components * min(for_length, affordable_width / width))


def _subsample(weights: Floats, size: int) -> tuple[Integers, Floats]:
    """About `size` of the shuffled rows, each as likely to be in as it is heavy, with weights that make up for that."""
    step = weights.sum() / size if len(weights) > size else 1
    chosen = np.flatnonzero(np.arange(len(weights)) * step < weights * len(weights))
    return chosen, np.maximum(weights[chosen] / step, 1)


def _totals(schema: Schema, cells: CellModel) -> list[int]:
    """The columns that are a sum or a product of others."""
    exact = {
        column.name
        for column in cells.columns
        for each in column.predictors
        if isinstance(each, Formula)
        and len(each.slopes) > 1
        and min(each.slopes) > 0
        and each.usual_remainder[1] > _USUAL_SHARE
    }
    return [position for position, name in enumerate(schema.names) if name in exact]


def _without_keys_or_totals(forms: ColumnForms, totals: list[int]) -> ColumnForms:
    """The model of cells checks both. Between skewed columns a sum is a curved sheet, which mixtures would misfit."""
    encoding, sizes = forms.encoding, np.diff(forms.encoding.level_starts)
    few, free = sizes <= _MOST_LEVELS, np.flatnonzero(~np.isin(encoding.number_columns, totals))
    encoding = encoding._replace(
        category_columns=encoding.category_columns[few], level_starts=np.append(0, sizes[few].cumsum())
    )
    if not len(free):
        return forms._replace(encoding=encoding)
    encoding = encoding._replace(number_columns=encoding.number_columns[free], scales=encoding.scales.take(free))
    return forms._replace(encoding=encoding, resolutions=forms.resolutions[free], spikes=forms.spikes[free])


def _novelties(values: Floats, weights: Floats, labelled: Booleans) -> Floats:
    """Labels seen once are the rate at which new ones turn up (Good and Turing). A row may hold one in any column."""
    counts = (np.bincount(np.fmax(codes + 1, 0).astype(np.int64), weights)[1:] for codes in values.T[labelled])
    singletons = np.array([np.count_nonzero((each > 0) & (each < 2)) for each in counts])
    as_seldom, novelties = (singletons <= singletons[:, None]) @ singletons, np.zeros(len(labelled))
    # Doubled, because the rest of the row spends the false-alarm rate too.
    novelties[labelled] = np.log((weights.sum() + 1) / (2 * (as_seldom + _LEAST_SINGLETONS))).clip(0)
    return novelties


def _blurred_at_spikes(forms: ColumnForms, numbers: Floats) -> Floats:
    """The resolutions. Components as sharp as a spike would make every rare pattern of zeros a far group."""
    if np.isnan(forms.spikes).all():
        return forms.resolutions
    blur = np.sqrt(np.nanmean(numbers.clip(-_LINEAR_RANGE, _LINEAR_RANGE) ** 2, axis=0))
    return np.maximum(forms.resolutions, np.where(np.isnan(forms.spikes), 0, blur))


def _populations(forms: ColumnForms, rows: Encoded, weights: Floats, prior: ensembles.Prior) -> Integers:
    """By the measurements alone. A rare label is not far, and nor is a cell off its column's spike."""
    measured = np.flatnonzero(np.isnan(forms.spikes))
    if not len(measured):
        return np.zeros(len(weights), np.int64)
    return find_populations(
        rows.numbers[:, measured], weights, prior._replace(floor=prior.floor[np.ix_(measured, measured)])
    )


def _fit_strangeness(surprises: Floats, filled: Floats, weights: Floats) -> Strangeness:
    def quantile(values: Floats, share: Any) -> Floats:
        return np.quantile(values, share, axis=-1, weights=weights, method="inverted_cdf")

    filled = np.where(filled, filled, 1)
    # Least squares on surprises that outliers cannot pull far, with the weight of one row on no shift at all.
    gaps, bounded = np.average(filled, weights=weights) - filled, surprises.T.clip(*quantile(surprises, _BULK)).T
    shifts = bounded @ (weights * gaps) / (weights @ gaps**2 + 1)
    centred = surprises - np.outer(shifts, 1 - filled)
    centres = quantile(centred, 0.5)
    spreads = quantile((centred - centres[:, None]) / np.sqrt(filled), UNIT_QUANTILE).clip(_LEAST_SPREAD)
    rough = Strangeness(np.append(centres, 0), np.append(spreads, 1), shifts, _LINEAR_RANGE, _CELL_GAIN, _CELL_HANDICAP)
    largest = rough.of(surprises, filled)
    centre = quantile(largest, 0.5)
    spread = quantile(largest - centre, UNIT_QUANTILE).clip(_LEAST_SPREAD)
    return replace(rough, centres=np.append(centres, centre), spreads=np.append(spreads, spread))
