"""Opening two tables, and putting the columns that they share side by side under one encoding."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ellipsa.analyses.ranks import codes
from ellipsa.arrays import ColumnKey, Floats, TableLike
from ellipsa.errors import EllipsaError
from ellipsa.linalg.covariance import require_full_covariance_fits
from ellipsa.progress import Reporter, silent
from ellipsa.tables.columns.labels import TRUTHS, label_key
from ellipsa.tables.columns.reading import Reading
from ellipsa.tables.opening import open_rows
from ellipsa.tables.request import is_key
from ellipsa.tables.rows import Rows
from ellipsa.tables.schema import MAX_LEVELS, Column, UnknownColumnError, listing

_MOST_ROWS = 50_000
_MOST_CELLS = 2**21
# Past this many rows for each of the shorter table's, the longer one adds time and almost no evidence.
_MOST_IMBALANCE = 10
_ALWAYS_WORTH_READING = 5000


class Pair(NamedTuple):
    """Rows of two tables over the columns that both have."""

    columns: list[Column]
    values: Floats
    """(n, d): the earlier table's rows, then the later one's."""
    n_before: int
    added: tuple[str, ...]
    removed: tuple[str, ...]
    retyped: tuple[str, ...]
    new_levels: dict[str, tuple[Any, ...]]


def open_pair(
    before: TableLike,
    after: TableLike,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    report: Reporter = silent,
) -> tuple[Rows, Rows]:
    """Open each table by itself. `ignore` and `categorical` may name columns that only one of them has."""
    tables = [_Opener(table, ignore, categorical, report) for table in (before, after)]
    for key, error in tables[0].unknown.items():
        if key in tables[1].unknown:
            raise error
    for table, other in (tables, tables[::-1]):
        table.reopen_as_categories({column.name for column in other.rows.schema.columns if column.levels})
    return tables[0].rows, tables[1].rows


class _Opener:
    def __init__(self, table: TableLike, ignore: Any, categorical: Any, report: Reporter) -> None:
        self._table, self._report = table, report
        self._ignore, self._categorical = ([keys] if is_key(keys) else list(keys) for keys in (ignore, categorical))
        self.unknown: dict[ColumnKey, EllipsaError] = {}
        self.rows = self._open()

    def reopen_as_categories(self, names: set[str]) -> None:
        """In a few rows, a category has nearly one value per row, and is taken for a label."""
        labels = [each.name for each in self.rows.layout.readings if each.carried and each.name in names]
        if labels and self.rows.n_rows <= 2 * MAX_LEVELS:
            self._categorical += labels
            with contextlib.suppress(EllipsaError):  # it has too many values, and will be reported as retyped
                self.rows = self._open()

    def _open(self) -> Rows:
        ignore, categorical = (
            [key for key in keys if key not in self.unknown] for keys in (self._ignore, self._categorical)
        )
        try:
            return open_rows(self._table, mixed=True, ignore=ignore, categorical=categorical, report=self._report)
        except UnknownColumnError as error:
            if error.key not in ignore + categorical:
                raise
            self.unknown[error.key] = error
            return self._open()


def pair_up(before: Rows, after: Rows, rng: np.random.Generator) -> Pair:
    """Match the columns, and sample the rows."""
    if min(before.n_rows, after.n_rows) < 2:
        raise EllipsaError(f"The tables have {before.n_rows:,} and {after.n_rows:,} rows. Drift needs two in each.")
    matches, removed, added = _matched(before, after)
    require_full_covariance_fits(len(matches))
    most = min(_MOST_ROWS, _MOST_CELLS // max(1, len(matches)))
    most = min(most, max(_ALWAYS_WORTH_READING, _MOST_IMBALANCE * min(before.n_rows, after.n_rows)))
    old_cells, new_cells = (_cells_by_name(rows, most, rng) for rows in (before, after))

    columns, cells, retyped, new_levels = [], [], [], {}
    for old, new in matches:
        name = old.name if before.schema.named or not after.schema.named else new.name
        if old.column is None and new.column is None:
            if None not in (old.n_missing, new.n_missing) and (old.n_missing or new.n_missing):
                columns.append(Column(name))
                cells.append(np.concatenate([_gaps(old, before, most, rng), _gaps(new, after, most, rng)]))
            continue
        shared = old.column and new.column and _shared(old.column, old_cells[old.name], new.column, new_cells[new.name])
        if not shared:
            retyped.append(name)
            continue
        columns.append(shared.column._replace(name=name))
        cells.append(shared.cells)
        if shared.new_levels:
            new_levels[name] = shared.new_levels
    if not columns:
        raise EllipsaError(
            f"The tables share no column of numbers, dates or categories. The first has {listing(before.schema.names)}"
            f", and the second {listing(after.schema.names)}. Give the columns to compare the same names and types."
        )
    n_before = len(next(iter(old_cells.values())))
    return Pair(columns, np.array(cells).T, n_before, added, removed, tuple(retyped), new_levels)


def _matched(before: Rows, after: Rows) -> tuple[list[tuple[Reading, Reading]], tuple[str, ...], tuple[str, ...]]:
    """Each column with its counterpart, then the names that only the first, and only the second, table has."""
    old, new = ([each for each in rows.layout.readings if each.role != "ignored"] for rows in (before, after))
    if not (before.schema.named and after.schema.named):
        if len(old) != len(new):
            raise EllipsaError(
                f"The tables have {len(old)} and {len(new)} columns, and without names these match by position. "
                "Give both the same columns, or name them."
            )
        return list(zip(old, new, strict=True)), (), ()
    left = {each.name: each for each in new}
    found = {each.name: left.pop(each.name) for each in old if each.name in left}
    loose = {label_key(name): name for name in left}
    for each in old:
        if each.name not in found and label_key(each.name) in loose:
            found[each.name] = left.pop(loose.pop(label_key(each.name)))
    matches = [(each, found[each.name]) for each in old if each.name in found]
    return matches, tuple(each.name for each in old if each.name not in found), tuple(left)


def _cells_by_name(rows: Rows, most: int, rng: np.random.Generator) -> dict[str, Floats]:
    return dict(zip(rows.schema.names, np.asarray(rows.sample(most, rng).values, np.float64).T, strict=True))


def _gaps(label: Reading, rows: Rows, most: int, rng: np.random.Generator) -> Floats:
    """A constant with the label's gaps. Only their count is known, so they fall on random rows."""
    drawn = rng.choice(rows.n_rows, min(most, rows.n_rows), replace=False)
    return np.where(drawn < (label.n_missing or 0), np.nan, 0.0)


class _Shared(NamedTuple):
    column: Column
    cells: Floats
    new_levels: tuple[Any, ...] = ()


def _shared(old: Column, old_cells: Floats, new: Column, new_cells: Floats) -> _Shared | None:
    """One encoding for both, or None where the column has changed its type. An empty column has no type of its own."""
    if np.isnan(old_cells).all() or np.isnan(new_cells).all() or old.kind == new.kind != "category":
        return _Shared(new if np.isnan(old_cells).all() else old, np.concatenate([old_cells, new_cells]))
    if "date" in (old.kind, new.kind):
        return None
    (old_levels, old_cells), (new_levels, new_cells) = _as_levels(old, old_cells), _as_levels(new, new_cells)
    places = {_key(level): place for place, level in enumerate(old_levels)}
    unseen = tuple(level for level in new_levels if _key(level) not in places)
    if max(len(old_levels), len(new_levels)) > MAX_LEVELS or (old.kind != new.kind and unseen == new_levels):
        return None
    places |= {_key(level): len(old_levels) + place for place, level in enumerate(unseen)}
    recoded = np.array([*(places[_key(level)] for level in new_levels), np.nan])[codes(new_cells)]
    return _Shared(Column(old.name, "category", old_levels + unseen), np.concatenate([old_cells, recoded]), unseen)


def _as_levels(column: Column, cells: Floats) -> tuple[tuple[Any, ...], Floats]:
    if column.kind == "category":
        return column.levels, cells
    levels = np.unique(cells[~np.isnan(cells)])
    return tuple(levels.tolist()), np.where(np.isnan(cells), np.nan, np.searchsorted(levels, cells))


def _key(level: Any) -> str:
    """A label as either table may spell it: in any case, as text or a number, as true or 1."""
    key = label_key(level)
    return label_key(TRUTHS.get(key, key))
