"""The rules of one file, applied to a table and to its findings."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa import kernels
from ellipsa.arrays import Booleans, Integers
from ellipsa.table_model.rules.cells import Cells, among, comparable, text_hashes
from ellipsa.table_model.rules.rule import OneOf, Rule, Unique
from ellipsa.table_model.rules.source import RulesText
from ellipsa.tables.arrow import holds, plain, text_array, to_arrow, to_numpy
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.hashes import text_hash
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import listing

BROKEN_RULE = "broken rule"
HASHED = "hash:"
# The log of the odds at which a probability becomes 1 in floating point.
_CERTAIN = 37.0


@dataclass(frozen=True)
class Rules:
    """`rules.file.read_rules` makes these."""

    rules: tuple[Rule, ...]
    accepted: Mapping[str, tuple[str, ...]]
    """For a column, the values that are right however they look."""
    source: RulesText

    def prepared(self, rows: Rows, lost: Collection[str] = ()) -> "Rules":
        """The rules for this table, less those on `lost` columns. A unique column takes a pass over the rows."""
        names = [reading.name for reading in rows.layout.readings]
        rules = [rule for rule in self.rules if not set(rule.names) & set(lost)]
        for rule in rules:
            for name in rule.names:
                if name not in names:
                    raise self.source.error(rule.place, f"There is no column {name!r}. The table has {listing(names)}")
        return replace(self, rules=tuple(_with_repeats(rule, rows) for rule in rules))

    def labels(self, name: str) -> list[str]:
        """The values that the file allows in a column by name."""
        listed = (rule.labels for rule in self.rules if isinstance(rule, OneOf) and rule.names[0] == name)
        return [*self.accepted.get(name, ()), *(label for labels in listed for label in labels)]

    def broken(self, cells: Cells) -> Iterator[tuple[Rule, Integers]]:
        """Each rule, with the rows that break it other than by an accepted value."""
        for rule in self.rules:
            rows, name = np.flatnonzero(rule.broken(cells)), rule.names[0]
            if len(rows) and name in self.accepted:
                rows = rows[~self._accepts(name, cells.written(name).take(to_arrow(rows)))]
            yield rule, rows

    def applied(self, findings: pa.Table, block: Block, layout: Layout) -> pa.Table:
        """A block's findings, with its broken rules and without accepted values, in row order."""
        for name in self.accepted:
            suspects = among(plain(findings["column"]), [name]) & self._accepts(name, plain(findings["value"]))
            findings = findings.filter(to_arrow(~suspects))
        if not self.rules:
            return findings
        cells = Cells(cells_of(block, layout), {reading.name: reading for reading in layout.readings})
        broken = [(rule, rows) for rule, rows in self.broken(cells) if len(rows)]
        if not broken:
            return findings
        touched = np.isin(to_numpy(findings["row"]) - block.start, np.concatenate([rows for _, rows in broken]))
        lines = {(line["row"], line["column"]): line for line in findings.filter(to_arrow(touched)).to_pylist()}
        for rule, rows in broken:
            _add_findings(lines, rule, cells, rows, block.start)
        joined = [findings.filter(to_arrow(~touched)), pa.Table.from_pylist(list(lines.values()), findings.schema)]
        return pa.concat_tables(joined).sort_by("row")

    def _accepts(self, name: str, written: pa.Array) -> Booleans:
        listed = text_array(self.accepted[name])
        text = comparable(written)
        found = among(text, self.accepted[name])
        if "" in self.accepted[name]:
            found = found | holds(text.is_null())
        if hashed := [value.removeprefix(HASHED) for value in self.accepted[name] if value.startswith(HASHED)]:
            found = found | np.isin(text_hashes(text), np.frombuffer(bytes.fromhex("".join(hashed)), "<i8"))
        own, allowed = (Cells(pa.table({name: each}), {}).numbers(name, "number") for each in (text, listed))
        # 12.50 is 12.5, but whole numbers may be codes, which differ by a leading zero or a twentieth digit.
        return found | np.isin(own, allowed) & holds(pc.match_substring(written, "."))


def hashed(value: str) -> str:
    """How a file lists a value that identifies a person."""
    return HASHED + text_hash(value).hex()


def cells_of(block: Block, layout: Layout) -> pa.Table:
    """A block's cells as written. A plain array has only its values."""
    if block.cells is not None:
        return block.cells()
    return pa.Table.from_arrays(list(map(to_arrow, kernels.to_host(block.values).T)), names=list(layout.schema.names))


def _with_repeats(rule: Rule, rows: Rows) -> Rule:
    if not isinstance(rule, Unique):
        return rule
    layout = rows.layout
    parts = rows.stream(lambda block: rule.keys(Cells(cells_of(block, layout), {})))
    keys = np.sort(np.concatenate([keys[whole] for keys, whole in parts]))
    return replace(rule, repeated=np.unique(keys[1:][keys[1:] == keys[:-1]]))


def _add_findings(lines: dict[Any, dict[str, Any]], rule: Rule, cells: Cells, rows: Integers, start: int) -> None:
    """A finding that the model has already keeps its suggestion, and says which of the rule's cells to blame."""
    chosen = to_arrow(rows)
    values, suggestions = cells.written(rule.names[0]).take(chosen), rule.suggestions(cells).take(chosen)
    numbers = Cells(pa.table({"": suggestions}), {}).numbers("", cells.kind(rule.names[0]))
    numeric = cells.kind(rule.names[0]) != "text"
    for row, value, suggestion, number in zip(
        (rows + start).tolist(), values.to_pylist(), suggestions.to_pylist(), numbers.tolist(), strict=True
    ):
        suspects = [lines[row, name] for name in rule.names if lines.get((row, name), {}).get("probability", 0) >= 0.5]
        line = max(suspects, key=lambda line: line["log_odds"], default=None) or lines.setdefault(
            (row, rule.names[0]), {"row": row, "column": rule.names[0], "value": value, "log_odds": 0.0}
        )
        if line.get("kind") == BROKEN_RULE:
            continue
        if not suspects:  # a guess at a cell that the model took for right is not one to apply
            line |= {"suggestion": None, "suggestion_probability": None, "suggested_number": None}
        statement = rule.statement
        if suggestion is not None and line["column"] == rule.names[0]:
            statement = f"{rule.names[0]} must be {suggestion} for this {rule.names[1]}"
            line |= {"suggestion": suggestion, "suggestion_probability": 1.0}
            line["suggested_number"] = number if numeric and number == number else None
        line |= {"probability": 1.0, "log_odds": max(line["log_odds"], _CERTAIN), "kind": BROKEN_RULE}
        line |= {"reason": f"It breaks a rule: {statement}.", "evidence": "rule"}
        line["given"] = [name for name in rule.names if name != line["column"]]
