"""ellipsa whiten"""

from collections.abc import Sequence
from functools import partial
from pathlib import PurePath
from typing import Any

from ellipsa import kernels
from ellipsa.cli.cells import Head, for_new_cells
from ellipsa.cli.job import Job
from ellipsa.errors import require_choice
from ellipsa.fit.covariance.whitenings import METHODS, whitening
from ellipsa.models.whitening import Whitening
from ellipsa.report import charts
from ellipsa.report.summary import Section, Summary
from ellipsa.report.wording import count
from ellipsa.tables.arrow import arrow_table
from ellipsa.tables.formats.writing import with_columns
from ellipsa.tables.rows import Block


def run(job: Job, table: str, method: str, estimator: str, components: int | None, output: str | None) -> Summary:
    require_choice("--method", method, METHODS)
    job.begin([table], [output])
    rows = job.open(table, keep_strays=True)
    job.outputs.expect(output, rows.n_rows)
    numbers = job.numbers_of(rows, "Carried through unchanged")
    fitted = whitening(numbers, method, estimator, components, rng=job.options.rng, progress=job.report)

    carried = [at for at, reading in enumerate(rows.layout.readings) if reading.name not in numbers.schema.names]
    write, first = job.outputs.table(output, for_new_cells(rows, carried)), Head(job.options.n_listed)
    whiten_block, n_missing = partial(_whiten_block, fitted, carried, output is not None), 0
    for white, cells, n_gaps in job.stream(numbers, whiten_block, "Whitening"):
        write(cells)
        first.add(white)
        n_missing += n_gaps

    notes = [*rows.layout.stray_notes, *(fitted.fit_info.notes if fitted.fit_info else ())]
    if n_missing:
        notes.append(f"Whitened {count(n_missing, 'missing cell')} as the value expected from the rest of the row.")
    n_before, n_after = len(fitted.schema.columns), len(fitted.names)
    return Summary(
        title=f"{PurePath(table).name}, whitened",
        findings=[
            f"Whitened {count(n_before, 'column')} of {count(rows.n_rows)} by {fitted.method}"
            f"{f', keeping {n_after:,}' * (n_after < n_before)}.",
        ],
        key_figures=[(f"{rows.n_rows:,}", "rows"), (f"{n_before:,}", "columns in"), (f"{n_after:,}", "columns out")],
        sections=[
            charts.whitened(fitted, numbers),
            Section("The first rows", listing=first.listing(digits=4)),
        ],
        hint=None if output else "Add -o FILE to write the whitened table.",
        method=(
            "Whitening shifts, turns and stretches the number columns until each has mean 0 and variance 1, and none "
            "is correlated with another. Plain distance between whitened rows then allows for units and correlations."
        ),
        notes=notes,
        facts={
            "n_rows": rows.n_rows,
            "method": fitted.method,
            "columns": fitted.schema.names,
            "names": fitted.names,
            "mean": fitted.mu,
            "matrix": fitted.matrix,
        },
    )


def _whiten_block(fitted: Whitening, carried: Sequence[int], with_cells: bool, block: Block) -> tuple[Any, Any, int]:
    assert block.cells is not None
    white = arrow_table(dict(zip(fitted.names, kernels.to_host(fitted.transform_block(block)).T, strict=True)))
    n_missing = 0 if block.complete else int(kernels.namespace(block.values).isnan(block.values).sum())
    return white, with_columns(block.cells().select(carried), white) if with_cells else None, n_missing
