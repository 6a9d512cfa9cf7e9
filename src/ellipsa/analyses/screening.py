"""Which rows do not belong, which cell is to blame, and what was expected there."""

from collections.abc import Sequence
from typing import Any

from ellipsa.arrays import ColumnKey, Seed, TableLike
from ellipsa.distributions.parameters import generator
from ellipsa.errors import require_share
from ellipsa.progress import Progress, Reporter, reporting, silent
from ellipsa.table_model import fitting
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
    rng: Seed = 0,
    progress: Progress = None,
) -> Any:
    """Find the rows that do not belong.

    On its own the table is fitted robustly, and each row is judged by mixtures that did not see it. With `against`,
    p-values are conformal: they rank each row among the reference's rows.

    Args:
        alpha: The share of ordinary rows that may be flagged.
        against: A reference table, or a `TableModel`.
        ignore: Columns to leave out.
        categorical: Number columns to treat as categories.

    Returns:
        A frame with a line per row: `score` (higher is stranger), `p_value` and `flagged`. Flagged rows also have the
        `column` most to blame, its `value`, the `expected` value between `lower` and `upper` (95%), and a `reason`.
    """
    with reporting(progress) as report:
        rows, screener = prepare(table, alpha, against, ignore, categorical, rng, report)
        return screener.screen(rows)


def prepare(
    table: TableLike,
    alpha: float = 0.01,
    against: Any = None,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    rng: Seed = 0,
    report: Reporter = silent,
) -> tuple[Rows, Screener]:
    """Open the table and fit what judges it, so that a caller can stream `Screener.screen_block` over the rows."""
    require_share("alpha", alpha)
    choices: dict[str, Any] = {"mixed": True, "ignore": ignore, "keep_strays": True, "report": report}
    if against is None:
        rows = open_rows(table, categorical=categorical, **choices)
        return rows, fitting.own_screener(rows, alpha, generator(rng), report)
    if not isinstance(against, TableModel):
        against = fitting.table(open_rows(against, categorical=categorical, **choices), rng=rng, progress=report)
    return open_rows(table, like=against.schema, **choices), Screener(against, alpha)
