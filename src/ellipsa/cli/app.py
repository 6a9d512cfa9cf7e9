"""The commands' names, arguments and help. The work of each is in the module of its name under `commands`."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ellipsa.cli.options import Options, option

if TYPE_CHECKING:
    from ellipsa.cli.job import Job
    from ellipsa.report.summary import Summary

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,  # Rich's help would take longer to import than all the rest
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _argument(name: str, help: str) -> Any:
    return typer.Argument(metavar=name, help=help)


def _output(help: str) -> Any:
    return option("-o", "--output", takes="FILE", help=f"{help} CSV, TSV, either gzipped, Parquet, JSON Lines or xlsx.")


Table = Annotated[
    str,
    _argument(
        "TABLE",
        "A CSV, xlsx, Parquet or JSON Lines file, a folder or glob of them, - for standard input, or a database.",
    ),
]
TableOrModel = Annotated[str, _argument("TABLE|MODEL", "A table, or a model that ellipsa fit saved.")]
Level = Annotated[float, option(takes="SHARE", help="The probability that each interval holds.")]
Against = Annotated[
    str | None, option(takes="TABLE|MODEL", help="Judge the table by a reference, and not by its own rows.")
]
Batch = Annotated[str | None, option(takes="COLUMN", help="Each day or value of this column is one past load.")]


def command(function: Callable[..., "Summary"]) -> None:
    """Register a function of a `Job` and its own arguments, and give it the shared options."""
    own = list(inspect.signature(function).parameters.values())[1:]
    shared = list(inspect.signature(Options).parameters.values())

    def call(**arguments: Any) -> int:
        from ellipsa.cli.job import run_job

        options = Options(**{each.name: arguments.pop(each.name) for each in shared})
        return run_job(function.__name__, options, functools.partial(function, **arguments))

    vars(call)["__signature__"] = inspect.Signature([*own, *shared])
    call.__annotations__ = {each.name: each.annotation for each in (*own, *shared)}
    app.command(function.__name__, help=function.__doc__)(call)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"ellipsa {version('ellipsa')}")
        raise typer.Exit


@app.callback(epilog="Exit status: 0 done, 1 a failed check, 2 bad input.")
def _ellipsa(
    version: Annotated[bool, option("--version", help="Show the version and exit.", callback=_show_version)] = False,
) -> None:
    """Ask questions of a table, with a probability model of it. Start with: ellipsa screen table.csv"""


@command
def screen(
    job: "Job",
    table: Table,
    against: Against = None,
    cells: Annotated[
        str | None, option(takes="FILE", help="Write a line per suspect cell, the likeliest first.")
    ] = None,
    rules: Annotated[str | None, option(takes="FILE.toml", help="Apply these rules and accepted values.")] = None,
    alpha: Annotated[float, option(takes="SHARE", help="The share of ordinary rows that may be flagged.")] = 0.01,
    check: Annotated[
        bool, option("--check", help="Exit with status 1 on likely errors, or on far too many flagged rows.")
    ] = False,
    label: Annotated[str | None, option(takes="COLUMN", help="Name each row in the summary by this column.")] = None,
    output: Annotated[
        str | None, _output("Write every row, with its p-value and reason. An xlsx file is made for review.")
    ] = None,
) -> "Summary":
    """Find the wrong cells and what they should be, and the unusual rows."""
    from ellipsa.cli.commands.screen import run

    return run(job, table, against, cells, rules, alpha, check, label, output)


@command
def fix(
    job: "Job",
    table: Table,
    output: Annotated[str | None, _output("Write the corrected table.")] = None,
    cells: Annotated[str | None, option(takes="FILE", help="Write a line per change, with the old value.")] = None,
    findings: Annotated[
        str | None, option(takes="FILE", help="Apply the workbook or --cells file from screen, after your review.")
    ] = None,
    probability: Annotated[float, option(takes="SHARE", help="How sure a correction must be.")] = 0.9,
    against: Against = None,
    rules: Annotated[
        str | None, option(takes="FILE.toml", help="Apply these rules. With --findings, add the rejected values to it.")
    ] = None,
    undo: Annotated[bool, option("--undo", help="Take back the changes that the --findings file lists.")] = False,
) -> "Summary":
    """Correct the cells whose right value is known, and leave the rest."""
    from ellipsa.cli.commands.fix import run

    return run(job, table, output, cells, findings, probability, against, rules, undo)


@command
def check(
    job: "Job",
    table: Table,
    against: Annotated[str, option(takes="MODEL|HISTORY", help="A model that ellipsa fit saved, or the past loads.")],
    rules: Annotated[str | None, option(takes="FILE.toml", help="Also hold the load to these rules.")] = None,
    batch: Batch = None,
    alpha: Annotated[float, option(takes="SHARE", help="The share of normal loads that may fail.")] = 0.01,
    junit: Annotated[
        str | None, option(takes="FILE.xml", help="Write the result as JUnit XML, for a CI server.")
    ] = None,
    update: Annotated[bool, option("--update", help="If the load passes, add it to the saved model.")] = False,
    accept: Annotated[bool, option("--accept", help="Add the load to the saved model even if it fails.")] = False,
    output: Annotated[str | None, _output("Write a line per problem.")] = None,
) -> "Summary":
    """Pass or fail a new load, by how past loads have varied."""
    from ellipsa.cli.commands.check import run

    return run(job, table, against, rules, batch, alpha, junit, update, accept, output)


@command
def rules(
    job: "Job",
    source: TableOrModel,
    output: Annotated[str, option("-o", "--output", takes="FILE.toml", help="Where to write the rules.")],
) -> "Summary":
    """Write the rules that a table keeps, for you to read and edit."""
    from ellipsa.cli.commands.rules import run

    return run(job, source, output)


@command
def impute(
    job: "Job",
    table: Table,
    model: Annotated[str | None, option("--model", takes="MODEL", help="Fill from this saved model.")] = None,
    level: Level = 0.95,
    cells: Annotated[
        str | None, option(takes="FILE", help="Write a line per filled cell, with its interval or probability.")
    ] = None,
    columns: Annotated[list[str] | None, option(takes="NAMES", help="Fill only these columns.")] = None,
    fill_all: Annotated[bool, option("--fill-all", help="Fill even the cells that do not apply.")] = False,
    output: Annotated[str | None, _output("Write the filled table.")] = None,
) -> "Summary":
    """Fill the missing cells, and say how sure each is."""
    from ellipsa.cli.commands.impute import run

    return run(job, table, model, level, cells, columns, fill_all, output)


@command
def predict(
    job: "Job",
    train: Annotated[str, _argument("TRAIN", "The table to learn from.")],
    new: Annotated[str, _argument("NEW", "The rows to predict for.")],
    target: Annotated[str, option(takes="COLUMN", help="The column to predict.")],
    level: Level = 0.95,
    output: Annotated[str | None, _output("Write the new rows, with their predictions.")] = None,
) -> "Summary":
    """Predict one column, with intervals or class probabilities."""
    from ellipsa.cli.commands.predict import run

    return run(job, train, new, target, level, output)


@command
def sample(
    job: "Job",
    source: TableOrModel,
    n: Annotated[int, option("-n", "--rows", takes="ROWS", min=0, help="How many rows to draw.")],
    given: Annotated[
        list[str] | None, option(takes="COLUMN=VALUE", help="Draw only rows with this cell. Repeat for more.")
    ] = None,
    output: Annotated[str | None, _output("Write the rows.")] = None,
) -> "Summary":
    """Draw new rows that look like the table's."""
    from ellipsa.cli.commands.sample import run

    return run(job, source, n, given or [], output)


@command
def drift(
    job: "Job",
    before: Annotated[str, _argument("BEFORE", "The earlier table.")],
    after: Annotated[str, _argument("AFTER", "The later table.")],
    alpha: Annotated[float, option(takes="SHARE", help="The chance of reporting drift where there is none.")] = 0.01,
    check: Annotated[bool, option("--check", help="Exit with status 1 if drift is found.")] = False,
    output: Annotated[str | None, _output("Write a line per column.")] = None,
) -> "Summary":
    """Test whether a table has changed, and in which columns."""
    from ellipsa.cli.commands.drift import run

    return run(job, before, after, alpha, check, output)


@command
def graph(
    job: "Job",
    table: Table,
    fdr: Annotated[float, option(takes="SHARE", help="The expected share of false links among those found.")] = 0.05,
    level: Level = 0.95,
    output: Annotated[str | None, _output("Write a line per pair of columns.")] = None,
) -> "Summary":
    """Find the columns that depend on each other directly."""
    from ellipsa.cli.commands.graph import run

    return run(job, table, fdr, level, output)


@command
def whiten(
    job: "Job",
    table: Table,
    method: Annotated[str, option(takes="NAME", help="zca, pca, cholesky, zca-cor or pca-cor.")] = "zca",
    estimator: Annotated[str, option(takes="NAME", help="auto, mle, unbiased, shrunk, mcd or glasso.")] = "auto",
    components: Annotated[int | None, option(takes="N", min=1, help="Keep this many principal components.")] = None,
    output: Annotated[str | None, _output("Write the whitened table.")] = None,
) -> "Summary":
    """Make the number columns uncorrelated, with unit variance."""
    from ellipsa.cli.commands.whiten import run

    return run(job, table, method, estimator, components, output)


@command
def describe(
    job: "Job", source: TableOrModel, output: Annotated[str | None, _output("Write a line per column.")] = None
) -> "Summary":
    """Summarise the columns, their dependences and the clusters."""
    from ellipsa.cli.commands.describe import run

    return run(job, source, output)


@command
def fit(
    job: "Job",
    table: Table,
    output: Annotated[str, option("-o", "--output", takes="MODEL.ellipsa", help="Where to save the model.")],
    batch: Batch = None,
) -> "Summary":
    """Save a model of a table or of past loads, to check, screen, impute or sample with."""
    from ellipsa.cli.commands.fit import run

    return run(job, table, output, batch)
