"""Sentences on the files that a command read and wrote."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ellipsa.report.summary import Output
from ellipsa.report.wording import count, shown
from ellipsa.tables.schema import listing

if TYPE_CHECKING:
    from ellipsa.tables.columns.reading import Reading

_MOST_LINES = 24
_MOST_NAMES = 6


def by_kind(readings: Sequence["Reading"], most: int = _MOST_LINES) -> list[tuple[str, str]]:
    """Each column's name and how it was read. Past `most` columns, those that were read alike share a line."""
    if len(readings) <= most:
        return [(shown(reading.name, 60), str(reading)) for reading in readings]
    kinds: dict[tuple[str, str], list[Reading]] = defaultdict(list)
    for reading in readings:
        kinds[reading.role, reading.remark].append(reading)
    lines = []
    for kind, alike in kinds.items():
        n_missing, n_strays = sum(each.n_missing or 0 for each in alike), sum(each.n_strays for each in alike)
        facts = (*kind, n_missing and f"{n_missing:,} missing", n_strays and f"{n_strays:,} unreadable")
        how = str(alike[0]) if len(alike) == 1 else ", ".join(str(fact) for fact in facts if fact)
        lines.append((listing([shown(each.name, 40) for each in alike], _MOST_NAMES), how))
    return lines


def output_sentences(output: Output) -> Iterator[str]:
    yield f"Wrote {output.path}." if output.n_rows is None else f"Wrote {count(output.n_rows)} to {output.path}."
    if output.n_formulas:
        remedy = "stored as text" if output.path.lower().endswith(".xlsx") else "quoted with an apostrophe"
        yield f"{count(output.n_formulas, 'cell')} that a spreadsheet would run as a formula: {remedy}."
