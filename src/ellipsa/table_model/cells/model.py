"""A model of a table's cells: what each should hold given the rest of its row, and how often each slip happens."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from ellipsa.arrays import Booleans, Floats
from ellipsa.consistency import require, typed
from ellipsa.table_model.cells.column import ColumnModel
from ellipsa.table_model.cells.contexts import BIN_WIDTH, N_BINS, EncodedRows
from ellipsa.table_model.cells.duplicates import Habits
from ellipsa.table_model.cells.encoding import encode
from ellipsa.table_model.cells.examining import Examiner
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.cells.populations import Population
from ellipsa.table_model.cells.predictors.series import Series
from ellipsa.table_model.cells.rates import prior_rates
from ellipsa.table_model.cells.reading import Page, fields_of
from ellipsa.table_model.cells.slips import SLIPS
from ellipsa.table_model.cells.slips.typist import Typist
from ellipsa.table_model.cells.sources import Sources
from ellipsa.table_model.cells.texts import Texts
from ellipsa.table_model.cells.values import UNSEEN
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.rows import Block

# Slips of one kind are told apart by their order.
_SLIP_NAMES = tuple(
    f"{slip.kind} {[each.kind for each in SLIPS[:at]].count(slip.kind) + 1}" for at, slip in enumerate(SLIPS)
)
_BINS = N_BINS, BIN_WIDTH


class CellModel(Part):
    columns: tuple[ColumnModel, ...]
    series: Series
    sources: Sources
    populations: tuple[Population, ...]
    typist: Typist
    habits: Habits
    rates: Floats
    """(columns, slips): the share of cells that each slip spoils."""
    misfits: Floats
    """The share of each column's cells that are right and yet defy its predictors."""

    SAVED: ClassVar = {
        "columns": tuple[ColumnModel, ...],
        "series": Series,
        "sources": Sources,
        "populations": tuple[Population, ...],
        "typist": Typist,
        "habits": Habits,
        "rates": (Floats, "cs"),
        "misfits": (Floats, "c"),
    }

    def state(self) -> dict[str, Any]:
        return super().state() | {"slips": _SLIP_NAMES, "bins": _BINS}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """A slip that was not known when the state was saved gets its prior rate."""
        typed(state, slips=tuple[str, ...])
        require(state["bins"] == _BINS, "its bins are not those of its format")
        model = super().from_state({name: part for name, part in state.items() if name not in ("slips", "bins")})
        require(model.rates.shape == (len(model.columns), len(state["slips"])), "the rates of slips are misshapen")
        rates, saved = (
            prior_rates([column.style for column in model.columns]),
            dict(zip(state["slips"], model.rates.T, strict=True)),
        )
        return replace(
            model,
            rates=np.column_stack([saved.get(name, prior) for name, prior in zip(_SLIP_NAMES, rates.T, strict=True)]),
        )

    def check(self) -> None:
        used = [*self.series.inputs, *self.series.columns, *self.habits.identifiers.tolist()]
        used += [*self.sources.keys, *self.sources.columns]
        used += [at for each in self.populations for at in (each.column, each.by)]
        used += [at for column in self.columns for at in column.inputs]
        require(all(0 <= at < len(self.columns) for at in used), "a predictor looks at a column that is not there")

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def page(self, block: Block, layout: Layout) -> Page:
        fields = fields_of(layout)
        return Page(block, [fields.get(name) for name in self.names])

    def encode(self, page: Page, own: Booleans | None = None) -> EncodedRows:
        """`own` marks the rows that were fitted. `columns[j].given(j, rows)` then predicts column j in each row."""
        own = np.zeros(len(page.block.values), bool) if own is None else own
        raws = [(raw := page.raw(at)) and raw.denoised(column.noisy) for at, column in enumerate(self.columns)]
        rows = encode([column.marginal for column in self.columns], raws, own)
        written = list(rows.written)
        for at in (at for at, column in enumerate(self.columns) if column.moved):
            written[at] = written[at]._replace(
                codes=np.minimum(written[at].codes, UNSEEN), scores=np.full(len(rows), np.nan)
            )
        rows = replace(rows, written=tuple(written))
        return replace(rows, neighbours=self.series.neighbours(rows))

    def speller(self, page: Page) -> Callable[[int, Floats], list[str]]:
        return partial(self._spelt, page)

    def examiner(self, page: Page) -> Examiner:
        return Examiner(self.columns, self.series.inputs, self.typist, self.rates, self.speller(page))

    def _spelt(self, page: Page, column: int, values: Floats) -> list[str]:
        marginal = self.columns[column].marginal
        if not isinstance(marginal, Texts):
            return page.spelt(column, values)
        if marginal.hashed:
            return ["another value"] * len(values)
        return page.spelt(column, [marginal.texts[code] for code in values.astype(np.int64).tolist()])
