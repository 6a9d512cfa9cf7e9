"""The lookups, sums, products and orderings that the model of cells found, where the rows keep them exactly."""

import itertools
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.table_model.cells.model import CellModel
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.cells.predictors.base import Predictor
from ellipsa.table_model.cells.predictors.formulas import Formula
from ellipsa.table_model.cells.predictors.orders import Order
from ellipsa.table_model.filling.rounding import Rounding
from ellipsa.table_model.filling.rules import TOLERANCE, ExactRelations, LinearIdentities, Lookups
from ellipsa.table_model.mixture.encoding import Encoding
from ellipsa.tables.schema import Schema

# A relation is exact if no more than this share of the rows break it, and at least so many bear it out.
_BROKEN_SHARE, _LEAST_SUPPORT = 0.01, 20
_ROWS_PER_ENTRY = 3


class Product(Part):
    """The first column is `factor` times the others, each to its power, but for rounding."""

    columns: Integers
    powers: Floats
    """-1 for the first column."""
    factor: float
    step: float

    SAVED: ClassVar = {"columns": (Integers, "c"), "powers": (Floats, "c"), "factor": float, "step": float}

    def solved(self, values: Floats, place: int) -> Floats:
        """(n,): one of the columns, from the others."""
        with np.errstate(all="ignore"):
            others = self.factor * np.delete(values[:, self.columns] ** self.powers, place, axis=1).prod(axis=1)
            found = others ** (-1 / self.powers[place])
        return np.where(np.isinf(found), np.nan, found)

    def broken(self, values: Floats) -> Booleans:
        return abs(self.solved(values, 0) - values[:, self.columns[0]]) > self.step

    def kept(self, values: Floats, free: Booleans, rounding: Rounding) -> Floats:
        """With a gap solved for, or else a `free` cell: the first, or the one with the finest digits."""
        values, cells = values.copy(), values[:, self.columns]
        pending = np.isnan(cells).any(axis=1) | self.broken(values)
        for place in [0, *(1 + np.argsort(-(rounding.decimals[self.columns[1:]] % 99), kind="stable")).tolist()]:
            column, solved = self.columns[place], self.solved(values, place)
            rows = (pending | (place == 0)) & free[:, column] & ~np.isnan(solved)
            values[rows, column] = rounding.take(self.columns[[place]]).to_decimals(solved[rows])
            pending &= ~rows
        return values


class Ordering(Part):
    """One column is never below another, and exceeds it by at least `gap`."""

    low: int
    high: int
    gap: float

    SAVED: ClassVar = {"low": int, "high": int, "gap": float}

    def broken(self, values: Floats) -> Booleans:
        """With room for the rounding of a difference."""
        return values[:, self.high] - values[:, self.low] < self.gap * (1 - 1e-3)

    def kept(self, values: Floats, free: Booleans) -> Floats:
        values = values.copy()
        for column, other, gap in ((self.high, self.low, self.gap), (self.low, self.high, -self.gap)):
            np.copyto(values[:, column], values[:, other] + gap, where=self.broken(values) & free[:, column])
        return values


class FoundRelations(NamedTuple):
    rules: ExactRelations
    products: tuple[Product, ...]
    orderings: tuple[Ordering, ...]


def exact_relations(cells: CellModel, schema: Schema, straight: Encoding, values: Floats) -> FoundRelations:
    """`values` are distinct rows, and `straight` an encoding of them with no bend."""
    links = sorted(_links(cells, schema, straight), key=lambda link: (len(link[1]), *straight.ranks[link[1]]))
    formulas = [(columns, each) for each, columns in links if isinstance(each, Formula)]
    pairs = {(key, columns[0]) for _, columns in links for key in columns[1:] if key in straight.category_columns}
    ordered = {
        (min(columns), max(columns))
        for each, columns in links
        if isinstance(each, Order) or (isinstance(each, Formula) and each.slopes.tolist() == [1])
    }
    # Dates keep an order however long the wait between them.
    dates = [at for at in straight.number_columns.tolist() if schema.columns[at].kind == "date"]
    ordered |= set(itertools.combinations(dates, 2))
    rules = ExactRelations(_lookups(straight, values, pairs), _sums(straight, values, formulas))
    orderings = [each for pair in sorted(ordered) for each in _ordering(values, *pair)]
    return FoundRelations(rules, _products(values, formulas), tuple(orderings))


def _links(cells: CellModel, schema: Schema, encoding: Encoding) -> Iterator[tuple[Predictor, list[int]]]:
    """Each predictor, with the positions of its own column and then of its inputs."""
    positions = {name: at for at, name in enumerate(schema.names)}
    places = [positions.get(name, -1) for name in cells.names]
    for column, place in zip(cells.columns, places, strict=True):
        for predictor in column.predictors if place in encoding.modelled else ():
            inputs = [places[at] for at in predictor.inputs if places[at] >= 0]
            if len(inputs) == len(predictor.inputs) or not isinstance(predictor, Formula | Order):
                yield predictor, [place, *inputs]


def _exact(broken: Booleans, cells: Floats) -> bool:
    n = np.count_nonzero(~np.isnan(cells).any(axis=1))
    return bool(n >= _LEAST_SUPPORT and broken.sum() <= max(1, _BROKEN_SHARE * n))


def _lookups(encoding: Encoding, values: Floats, pairs: set[tuple[int, int]]) -> Lookups:
    sizes = dict(zip(encoding.category_columns.tolist(), np.diff(encoding.level_starts).tolist(), strict=True))
    found, width = {}, max(sizes.values(), default=0)
    for key, target in sorted(pairs, key=lambda pair: tuple(encoding.ranks[list(pair)])):
        cells = values[:, [key, target]]
        cells = cells[~np.isnan(cells).any(axis=1)]
        distinct, codes = np.unique(cells[:, 1], return_inverse=True)
        slips = max(1, _BROKEN_SHARE * len(cells))
        if not 0 < len(distinct) <= sizes[key] + slips:
            continue
        counts = np.bincount(cells[:, 0].astype(int) * len(distinct) + codes, minlength=width * len(distinct))
        counts = counts.reshape(width, -1)
        modal, totals = counts.max(axis=1), counts.sum(axis=1)
        # Rows that the key gets right and a guess would not, past the one row that makes each entry.
        support = (modal - 1).clip(0).sum() - counts.sum(axis=0).max()
        if support >= _LEAST_SUPPORT and (totals - modal).sum() <= min(slips, support / 10):
            shown = (modal >= _ROWS_PER_ENTRY) & (modal >= 0.75 * totals)
            found[key, target] = np.where(shown, distinct[counts.argmax(axis=1)], np.nan)
    keys, targets = np.array(list(found), np.int64).reshape(-1, 2).T.copy()
    return Lookups(keys, targets, np.array(list(found.values())).reshape(len(found), width))


def _sums(encoding: Encoding, values: Floats, formulas: list[tuple[list[int], Formula]]) -> LinearIdentities:
    width = values.shape[1]
    spreads, middle = np.ones(width), np.nan_to_num(encoding.constants)
    spreads[encoding.number_columns], middle[encoding.number_columns] = encoding.scales.spreads, encoding.scales.centres
    best, offsets = LinearIdentities(np.zeros((0, width)), middle, spreads, np.zeros(0, np.int64)), np.zeros(0)
    # A total goes before the same sum solved for one of its parts.
    for columns, formula in sorted(formulas, key=lambda each: bool((each[1].slopes < 0).any())):
        terms = np.zeros(width)
        terms[columns] = np.append(1, -formula.slopes) * spreads[columns] / spreads[columns[0]]
        misses = (values[:, columns] - middle[columns]) / spreads[columns] @ terms[columns]
        stacked = np.vstack([best.terms, terms])
        if formula.product or np.isnan(misses).all() or np.linalg.matrix_rank(stacked, TOLERANCE) < len(stacked):
            continue
        wanted = np.append(offsets, np.nanmedian(misses))
        centres = middle + spreads * np.linalg.lstsq(stacked, wanted)[0]
        total = next((column for column in columns if column not in best.totals), columns[0])
        sums = LinearIdentities(stacked, centres, spreads, np.append(best.totals, total))
        if _exact(sums.broken(values, TOLERANCE / 10)[:, -1], values[:, columns]):
            best, offsets = sums, wanted
    return best


def _products(values: Floats, formulas: list[tuple[list[int], Formula]]) -> tuple[Product, ...]:
    found: dict[frozenset[int], Product] = {}
    for columns, each in sorted(formulas, key=lambda each: bool((each[1].slopes < 0).any())):
        product = Product(np.array(columns), np.append(-1, each.slopes), each.factor, each.step)
        if each.product and _exact(product.broken(values), values[:, columns]):
            found.setdefault(frozenset(columns), product)
    return tuple(found.values())


def _ordering(values: Floats, first: int, second: int) -> Iterator[Ordering]:
    for low, high in ((first, second), (second, first)):
        gaps = values[:, high] - values[:, low]
        if _exact(gaps < 0, gaps[:, None]) and (gaps > 0).any():
            yield Ordering(low, high, float(gaps[gaps >= 0].min()))
