"""Keeping people's names and numbers out of samples and model files."""

from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.table_model.filling.identifiers import Identifiers
from ellipsa.table_model.filling.regularities import Regularities
from ellipsa.tables.arrow import is_number, is_text, plain
from ellipsa.tables.columns.labels import MISSING_LABELS
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import listing

# At eight bytes each, this bounds what the hashes of one column add to a file.
_MOST_HASHES = 250_000


def with_identifiers(regularities: Regularities | None, rows: Rows) -> Regularities | None:
    """With the shapes and hashes of each column that identifies people or rows."""
    readings = rows.layout.readings
    sources = [
        at
        for at, each in enumerate(readings)
        if each.role == "identifier" or (each.personal and (each.carried or each.column))
    ]
    if regularities is None or not sources:
        return regularities
    texts: list[set[str]] = [set() for _ in sources]
    for distinct in rows.stream(partial(_distinct, sources)):
        for held, cells in zip(texts, distinct, strict=True):
            held.update(_texts(cells[: max(0, _MOST_HASHES - len(held))]))
    numeric = [is_number(cells.type) for cells in distinct]
    found = [
        Identifiers.of(readings[at].name, sorted(held), number and all(t.isdecimal() and len(t) < 18 for t in held))
        for at, held, number in zip(sources, texts, numeric, strict=True)
        if held
    ]
    return replace(regularities, identifiers=tuple(found))


def contents(regularities: Regularities | None) -> list[str]:
    """Sentences on what a model's file holds of its table."""
    names = [each.name for each in regularities.identifiers] if regularities else []
    return [
        "The file holds no rows, but it does hold the table's labels and repeated values, with their counts, and the "
        "usual values for each label. Share it only with those who may see these.",
        *[
            f"Of {listing(names)} it holds only hashes and shapes. Someone who knows such a value can still test "
            "whether it was in the table, and look up its usual values."
        ]
        * bool(names),
    ]


def _distinct(sources: list[int], block: Block) -> list[pa.Array]:
    assert block.cells is not None
    cells = block.cells()
    return [pc.unique(plain(cells.column(source))).drop_null() for source in sources]


def _texts(cells: pa.Array) -> list[str]:
    """A whole number is the same identifier with or without the ".0" of a column that has gaps."""
    texts = cells.to_pylist() if is_text(cells.type) else map(str, cells.to_pylist())
    stripped = (text.strip() for text in texts)
    return [
        text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text
        for text in stripped
        if text.casefold() not in MISSING_LABELS
    ]
