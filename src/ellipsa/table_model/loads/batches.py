"""Cuts a history into its loads: by file, by a column that is named, or by its dates."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.errors import EllipsaError
from ellipsa.table_model.loads.calendar import PERIODS, period_starts
from ellipsa.table_model.loads.profile import FEWEST_LOADS, Profile
from ellipsa.table_model.rules.cells import Cells
from ellipsa.tables.arrow import to_numpy
from ellipsa.tables.columns.dates import to_datetime
from ellipsa.tables.rows import Rows
from ellipsa.tables.schema import position_of

# A period with fewer rows says little of a load.
_FEWEST_ROWS = 30


@dataclass(frozen=True)
class Batches:
    owners: Callable[[Cells, int], tuple[Sequence[Any], Integers]]
    """From a block's cells and its first row: the keys of its loads, which sort in order, and each row's, or -1."""
    name: Callable[[Any], str] = str
    column: str | None = None
    period: str | None = None
    guessed: bool = False


def batches_of(rows: Rows, profiles: Sequence[Profile], sample: Cells, batch: str | int | None) -> Batches:
    parts = rows.layout.origin.parts
    if batch is not None:
        names = [reading.name for reading in rows.layout.readings]
        name = names[position_of(batch, names)]
        if any(each.name == name and each.personal for each in profiles):
            raise EllipsaError(f"Column {name} identifies people, so it cannot name the loads. Choose another.")
        dated = sample.kind(name) != "number" and np.mean(~np.isnan(sample.numbers(name, "date"))) > 0.5
        return _by_date(name, "day") if dated or sample.kind(name) == "date" else _by_value(name, sample.kind(name))
    if len(parts) > 1:
        origin = rows.layout.origin
        return Batches(
            lambda cells, start: (range(len(parts)), origin.part_of(start + np.arange(len(cells)))),
            lambda index: os.path.basename(parts[index].path),
        )
    dates = {each.name: sample.numbers(each.name) for each in profiles if each.kind == "date"}
    # Of several dates, that of the event spans less time than one of birth or of joining.
    filled = sorted((_span(days), name) for name, days in dates.items() if np.isnan(days).mean() < 0.05)
    for _, name in filled[:1]:
        for period in PERIODS:
            counts = np.unique(period_starts(dates[name], period), return_counts=True)[1] * rows.n_rows / len(sample)
            if np.sum(counts >= _FEWEST_ROWS) >= max(FEWEST_LOADS, len(counts) / 2):
                return _by_date(name, period, guessed=True)
    return Batches(lambda cells, start: (["the reference"], np.zeros(len(cells), np.int64)))


def _span(days: Floats) -> float:
    return float(np.ptp(np.nanquantile(days, [0.1, 0.9])))


def _by_date(name: str, period: str, guessed: bool = False) -> Batches:
    return Batches(
        lambda cells, start: _distinct(period_starts(cells.numbers(name, "date"), period)),
        lambda day: to_datetime(day).date().isoformat(),
        name,
        period,
        guessed,
    )


def _by_value(name: str, kind: str) -> Batches:
    if kind == "number":
        return Batches(lambda cells, start: _distinct(cells.numbers(name)), lambda value: f"{name} {value:.15g}", name)

    def owners(cells: Cells, start: int) -> tuple[Sequence[Any], Integers]:
        distinct = cells.text(name).dictionary_encode()
        # The shorter first, so that load 9 comes before load 10.
        return [(len(label), label) for label in distinct.dictionary.to_pylist()], to_numpy(distinct.indices, -1)

    return Batches(owners, lambda key: key[1], name)


def _distinct(values: Floats) -> tuple[Sequence[Any], Integers]:
    keys, owners = np.unique(values, return_inverse=True)
    return keys.tolist(), np.where(np.isnan(values), -1, owners)
