"""ellipsa check"""

from pathlib import PurePath

from ellipsa import storage
from ellipsa.analyses.checking import Check, Past, check_load, open_load, problem_table
from ellipsa.cli.job import Job, column_names
from ellipsa.errors import EllipsaError, require_share
from ellipsa.report.junit import junit_xml
from ellipsa.report.loads import against_history
from ellipsa.report.summary import Listing, Section, Summary
from ellipsa.report.wording import chance, count
from ellipsa.table_model.rules.file import read_rules


def run(
    job: Job,
    table: str,
    against: str,
    rules: str | None,
    batch: str | None,
    alpha: float,
    junit: str | None,
    update: bool,
    accept: bool,
    output: str | None,
) -> Summary:
    require_share("--alpha", alpha)
    saved, adding = storage.is_model_file(against), update or accept
    if adding and not saved:
        raise EllipsaError(f"--update and --accept add the load to a saved model, and {against} is a table.")
    if saved and batch is not None:
        raise EllipsaError(f"{against} has settled its loads already. Give --batch to ellipsa fit.")
    job.outputs.protect(rules)
    # A model that is to be updated is an output, and not an input to protect.
    job.begin([table, None if adding else against], [output], model=against if adding else None)
    job.outputs.claim(junit, (".xml",))
    held = None if rules is None else read_rules(rules)
    past = Past.of(job.load(against)) if saved else Past.fit(job.read(against, keep_strays=True), batch, job.report)
    history = past.history
    ignore = column_names(job.options.ignore or [], list(history.columns)) * saved
    result = check_load(open_load(job.file(table), job.report), past, held, alpha, ignore, job.report)

    added = accept or (update and result.passed)
    if added:
        with job.outputs.file(against) as file:
            storage.write(result.updated_model(), file)
    elif adding:
        job.outputs.paths.remove(against)
    problems = problem_table(result.found)
    job.outputs.table(output)(problems)
    if junit is not None:
        with job.outputs.file(junit) as file:
            file.write(junit_xml(table, list(history.columns), [] if accept else result.found))

    n_loads = len((result.evidence.history if result.evidence else history).names)
    others = count(n_loads, "past load") if n_loads > 1 else "the reference"
    verdict = "passed" if result.passed else f"failed, with {count(len(result.found), 'problem')}"
    return Summary(
        title=f"Is {PurePath(table).name} a normal load?",
        findings=[
            f"{table} {verdict}: {count(result.n_rows)} against {others}, p-value {_p_value(result.p_value)}.",
            *["It has been added to the model."] * added,
        ],
        key_figures=[
            ("passed" if result.passed else "failed", "check"),
            (f"{len(result.found):,}", "problem" if len(result.found) == 1 else "problems"),
            (f"{result.n_rows:,}", "rows"),
            (f"{n_loads:,}", "past loads"),
        ],
        sections=[*_problems(result), *against_history(result)],
        hint="If the load is right after all, run this again with --accept to add it to the model."
        if saved and not (result.passed or accept)
        else None,
        method=(
            "The load's size, and each column's gaps, labels, typical value and relation to the others, are compared "
            "with how they have varied between past loads, allowing for trend and weekday. The p-value is the chance "
            "that a normal load would be as far out of line in any of them."
        ),
        notes=result.notes or history.notes * (not saved),
        failed=not (result.passed or accept),
        facts={
            "passed": result.passed,
            "p_value": result.p_value,
            "alpha": alpha,
            "n_rows": result.n_rows,
            "n_loads": n_loads,
            "added": added,
            "problems": problems.to_pylist(),
        },
    )


def _p_value(p_value: float) -> str:
    return chance(p_value) if p_value else "0"


def _problems(result: Check) -> list[Section]:
    rows = [(each.kind, each.detail) for each in result.found]
    return [Section("Problems", listing=Listing(("", ""), rows, total=len(rows)))] if rows else []
