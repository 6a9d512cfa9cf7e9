"""Which columns tell a reader what a row is about."""

from collections.abc import Collection

import pyarrow.compute as pc

from ellipsa.table_model.rules.cells import Cells
from ellipsa.table_model.rules.ruleset import cells_of
from ellipsa.tables.arrow import to_numpy
from ellipsa.tables.columns.names import names_remark
from ellipsa.tables.rows import Rows
from ellipsa.tables.schema import position_of

# Enough rows to tell names from sentences.
_ROWS_READ = 2000
# Every row has a name, apart from slips, whereas only some have a comment.
_FILLED = 0.8
# Few names of people, firms or places have more words, and few sentences have so few.
_MOST_WORDS = 4


def naming_columns(rows: Rows) -> list[str]:
    """Those of text that hold identifiers or short names, going by the first rows."""
    layout = rows.layout
    names = [each.name for each in layout.readings if each.role not in ("number", "date")]
    if not (names := [name for name in names if not names_remark(name)]):
        return []
    first = next(rows.stream(lambda block: cells_of(block, layout).slice(0, _ROWS_READ)))
    cells = Cells(first, {each.name: each for each in layout.readings})
    return [name for name in names if name in first.schema.names and _holds_names(cells, name)]


def _holds_names(cells: Cells, name: str) -> bool:
    texts = cells.text(name).drop_null()
    n_short = (to_numpy(pc.count_substring_regex(texts, r"\S+")) <= _MOST_WORDS).sum()
    return bool(len(texts) >= _FILLED * len(cells) and 2 * n_short > len(texts))


def label_position(rows: Rows, chosen: str | None, naming: Collection[str], unmodelled: Collection[str]) -> int | None:
    """The column that names the rows: the one chosen, or else the first label. One that is ignored is never shown.

    `unmodelled` are the columns that a reference had and its model lacks, which is all that is known of its labels.
    """
    readings = rows.layout.readings
    if chosen is not None:
        return position_of(chosen, [reading.name for reading in readings])
    labels = (
        position
        for position, reading in enumerate(readings)
        if reading.name in naming
        and (reading.carried or (reading.role == "ignored" and reading.remark and reading.name in unmodelled))
    )
    return next(labels, None)
