"""The sums, products, orderings, lookups and patterns in a model of cells, restated as rules and put to the test."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Literal

import numpy as np

from ellipsa.arrays import Booleans
from ellipsa.table_model.cells.column import ColumnModel
from ellipsa.table_model.cells.model import CellModel
from ellipsa.table_model.cells.numbers import Numbers
from ellipsa.table_model.cells.numbers_fit import fit_numbers
from ellipsa.table_model.cells.predictors.base import Search
from ellipsa.table_model.cells.predictors.formulas import Formula, find_relations
from ellipsa.table_model.cells.predictors.keys import Keys
from ellipsa.table_model.cells.predictors.loglinear import LogLinear
from ellipsa.table_model.cells.predictors.orders import Order
from ellipsa.table_model.cells.reading import Page
from ellipsa.table_model.cells.texts import Texts
from ellipsa.table_model.rules.cells import Cells, among, matching
from ellipsa.table_model.rules.conditions import Condition, parse_condition, quoted_name
from ellipsa.table_model.rules.rule import Lookup
from ellipsa.values import Frozen

Kind = Literal["condition", "lookup", "pattern"]

# What fewer rows keep is a tendency, and not a rule.
_LEAST_SUPPORT = 0.97
_FEWEST_ROWS = 20
# A key is listed once it has come this often. A longer list than this is not read.
_FEWEST_REPEATS, _MOST_KEYS = 3, 300
_CLASSES = ((str.isdigit, r"\d"), (str.isupper, "[A-Z]"), (str.islower, "[a-z]"))


class LearntRule(Frozen):
    kind: Kind
    column: str
    text: str
    """The condition, the name of the lookup's key, or the pattern."""
    n_kept: int
    n_tested: int
    values: dict[str, str] | None = None

    @property
    def is_order(self) -> bool:
        return self.kind == "condition" and " <= " in self.text and not self.text.startswith("abs(")


def learnt_conditions(model: CellModel, page: Page, cells: Cells) -> tuple[LearntRule, ...]:
    """Those that hold in some rows, which are given both as the model reads them and by name."""
    found: list[LearntRule] = []
    related: list[set[str]] = []
    for name, conditions in sorted(_conditions(model, page), key=lambda each: _rank(each[1][0])):
        # A part of a sum, a sum turned round, or an order within a sum says nothing more.
        if not any(set(conditions[0].names) <= names for names in related):
            new = _tested("condition", name, ((each.text, *each.verdicts(cells)) for each in conditions))
            found, related = found + new, related + [set(conditions[0].names)] * len(new)
    return tuple(found)


def learnt_habits(
    model: CellModel, cells: Cells, steady: Collection[str], conditions: Iterable[LearntRule]
) -> tuple[LearntRule, ...]:
    """Lookups and patterns, of the `steady` columns, which do not move on."""
    found: list[LearntRule] = []
    formulas = [set(parse_condition(each.text).names) for each in conditions if not each.is_order]
    for column in (each for each in model.columns if each.name in steady):
        name, filled = column.name, ~cells.gaps(column.name)
        for key in _keys(model, column, steady):
            if any({name, key} <= names for names in formulas):
                continue  # a few prices and quantities make each total look like a key
            values = _lookup(cells, key, name)
            broken = Lookup((name, key), "", (), 1, values).broken(cells)
            kept = among(cells.text(key), values) & filled & ~broken
            found += [each._replace(values=values) for each in _tested("lookup", name, [(key, kept, broken)])]
        matches = {pattern: matching(cells.written(name), pattern) for pattern in _patterns(column, cells)}
        found += _tested("pattern", name, ((text, filled & fits, filled & ~fits) for text, fits in matches.items()))
    return tuple(found)


def _tested(kind: Kind, column: str, trials: Iterable[tuple[str, Booleans, Booleans]]) -> list[LearntRule]:
    """From each wording's rows that keep and break it: the first that does about as well as any, or none."""
    rules = [
        LearntRule(kind, column, text, int(kept.sum()), int((kept | broken).sum())) for text, kept, broken in trials
    ]
    rules = [each for each in rules if each.n_kept >= max(_FEWEST_ROWS, _LEAST_SUPPORT * each.n_tested)]
    best = max((each.n_kept / each.n_tested for each in rules), default=0)
    return [each for each in rules if 1 - each.n_kept / each.n_tested <= 2 * (1 - best)][:1]


def _rank(condition: Condition) -> tuple[int, int]:
    """The longest first, and of those the one with the fewest differences and ratios."""
    return -len(condition.names), condition.text.count(" - ") + condition.text.count(" / ")


def _conditions(model: CellModel, page: Page) -> Iterator[tuple[str, list[Condition]]]:
    """Each relation's wordings, from the plainest."""
    names = list(map(quoted_name, model.names))
    for own, column, plain in zip(names, model.columns, _plain_formulas(model, page), strict=True):
        for each in (*column.predictors, *plain):
            if isinstance(each, Formula):
                usual = each.usual_remainder[0]
                formula = each.written(names) + f" {'-' if usual < 0 else '+'} {abs(usual):.10g}" * bool(usual)
                near = [f"abs({own} - ({formula})) <= {each.step * steps:.3g}" for steps in (0.5, 1)]
                yield column.name, list(map(parse_condition, [f"{own} = {formula}", *near]))
            elif isinstance(each, Order) and each.side < 0:
                # A zero often stands for an unknown amount.
                order = f"{own} <= {names[each.other]}"
                yield column.name, list(map(parse_condition, [order, f"{order} or {names[each.other]} = 0"]))


def _plain_formulas(model: CellModel, page: Page) -> list[list[Formula]]:
    """By column, with no factor or remainder. A model leaves one out where its other predictors do as well."""
    marginals = [column.marginal for column in model.columns]
    rows = model.encode(page, np.zeros(len(page.block.values), bool))
    found: list[list[Formula]] = [[] for _ in marginals]
    for columns, slopes, product in find_relations(Search(rows, marginals)):
        for place, at in enumerate(columns):
            if isinstance(marginal := marginals[at], Numbers):
                terms = np.delete(columns, place), np.delete(slopes, place) / -slopes[place]
                nothing = fit_numbers(np.zeros(1), np.array([marginal.n]), False, 0.0, like=marginal)
                found[at].append(Formula(*terms, product, 1.0, nothing, marginal.step, 1.0))
    return found


def _keys(model: CellModel, column: ColumnModel, steady: Collection[str]) -> list[str]:
    """The columns whose values the model predicts this one by, if the values of both may be listed."""
    inputs = {
        at
        for each in column.predictors
        if isinstance(each, Keys | LogLinear) or column.style == "text"
        for at in each.inputs
    }
    keys = [model.columns[at] for at in sorted(inputs)] * _may_list(column)
    return [each.name for each in keys if each.name in steady and _may_list(each)]


def _may_list(column: ColumnModel) -> bool:
    return not column.marginal.personal if isinstance(column.marginal, Texts) else column.style == "number"


def _lookup(cells: Cells, key: str, name: str) -> dict[str, str]:
    """The usual value for each common key, or nothing if the key seldom settles it."""
    pairs = Counter(zip(cells.text(key).to_pylist(), cells.text(name).to_pylist(), strict=True))
    pairs = Counter({pair: n for pair, n in pairs.items() if None not in pair})
    sizes: Counter[str] = Counter()
    for (label, _), n in pairs.items():
        sizes[label] += n
    # A key that is often seen with something else has more than one right answer.
    settled = [(-n, *pair) for pair, n in pairs.items() if n >= max(_FEWEST_REPEATS, 0.9 * sizes[pair[0]])]
    by_value: Counter[str] = Counter()
    for n, _, value in settled:
        by_value[value] -= n
    repeated = sum(n for n in sizes.values() if n >= _FEWEST_REPEATS)
    # A column that is nearly constant is settled by any key.
    if by_value.total() < 0.8 * repeated or max(by_value.values(), default=0) >= 0.9 * by_value.total():
        return {}
    return dict(sorted((label, value) for _, label, value in sorted(settled)[:_MOST_KEYS]))


def _patterns(column: ColumnModel, cells: Cells) -> Iterator[str]:
    """For a column whose texts have a habit: the commonest form, and then the habit alone."""
    if not isinstance(column.marginal, Texts):
        return
    shapes = column.marginal.shapes
    if shapes.n_digits > 0:
        texts = cells.text(column.name).drop_null()[:200].to_pylist()
        yield from (form for form, _ in Counter(map(_form, texts)).most_common(1))
        yield rf"\D*(\d\D*){{{shapes.n_digits}}}"
    if "@" in shapes.marks:
        yield ".+@.+"
    if shapes.letterless:
        yield "[^A-Za-z]*"


def _form(text: str) -> str:
    r"""Such as [A-Z]-\d{4} for P-0012."""
    classes = (next((sign for test, sign in _CLASSES if test(c)), c if c in "- /:@_" else re.escape(c)) for c in text)
    runs = ((sign, len(list(run))) for sign, run in itertools.groupby(classes))
    return "".join(sign + f"{{{n}}}" * (n > 1) for sign, n in runs)
