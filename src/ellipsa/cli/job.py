"""One run of a command: its inputs, outputs and progress, from the first check to the summary."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ellipsa.cli.options import FULL_ADDRESSES, Options
from ellipsa.cli.outputs import Outputs
from ellipsa.cli.progress import showing_progress
from ellipsa.cli.signals import stop_if_asked
from ellipsa.cli.streams import emit, is_standard_output
from ellipsa.errors import EllipsaError
from ellipsa.progress import Reporter
from ellipsa.report.summary import Input, Summary
from ellipsa.storage import EXTENSION, is_model_file, load
from ellipsa.tables.database import Database
from ellipsa.tables.devices import on_device
from ellipsa.tables.file import File
from ellipsa.tables.formats.sources import is_database, open_source, opening_once, require_table
from ellipsa.tables.opening import open_rows
from ellipsa.tables.remote.cluster import on_cluster
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.rows import Summary as Result
from ellipsa.tables.schema import listing

if TYPE_CHECKING:
    from ellipsa.table_model.model import TableModel

CHECK_FAILED = 1
_TEXT_OPTIONS = ("decimal", "na", "date_order")
_FILE_OPTIONS = ("encoding", "sheet", "skip_rows", "skip_footer", "header", "delimiter", "quotes")
_VERDICT = re.compile(r"screen_(score|p_value|flagged|column|value|expected|lower|upper|reason)(_\d+)?")


@dataclass
class Job:
    options: Options
    outputs: Outputs
    _reporter: Reporter
    inputs: list[Input] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def begin(self, inputs: Sequence[str | None], tables: Sequence[str | None] = (), model: str | None = None) -> None:
        """Check every name before the long work: the inputs, and the tables, model and report to be written."""
        given = [path for path in inputs if path is not None]
        for name in given:
            require_table(name)
        if given.count("-") > 1:
            raise EllipsaError("Only one table can come from standard input. Name a file for the other.")
        if (self.options.sql_table or self.options.query) and not any(map(_is_database, given)):
            raise EllipsaError(f"--table and --query read a database, which {given[0]} is not. Leave them out.")
        self.outputs.protect(*inputs)
        for path in tables:
            self.outputs.claim(path)
        self.outputs.claim(model, (EXTENSION,))
        self.outputs.claim(self.options.report, (".html", ".htm"))
        if self.options.json and any(map(is_standard_output, self.outputs.paths)):
            raise EllipsaError("The JSON and an output would both go to standard output. Name a file.")

    def report(self, stage: str, done: int, total: int | None) -> None:
        stop_if_asked()
        self._reporter(stage, done, total)

    def file(self, path: str) -> File:
        if is_model_file(path):
            raise EllipsaError(f"{path} is a saved model, and a table is needed here.")
        options = self.options
        if _is_database(path):
            url, texts = (
                FULL_ADDRESSES.get({}).get(path, path),
                {name: getattr(options, name) for name in _TEXT_OPTIONS},
            )
            return Database(url, options.sql_table, options.query, **texts)
        return File(path, **{name: getattr(options, name) for name in (*_TEXT_OPTIONS, *_FILE_OPTIONS)})

    def choices(self, file: File) -> dict[str, Any]:
        """`ignore` and `categorical`, as the library takes them."""
        given = {"ignore": self.options.ignore or [], "categorical": self.options.categorical or []}
        has_comma = any("," in text for texts in given.values() for text in texts)
        known = open_source(file).fields.names if has_comma else ()
        return {key: column_names(texts, known) for key, texts in given.items()}

    def open(self, path: str, **request: Any) -> Rows:
        """Open a table of any kinds of column. The summary will say how each was read."""
        return self.noted(path, self.read(path, **request))

    def read(self, path: str, **request: Any) -> Rows:
        """`open`, for a table that the summary does not list."""
        file = self.file(path)
        request = {"mixed": True, "report": self.report, **self.choices(file), **request}
        rows, like = open_rows(file, **request), request.get("like")
        wanted = [*request["categorical"], request.get("target"), *(like.names if like else ())]
        if verdicts := self.earlier_verdicts(path, rows, wanted):
            request["ignore"] = [*request["ignore"], *verdicts]
            return open_rows(file, **request)
        return rows

    def earlier_verdicts(self, path: str, rows: Rows, wanted: Sequence[str | None]) -> list[str]:
        """The columns that screen added to this file. People correct such a file and use it again as their data."""
        names = [reading.name for reading in rows.layout.readings]
        if "screen_p_value" not in names:
            return []
        self.notes.append(f"The columns that an earlier screen added to {path} are not taken as data.")
        return [name for name in names if _VERDICT.fullmatch(name) and name not in wanted]

    def noted(self, path: str, rows: Rows) -> Rows:
        self.inputs.append(Input(path, rows.n_rows, rows.layout.readings))
        self.notes += rows.notes
        return rows

    def numbers_of(self, rows: Rows, fate_of_others: str) -> Rows:
        """A view of the number columns, and a note of what becomes of the categories, dates and empty columns."""
        modelled = [reading for reading in rows.layout.readings if reading.column]
        numbers = [each.name for each in modelled if each.role == "number" and each.n_missing != rows.n_rows]
        others = [each.name for each in modelled if each.name not in numbers]
        if not numbers:
            raise EllipsaError(f"{rows.layout.origin.title} has no column of numbers, only {listing(others)}.")
        if others:
            self.notes.append(f"{fate_of_others}, not being numbers: {listing(others)}.")
        return rows.select(numbers)

    def load(self, path: str) -> "TableModel":
        from ellipsa.table_model.model import TableModel

        if self.options.categorical:
            raise EllipsaError(f"{path} has settled its categories already. Give --categorical to ellipsa fit.")
        model = load(path)
        if not isinstance(model, TableModel):
            raise EllipsaError(
                f"{path} holds a {type(model).__name__}, not a table's model. Make one with ellipsa fit."
            )
        return model

    def fit(self, rows: Rows) -> "TableModel":
        from ellipsa.table_model.fitting import table

        return table(rows, history=False, rng=self.options.rng, progress=self.report)

    def stream(self, rows: Rows, compute: Callable[[Block], Result], stage: str) -> Iterator[Result]:
        """`rows.stream`, with progress."""
        self.report(stage, 0, rows.n_rows)
        for done, result in rows.stream(lambda block: (block.start + len(block.values), compute(block))):
            yield result
            self.report(stage, done, rows.n_rows)


def _is_database(path: str) -> bool:
    return not is_model_file(path) and is_database(path)


def column_names(texts: Sequence[str], known: Sequence[str]) -> list[str]:
    """Commas separate names, unless the whole text is the name of a column."""
    split = (map(str.strip, text.split(",")) if "," in text and text not in known else [text] for text in texts)
    return [name for names in split for name in names]


def run_job(command: str, options: Options, work: Callable[[Job], Summary]) -> int:
    """Do the work, put its files in place, print the summary and return the exit status."""
    with (
        showing_progress(options.quiet) as report,
        on_device(options.device),
        on_cluster(options.scheduler),
        opening_once(),
        Outputs() as outputs,
    ):
        job = Job(options, outputs, report)
        summary = work(job)
        summary.inputs, summary.outputs = job.inputs, outputs.written
        summary.notes = list(dict.fromkeys([*job.notes, *summary.notes]))
        if options.report is not None:
            from ellipsa.report.page import render_page

            job.report("Drawing the report", 0, None)
            page = render_page(command, summary, options.n_listed)
            with outputs.file(options.report) as file:
                file.write(page.encode(errors="backslashreplace"))
        stop_if_asked()

    if options.json:
        from ellipsa.cli.machine import as_json

        emit(as_json(command, summary) + "\n", sys.stdout)
    else:
        from ellipsa.cli.terminal import as_text

        stream = sys.stderr if any(map(is_standard_output, outputs.paths)) else sys.stdout
        emit(as_text(summary, options.n_printed, stream), stream)
    return CHECK_FAILED if summary.failed else 0
