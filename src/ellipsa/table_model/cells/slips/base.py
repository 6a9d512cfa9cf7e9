"""What a slip is: a way in which a true value comes to be written as something else."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.table_model.cells.contexts import EncodedRows
from ellipsa.table_model.cells.numbers import Numbers
from ellipsa.table_model.cells.texts import Texts
from ellipsa.table_model.cells.values import Guesses, Values
from ellipsa.table_model.cells.words import Words

if TYPE_CHECKING:
    from ellipsa.table_model.cells.slips.typist import Typist

# A slip of the pen lands near the column's own numbers, where it is up to this many times likelier than any number.
NEAR_MISS = 8.0


@dataclass(frozen=True)
class Written:
    """The cells of one column that are in question."""

    column: int
    marginal: Numbers | Texts
    rows: EncodedRows
    typist: "Typist"
    spell: Callable[[int, Floats], list[str]]
    guesses: Guesses | None = None
    """What the predictors expect instead."""

    @property
    def values(self) -> Values:
        return self.rows.written[self.column]

    @property
    def words(self) -> Words | None:
        return self.rows.words.get(self.column)

    @property
    def numbers(self) -> Numbers:
        assert isinstance(self.marginal, Numbers)
        return self.marginal

    @cached_property
    def arbitrary(self) -> Floats:
        """The chance of each cell as something put in that has little to do with the truth."""
        if isinstance(self.marginal, Numbers):
            return np.fmax(self.marginal.arbitrary(self.values.numbers), 0)
        assert self.words is not None
        return self.of_words(self.marginal.as_new(self.words))

    def of_words(self, by_text: Floats | Integers) -> Floats:
        """A figure for each distinct text, as one for each cell."""
        assert self.words is not None
        return np.append(by_text, 0)[self.words.positions]


class Origins(NamedTuple):
    """True values that could have been written as the cells are."""

    rows: Integers
    values: Floats
    """In the form of `Guesses`."""
    chances: Floats
    """Of the written cell, given that value and this slip."""
    standing_for: Floats | float = 1.0
    """How many true values, all much alike, each stands for."""
    kinship: Floats | None = None
    """For a new label, how much likelier it is as the truth in a row where that value is expected."""

    alike: Floats | None = None
    """For a number, the chance that a true one which is new is spelled so after that value, were they equally near
    to the column's others. Numbers that were scaled or averaged share their digits without any slip."""

    @classmethod
    def of_each(
        cls,
        values: Floats,
        chances: Floats | float,
        standing_for: Floats | float = 1.0,
        alike: Floats | float | None = None,
    ) -> "Origins":
        """From (cells, k) arrays, in which NaN is no value."""
        rows, places = np.nonzero(np.isfinite(values))
        chances, standing_for = (np.broadcast_to(each, values.shape)[rows, places] for each in (chances, standing_for))
        alike = None if alike is None else np.broadcast_to(alike, values.shape)[rows, places]
        return cls(rows, values[rows, places], chances, standing_for, None, alike)


@dataclass(frozen=True)
class Slip:
    """One that depends on the true value has `origins`. One that does not has `regardless`."""

    kind: str
    styles: tuple[str, ...]
    """The columns in which it happens: "number", "date", "time" or "text"."""
    share: float
    """Of the errors in such a column, before any is seen."""
    origins: Callable[[Written], Origins] | None = None
    regardless: Callable[[Written], Floats] | None = None
    rough: Callable[[Written], Floats] | None = None
    """For one with `origins`, a quick stand-in for its chance. By default that is a few times `Written.arbitrary`."""
    repeats: float | None = None
    """Where one fault can write the same value again and again: the power law by which many copies are rarer."""
    vague: bool = False
    """Whether any flaw of the predictors looks like it, so that its count cannot be trusted."""
