"""All that screening says of a table: its likely errors by pattern, its unusual rows, and whether it passes."""

import dataclasses
import functools
import operator
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ellipsa.analyses.flags import Flags
from ellipsa.analyses.patterns import SURE, Errors, likely_errors
from ellipsa.analyses.screening import prepare
from ellipsa.analyses.verdict import errors_p_value, flags_p_value
from ellipsa.arrays import ColumnKey, Seed, TableLike
from ellipsa.display import count, frame_listing, percent, printable, summary_html
from ellipsa.progress import Progress, reporting
from ellipsa.table_model.cells.finder import PUBLIC
from ellipsa.table_model.rows.screener import Screener
from ellipsa.table_model.rules.file import read_rules
from ellipsa.tables.arrow import arrow_table, to_arrow, to_numpy
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import Schema

_MOST_NAMED = 4
_MOST_PRINTED = 10


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """What `ellipsa screen` reports. Printing it gives the summary. Rows are counted from 0."""

    passed: bool
    """False if the table has likely errors beyond what chance brings, or far too many flagged rows."""
    p_value: float
    n_likely_errors: int
    n_flagged: int
    patterns: Any
    """A line per column and kind of likely error: column, kind, n_cells, n_fixable, description."""
    findings: Any
    """A line per suspect cell, as from `findings`."""
    rows: Any
    """A line per row, as from `screen`, with the `group` that it belongs to."""
    groups: Any
    """A line per group of flagged rows that lie together, largest first: group, n_rows, column."""
    notes: tuple[str, ...]
    _sentences: tuple[str, ...]
    _patterns: tuple[str, ...]

    def __repr__(self) -> str:
        listed = [f"  {line}" for line in self._patterns[:_MOST_PRINTED]]
        more = [f"  and {len(self._patterns) - len(listed):,} more"] * (len(self._patterns) > len(listed))
        return "\n".join(map(printable, [self._sentences[0], *listed, *more, *self._sentences[1:], *self.notes]))

    def _repr_html_(self) -> str:
        body = frame_listing("", self.patterns) if self._patterns else ""
        return summary_html(self._sentences[0], body, {}, self._sentences[1:] + self.notes)


def audit(
    table: TableLike,
    against: Any = None,
    rules: Any = None,
    *,
    alpha: float = 0.01,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    rng: Seed = 0,
    progress: Progress = None,
) -> Audit:
    """Find a table's likely errors and unusual rows in one pass, and say whether it passes as a whole.

    Args:
        against: A reference table, or a `TableModel`.
        rules: The path of a rules file.
        alpha: The share of ordinary rows that may be flagged, and of clean tables that may fail.
        ignore: Columns to leave out.
        categorical: Number columns to treat as categories.
    """
    held_to = None if rules is None else read_rules(rules)
    with reporting(progress) as report:
        rows, screener = prepare(table, alpha, against, ignore, categorical, rng, report, rules=held_to)
        blocks = list(rows.stream(functools.partial(audit_block, screener, rows.schema, 0)))
    errors = functools.reduce(operator.add, (block.errors for block in blocks))
    flags = functools.reduce(operator.add, (block.flags for block in blocks))
    verdict, patterns, groups = Verdict.of(rows, screener, errors, flags), errors.patterns, flags.largest_groups

    findings = pa.concat_tables(block.findings for block in blocks)
    likeliest_first = to_arrow(np.argsort(-to_numpy(findings["log_odds"]), kind="stable"))
    pattern_columns = {
        "column": [pattern.column for pattern in patterns],
        "kind": [pattern.kind for pattern in patterns],
        "n_cells": np.array([pattern.n_cells for pattern in patterns], np.int64),
        "n_fixable": np.array([pattern.n_fixable for pattern in patterns], np.int64),
        "description": [pattern.description for pattern in patterns],
    }
    group_columns = {
        "group": np.array([number for number, _ in groups], np.int64),
        "n_rows": np.array([group.n_rows for _, group in groups], np.int64),
        "column": [group.column for _, group in groups],
    }
    return Audit(
        verdict.passed,
        verdict.p_value,
        errors.n_likely,
        flags.n_flagged,
        rows.library.frame(arrow_table(pattern_columns)),
        rows.library.frame(findings.select(list(PUBLIC)).take(likeliest_first)),
        rows.library.frame(pa.concat_tables(block.rows for block in blocks), aligned=True),
        rows.library.frame(arrow_table(group_columns)),
        tuple(dict.fromkeys([*rows.notes, *screener.notes])),
        verdict.sentences,
        tuple(pattern.description for pattern in patterns),
    )


class Audited(NamedTuple):
    """One block's summaries, its findings, and its line for each row."""

    errors: Errors
    flags: Flags
    findings: pa.Table
    rows: pa.Table


def audit_block(screener: Screener, schema: Schema, n_kept: int, block: Block) -> Audited:
    """`n_kept` is the number of flagged rows to quote."""
    found = screener.finder.of_block(block)
    result = screener.screen_block(block, found)
    flags = Flags.of(block, result, to_numpy(likely_errors(found.findings)["row"]), n_kept)
    return Audited(Errors.of(block, found.findings, schema), flags, found.findings, result)


class Verdict(NamedTuple):
    passed: bool
    p_value: float
    too_many_flags: bool
    sentences: tuple[str, ...]
    """What was found, with the main thing first."""

    @classmethod
    def of(cls, rows: Rows, screener: Screener, errors: Errors, flags: Flags) -> "Verdict":
        n_rows, alpha = rows.n_rows, screener.alpha
        of_errors = errors_p_value(errors.p_values, n_rows)
        of_flags = flags_p_value(flags.n_flagged, n_rows, alpha, screener.model.n_reference_rows)
        causes = ["its likely errors"] * (of_errors <= alpha) + ["far too many flagged rows"] * (of_flags <= alpha)
        if causes:
            outcome = f"fails, for {' and for '.join(causes)}"
        else:
            outcome = "passes" + ": a clean table of this length could have such findings" * bool(errors.n_likely)
        expected = f"{alpha * n_rows:,.0f}" if alpha * n_rows >= 10 else f"{alpha * n_rows:.2g}"
        sentences = (
            *_on_errors(errors, n_rows),
            f"{flags.n_flagged:,} of {count(n_rows)} flagged as unusual ({percent(flags.n_flagged / n_rows)}); "
            f"chance would flag about {expected} at alpha {alpha:g}.",
            f"The table as a whole {outcome}.",
        )
        return cls(not causes, min(of_errors, of_flags), of_flags <= alpha, sentences)


def _on_errors(errors: Errors, n_rows: int) -> list[str]:
    n_likely, n_fixable = errors.n_likely, errors.n_fixable
    if not n_likely:
        return [f"No likely errors in {count(n_rows)}."]
    sentences = [
        f"{count(n_likely, 'likely error')}, in {errors.n_rows:,} of {count(n_rows)} "
        f"({percent(errors.n_rows / n_rows)})."
    ]
    columns = f" By column: {_tally(errors.by_column)}." if errors.by_column else ""
    sentences.append(f"By kind: {_tally(errors.by_kind)}.{columns}")
    if n_fixable == n_likely:
        sentences.append(f"{'It has' if n_likely == 1 else 'Each has'} a correction that is at least {SURE:.0%} sure.")
    elif n_fixable:
        sentences.append(
            f"For {n_fixable:,} of them the correction is at least {SURE:.0%} sure. "
            f"A person should decide on the other{f' {n_likely - n_fixable:,}' * (n_likely - n_fixable > 1)}."
        )
    else:
        sentences.append(f"No correction is {SURE:.0%} sure, so a person should decide.")
    return sentences


def _tally(counts: Counter[str]) -> str:
    """Such as "misspelling (12), digit (3) and 2 more"."""
    named = ", ".join(f"{name} ({n:,})" for name, n in counts.most_common(_MOST_NAMED))
    return named + f" and {len(counts) - _MOST_NAMED:,} more" * (len(counts) > _MOST_NAMED)
