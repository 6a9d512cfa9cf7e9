"""ellipsa fit"""

import shlex
from pathlib import PurePath

from ellipsa import storage
from ellipsa.cli.job import Job
from ellipsa.report import charts
from ellipsa.report.summary import Summary
from ellipsa.report.wording import count
from ellipsa.table_model import fitting
from ellipsa.table_model.filling.privacy import contents
from ellipsa.tables.schema import listing


def run(job: Job, table: str, output: str, batch: str | None = None) -> Summary:
    job.begin([table], model=output)
    rows = job.open(table, keep_strays=True)
    model = fitting.table(rows, batch=batch, rng=job.options.rng, progress=job.report)
    with job.outputs.file(output) as file:
        storage.write(model, file)

    info, history, n_columns = model.fit_info, model.history, len(model.schema.columns)
    assert info is not None and history is not None
    moving = [each.name for each in history.profiles if each.role in ("clock", "moving")]
    findings = [f"Fitted a model of {count(n_columns, 'column')} to {count(rows.n_rows)}.", history.notes[0]]
    findings += [f"Expected to move on from load to load: {listing(moving)}."] * bool(moving)
    findings += contents(model.regularities)
    verb = "screen" if history.is_short else "check"
    return Summary(
        title=f"A model of {PurePath(table).name}",
        findings=findings,
        key_figures=[
            (f"{rows.n_rows:,}", "rows"),
            (f"{n_columns:,}", "columns modelled"),
            *[(f"{len(history.names):,}", "past loads")] * (len(history.names) > 1),
        ],
        sections=[
            charts.model_beside_table(model, rows, [each.name for each in model.schema.columns if not each.personal])
        ],
        hint=f"Use it as in: ellipsa {verb} NEW.csv --against {shlex.quote(output)}",
        method=(
            "The model has learnt which values go together in the table, and how its loads vary. It can check a new "
            "load, judge new rows, fill their gaps and draw rows like them, without the table."
        ),
        notes=[*info.notes, *history.notes[1:]],
        facts={
            "n_rows": rows.n_rows,
            "model": output,
            "columns": model.schema.names,
            "n_fitted_rows": info.n_rows,
            "loglik": info.loglik,
            "n_loads": len(history.names),
            "moving_columns": moving,
        },
    )
