"""Findings in loads: the rates of those that contradict a key, a formula or an ordering, and those in the history."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from ellipsa.progress import silent
from ellipsa.table_model.cells.finder import Finder
from ellipsa.table_model.cells.model import CellModel
from ellipsa.table_model.cells.predictors.regression import Regression
from ellipsa.table_model.cells.sample import take_sample
from ellipsa.table_model.loads.extent import Extent
from ellipsa.table_model.loads.measures import Estimate, Key, as_share
from ellipsa.table_model.loads.profile import Profile
from ellipsa.table_model.loads.sample import Load
from ellipsa.table_model.rules.cells import Cells, among
from ellipsa.table_model.rules.ruleset import cells_of
from ellipsa.tables.arrow import arrow_table, plain, to_arrow, to_numpy
from ellipsa.tables.columns.reading import Reading
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import Column, Schema

# Enough to tell a tenth of the rows from a hundredth.
_EXAMINED_ROWS = 500
# Well under a half, since cells that contradict each other share the blame, by error rates as low as the history's.
_SUSPECT = 0.1
_EVIDENCE = ("key", "formula", "order")
_MISSPELT = ("misspelling", "case or spacing", "cut short", "malformed", "placeholder", "another column's value")


def error_rates(
    model: CellModel | None, profiles: Sequence[Profile], loads: Sequence[Load]
) -> list[dict[Key, Estimate]]:
    """For each load, by column. Columns that move on are hidden, since the model has not seen where they are now."""
    shown = [each for each in profiles if each.role == "steady" and all(each.name in load.sums for load in loads)]
    names = {each.name for each in shown}
    columns = [each for each in model.columns if each.name in names] if model else []
    watched = [each.name for each in columns if any(not isinstance(step, Regression) for step in each.predictors)]
    if model is None or not watched:
        return [{} for _ in loads]
    heads = [_head(load, shown) for load in loads]
    numbers = Schema(tuple(Column(each.name) for each in shown if each.kind != "text"), named=True)
    rows = open_rows(pa.concat_tables(heads), like=numbers, mixed=True, keep_strays=True)
    found = rows.joined(partial(_findings, Finder(model, rows.layout)))
    labels = {each.name for each in shown if each.kind == "text"}
    lines = found.select(["column", "evidence", "given"]).to_pylist()
    counted = (to_numpy(found["probability"]) >= _SUSPECT) & np.array(
        [_lasting(labels, **line) for line in lines], bool
    )
    owners = np.repeat(np.arange(len(loads)), list(map(len, heads)))[to_numpy(found["row"])]
    counts = {
        name: np.bincount(owners, counted & among(plain(found["column"]), [name]), len(loads)) for name in watched
    }
    return [
        {Key("findings", name): as_share(counts[name][at] / len(head), len(head)) for name in watched}
        for at, head in enumerate(heads)
    ]


def without_errors(
    extents: dict[str, Extent], model: CellModel, past: Rows, readings: dict[str, Reading]
) -> dict[str, Extent]:
    """The extents that rules should keep to, going by the findings in the rows that the model was fitted to."""
    block = take_sample(past, silent).block
    findings = Finder(model, past.layout, fitted=np.arange(len(block.values))).of_block(block).findings
    cells = Cells(cells_of(block, past.layout), readings)
    likely = findings.filter(to_arrow(to_numpy(findings["probability"]) >= 0.5))
    rows, columns = to_numpy(likely["row"]), plain(likely["column"])
    # A right label may stand in the wrong row, which says nothing against the label.
    misspelt = among(plain(likely["kind"]), _MISSPELT)

    def cleaned(name: str, extent: Extent) -> Extent:
        own = among(columns, [name])
        masks = (np.bincount(rows[lines], minlength=len(cells)) > 0 for lines in (own, own & misspelt))
        return extent.without_errors(name, cells, *masks) if own.any() else extent

    return {name: cleaned(name, extent) for name, extent in extents.items()}


def _lasting(labels: set[str], column: str, evidence: str, given: list[str] | None) -> bool:
    """Whether a finding rests on what holds from load to load, unlike the price of a product or a usual value."""
    return evidence in _EVIDENCE and (evidence != "key" or labels >= {column, *(given or ())})


def _findings(finder: Finder, block: Block) -> pa.Table:
    return finder.of_block(block).findings


def _head(load: Load, profiles: Sequence[Profile]) -> pa.Table:
    cells = load.cells
    columns = {
        each.name: cells.text(each.name).cast(pa.large_string()) if each.kind == "text" else cells.numbers(each.name)
        for each in profiles
    }
    return arrow_table(columns).slice(0, _EXAMINED_ROWS)
