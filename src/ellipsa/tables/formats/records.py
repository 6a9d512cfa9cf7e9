"""Cells that each have a type of their own, as in workbooks, JSON and SQLite.

They are spelled as text and then read as those of a CSV file are, so a word among numbers is a finding here too.
"""

import datetime
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Integers
from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import plain, text_array, to_arrow, to_numpy
from ellipsa.tables.columns.survey import survey
from ellipsa.tables.file import EmptyTableError, File, file_option
from ellipsa.tables.formats.source import Source, check_cell_sizes, conformed, with_lines
from ellipsa.tables.formats.spool import Spool
from ellipsa.tables.request import Origin

BATCH_CELLS, BATCHES_AT_ONCE = 2**17, 4
TYPES = ("empty", "text", "number", "boolean", "date", "time", "duration", "nested", "bytes", "error")
EMPTY, TEXT, NUMBER, BOOLEAN, DATE, TIME, DURATION, NESTED, BYTES, ERROR = range(len(TYPES))


class Digits(str):
    """A number of a JSON file, as it is written there."""

    __slots__ = ()


def as_json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_json(str(key))}: {as_json(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_json, value))}]"
    return value if isinstance(value, Digits) else json.dumps(value, ensure_ascii=False, default=str)


def as_hex(value: bytes) -> str:
    return f"\\x{value.hex()}"


SPELLINGS: dict[type, tuple[int, Any]] = {
    type(None): (EMPTY, lambda _: None),
    str: (TEXT, str),
    Digits: (NUMBER, str),
    int: (NUMBER, repr),
    float: (NUMBER, repr),
    bool: (BOOLEAN, ("false", "true").__getitem__),
    datetime.date: (DATE, str),
    datetime.datetime: (DATE, str),
    datetime.time: (TIME, str),
    dict: (NESTED, as_json),
    list: (NESTED, as_json),
    bytes: (BYTES, as_hex),
}


def spell_cells(values: Sequence[Any], spellings: Mapping[type, tuple[int, Any]] = SPELLINGS) -> pa.StructArray:
    """The "text" of each cell, and its "type" as a position in `TYPES`."""
    found = [spellings[type(value)] for value in values]
    text = text_array([spell(value) for (_, spell), value in zip(found, values, strict=True)])
    types = np.fromiter((each[0] for each in found), np.uint8, len(found))
    return pa.StructArray.from_arrays([text, to_arrow(types)], ["text", "type"])


def described(origin: Origin, batches: Iterable[pa.Table]) -> Origin:
    """`origin` with the `types` and `marks` of columns from `spell_cells`. `batches` may be gone through twice."""
    assert origin.file is not None
    found: dict[str, set[int]] = {}
    for batch in batches:
        for name, column in zip(batch.column_names, batch.columns, strict=True):
            found.setdefault(name, set()).update(np.unique(to_numpy(plain(column).field("type"))).tolist())
    found = {name: types - {EMPTY, ERROR} for name, types in found.items()}
    marks = {name: origin.file.decimal or "." for name, types in found.items() if types & {NUMBER, DURATION}}
    if origin.file.decimal is None:
        marks |= {name: _mark_in_text(name, batches, origin.file) for name in marks if TEXT in found[name]}
    return replace(origin, marks=marks, types={name: TYPES[min(own)] for name, own in found.items() if len(own) == 1})


def _mark_in_text(name: str, batches: Iterable[pa.Table], file: File) -> str:
    """The decimal mark of the numbers that were typed as text. True numbers beside them are spelled to match."""
    tally, example = Counter[str](), ""
    for cells in (plain(batch[name]) for batch in batches if name in batch.column_names):
        found = survey(cells.field("text").filter(to_arrow(to_numpy(cells.field("type")) == TEXT))).read()
        tally, example = tally + found.tally, example or found.examples.get(",?", "")
    if tally[",?"] and not (tally["."] or tally[","]):
        raise EllipsaError(
            f"Column {name} of {file.path} is ambiguous: the mark in the text {example!r} may be a decimal mark "
            f"or separate thousands. Give the decimal mark with {file_option('decimal')}."
        )
    return "," if tally[","] > tally["."] else "."


def text_of(spelled: pa.Table, origin: Origin) -> pa.Table:
    """Columns from `spell_cells` as text alone."""
    columns = []
    for name, cells in zip(spelled.column_names, map(plain, spelled.columns), strict=True):
        text = cells.field("text")
        if origin.marks.get(name) == ",":
            numbers = to_arrow(np.isin(to_numpy(cells.field("type")), (NUMBER, DURATION)))
            text = pc.if_else(numbers, pc.replace_substring(text, ".", ","), text)
        columns.append(text)
    return pa.Table.from_arrays(columns, names=spelled.column_names)


def open_records(batches: Iterable[tuple[Mapping[str, Sequence[Any]], Integers | None]], file: File) -> Source:
    """Reads `batches` once. Each has its values by column, which may be only some of the table's, and their lines."""
    spool, names = Spool(), dict[str, None]()
    for values, lines in batches:
        spelled = pa.Table.from_arrays(list(map(spell_cells, values.values())), names=list(values))
        spool.append(spelled if lines is None else with_lines(spelled, lines))
        names |= dict.fromkeys(values)
    if not names or not sum(spool.counts):
        raise EmptyTableError(f"{file.path} gives no rows. Give a table with at least one row.")
    origin = described(Origin(file=file, all_text=True), spool)
    fields = pa.schema([(name, pa.string()) for name in names])

    def load(index: int) -> pa.Table:
        spelled = spool.batch(index)
        cells = conformed(text_of(spelled, origin), fields).replace_schema_metadata(spelled.schema.metadata)
        return check_cell_sizes(cells, file.path)

    loaders = [partial(load, index) for index in range(len(spool.counts))]
    return Source(fields, origin, loaders.__iter__, BATCHES_AT_ONCE, spool.n_bytes)
