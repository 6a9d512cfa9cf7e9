"""ellipsa impute"""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa

from ellipsa.cli.cells import Head, value_counts
from ellipsa.cli.job import Job, column_names
from ellipsa.distributions.parameters import generator
from ellipsa.errors import require_share
from ellipsa.report import charts
from ellipsa.report.summary import Listing, Section, Summary, tally
from ellipsa.report.wording import count, percent, value_text
from ellipsa.table_model.filling.imputer import BlockImputer
from ellipsa.table_model.fitting import own_filler
from ellipsa.tables.arrow import to_arrow, to_numpy
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.rows import Block
from ellipsa.tables.schema import Schema
from ellipsa.tables.states import gaps_of


def run(
    job: Job,
    table: str,
    model: str | None,
    level: float,
    cells: str | None,
    columns: Sequence[str] | None,
    fill_all: bool,
    output: str | None,
) -> Summary:
    require_share("--level", level)
    job.begin([table, model], [output, cells])
    saved = None if model is None else job.load(model)
    rows = job.open(table, like=saved and saved.schema, keep_strays=saved is None)
    job.outputs.expect(output, rows.n_rows)
    names = [rows.schema.position(name) for name in column_names(columns, rows.schema.names)] if columns else None
    filler = saved.filler if saved else own_filler(rows, generator(job.options.rng), job.report)
    imputer, layout = BlockImputer.of(filler, rows, level, names, fill_all), rows.layout

    write_table, write_cells = job.outputs.table(output, layout), job.outputs.table(cells, layout)
    first, by_column, n_left = Head(job.options.n_listed), Counter[str](), np.zeros(len(rows.schema.columns), int)
    for filled, lines, left in job.stream(rows, partial(_impute_block, imputer, layout, output is not None), "Filling"):
        write_table(filled)
        write_cells(lines)
        first.add(lines)
        by_column += value_counts(lines["column"])
        n_left += left

    left_by_column = Counter({name: int(n) for name, n in zip(rows.schema.names, n_left, strict=True) if n})
    reasons = imputer.reasons()
    why = [(name, f"{n:,}", reasons.get(name, "nothing is known of it")) for name, n in left_by_column.most_common()]
    lines, n_filled = first.table.to_pylist(), first.n_rows
    share = percent(n_filled / (rows.n_rows * len(rows.schema.columns)))
    finding = f"Filled {count(n_filled, 'missing cell')} ({share}) in {count(len(by_column), 'column')}."
    listed = [_line(line, rows.schema) for line in lines]
    return Summary(
        title=f"What belongs in the gaps of {PurePath(table).name}?",
        findings=[
            finding if n_filled else "There is no missing cell to fill.",
            *[f"Left {count(n_left.sum(), 'cell')} empty in {count(len(why), 'column')}."] * bool(why),
        ],
        key_figures=[(f"{rows.n_rows:,}", "rows"), (f"{n_filled:,}", "cells filled"), (share, "of all cells")],
        sections=[
            Section("Cells filled, by column", listing=tally(("column", "cells"), by_column)),
            *[Section("Cells left empty", listing=Listing(("column", "cells", "why"), why, (1,), len(why)))]
            * bool(why),
            *_pictured(lines, rows.schema, level),
            Section(
                "The first cells filled",
                f"Row 1 is the first below the header. A range holds the true value {percent(level)} of the time.",
                listing=Listing(("row", "column", "filled with", "how sure"), listed, (0,), n_filled),
            ),
        ],
        hint="Add -o FILE to write the filled table." if n_filled and not output else None,
        method=(
            f"A model learns which values go together in {model or 'the table'}. Each gap gets the value expected from "
            "the rest of its row, or the likeliest category. Cells that were not missing stay as they are."
        ),
        notes=(*rows.notes, *layout.stray_notes),
        facts={
            "n_rows": rows.n_rows,
            "level": level,
            "model": model,
            "n_filled": n_filled,
            "filled": dict(by_column.most_common()),
            "left_empty": dict(left_by_column.most_common()),
            "cells": lines,
        },
    )


def _impute_block(imputer: BlockImputer, layout: Layout, with_table: bool, block: Block) -> tuple[Any, pa.Table, Any]:
    """The filled cells, their lines, and how many gaps are left in each column."""
    values, lines = imputer.impute_block(block)
    lines = lines.set_column(0, "row", to_arrow(to_numpy(lines["row"]) + 1))
    left = (gaps_of(block) & np.isnan(values) & imputer.wanted).sum(axis=0)
    return layout.fill(block, values) if with_table else None, lines, left


def _pictured(lines: list[dict[str, Any]], schema: Schema, level: float) -> list[Section]:
    """The number or date column with the most of these lines, if there is one."""
    ranged = [line for line in lines if line["lower"] is not None]
    if not ranged:
        return []
    name = Counter(line["column"] for line in ranged).most_common(1)[0][0]
    estimates = [(line["value"], line["lower"], line["upper"]) for line in ranged if line["column"] == name]
    column = schema.columns[schema.position(name)]
    return [charts.intervals(f"Values filled in {name}", column, partial(np.array, estimates), level)]


def _line(line: dict[str, Any], schema: Schema) -> tuple[str, ...]:
    column = schema.columns[schema.position(line["column"])]
    if column.kind == "category":
        return str(line["row"]), column.name, line["label"], f"{percent(line['probability'])} likely"
    value, lower, upper = (
        value_text(column, line[key], line["upper"] - line["lower"]) for key in ("value", "lower", "upper")
    )
    return str(line["row"]), column.name, value, f"{lower} to {upper}"
