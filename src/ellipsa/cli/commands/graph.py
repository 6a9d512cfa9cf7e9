"""ellipsa graph"""

from pathlib import PurePath

import numpy as np

from ellipsa.analyses.dependence import graph
from ellipsa.cli.cells import for_new_cells
from ellipsa.cli.job import Job
from ellipsa.errors import require_share
from ellipsa.report import charts
from ellipsa.report.summary import Cell, Listing, Section, Summary
from ellipsa.report.wording import chance, count, percent
from ellipsa.tables.arrow import to_arrow, to_numpy

_ROWS_PER_COLUMN = 3
_FEW_ROWS = "With so few rows for each column only the strongest links show, so a missing link says little."


def run(job: Job, table: str, fdr: float, level: float, output: str | None) -> Summary:
    require_share("--fdr", fdr)
    require_share("--level", level)
    job.begin([table], [output])
    rows = job.open(table, keep_strays=True)
    numbers = job.numbers_of(rows, "Left out")
    pairs = graph(numbers, fdr, level=level, progress=job.report)
    job.outputs.table(output, for_new_cells(rows))(pairs)

    edges = pairs.filter(pairs["edge"]).drop_columns("edge")
    order = np.argsort(-np.abs(to_numpy(edges["partial_correlation"])), kind="stable")
    strongest = edges.take(to_arrow(order[: job.options.n_listed])).to_pylist()
    listed = [
        (
            edge["a"],
            edge["b"],
            Cell(f"{edge['partial_correlation']:+.2f}", abs(edge["partial_correlation"])),
            f"{edge['lower']:+.2f} to {edge['upper']:+.2f}",
            chance(edge["p_value"]),
        )
        for edge in strongest
    ]
    headings = ("column", "and column", "partial correlation", f"{percent(level)} interval", "p-value")
    n_columns = len(numbers.schema.columns)
    return Summary(
        title=f"Which columns of {PurePath(table).name} depend on each other directly?",
        findings=[
            f"{len(edges):,} of {count(len(pairs), 'pair')} of columns linked, given all the other number columns.",
            *[f"On average, at most {percent(fdr)} of such links are false."] * bool(len(edges)),
        ],
        key_figures=[(f"{n_columns:,}", "number columns"), (f"{len(pairs):,}", "pairs"), (f"{len(edges):,}", "links")],
        sections=[
            charts.dependence(pairs),
            Section(
                "Strongest links",
                "A partial correlation runs from -1 to 1. It says how two columns move together once the others are "
                "held still.",
                listing=Listing(headings, listed, (2, 3, 4), len(edges)),
            ),
        ],
        method=(
            "Two columns can move together only because both follow a third. A link here is a straight-line dependence "
            "that remains after allowing for every other number column. It does not say which is the cause."
        ),
        notes=[*rows.layout.stray_notes, *[_FEW_ROWS] * (rows.n_rows < _ROWS_PER_COLUMN * n_columns)],
        facts={
            "n_rows": rows.n_rows,
            "fdr": fdr,
            "level": level,
            "n_pairs": len(pairs),
            "n_edges": len(edges),
            "edges": strongest,
        },
    )
