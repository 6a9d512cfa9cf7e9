"""Tables in which several sources each report on the same things, and may disagree.

The truth about each thing and the reliability of each source are estimated together (Dawid and Skene, 1979). So a
value can be wrong although most rows hold it.
"""

import itertools
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.hashing import factorize, paired
from ellipsa.table_model.cells.contexts import EncodedRows
from ellipsa.table_model.cells.numbers import Numbers, number_keys
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.cells.texts import Texts

# Each thing has this many reports, nearly all from different sources, and a fair share of the sources report on it.
_FEWEST_REPORTS, _DISTINCT, _DENSE = 4, 0.95, 0.2
# Two reports on one thing agree at least this often, and this many times as often as reports on different things.
_AGREEING, _OVER_CHANCE = 0.25, 5.0
# With fewer disagreements than this, the commonest value under each key is all there is to know.
_DISAGREEING = 0.1
# A source is believed right this often before its reports are seen, a belief that is worth this many of them.
_TRUST, _TRUST_REPORTS = 0.7, 2.0
_ROUNDS = 20


class Consensus(NamedTuple):
    """For each row, in one column."""

    wrong: Floats
    """The probability that its cell is wrong, or NaN where too few sources report."""
    best: Integers
    """A row that holds the likeliest value."""
    sure: Floats
    n_agreeing: Integers
    n_reports: Integers


class Sources(Part):
    keys: tuple[int, ...]
    """The column that names the thing and the one that names the source. Neither, for most tables."""
    columns: tuple[int, ...]

    SAVED: ClassVar = dict.fromkeys(("keys", "columns"), tuple[int, ...])

    def consensus(self, rows: EncodedRows) -> dict[int, Consensus]:
        if not self.keys or not rows.words.keys() >= set(self.keys):
            return {}
        things, sources = (rows.words[at].positions for at in self.keys)
        claims = [_claims(rows, at, things) for at in self.columns]
        # A source that leaves a cell blank did not know, which counts against it as a wrong answer does.
        asked = np.bincount(sources + 1) * len(claims)
        trust = np.full(len(asked), _TRUST)
        for _ in range(_ROUNDS):
            votes = np.maximum(np.log(trust / (1 - trust)), 0.01)[sources + 1]
            truths = [_truths(owners, which, votes) for owners, which in claims]
            right = sum(truth[which] for truth, (_, which) in zip(truths, claims, strict=True))
            trust = (np.bincount(sources + 1, right) + _TRUST * _TRUST_REPORTS) / (asked + _TRUST_REPORTS)
        return {
            at: _consensus(things, *claim, truth) for at, claim, truth in zip(self.columns, claims, truths, strict=True)
        }


def fit_sources(rows: EncodedRows, marginals: Sequence[Numbers | Texts], identifiers: Sequence[int]) -> Sources:
    """Every column but the two keys and any IDs must be such a report, or the rows have facts of their own."""
    others = [
        at
        for at, marginal in enumerate(marginals)
        if at not in identifiers and marginal.counts.max(initial=0) < marginal.n
    ]
    keys = [
        at
        for at in others
        if isinstance(marginals[at], Texts) and 2 < len(marginals[at].counts) <= len(rows) / _FEWEST_REPORTS
    ]
    for thing, source in itertools.permutations(keys, 2):
        size = len(marginals[thing].counts) * len(marginals[source].counts)
        columns = [at for at in others if at not in (thing, source)]
        if not columns or not _DISTINCT * len(rows) <= size <= len(rows) / _DENSE:
            continue
        things = rows.words[thing].positions
        if len(factorize(paired(things, rows.words[source].positions))[0]) < _DISTINCT * len(rows):
            continue
        agreements = []
        for at in columns:
            agreements.append(_agreement(*_claims(rows, at, things)))
            if agreements[-1] < max(_AGREEING, _OVER_CHANCE * np.square(marginals[at].counts / marginals[at].n).sum()):
                break
        else:
            if min(agreements) < 1 - _DISAGREEING:
                return Sources((thing, source), tuple(columns))
    return Sources((), ())


def _claims(rows: EncodedRows, column: int, things: Integers) -> tuple[Integers, Integers]:
    """The thing that each distinct claim is about, and each row's claim. Claim 0 is that of the rows that make none."""
    numbers = rows.written[column].numbers
    values = np.where(np.isnan(numbers), -1, factorize(number_keys(numbers))[1])
    if column in rows.words and np.isnan(numbers).all():
        values = rows.words[column].positions
    keys, which = factorize(np.append(-1, paired(things, values)))
    return keys >> 31, which[1:]


def _agreement(owners: Integers, which: Integers) -> float:
    counts = np.bincount(which, minlength=len(owners))[1:]
    sizes = np.bincount(owners[1:], counts)
    return float(counts @ (counts - 1)) / max(float(sizes @ (sizes - 1)), 1)


def _truths(owners: Integers, which: Integers, votes: Floats) -> Floats:
    """The probability of each claim. Before the votes, a value that nobody reports is as likely as any other."""
    scores, tops = np.bincount(which, votes, len(owners)), np.zeros(owners.max() + 2)
    scores[0] = -np.inf
    np.maximum.at(tops, owners + 1, scores)
    weights = np.exp(scores - tops[owners + 1])
    return weights / (np.bincount(owners + 1, weights) + np.exp(-tops))[owners + 1]


def _consensus(things: Integers, owners: Integers, which: Integers, truths: Floats) -> Consensus:
    counts = np.bincount(which, minlength=len(owners)) * (owners >= 0)
    order, best, holders = (
        np.argsort(truths, kind="stable"),
        np.zeros(things.max() + 2, np.int64),
        np.zeros(len(owners), np.int64),
    )
    best[owners[order] + 1], holders[which] = order, np.arange(len(which))
    best, n_reports = best[things + 1], np.bincount(owners + 1, counts, len(best))[things + 1]
    wrong = np.where(n_reports >= _FEWEST_REPORTS, 1 - truths[which], np.nan)
    return Consensus(wrong, holders[best], truths[best], counts[best], n_reports)
