"""Which cells are wrong, and what they should have been."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ellipsa.arrays import ColumnKey, TableLike
from ellipsa.progress import Progress, Reporter, reporting, silent
from ellipsa.table_model.cells.finder import PUBLIC, Finder
from ellipsa.table_model.cells.fitting import fit_cells
from ellipsa.table_model.model import TableModel
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block, Rows


def findings(
    table: TableLike,
    against: Any = None,
    rules: Any = None,
    *,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    progress: Progress = None,
) -> Any:
    """Find the cells that are probably wrong, and what they should have been.

    Args:
        against: A reference table, or a `TableModel`. Without one, each row is judged by the others.
        rules: The path of a rules file.
        ignore: Columns to leave out.
        categorical: Number columns to treat as categories.

    Returns:
        A frame with a line per suspect cell, the likeliest error first: its `row` (from 0) and `column` (null for a
        whole row), its `value` as written, the `probability` that it is wrong, a `suggestion` with its
        `suggestion_probability` (null if none stands out), the `kind` of slip and a `reason`.
    """
    with reporting(progress) as report:
        rows, finder = prepare(table, against, rules, ignore, categorical, report)
        found = rows.joined(partial(_findings_of, finder))
    return rows.library.frame(found.sort_by([("log_odds", "descending"), ("row", "ascending")]).select(PUBLIC))


def prepare(
    table: TableLike,
    against: Any = None,
    rules: Any = None,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    report: Reporter = silent,
) -> tuple[Rows, Finder]:
    """Open the table and fit what judges it, so that a caller can stream `Finder.of_block` over the rows."""
    choices: dict[str, Any] = {"mixed": True, "ignore": ignore, "keep_strays": True, "report": report}
    if against is None:
        rows = open_rows(table, categorical=categorical, **choices)
        return rows, Finder.alone(rows, report, rules)
    if isinstance(against, TableModel):
        schema, model = against.schema, against.cells
    else:
        reference = open_rows(against, categorical=categorical, **choices)
        schema, model = reference.schema, fit_cells(reference, report)
    rows = open_rows(table, like=schema, **choices)
    return rows, Finder.against(model, rows, report, rules)


def _findings_of(finder: Finder, block: Block) -> Any:
    return finder.of_block(block).findings
