"""What the predictors of cells add to the mixture: keys of any size, neighbours in time, and near formulas.

A predictor's opinion of a number is a quantile function. It takes a share of the forecast, which is its own confidence
times the trust that held-out cells give it. A label's chances under all its predictors take such a share too.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.table_model.cells.contexts import EncodedRows
from ellipsa.table_model.cells.model import CellModel
from ellipsa.table_model.cells.numbers import Numbers
from ellipsa.table_model.cells.predictors.base import Conditional
from ellipsa.table_model.cells.predictors.formulas import Formula
from ellipsa.table_model.cells.predictors.keys import Keys
from ellipsa.table_model.cells.predictors.regression import Regression
from ellipsa.table_model.cells.predictors.series import N_SUMMARIES
from ellipsa.table_model.cells.texts import Texts
from ellipsa.table_model.cells.values import UNSURE, Guesses, Values
from ellipsa.table_model.filling.interpolation import line_of
from ellipsa.table_model.filling.people import person_columns
from ellipsa.table_model.mixture.density import pick
from ellipsa.tables.columns.labels import label_key
from ellipsa.tables.schema import Schema

# A category of more levels is a key: the mixture leaves it out, and only its predictors know it.
MOST_LEVELS = 100
# A distribution is summed up by its quantiles at these normal scores, with these weights.
SCORES = np.linspace(-3, 3, 25)
WEIGHTS = np.diff(ndtr(np.concatenate([[-np.inf], (SCORES[1:] + SCORES[:-1]) / 2, [np.inf]])))
MOST_OPINIONS = 10
# A drawn number chooses among so many recurring ones on each side, over about this share of its column's spread.
_NEAR_ATOMS, _PULL = 12, 0.04
_PEOPLE_A_VALUE = 5
# Rows whose spreads are within this share of each other use one table of a regression's quantiles.
_CAP_STEP = 0.1


class Opinion(NamedTuple):
    confidence: Floats
    """(n,): 0 where it has nothing to go by."""
    quantiles: Callable[[Floats], Floats]
    """From normal scores (n, q) to values."""
    keyed: tuple[int, ...] | None = None
    """For a regression, the columns of the model of cells that make its groups."""


@dataclass(frozen=True)
class Adviser:
    """Columns are counted, and values encoded, as in the schema."""

    cells: CellModel
    schema: Schema

    @cached_property
    def places(self) -> dict[int, int]:
        """Each column's place in the model of cells, those with the most distinct values first."""
        named = {name: at for at, name in enumerate(self.cells.names)}
        found = [
            (position, named[column.name])
            for position, column in enumerate(self.schema.columns)
            if column.name in named and isinstance(self._marginal(named[column.name]), Texts) == bool(column.levels)
        ]
        return dict(sorted(found, key=lambda pair: (not self.is_key(pair[0]), -len(self._marginal(pair[1]).counts))))

    @cached_property
    def advised(self) -> list[int]:
        """The columns of which the predictors may know more than the mixture."""
        return [
            column
            for column, place in self.places.items()
            if self.is_key(column)
            or place in self.cells.series.columns
            or any(self.schema.columns[column].levels or _adds(each) for each in self.cells.columns[place].predictors)
        ]

    @cached_property
    def times(self) -> list[int]:
        """The columns that order the rows of a series."""
        return [column for column, place in self.places.items() if place in self.cells.series.times]

    @property
    def has_keys(self) -> bool:
        """Whether a number depends on a key, other than one of people, which new rows do not have."""
        numbers = [each for each in self.cells.columns if isinstance(each.marginal, Numbers)]
        return any(each.inputs & self._key_places for each in numbers)

    def is_key(self, column: int) -> bool:
        return len(self.schema.columns[column].levels) > MOST_LEVELS or self.schema.columns[column].personal

    @cached_property
    def spelled_schema(self) -> Schema:
        """With each label as the table most often writes it, outer spaces included."""
        columns = list(self.schema.columns)
        for at, codes in self._codes.items():
            texts = self._marginal(self.places[at]).texts  # type: ignore[union-attr]
            pairs = zip(columns[at].levels, codes.tolist(), strict=False)
            levels = (texts[code] if code >= 0 and texts[code].strip() == level else level for level, code in pairs)
            columns[at] = columns[at]._replace(levels=tuple(levels))
        return self.schema._replace(columns=tuple(columns))

    def blank_rows(self, n: int) -> EncodedRows:
        """Rows of which nothing is known, and that have no neighbours."""
        unknown = Values.of_text(np.arange(n), np.full(n, UNSURE), np.full(n, np.nan))
        nowhere = {column: np.full((N_SUMMARIES, n), np.nan) for column in self.cells.series.columns}
        nowhere |= dict.fromkeys(self.cells.series.inputs, np.zeros((1, n)))
        return EncodedRows((unknown,) * len(self.cells.columns), np.zeros(n, bool), {}, nowhere)

    def showing(self, rows: EncodedRows, values: Floats, where: Booleans) -> EncodedRows:
        """With the cells that `where` (n, d) marks taken from `values`, in which NaN is a cell that is not known."""
        written = list(rows.written)
        for column in self.places.keys() & set(np.flatnonzero(where.any(axis=0)).tolist()):
            place, cells, each = self.places[column], values[:, column], np.arange(len(values))
            marginal = self._marginal(place)
            if isinstance(marginal, Numbers):
                new = marginal.values(each, np.ascontiguousarray(cells))
                new = new._replace(codes=np.where(np.isnan(cells), UNSURE, new.codes))
            else:
                new = Values.of_text(
                    each, self._codes[column][np.nan_to_num(cells, nan=-1).astype(int)], np.full(len(each), np.nan)
                )
            written[place] = Values._make(map(partial(np.where, where[:, column]), new, written[place]))
        return replace(rows, written=tuple(written))

    def subset(self, rows: EncodedRows, chosen: Integers) -> EncodedRows:
        return rows.subset(chosen, set(range(len(rows.written))))

    def given(self, column: int, rows: EncodedRows, chosen: Integers) -> Conditional:
        model, place = self.cells.columns[self.places[column]], self.places[column]
        return model.given(place, rows.subset(chosen, {place, *model.inputs}))

    def opinions(self, given: Conditional) -> list[Opinion]:
        """Of a number, or of the code of a key. Each later one overrules the earlier by its share."""
        return list(_opinions(given))[:MOST_OPINIONS]

    def label_chances(self, column: int, given: Conditional) -> Floats:
        """(n, levels)"""
        codes, n = self._codes[column][:-1], len(given.rows)
        known, chances = np.flatnonzero(codes >= 0), np.full((n, len(codes)), np.finfo(np.float64).tiny)
        guesses = Guesses(np.arange(n).repeat(len(known)), np.tile(codes[known], n).astype(np.float64))
        chances[:, known] += np.nan_to_num(given.chances(given.marginal.guessed(guesses))).reshape(n, -1)
        return chances / chances.sum(axis=1, keepdims=True)

    def likeliest(self, column: int, given: Conditional) -> tuple[Floats, Floats]:
        """A key's likeliest level in each row, or NaN, and its chance."""
        codes, best = np.full(len(given.rows), -1), np.zeros(len(given.rows))
        for guesses in given.guesses():
            chances = given.chances(given.marginal.guessed(guesses))
            at = np.argsort(chances)  # of a row's guesses, the last to be written stays
            at = at[chances[at] > best[guesses.rows[at]]]
            codes[guesses.rows[at]], best[guesses.rows[at]] = guesses.values[at], chances[at]
        return self._levels[column][codes], best

    def drawn(
        self,
        column: int,
        given: Conditional,
        trust: Floats,
        cells: Floats,
        new: bool,
        allowed: Booleans | None,
        rng: np.random.Generator,
    ) -> Floats:
        """The mixture's draws for one column, with some of them made again by its predictors.

        A key starts from the `allowed` levels, so that the numbers drawn after it suit a label that can stay.
        """
        n, key = len(cells), self.is_key(column)
        if self.schema.columns[column].levels and not key:
            return np.where(rng.random(n) < trust[0], pick(self.label_chances(column, given), rng), cells)
        if key:
            counts = given.marginal.counts
            if allowed is not None:
                counts = (
                    counts * np.append(allowed, False)[np.nan_to_num(self._levels[column][:-1], nan=-1).astype(int)]
                )
            cells = (
                rng.choice(np.arange(len(counts)) * 1.0, n, p=counts / counts.sum()) if counts.any() else -np.ones(n)
            )
        for opinion, share in zip(self.opinions(given), trust, strict=False):
            # In a new row, a regression only blurs the mixture's draw, unless it knows a key that the mixture lacks.
            if new and opinion.keyed is not None and not self._key_places.intersection(opinion.keyed):
                continue
            offered = opinion.quantiles(rng.standard_normal((n, 1)))[:, 0]
            cells = np.where(rng.random(n) < share * opinion.confidence, offered, cells)
        return self._levels[column][cells.astype(int)] if key else cells

    def recurring(self, values: Floats, where: Booleans, rng: np.random.Generator) -> Floats:
        """With drawn numbers moved to near ones that recur, such as list prices, as often as the table has those."""
        values = values.copy()
        for column in (each for each in self._atoms if where[:, each].any()):
            atoms, counts, shared, share, spread = self._atoms[column]
            rows = np.flatnonzero(where[:, column] & ~np.isnan(values[:, column]))
            cells = values[rows, column, None]
            near = (atoms.searchsorted(cells) + np.arange(-_NEAR_ATOMS, _NEAR_ATOMS)).clip(0, len(atoms) - 1)
            distances = abs(atoms[near] - cells) / spread
            least = distances.min(axis=1, keepdims=True)
            # A number that is one of them already, but for its last digits, stays with it.
            widths = np.where(least < 1e-9, 1e-9, np.maximum(least, _PULL))
            weights = counts[near] * np.exp(-((distances / widths) ** 2)) * (np.diff(near, prepend=-1) > 0)
            chosen = near[np.arange(len(rows)), pick(weights / weights.sum(axis=1, keepdims=True), rng)]
            moved = ((rng.random(len(rows)) < share) | (least[:, 0] < 1e-9)) & shared[chosen]
            values[rows[moved], column] = atoms[chosen[moved]]
        return values

    @cached_property
    def _atoms(self) -> dict[int, tuple[Floats, Floats, Booleans, float, float]]:
        """For each column whose values mostly recur: those, their counts, which of them several people hold, their
        share of the rows, and its spread."""
        named = [self._marginal(self.places[at]) for at in person_columns(self.schema) if at in self.places]
        people = max((len(each.counts) or each.n for each in named), default=np.inf)
        found = {}
        for column, place in self.places.items():
            if isinstance(marginal := self._marginal(place), Numbers):
                # A value that only one person's rows repeat, such as a date of birth, is that person's own.
                kept = marginal.counts > 1
                atoms, counts = marginal.atoms[kept], marginal.counts[kept]
                if (share := float(counts.sum() / marginal.n)) > 0.5:
                    found[column] = (
                        atoms,
                        counts,
                        counts >= _PEOPLE_A_VALUE * marginal.n / people,
                        share,
                        marginal.spread,
                    )
        return found

    def _marginal(self, place: int) -> Numbers | Texts:
        return self.cells.columns[place].marginal

    @cached_property
    def _key_places(self) -> set[int]:
        columns = self.schema.columns
        return {place for at, place in self.places.items() if self.is_key(at) and not columns[at].personal}

    @cached_property
    def _levels(self) -> dict[int, Floats]:
        """For each category, the level of each code, and then NaN."""
        found = {}
        for column, place in self.places.items():
            if isinstance(marginal := self._marginal(place), Texts):
                levels = {label_key(level): at for at, level in enumerate(self.schema.columns[column].levels)}
                found[column] = np.array([*(levels.get(label_key(text), np.nan) for text in marginal.texts), np.nan])
        return found

    @cached_property
    def _codes(self) -> dict[int, Integers]:
        """For each category, the code of the commonest spelling of each level, and then that of an unknown cell."""
        found = {}
        for column, levels in self._levels.items():
            counts = self._marginal(self.places[column]).counts
            order = np.argsort(counts, kind="stable")
            order = order[~np.isnan(levels[order]) & (counts[order] > 0)]
            found[column] = np.full(len(self.schema.columns[column].levels) + 1, UNSURE)
            found[column][levels[order].astype(int)] = order
        return found


def pooled(points: Floats, opinions: list[Opinion], trust: Floats) -> tuple[Floats, Floats]:
    """Two (n, q): the values and weights of a forecast, from the mixture's own quantiles at `SCORES`."""
    values, weights = [points], [np.broadcast_to(WEIGHTS, points.shape)]
    for opinion, share in zip(opinions, trust, strict=False):
        if share > 0:
            taken = share * opinion.confidence[:, None]
            values.append(np.where(taken > 0, opinion.quantiles(np.broadcast_to(SCORES, points.shape)), points))
            weights = [*(each * (1 - taken) for each in weights), taken * WEIGHTS]
    return np.hstack(values), np.hstack(weights)


def has_opinion(weights: Floats) -> Booleans:
    """(n,): whether a row's `pooled` weights give any share to a predictor."""
    return np.asarray(weights[:, len(SCORES) :].any(axis=1))


def _adds(predictor: Any) -> bool:
    """A regression on the row's own numbers knows less than the mixture does."""
    if isinstance(predictor, Regression):
        return bool(predictor.series) or any(not all(each.grouping.binned) for each in predictor.group_means)
    return isinstance(predictor, Formula | Keys)


def _opinions(given: Conditional) -> Iterator[Opinion]:
    marginal = given.marginal
    if (line := line_of(given.rows, given.column)) is not None:
        yield Opinion(1.0 * ~np.isnan(line[0]), lambda scores: line[0, :, None] + line[1, :, None] * scores)
    for predictor, known in given.steps:
        if isinstance(predictor, Keys):
            share = (known.sizes - predictor.discount * known.kinds) / (known.sizes + predictor.concentration)
            confidence = np.where(known.groups >= 0, predictor.weight * share.clip(0), 0)
            yield Opinion(confidence, partial(_of_group, predictor, known, marginal))
        elif isinstance(predictor, Formula):
            yield Opinion(predictor.weight * ~np.isnan(known[0]), partial(_of_formula, predictor, known[0]))
        elif isinstance(predictor, Regression) and _adds(predictor) and isinstance(marginal, Numbers):
            keys = tuple(
                at for each in predictor.group_means for at in each.grouping.columns if not all(each.grouping.binned)
            )
            yield Opinion(1.0 * (known.spreads < 1), partial(_of_regression, predictor, known, marginal), keys)


def _of_regression(predictor: Regression, known: Any, marginal: Numbers, scores: Floats) -> Floats:
    residuals, shares, ranks = np.sinh(np.linspace(-3.5, 3.5, 141)), predictor.weights[:-1], ndtr(scores)
    # The predictor holds each of its normals to the width of the column's own scores, which is 1.
    steps = np.rint(-np.log(known.spreads).clip(-np.log(predictor.scales.max()), 0) / _CAP_STEP)
    found = np.zeros(scores.shape)
    for step in np.unique(steps[~np.isnan(steps)]).tolist():
        below = ndtr(residuals[:, None] / np.minimum(predictor.scales, np.exp(step * _CAP_STEP))) @ shares
        found[steps == step] = np.interp(ranks[steps == step], below / shares.sum(), residuals)
    found = known.means[:, None] + known.spreads[:, None] * found
    # The column's own tails reach out to any number, and are known only as far as its rows go.
    farthest = np.sqrt(2 * np.log(marginal.n + 1)) - 0.5
    return marginal.quantiles(found.clip(-farthest, farthest))


def _of_formula(predictor: Formula, computed: Floats, scores: Floats) -> Floats:
    return computed[:, None] + predictor.remainder.at_scores(scores.clip(SCORES[0], SCORES[-1]))


def _of_group(predictor: Keys, known: Any, marginal: Numbers | Texts, scores: Floats) -> Floats:
    """Among the other rows of each group. Codes of numbers rise with them."""
    order = np.argsort(predictor.pairs)
    pairs, ends = predictor.pairs[order], np.append(0, (predictor.counts[order] - predictor.discount).cumsum())
    if not len(pairs):
        return np.zeros(scores.shape)
    groups, own = known.groups[:, None], known.own[:, None]
    first, last = (ends[pairs.searchsorted(each << 31)] for each in (groups, groups + 1))
    at = pairs.searchsorted((groups << 31) | own.clip(0)).clip(None, len(pairs) - 1)
    taken = np.where(own >= 0, np.minimum(1, ends[at + 1] - ends[at]), 0)
    spots = first + ndtr(scores) * (last - first - taken)
    spots += taken * (spots >= ends[at])
    chosen = (ends.searchsorted(spots, "right") - 1).clip(0, len(pairs) - 1)
    return marginal.vocabulary(pairs[chosen] & (2**31 - 1))
