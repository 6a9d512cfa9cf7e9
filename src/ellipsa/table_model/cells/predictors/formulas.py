"""A number as a sum, difference, product or ratio of others, plus a remainder that has a distribution of its own.

The remainder is 0 for a total, a few repeated values where a surcharge is added, and a duration between two dates.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.linalg.shrinkage import ridged
from ellipsa.table_model.cells.contexts import EncodedRows
from ellipsa.table_model.cells.numbers import Numbers, snapped
from ellipsa.table_model.cells.numbers_fit import fit_numbers, tally
from ellipsa.table_model.cells.predictors.base import Conditional, Evidence, Predictor, Search, Target, Wording
from ellipsa.table_model.cells.predictors.mixing import mixing_weights
from ellipsa.table_model.cells.predictors.selection import forward_selection
from ellipsa.table_model.cells.values import Guesses, Values

_MOST_TERMS, _SEARCH_ROWS, _MOST_TRIED = 8, 2000, 3
# A sum is looked into where other columns leave less than this share of a column unexplained.
_UNEXPLAINED = 0.25
# A slope this near to 1 or -1 is taken for it, and one this near to 0 for none.
_NEAR = 0.25
# A relation with other slopes, such as a change of unit, must hold to the last digit in this share of the rows.
_EXACT = 0.8
_KEPT = 0.97
# Only enough to keep the terms solvable where trimming leaves one of them constant.
_RIDGE = 1e-12
# A score beyond this is rare, and a cell beyond this many times its column's usual size would overflow a square.
_ODD_SCORE, _FARTHEST = 3.0, 2.0**60


class Relation(NamedTuple):
    """The sum of slope x column is a constant, or for a product, the sum of slope x log(column)."""

    columns: tuple[int, ...]
    slopes: tuple[float, ...]
    product: bool


class Formula(Predictor):
    columns: Integers
    slopes: Floats
    """Factors of the terms of a sum, or powers in a product."""
    product: bool
    factor: float
    remainder: Numbers
    step: float
    weight: float

    SAVED: ClassVar = {
        "columns": (Integers, "c"),
        "slopes": (Floats, "c"),
        "product": bool,
        "remainder": Numbers,
        **dict.fromkeys(("factor", "step", "weight"), float),
    }

    @property
    def inputs(self) -> tuple[int, ...]:
        return tuple(self.columns.tolist())

    @property
    def usual_remainder(self) -> tuple[float, float]:
        """The commonest remainder, and the share of the rows that have it."""
        counts = self.remainder.counts
        if not len(counts):
            return self.remainder.centre, 0.0
        return float(self.remainder.atoms[counts.argmax()]), float(counts.max() / self.remainder.n)

    def prepare(self, earlier: Conditional) -> tuple[Floats, Floats]:
        """The formula's value, and the row's own number where that was fitted."""
        own = np.where(earlier.rows.own, earlier.written.numbers, np.nan)
        return self.factor * _value(earlier.rows, self.columns, self.slopes, self.product), own

    def update(self, known: tuple[Floats, Floats], values: Values, chances: Floats) -> Floats:
        by_formula = self.chances(known, values, chances)
        return np.where(np.isnan(by_formula), chances, chances + self.weight * (by_formula - chances))

    def chances(self, known: tuple[Floats, Floats], values: Values, earlier: Floats) -> Floats:
        computed, own = (each[values.rows] for each in known)
        left = self.remainder.values(values.rows, snapped(values.numbers - computed, self.step), own == values.numbers)
        # A remainder that is itself odd cannot vouch for a value that is absurd in its own column.
        odd = (abs(left.scores) > _ODD_SCORE) & (abs(values.scores) > _ODD_SCORE)
        return np.where(odd, np.minimum(left.chances, earlier), left.chances)

    def guesses(self, known: tuple[Floats, Floats], earlier: Conditional) -> list[Guesses]:
        rows = np.flatnonzero(~np.isnan(known[0]))
        return [Guesses(rows, snapped(known[0][rows] + self.usual_remainder[0], self.step))]

    def explain(self, known: tuple[Floats, Floats], earlier: Conditional, wording: Wording) -> list[Evidence]:
        usual, share = self.usual_remainder
        exact = share > _EXACT
        remainder = usual if exact else self.remainder.centre
        values = wording.spell(earlier.column, snapped(np.nan_to_num(known[0]) + remainder, self.step))
        formula = self.written(wording.names)
        verb = "is" if exact and usual == 0 else "points to" if exact else "points to about"
        return [Evidence("formula", self.inputs, f"{formula} {verb} {value}") for value in values]

    def written(self, names: Sequence[str]) -> str:
        """Such as "price * units" or "total - tip"."""
        terms = sorted(zip(self.slopes.tolist(), self.inputs, strict=True), key=lambda term: term[0] < 0)
        if self.product:
            text = f"{self.factor:.6g}" + "".join(f" {'*' if power > 0 else '/'} {names[at]}" for power, at in terms)
            return text.removeprefix("1 * ")
        sizes = ("" if abs(slope) == 1 else f"{abs(slope):.6g} * " for slope, _ in terms)
        text = "".join(
            f" {'+' if slope > 0 else '-'} {size}{names[at]}" for size, (slope, at) in zip(sizes, terms, strict=True)
        )
        return text.removeprefix(" +").strip()


def fit(target: Target) -> None:
    marginal, column = target.marginal, target.column
    if not isinstance(marginal, Numbers):
        return
    relations = sorted(
        (each for each in target.search.shared(find_relations) if column in each.columns),
        key=lambda each: len(each.columns),
    )
    for relation in relations[:_MOST_TRIED]:
        place = relation.columns.index(column)
        columns = np.delete(relation.columns, place)
        slopes = np.delete(relation.slopes, place) / -relation.slopes[place]
        computed, written, factor = _value(target.rows, columns, slopes, relation.product), target.written.numbers, 1.0
        if relation.product:
            usable = (computed != 0) & ~np.isnan(computed + written)
            factor = float(np.median(written[usable] / computed[usable]))
            factor = short if abs((short := float(f"{factor:.3g}")) / factor - 1) < 1e-4 else factor
        distinct, counts = tally(snapped(written - factor * computed, marginal.step))
        if counts.sum() < 10:
            continue
        if counts[counts > 2].sum() > _KEPT * counts.sum():  # then its exceptions are slips, and no tail
            distinct, counts = distinct[counts > 2], counts[counts > 2]
        remainder = fit_numbers(distinct, counts, False, target.error_rate, like=marginal)
        formula = Formula(columns, slopes, relation.product, factor, remainder, marginal.step, 1.0)
        known = formula.prepare(target)
        chances = formula.chances(known, target.sample, target.current)
        usable = ~np.isnan(chances)
        weight = mixing_weights(np.array([chances, target.current])[:, usable], target.floor[usable])[0]
        target.offer(replace(formula, weight=float(weight)), known)


def find_relations(search: Search) -> list[Relation]:
    if len(search.numbers) < 2:
        return []
    columns = np.array(search.numbers)
    numbers = np.array([search.rows.written[at].numbers[: 3 * _SEARCH_ROWS] for at in search.numbers])
    found = _linear(numbers, columns, np.array([each.step for each in search.marginals if isinstance(each, Numbers)]))
    positive = (numbers > 0).sum(axis=1) > 0.5 * (~np.isnan(numbers)).sum(axis=1)
    with np.errstate(divide="ignore"):
        logs = np.log(abs(numbers[positive]))
    logs[np.isinf(logs)] = np.nan
    products = [each._replace(product=True) for each in _linear(logs, columns[positive], None) if len(each.columns) > 2]
    return found + products


def _linear(numbers: Floats, columns: Integers, steps: Floats | None) -> list[Relation]:
    """Slopes of 1 and -1, or with `steps` also any that hold to the last digit."""
    if len(numbers) < 2:
        return []
    gaps = np.isnan(numbers)
    filled = np.sort(numbers, axis=1)
    centres = filled[np.arange(len(filled)), (~gaps).sum(axis=1) // 2]
    offsets = np.where(gaps, 0, numbers - centres[:, None])
    distances = np.sort(abs(offsets), axis=1)
    middles = (np.count_nonzero(distances == 0, axis=1) + distances.shape[1]) // 2
    sizes = np.fmax(
        distances[np.arange(len(distances)), np.minimum(middles, distances.shape[1] - 1)], distances[:, -1] == 0
    )
    scaled = np.vstack(
        [
            np.clip(offsets / _FARTHEST, -sizes[:, None], sizes[:, None]) / sizes[:, None] * _FARTHEST,
            np.ones(numbers.shape[1]),
        ]
    )
    # A relation holds whatever a row is multiplied by, so each row is brought to one length, and no error dominates.
    scaled /= np.sqrt(np.square(scaled).sum(axis=0))
    products = scaled @ scaled.T
    products = products[:-1, :-1] - np.outer(products[-1, :-1], products[-1, :-1]) / products[-1, -1]
    found: dict[tuple[int, ...], Relation] = {}
    for target in range(len(numbers)):
        picked, left = forward_selection(products, target, _MOST_TERMS, 0.03)
        # A row with a gap in any term is unexplained here, though the relation may hold.
        if not picked or left > _UNEXPLAINED + gaps[[target, *picked]].any(axis=0).mean():
            continue
        rows = np.flatnonzero(~gaps[[target, *picked]].any(axis=0))
        rows = rows[np.argsort(offsets[target, rows] == 0, kind="stable")[:_SEARCH_ROWS]]
        if len(rows) < 4 * len(picked) + 4:
            continue
        slopes = _trimmed_slopes(scaled[[*picked, -1]][:, rows], scaled[target, rows])
        shares = abs(slopes[:-1]) * np.sqrt(products.diagonal()[picked] / products[target, target])
        intercept, slopes = slopes[-1] * sizes[target], slopes[:-1] * sizes[target] / sizes[picked]
        whole = np.where(abs(abs(slopes) - 1) < _NEAR, np.sign(slopes), 0)
        options = [whole] * bool(whole.any() and (shares[whole == 0] < 2 * _NEAR).all())
        if steps is not None:
            misses = abs(offsets[target, rows] - intercept - slopes @ offsets[picked][:, rows])
            if (
                np.mean(misses <= steps[target]) > _EXACT
                and np.mean(abs(offsets[target, rows]) > 4 * steps[target]) > 1 - _EXACT
            ):
                exact = np.where(shares > 1e-3, slopes, 0)
                # Where one term is a share of another, as a tax is, many slopes fit as well as the plain sum does.
                plain = offsets[target, rows] - whole @ offsets[picked][:, rows]
                holds = np.mean(abs(plain - np.median(plain)) <= steps[target]) > _EXACT
                options = options if options and (holds or np.allclose(exact, whole, atol=0.01)) else [exact]
        for option in options:
            terms = {columns[target]: -1.0} | {
                columns[at]: slope for at, slope in zip(picked, option, strict=True) if slope
            }
            key = tuple(map(int, sorted(terms)))
            found.setdefault(key, Relation(key, tuple(float(terms[at]) for at in key), False))
    return [relation for relation in found.values() if len(relation.columns) > 1]


def _trimmed_slopes(inputs: Floats, observed: Floats) -> Floats:
    """Least squares, and twice again without the tenth of the rows that fit worst."""
    kept = np.ones(len(observed), bool)
    for _ in range(3):
        chosen = inputs[:, kept]
        slopes = np.linalg.solve(ridged(chosen @ chosen.T, _RIDGE), chosen @ observed[kept])
        misses = abs(observed - slopes @ inputs)
        kept = misses <= max(np.partition(misses, len(misses) * 9 // 10)[len(misses) * 9 // 10], 2 * misses[kept].std())
    return slopes.astype(float)


def _value(rows: EncodedRows, columns: Integers, slopes: Floats, product: bool) -> Floats:
    terms = np.array([rows.written[at].numbers for at in columns.tolist()])
    with np.errstate(all="ignore"):
        value = np.prod(terms ** slopes[:, None], axis=0) if product else slopes @ terms
    return np.where(np.isinf(value), np.nan, value)
