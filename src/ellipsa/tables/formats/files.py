"""Opens a path as rows. The first pass settles every column on the whole file, and keeps the file if it is small."""

import functools
import operator
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from ellipsa.errors import EllipsaError
from ellipsa.kernels.threads import ordered_map
from ellipsa.tables.arrow import to_arrow
from ellipsa.tables.batches import BatchRows, rows_in_memory
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.columns.numbers import NumberSpelling
from ellipsa.tables.columns.planning import Plan
from ellipsa.tables.columns.survey import Census
from ellipsa.tables.file import File, PathLike, table_files
from ellipsa.tables.formats.source import Loader, Source
from ellipsa.tables.remote.cluster import reads_files
from ellipsa.tables.request import Request
from ellipsa.tables.rows import Rows
from ellipsa.tables.sides import read_sides

_KEPT_BYTES = 96 * 2**20


def open_file(path: PathLike, request: Request) -> Rows:
    source = open_source(path if isinstance(path, File) else File(path))
    plan = Plan(source.fields, source.origin, request)
    notes = source.notes
    if reads_files() and source.parts is not None:
        from ellipsa.tables.remote.lazy import open_parts

        rows, census = open_parts(source.parts(), plan)
    else:
        rows, census = _read_here(source, plan)
        notes += ("This file cannot be split, so it was read on this machine.",) * reads_files()
    if not rows.n_rows:
        raise EllipsaError(f"{source.origin.title} is empty below its header. Give a table with at least one row.")
    rows.notes = (*notes, *_left_out(census.left_out), *rows.notes)
    if census.has_infinity or (not request.keep_strays and any(each.n_strays for each in rows.layout.readings)):
        rows.reduce(lambda block: 0)  # names the cell now, and not after a long fit
    return rows


def open_source(file: File) -> Source:
    """The format goes by the file's first bytes, since names are often wrong."""
    parts = table_files(file)
    if os.path.isdir(file) and not parts:
        raise EllipsaError(f"{file.path} is a folder with no Parquet files in it. Name a file.")
    if not parts and not os.path.isfile(file):
        if os.path.exists(file):
            raise EllipsaError(f"{file.path} is a pipe or a device, which cannot be read twice. Save it as a file.")
        raise EllipsaError(f"There is no file {file.path}. Check the name and the folder.")
    try:
        with open(parts[0] if parts else file, "rb") as raw:
            signature = raw.read(4)
    except OSError as error:
        raise EllipsaError(f"Could not read {file.path}: {error.strerror}.") from None
    if signature == b"PAR1" and (parts or not file.path.lower().endswith((".csv", ".tsv"))):
        from ellipsa.tables.formats.parquet import open_parquet

        return open_parquet(file, parts or [file.path])
    if parts or file.path.lower().endswith(".parquet"):
        raise EllipsaError(
            f"{parts[0] if parts else file.path} is not a Parquet file. "
            + ("Only Parquet files can be read together; name one file." if parts else "Copy or write it again.")
        )
    if signature in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        from ellipsa.tables.formats.workbook import open_workbook

        return open_workbook(file)
    from ellipsa.tables.formats.delimited import open_delimited

    return open_delimited(file, gzipped=signature.startswith(b"\x1f\x8b"))


def _read_here(source: Source, plan: Plan) -> tuple[Rows, Census]:
    request, counts = plan.request, list(source.counts or ())
    total = sum(counts) or None
    kept: list[tuple[pa.Table, Census]] | None = None if _is_large(plan, total) else []

    def first_pass() -> Iterator[Census]:
        nonlocal kept
        size = done = 0
        counts.clear()
        for cells, census in ordered_map(partial(_load_and_survey, plan), source.loaders(), source.at_once):
            counts.append(len(cells))
            size, done = size + cells.get_total_buffer_size() + 8 * len(cells) * len(plan.surveyed), done + len(cells)
            if kept is not None:
                kept = [*kept, (cells, census)] if size <= _KEPT_BYTES else None
            request.report("Reading", done, total)
            yield census

    if total and kept is None and not plan.surveyed:
        census = Census({})
    else:
        census = functools.reduce(operator.add, first_pass())
    layout, sides = plan.layout(census), read_sides(request, sum(counts))
    if kept is None:
        return BatchRows(
            source.loaders, counts, layout, sides, request.report, keep=True, at_once=source.at_once
        ), census
    cells = pa.concat_tables(batch for batch, _ in kept).replace_schema_metadata()
    return rows_in_memory(cells, layout, sides, _parsed(cells, [each for _, each in kept], layout)), census


def _is_large(plan: Plan, n_rows: int | None) -> bool:
    """Whether it is clear beforehand that the table will not be kept."""
    return (8 * n_rows * len(plan.fields) if n_rows else os.path.getsize(plan.origin.title)) > _KEPT_BYTES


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
    if counts["total_rows"]:
        yield "Skipped the last row, which holds totals."
