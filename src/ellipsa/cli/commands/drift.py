"""ellipsa drift"""

from collections.abc import Iterator
from typing import Any

from ellipsa.analyses.drifting import Drift, drift, open_pair, size_in_words
from ellipsa.cli.cells import for_new_cells
from ellipsa.cli.job import Job
from ellipsa.errors import require_share
from ellipsa.report import charts
from ellipsa.report.summary import Cell, Listing, Section, Summary
from ellipsa.report.wording import chance, count, number
from ellipsa.storage import is_model_file
from ellipsa.tables.rows import Rows
from ellipsa.tables.schema import listing

_MOST_NAMED = 6


def run(job: Job, before: str, after: str, alpha: float, check: bool, output: str | None) -> Summary:
    require_share("--alpha", alpha)
    job.begin([before, after], [output])
    earlier, later = _open(job, before, after)
    result = drift(earlier, later, rng=job.options.rng, progress=job.report)
    job.outputs.table(output, for_new_cells(later))(result.columns)

    columns = result.columns.to_pylist()
    moved, reshaped = result.p_value <= alpha, bool(result.added or result.removed or result.retyped)
    changed = [line["column"] for line in columns if moved and line["p_value"] <= alpha]
    dates = [column.name for column in later.schema.columns if column.kind == "date" and column.name in changed]
    evidence = f"p-value {chance(result.p_value)} at alpha {alpha:g}"
    if moved:
        finding = f"Drift found ({evidence}), " + (
            f"in {listing(changed, _MOST_NAMED)}." if changed else "spread thinly."
        )
    elif reshaped:
        finding = f"Drift found: the columns differ. Those in common show no change ({evidence})."
    else:
        finding = f"No drift found: chance explains the differences ({evidence})."
    return Summary(
        title=f"Has {after} changed from {before}?",
        findings=[
            finding,
            *_layout_changes(result),
            f"The {'change' if moved else 'difference'} is {size_in_words(result.size)}: as large as a shift of "
            f"{result.size:.2f} standard deviations in one column (KL divergence {number(result.kl, 2)} nats).",
        ],
        key_figures=[
            ("found" if moved or reshaped else "none", "drift"),
            (f"{result.size:.2f}", f"size ({size_in_words(result.size)})"),
            (f"{len(changed):,} of {len(columns):,}", "columns changed"),
            (f"{result.n_before:,}", "rows before"),
            (f"{later.n_rows:,}", "rows after"),
        ],
        sections=[
            _columns(columns, changed),
            charts.distributions(
                "Before and after",
                "The share of rows at each value, from the most changed column.",
                {"before": earlier, "after": later},
                [line["column"] for line in columns if line["column"] in {*earlier.schema.names, *later.schema.names}],
            ),
        ],
        hint=_hint(moved, dates),
        method=(
            "The tables are compared column by column, and in how the columns go together. The p-value is the chance "
            "of so large a difference if their rows were shuffled between them. The size is the shift, in standard "
            "deviations, that would make as much difference to a normal column, whatever kind of change it was."
        ),
        notes=result.notes,
        failed=check and (moved or reshaped),
        facts={
            "alpha": alpha,
            "drifted": moved or reshaped,
            **{name: getattr(result, name) for name in ("kl", "size", "p_value", "n_before", "n_after")},
            "columns": columns,
            **{name: getattr(result, name) for name in ("added", "removed", "retyped", "new_levels")},
        },
    )


def _open(job: Job, before: str, after: str) -> tuple[Rows, Rows]:
    saved = is_model_file(before)
    tables = job.load(before) if saved else job.file(before), after if is_model_file(after) else job.file(after)
    choices = job.choices(job.file(after if saved else before))
    pair = open_pair(*tables, **choices, report=job.report)
    sides = zip((before, after), pair, strict=True)
    if verdicts := [name for path, rows in sides for name in job.earlier_verdicts(path, rows, choices["categorical"])]:
        pair = open_pair(*tables, [*choices["ignore"], *verdicts], choices["categorical"], job.report)
    return pair[0] if saved else job.noted(before, pair[0]), job.noted(after, pair[1])


def _hint(moved: bool, dates: list[str]) -> str | None:
    leave_out = f"Dates tend to move on. To compare the rest, leave out {listing(dates)} with --ignore. " * bool(dates)
    to_check = "Real loads always differ a little. To pass or fail one in a pipeline, use ellipsa check."
    return leave_out + to_check if moved else None


def _layout_changes(result: Drift) -> Iterator[str]:
    for names, change in ((result.added, "Added"), (result.removed, "Removed"), (result.retyped, "Of another type")):
        if names:
            yield f"{change}: {listing(names)}."
    for name, levels in list(result.new_levels.items())[:_MOST_NAMED]:
        yield f"{name} has {count(len(levels), 'new label')}: {listing(list(map(str, levels)), _MOST_NAMED)}."


def _columns(columns: list[dict[str, Any]], changed: list[str]) -> Section:
    largest = max((line["size"] for line in columns), default=0)
    rows = [
        (
            Cell(line["column"], marked=line["column"] in changed),
            Cell(f"{line['size']:.2f}", line["size"] / largest if changed and largest > 0 else None),
            size_in_words(line["size"]) if line["column"] in changed else "",
            chance(line["p_value"]),
            line["detail"] or "",
        )
        for line in columns
    ]
    return Section(
        "Columns, from the most changed",
        "Each p-value allows for the number of columns compared.",
        listing=Listing(("column", "size", "", "p-value", "what changed"), rows, (1, 3), len(rows)),
    )
