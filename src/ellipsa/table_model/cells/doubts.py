"""Each column's own distribution, fitted without the values that are probably slips.

A slip that recurs would otherwise vouch for itself. So Bayes' rule is first put to each distinct value as a whole:
is it a value of the column that came so many times, or a slip that was made so many times?
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.threads import ordered_map
from ellipsa.table_model.cells.bayes import LEAST_CHANCE, weigh
from ellipsa.table_model.cells.contexts import EncodedRows
from ellipsa.table_model.cells.numbers import Numbers
from ellipsa.table_model.cells.numbers_fit import fit_numbers, tally
from ellipsa.table_model.cells.predictors.base import Conditional
from ellipsa.table_model.cells.rates import PRIOR_RATE, learnt_rates, prior_rates, starting_rates
from ellipsa.table_model.cells.reading import Raw
from ellipsa.table_model.cells.slips import SLIPS
from ellipsa.table_model.cells.slips.base import Written
from ellipsa.table_model.cells.slips.spelling import MISSPELLING, misspelling_chances
from ellipsa.table_model.cells.slips.typist import Typist, fit_typist
from ellipsa.table_model.cells.texts import Texts, fit_texts, resemblances
from ellipsa.table_model.cells.values import Values
from ellipsa.table_model.cells.vocabulary import UNSEEN_COUNT, peers
from ellipsa.table_model.cells.words import Words

# The rounds stop once the expected errors change by less than this share.
_ROUNDS, _SETTLED = 5, 0.1
# A value that fills more of its column than this is a population, whatever it looks like.
_MOST_SHARE = 0.1
# The share of slips that a fault repeats, where the slip is of a kind that can be.
_REPEATED = 0.1
_TYPO = SLIPS.index(MISSPELLING)
_REPEATS = np.array([slip.repeats or np.inf for slip in SLIPS])
# These are about rows, and say nothing of a value as a whole.
_OF_VALUES = np.array([slip.kind not in ("another row's value", "unexplained", "stray text") for slip in SLIPS])


class Marginals(NamedTuple):
    marginals: list[Numbers | Texts]
    words: dict[int, Words]
    typist: Typist
    rates: Floats


def fit_marginals(raws: Sequence[Raw], styles: Sequence[str], personal: Sequence[bool]) -> Marginals:
    rates, typist = prior_rates(styles), fit_typist([], [])
    columns = list(
        ordered_map(lambda at: _start(raws[at], styles[at], personal[at], typist, rates[at]), range(len(raws)))
    )
    n_cells = np.array([column.n for column in columns])
    errors = np.zeros_like(rates)
    for _ in range(_ROUNDS):
        earlier, errors = errors, np.array([each.judge(typist, own) for each, own in zip(columns, rates, strict=True)])
        # A column whose only errors recur has shown none yet, so it gets at least the rates of the whole table.
        pooled = np.outer(n_cells, errors.sum(axis=0)) / max(n_cells.sum(), 1)
        learnt = np.maximum(learnt_rates(styles, errors, n_cells), starting_rates(styles, n_cells.sum()))
        rates = np.maximum(learnt, learnt_rates(styles, pooled, n_cells))
        typos = [column.typos for column in columns if isinstance(column, _Labels)]
        typist = fit_typist([edits for edits, _ in typos], [weights for _, weights in typos])
        if abs(errors - earlier).sum() < max(1, _SETTLED * errors.sum()):
            break
    words = {at: column.words for at, column in enumerate(columns) if isinstance(column, _Labels)}
    return Marginals([column.settled() for column in columns], words, typist, learnt)


def _start(raw: Raw, style: str, personal: bool, typist: Typist, rates: Floats) -> "_Labels | _Quantities":
    if raw.numbers is not None and not np.isnan(raw.numbers).all():
        return _Quantities(raw.numbers, style == "date", typist, rates)
    return _Labels(raw, personal)


def _verdicts(slipped: Floats, counts: Floats, genuine: Floats, as_lone: Floats) -> tuple[Floats, Floats, Floats]:
    """Each value's probability by slip, whether it stays, and the support that its recurring gives it if not.

    `slipped` (values, slips) is the expected number of cells that each slip would write so, and `genuine` the expected
    number of true values like it with its count, or `as_lone` with a count of one.
    """
    total, times = slipped.sum(axis=1, keepdims=True) + LEAST_CHANCE, counts[:, None]
    # A rate is known only roughly, so the count of independent slips is negative binomial rather than Poisson.
    apart = (times + 1) * (times + 2) / 6 * (3 / (total + 3)) ** 4 * (total / (total + 3)) ** (times - 1)
    odds = (
        slipped
        * np.where(times > 1, apart + _REPEATED * times**-_REPEATS, 1)
        / np.maximum(genuine, LEAST_CHANCE)[:, None]
    )
    summed = odds.sum(axis=1)
    support = np.maximum(total[:, 0] / np.maximum(as_lone, LEAST_CHANCE) / np.maximum(summed, 1), 1)
    return odds / (1 + summed[:, None]), summed < 1, np.where(summed < 1, 1, support)


class _Labels:
    def __init__(self, raw: Raw, personal: bool) -> None:
        positions = np.zeros(0, np.int64) if raw.positions is None or raw.numbers is not None else raw.positions
        texts = raw.texts if len(positions) else []
        self.counts = np.bincount(positions + 1, minlength=len(texts) + 1)[1:].astype(float)
        self.marginal, self.words = fit_texts(positions, texts, self.counts, personal)
        self.n, self.typos = float(self.counts.sum()), (self.words.edits, np.zeros(len(self.words.edits.meant)))
        self._peers, self._stays = peers(self.counts), np.ones(len(texts), bool)

    def judge(self, typist: Typist, rates: Floats) -> Floats:
        """The expected errors by slip."""
        marginal, counts = self.marginal, self.counts
        if not (len(self.words.edits.meant) or self.words.malformed.any()):
            return np.zeros(len(SLIPS))
        words = self.words._replace(positions=np.arange(len(counts)))
        own = np.ones(len(counts), bool)
        written = Written(0, marginal, EncodedRows((marginal.values(words, own),), own, {0: words}), typist, _unspelt)
        slipped = np.zeros((len(counts), len(SLIPS)))
        for at, slip in enumerate(SLIPS):
            if rates[at] > 0 and _OF_VALUES[at] and (chances := slip.regardless or slip.rough):
                slipped[:, at] = self.n * rates[at] * chances(written) * (counts <= max(_MOST_SHARE * self.n, 1))
        new = marginal.as_new(words, resemblances(words, counts * self._stays)[1])
        lone = max(marginal.n_lone - 1, 0) + UNSEEN_COUNT
        shares, self._stays, support = _verdicts(
            slipped, counts, np.where(counts > 1, self._peers, lone) * new, lone * new
        )
        edits = words.edits
        parts = misspelling_chances(written, edits) * marginal.counts[edits.meant]
        parts /= np.maximum(np.bincount(edits.written, parts, len(counts)), LEAST_CHANCE)[edits.written]
        self.typos = edits, parts * (shares[:, _TYPO] * np.sqrt(counts))[edits.written]
        self.marginal = marginal.doubting(self.words, counts * self._stays, support)
        return counts @ shares

    def settled(self) -> Texts:
        return self.marginal


class _Quantities:
    def __init__(self, numbers: Floats, dated: bool, typist: Typist, rates: Floats) -> None:
        self.distinct, self.counts = tally(numbers)
        self.dated, self.n = dated, float(self.counts.sum())
        self.marginal = marginal = fit_numbers(self.distinct, self.counts, dated, PRIOR_RATE)
        self._codes = np.flatnonzero(
            marginal.in_tails(marginal.atoms) & (marginal.counts > 1) & (marginal.counts <= _MOST_SHARE * self.n)
        )
        self._chances, as_new = self._slip_chances(self._codes, typist, rates * _OF_VALUES)
        self._new = self.n * as_new
        self._stays, self._support = np.ones(len(self._codes), bool), np.ones(len(self._codes))

    def judge(self, typist: Typist, rates: Floats) -> Floats:
        """The expected errors by slip."""
        counts = self.marginal.counts[self._codes]
        if not len(counts):
            return np.zeros(len(SLIPS))
        # The counts of true values in a tail follow Zipf's law, roughly.
        shares, self._stays, self._support = _verdicts(
            self.n * rates * self._chances, counts, self._new * counts**-1.5, self._new
        )
        return counts @ shares

    def settled(self) -> Numbers:
        if self._stays.all():
            return self.marginal
        at = self.distinct.searchsorted(self.marginal.atoms[self._codes])
        counts, support = self.counts.copy(), np.ones(len(self.counts))
        counts[at], support[at] = counts[at] * self._stays, self._support
        return fit_numbers(self.distinct, counts, self.dated, PRIOR_RATE, support) if counts.any() else self.marginal

    def _slip_chances(self, codes: Integers, typist: Typist, rates: Floats) -> tuple[Floats, Floats]:
        """Each value's chance under each slip, and as a true value that is new."""
        if not len(codes):
            return np.zeros((0, len(SLIPS))), np.zeros(0)
        values: Values = self.marginal.values(np.arange(len(codes)), self.marginal.atoms[codes])
        values = values._replace(chances=self.marginal.as_new[codes])
        rows = EncodedRows((values,), np.zeros(len(codes), bool), {})
        ratios = weigh(Conditional(0, self.marginal, rows), Written(0, self.marginal, rows, typist, _unspelt), rates)
        return ratios.of_slips * ratios.chances[:, None], ratios.chances


def _unspelt(column: int, values: Floats) -> list[str]:
    return list(map(str, values))
