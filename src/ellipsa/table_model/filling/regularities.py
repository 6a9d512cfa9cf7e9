"""What filling and sampling know of a table beyond its density."""

from typing import ClassVar

import numpy as np

from ellipsa.arrays import Booleans, Floats
from ellipsa.consistency import positive, require, shaped
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.filling.advice import MOST_OPINIONS
from ellipsa.table_model.filling.blanks import Blanks
from ellipsa.table_model.filling.combinations import Combinations
from ellipsa.table_model.filling.date_lookups import DateLookup
from ellipsa.table_model.filling.identifiers import Identifiers
from ellipsa.table_model.filling.open_texts import OpenText
from ellipsa.table_model.filling.products import NearProduct, Product
from ellipsa.table_model.filling.relations import Ordering
from ellipsa.table_model.filling.totals import Total
from ellipsa.table_model.filling.trends import Trend
from ellipsa.tables.schema import Schema


class Regularities(Part):
    blanks: Blanks
    combinations: Combinations
    products: tuple[Product, ...]
    near_products: tuple[NearProduct, ...]
    totals: tuple[Total, ...]
    orderings: tuple[Ordering, ...]
    date_lookups: tuple[DateLookup, ...]
    limits: Floats
    """(d, 2): the ends that a number does not pass, or the largest floats."""
    thin: Booleans
    """Whether a column has too few known cells to be filled."""
    state_shares: Floats
    """(d, states): the share of each of `Column.states` in the cells that `blanks` do not settle."""
    trust: Floats
    """(d, opinions): how far each predictor's opinion of a column is followed."""
    narrowing: Floats
    """(d,): the factor on the normal scores at which an interval ends, where it pools opinions."""
    trends: tuple[Trend, ...]
    open_texts: tuple[OpenText, ...]
    identifiers: tuple[Identifiers, ...]

    SAVED: ClassVar = {
        "blanks": Blanks,
        "combinations": Combinations,
        "products": tuple[Product, ...],
        "near_products": tuple[NearProduct, ...],
        "totals": tuple[Total, ...],
        "orderings": tuple[Ordering, ...],
        "date_lookups": tuple[DateLookup, ...],
        "limits": (Floats, "d2"),
        "thin": (Booleans, "d"),
        "state_shares": (Floats, "ds"),
        "trust": (Floats, "do"),
        "narrowing": (Floats, "d"),
        "trends": tuple[Trend, ...],
        "open_texts": tuple[OpenText, ...],
        "identifiers": tuple[Identifiers, ...],
    }

    def require_columns_of(self, schema: Schema) -> None:
        used = [self.blanks.targets, self.blanks.sources, self.combinations.columns]
        used += [each.columns for each in self.products] + [np.array([each.low, each.high]) for each in self.orderings]
        used += [np.array([each.column, each.entity, each.time]) for each in self.trends]
        used += [np.array([each.date, each.target]) for each in self.date_lookups]
        used += [each.product.columns for each in self.near_products]
        used += [np.append(each.parts, each.column) for each in self.totals]
        used += [np.array([each.column]) for each in self.open_texts]
        width = len(schema.columns)
        shaped(
            self, trust=(width, MOST_OPINIONS), state_shares=(width, max(len(each.states) for each in schema.columns))
        )
        positive(self, narrowing=(width,))
        require(
            len(self.blanks.shares) == width and np.isin(np.concatenate(used), range(width)).all(),
            "it names a lost column",
        )

        for trend in self.trends:
            shaped(trend, lines=(len(schema.columns[trend.entity].levels), 3))
        for text in self.open_texts:
            shaped(text, shared=(len(schema.columns[text.column].levels),))

    def faults(self, values: Floats) -> Booleans:
        """(n, d): the cells that are in a combination, product, total, order or date that the table never holds."""
        found = self.combinations.clashes(values) | self.blanks.contradicted(values)
        for product in self.products:
            found[:, product.columns] |= product.broken(values)[:, None]
        for total in self.totals:
            found[:, [total.column, *total.parts]] |= total.broken(values)[:, None]
        for order in self.orderings:
            found[:, [order.low, order.high]] |= order.broken(values)[:, None]
        for lookup in self.date_lookups:
            found[:, [lookup.date, lookup.target]] |= lookup.broken(values)[:, None]
        return found
