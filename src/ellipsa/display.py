"""Counts in words, users' text made safe to show, and the HTML summary that a notebook displays."""

import html
import numbers
import sys
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

Table = TypeVar("Table")

_MOST_LINES, _MOST_COLUMNS, _MOST_TEXT_LINES, _LONGEST_CELL = 12, 8, 40, 160
_SOFT = "opacity:.7;font-size:.9em"
_MOST_FRAME_COLUMNS = 20
_RESULTS: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class NotebookTable(NamedTuple):
    """The table in an object's summary."""

    caption: str
    columns: Sequence[tuple[Any, Any]]
    """Each column's heading, and its numbers or texts."""
    n_lines: int | None = None
    """The length of the whole, where the columns hold only its start."""
    most_columns: int = _MOST_COLUMNS


def printable(line: str) -> str:
    """The line with any control character in a column's name or level spelled out."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)


def count(n: float, noun: str = "row") -> str:
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}"


def percent(share: float) -> str:
    """Two digits or more, and never 100% for less than all."""
    if 0.9995 <= share < 1:
        return "over 99.9%"
    return f"{100 * share:.{3 if share >= 0.1 else 2}g}%" if share >= 1e-5 or not share else "under 0.001%"


def frame_listing(caption: str, frame: Any) -> NotebookTable:
    """The start of a pandas, Polars or Arrow frame."""
    import narwhals.stable.v2 as nw

    whole = nw.from_native(frame, eager_only=True)
    columns = [
        (column.name, [None if gap else cell for cell, gap in zip(column.to_list(), column.is_null(), strict=True)])
        for column in whole.head(_MOST_LINES).iter_columns()
    ]
    return NotebookTable(caption, columns, len(whole), _MOST_FRAME_COLUMNS)


def shown_as_table(table: Table) -> Table:
    """The same `pyarrow.Table`, which IPython will show as HTML. Arrow tables from elsewhere look as they did."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None:
        formatter = shell.display_formatter.formatters["text/html"]
        if type(table) not in formatter:
            formatter.for_type(type(table), _result_html)
        _RESULTS[id(table)] = table
    return table


def _result_html(table: Any) -> str | None:
    if id(table) not in _RESULTS or not table.num_columns:
        return None
    return summary_html("pyarrow.Table", frame_listing(f"{len(table):,} rows", table), {}, ())


def summary_html(title: str, body: NotebookTable | str, facts: Mapping[str, Any], notes: Sequence[str]) -> str:
    """A title, a table or plain text, the facts that are not None, and notes. It takes the notebook's own colours."""
    parts = [f"<b>{_escaped(title)}</b>", _table(body) if isinstance(body, NotebookTable) else _text(body)]
    known = " · ".join(f"{name} {_cell(value)}" for name, value in facts.items() if value is not None)
    parts += [f'<div style="{_SOFT}">{line}</div>' for line in (known, *map(_escaped, notes)) if line]
    # The classes stop MathJax from reading a pair of dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _table(listing: NotebookTable) -> str:
    shown, n_lines = listing.columns[: listing.most_columns], listing.n_lines or len(listing.columns[0][1])
    lines = [[f"<th>{_cell(heading)}</th>" for heading, _ in shown]]
    lines += [[f"<td>{_cell(cells[line])}</td>" for _, cells in shown] for line in range(min(n_lines, _MOST_LINES))]
    hidden = {"lines": n_lines - _MOST_LINES, "columns": len(listing.columns) - len(shown)}
    rest = "".join(f'<div style="{_SOFT}">and {n:,} more {noun}</div>' for noun, n in hidden.items() if n > 0)
    rows = "".join(f"<tr>{''.join(line)}</tr>" for line in lines)
    return f' <span style="{_SOFT}">{_escaped(listing.caption)}</span><table>{rows}</table>{rest}'


def _text(text: str) -> str:
    lines = text.split("\n")
    if len(lines) > _MOST_TEXT_LINES:
        half = _MOST_TEXT_LINES // 2
        lines[half:-half] = [f"... {len(lines) - 2 * half:,} more lines"]
    return '<pre style="white-space:pre-wrap">' + "\n".join(map(_escaped, lines)) + "</pre>"


def _cell(value: Any) -> str:
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return f"{value:z,.0f}" if 1e4 <= abs(float(value)) < 1e15 else f"{value:z.5g}"
    text = "" if value is None else str(value)
    return _escaped(text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…")


def _escaped(text: str) -> str:
    return html.escape(printable(text))
