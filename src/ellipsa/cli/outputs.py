"""A command's files. They are checked before any long work, and take their names only once all are written."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, BinaryIO

from ellipsa.errors import EllipsaError
from ellipsa.report.summary import Output
from ellipsa.tables.atomic import atomic_file, check_output
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.formats.workbook_writer import check_sheet_size
from ellipsa.tables.formats.writers import TableWriter
from ellipsa.tables.formats.writing import check_table_output, table_writer

_NOT_TABLES = {
    ".html": "a page, use --report",
    ".json": "JSON, use --json and redirect the output, or .jsonl for the rows",
}


class Outputs:
    """Leaving the `with` block with any exception removes every draft."""

    def __init__(self) -> None:
        self.paths: list[str] = []
        self._inputs: list[str] = []
        self._writers: dict[str, TableWriter] = {}
        self._drafts: dict[str, ExitStack] = {}
        self._tables, self._others = ExitStack(), ExitStack()

    def __enter__(self) -> "Outputs":
        return self

    def __exit__(self, *failure: Any) -> None:
        # Finishing a table can still fail, whereas the other files only await their names.
        with self._others:
            self._tables.__exit__(*failure)
            self._others.__exit__(*failure)

    def protect(self, *inputs: str | None) -> None:
        self._inputs += filter(None, inputs)

    def claim(self, path: str | None, extensions: tuple[str, ...] = ()) -> None:
        """Refuse a name that is taken, unwritable or of the wrong kind. With no `extensions`, it is for a table."""
        if path is None:
            return
        if not extensions:
            if (suffix := os.path.splitext(path)[1].lower()) in _NOT_TABLES:
                raise EllipsaError(f"{path} cannot hold a table. For {_NOT_TABLES[suffix]}.")
            check_table_output(path, self._inputs)
        else:
            check_output(path, self._inputs)
            if not path.lower().endswith(extensions):
                raise EllipsaError(f"The name {path} does not say what the file holds. End it with {extensions[0]}.")
        if _resolved(path) in map(_resolved, self.paths):
            raise EllipsaError(f"Two outputs are both {path}. Give each a name of its own.")
        self.paths.append(path)

    def table(self, path: str | None, layout: Layout | None = None) -> Callable[..., None]:
        """The `TableWriter.write` of a file, which drops its table if there is no path."""
        if path is None:
            return lambda *_, **__: None
        draft = self._tables.enter_context(ExitStack())
        writer = self._writers[path] = draft.enter_context(table_writer(path, self._inputs, layout))

        self._drafts[path] = draft

        def write(*arguments: Any, **more: Any) -> None:
            with _closing_on_failure(draft):
                writer.write(*arguments, **more)

        return write

    def sheet(self, path: str | None, name: str, cells: Any, *arguments: Any, **more: Any) -> None:
        """`TableWriter.add_sheet`, for a file that `table` has begun."""
        if path is not None:
            with _closing_on_failure(self._drafts[path]):
                self._writers[path].add_sheet(name, cells, *arguments, **more)

    def expect(self, path: str | None, n_rows: int) -> None:
        """Refuse a file that cannot hold so many rows, as soon as their number is known."""
        if path is not None and path.lower().endswith(".xlsx"):
            check_sheet_size(n_rows)

    @contextmanager
    def file(self, path: str) -> Iterator[BinaryIO]:
        draft = self._others.enter_context(ExitStack())
        with _closing_on_failure(draft):
            file = draft.enter_context(atomic_file(path, self._inputs))
            yield file
            file.flush()

    @property
    def written(self) -> list[Output]:
        tables = {path: Output(path, writer.n_rows, writer.n_formulas) for path, writer in self._writers.items()}
        return [tables.get(path, Output(path)) for path in self.paths]


@contextmanager
def _closing_on_failure(draft: AbstractContextManager[Any]) -> Iterator[None]:
    """The file that failed is the first to hear of it, so that the message names it and not another."""
    with ExitStack() as guard:
        guard.push(draft)
        yield
        guard.pop_all()


def _resolved(path: str) -> str:
    return os.path.normcase(os.path.realpath(os.path.expanduser(path)))
