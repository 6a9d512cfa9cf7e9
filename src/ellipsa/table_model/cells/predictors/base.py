"""What a predictor is, and what its fit is given."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.counting import count_gains
from ellipsa.table_model.cells.contexts import N_BINS, EncodedRows
from ellipsa.table_model.cells.numbers import Numbers
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.cells.texts import Texts
from ellipsa.table_model.cells.values import BLANK, UNSURE, Guesses, Values

Found = TypeVar("Found")

# Contexts are compared on as many rows as keep the pairs of columns within this many steps, and within these limits.
_SEARCH_STEPS, _SEARCH_ROWS = 8_000_000, (600, 10_000)
# Counts tell nothing of a column in which fewer cells than this repeat a value.
_REPEATED = 0.05
_MOST_BINNED = 24
# A predictor's few settings are chosen on this many rows.
_TUNING_ROWS = 2000
# A predictor is kept if it gains this much log-likelihood, which chance seldom gives the best of many, and this much
# a row, below which it costs more time than it finds errors.
_LEAST_GAIN, _LEAST_GAIN_A_ROW = 6.0, 0.006


class Wording(NamedTuple):
    """How to put a table's columns and values into a sentence."""

    names: Sequence[str]
    spell: Callable[[int, Floats], list[str]]
    """Values of a column, in the form of `Guesses`."""


class Evidence(NamedTuple):
    kind: str
    """Such as "key", "series" or "formula"."""
    columns: tuple[int, ...]
    clause: str


class Predictor(Part, ABC):
    """One step from the chance of a value in its column to its chance given the rest of its row."""

    @property
    @abstractmethod
    def inputs(self) -> tuple[int, ...]:
        """The other columns that it looks at."""

    @property
    def coincidental(self) -> bool:
        """Whether it takes rows with equal measurements for one person or thing."""
        return False

    @abstractmethod
    def prepare(self, earlier: "Conditional") -> Any:
        """What it needs to know of each row. The other methods are given this as `known`."""

    @abstractmethod
    def update(self, known: Any, values: Values, chances: Floats) -> Floats:
        """The chances of these values, from those that earlier predictors gave them."""

    def guesses(self, known: Any, earlier: "Conditional") -> list[Guesses]:
        """The values that it finds likeliest."""
        return []

    @abstractmethod
    def explain(self, known: Any, earlier: "Conditional", wording: Wording) -> list[Evidence]:
        """For each row, its evidence against the written cell."""


class Conditional:
    """The distribution of one column in each of some rows, given the rest of the row."""

    def __init__(
        self, column: int, marginal: Numbers | Texts, rows: EncodedRows, predictors: Sequence[Predictor] = ()
    ) -> None:
        self.column, self.marginal, self.rows, self.written = column, marginal, rows, rows.written[column]
        self.steps: list[tuple[Predictor, Any]] = []
        for predictor in predictors:
            self.add(predictor)

    def add(self, predictor: Predictor) -> None:
        self.steps.append((predictor, predictor.prepare(self)))

    def chances(self, values: Values) -> Floats:
        return self.trace(values)[-1]

    def trace(self, values: Values) -> list[Floats]:
        """The chances before each predictor, and after the last."""
        chances = [values.chances]
        for predictor, known in self.steps:
            chances.append(predictor.update(known, values, chances[-1]))
        return chances

    def guesses(self) -> list[Guesses]:
        """The commonest value, and each predictor's likeliest."""
        n, counts = len(self.rows), self.marginal.counts
        commonest = [self.marginal.vocabulary(np.full(n, counts.argmax()))] if counts.any() else []
        guesses = [each for predictor, known in self.steps for each in predictor.guesses(known, self)]
        return [Guesses(np.arange(n), values) for values in commonest] + guesses

    @cached_property
    def counted(self) -> Integers:
        """The code under which each row's own cell is in the model's counts, or BLANK."""
        return np.where(self.rows.own & (self.written.codes != UNSURE), self.written.codes, BLANK)


class Search:
    """The fitted rows, in an order that owes nothing to the file's, and the contexts that may predict a column."""

    def __init__(self, rows: EncodedRows, marginals: Sequence[Numbers | Texts]) -> None:
        self.rows, self.marginals = rows, marginals
        self._found: dict[Any, Any] = {}
        self._lock = threading.Lock()
        self.numbers = [at for at, marginal in enumerate(marginals) if isinstance(marginal, Numbers)]
        exact = [at for at, each in enumerate(marginals) if each.counts[each.counts > 1].sum() > each.n / 2]
        binned = [at for at in self.numbers if at not in exact or len(marginals[at].counts) > N_BINS]
        self.contexts = [(at, False) for at in exact] + [(at, True) for at in binned]
        self.n = min(
            len(rows), int(np.clip(_SEARCH_STEPS // max(len(self.contexts) * len(marginals), 1), *_SEARCH_ROWS))
        )
        self.head = rows.subset(slice(self.n), set(range(len(marginals))))
        levels = np.array([self.head.levels(*context) for context in self.contexts], np.int64).reshape(-1, self.n)
        self.levels, self.n_levels = np.maximum(levels, -1), levels.max(axis=1, initial=0) + 1
        self.binned = np.array([binned for _, binned in self.contexts], bool)
        self.columns = np.array([at for at, _ in self.contexts], np.int64)

    def contexts_near(self, column: int) -> Integers:
        """Places in `contexts`: all the exact ones, and the bins of the numbers that go most with this one."""
        near = np.zeros(len(self.marginals), bool)
        sizes = abs(self.products[self.numbers.index(column)])
        near[self.numbers] = sizes >= np.sort(sizes)[-_MOST_BINNED:][0]
        return np.flatnonzero(~self.binned | near[self.columns])

    def shared(self, find: Callable[["Search"], Found]) -> Found:
        """What a search across all the columns finds, made once."""
        with self._lock:
            if find not in self._found:
                self._found[find] = find(self)
        return self._found[find]

    @cached_property
    def as_new(self) -> EncodedRows:
        """The first rows, as if they had not been fitted."""
        return replace(self.head, own=np.zeros(self.n, bool))

    @cached_property
    def scores(self) -> Floats:
        """(number columns, n): as inputs, with 0 for a gap."""
        return np.array([self.head.filled(at) for at in self.numbers]).reshape(-1, self.n)

    @cached_property
    def products(self) -> Floats:
        return self.scores @ self.scores.T


class Target(Conditional):
    """A column whose predictors are being chosen, one after another, by their likelihood on rows that they leave out.

    `floor` is each cell's chance of being written as it is by a slip. With it, errors do not count as habits.
    """

    def __init__(self, column: int, search: Search, series: tuple[int, ...], floor: Floats, error_rate: float) -> None:
        super().__init__(column, search.marginals[column], search.rows)
        self.search, self.series, self.error_rate = search, series, error_rate
        self.picks = np.flatnonzero((self.written.codes != BLANK) & ~np.isnan(self.written.chances))[:_TUNING_ROWS]
        self.sample, self.floor = self.written.take(self.picks), floor[self.picks]
        self.current = self.sample.chances
        self.least_gain = _LEAST_GAIN + _LEAST_GAIN_A_ROW * len(self.picks)

    def gains(self, chances: Floats) -> Floats:
        """The log-likelihood that chances (..., sample) gain over the current ones."""
        return np.log((chances + self.floor) / (self.current + self.floor)).sum(axis=-1)

    def offer(self, predictor: Predictor, known: Any = None, least_gain: float | None = None) -> bool:
        """Keep the predictor if it gains enough."""
        known = predictor.prepare(self) if known is None else known
        chances = predictor.update(known, self.sample, self.current)
        if not self.gains(chances) > (self.least_gain if least_gain is None else least_gain):
            return False
        self.steps.append((predictor, known))
        self.current = chances
        return True

    @cached_property
    def telling_contexts(self) -> list[tuple[tuple[int, bool], float]]:
        """The contexts whose groups repeat this column's values, best first, with the gain in each row."""
        search, values = self.search, self.search.head.written[self.column]
        if self.marginal.counts[self.marginal.counts > 1].sum() < _REPEATED * self.marginal.n:
            return []
        gains = count_gains(search.levels, values.codes, np.fmax(values.chances, 0.5 / self.marginal.n))
        gains[search.columns == self.column] = 0
        n = max(np.count_nonzero(values.codes != BLANK), 1)
        return [
            (search.contexts[at], gains[at] / n)
            for at in np.argsort(-gains, kind="stable")
            if gains[at] > _LEAST_GAIN / 2
        ]


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def few_of(n: float, size: float, group: str) -> str:
    """Such as "none of the 12 other rows with this sku has"."""
    if size == 1:
        return f"the other row with {group} does not have"
    few = f"only {n:,.0f}" if n > 0 else "none"
    return f"{few} of the {size:,.0f} other rows with {group} {'have' if n > 1 else 'has'}"
