"""Filling missing cells, with an honest measure of doubt for each."""

from collections.abc import Sequence

from ellipsa.arrays import ColumnKey, Seed, TableLike
from ellipsa.distributions.parameters import generator
from ellipsa.errors import require_count, require_share
from ellipsa.progress import Progress, reporting
from ellipsa.table_model import fitting
from ellipsa.table_model.filling.imputer import BlockImputer, Imputation
from ellipsa.tables.opening import open_rows


def impute(
    table: TableLike,
    level: float = 0.95,
    draws: int = 0,
    *,
    columns: Sequence[ColumnKey] | None = None,
    fill_all: bool = False,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    rng: Seed = 0,
    progress: Progress = None,
) -> Imputation:
    """Fill each missing cell with what a model of the table expects there, given the rest of its row.

    Observed cells stay exactly as they are. Filled cells agree with their row and with each other. A cell that does
    not apply stays empty, as does a column with too few known cells, and the result's `notes` say why.

    Args:
        level: The probability that a number's interval holds the missing value.
        draws: How many more tables to make with their gaps drawn at random, for multiple imputation and `pool`.
        columns: The columns to fill, by default all. The others still inform the fills.
        fill_all: Whether to fill even the cells that would be left empty.
        ignore: Columns to carry through unfilled.
        categorical: Number columns to treat as categories.
    """
    require_share("level", level)
    require_count("draws", draws, least=0)
    with reporting(progress) as report:
        rows = open_rows(table, mixed=True, keep_strays=True, ignore=ignore, categorical=categorical, report=report)
        model = fitting.own_filler(rows, generator(rng), report)
        return BlockImputer.of(model, rows, level, columns, fill_all).impute(rows, draws, generator(rng))
