"""Type names that every layer shares."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Booleans: TypeAlias = NDArray[np.bool_]

# One entry per row, on whichever device holds the rows: a NumPy array or a PyTorch tensor.
Array: TypeAlias = Any
# What users pass as a table: an array, a frame, a path, a Dask collection or a tensor.
TableLike: TypeAlias = Any
ColumnKey: TypeAlias = str | int
Seed: TypeAlias = int | np.random.Generator | None
