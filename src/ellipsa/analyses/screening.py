"""Which rows do not belong, which cell is to blame, and what was expected there."""

from collections.abc import Sequence
from typing import Any

from ellipsa.arrays import ColumnKey, Seed, TableLike
from ellipsa.distributions.parameters import generator
from ellipsa.errors import require_share
from ellipsa.progress import Progress, Reporter, reporting, silent
from ellipsa.table_model import fitting
from ellipsa.table_model.cells.finder import Finder
from ellipsa.table_model.model import TableModel
from ellipsa.table_model.rows.screener import Screener
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Rows


def screen(
    table: TableLike,
    alpha: float = 0.01,
    against: Any = None,
    *,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    rules: Any = None,
    rng: Seed = 0,
    progress: Progress = None,
) -> Any:
    """Find the rows that do not belong.

    A row's p-value is its rank among the table's ordinary rows, or with `against`, among the reference's rows. A row
    with a cell that `findings` lists as a likely error has a p-value under 0.01 whatever its rank.

    Args:
        alpha: The share of ordinary rows that may be flagged.
        against: A reference table, or a `TableModel`.
        ignore: Columns to leave out.
        categorical: Number columns to treat as categories.
        rules: The path of a rules file. A row that breaks a rule is flagged.
        rng: Chooses the sample of a table of over 16 million cells. Other results do not depend on it.

    Returns:
        A frame with a line per row: `score` (higher is stranger), `p_value` and `flagged`. Flagged rows also have the
        `column` most to blame, its `value`, the `expected` value between `lower` and `upper` (95%), and a `reason`.
    """
    with reporting(progress) as report:
        rows, screener = prepare(table, alpha, against, ignore, categorical, rng, report, rules)
        return screener.screen(rows)


def prepare(
    table: TableLike,
    alpha: float = 0.01,
    against: Any = None,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    rng: Seed = 0,
    report: Reporter = silent,
    rules: Any = None,
) -> tuple[Rows, Screener]:
    """Open the table and fit what judges it, so that a caller can stream `Screener.screen_block` over the rows."""
    require_share("alpha", alpha)
    choices: dict[str, Any] = {"mixed": True, "ignore": ignore, "keep_strays": True, "report": report}
    if against is None:
        rows = open_rows(table, categorical=categorical, **choices)
        return rows, fitting.own_screener(rows, alpha, generator(rng), report, rules)[1]
    if not isinstance(against, TableModel):
        against = fitting.reference_model(
            open_rows(against, categorical=categorical, **choices), generator(rng), report
        )
    rows = open_rows(table, like=against.schema, **choices)
    return rows, Screener(against, Finder.against(against.cells, rows, report, rules), alpha)
