"""A table model as the earlier table: rows that have the distribution of each column that it was fitted to."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ellipsa.arrays import ColumnKey
from ellipsa.errors import EllipsaError
from ellipsa.table_model.model import TableModel
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.columns.reading import Reading
from ellipsa.tables.memory import ArrayRows
from ellipsa.tables.request import Origin
from ellipsa.tables.schema import position_of


class ModelRows(ArrayRows):
    """Their columns are independent. Rows drawn from the model would not do, since its misfit would show as drift."""

    n_fitted = 0

    @classmethod
    def of(cls, model: Any, ignore: Sequence[ColumnKey]) -> "ModelRows":
        if not isinstance(model, TableModel):
            raise EllipsaError(f"This is a {type(model).__name__}. Give a table, or a model from fit.table.")
        schema, margins = model.schema, model.margins
        if margins is None:
            raise EllipsaError("This model is from an earlier release, and lacks what drift needs. Fit it again.")
        if not np.isnan(model.conditions).all():
            raise EllipsaError("This model has given cells. Give it as it was fitted.")
        names = schema.source_names or schema.names
        readings = {name: Reading(name, "ignored") for name in names}
        ignored = {names[position_of(key, names)] for key in ignore}
        rng, cells = np.random.default_rng(0), {}  # the order of the cells means nothing
        for position, column in enumerate(schema.columns):
            if column.name not in ignored:
                values = rng.permutation(margins.cells(position, margins.n_rows))
                n_missing = int(np.isnan(values).sum())
                if column.personal:
                    readings[column.name] = Reading(column.name, "identifier", n_missing=n_missing)
                else:
                    readings[column.name] = Reading(column.name, column.kind, column, n_missing=n_missing)
                    cells[column.name] = values
        if not cells:
            raise EllipsaError("No column of the model is left to compare. Ignore fewer.")
        rows = cls(np.column_stack(list(cells.values())), schema.select(list(cells)))
        sources = tuple(map(names.index, cells))
        rows.layout = Layout(tuple(readings.values()), rows.schema, sources, Origin(schema.named))
        rows.n_fitted = round(model.fit_info.n_rows or 0) if model.fit_info else rows.n_rows
        rows.notes = (
            "A model keeps no rows, so each column is compared by itself. "
            "To compare how the columns go together too, give the earlier table.",
        )
        return rows
