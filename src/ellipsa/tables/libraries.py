"""Gives results back in the library that the caller uses."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Library:
    """`Library(name)` is enough to make new frames, so a model need keep only the name."""

    name: str = "pyarrow"
    """Such as "pandas", "polars" or "pyarrow"."""
    source: Any = None
    """The caller's frame or array, whose index, types and shape are given back."""

    def frame(self, table: Any, aligned: bool = False) -> Any:
        """A `pyarrow.Table` as a frame. One that is `aligned` with the source's rows takes its index."""
        if self.name == "pyarrow":
            return table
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
        frame = self.frame(table, aligned=True)
        if self.name == "polars" and self.source is not None:
            return frame.cast({name: kind for name, kind in self.source.schema.items() if str(kind) != "Null"})
        if self.name == "pandas" and self.source is not None:
            for position, (_, original) in enumerate(self.source.items()):
                if not (isinstance(original.dtype, np.dtype) and original.dtype.kind == "f"):
                    frame.isetitem(position, _restore_series(original, frame.iloc[:, position], table.column(position)))
            frame.columns = self.source.columns
        return frame

    def _restore_array(self, table: Any) -> Any:
        source = self.source
        if source.dtype.names:
            return np.rec.fromarrays([np.asarray(column) for column in table.columns], names=source.dtype.names)
        kind = object if source.dtype.kind in "OUS" else source.dtype
        return np.column_stack([np.asarray(column, kind) for column in table.columns]).reshape(source.shape)


ARROW = Library()


def _restore_series(original: Any, converted: Any, cells: Any) -> Any:
    """Arrow has no index, no pandas types, and no columns of mixed objects."""
    import pandas as pd
    import pyarrow.compute as pc

    from ellipsa.tables.arrow import holds, plain
    from ellipsa.tables.frames import column_cells

    before, after = plain(column_cells(original)), plain(cells)
    restored = original.array.copy()
    if not after.equals(before):
        changed = holds(after.is_valid()) & ~holds(pc.equal(before.cast(after.type), after))
        numeric = original.dtype.kind in "iuf"
        new = converted.to_numpy()[changed] if numeric else after.filter(changed).to_pylist()
        if isinstance(original.dtype, pd.CategoricalDtype):
            by_text = {str(category): category for category in original.dtype.categories}
            new = [by_text.get(cell, cell) for cell in new]
        try:
            restored[changed] = new
        except (TypeError, ValueError):  # a model's category that the frame's own type does not list
            return converted
    return pd.Series(restored, converted.index, original.dtype)
