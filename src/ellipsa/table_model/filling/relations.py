"""The lookups, sums, products and orderings that the model of cells found, where the rows keep them exactly."""

import itertools
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import numpy as np

from ellipsa.arrays import Booleans, Floats
from ellipsa.table_model.cells.model import CellModel
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.cells.predictors.base import Predictor
from ellipsa.table_model.cells.predictors.formulas import Formula
from ellipsa.table_model.cells.predictors.orders import Order
from ellipsa.table_model.filling.arithmetic import amounts, find_products, find_totals
from ellipsa.table_model.filling.products import NearProduct, Product
from ellipsa.table_model.filling.rounding import Rounding
from ellipsa.table_model.filling.rules import (
    BROKEN_SHARE,
    LEAST_SUPPORT,
    TOLERANCE,
    ExactRelations,
    LinearIdentities,
    Lookups,
    holds_exactly,
)
from ellipsa.table_model.filling.totals import Total
from ellipsa.table_model.mixture.encoding import Encoding
from ellipsa.tables.schema import Schema

_ROWS_PER_ENTRY = 3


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
    near_products: tuple[NearProduct, ...]
    totals: tuple[Total, ...]
    orderings: tuple[Ordering, ...]


def exact_relations(
    cells: CellModel, schema: Schema, straight: Encoding, rounding: Rounding, values: Floats
) -> FoundRelations:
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
    numbers = sorted(set(straight.number_columns.tolist()) - set(dates), key=straight.ranks.__getitem__)
    searched = amounts(values, np.array(numbers, np.int64))
    totals = tuple(find_totals(values, searched))
    rules = ExactRelations(_lookups(straight, values, pairs), _sums(straight, values, formulas, totals))
    products = _products(values, formulas)
    sources = {int(target): {int(key)} for key, target in zip(rules.lookups.keys, rules.lookups.targets, strict=True)}
    sources |= {int(each.columns[0]): set(each.columns[1:].tolist()) for each in products}
    for total, terms in zip(rules.sums.totals.tolist(), rules.sums.terms, strict=True):
        sources[total] = set(np.flatnonzero(terms).tolist()) - {total}
    more, near = find_products(values, searched, rounding, sources)
    orderings = [each for pair in sorted(ordered) for each in _ordering(values, *pair)]
    return FoundRelations(rules, (*products, *more), tuple(near), totals, tuple(orderings))


def _links(cells: CellModel, schema: Schema, encoding: Encoding) -> Iterator[tuple[Predictor, list[int]]]:
    """Each predictor, with the positions of its own column and then of its inputs."""
    positions = {name: at for at, name in enumerate(schema.names)}
    places = [positions.get(name, -1) for name in cells.names]
    for column, place in zip(cells.columns, places, strict=True):
        for predictor in column.predictors if place in encoding.modelled else ():
            inputs = [places[at] for at in predictor.inputs if places[at] >= 0]
            if len(inputs) == len(predictor.inputs) or not isinstance(predictor, Formula | Order):
                yield predictor, [place, *inputs]


def _lookups(encoding: Encoding, values: Floats, pairs: set[tuple[int, int]]) -> Lookups:
    sizes = dict(zip(encoding.category_columns.tolist(), np.diff(encoding.level_starts).tolist(), strict=True))
    found, width = {}, max(sizes.values(), default=0)
    for key, target in sorted(pairs, key=lambda pair: tuple(encoding.ranks[list(pair)])):
        cells = values[:, [key, target]]
        cells = cells[~np.isnan(cells).any(axis=1)]
        distinct, codes = np.unique(cells[:, 1], return_inverse=True)
        slips = max(1, BROKEN_SHARE * len(cells))
        if not 0 < len(distinct) <= sizes[key] + slips:
            continue
        counts = np.bincount(cells[:, 0].astype(int) * len(distinct) + codes, minlength=width * len(distinct))
        counts = counts.reshape(width, -1)
        modal, totals = counts.max(axis=1), counts.sum(axis=1)
        # Rows that the key gets right and a guess would not, past the one row that makes each entry.
        support = (modal - 1).clip(0).sum() - counts.sum(axis=0).max()
        if support >= LEAST_SUPPORT and (totals - modal).sum() <= min(slips, support / 10):
            shown = (modal >= _ROWS_PER_ENTRY) & (modal >= 0.75 * totals)
            found[key, target] = np.where(shown, distinct[counts.argmax(axis=1)], np.nan)
    keys, targets = np.array(list(found), np.int64).reshape(-1, 2).T.copy()
    return Lookups(keys, targets, np.array(list(found.values())).reshape(len(found), width))


def _sums(
    encoding: Encoding, values: Floats, formulas: list[tuple[list[int], Formula]], totals: tuple[Total, ...]
) -> LinearIdentities:
    width = values.shape[1]
    spreads, middle = np.ones(width), np.nan_to_num(encoding.constants)
    spreads[encoding.number_columns], middle[encoding.number_columns] = encoding.scales.spreads, encoding.scales.centres
    best, offsets = LinearIdentities(np.zeros((0, width)), middle, spreads, np.zeros(0, np.int64)), np.zeros(0)
    options = [([each.column, *each.parts.tolist()], np.ones(len(each.parts))) for each in totals]
    options += [(columns, each.slopes) for columns, each in formulas if not each.product]
    # A total goes before the same sum solved for one of its parts.
    for columns, slopes in sorted(options, key=lambda each: bool((each[1] < 0).any())):
        # A fixed rate within a sum, such as a tax, holds only to its rounding. It is left to the products.
        if (abs(slopes) != 1).any() and len(columns) == 2 and best.terms[:, columns].all(axis=1).any():
            continue
        terms = np.zeros(width)
        terms[columns] = np.append(1, -slopes) * spreads[columns] / spreads[columns[0]]
        misses = (values[:, columns] - middle[columns]) / spreads[columns] @ terms[columns]
        stacked = np.vstack([best.terms, terms])
        if np.isnan(misses).all() or np.linalg.matrix_rank(stacked, TOLERANCE) < len(stacked):
            continue
        wanted = np.append(offsets, np.nanmedian(misses))
        centres = middle + spreads * np.linalg.lstsq(stacked, wanted)[0]
        total = next((column for column in columns if column not in best.totals), columns[0])
        sums = LinearIdentities(stacked, centres, spreads, np.append(best.totals, total))
        if holds_exactly(sums.broken(values, TOLERANCE / 10)[:, -1], values[:, columns]):
            best, offsets = sums, wanted
    return best


def _products(values: Floats, formulas: list[tuple[list[int], Formula]]) -> tuple[Product, ...]:
    found: dict[frozenset[int], Product] = {}
    for columns, each in sorted(formulas, key=lambda each: bool((each[1].slopes < 0).any())):
        product = Product(np.array(columns), np.append(-1, each.slopes), np.zeros(len(columns)), each.factor, each.step)
        if each.product and holds_exactly(product.broken(values), values[:, columns]):
            found.setdefault(frozenset(columns), product)
    return tuple(found.values())


def _ordering(values: Floats, first: int, second: int) -> Iterator[Ordering]:
    for low, high in ((first, second), (second, first)):
        gaps = values[:, high] - values[:, low]
        if holds_exactly(gaps < 0, gaps[:, None]) and (gaps > 0).any():
            yield Ordering(low, high, float(gaps[gaps >= 0].min()))
