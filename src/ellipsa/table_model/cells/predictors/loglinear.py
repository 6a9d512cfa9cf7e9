"""The shares of a column's commonest values, scaled by each context in turn (one pass of proportional fitting).

Factors multiply, so a value that any one context rules out stays ruled out.
"""

import itertools
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.consistency import require
from ellipsa.kernels.cpu.classes import class_totals, reweighed, reweighed_classes
from ellipsa.table_model.cells.contexts import Grouping
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.cells.predictors.base import Conditional, Evidence, Predictor, Target, Wording, few_of, listed
from ellipsa.table_model.cells.values import BLANK, Guesses, Values

# A value gets a class of its own if it is among the commonest, and the classes must cover half of the cells.
_MOST_CLASSES, _FEWEST_ROWS, _LEAST_SHARE = 15, 5, 0.004
_MOST_CONTEXTS, _MOST_PAIRED, _CHOOSING_ROWS = 8, 3, 3000
# A context that tells less than this by itself is not tried.
_LEAST_GAIN_A_ROW = 0.002
# The count that is added to what a group holds and to what was expected of it.
_STRENGTHS = np.array([0.1, 0.5, 3.0])


class Factor(Part):
    grouping: Grouping
    observed: Floats
    expected: Floats
    strength: float

    SAVED: ClassVar = {
        "grouping": Grouping,
        **dict.fromkeys(("observed", "expected"), (Floats, "gc")),
        "strength": float,
    }

    def applied(self, chances: Floats, groups: Integers, own: Integers) -> Floats:
        return reweighed(chances, groups, own, self.observed, self.expected, self.strength)


class KnownShares(NamedTuple):
    before: Floats
    after: Floats
    """(rows, classes). The last class is that of all other values."""


class LogLinear(Predictor):
    codes: Integers
    """The value of each class."""
    factors: tuple[Factor, ...]

    SAVED: ClassVar = {"codes": (Integers, "c"), "factors": tuple[Factor, ...]}

    def check(self) -> None:
        for factor in self.factors:
            require(factor.observed.shape == (len(factor.grouping.keys), len(self.codes) + 1), "a factor is misshapen")

    @property
    def inputs(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(at for factor in self.factors for at in factor.grouping.columns))

    def prepare(self, earlier: Conditional) -> KnownShares:
        before = after = _class_chances(earlier, self.codes)
        own = _classes(self.codes, earlier.counted)
        for factor in self.factors:
            after = factor.applied(after, factor.grouping.groups(earlier.rows), own)
        return KnownShares(before, after)

    def update(self, known: KnownShares, values: Values, chances: Floats) -> Floats:
        at = values.rows * known.after.shape[1] + _classes(self.codes, values.codes)
        return np.minimum(chances * known.after.take(at) / known.before.take(at), 1)

    def guesses(self, known: KnownShares, earlier: Conditional) -> list[Guesses]:
        likeliest = self.codes[known.after[:, :-1].argmax(axis=1)]
        return [Guesses(np.arange(len(likeliest)), earlier.marginal.vocabulary(likeliest))]

    def explain(self, known: KnownShares, earlier: Conditional, wording: Wording) -> list[Evidence]:
        """By the context in which the written value is rarest."""
        own, classes = _classes(self.codes, earlier.counted), _classes(self.codes, earlier.written.codes)
        groups = [factor.grouping.groups(earlier.rows) for factor in self.factors]
        pairs = list(zip(self.factors, groups, strict=True))
        same = np.array([factor.observed[at, classes] - (own >= 0) for factor, at in pairs])
        sizes = np.array([(factor.observed.sum(axis=1)[at] - (own >= 0)) * (at >= 0) for factor, at in pairs])
        keys = [
            listed(
                [
                    f"{'a similar' if binned else 'this'} {wording.names[at]}"
                    for at, binned in zip(each.columns, each.binned, strict=True)
                ]
            )
            for each in (factor.grouping for factor in self.factors)
        ]
        return [
            Evidence(
                "key",
                self.factors[best].grouping.columns,
                f"{few_of(same[best, row], sizes[best, row], keys[best])} such a value",
            )
            for row, best in enumerate(((same + 1) / (sizes + 1)).argmin(axis=0))
        ]


def fit(target: Target) -> None:
    counts, n = target.marginal.counts, target.marginal.n
    codes = np.argsort(-counts, kind="stable")[:_MOST_CLASSES]
    codes = codes[counts[codes] >= max(_FEWEST_ROWS, _LEAST_SHARE * n)]
    if not n / 2 < counts[codes].sum() or counts.max() == n or not target.telling_contexts:
        return
    # Contexts are chosen on the first rows, and only those that are kept are counted in all of them.
    rows, column, n = target.rows, target.column, max(target.picks[-1] + 1, _CHOOSING_ROWS)
    choices = [context for context, gain in target.telling_contexts[:_MOST_CONTEXTS] if gain > _LEAST_GAIN_A_ROW]
    head: Conditional = target
    if n < len(rows) and choices:
        earlier = [predictor for predictor, _ in target.steps]
        needed = {column, *(at for at, _ in choices), *(at for predictor in earlier for at in predictor.inputs)}
        head = Conditional(column, target.marginal, rows.subset(slice(n), needed), earlier)
    factors, known = _chosen(target, head, codes, choices) if choices else ([], None)
    if factors and head is not target:
        before = after = _class_chances(target, codes)
        own = _classes(codes, target.counted)
        for at, chosen in enumerate(factors):
            grouping, groups = Grouping.of(rows, *zip(chosen.grouping.columns, chosen.grouping.binned, strict=True))
            factors[at] = Factor(grouping, *class_totals(after, groups, own, len(grouping.keys)), chosen.strength)
            after = factors[at].applied(after, groups, own)
        known = KnownShares(before, after)
    if factors:
        target.offer(LogLinear(codes, tuple(factors)), known)


def _chosen(
    target: Target, head: Conditional, codes: Integers, choices: list[tuple[int, bool]]
) -> tuple[list[Factor], KnownShares]:
    """Each context in turn, and then pairs of the first that were kept."""
    before = after = _class_chances(head, codes)
    own, picks = _classes(codes, head.counted), target.picks
    classes = _classes(codes, target.sample.codes)
    within, gain, sample = target.current / before[picks, classes], 0.0, before.take(picks, axis=0)
    factors: list[Factor] = []

    def pairs() -> Iterator[tuple[tuple[int, bool], ...]]:
        kept = [(factor.grouping.columns[0], factor.grouping.binned[0]) for factor in factors[:_MOST_PAIRED]]
        yield from itertools.combinations(kept, 2)

    for choice in itertools.chain(zip(choices), pairs()):
        grouping, groups = Grouping.of(head.rows, *choice)
        totals, picked = class_totals(after, groups, own, len(grouping.keys)), (groups[picks], own[picks])
        gains = target.gains(within * reweighed_classes(sample, *picked, *totals, _STRENGTHS, classes))
        if gains.max() > gain + target.least_gain / 2:
            factors.append(Factor(grouping, *totals, float(_STRENGTHS[gains.argmax()])))
            after, gain = factors[-1].applied(after, groups, own), gains.max()
            sample = after.take(picks, axis=0)
    return (factors if gain > target.least_gain else []), KnownShares(before, after)


def _classes(held: Integers, codes: Integers) -> Integers:
    """The class of each code, where `held` have their own. -1 for a blank."""
    table = np.full(held.max() + 5, len(held))
    table[held + 3], table[BLANK + 3] = np.arange(len(held)), -1
    return table.take(codes + 3, mode="clip")


def _class_chances(earlier: Conditional, codes: Integers) -> Floats:
    n = len(earlier.rows)
    classes = earlier.marginal.guessed(Guesses(np.zeros(len(codes), np.int64), earlier.marginal.vocabulary(codes)))
    chances, rows = np.empty((len(codes) + 1, n if earlier.steps else 1)), np.arange(n)
    for at in range(len(codes)):
        # One value stands for the same in every row.
        chances[at] = earlier.chances(classes.take(slice(at, at + 1))._replace(rows=rows))
    # What is left for other values is a difference of rough sums, so it is kept from vanishing.
    held = chances[:-1].sum(axis=0)
    chances[-1] = np.maximum(1 - held, max(1 - classes.chances.sum(), 1 / earlier.marginal.n) / 20)
    chances /= held + chances[-1]
    return np.ascontiguousarray(np.broadcast_to(chances.T, (n, len(chances))))
