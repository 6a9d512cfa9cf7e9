"""ellipsa screen"""

import shlex
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any, NamedTuple

import pyarrow as pa

from ellipsa.analyses.audit import Audited, Verdict, audit_block
from ellipsa.analyses.decisions import SHEET, SUMMARY
from ellipsa.analyses.entries import DECISIONS
from ellipsa.analyses.flags import Flags
from ellipsa.analyses.patterns import Errors, Pattern
from ellipsa.analyses.screening import prepare
from ellipsa.cli import review
from ellipsa.cli.cells import Head, for_new_cells
from ellipsa.cli.findings import FinderForPeople, open_judged, ranking
from ellipsa.cli.job import Job
from ellipsa.cli.labels import label_position, naming_columns
from ellipsa.errors import require_share
from ellipsa.report.screening import Teller, excess_of_flags
from ellipsa.report.summary import Summary
from ellipsa.report.wording import percent
from ellipsa.table_model.rows.screener import Screener
from ellipsa.table_model.rules.file import read_rules
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.formats.writers import Mark
from ellipsa.tables.formats.writing import EXTENSIONS, with_columns
from ellipsa.tables.rows import Block, Rows

_FEW_ROWS = 5
_SHEET_LINES = 2**20 - 1


def run(
    job: Job,
    table: str,
    against: str | None,
    cells: str | None,
    rules: str | None,
    alpha: float,
    check: bool,
    label: str | None,
    output: str | None,
) -> Summary:
    require_share("--alpha", alpha)
    job.outputs.protect(rules)
    job.begin([table, against], [output, cells])
    held_to = None if rules is None else read_rules(rules)
    rows, reference = open_judged(job, table, against)
    job.outputs.expect(output, rows.n_rows)
    rows, screener = prepare(rows, alpha, reference, rng=job.options.rng, report=job.report, rules=held_to)
    screener = replace(screener, finder=FinderForPeople.of(screener.finder))
    readings, schema = rows.layout.readings, screener.model.schema
    naming = naming_columns(rows)
    label_at = label_position(rows, label, naming, set(schema.source_names) - set(schema.names))
    label = None if label_at is None else readings[label_at].name

    with ranking() as ranked:
        write, summaries = job.outputs.table(output, rows.layout), None
        screen_block = partial(_screen_block, screener, rows.layout, job.options.n_listed, output)
        for found, written, marks in job.stream(rows, screen_block, "Screening"):
            write(written, marks)
            ranked.add(found.findings)
            own = found.errors, found.flags
            summaries = own if summaries is None else (summaries[0] + own[0], summaries[1] + own[1])
        assert summaries is not None
        errors, flags = summaries
        first = _write_findings(job, rows, ranked, cells, output).to_pylist()

    verdict, n_rows = Verdict.of(rows, screener, errors, flags), rows.n_rows
    title = f"What is wrong in {PurePath(table).name}?"
    sentences = [
        *verdict.sentences,
        *[f"The table was judged against {against}."] * (against is not None),
        *_moved_on(flags, n_rows),
    ]
    if _is_workbook(output):
        command = _fix_command(table, "--findings", output)
        job.outputs.sheet(output, SUMMARY, review.summary_sheet(title, sentences, errors, command))
    teller = Teller(rows, label, naming, job.options.n_printed, job.options.n_listed)
    return Summary(
        title=title,
        findings=sentences,
        key_figures=[
            (f"{n_rows:,}", "rows checked"),
            (f"{errors.n_likely:,}", "likely errors"),
            (f"{errors.n_fixable:,}", "with a sure correction"),
            ("passes" if verdict.passed else "fails", "the table as a whole"),
        ],
        sections=[
            *teller.sections(errors, flags, first, with_page=job.options.report is not None),
            *excess_of_flags(flags, alpha) * verdict.too_many_flags,
        ],
        hint=_hint(table, output, errors, flags),
        method=(
            f"A model learns from {against or 'the table itself'} what each cell should be, given the rest of its row. "
            "It weighs the chance of a slip, such as a wrong digit, against the chance of a rare but true value. "
            f"A row is flagged as unusual when at most {percent(alpha)} of ordinary rows would look as strange. "
            "Only the source of the data can prove an error."
        ),
        notes=screener.notes,
        failed=check and not verdict.passed,
        facts={
            "n_rows": n_rows,
            "alpha": alpha,
            "against": against,
            "n_findings": errors.n_findings,
            "n_likely_errors": errors.n_likely,
            "n_fixable": errors.n_fixable,
            "patterns": list(map(_pattern_fact, errors.patterns)),
            "findings": first,
            "n_flagged": flags.n_flagged,
            "n_expected": alpha * n_rows,
            "p_value": verdict.p_value,
            "passed": verdict.passed,
            "label_column": label,
            "worst": [_row_fact(line, label_at) for line in flags.worst],
            "groups": [
                {
                    "group": number,
                    "n_rows": group.n_rows,
                    "first_rows": [row + 1 for row in group.first_rows],
                    "column": group.column,
                }
                for number, group in flags.largest_groups
            ],
            "blamed": dict(flags.blamed.most_common()),
        },
    )


class _Screened(NamedTuple):
    found: Audited
    written: pa.Table | None
    marks: list[Mark]


def _screen_block(screener: Screener, layout: Layout, n_kept: int, output: str | None, block: Block) -> _Screened:
    assert block.cells is not None
    found = audit_block(screener, layout.schema, n_kept, block)
    if output is None:
        return _Screened(found, None, [])
    result = found.rows.drop_columns("group")
    has_dates = any(column.kind == "date" for column in layout.schema.columns)
    if has_dates and not output.lower().endswith((".xlsx", ".parquet", ".jsonl")):
        result = review.with_dates_as_text(result, layout)
    written = with_columns(block.cells(), result, "screen_")
    if not _is_workbook(output):
        return _Screened(found, written, [])
    dates = review.date_marks(result, layout.schema, written.column_names[-result.num_columns :])
    return _Screened(found, written, review.suspect_marks(found.findings, block.start) + dates)


def _write_findings(
    job: Job, rows: Rows, ranked: Iterable[pa.Table], cells: str | None, output: str | None
) -> pa.Table:
    """To the `--cells` file and to a workbook's sheet. Returns the first of them."""
    write, first = job.outputs.table(cells, for_new_cells(rows)), Head(job.options.n_listed)
    for findings in ranked:
        write(findings)
        if _is_workbook(output) and first.n_rows < _SHEET_LINES:
            sheet = review.findings_sheet(findings.slice(0, _SHEET_LINES - first.n_rows), rows.layout)
            job.outputs.sheet(output, SHEET, sheet, choices={"decision": list(DECISIONS)})
        first.add(findings)
    if _is_workbook(output) and first.n_rows > _SHEET_LINES:
        job.notes.append(f"The sheet {SHEET} holds the likeliest {_SHEET_LINES:,}. --cells FILE.csv takes them all.")
    return first.table


def _is_workbook(output: str | None) -> bool:
    return output is not None and output.lower().endswith(".xlsx")


def _fix_command(table: str, *options: Any) -> str:
    name = PurePath(table)
    fixed = f"{name.stem}-fixed{name.suffix}" if name.suffix in EXTENSIONS and "*" not in name.stem else "fixed.csv"
    return shlex.join(["ellipsa", "fix", table, *options, "-o", fixed])


def _hint(table: str, output: str | None, errors: Errors, flags: Flags) -> str | None:
    if _is_workbook(output):
        return f"Decide on the sheet {SHEET}, and then run: {_fix_command(table, '--findings', output)}"
    if errors.n_likely:
        fixing = f" To make the sure corrections, run: {_fix_command(table)}" * bool(errors.n_fixable)
        return f"Add -o review.xlsx to decide on each in a spreadsheet.{fixing}"
    return "Add -o FILE to write every row with its reason." if flags.n_flagged and not output else None


def _pattern_fact(pattern: Pattern) -> dict[str, Any]:
    facts = {name: getattr(pattern, name) for name in ("column", "kind", "n_cells", "n_fixable", "description")}
    return {**facts, "rows": [line["row"] + 1 for line in pattern.examples]}


def _row_fact(line: dict[str, Any], label_at: int | None) -> dict[str, Any]:
    label = None if label_at is None else line["cells"][label_at]
    own = {key: value for key, value in line.items() if key not in ("row", "cells", "values")}
    return {"row": line["row"] + 1, "label": label, **own}


def _moved_on(flags: Flags, n_rows: int) -> list[str]:
    """New rows lie beyond a reference's dates and counters, which then hide whatever else is wrong."""
    return [
        f"Most rows are flagged for {name}. If it always moves on, as a date or a counter does, leave it out with "
        "--ignore."
        for name, n_blamed in flags.blamed.most_common(1)
        if n_blamed > max(n_rows / 2, _FEW_ROWS)
    ]
