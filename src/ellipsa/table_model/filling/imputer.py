"""Filling the missing cells of blocks of rows with a fitted table model."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Booleans, ColumnKey, Floats
from ellipsa.display import frame_listing, summary_html
from ellipsa.progress import silent
from ellipsa.table_model.cells.contexts import EncodedRows
from ellipsa.table_model.cells.model import CellModel
from ellipsa.table_model.cells.sample import take_sample
from ellipsa.table_model.filling.completion import completions
from ellipsa.table_model.filling.expectation import LIKELY, expected_cells
from ellipsa.table_model.filling.filler import Filler
from ellipsa.table_model.filling.forecasts import Forecasts
from ellipsa.table_model.filling.interpolation import interpolated
from ellipsa.tables.arrow import arrow_table, text_array, to_arrow
from ellipsa.tables.coding import describe_value
from ellipsa.tables.columns.labels import hashed_levels
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.states import gaps_of


class _Parts(NamedTuple):
    table: Any
    """In the form in which it came, with each gap holding its expected value or likeliest level."""
    cells: Any
    """A frame with a line per filled cell: row, column, value, label, lower, upper, probability."""
    draws: tuple[Any, ...]
    """Tables like `table`, each with its gaps drawn at random, for multiple imputation."""


class Imputation(_Parts):
    """A table with its missing cells filled: `table`, `cells` and `draws`."""

    notes: tuple[str, ...] = ()
    """Which cells are left empty and why, and how the table was read."""

    def _repr_html_(self) -> str:
        body = frame_listing("", self.cells) if len(self.cells) else ""
        return summary_html(f"Cells filled: {len(self.cells):,}", body, {"draws": len(self.draws) or None}, self.notes)


@dataclasses.dataclass(frozen=True)
class Contexts:
    """Shows the blocks of a table to the predictors of cells."""

    cells: CellModel
    layout: Layout
    neighbours: dict[int, Floats] | None
    """Those in time of every row. A table that is too long to hold has only the ones in the same block."""

    @classmethod
    def of(cls, cells: CellModel, rows: Rows) -> Self:
        contexts = cls(cells, rows.layout, None)
        if cells.series.columns and (sample := take_sample(rows, silent)).positions is None:
            return cls(cells, rows.layout, contexts.of_block(sample.block).neighbours)
        return contexts

    def of_block(self, block: Block) -> EncodedRows:
        context = self.cells.encode(self.cells.page(block, self.layout))
        if self.neighbours is None:
            return interpolated(self.cells.series, context)
        own = slice(block.start, block.start + len(context))
        return dataclasses.replace(context, neighbours={at: each[:, own] for at, each in self.neighbours.items()})


@dataclasses.dataclass(frozen=True)
class BlockImputer:
    model: Filler
    level: float
    wanted: Booleans
    """(d,): the columns to fill."""
    fill_all: bool
    named: bool
    """Whether the caller chose the columns."""
    contexts: Contexts | None

    @classmethod
    def of(
        cls, model: Filler, rows: Rows, level: float, columns: Sequence[ColumnKey] | None, fill_all: bool
    ) -> "BlockImputer":
        wanted = np.array([source is not None for source in rows.layout.sources])
        # A saved model knows the people only by their hashes.
        wanted &= [
            not column.personal or hashed_levels(column.levels[:1]) != column.levels[:1]
            for column in model.schema.columns
        ]
        if columns is not None:
            named = [columns] if isinstance(columns, str | int) else columns
            wanted &= np.isin(np.arange(len(wanted)), [model.schema.position(key) for key in named])
        return cls(
            model,
            level,
            wanted,
            fill_all,
            columns is not None,
            Contexts.of(model.cells, rows) if model.advised else None,
        )

    def impute(self, rows: Rows, draws: int, rng: np.random.Generator) -> Imputation:
        result = Imputation(
            rows.filled(self.fill_block),
            rows.listing(lambda block: self.impute_block(block)[1]),
            tuple(
                rows.filled(partial(self.draw_block, seed=seed)) for seed in rng.integers(2**63, size=draws).tolist()
            ),
        )
        left = [f"Gaps in {name} may be left empty: {reason}." for name, reason in self.reasons().items()]
        result.notes = (*left, *rows.notes, *rows.layout.stray_notes)
        return result

    def reasons(self) -> dict[str, str]:
        """For each column whose gaps may be left as they are, a clause that says why."""
        known, schema, found = self.model.regularities, self.model.schema, {}
        for at in np.flatnonzero(self.wanted).tolist() if known and not self.fill_all else ():
            assert known is not None
            column = schema.columns[at]
            if column.personal:
                found[column.name] = "it identifies people"
            elif known.thin[at]:
                found[column.name] = "too few of its cells are known"
            elif self.model.remarks[at] and not self.named:
                found[column.name] = "it holds notes or other optional text, where a blank means none"
            elif places := known.blanks.places(schema, at):
                found[column.name] = f"it is always empty where {' or where '.join(places)}"
            elif self.model.adviser.is_key(at) and not self.model.remarks[at]:
                found[column.name] = "none of its many labels is likelier than not"
        return found

    def fill_block(self, block: Block) -> Floats:
        """(n, d): the block's values, with each gap holding its expected value or likeliest level."""
        return self._filled(block, None)[0]

    def impute_block(self, block: Block) -> tuple[Floats, Any]:
        """`fill_block`, and the block's lines of `Imputation.cells` as a `pyarrow.Table`."""
        schema = self.model.schema
        filled, cells = self._filled(block, self.level)
        labels: list[str] = []
        label_of = np.full(len(cells.rows), -1)
        for position, column in enumerate(schema.columns):
            if column.kind != "number":
                own = cells.columns == position
                distinct, ranks = np.unique(cells.values[own], return_inverse=True)
                label_of[own] = len(labels) + ranks
                labels += [describe_value(column, each) for each in distinct]
        return filled, arrow_table(
            {
                "row": cells.rows + block.start,
                "column": text_array(schema.names).take(to_arrow(cells.columns)),
                "value": to_arrow(cells.values, ~np.isnan(cells.probabilities)),
                "label": text_array(labels).take(to_arrow(label_of, label_of < 0)),
                "lower": cells.lower,
                "upper": cells.upper,
                "probability": cells.probabilities,
            }
        )

    def draw_block(self, block: Block, seed: int) -> Floats:
        """(n, d): the block's values, with their gaps drawn at random. The blocks of a draw share their parameters."""
        values, gaps, rows, context = self._opened(block)
        density = self.model.density.posterior_draw(np.random.default_rng(seed))
        rng = np.random.default_rng([seed, block.start])
        drawn = completions(self.model, values[rows], rng, density=density, context=context, everything=self.fill_all)
        values[rows] = np.where(gaps[rows], drawn, values[rows])
        return values

    def _opened(self, block: Block) -> tuple[Floats, Booleans, Any, EncodedRows | None]:
        """The values with the given cells, the gaps to fill, the rows that have any, and what surrounds those."""
        model, gaps = self.model, gaps_of(block) & self.wanted
        values = np.array(kernels.to_host(block.values), np.float64)
        given = gaps_of(block) & ~np.isnan(model.conditions)
        np.copyto(values, model.conditions, where=given)
        gaps &= ~given
        if model.regularities is not None and not self.fill_all:
            gaps &= ~model.regularities.thin & [not column.personal for column in model.schema.columns]
            gaps &= ~model.remarks | self.named
        rows = np.flatnonzero(gaps.any(axis=1))
        if self.contexts is None or not len(rows):
            return values, gaps, rows, None
        context = model.adviser.subset(self.contexts.of_block(block), rows)
        return values, gaps, rows, model.adviser.showing(context, values[rows], given[rows])

    def _filled(self, block: Block, level: float | None) -> tuple[Floats, Forecasts]:
        values, gaps, rows, context = self._opened(block)
        cells, known = expected_cells(self.model, values[rows], level, context), self.model.regularities
        if known is not None and not self.fill_all:
            keys = np.array([self.model.adviser.is_key(column) for column in range(len(self.wanted))])
            keys &= ~self.model.remarks
            cells = cells.take(~(keys[cells.columns] & (cells.probabilities < LIKELY)))
            filled = values[rows]
            filled[cells.rows, cells.columns] = cells.values
            emptied = known.blanks.emptied(filled, np.isnan(values[rows]), np.ones(filled.shape))
            cells = cells._replace(values=emptied[cells.rows, cells.columns])
        cells = cells._replace(rows=rows[cells.rows])
        cells = cells.take(gaps[cells.rows, cells.columns] & ~np.isnan(cells.values))
        values[cells.rows, cells.columns] = cells.values
        return values, cells
