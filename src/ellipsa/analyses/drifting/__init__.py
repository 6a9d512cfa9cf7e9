"""Whether a table's distribution has changed, by how much, and in which columns."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from ellipsa.analyses.drifting.details import finding
from ellipsa.analyses.drifting.divergence import divergence
from ellipsa.analyses.drifting.pairing import open_pair, pair_up
from ellipsa.analyses.drifting.permutation import permutation_test
from ellipsa.analyses.drifting.pooling import pool
from ellipsa.analyses.drifting.saved import ModelRows
from ellipsa.arrays import ColumnKey, Seed, TableLike
from ellipsa.display import printable
from ellipsa.distributions.parameters import generator
from ellipsa.errors import require_count
from ellipsa.kernels.threads import one_blas_thread
from ellipsa.progress import Progress, reporting
from ellipsa.table_model.model import TableModel
from ellipsa.tables.arrow import arrow_table
from ellipsa.tables.schema import listing

__all__ = ["Drift", "drift", "open_pair", "size_in_words"]

_SURE, _WORTH_NAMING = 0.001, 0.05
_COLUMNS_SHOWN = 10
# Cohen's names for a shift, in standard deviations.
_SIZES = {"large": 0.8, "medium": 0.5, "small": 0.2, "negligible": 0.0}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Drift:
    """How one table differs from another. `kl` and `p_value` are over the columns that both have."""

    kl: float
    """KL(after || before) in nats, less its small-sample bias, and never negative."""
    p_value: float
    """The chance of so strong a sign of change, had all the rows been drawn independently from one distribution."""
    columns: Any
    """A frame with a line per column, worst first: column, kl, size, p_value, change and detail.

    The last two are given up to a p-value of 0.05. These p-values already allow for the number of columns.
    """
    added: tuple[str, ...]
    removed: tuple[str, ...]
    retyped: tuple[str, ...]
    """Columns that could not be compared, as when numbers became text."""
    new_levels: dict[str, tuple[Any, ...]]
    """The labels that only the later table has, by column."""
    n_before: int
    n_after: int
    notes: tuple[str, ...]
    _findings: tuple[str, ...]

    @property
    def size(self) -> float:
        """The shift, in standard deviations, of one normal column that would have this divergence."""
        return float(_size(self.kl))

    def __repr__(self) -> str:
        lists = {"Added": self.added, "Removed": self.removed, "Changed type": self.retyped}
        lists |= {f"New in {name}": tuple(map(str, levels)) for name, levels in self.new_levels.items()}
        lines = [
            f"Drift from {self.n_before:,} rows to {self.n_after:,}: KL {self.kl:.3g} nats, p = {self.p_value:.2g}, "
            f"size {self.size:.2f} ({size_in_words(self.size)})",
            *self._findings,
            *(f"{title}: {listing(names)}" for title, names in lists.items() if names),
            *self.notes,
        ]
        return "\n".join(map(printable, lines))


def size_in_words(size: float) -> str:
    return next(word for word, least in _SIZES.items() if size >= least)


def _size(kl: Any) -> Any:
    return np.sqrt(2 * kl)


def drift(
    before: TableLike | TableModel,
    after: TableLike,
    *,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    permutations: int = 4999,
    rng: Seed = 0,
    progress: Progress = None,
) -> Drift:
    """Compare two tables: their means, spreads, shapes, categories, missing cells and dependences.

    It works from a sample of at most 50,000 rows of each table, and says so in `notes`. To pass or fail a feed's
    daily loads, which always differ a little, use `check`.

    Args:
        before: A table, or a table model or its file. Against a model, each column is compared by itself.
        ignore: Columns to leave out.
        categorical: Number columns to treat as categories.
        permutations: The most random splits of the pooled rows to try. The least p-value is 1 / (permutations + 1).
    """
    require_count("permutations", permutations)
    rng = generator(rng)
    with reporting(progress) as report:
        old, new = open_pair(before, after, ignore, categorical, report)
        pair = pair_up(old, new, rng)
        with one_blas_thread():
            pooled = pool(pair.columns, pair.values, pair.n_before, rng, joint=not isinstance(old, ModelRows))
            estimate = divergence(pooled, rng.spawn(1)[0])
            verdict = permutation_test(pooled, permutations, rng, report)

    # Among columns that surely changed, the size of the change decides.
    order = np.lexsort((-estimate.by_column, verdict.column_p_values.clip(_SURE)))
    names = [pair.columns[position].name for position in order]
    signs = [verdict.strongest[each] if verdict.column_p_values[each] <= _WORTH_NAMING else None for each in order]
    found = [
        finding(pair, position, sign) if sign else (None, None) for position, sign in zip(order, signs, strict=True)
    ]
    changes, details = map(list, zip(*found, strict=True))
    columns = {
        "column": names,
        "kl": estimate.by_column[order],
        "size": _size(estimate.by_column[order]),
        "p_value": verdict.column_p_values[order],
        "change": changes,
        "detail": details,
    }
    notes = tuple(dict.fromkeys(old.notes + new.notes + pair.notes))
    n_before = max(old.n_rows, old.n_fitted) if isinstance(old, ModelRows) else old.n_rows
    if len(pair.values) < n_before + new.n_rows:
        compared = f"{pair.n_before:,} and {len(pair.values) - pair.n_before:,} rows"
        notes += (f"The comparison is of {compared}, drawn evenly from all {n_before:,} and {new.n_rows:,}.",)
    return Drift(
        estimate.total,
        verdict.p_value,
        (new if old.library.name == "pyarrow" else old).library.frame(arrow_table(columns)),
        *(pair.added, pair.removed, pair.retyped, pair.new_levels, n_before, new.n_rows, notes),
        _findings=tuple(
            f"{name}: {words}" for name, words in zip(names, details[:_COLUMNS_SHOWN], strict=False) if words
        ),
    )
