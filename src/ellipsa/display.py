"""Users' text made safe to show, and the HTML summary that a notebook displays."""

import html
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_MOST_LINES, _MOST_COLUMNS, _MOST_TEXT_LINES, _LONGEST_CELL = 12, 8, 40, 60
_SOFT = "opacity:.7;font-size:.9em"


class Listing(NamedTuple):
    """The table in an object's summary."""

    caption: str
    columns: Sequence[tuple[Any, Any]]
    """Each column's heading, and its numbers or texts."""


def printable(line: str) -> str:
    """The line with any control character in a column's name or level spelled out."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)


def summary_html(title: str, body: Listing | str, facts: Mapping[str, Any], notes: Sequence[str]) -> str:
    """A title, a table or plain text, the facts that are not None, and notes. It takes the notebook's own colours."""
    parts = [f"<b>{_escaped(title)}</b>", _table(body) if isinstance(body, Listing) else _text(body)]
    known = " · ".join(f"{name} {_cell(value)}" for name, value in facts.items() if value is not None)
    parts += [f'<div style="{_SOFT}">{line}</div>' for line in (known, *map(_escaped, notes)) if line]
    # The classes stop MathJax from reading a pair of dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _table(listing: Listing) -> str:
    shown, n_lines = listing.columns[:_MOST_COLUMNS], len(listing.columns[0][1])
    lines = [[f"<th>{_cell(heading)}</th>" for heading, _ in shown]]
    lines += [[f"<td>{_cell(cells[line])}</td>" for _, cells in shown] for line in range(min(n_lines, _MOST_LINES))]
    hidden = {"lines": n_lines - _MOST_LINES, "columns": len(listing.columns) - _MOST_COLUMNS}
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
    text = str(value)
    return _escaped(text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…")


def _escaped(text: str) -> str:
    return html.escape(printable(text))
