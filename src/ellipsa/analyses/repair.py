"""Putting right the cells whose true value is known well enough, and no others."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from ellipsa.analyses.decisions import Decisions
from ellipsa.analyses.findings import prepare
from ellipsa.analyses.patterns import LIKELY, SURE, sure_enough
from ellipsa.arrays import Booleans, ColumnKey, TableLike
from ellipsa.display import count, frame_listing, summary_html
from ellipsa.errors import EllipsaError, require_share
from ellipsa.progress import Progress, reporting
from ellipsa.table_model.cells.finder import PUBLIC
from ellipsa.table_model.rules.file import accept
from ellipsa.tables.arrow import holds, to_arrow, to_numpy
from ellipsa.tables.editing import replace_cells
from ellipsa.tables.frames import is_pandas
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block

if TYPE_CHECKING:
    from ellipsa.table_model.cells.finder import Finder


class Repair(NamedTuple):
    """A table with its wrong cells put right."""

    table: Any
    """In the form in which it came."""
    cells: Any
    """The findings that were applied, in row order. `value` is what the cell was, and `suggestion` what it is now."""

    def _repr_html_(self) -> str:
        title = f"{count(len(self.cells), 'change')} to a table of {count(len(self.table))}"
        return summary_html(title, frame_listing("", self.cells) if len(self.cells) else "", {}, ())


def fix(
    table: TableLike,
    findings: Any = None,
    probability: float = SURE,
    *,
    against: Any = None,
    rules: Any = None,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    progress: Progress = None,
) -> Repair:
    """Apply the suggestions that are likely enough to be right. Gaps and all other cells stay as they are.

    Args:
        findings: The frame from `findings`, or the path of a file that `ellipsa screen` wrote, to apply in place of a
            new search. If it has a `decision` column, that alone counts: "accept", "reject", "clear" to empty the cell,
            or the right value. It is an error if a cell has changed since its finding was made.
        probability: The least `suggestion_probability` at which a suggestion is applied.
        against: A reference table, or a `TableModel`, to judge the cells by.
        rules: The path of a rules file. With `findings`, the rejected values are added to it, and not found again.
        ignore: Columns to leave out.
        categorical: Number columns to treat as categories.
    """
    require_share("probability", probability)
    with reporting(progress) as report:
        if findings is None:
            rows, finder = prepare(table, against, rules, ignore, categorical, report)
            decisions, repair_block = None, by_finder(finder, probability)
        elif against is not None:
            raise EllipsaError("The findings are made already, so against has no use. Give it to el.findings.")
        else:
            rows = open_rows(table, mixed=True, keep_strays=True, ignore=ignore, categorical=categorical, report=report)
            decisions = Decisions.read(findings, rows, probability)
            repair_block = by_decisions(decisions)
        blocks = list(rows.stream(repair_block))
    cells = pa.concat_tables((block.cells for block in blocks), promote_options="permissive")
    layout = rows.layout if decisions is None else decisions.widened(rows.layout)
    fixed = rows.library.restore(layout.typed(cells))
    kept = np.concatenate([block.kept for block in blocks])
    if not kept.all():
        fixed = fixed[kept] if isinstance(fixed, np.ndarray) or is_pandas(fixed) else fixed.filter(kept)
    if decisions is not None and decisions.right and rules is not None:
        accept(rules, decisions.right, decisions.personal)
    return Repair(fixed, rows.library.frame(pa.concat_tables(block.applied for block in blocks)))


class Repaired(NamedTuple):
    """One block. The findings have their public columns."""

    cells: pa.Table
    kept: Booleans
    """False for a duplicate row that a person agreed to remove. It is still in `cells`."""
    removed: pa.Table
    """Those rows, as they were written."""
    applied: pa.Table
    left: pa.Table
    """The likely errors that stay as they are."""


def by_finder(finder: "Finder", probability: float) -> Callable[[Block], Repaired]:
    return partial(_repair_found, finder, probability)


def by_decisions(decisions: Decisions) -> Callable[[Block], Repaired]:
    return partial(_repair_decided, decisions)


def _repair_found(finder: "Finder", probability: float, block: Block) -> Repaired:
    findings = finder.of_block(block).findings
    return _repair(block, findings, sure_enough(findings, probability))


def _repair_decided(decisions: Decisions, block: Block) -> Repaired:
    lines = decisions.of_block(block)
    return _repair(block, lines, holds(lines["apply"]))


def _repair(block: Block, findings: pa.Table, chosen: Booleans) -> Repaired:
    assert block.cells is not None
    cells, findings = block.cells(), findings.select(list(PUBLIC))
    rows, names = to_numpy(findings["row"]) - block.start, np.array(findings["column"].to_pylist(), object)
    kept, done, applied = np.ones(len(cells), bool), *np.zeros((2, len(findings)), bool)
    for name in dict.fromkeys(names[chosen]):
        own = np.flatnonzero(chosen & (names == name))
        own = own[np.unique(rows[own], return_index=True)[1]]  # a cell may also break a rule, and so be found twice
        if name is None:
            kept[rows[own]] = False
        else:
            cells = replace_cells(cells, name, rows[own], findings["suggestion"].take(to_arrow(own)).to_pylist())
        applied[own] = True
        done |= (names == name) & np.isin(rows, rows[own])
    left = ~done & kept[rows] & ~(to_numpy(findings["probability"]) < LIKELY)
    removed = block.cells().filter(to_arrow(~kept))
    return Repaired(cells, kept, removed, findings.filter(to_arrow(applied)), findings.filter(to_arrow(left)))
