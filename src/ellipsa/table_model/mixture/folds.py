"""A row's fold follows from its cells, so copies of a row share one, whatever the order or the units of the table."""

import numpy as np

from ellipsa.arrays import Integers
from ellipsa.table_model.mixture.encoding import Encoded, Encoding
from ellipsa.table_model.sampling import generic_weights

# The fold changes this often in one spread of a column: finer than any component, far coarser than rounding errors.
STRIPES = 64.0
# In cells times components. Below it the steps are so short that threads over folds would only pass the GIL to and fro.
THREADED_WORK = 10**6


def row_folds(encoding: Encoding, rows: Encoded, n_folds: int, stripes: float = STRIPES) -> Integers:
    weights = generic_weights(encoding.ranks)
    sums = np.fmax(rows.levels - encoding.level_starts[:-1], -1) @ weights[encoding.category_columns]
    if len(encoding.number_columns):
        # A gap counts as a value far below the rest.
        sums += np.fmax(rows.numbers, -10) @ weights[encoding.number_columns]
    # The half keeps the row of medians, whose sum is zero, off the edge of a stripe.
    return np.floor(stripes * sums + 0.5).astype(np.int64) % n_folds
