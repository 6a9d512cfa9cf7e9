"""Finding the totals and products among a table's amounts, whether or not the model of cells uses them."""

from collections.abc import Iterator

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.table_model.filling.products import NearProduct, Product
from ellipsa.table_model.filling.rounding import UNROUNDED, Rounding
from ellipsa.table_model.filling.rules import BROKEN_SHARE, LEAST_SUPPORT, TOLERANCE, holds_exactly
from ellipsa.table_model.filling.terms import best_terms, differences
from ellipsa.table_model.filling.totals import Total

# The search costs the square of the columns, and wider tables are measurements rather than accounts.
_MOST_COLUMNS = 64
# A quantity, a price, a discount and a tax; and as many parts as the model of cells allows.
_MOST_FACTORS, _MOST_PARTS = 4, 8
# Terms that leave more of a column's spread than this only go with it, as a part goes with its whole.
_NEAR_PRODUCT, _NEAR_TOTAL = 0.15, 0.25
# The middles of a hundred slices, so that the few wrong rows set no end.
_RANKS = (np.arange(100) + 0.5) / 100


def amounts(values: Floats, columns: Integers) -> Integers:
    """Those of these number columns that are seldom negative, if they are few enough to search."""
    cells = values[:, columns]
    found = columns[(cells < 0).sum(axis=0) <= np.maximum(1, BROKEN_SHARE * (cells >= 0).sum(axis=0))]
    return found if len(found) <= _MOST_COLUMNS and len(values) >= LEAST_SUPPORT else found[:0]


def find_totals(values: Floats, columns: Integers) -> Iterator[Total]:
    """For each column that has any, the parts that leave least of it."""
    steps, places = differences(values[:, columns]), np.arange(len(columns))
    for place, column in enumerate(columns.tolist()):
        found = best_terms(steps[place], steps, places, places != place, _MOST_PARTS)
        for terms in sorted(found, key=lambda each: each.left):
            if len(terms.chosen) > 1 and terms.left < _NEAR_TOTAL:
                parts = np.sort(columns[terms.chosen])
                rests = values[:, column] - values[:, parts].sum(axis=1)
                slack = TOLERANCE * float(np.nanmedian(abs(values[:, column])))
                if holds_exactly(rests < -slack, rests[:, None]):
                    yield Total(column, parts, max(0.0, float(np.nanmedian(rests))), slack)
                    break


def find_products(
    values: Floats, columns: Integers, rounding: Rounding, sources: dict[int, set[int]]
) -> tuple[list[Product], list[NearProduct]]:
    """`sources` has the columns from which each is worked out already. None is worked out twice, or from itself."""
    sources, exact, near = dict(sources), [], []
    owners, rates = _terms(values, columns)
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(np.where(rates == 0, values[:, owners], 1 + rates * values[:, owners]))
    steps = differences(np.where(np.isfinite(logs), logs, np.nan))
    # Fixed rates go first, such as a tax, which would otherwise pass for the best factor of its own net.
    for most in (1, _MOST_FACTORS):
        for place, column in enumerate(columns.tolist()):
            if column in sources:
                continue
            allowed = ~np.isin(owners, list(_following(column, sources)))
            found = [
                each for each in best_terms(steps[place], steps, owners, allowed, most) if each.left < _NEAR_PRODUCT
            ]
            # The fewest factors that are exact will do. Otherwise those that leave least.
            for terms in sorted(found, key=lambda each: len(each.chosen)):
                if product := _exact(values, column, owners[terms.chosen], rates[terms.chosen], rounding):
                    exact.append(product)
                    sources[column] = set(owners[terms.chosen].tolist())
                    break
            else:
                if found and (rates[(best := min(found, key=lambda each: each.left).chosen)] == 0).sum() > 1:
                    near.append((column, best))
    kept = []
    for column, best in near:
        if not _following(column, sources) & set(owners[best].tolist()):
            product = _product(column, owners[best], rates[best], 1.0, 0.0)
            if len(ratios := _ratios(values, product)) >= LEAST_SUPPORT:
                kept.append(NearProduct(product, np.quantile(ratios, _RANKS)))
                sources[column] = set(owners[best].tolist())
    # What others are worked out from comes before them.
    return sorted(exact, key=lambda each: -len(_following(int(each.columns[0]), sources))), kept


def _terms(values: Floats, columns: Integers) -> tuple[Integers, Floats]:
    """Each term's column and rate: the columns themselves, then one plus and one minus each share or percentage."""
    owners, rates = columns.tolist(), [0.0] * len(columns)
    for column in columns.tolist():
        for whole in (1, 100):
            if holds_exactly(values[:, column] > whole, values[:, [column]]):
                owners, rates = [*owners, column, column], [*rates, -1 / whole, 1 / whole]
                break
    return np.array(owners, np.int64), np.array(rates)


def _following(column: int, sources: dict[int, set[int]]) -> set[int]:
    """The column, and all that are worked out from it."""
    found = {column}
    while more := {each for each, own in sources.items() if own & found} - found:
        found |= more
    return found


def _product(column: int, factors: Integers, rates: Floats, factor: float, step: float) -> Product:
    return Product(np.append(column, factors), np.append(-1.0, np.ones(len(rates))), np.append(0, rates), factor, step)


def _ratios(values: Floats, product: Product) -> Floats:
    computed, written = product.solved(values, 0), values[:, product.columns[0]]
    usable: Booleans = (computed != 0) & ~np.isnan(computed + written)
    return written[usable] / computed[usable]


def _exact(values: Floats, column: int, factors: Integers, rates: Floats, rounding: Rounding) -> Product | None:
    ratios = _ratios(values, _product(column, factors, rates, 1.0, 0.0))
    if len(ratios) < LEAST_SUPPORT:
        return None
    size, decimals = float(np.nanmedian(abs(values[:, column]))), rounding.decimals[column]
    step = TOLERANCE * size if decimals == UNROUNDED else 10.0**-decimals
    # Small whole numbers are within a step of many a product by chance.
    if step > BROKEN_SHARE * size:
        return None
    # A factor that somebody chose has few digits, and the median has those of the rounding too.
    for digits in (3, 17):
        product = _product(column, factors, rates, float(f"{np.median(ratios):.{digits}g}"), float(step))
        if holds_exactly(product.broken(values), values[:, product.columns]):
            return product
    return None
