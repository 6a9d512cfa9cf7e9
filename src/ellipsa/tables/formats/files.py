"""Opens a path as rows. The first pass settles every column on the whole file, and keeps the file if it is small."""

import functools
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from ellipsa.arrays import Integers
from ellipsa.kernels.threads import ordered_map
from ellipsa.tables.arrow import to_arrow
from ellipsa.tables.batches import BatchRows, rows_in_memory
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.columns.numbers import NumberSpelling
from ellipsa.tables.columns.planning import Plan
from ellipsa.tables.columns.survey import Census
from ellipsa.tables.file import EmptyTableError, File, PathLike
from ellipsa.tables.formats.source import Loader, Source, place_of
from ellipsa.tables.formats.sources import open_source
from ellipsa.tables.remote.cluster import reads_files
from ellipsa.tables.request import FilePart, Origin, Request
from ellipsa.tables.rows import Rows
from ellipsa.tables.weights_and_targets import read_weights_and_targets

_KEPT_BYTES = 96 * 2**20


def open_file(path: PathLike, request: Request) -> Rows:
    source = open_source(path if isinstance(path, File) else File(path), request.report)
    plan = Plan(source.fields, source.origin, request)
    notes = source.notes
    if reads_files() and source.parts is not None:
        from ellipsa.tables.remote.lazy import open_parts

        rows, census = open_parts(source.parts(), plan)
    else:
        rows, census = _read_here(source, plan)
        notes += ("This file cannot be split, so it was read on this machine.",) * reads_files()
    if not rows.n_rows:
        raise EmptyTableError(f"{source.origin.title} is empty below its header. Give a table with at least one row.")
    rows.notes = (*notes, *_left_out(census.left_out), *rows.notes)
    if census.has_infinity or (not request.keep_strays and any(each.n_strays for each in rows.layout.readings)):
        rows.reduce(lambda block: 0)  # names the cell now, and not after a long fit
    return rows


def _read_here(source: Source, plan: Plan) -> tuple[Rows, Census]:
    request, counts = plan.request, list(source.counts or ())
    total = sum(counts) or None
    kept: list[tuple[pa.Table, Census]] | None = None if source.n_bytes > _KEPT_BYTES else []
    places: list[tuple[int, Integers]] = []

    def first_pass() -> Iterator[Census]:
        nonlocal kept
        size = done = 0
        counts.clear()
        for cells, census in ordered_map(partial(_load_and_survey, plan), source.loaders(), source.at_once):
            counts.append(len(cells))
            places.append(place_of(cells))
            size, done = size + cells.get_total_buffer_size() + 8 * len(cells) * len(plan.surveyed), done + len(cells)
            if kept is not None:
                kept = [*kept, (cells, census)] if size <= _KEPT_BYTES else None
            request.report("Reading", done, total)
            yield census

    if total and kept is None and not plan.surveyed:
        census = Census({})
    else:
        census = functools.reduce(operator.add, first_pass())
    layout, sides = plan.layout(census), read_weights_and_targets(request, sum(counts))
    layout = replace(layout, origin=_located(layout.origin, counts, places))
    if kept is None:
        return BatchRows(
            source.loaders, counts, layout, sides, request.report, keep=True, at_once=source.at_once
        ), census
    cells = pa.concat_tables(batch for batch, _ in kept).replace_schema_metadata()
    return rows_in_memory(cells, layout, sides, _parsed(cells, [each for _, each in kept], layout)), census


def _located(origin: Origin, counts: Sequence[int], places: Sequence[tuple[int, Integers]]) -> Origin:
    """`origin`, with the rows in each file and the line of each row, from what the batches told."""
    if not origin.parts:
        origin = replace(origin, parts=(FilePart(origin.title, sum(counts)),))
    if not places:
        return origin
    sizes = np.bincount([part for part, _ in places], counts, len(origin.parts))
    starts = np.cumsum([0, *counts])
    lines = np.concatenate([own + np.array([start, 0]) for (_, own), start in zip(places, starts, strict=False)])
    jumps = np.diff(lines[:, 1] - lines[:, 0], prepend=0) != 0
    jumps[:1] = True
    parts = tuple(FilePart(part.path, int(size)) for part, size in zip(origin.parts, sizes, strict=True))
    return replace(origin, parts=parts, lines=lines[jumps])


def _parsed(cells: pa.Table, batches: Sequence[Census], layout: Layout) -> pa.Table:
    """`cells`, with numbers in place of the text wherever the survey has already read them as they were settled."""
    columns = cells.columns
    for position, reading in enumerate(layout.readings):
        if isinstance(reading.spelling, NumberSpelling):
            found = [census.surveys[position].numbers for census in batches]
            chunks = [
                to_arrow(each[1], nan_is_null=False) for each in found if each and each[0] == reading.spelling.decimal
            ]
            if len(chunks) == len(batches) and reading.column and reading.column.kind == "number":
                columns[position] = pa.chunked_array(chunks)
    return pa.Table.from_arrays(columns, names=cells.column_names)


def _load_and_survey(plan: Plan, load: Loader) -> tuple[pa.Table, Census]:
    cells = load()
    return cells, plan.census_taker(cells)


def _left_out(counts: Counter[str]) -> Iterator[str]:
    if empty := counts["empty_rows"]:
        yield f"Skipped {empty:,} empty row{'s' * (empty > 1)}."
    if totals := counts["total_rows"]:
        yield f"Skipped {totals:,} row{'s' * (totals > 1)} of totals or averages. To keep all, give --skip-footer 0."
