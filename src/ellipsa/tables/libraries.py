"""Gives results back in the library that the caller uses."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ellipsa.display import shown_as_table


@dataclass(frozen=True)
class Library:
    """`Library(name)` is enough to make new frames, so a model need keep only the name."""

    name: str = "pyarrow"
    """Such as "pandas", "polars" or "pyarrow"."""
    source: Any = None
    """The caller's frame, array or Arrow schema, whose index, types and shape are given back."""

    def frame(self, table: Any, aligned: bool = False) -> Any:
        """A `pyarrow.Table` as a frame. One that is `aligned` with the source's rows takes its index."""
        if self.name == "pyarrow":
            return shown_as_table(table)
        if self.name != "pandas":
            import narwhals.stable.v2 as nw

            return nw.from_arrow(table, backend=self.name).to_native()  # type: ignore[arg-type]
        frame = table.to_pandas(date_as_object=False)
        if aligned and self.source is not None and len(frame) == len(self.source):
            frame.index = self.source.index
        return frame

    def restore(self, table: Any) -> Any:
        """A `pyarrow.Table` that has the source's own rows and columns, in the source's form."""
        if isinstance(self.source, np.ndarray):
            return self._restore_array(table)
        if self.name == "pyarrow" and self.source is not None:
            table = _restore_arrow(self.source, table)
        frame = self.frame(table, aligned=True)
        if self.name == "polars" and self.source is not None:
            return frame.with_columns(_restore_polars(each, frame[each.name], table[each.name]) for each in self.source)
        if self.name == "pandas" and self.source is not None:
            for position, (_, original) in enumerate(self.source.items()):
                if not (isinstance(original.dtype, np.dtype) and original.dtype.kind == "f"):
                    frame.isetitem(position, _restore_series(original, frame.iloc[:, position], table.column(position)))
            frame.columns, frame.attrs = self.source.columns, self.source.attrs
        return frame

    def _restore_array(self, table: Any) -> Any:
        source = self.source
        if source.dtype.names:
            return np.rec.fromarrays([np.asarray(column) for column in table.columns], names=source.dtype.names)
        kind = object if source.dtype.kind in "OUS" else source.dtype
        return np.column_stack([np.asarray(column, kind) for column in table.columns]).reshape(source.shape)


ARROW = Library()


def _restore_arrow(fields: Any, table: Any) -> Any:
    """With the source's views and metadata."""
    import pyarrow as pa

    from ellipsa.tables.arrow import without_views

    own = [
        field if column.type == without_views(field.type) else field.with_type(column.type)
        for field, column in zip(fields, table.columns, strict=True)
    ]
    own = [field.with_nullable(True) if column.null_count else field for field, column in zip(own, table, strict=True)]
    return table.cast(pa.schema(own, fields.metadata))


def _restore_polars(original: Any, converted: Any, cells: Any) -> Any:
    import polars as pl

    if not (changed := _changes(original, cells)).any():
        return original
    if original.dtype == pl.Object:
        values = [new if is_new else old for old, new, is_new in zip(original, converted, changed, strict=True)]
        return pl.Series(original.name, values, pl.Object)
    if original.dtype == pl.Enum and not set(converted.drop_nulls().unique()) <= set(original.dtype.categories):
        return converted  # a model's category that the frame's own type does not list
    return converted if original.dtype == pl.Null else converted.cast(original.dtype)


def _restore_series(original: Any, converted: Any, cells: Any) -> Any:
    """Arrow has no index, no pandas types, and no columns of mixed objects."""
    import pandas as pd

    from ellipsa.tables.arrow import plain

    sparse = isinstance(kind := original.dtype, pd.SparseDtype)
    restored = (original.sparse.to_dense() if sparse else original).array.copy()
    if (changed := _changes(original, cells)).any():
        after = plain(cells).filter(changed)
        numeric = original.dtype.kind in "iuf" and not after.null_count
        new = after.to_numpy(zero_copy_only=False) if numeric else after.to_pylist()
        if isinstance(original.dtype, pd.CategoricalDtype):
            by_text = {str(category): category for category in original.dtype.categories}
            new = [by_text.get(cell, cell) for cell in new]
        if after.null_count and isinstance(original.dtype, np.dtype) and original.dtype.kind in "iub":
            return converted
        try:
            if isinstance(kind, pd.CategoricalDtype):
                # A model may know a category that this frame, or this partition of one, does not list.
                levels = dict.fromkeys([*kind.categories, *(cell for cell in new if cell is not None)])
                if len(levels) > len(kind.categories):
                    restored = restored.set_categories(pd.Index(list(levels), kind.categories.dtype))
                    kind = restored.dtype
            restored[changed] = new
        except (TypeError, ValueError):  # the frame's own type cannot hold a new cell
            return converted
    return pd.Series(restored, converted.index, kind)


def _changes(original: Any, cells: Any) -> Any:
    """Which of a series' cells are not those that it was read as."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from ellipsa.tables.arrow import holds, plain
    from ellipsa.tables.series import column_cells

    before, after = plain(column_cells(original)), plain(cells)
    if after.equals(before) or pa.types.is_nested(after.type):
        return np.zeros(len(after), bool)
    gaps = holds(pc.is_null(before, nan_is_null=True)) & holds(pc.is_null(after, nan_is_null=True))
    return ~gaps & ~holds(pc.equal(before.cast(after.type), after))
