"""Gives results back in the library that the caller uses."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Library:
    """`Library(name)` is enough to make new frames, so a model need keep only the name."""

    name: str = "pyarrow"
    """Such as "pandas", "polars" or "pyarrow"."""
    source: Any = None
    """The caller's pandas frame or array, whose index, types and shape are given back."""

    def frame(self, table: Any, aligned: bool = False) -> Any:
        """A `pyarrow.Table` as a frame. One that is `aligned` with the source's rows takes its index."""
        if self.name == "pyarrow":
            return table
        import narwhals.stable.v2 as nw

        frame = nw.from_arrow(table, backend=self.name).to_native()  # type: ignore[arg-type]
        if aligned and hasattr(self.source, "index") and len(frame) == len(self.source):
            frame.index = self.source.index
        return frame

    def restore(self, table: Any) -> Any:
        """A `pyarrow.Table` that has the source's own rows and columns, in the source's form."""
        if isinstance(self.source, np.ndarray):
            return self._restore_array(table)
        frame = self.frame(table, aligned=True)
        if self.source is None:
            return frame
        for position, (_, original) in enumerate(self.source.items()):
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
    from ellipsa.tables.arrow import contiguous
    from ellipsa.tables.frames import column_cells

    if original.dtype.kind == "f" and isinstance(original.dtype, np.dtype):
        return converted.array
    before = contiguous(column_cells(original))
    if contiguous(cells).equals(before):
        return original.array.copy()
    new = cells.to_pylist()
    changed = np.array([old != cell for old, cell in zip(before.to_pylist(), new, strict=True)])
    with contextlib.suppress(TypeError, ValueError):  # a category that the frame's type does not list
        restored = original.array.copy()
        restored[changed] = [new[row] for row in np.flatnonzero(changed)]
        return restored
    return converted.array
