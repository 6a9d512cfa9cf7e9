"""The options that commands share."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Annotated, Any

import typer

_TOP_ON_TERMINAL = 10
_TOP_ELSEWHERE = 100

# Arguments lose their passwords before anything can print them. This has the full form of each.
FULL_ADDRESSES: ContextVar[Mapping[str, str]] = ContextVar("full_addresses")


def option(*names: str, takes: str | None = None, help: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=takes, help=help, **more)


@dataclass(frozen=True)
class Options:
    """Each field is an option of every command."""

    json: Annotated[bool, option("--json", help="Print the summary as JSON, and nothing else.")] = False
    report: Annotated[str | None, option(takes="FILE.html", help="Write a self-contained page to pass on.")] = None
    top: Annotated[
        int | None, option(takes="N", min=0, help="How many lines a list shows: 10, or 100 in JSON and reports.")
    ] = None
    ignore: Annotated[list[str] | None, option(takes="COLUMN", help="Leave this column out. Repeat for more.")] = None
    categorical: Annotated[
        list[str] | None, option(takes="COLUMN", help="Treat this column's numbers as categories. Repeat for more.")
    ] = None
    seed: Annotated[int | None, option(takes="N", min=0, help="Seed for the random choices.")] = None
    device: Annotated[str | None, option(takes="NAME", help="cpu, cuda, or one card such as cuda:1.")] = None
    scheduler: Annotated[str | None, option(takes="ADDRESS", help="Work on this running Dask cluster.")] = None
    quiet: Annotated[bool, option("--quiet", "-q", help="Show no progress.")] = False
    encoding: Annotated[str | None, option(takes="NAME", help="The text encoding, such as cp1252.")] = None
    sheet: Annotated[str | None, option(takes="NAME", help="The sheet of a workbook.")] = None
    skip_rows: Annotated[int | None, option(takes="N", min=0, help="The number of lines above the header.")] = None
    decimal: Annotated[str | None, option(takes="MARK", help="The decimal mark: . or ,")] = None
    na: Annotated[list[str] | None, option(takes="TEXT", help="Also means missing, as -999 may. Repeat for more.")] = (
        None
    )
    date_order: Annotated[str | None, option(takes="dmy|mdy", help="How to read 03/04/2020.")] = None
    header: Annotated[bool | None, option("--header/--no-header", help="Whether the first row holds names.")] = None
    delimiter: Annotated[str | None, option(takes="CHAR", help="The character between cells, or tab.")] = None
    skip_footer: Annotated[int | None, option(takes="N", min=0, help="The number of last rows that are not data.")] = (
        None
    )
    quotes: Annotated[bool | None, option("--quotes/--no-quotes", help="Whether double quotes enclose cells.")] = None
    sql_table: Annotated[str | None, option("--table", takes="NAME", help="The table or view of a database.")] = None
    query: Annotated[str | None, option(takes="SQL", help="Read the result of this SELECT from a database.")] = None

    @property
    def rng(self) -> int:
        """Fits are repeatable without a seed."""
        return self.seed or 0

    @property
    def n_listed(self) -> int:
        return _TOP_ELSEWHERE if self.top is None else self.top

    @property
    def n_printed(self) -> int:
        return _TOP_ON_TERMINAL if self.top is None else self.top
