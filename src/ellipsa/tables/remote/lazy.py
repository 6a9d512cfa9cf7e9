"""Opens Dask arrays and frames, and files that a cluster reads, as rows."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import dask
import dask.array as da
import numpy as np
import pyarrow as pa

from ellipsa.errors import EllipsaError
from ellipsa.tables.batches import BatchRows
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.columns.planning import Plan
from ellipsa.tables.columns.survey import Census
from ellipsa.tables.formats.source import Loader
from ellipsa.tables.frames import array_cells, frame_cells, pandas_names
from ellipsa.tables.libraries import Library
from ellipsa.tables.memory import ArrayRows, LocalRows
from ellipsa.tables.remote.partitions import PartitionRows
from ellipsa.tables.remote.tasks import for_each, gather, merge_in_tree
from ellipsa.tables.request import Origin, Request, is_key
from ellipsa.tables.rows import Rows
from ellipsa.tables.schema import Column, Schema
from ellipsa.tables.weights_and_targets import as_array, read_weights_and_targets


def open_collection(table: Any, request: Request) -> Rows:
    if hasattr(type(table), "chunks"):
        return _open_array(table, request)
    return _open_frame(table.to_frame() if table.ndim == 1 else table, request)


def _open_frame(frame: Any, request: Request) -> PartitionRows:
    # Dask optimises each collection by itself, which would shuffle a frame and its target apart, each in another order.
    if not any(map(_is_lazy_frame, (request.weights, request.target))):
        frame = frame.optimize()
    parts = frame.to_delayed(optimize_graph=False)
    counts, schemas = zip(*gather(for_each(_measure, zip(parts))), strict=True)
    fields = _common_fields(schemas)
    plan = Plan(fields, Origin(named=pandas_names(frame) is not None), request)
    layout = plan.layout(_census(parts, fields, plan))
    return _rows(
        parts, counts, _PartOpener(layout, fields), request, "frame", frame.divisions if frame.known_divisions else None
    )


def open_parts(loaders: Sequence[Loader], plan: Plan) -> tuple[Rows, Census]:
    """A file whose parts the workers read."""
    parts, taker = for_each(operator.call, zip(loaders)), plan.census_taker
    surveys = for_each(lambda cells: ([len(cells)], taker(cells)), zip(parts))
    counts, census = merge_in_tree(surveys, lambda first, second: tuple(map(operator.add, first, second)))
    return _rows(parts, counts, _PartOpener(plan.layout(census), plan.fields), plan.request, None), census


def _open_array(array: Any, request: Request) -> PartitionRows:
    if array.ndim not in (1, 2):
        raise EllipsaError(f"The table has shape {array.shape}. Give a 2-D array with a row per observation.")
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    array = array.rechunk({1: -1}) if array.ndim == 2 else array
    parts, width = _chunks(array), array.shape[1] if array.ndim == 2 else 1
    if request.takes_as_it_is(array.dtype, width):
        opener = _PartOpener(Layout.of_numbers(request.like or Schema.of_numbers(width)), None)
    else:
        fields = _common_fields([gather(for_each(_measure, [parts[:1]]))[0][1]])
        plan = Plan(fields, Origin(named=False), request)
        opener = _PartOpener(plan.layout(_census(parts, fields, plan)), fields)
    return _rows(parts, array.chunks[0], opener, request, "array")


@dataclass(frozen=True)
class _PartOpener:
    """Opens one partition as the whole table was settled. Without `fields` it is an array of numbers."""

    layout: Layout
    fields: pa.Schema | None
    target: Column | None = None
    keep_unlabelled: bool = False

    def __call__(self, part: Any, weights: Any, target: Any, first_row: int) -> LocalRows:
        request = Request(weights=weights, target=target, target_kind=self.target or "number")
        request.keep_unlabelled = self.keep_unlabelled
        sides = read_weights_and_targets(request, len(part), first_row)
        rows: LocalRows
        if self.fields is None:
            values = np.ma.filled(part.astype(float), np.nan) if np.ma.isMaskedArray(part) else part
            values = values[:, None] if values.ndim == 1 else values
            rows = ArrayRows.beside(values, self.layout.schema, sides)
        else:
            rows = BatchRows.of_table(_cells(part, self.fields), self.layout, sides)
        rows.first_row = first_row
        if not isinstance(part, pa.Table):
            rows.library = Library("pyarrow" if isinstance(part, np.ndarray) else "pandas", part)
        return rows


def _rows(
    parts: Sequence[Any],
    counts: Sequence[int],
    opener: _PartOpener,
    request: Request,
    form: Literal["array", "frame"] | None,
    divisions: Any = None,
) -> PartitionRows:
    weights, targets = _split(request.weights, "weights", counts), _split(request.target, "The target", counts)
    if targets[0] is not None:
        column = _target_column(request, targets, counts)
        opener = replace(opener, target=column, keep_unlabelled=request.keep_unlabelled)
    rows = PartitionRows(opener, list(zip(parts, weights, targets, strict=True)), counts, form, divisions)
    layout = rows.layout = opener.layout
    rows.schema, rows.notes, rows.target = layout.schema, layout.notes, opener.target or layout.target
    rows.weighted = layout.weighted or weights[0] is not None
    rows.library = Library("pandas" if form == "frame" else "pyarrow")
    return rows


def _chunks(array: Any) -> list[Any]:
    # An optimised graph lets go of persisted chunks, which the cluster then forgets along with the caller's array.
    return list(array.to_delayed(optimize_graph=False).ravel())


def _is_lazy_frame(values: Any) -> bool:
    return hasattr(values, "to_dask_array")


def _split(values: Any, name: str, counts: Sequence[int]) -> list[Any]:
    """Weights or targets, cut as the table is. Lazy ones stay lazy."""
    if values is None or is_key(values):
        return [None] * len(counts)
    if _is_lazy_frame(values):
        parts = for_each(as_array, zip(values.to_delayed(optimize_graph=False)))
        shapes = gather(for_each(np.shape, zip(parts)))
        if [shape[0] for shape in shapes] == list(counts):
            return parts
        pieces = [da.from_delayed(part, shape, meta=np.empty(0)) for part, shape in zip(parts, shapes, strict=True)]
        values = da.concatenate(pieces)
    lazy = dask.is_dask_collection(values)
    values = values.copy().compute_chunk_sizes() if lazy and np.isnan(values.shape).any() else values
    values = values if lazy else as_array(values)
    if values.shape not in ((sum(counts),), (sum(counts), 1)):
        raise EllipsaError(
            f"{name} has shape {values.shape}, but the table has {sum(counts)} rows. Give one value per row."
        )
    values = values.ravel()
    if lazy:
        return _chunks(values.rechunk((tuple(counts),)))
    return np.split(values, np.cumsum(counts)[:-1])


def _target_column(request: Request, targets: list[Any], counts: Sequence[int]) -> Column:
    kind = request.target_kind
    if isinstance(kind, Column):
        return kind
    name = request.target.name if hasattr(request.target, "to_frame") else None
    name = name if isinstance(name, str) and name else "y"
    if kind == "number":
        return Column(name)

    def of_part(target: Any, first_row: int) -> Column | None:
        return read_weights_and_targets(
            Request(target=target, target_kind=kind, keep_unlabelled=kind == "auto"), len(target), first_row
        ).target

    columns = gather(for_each(of_part, zip(targets, np.cumsum([0, *counts]).tolist(), strict=False)))
    levels = sorted({level for column in columns for level in column.levels})
    return Column(name, "category", tuple(levels)) if levels else Column(name)


def _cells(part: Any, fields: pa.Schema | None = None) -> pa.Table:
    if isinstance(part, np.ndarray):
        part = array_cells(part[:, None] if part.ndim == 1 else part)
    cells = part if isinstance(part, pa.Table) else frame_cells(part)[0]
    return cells if fields is None or cells.schema.types == fields.types else cells.cast(fields, safe=False)


def _measure(part: Any) -> tuple[int, pa.Schema]:
    return len(part), _cells(part).schema


def _common_fields(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """A column of Python objects may have another type in each partition. Where they clash it is read as text."""
    fields = []
    for column in zip(*schemas, strict=True):
        try:
            fields += pa.unify_schemas([pa.schema([field]) for field in column], promote_options="permissive")
        except pa.ArrowException:
            fields.append(column[0].with_type(pa.large_string()))
    return pa.schema(fields)


def _census(parts: Sequence[Any], fields: pa.Schema, plan: Plan) -> Census:
    if not plan.surveyed:
        return Census({})
    taker = plan.census_taker
    return merge_in_tree(for_each(lambda part: taker(_cells(part, fields)), zip(parts)), operator.add)
