"""ellipsa screen"""

from collections.abc import Sequence
from functools import partial
from pathlib import PurePath
from typing import Any

from ellipsa.analyses.screening import prepare
from ellipsa.cli.cells import MOST_COLUMNS, label_position
from ellipsa.cli.findings import Findings, Group
from ellipsa.cli.job import Job
from ellipsa.errors import require_share
from ellipsa.report import charts
from ellipsa.report.summary import Cell, Listing, Section, Summary, tally
from ellipsa.report.wording import chance, count, percent, shown
from ellipsa.storage import is_model_file
from ellipsa.table_model.rows.screener import Screener
from ellipsa.tables.columns.reading import Reading
from ellipsa.tables.formats.writing import with_columns
from ellipsa.tables.rows import Block

_MOST_GROUPS = 10
_FEW_ROWS = 5


def run(
    job: Job, table: str, against: str | None, alpha: float, check: bool, label: str | None, output: str | None
) -> Summary:
    require_share("--alpha", alpha)
    job.begin([table, against], [output])
    if against is None:
        reference, rows = None, job.open(table, keep_strays=True)
    else:
        job.file(table)  # refuses swapped arguments before the fit
        reference = job.load(against) if is_model_file(against) else job.fit(job.read(against, keep_strays=True))
        rows = job.open(table, like=reference.schema, categorical=(), keep_strays=True)
    rows, screener = prepare(rows, alpha, reference, rng=job.options.rng, report=job.report)
    readings, model = rows.layout.readings, screener.model
    label_at = label_position(readings, label, set(model.schema.source_names) - set(model.schema.names))

    write, found = job.outputs.table(output, rows.layout), None
    screen_block = partial(_screen_block, screener, job.options.n_listed, output is not None)
    for own, cells in job.stream(rows, screen_block, "Screening"):
        write(cells)
        found = own if found is None else found + own
    assert found is not None

    n_rows, n_flagged = rows.n_rows, found.n_flagged
    p_value = found.p_values.table_p_value(alpha, n_flagged, model.n_reference_rows)
    passed, expected = p_value > alpha, alpha * n_rows
    verdict, by_chance = "passes" if passed else "fails", f"{expected:,.0f}" if expected >= 10 else f"{expected:.2g}"
    groups = sorted(found.groups.items(), key=lambda each: -each[1].n_rows)
    return Summary(
        title=f"Which rows of {PurePath(table).name} do not belong?",
        findings=[
            f"{n_flagged:,} of {count(n_rows)} flagged ({percent(n_flagged / n_rows)}); "
            f"chance would flag about {by_chance} at alpha {alpha:g}.",
            f"The table as a whole {verdict} (p-value {chance(p_value)}): "
            f"its worst rows are {'within' if passed else 'beyond'} chance.",
            *[f"The rows were judged against {against}."] * (against is not None),
            *_moved_on(found, n_rows),
        ],
        key_figures=[
            (f"{n_rows:,}", "rows checked"),
            (f"{n_flagged:,}", "rows flagged"),
            (by_chance, "expected by chance"),
            (verdict, "the table as a whole"),
        ],
        sections=[
            _groups([group for _, group in groups]),
            _worst(found, readings, label_at),
            _as_written(found, readings, label_at),
            _blamed(found, job.options.n_printed),
            charts.p_values(found.p_values, alpha),
        ],
        hint="Add -o FILE to write every row with its reason." if n_flagged and not output else None,
        method=(
            f"A model learns which values go together in {against or 'the table itself'}. A row's p-value is the share "
            f"of ordinary rows that would look at least as strange, and a row is flagged when that is {alpha:g} or "
            "less. A flag is a reason to look at the row. It does not prove an error."
        ),
        notes=screener.notes,
        failed=check and not passed,
        facts={
            "n_rows": n_rows,
            "alpha": alpha,
            "against": against,
            "n_flagged": n_flagged,
            "n_expected": expected,
            "p_value": p_value,
            "passed": passed,
            "label_column": None if label_at is None else readings[label_at].name,
            "worst": [_as_fact(line, label_at) for line in found.worst],
            "groups": [
                {"group": key, "n_rows": group.n_rows, "first_rows": group.first_rows, "column": _culprit(group)}
                for key, group in groups
            ],
            "blamed": dict(found.blamed.most_common()),
        },
    )


def _screen_block(screener: Screener, n_kept: int, with_cells: bool, block: Block) -> tuple[Findings, Any]:
    assert block.cells is not None
    result = screener.screen_block(block)
    cells = with_columns(block.cells(), result.drop_columns("group"), "screen_") if with_cells else None
    return Findings.of(block, result, n_kept), cells


def _as_fact(line: dict[str, Any], label_at: int | None) -> dict[str, Any]:
    label = None if label_at is None else line["cells"][label_at]
    return {"row": line["row"], "label": label, **{key: line[key] for key in line if key not in ("cells", "values")}}


def _moved_on(found: Findings, n_rows: int) -> list[str]:
    """New rows lie beyond a reference's dates and counters, which then hide whatever else is wrong."""
    return [
        f"Most rows are flagged for {name}. If it always moves on, as a date or a counter does, leave it out with "
        "--ignore."
        for name, n_blamed in found.blamed.most_common(1)
        if n_blamed > max(n_rows / 2, _FEW_ROWS)
    ]


def _groups(groups: Sequence[Group]) -> Section:
    lines = [
        f"{count(group.n_rows)}, standing out most in {_culprit(group)}: "
        f"rows {_runs(group.first_rows)}{' and more' * (group.n_rows > len(group.first_rows))}"
        for group in groups[:_MOST_GROUPS]
    ]
    if len(groups) > _MOST_GROUPS:
        lines.append(f"and {count(len(groups) - _MOST_GROUPS, 'smaller group')}")
    explanation = "The rows of a group resemble each other, and may share one cause, such as another unit or source."
    return Section("Groups far from the rest", explanation, lines)


def _culprit(group: Group) -> str:
    return group.blamed.most_common(1)[0][0]


def _runs(rows: Sequence[int]) -> str:
    """Such as "1 to 10, 14"."""
    firsts, lasts = [row for row in rows if row - 1 not in rows], [row for row in rows if row + 1 not in rows]
    return ", ".join(
        f"{first} to {last}" if last > first else str(first) for first, last in zip(firsts, lasts, strict=True)
    )


def _worst(found: Findings, readings: Sequence[Reading], label_at: int | None) -> Section:
    labels = [] if label_at is None else [label_at]
    rows = [
        (str(line["row"]), *(shown(line["cells"][at], 40) for at in labels), chance(line["p_value"]), line["reason"])
        for line in found.worst
    ]
    headings = ("row", *(readings[at].name for at in labels), "p-value", "what is wrong")
    return Section(
        "Strangest rows",
        'Row 1 is the first below the header. "Likely" is the range that holds 95% of the values in rows like this '
        'one, and "given" names the columns on which that rests.',
        listing=Listing(headings, rows, (0, len(labels) + 1), found.n_flagged),
    )


def _as_written(found: Findings, readings: Sequence[Reading], label_at: int | None) -> Section:
    """Of a wide table, the columns blamed most often."""
    blamed = {line["column"] for line in found.worst}
    modelled = [at for at, reading in enumerate(readings) if reading.column or at == label_at]
    kept = sorted(sorted(modelled, key=lambda at: (at != label_at, readings[at].name not in blamed))[:MOST_COLUMNS])
    rows: list[Sequence[str | Cell]] = [
        (
            str(line["row"]),
            *(Cell(shown(line["cells"][at], 30), marked=readings[at].name == line["column"]) for at in kept),
        )
        for line in found.worst
    ]
    numeric = [place for place, at in enumerate(kept, 1) if readings[at].role == "number"]
    listing = Listing(["row", *(readings[at].name for at in kept)], rows, (0, *numeric), found.n_flagged)
    return Section("The same rows, as written", "The cell most to blame is marked.", listing=listing, page_only=True)


def _blamed(found: Findings, n_printed: int) -> Section:
    """The terminal has no need of it while it lists every flagged row."""
    return Section(
        "Columns most to blame",
        "A column that is blamed again and again may have a fault of its own.",
        listing=tally(("column", "flagged rows"), found.blamed),
        page_only=found.n_flagged <= n_printed,
    )
