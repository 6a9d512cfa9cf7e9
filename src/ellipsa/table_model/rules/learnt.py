"""The sums, products, orderings, lookups and patterns in a model of cells, restated as rules and put to the test."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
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
from ellipsa.table_model.rules.cells import Cells, matching
from ellipsa.table_model.rules.conditions import Condition, parse_condition, quoted_name
from ellipsa.table_model.rules.lookups import learn_lookup
from ellipsa.table_model.rules.proportions import find_proportions
from ellipsa.values import Frozen

Kind = Literal["condition", "lookup", "pattern", "unique"]

# What fewer rows keep is a tendency, and not a rule.
_LEAST_SUPPORT = 0.97
_FEWEST_ROWS = 20
_CLASSES = ((str.isdigit, r"\d"), (str.isupper, "[A-Z]"), (str.islower, "[a-z]"))


class LearntRule(Frozen):
    kind: Kind
    column: str
    text: str
    """The condition, the name of the lookup's key, the pattern, or nothing."""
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
    return _with_proportions(model, cells, found)


def learnt_habits(model: CellModel, cells: Cells, steady: Collection[str]) -> tuple[LearntRule, ...]:
    """The IDs that hardly repeat, and the lookups and patterns of the `steady` columns, which do not move on."""
    found: list[LearntRule] = []
    for name in (model.names[at] for at in model.habits.identifiers):
        _, which, counts = np.unique(cells.hashes(name), return_inverse=True, return_counts=True)
        filled, alone = ~cells.gaps(name), counts[which] == 1
        found += _tested("unique", name, [("", filled & alone, filled & ~alone)])
    for column in (each for each in model.columns if each.name in steady):
        name, filled = column.name, ~cells.gaps(column.name)
        for key in _keys(model, column, steady):
            if (listed := learn_lookup(cells, key, name)) and _is_rule(listed.n_kept, listed.n_tested):
                found.append(LearntRule("lookup", name, key, listed.n_kept, listed.n_tested, listed.values))
        matches = {pattern: matching(cells.written(name), pattern) for pattern in _patterns(column, cells)}
        found += _tested("pattern", name, ((text, filled & fits, filled & ~fits) for text, fits in matches.items()))
    return tuple(found)


def _tested(kind: Kind, column: str, trials: Iterable[tuple[str, Booleans, Booleans]]) -> list[LearntRule]:
    """From each wording's rows that keep and break it: the first that does about as well as any, or none."""
    rules = [
        LearntRule(kind, column, text, int(kept.sum()), int((kept | broken).sum())) for text, kept, broken in trials
    ]
    rules = [each for each in rules if _is_rule(each.n_kept, each.n_tested)]
    best = max((each.n_kept / each.n_tested for each in rules), default=0)
    return [each for each in rules if 1 - each.n_kept / each.n_tested <= 2 * (1 - best)][:1]


def _is_rule(n_kept: int, n_tested: int) -> bool:
    return n_kept >= max(_FEWEST_ROWS, _LEAST_SUPPORT * n_tested)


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
                remainder = f" {'-' if usual < 0 else '+'} {abs(usual):.10g}" * bool(usual)
                # Where two terms are in proportion, many pairs of slopes fit as well as the plain sum does.
                plain_sum = replace(each, slopes=np.sign(each.slopes))
                formulas = dict.fromkeys(form.written(names) + remainder for form in (plain_sum, each))
                yield column.name, [one for formula in formulas for one in _equations(own, formula, each.step)]
            elif isinstance(each, Order) and each.side < 0:
                # A zero often stands for an unknown amount.
                order = f"{own} <= {names[each.other]}"
                yield column.name, list(map(parse_condition, [order, f"{order} or {names[each.other]} = 0"]))


def _equations(own: str, formula: str, step: float) -> list[Condition]:
    """Exact, rounded, and off by one in the last digit."""
    near = [f"abs({own} - ({formula})) <= {step * steps:.3g}" for steps in (0.5, 1)]
    return list(map(parse_condition, [f"{own} = {formula}", *near]))


def _with_proportions(model: CellModel, cells: Cells, found: list[LearntRule]) -> tuple[LearntRule, ...]:
    """A model may leave out a tax's rate, or fit one such as 0.074074 that fails for larger amounts than it saw."""
    numbers = [(each.name, each.marginal) for each in model.columns if each.style == "number"]
    steps = {name: marginal.step for name, marginal in numbers if isinstance(marginal, Numbers)}
    if len(names := list(steps)) < 2:
        return tuple(found)
    named = [(each, set(parse_condition(each.text).names)) for each in found]
    triples = [own for rule, own in named if len(own) == 3 and " + " in rule.text]
    rates: list[LearntRule] = []
    groups = {name: {name} for name in names}  # of the columns known to be in proportion
    for each in find_proportions(np.array(list(map(cells.numbers, names))), np.array(list(steps.values()))):
        name, other = names[each.column], names[each.other]
        if other not in groups[name]:
            formula = f"{each.factor:g} * {quoted_name(other)}".removeprefix("1 * ")
            wordings = _equations(quoted_name(name), formula, steps[name])
            if new := _tested("condition", name, ((one.text, *one.verdicts(cells)) for one in wordings)):
                # With the rate of the tax, that of the total follows from their sum.
                joined = groups[name].union(groups[other], *(own for own in triples if {name, other} <= own))
                rates, groups = rates + new, groups | dict.fromkeys(joined, joined)
    return (*(rule for rule, own in named if len(own) > 2 or not own <= groups.get(rule.column, set())), *rates)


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
    """The labels that the model predicts this column by, if the values of both may be listed.

    An amount is no key, however well it has served so far: a new row may come to the same amount in another way.
    """
    inputs = {
        at
        for each in column.predictors
        if isinstance(each, Keys | LogLinear) or column.style == "text"
        for at in each.inputs
    }
    keys = [model.columns[at] for at in sorted(inputs)] * _may_list(column)
    return [each.name for each in keys if each.name in steady and each.style == "text" and _may_list(each)]


def _may_list(column: ColumnModel) -> bool:
    return not column.marginal.personal if isinstance(column.marginal, Texts) else column.style == "number"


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
