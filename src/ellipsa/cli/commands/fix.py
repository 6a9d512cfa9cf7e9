"""ellipsa fix"""

import shlex
from collections import Counter
from collections.abc import Collection
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from ellipsa.analyses import repair
from ellipsa.analyses.decisions import Decisions, holds_findings, screened_table
from ellipsa.analyses.findings import prepare
from ellipsa.analyses.removals import Removals, with_records
from ellipsa.cli.cells import Head, for_new_cells
from ellipsa.cli.findings import FinderForPeople, for_people, open_judged
from ellipsa.cli.job import Job
from ellipsa.errors import EllipsaError, require_share
from ellipsa.report.screening import row_number
from ellipsa.report.summary import Cell, Listing, Section, Summary
from ellipsa.report.wording import contrasted, count, percent, sureness
from ellipsa.table_model.rules.file import with_accepted
from ellipsa.tables.arrow import to_arrow
from ellipsa.tables.rows import Rows


def run(
    job: Job,
    table: str,
    output: str | None,
    cells: str | None,
    findings: str | None,
    probability: float,
    against: str | None,
    rules: str | None,
    undo: bool,
) -> Summary:
    require_share("--probability", probability)
    if findings is None and undo:
        raise EllipsaError("--undo needs --findings, with the --cells file of the fix that is to be undone.")
    if findings is not None and against is not None:
        raise EllipsaError("The findings are made already, so --against has no use. Give it to ellipsa screen.")
    job.outputs.protect(rules if findings is None else None)
    job.begin([table, findings, against], [output, cells])
    rows, reference = open_judged(job, table, against)
    if findings is None and holds_findings(job.file(table)):
        raise EllipsaError(
            f"{table} holds findings, whose decisions would be ignored. To apply them, name the table that was "
            f"screened as well: ellipsa fix {screened_table(job.file(table).path) or 'TABLE'} "
            + shlex.join(["--findings", table, "-o", output or "FILE"])
        )
    job.outputs.expect(output, rows.n_rows)
    accepting = False
    if findings is None:
        rows, finder = prepare(rows, reference, rules, report=job.report)
        decisions, repair_block = None, repair.by_finder(FinderForPeople.of(finder), probability)
    else:
        decisions = Decisions.read(findings, rows, probability, undo)
        repair_block = repair.by_decisions(decisions)
        # The next run is given this file, whether or not anything was rejected.
        if rules is not None and output is not None and (decisions.right or not Path(rules).expanduser().exists()):
            accepting = True
            job.outputs.claim(rules, (".toml",))
            with job.outputs.file(rules) as file:
                file.write(with_accepted(rules, decisions.right, decisions.personal).encode())

    layout = rows.layout if decisions is None else decisions.widened(rows.layout)
    removals = Removals() if decisions is None else decisions.removals
    write_table, write_cells = job.outputs.table(output, layout), job.outputs.table(cells, for_new_cells(rows))
    changed, left = Head(job.options.n_listed), Head(job.options.n_listed)
    slips, n_rows_read = Counter[tuple[str | None, str | None]](), 0
    for block in job.stream(rows, repair_block, "Fixing"):
        fixed = block.cells if block.kept.all() else block.cells.filter(to_arrow(block.kept))
        fixed, positions = removals.put_back(fixed, n_rows_read + np.flatnonzero(block.kept))
        write_table(fixed, rows=positions)
        n_rows_read += len(block.cells)
        write_cells(with_records(applied := for_people(block.applied), block.removed))
        changed.add(applied)
        left.add(for_people(block.left))
        slips.update(zip(applied["column"].to_pylist(), applied["kind"].to_pylist(), strict=True))

    by_column = Counter[str]()
    for (column, _), n in slips.items():
        by_column.update({} if column is None else {column: n})
    n_changed, n_left = by_column.total(), left.n_rows
    n_removed, n_rejected = changed.n_rows - n_changed, len(decisions.rejected) if decisions else 0
    n_remembered = len(decisions.right) if decisions and accepting else 0
    none_left = "No likely error is left." if findings is None else f"No likely error in {findings} is left undecided."
    n_restored = len(removals.records)
    verb = "Changed" if output else "Would change"
    sentences = [
        f"{verb} {count(n_changed, 'cell')} in {count(len(by_column), 'column')}." if n_changed else "Changed no cell.",
        *[f"{'Removed' if output else 'Would remove'} {count(n_removed, 'duplicate row')}."] * bool(n_removed),
        *[f"{'Put' if output else 'Would put'} back {count(n_restored, 'removed row')}."] * bool(n_restored),
        *[f"Cannot put back {count(removals.n_lost, 'removed row')}, whose cells {findings} does not record."]
        * bool(removals.n_lost),
        *[f"Left {count(n_left, 'likely error')} for a person to decide." if n_left else none_left] * (not undo),
        *[f"Kept {count(n_rejected, 'rejected finding')} as written."] * bool(n_rejected),
        *[f"Added {count(n_remembered, 'value')} to those that {rules} accepts."] * bool(n_remembered),
    ]
    return Summary(
        title=f"What was put right in {PurePath(table).name}?",
        findings=sentences,
        key_figures=[
            (f"{rows.n_rows:,}", "rows"),
            (f"{n_changed:,}", "cells changed"),
            (f"{n_left:,}", "left to decide"),
        ],
        sections=[
            Section(
                "Changes, by column and kind",
                listing=_by_slip(slips),
                page_only=changed.n_rows <= job.options.n_printed,
            ),
            Section(
                "The first changes",
                "Row 1 is the first below the header.",
                listing=_listing(rows, changed, "was", "now", decisions.typed if decisions else ()),
            ),
            Section(
                "Left for a person",
                "These cells are probably wrong, and stay as they were written.",
                listing=_listing(rows, left, "is", "perhaps"),
            ),
        ],
        hint=_hint(output, bool(n_left) and findings is None, bool(n_rejected) and rules is None),
        method=(
            f"The changes are those that {findings} lists. Every other cell is as it was written."
            if findings
            else f"Each cell was judged by the rest of its row and by {against or 'the other rows'}. It was changed if "
            f"the chance that it is wrong and that the new value is right was at least {percent(probability)}. "
            "Every other cell is as it was written."
        ),
        facts={
            "n_rows": rows.n_rows,
            "probability": probability,
            "findings": findings,
            "n_changed": n_changed,
            "n_removed": n_removed,
            "n_restored": n_restored,
            "n_left": n_left,
            "n_rejected": n_rejected,
            "changed": dict(by_column.most_common()),
            "cells": changed.table.to_pylist(),
            "left": left.table.to_pylist(),
        },
    )


def _by_slip(slips: Counter[tuple[str | None, str | None]]) -> Listing:
    ranked = slips.most_common()
    lines = [(column or "", kind or "", Cell(f"{n:,}", n / ranked[0][1])) for (column, kind), n in ranked]
    return Listing(("column", "kind", "changes"), lines, (2,), len(lines))


def _listing(rows: Rows, findings: Head, before: str, after: str, typed: Collection[tuple[int, str]] = ()) -> Listing:
    lines: list[dict[str, Any]] = findings.table.to_pylist()
    listed = []
    for line in lines:
        row, column, value, suggestion = line["row"] - 1, line["column"], line["value"], line["suggestion"]
        old, new = contrasted(value or "", suggestion or "", 60)
        cells = (
            Cell(old if value else "", marked=bool(value)),
            Cell(new if suggestion else "", suggested=bool(suggestion)),
        )
        sure = "by hand" if (row, column) in typed else sureness(line["suggestion_probability"])
        listed.append((row_number(row, rows), column or "", *cells, sure, line["kind"] or ""))
    headings = "row", "column", before, after, "how sure", "kind"
    return Listing(headings, listed, (0, 4), findings.n_rows, [line["reason"] or "" for line in lines])


def _hint(output: str | None, to_review: bool, to_remember: bool) -> str | None:
    if output is None:
        return "Nothing was written. Add -o FILE to write the corrected table."
    if to_review:
        return f"To decide on the rest in a spreadsheet: ellipsa screen {output} -o review.xlsx"
    return "Add --rules FILE.toml, and the rejected findings will not come back." if to_remember else None
