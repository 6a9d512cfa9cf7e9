"""A table's likely errors, grouped by column and kind of slip, in a summary of bounded size."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ellipsa import kernels
from ellipsa.analyses.excerpts import with_rows
from ellipsa.analyses.verdict import PValueCounts
from ellipsa.arrays import Booleans, Floats
from ellipsa.tables.arrow import holds, to_arrow, to_numpy
from ellipsa.tables.rows import Block
from ellipsa.tables.schema import Schema

LIKELY = 0.5
"""The probability from which a finding is a likely error."""
SURE = 0.9
"""The probability from which `fix` applies a suggestion, unless it is told another."""
N_EXAMPLES = 4
# Past these odds one error is as sure as another, so that many sure errors come before one that is extreme.
_SUREST = math.log(1000)
# What is said of the cells of each kind. Before a bar is the singular, and after it the plural.
_PREDICATES = {
    "misspelling": "is|are misspelt",
    "case or spacing": "differs|differ from the usual spelling in case or spacing",
    "decimal point": "has|have the decimal point in the wrong place",
    "digit": "has|have a wrong digit",
    "sign": "has|have the wrong sign",
    "placeholder": "is|are a| placeholder|placeholders",
    "unit": "is|are in another unit",
    "century": "is|are in the wrong century",
    "year": "has|have the wrong year",
    "day and month": "has|have day and month swapped",
    "a.m. and p.m.": "has|have a.m. and p.m. mixed up",
    "conflict": "disagrees|disagree with other rows about the same thing",
    "another row's value": "does|do not match the rest of the row",
    "another column's value": "belongs|belong in another column",
    "stray text": "cannot be read",
    "cut short": "is|are cut short",
    "malformed": "is|are not written like the others",
    "duplicate row": "repeats|repeat another row",
    "duplicate ID": "repeats|repeat another row's ID",
    "broken rule": "breaks|break a rule",
}
_OTHERWISE = "is|are far from what is expected"


@dataclass(frozen=True)
class Pattern:
    """The likely errors of one kind in one column."""

    column: str | None
    """None for errors of whole rows."""
    kind: str
    noun: str
    n_cells: int
    n_fixable: int
    """How many have a suggestion that is sure enough for `fix`."""
    weight: float
    """The sum of their log odds, by which patterns are ranked."""
    predicates: frozenset[str]
    """What can be said of each cell, which may be more exact than its kind."""
    examples: list[dict[str, Any]]
    """The likeliest findings, each with its row as `with_rows` adds it."""

    def __add__(self, later: "Pattern") -> "Pattern":
        return Pattern(
            self.column,
            self.kind,
            self.noun,
            self.n_cells + later.n_cells,
            self.n_fixable + later.n_fixable,
            self.weight + later.weight,
            self.predicates | later.predicates,
            sorted(self.examples + later.examples, key=lambda line: -line["log_odds"])[:N_EXAMPLES],
        )

    @property
    def description(self) -> str:
        """Such as "22 dates in Release Date are a century late"."""
        predicate = min(self.predicates) if len(self.predicates) == 1 else _PREDICATES.get(self.kind, _OTHERWISE)
        one = self.n_cells == 1
        subject = self.noun + "s" * (not one) + ("" if self.column is None else f" in {self.column}")
        words = (word.split("|")[0 if one else -1] for word in predicate.split())
        return " ".join([f"{self.n_cells:,}", subject, *filter(None, words)])


@dataclass(frozen=True)
class Errors:
    """Add those of a table's blocks to get the table's."""

    n_findings: int
    """Of any probability."""
    by_slip: dict[tuple[str | None, str], Pattern]
    p_values: PValueCounts
    """One for each row that has a likely error."""

    @classmethod
    def of(cls, block: Block, findings: pa.Table, schema: Schema) -> "Errors":
        likely = likely_errors(findings)
        log_odds, rows = to_numpy(likely["log_odds"]), to_numpy(likely["row"])
        fixable = sure_enough(likely, SURE)
        members = defaultdict(list)
        slips = list(zip(likely["column"].to_pylist(), likely["kind"].to_pylist(), strict=True))
        order = np.argsort(-log_odds, kind="stable")
        for line in order.tolist():
            members[slips[line]].append(line)
        quoted = np.array([line for lines in members.values() for line in lines[:N_EXAMPLES]], np.int64)
        examples = iter(with_rows(likely.take(to_arrow(quoted)).to_pylist(), block))

        patterns, suggested = {}, to_numpy(likely["suggested_number"])
        for (name, kind), lines in members.items():
            noun, predicates = "row" if name is None else "value", {_PREDICATES.get(kind, _OTHERWISE)}
            if name in schema.names:
                position = schema.position(name)
                noun = "date" if schema.columns[position].kind == "date" else noun
                written = kernels.to_host(block.values[:, position])[rows[lines] - block.start]
                predicates = _exactly(kind, written, suggested[lines]) or predicates
            weight = float(np.minimum(log_odds[lines], _SUREST).sum())
            own = [next(examples) for _ in lines[:N_EXAMPLES]]
            counts = len(lines), int(fixable[lines].sum())
            patterns[name, kind] = Pattern(name, kind, noun, *counts, weight, frozenset(predicates), own)
        worst_of_row = order[np.unique(rows[order], return_index=True)[1]]
        return cls(len(findings), patterns, PValueCounts.of_errors(log_odds[worst_of_row]))

    def __add__(self, later: "Errors") -> "Errors":
        both = {slip: self.by_slip[slip] + later.by_slip[slip] for slip in self.by_slip.keys() & later.by_slip}
        return Errors(
            self.n_findings + later.n_findings, self.by_slip | later.by_slip | both, self.p_values + later.p_values
        )

    @property
    def patterns(self) -> list[Pattern]:
        """Those with the most evidence first."""
        return sorted(self.by_slip.values(), key=lambda each: (-each.weight, each.column or "", each.kind))

    @property
    def n_likely(self) -> int:
        return sum(pattern.n_cells for pattern in self.by_slip.values())

    @property
    def n_fixable(self) -> int:
        return sum(pattern.n_fixable for pattern in self.by_slip.values())

    @property
    def n_rows(self) -> int:
        """That have a likely error."""
        return self.p_values.n_rows

    @property
    def by_kind(self) -> Counter[str]:
        return sum((Counter({each.kind: each.n_cells}) for each in self.patterns), Counter[str]())

    @property
    def by_column(self) -> Counter[str]:
        counts = Counter[str]()
        for pattern in self.patterns:
            if pattern.column is not None:
                counts[pattern.column] += pattern.n_cells
        return counts


def likely_errors(findings: pa.Table) -> pa.Table:
    return findings.filter(to_arrow(to_numpy(findings["probability"]) >= LIKELY))


def sure_enough(findings: pa.Table, probability: float) -> Booleans:
    """Which suggestions can be applied without a person. No gap is filled, and no row removed."""
    sure = to_numpy(findings["suggestion_probability"]) >= probability
    for name in ("column", "value", "suggestion"):
        sure &= holds(findings[name].is_valid())
    return sure


def _exactly(kind: str, written: Floats, suggested: Floats) -> set[str]:
    """Which way the slips went, where their kind has a direction and most have a suggestion to tell it by."""
    known = ~np.isnan(written + suggested)
    if kind not in ("century", "decimal point") or known.mean() <= 0.5:
        return set()
    written, suggested = written[known], suggested[known]
    if kind == "century":
        return {f"is|are a century {'late' if late else 'early'}" for late in np.unique(written > suggested)}
    if not (written * suggested > 0).all():
        return set()
    powers = np.unique(np.rint(np.log10(written / suggested))).astype(int).tolist()
    return {f"is|are {10 ** abs(power):,} times too {'large' if power > 0 else 'small'}" for power in powers}
