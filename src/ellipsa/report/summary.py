"""What a command found, as plain text and numbers. The terminal, the page and the JSON are three views of it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ellipsa.tables.columns.reading import Reading


class Cell(NamedTuple):
    """A cell of a listing that the page dresses. The terminal shows its text alone."""

    text: str
    bar: float | None = None
    """The length of a bar beside it, from 0 to 1."""
    marked: bool = False
    suggested: bool = False


@dataclass(frozen=True)
class Listing:
    headings: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    numeric: Sequence[int] = ()
    """The positions of the columns that align to the right."""
    total: int | None = None
    """For the top of a ranking or the start of a table: the length of the whole. The terminal shows fewer still."""
    remarks: Sequence[str] = ()
    """A sentence for each row, which the page sets below it."""

    def cells(self, most: int) -> list[list[Cell]]:
        rows = self.rows if self.total is None else self.rows[:most]
        return [[cell if isinstance(cell, Cell) else Cell(cell) for cell in row] for row in rows]

    def n_left_out(self, most: int) -> int:
        return 0 if self.total is None else self.total - min(most, len(self.rows))


def tally(headings: Sequence[str], counts: Counter[str]) -> Listing:
    """Names and their counts, with bars, from the largest."""
    ranked = counts.most_common()
    return Listing(headings, [(name, Cell(f"{n:,}", n / ranked[0][1])) for name, n in ranked], (1,), len(ranked))


@dataclass(frozen=True)
class Chart:
    """`draw` gets one Matplotlib axes per panel. It runs only when a page is written."""

    caption: str
    draw: Callable[..., object]
    n_panels: int = 1
    height: float = 3.4
    width: float = 6.0
    """In inches. The page sets narrow charts side by side, and a phone shows four inches without shrinking them."""


@dataclass(frozen=True)
class Section:
    title: str
    explanation: str = ""
    """How to read it, for the page."""
    lines: Sequence[str] = ()
    listing: Listing | None = None
    charts: Sequence[Chart] = ()
    page_only: bool = False
    terminal_only: bool = False
    parts: Sequence["Section"] = ()
    """For the page: sections within this one, each with its chart beside its listing."""


class Input(NamedTuple):
    """A table that was read."""

    path: str
    n_rows: int
    readings: Sequence["Reading"]


class Output(NamedTuple):
    """A file that was written."""

    path: str
    n_rows: int | None = None
    n_formulas: int = 0


@dataclass
class Summary:
    title: str
    """The question that the command answers."""
    findings: Sequence[str]
    """The answer, in a few sentences with the main one first."""
    facts: dict[str, Any]
    """The command's own keys of the JSON."""
    sections: Sequence[Section] = ()
    key_figures: Sequence[tuple[str, str]] = ()
    """A number and what it counts, for the top of the page."""
    method: str = ""
    """How the answer was found, for a reader of the page who does not know ellipsa."""
    notes: Sequence[str] = ()
    hint: str | None = None
    """What to type next, for the terminal."""
    failed: bool = False
    """What `--check` turns into the exit status."""
    inputs: list[Input] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
