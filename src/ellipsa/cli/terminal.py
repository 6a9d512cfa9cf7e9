"""The summary as text for a person. Everything goes through `Text`, so nothing of a user's is read as markup."""

from collections.abc import Iterator
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ellipsa.cli.streams import is_terminal
from ellipsa.report.inputs import by_kind, output_sentences
from ellipsa.report.summary import Input, Listing, Summary
from ellipsa.report.wording import count, shown

# Lines that go to a file or a pipe are not broken, so that each can be searched for.
_UNBROKEN_WIDTH = 10_000
_INDENT = 2
_GAP = 2
_SHORT_COLUMN = 24


def as_text(summary: Summary, most: int, stream: TextIO | None) -> str:
    """`most` is the length of a list. Styles and line breaks suit `stream`."""
    console = Console(file=stream, width=None if is_terminal(stream) else _UNBROKEN_WIDTH)
    with console.capture() as captured:
        for paragraph in filter(None, _paragraphs(summary, most, console.width)):
            for part in paragraph:
                console.print(part)
            console.print()
    return "".join(line.rstrip() + "\n" for line in captured.get().rstrip().split("\n"))


def _paragraphs(summary: Summary, most: int, width: int) -> Iterator[list[RenderableType]]:
    yield [
        _text(f"{each.path}: {count(each.n_rows)}, {count(len(each.readings), 'column')}") for each in summary.inputs
    ]
    yield [_text(line, "bold" if index == 0 else "") for index, line in enumerate(summary.findings)]
    for section in summary.sections:
        if not section.page_only:
            body: list[RenderableType] = list(map(_line, section.lines))
            body += _listed(section.listing, most, width) if section.listing else []
            yield [_text(section.title, "bold"), *body] if body else []
    for table in summary.inputs:
        yield _how_read(table, width)
    yield [_text(f"Note: {note}", "yellow") for note in summary.notes]
    yield [_text(line) for output in summary.outputs for line in output_sentences(output)]
    yield [_text(summary.hint, "dim")] if summary.hint else []


def _how_read(table: Input, width: int) -> list[RenderableType]:
    return [_text(f"How {table.path} was read", "bold"), *_listed(Listing(("", ""), by_kind(table.readings)), 0, width)]


def _listed(listing: Listing, most: int, width: int) -> list[RenderableType]:
    rows = [[_text(cell.text) for cell in row] for row in listing.cells(most)]
    if not rows:
        return []
    headings = [_text(heading, "dim") for heading in listing.headings]
    lengths = [max(cell_len(text.plain) for text in column) for column in zip(headings, *rows, strict=True)]
    n_fitting = _fitting(lengths, width - _INDENT)
    table = Table(box=None, pad_edge=False, show_header=any(listing.headings), header_style="")
    for index, (heading, length) in enumerate(zip(headings[:n_fitting], lengths, strict=False)):
        justify = "right" if index in listing.numeric else "left"
        table.add_column(heading, justify=justify, no_wrap=length <= _SHORT_COLUMN, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*row[:n_fitting])
    left_out = [
        f"{n:,} more{noun}"
        for n, noun in ((listing.n_left_out(most), ""), (len(headings) - n_fitting, " to the right"))
        if n
    ]
    return [_indented(table), *([_indented(_text(f"and {', and '.join(left_out)}", "dim"))] if left_out else [])]


def _fitting(lengths: list[int], width: int) -> int:
    """How many columns fit side by side, if long ones are wrapped."""
    used = -_GAP
    for index, length in enumerate(lengths):
        used += min(length, _SHORT_COLUMN) + _GAP
        if used > width and index >= 4:
            return index
    return len(lengths)


def _text(text: str, style: str = "") -> Text:
    return Text(shown(text), style)


def _line(line: str) -> Padding:
    """Spaces at its start indent all of it, where it is wrapped."""
    words = line.lstrip(" ")
    return _indented(_text(words), _INDENT + len(line) - len(words))


def _indented(part: RenderableType, indent: int = _INDENT) -> Padding:
    return Padding(part, (0, 0, 0, indent), expand=False)
