"""ellipsa sample"""

from collections.abc import Sequence
from pathlib import PurePath

from ellipsa.cli.cells import Head, for_new_cells
from ellipsa.cli.job import Job, column_names
from ellipsa.errors import EllipsaError
from ellipsa.report import charts
from ellipsa.report.summary import Section, Summary
from ellipsa.report.wording import count, percent
from ellipsa.storage import is_model_file
from ellipsa.table_model.filling.nearness import Nearness
from ellipsa.table_model.filling.samples import made_up_names
from ellipsa.tables.schema import listing, position_of

# Three times the share of rows that are unusually near a real one by chance.
_TOO_NEAR = 0.15


def run(job: Job, source: str, n: int, given: Sequence[str], output: str | None) -> Summary:
    job.begin([source], [output])
    job.outputs.expect(output, n)
    rows = None if is_model_file(source) else job.open(source, keep_strays=True)
    model = job.load(source) if rows is None else job.fit(rows)
    cells = _given_cells(given, model.schema.names)
    model = model.given({model.schema.position(name): value for name, value in cells.items()})
    # A saved model has the ignored columns too, so they are dropped from what it draws.
    drawn = model.sample_columns
    names = column_names(job.options.ignore or [], drawn) if rows is None else []
    ignored = {drawn[position_of(name, drawn)] for name in names}
    kept = [name for name in drawn if name not in ignored]
    if not kept:
        raise EllipsaError("Every column is ignored. Leave at least one.")

    write, first = job.outputs.table(output, for_new_cells(rows)), Head(job.options.n_listed)
    for batch in model.sample_batches(n, job.options.seed):
        write(batch := batch.select(kept))
        first.add(batch)
        job.report("Drawing", first.n_rows, n)

    lacking = [each.name for each in (rows.layout.readings if rows else ()) if each.carried and each.name not in drawn]
    made_up = [name for name in made_up_names(model.filler) if name in kept]
    own = [model.schema.names[at] for at, each in model.filler.open_texts.items() if not each.shared.all()]
    own = [name for name in own if name in kept and name not in (*cells, *made_up)]
    near = model.nearness(rows) if rows is not None and n else None
    condition = f", given {', '.join(f'{name} = {value}' for name, value in cells.items())}" * bool(cells)
    return Summary(
        title=f"New rows like those of {PurePath(source).name}",
        findings=[
            f"Drew {count(n)}{condition}.",
            *[f"They lack the columns that are not modelled: {listing(lacking)}."] * bool(lacking),
            *[f"The values of {listing(made_up)} are made up, and none is in the table."] * bool(made_up),
            *[f"No text of {listing(own)} is drawn that only one row or one person has."] * bool(own),
            *([_how_near(near)] if near else []),
        ],
        key_figures=[(f"{n:,}", "rows drawn"), (f"{len(kept):,}", "columns")],
        sections=[
            Section("The first rows", listing=first.listing(digits=12)),
            charts.model_beside_table(model, rows, [name for name in kept if name not in made_up]),
        ],
        hint=None if output else "Add -o FILE to write them.",
        method=(
            "A model learns which values go together in the table, and these rows are drawn from it at random. They "
            "keep its relations and describe nobody, but they are no guarantee of privacy: their labels are real ones, "
            "and a rare row can be drawn again almost as it was."
        ),
        notes=model.fit_info.notes if model.fit_info else (),
        facts={
            "n_rows": n,
            "given": cells,
            "seed": job.options.seed,
            "made_up": made_up,
            "nearness": near and near._asdict(),
            "rows": first.table.to_pylist(),
        },
    )


def _how_near(near: Nearness) -> str:
    distances = (
        f"The nearest real row is {near.sampled:.2g} away from a drawn row, and {near.held_out:.2g} from a real one"
    )
    if near.too_near > _TOO_NEAR:
        return f"{distances}. {percent(near.too_near)} are unusually near one, so check them before you share them."
    return f"{distances}, so the sample copies the table no more than its own rows do."


def _given_cells(given: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """Either side may hold an equals sign too, so the longest name that fits decides."""
    cells: dict[str, str] = {}
    for text in given:
        if "=" not in text:
            raise EllipsaError(f"--given is {text!r}; write it as COLUMN=VALUE.")
        fitting = [name for name in names if text.startswith(f"{name}=")]
        written = max(fitting, key=len, default=text.partition("=")[0])
        name = names[position_of(written if fitting else written.strip(), names)]
        if name in cells:
            raise EllipsaError(f"--given names {name} twice. Give it one value.")
        cells[name] = text[len(written) + 1 :].strip()
    return cells
