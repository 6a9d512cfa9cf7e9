"""Learns from a table of past loads how a load varies."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ellipsa.errors import EllipsaError
from ellipsa.progress import Reporter, silent
from ellipsa.table_model.cells.model import CellModel
from ellipsa.table_model.loads.batches import Batches, batches_of
from ellipsa.table_model.loads.errors import error_rates, without_errors
from ellipsa.table_model.loads.extent import Extent
from ellipsa.table_model.loads.history import History, column_medians
from ellipsa.table_model.loads.memory import MOST_LOADS, Memory
from ellipsa.table_model.loads.profile import (
    FEWEST_LOADS,
    Profile,
    advancing,
    first_profile,
    quartiles,
    separate,
    with_role,
    with_scale,
)
from ellipsa.table_model.loads.relations import fit_relations
from ellipsa.table_model.loads.sample import Load, loads_in
from ellipsa.table_model.rules.cells import Cells
from ellipsa.table_model.rules.learnt import LearntRule, learnt_conditions, learnt_habits
from ellipsa.table_model.rules.ruleset import cells_of
from ellipsa.tables.rows import Block, Rows

_ONLY_GROSS = (
    f"With fewer than {FEWEST_LOADS} past loads to learn from, a check sees only gross faults. Fit to a folder with a "
    "file for each load, or name the column that tells them apart with --batch."
)
_SAMPLED_ROWS = 20_000
# A past load's statistic is not learnt from if the other loads give it a p-value below this.
_BROKEN = 1e-4
_FEWEST_TO_DOUBT = 10
# Looking for wrong cells costs far more than the other statistics, so only the latest loads are examined.
_EXAMINED_LOADS = 12


@dataclass(frozen=True)
class _Gathered:
    loads: dict[Any, Load]
    whole: Load
    extents: dict[str, Extent]

    def __add__(self, other: "_Gathered") -> "_Gathered":
        keys = sorted(self.loads.keys() | other.loads.keys())[-MOST_LOADS:]
        parts = {key: [each.loads[key] for each in (self, other) if key in each.loads] for key in keys}
        loads = {key: functools.reduce(operator.add, each) for key, each in parts.items()}
        extents = {name: extent + other.extents[name] for name, extent in self.extents.items()}
        return _Gathered(loads, self.whole + other.whole, extents)


def fit_history(
    rows: Rows, model: CellModel | None, batch: str | int | None = None, report: Reporter = silent
) -> History:
    """It takes one pass, and keeps the last 60 loads."""
    report("Measuring the loads", 0, None)
    layout = rows.layout
    readings = [each for each in layout.readings if each.role not in ("ignored", "weights")]
    sample = rows.sample(_SAMPLED_ROWS, np.random.default_rng(0))
    table = cells_of(sample, layout)
    profiles = [first_profile(each, None if layout.origin.all_text else table[each.name].type) for each in readings]
    own = {each.name: each.reading for each in profiles}
    sampled = Cells(table, own)
    batches = batches_of(rows, profiles, sampled, batch)

    aside = [each.name for each in profiles if each.name == batches.column and each.kind != "date"]
    profiles = [each._replace(optional=each.name in aside) for each in profiles]

    def gather(block: Block) -> _Gathered:
        cells = Cells(cells_of(block, layout), own)
        keys, owners = batches.owners(cells, block.start)
        held = sorted(np.unique(owners[owners >= 0]).tolist(), key=keys.__getitem__)[-MOST_LOADS:]
        groups = [*(np.flatnonzero(owners == at) for at in held), np.arange(len(cells))]
        *loads, whole = loads_in(cells, groups, aside)
        extents = {each.name: Extent.of(each, cells) for each in profiles}
        return _Gathered({keys[at]: load for at, load in zip(held, loads, strict=True)}, whole, extents)

    gathered = functools.reduce(operator.add, rows.stream(gather))
    loads = {batches.name(key): gathered.loads[key] for key in sorted(gathered.loads)}
    if not loads:
        raise EllipsaError(f"Column {batches.column} is empty, so it cannot tell the loads apart.")
    unchecked = tuple(each.name for each in layout.readings if each.name not in own)
    conditions = learnt_conditions(model, model.page(sample, layout), sampled) if model else ()
    fit = functools.partial(_fit, model, conditions, profiles, unchecked, gathered)
    whole = None
    if batches.guessed:
        note = f"The load spans the same dates of {batches.column} as the reference, so only gross faults are seen."
        whole = fit({"the reference": gathered.whole}, None, None)._replace(notes=(note,))
    history, doubted = _without_broken_loads(fit(_without_partial_ends(loads, batches), batches.column, whole))
    if model is not None:
        steady = [each.name for each in history.profiles if each.role == "steady"]
        history = history._replace(
            rules=conditions + learnt_habits(model, sampled, steady),
            extents=without_errors(history.extents, model, rows, own),
        )
    return history._replace(notes=(_described(history, batches), *doubted))


def _without_partial_ends(loads: dict[str, Load], batches: Batches) -> dict[str, Load]:
    """A table that is cut by date begins, and may end, in the middle of a period."""
    names = list(loads)
    if batches.period is None or len(names) < FEWEST_LOADS + 2:
        return loads
    least = min(loads[name].n_rows for name in names[1:-1])
    return {name: load for name, load in loads.items() if 2 * load.n_rows >= least}


def _fit(
    model: CellModel | None,
    conditions: tuple[LearntRule, ...],
    profiles: Sequence[Profile],
    unchecked: tuple[str, ...],
    gathered: _Gathered,
    loads: dict[str, Load],
    batch: str | None,
    whole: History | None,
) -> History:
    clock, names = _clock(profiles, loads, batch)
    ordered = [loads[name] for name in names]
    pooled = gathered.whole if len(loads) < MOST_LOADS else functools.reduce(operator.add, ordered)
    profiles = [with_role(each, ordered, pooled, clock) for each in profiles]
    profiles = [each._replace(role="free") if each.optional and each.role == "steady" else each for each in profiles]
    profiles = [with_scale(each, ordered, pooled, clock) for each in profiles]
    extents = {name: each._replace(unique=_is_unique(name, gathered.whole)) for name, each in gathered.extents.items()}
    relations, held_out = fit_relations(profiles, ordered)
    none, columns = np.zeros((0, 0)), np.zeros((0, len(profiles)))
    history = History(
        tuple(profiles), unchecked, extents, relations, Memory({}, {}), (), (), none, none, columns,
        columns.astype(np.int64), conditions, whole=whole,
    )  # fmt: skip
    examined = ordered[-_EXAMINED_LOADS:] * (len(names) >= FEWEST_LOADS)
    rates = dict(zip(names[::-1], error_rates(model if examined else None, profiles, examined)[::-1], strict=False))
    for index, (name, load) in enumerate(zip(names, ordered, strict=True)):
        found = history.measure(load, relations=held_out[index]) | rates.get(name, {})
        if index < len(names) // 3 and len(names) >= FEWEST_LOADS:
            # At first everything is new.
            found = {key: each for key, each in found.items() if not key.measure.startswith("new")}
        history = history.with_load(load, name, found)
    return history


def _is_unique(name: str, load: Load) -> bool:
    filled = ~load.cells.gaps(name)
    return bool(len(np.unique(load.cells.hashes(name)[filled])) == load.weights[filled].sum())


def _clock(profiles: Sequence[Profile], loads: dict[str, Load], batch: str | None) -> tuple[str | None, list[str]]:
    """The date column that tells the loads apart best, and their names in its order."""
    names, candidates = list(loads), []
    for name in (each.name for each in profiles if each.kind == "date"):
        by_load = quartiles(list(loads.values()), name)
        order = np.argsort(by_load[:, 1], kind="stable")
        if np.isnan(by_load).mean() < 0.2 and (separate(by_load[order]) or advancing(by_load)):
            width = np.nanmedian(by_load[:, 2] - by_load[:, 0])
            # Of dates that do about as well, the earliest is that of the event, and the others follow from it.
            rank = name != batch, np.floor(np.log2(1 + width)), np.nanmean(by_load), name
            candidates.append((rank, name, [names[at] for at in order]))
    return min(candidates)[1:] if candidates else (None, names)


def _without_broken_loads(history: History) -> tuple[History, list[str]]:
    """A fault that got through once must not pass for normal. Each statistic's oddest value is put to the test."""
    if len(history.names) < _FEWEST_TO_DOUBT:
        return history, []
    values, notes = history.values.copy(), []
    oddest = np.nan_to_num(np.abs(values - column_medians(values))).argmax(axis=0)
    for index in np.unique(oddest).tolist():
        columns = np.flatnonzero(oddest == index)
        broken = columns[history.judge_own(index, columns).p_values < _BROKEN]
        values[index, broken] = np.nan
        if len(broken):
            where = ", ".join(list(dict.fromkeys(history.keys[at].column or "its rows" for at in broken))[:5])
            notes.append(f"{history.names[index]} is unlike the other loads in {where}. That is not taken as normal.")
    return history._replace(values=values), notes


def _described(history: History, batches: Batches) -> str:
    n = len(history.names)
    if history.is_short:
        return _ONLY_GROSS
    unit = f"{batches.period or 'value'} of {batches.column}" if batches.column else "file"
    return f"Each {unit} is taken as one past load: {n}, from {history.names[0]} to {history.names[-1]}."
