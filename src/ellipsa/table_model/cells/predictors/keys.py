"""The values that other rows with the same key hold, backed off to earlier predictors (a Pitman-Yor process)."""

import itertools
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.consistency import same_count
from ellipsa.kernels.cpu.back_off import backed_off
from ellipsa.kernels.cpu.hashing import Index, factorize, paired
from ellipsa.table_model.cells.contexts import N_BINS, Grouping
from ellipsa.table_model.cells.numbers import Numbers
from ellipsa.table_model.cells.predictors.base import Conditional, Evidence, Predictor, Target, Wording, few_of, listed
from ellipsa.table_model.cells.values import BLANK, UNSEEN, Guesses, Values

# Concentration, discount and weight: from a lookup with no exception to a faint liking for values seen before.
_SETTINGS = np.array(
    [
        *((level, level, 1) for level in (0.0003, 0.002, 0.01, 0.04)),
        *itertools.product((0.03, 0.3, 3), (0.15, 0.4, 0.75), (1,)),
        *itertools.product((1, 10), (0.3, 0.75), (0.5, 0.15)),
        (30, 0.5, 1),
    ]
)
_MOST_KEYS, _LOOKUP = 4, 0.96
# Where new values are less than this many times rarer in rows than in groups, most of them are slips.
_DIRTY_RATIO = 30


class KnownKeys(NamedTuple):
    groups: Integers
    own: Integers
    sizes: Floats
    """Of each row's group, without the row."""
    kinds: Floats
    fresh: Booleans
    """Whether the row has a key that no other row has, and that does not look like a slip."""


class Keys(Predictor):
    grouping: Grouping
    pairs: Integers
    """Each group and code that came together."""
    counts: Floats
    sizes: Floats
    kinds: Floats
    """How many distinct values each group has."""
    commonest: Integers
    """(groups, 2): codes, or -1."""
    reach: Floats
    """(codes, 2): how many groups hold each value, and how many rows."""
    concentration: float
    discount: float
    weight: float
    measured: bool = False
    """Whether the key is a measurement, and no label or whole number."""

    SAVED: ClassVar = {
        "grouping": Grouping,
        "pairs": (Integers, "p"),
        "counts": (Floats, "p"),
        **dict.fromkeys(("sizes", "kinds"), (Floats, "g")),
        "commonest": (Integers, "g2"),
        "reach": (Floats, "v2"),
        **dict.fromkeys(("concentration", "discount", "weight"), float),
        "measured": bool,
    }

    def check(self) -> None:
        same_count("groups", len(self.grouping.keys) + 1, len(self.sizes))

    @property
    def inputs(self) -> tuple[int, ...]:
        return self.grouping.columns

    @property
    def coincidental(self) -> bool:
        return self.measured

    def prepare(self, earlier: Conditional) -> KnownKeys:
        groups, own = self.grouping.groups(earlier.rows), earlier.counted
        return self.known(earlier, groups, self.together(groups, own))

    def known(self, earlier: Conditional, groups: Integers, together: Floats) -> KnownKeys:
        own, keys = earlier.counted, earlier.rows.written[self.inputs[0]].codes
        counted = (own != BLANK) & (groups >= 0)
        # A fitted row whose cell was set aside as an error is not in the counts, and may have left its group empty.
        counted &= self.sizes.take(groups) > 0
        sizes = self.sizes.take(groups) - counted
        fresh = (sizes < 1) & ((keys >= 0) | (keys == UNSEEN)) & (len(self.inputs) == 1)
        return KnownKeys(groups, own, sizes, self.kinds.take(groups) - (counted & (together < 2)), fresh)

    def update(self, known: KnownKeys, values: Values, chances: Floats) -> Floats:
        settings = np.array([[self.concentration, self.discount, self.weight]])
        updated = backed_off(*self.evidence(known, values, chances), chances, settings)[0]
        # A new customer brings a new name, however seldom other rows do.
        at = np.flatnonzero(known.fresh.take(values.rows))
        at = at[
            self.reach[np.clip(values.codes[at], -1, len(self.reach) - 1), 1]
            <= (known.own[values.rows[at]] == values.codes[at])
        ]
        updated[at] = np.maximum(updated[at], np.minimum(values.chances[at] * self._novelty, 1))
        return updated

    @cached_property
    def _novelty(self) -> float:
        """How many times oftener a group holds a value that no other group does, than a row does."""
        unseen = self.sizes.sum() - self.counts.sum()
        of_groups, of_rows = np.count_nonzero(self.reach == 1, axis=0) + unseen
        ratio = of_groups / (of_rows + 1) * self._rows_a_pair
        return float(ratio**2 / (ratio + _DIRTY_RATIO))

    def evidence(self, known: KnownKeys, values: Values, chances: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The other rows of its group that hold each value, all those rows, their distinct values, and the value's
        chance as one that is new to the group.

        That chance follows the number of groups that hold the value, not the number of rows (Kneser and Ney, 1995).
        """
        rows, sizes = values.rows, known.sizes[values.rows]
        groups = known.groups.take(rows)
        own = (known.own.take(rows) == values.codes) & (groups >= 0)
        same = self.together(groups, values.codes) - own
        n_groups, n_rows = self.reach.take(np.maximum(values.codes, -1), axis=0, mode="wrap").T
        spread = np.maximum(n_groups - (own & (same < 1)), 1) / np.maximum(n_rows - own, 1) * self._rows_a_pair
        return (
            same,
            sizes,
            known.kinds[rows],
            chances + (sizes > 0) * (spread - 1) * np.minimum(chances, values.chances),
        )

    @cached_property
    def _rows_a_pair(self) -> float:
        return float(self.sizes.sum() / max(self.kinds.sum(), 1))

    def together(self, groups: Integers, codes: Integers) -> Floats:
        return self._counts.take(self._index.find(paired(groups, codes)))

    def guesses(self, known: KnownKeys, earlier: Conditional) -> list[Guesses]:
        commonest = self.commonest[known.groups]
        rows, places = np.nonzero(commonest >= 0)
        return [Guesses(rows, earlier.marginal.vocabulary(commonest[rows, places]))]

    def explain(self, known: KnownKeys, earlier: Conditional, wording: Wording) -> list[Evidence]:
        first, second = self.commonest[known.groups].T
        usual = np.where(first == earlier.written.codes, second, first)
        counts, texts = self.together(known.groups, usual), np.full(len(usual), "", object)
        texts[usual >= 0] = wording.spell(earlier.column, earlier.marginal.vocabulary(usual[usual >= 0]))
        same = self.evidence(known, earlier.written, earlier.written.chances)[0]
        key = listed([wording.names[at] for at in self.inputs])
        clauses = (_clause(key, *each) for each in zip(same, known.sizes, counts, texts, strict=True))
        return [Evidence("key", self.inputs, clause) for clause in clauses]

    @cached_property
    def _counts(self) -> Floats:
        """With 0 at -1."""
        return np.append(self.counts, 0)

    @cached_property
    def _index(self) -> Index:
        return Index(self.pairs)


def fit(target: Target) -> None:
    """The weakest key comes first, so that a stronger one has the last word where it has rows to go by."""
    contexts = [context for context, gain in target.telling_contexts if not context[1] and gain > 0.01][:_MOST_KEYS]
    # Where the shares of a few values are all there is to know, they have been fitted already.
    contexts = contexts[: 1 if len(target.marginal.counts) <= N_BINS else None]
    choices = [(context,) for context in reversed(contexts)] + [tuple(contexts[:2])] * (len(contexts) > 1)
    for choice in choices:
        grouping, groups = Grouping.of(target.rows, *choice)
        keys, together = count_keys(grouping, groups, target.counted)
        known = keys.known(target, groups, together)
        evidence = keys.evidence(known, target.sample, target.current)
        same, sizes = evidence[:2]
        # A lookup is kept even if others already say the same, since it still speaks when one of those is wrong.
        lookup = (
            len(choice) == 1
            and np.sum(same / np.maximum(sizes, 1)) > _LOOKUP * np.count_nonzero(sizes) > _LOOKUP * len(sizes) / 2
        )
        lookup = lookup and target.sample.chances.mean() < _LOOKUP - 0.1
        before = target.sample.chances if lookup else target.current
        evidence = keys.evidence(known, target.sample, before) if lookup else evidence
        chances = backed_off(*evidence, before, _SETTINGS)
        # Jeffreys' prior keeps a few groups without exception from proving that there can be none.
        best = np.argmax(target.gains(chances) + 0.5 * np.log(np.minimum(_SETTINGS[:, 0], 1)))
        concentration, discount, weight = _SETTINGS[best].tolist()
        marginals = (target.search.marginals[at] for at in grouping.columns)
        measured = any(isinstance(each, Numbers) and each.step < 1 for each in marginals)
        keys = replace(keys, concentration=concentration, discount=discount, weight=weight, measured=measured)
        target.offer(keys, known, -3 * target.least_gain if lookup else None)


def count_keys(grouping: Grouping, groups: Integers, codes: Integers) -> tuple[Keys, Floats]:
    """Also each row's count of its pair. The arrays by group have one more entry, for the rows that have no group."""
    n_groups = len(grouping.keys) + 1
    pairs, which = factorize(np.append(-1, paired(groups, codes)))
    pairs, counts = pairs[1:], np.bincount(which)[1:].astype(float)
    owners, held = pairs >> 31, pairs & (2**31 - 1)
    lone = np.bincount(groups[(codes == UNSEEN) & (groups >= 0)], minlength=n_groups)
    commonest, ranks = np.full((n_groups, 2), -1), (counts.astype(np.int64) << 31) | held
    for place in range(2):
        top = np.full(n_groups, -1)
        np.maximum.at(top, owners, ranks)
        commonest[:, place] = np.where(top < 0, -1, top & (2**31 - 1))
        ranks = np.where(ranks == top[owners], -1, ranks)
    sizes, kinds = np.bincount(owners, counts, n_groups) + lone, np.bincount(owners, minlength=n_groups) + lone
    reach = np.column_stack([np.bincount(held, each, codes.max(initial=0) + 2) for each in (None, counts)]).astype(
        float
    )
    keys = Keys(grouping, pairs, counts, sizes.astype(float), kinds.astype(float), commonest, reach, 1.0, 0.5, 1.0)
    return keys, np.append(0, counts).take(which[1:])


def _clause(key: str, same: float, size: float, count: float, usual: str) -> str:
    if size == count == 1:
        return f"the other row with this {key} has {usual}"
    if count > size / 2:
        return (
            f"{'all' if count == size else f'{count:,.0f} of the'} {size:,.0f} other rows with this {key} have {usual}"
        )
    return f"{few_of(same, size, f'this {key}')} it"
