"""One joint model of a table's numbers, dates and categories."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, ColumnKey, Floats, Seed, TableLike
from ellipsa.consistency import require, typed
from ellipsa.display import NotebookTable
from ellipsa.distributions.parameters import generator
from ellipsa.errors import EllipsaError, require_count, require_share
from ellipsa.progress import Progress, reporting
from ellipsa.table_model.cells.finder import Finder
from ellipsa.table_model.cells.model import CellModel
from ellipsa.table_model.filling import samples
from ellipsa.table_model.filling.filler import Filler
from ellipsa.table_model.filling.imputer import BlockImputer, Imputation
from ellipsa.table_model.filling.nearness import Nearness, nearness
from ellipsa.table_model.filling.regularities import Regularities
from ellipsa.table_model.filling.rounding import Rounding
from ellipsa.table_model.filling.rules import ExactRelations
from ellipsa.table_model.loads.history import History
from ellipsa.table_model.margins import Margins
from ellipsa.table_model.mixture.density import Density
from ellipsa.table_model.rows.scorer import Scorer
from ellipsa.table_model.rows.screener import Screener
from ellipsa.tables.coding import describe_value, encode_value
from ellipsa.tables.libraries import Library
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block
from ellipsa.tables.schema import Schema, listing
from ellipsa.values import FitInfo, Fitted

# The file format: each part that is saved as it stands, with its type.
SAVED: dict[str, Any] = {
    "schema": Schema,
    "density": Density,
    "rounding": Rounding,
    "rules": ExactRelations,
    "n_reference_rows": float,
    "conditions": Floats,
    "library": str,
    "history": History | None,
    "margins": Margins | None,
    "fit_info": FitInfo | None,
}


class TableModel(Fitted):
    """An average of Gaussian mixtures over a table's numbers, dates and categories. `fit.table` makes one."""

    schema: Schema
    density: Density
    rounding: Rounding
    rules: ExactRelations
    scorer: Scorer
    """Judges a row as a whole, with mixtures of its own."""
    cells: CellModel
    """Judges each cell by the rest of its row."""
    n_reference_rows: float
    conditions: Floats
    """(d,): the cells given, and NaN for the others."""
    library: str
    """The library of the frames that `sample` makes."""
    history: History | None = None
    """How the table's loads vary, for `ellipsa.check`."""
    margins: Margins | None = None
    """Each column's histogram, for `ellipsa.drift`."""
    regularities: Regularities | None = None
    """What filled and sampled rows keep to, beyond the density."""

    @cached_property
    def filler(self) -> Filler:
        """The parts that fill gaps and draw rows."""
        parts = self.schema, self.density, self.rounding, self.rules, self.cells, self.regularities
        return Filler(*parts, self.conditions, self.n_reference_rows)

    def screen(self, table: TableLike, alpha: float = 0.01, *, rules: Any = None, progress: Progress = None) -> Any:
        """Screen new rows against the rows that this model was fitted to. See `ellipsa.screen`."""
        require_share("alpha", alpha)
        with reporting(progress) as report:
            rows = open_rows(table, like=self.schema, mixed=True, keep_strays=True, report=report)
            return Screener(self, Finder.against(self.cells, rows, report, rules), alpha).screen(rows)

    def impute(
        self,
        table: TableLike,
        level: float = 0.95,
        draws: int = 0,
        *,
        columns: Sequence[ColumnKey] | None = None,
        fill_all: bool = False,
        rng: Seed = 0,
        progress: Progress = None,
    ) -> Imputation:
        """Fill the missing cells of a table. See `ellipsa.impute`."""
        require_share("level", level)
        require_count("draws", draws, least=0)
        with reporting(progress) as report:
            rows = open_rows(table, like=self.schema, mixed=True, report=report)
            return BlockImputer.of(self.filler, rows, level, columns, fill_all).impute(rows, draws, generator(rng))

    def logpdf(self, table: TableLike) -> Any:
        """Each row's log-density over its observed cells, in the table's units and with dates in days.

        It is minus infinity for a row that breaks a constant column, holds an unseen label or contradicts a given cell.
        """
        rows = open_rows(table, like=self.schema, mixed=True, keep_strays=True)
        return rows.map(self._block_logpdf)

    def given(self, cells: Mapping[ColumnKey, Any]) -> Self:
        """The model of the rows that hold these cells, such as {"species": "Gentoo", "body_mass_g": 5000}."""
        if not isinstance(cells, Mapping):
            raise EllipsaError(f"given takes a dict of columns and their values, not {cells!r}.")
        conditions = self.conditions.copy()
        for key, value in cells.items():
            position = self.schema.position(key)
            if self.schema.columns[position].personal:
                name = self.schema.names[position]
                raise EllipsaError(f"Column {name} identifies people, so it cannot be given. Give their other cells.")
            conditions[position] = encode_value(self.schema.columns[position], value)
        constants, broken = self.density.encoding.broken_constants(conditions[None])
        for position in constants[broken[0]]:
            column = self.schema.columns[position]
            constant = describe_value(column, self.density.encoding.constants[position])
            raise EllipsaError(f"Column {column.name} is always {constant} in this model; give that value, or none.")
        return self._replace(conditions=conditions)

    def marginal(self, column: ColumnKey) -> Any:
        """One column's distribution under the given cells: a `Categorical`, a `Dirac` or a density (dates in days)."""
        from ellipsa.table_model.filling.marginals import marginal

        if isinstance(column, list | tuple):
            raise EllipsaError("marginal takes one column. For several together, use sample.")
        return marginal(self.filler, self.schema.position(column))

    def sample(self, n: int, rng: Seed = None) -> Any:
        """A frame of `n` new rows, given cells included, with the table's types and regularities and made-up IDs."""
        import pyarrow as pa

        return Library(self.library).frame(pa.concat_tables(self.sample_batches(n, rng)))

    def sample_batches(self, n: int, rng: Seed = None) -> Iterator[Any]:
        """`sample` as a series of `pyarrow.Table`, for more rows than fit in memory."""
        return samples.sample_batches(self.filler, n, rng)

    @property
    def sample_columns(self) -> list[str]:
        """The names of a sample's columns: the modelled ones, and those whose identifiers are made up."""
        return samples.column_names(self.filler)

    def nearness(self, table: TableLike, rng: Seed = 0) -> Nearness:
        """How near this model's samples come to the rows of the table that it was fitted to."""
        rows = open_rows(table, like=self.schema, mixed=True, keep_strays=True)
        return nearness(self.filler, rows, generator(rng))

    def with_conditions(self, values: Array) -> Array:
        """Encoded rows, with the given cells in place of missing ones."""
        if np.isnan(self.conditions).all():
            return values
        xp = kernels.namespace(values)
        return xp.where(xp.isnan(values), kernels.beside(values, self.conditions), values)

    def state(self) -> dict[str, Any]:
        """What a model file holds."""
        parts = {name: getattr(self, name) for name in SAVED}
        regularities = self.regularities and self.regularities.state()
        return {**parts, "scorer": self.scorer.state(), "cells": self.cells.state(), "regularities": regularities}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        require(state.keys() == {*SAVED, "scorer", "cells", "regularities"}, "it has the wrong entries")
        typed(state, **SAVED, scorer=dict, cells=dict, regularities=dict | None)
        scorer, cells = Scorer.from_state(state["scorer"]), CellModel.from_state(state["cells"])
        regularities = None if state["regularities"] is None else Regularities.from_state(state["regularities"])
        if regularities is not None:
            regularities.require_columns_of(state["schema"])
        return cls(**{**state, "scorer": scorer, "cells": cells, "regularities": regularities})

    def _block_logpdf(self, block: Block) -> Array:
        values = self.with_conditions(block.values)
        result = self.density.logpdf(values) - self._log_evidence
        given = np.flatnonzero(~np.isnan(self.conditions))
        impossible = (kernels.to_host(values[:, given.tolist()]) != self.conditions[given]).any(axis=1)
        impossible |= self.density.encoding.broken_constants(values)[1].any(axis=1)
        if block.strays is not None:
            impossible[block.strays.rows] = True
        return kernels.namespace(values).where(kernels.beside(values, impossible), -np.inf, result)

    @cached_property
    def _log_evidence(self) -> float:
        return 0.0 if np.isnan(self.conditions).all() else float(self.density.logpdf(self.conditions[None])[0])

    def _listing(self) -> NotebookTable:
        columns = self.schema.columns
        lines = [
            ("column", self.schema.names),
            ("type", [column.kind for column in columns]),
            (
                "levels",
                ["hidden" if column.personal else listing(list(map(str, column.levels)), 5) for column in columns],
            ),
        ]
        given = [describe_value(c, x) if x == x else "" for c, x in zip(columns, self.conditions, strict=True)]
        return NotebookTable("by column", lines + [("given", given)] * any(given))

    def __repr__(self) -> str:
        given = [
            f"{column.name}={describe_value(column, value)}"
            for column, value in zip(self.schema.columns, self.conditions, strict=True)
            if not np.isnan(value)
        ]
        rows = f", fitted to {self.n_reference_rows:,.0f} rows"
        return f"TableModel({listing(self.schema.names, 12)}{rows}{'; given ' * bool(given)}{', '.join(given)})"
