"""ellipsa fit"""

import shlex
from pathlib import PurePath

from ellipsa import storage
from ellipsa.cli.job import Job
from ellipsa.report import charts
from ellipsa.report.summary import Summary
from ellipsa.report.wording import count


def run(job: Job, table: str, output: str) -> Summary:
    job.begin([table], model=output)
    rows = job.open(table)
    model = job.fit(rows)
    with job.outputs.file(output) as file:
        storage.write(model, file)

    info, n_columns = model.fit_info, len(model.schema.columns)
    assert info is not None
    return Summary(
        title=f"A model of {PurePath(table).name}",
        findings=[f"Fitted a model of {count(n_columns, 'column')} to {count(rows.n_rows)}."],
        key_figures=[(f"{rows.n_rows:,}", "rows"), (f"{n_columns:,}", "columns modelled")],
        sections=[charts.model_beside_table(model, rows, model.schema.names)],
        hint=f"Use it as in: ellipsa screen NEW.csv --against {shlex.quote(output)}",
        method=(
            "The model has learnt which values go together in the table. It can judge new rows, fill their gaps and "
            "draw rows like them, without the table."
        ),
        notes=info.notes,
        facts={
            "n_rows": rows.n_rows,
            "model": output,
            "columns": model.schema.names,
            "n_fitted_rows": info.n_rows,
            "loglik": info.loglik,
        },
    )
