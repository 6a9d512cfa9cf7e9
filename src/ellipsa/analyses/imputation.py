"""Filling missing cells, with an honest measure of doubt for each."""

from collections.abc import Sequence

from ellipsa.arrays import ColumnKey, Seed, TableLike
from ellipsa.errors import require_count, require_share
from ellipsa.progress import Progress, reporting
from ellipsa.table_model import fitting
from ellipsa.table_model.filling.imputer import Imputation
from ellipsa.tables.opening import open_rows


def impute(
    table: TableLike,
    level: float = 0.95,
    draws: int = 0,
    *,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    rng: Seed = 0,
    progress: Progress = None,
) -> Imputation:
    """Fill each missing cell with what a model of the table expects there, given the rest of its row.

    Observed cells stay exactly as they are. Whole numbers stay whole, and a column never seen negative stays so.

    Args:
        level: The probability that a number's interval holds the missing value.
        draws: How many more tables to make with their gaps drawn at random, for multiple imputation.
        ignore: Columns to carry through unfilled.
        categorical: Number columns to treat as categories.
    """
    require_share("level", level)
    require_count("draws", draws, least=0)
    with reporting(progress) as report:
        rows = open_rows(table, mixed=True, ignore=ignore, categorical=categorical, report=report)
        return fitting.table(rows, rng=rng, progress=report).impute(rows, level, draws, rng=rng)
