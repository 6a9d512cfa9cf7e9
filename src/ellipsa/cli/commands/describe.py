"""ellipsa describe"""

from pathlib import PurePath
from typing import Any

from ellipsa.analyses.description import describe
from ellipsa.cli.cells import for_new_cells
from ellipsa.cli.job import Job
from ellipsa.errors import EllipsaError
from ellipsa.report import charts
from ellipsa.report.summary import Cell, Listing, Section, Summary
from ellipsa.report.wording import count, number, percent
from ellipsa.storage import is_model_file
from ellipsa.tables.coding import describe_value
from ellipsa.tables.schema import Column


def run(job: Job, source: str, output: str | None) -> Summary:
    job.begin([source], [output])
    rows = None if is_model_file(source) else job.open(source, keep_strays=True)
    if rows is None and job.options.ignore:
        raise EllipsaError(f"{source} has settled its columns already. Give --ignore to ellipsa fit.")
    subject = job.load(source) if rows is None else rows
    found = describe(subject, rng=job.options.rng, progress=job.report)
    job.outputs.table(output, for_new_cells(rows))(found.columns)

    columns, dependences, clusters = (each.to_pylist() for each in (found.columns, found.dependences, found.clusters))
    shape = f"{count(found.n_rows)} and {count(len(columns), 'column')}"
    grouping = f"in {len(clusters)} clusters" if len(clusters) > 1 else "with no separate clusters"
    return Summary(
        title=f"What is in {PurePath(source).name}?",
        findings=[f"{'A model of ' * (rows is None)}{shape}, {grouping}."],
        key_figures=[
            (f"{found.n_rows:,.0f}", "rows"),
            (f"{len(columns):,}", "columns"),
            (f"{len(clusters)}" if len(clusters) > 1 else "no", "separate clusters"),
        ],
        sections=[
            _columns(columns, with_range=rows is not None),
            _dependences(dependences),
            _clusters(clusters),
            charts.distributions(
                "Each column", "The share of rows at each value.", {source: subject}, subject.schema.names
            ),
        ],
        method="Each column is summarised by itself. A model of the whole table then shows which go together.",
        notes=found.notes,
        facts={"n_rows": round(found.n_rows), "columns": columns, "dependences": dependences, "clusters": clusters},
    )


def _columns(columns: list[dict[str, Any]], with_range: bool) -> Section:
    ends = ("min", "max") if with_range else ()
    headings = ("column", "type", "missing", "mean", "sd", *ends, "typical", "entropy")
    rows = [
        (
            line["column"],
            line["type"],
            "" if line["missing"] is None else percent(line["missing"]),
            number(line["mean"]) if line["type"] == "number" else "",
            number(line["sd"]),
            *(_end(line["type"], line[end]) for end in ends),
            line["typical"] or "",
            number(line["entropy"], 3),
        )
        for line in columns
    ]
    return Section(
        "Columns",
        "Entropy, in nats, is how hard a column is to guess. For numbers it depends on their unit. Dates are in days, "
        "and times of day in seconds.",
        listing=Listing(headings, rows, tuple(range(2, len(headings)))),
    )


def _end(kind: str, value: float | None) -> str:
    if value is None or kind not in ("date", "time"):
        return number(value, 6)
    return describe_value(Column("", "date") if kind == "date" else Column("", time_of_day=True), value)


def _dependences(dependences: list[dict[str, Any]]) -> Section:
    rows = [
        (
            line["a"],
            line["b"],
            Cell(f"{line['strength']:.2f}", line["strength"]),
            "" if line["correlation"] is None else f"{line['correlation']:+.2f}",
        )
        for line in dependences
    ]
    return Section(
        "Strongest dependences",
        "Strength runs from 0, where one column says nothing about the other, to 1. Curves and categories count too.",
        listing=Listing(("column", "and column", "strength", "rank correlation"), rows, (2, 3), len(rows)),
    )


def _clusters(clusters: list[dict[str, Any]]) -> Section:
    rows = [
        (str(line["cluster"]), Cell(percent(line["share"]), line["share"]), line["description"]) for line in clusters
    ]
    listing = Listing(("cluster", "rows", "what sets it apart"), rows, (0, 1))
    return Section("Clusters", "Groups of rows that resemble each other.", listing=listing if len(rows) > 1 else None)
