"""Screening blocks of rows: a p-value for each, from the row as a whole and from its cells."""

import dataclasses
import itertools
import math
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa import kernels
from ellipsa.arrays import Array, Booleans, Floats, Integers
from ellipsa.table_model.cells.finder import Finder, Found
from ellipsa.table_model.cells.reasons import quoted
from ellipsa.table_model.filling.forecasts import Forecasts
from ellipsa.table_model.filling.rounding import Rounding
from ellipsa.table_model.rows.blame import MOST_BLAMED, blame, expected_in
from ellipsa.table_model.rows.far_groups import FarGroups
from ellipsa.table_model.rows.reasons import reasons
from ellipsa.table_model.rows.scorer import Scorer
from ellipsa.tables.arrow import arrow_table, text_array, to_arrow, to_numpy
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import Schema
from ellipsa.values import FitInfo

# The score of a row that is as likely to hold an error as not: just past a p-value of 0.01, so that it is flagged.
_LIKELY_ERROR = math.log(101)
# The log-odds of 95%.
_SURE = 3.0
# The score of what no ordinary row holds, such as a word among numbers. Its p-value is 0.
_CERTAIN = 1000.0
# In a row that holds an error, another cell is named from this probability.
_WORTH_NAMING = 0.25
_IN_A_GROUP = "; one of a group of similar rows, far from the rest"
_EXPLAINING = ["row", "column", "reason", "suggested_number"]
_NUMBERS = ("value", "expected", "lower", "upper")


class RowModel(Protocol):
    """The parts of a table model that judge rows."""

    @property
    def schema(self) -> Schema: ...
    @property
    def scorer(self) -> Scorer: ...
    @property
    def rounding(self) -> Rounding: ...
    @property
    def n_reference_rows(self) -> float: ...
    @property
    def fit_info(self) -> FitInfo | None: ...
    def with_conditions(self, values: Array) -> Array: ...


@dataclasses.dataclass(frozen=True)
class Screener:
    model: RowModel
    finder: Finder
    alpha: float
    alone: bool = False
    """Whether the model was fitted to the rows that are screened. Otherwise p-values are conformal."""
    groups: FarGroups | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        notes = () if self.model.fit_info is None else self.model.fit_info.notes
        n_rows = self.model.n_reference_rows
        if not self.alone and self.alpha * (n_rows + 1) < 1:
            notes += (
                f"The reference has {n_rows:,.0f} rows, too few for alpha {self.alpha:g}, so p-values under "
                f"1/{n_rows + 1:,.0f} extend into the model's tail.",
            )
        return notes

    def screen(self, rows: Rows) -> Any:
        return rows.frame(lambda block: self.screen_block(block).drop_columns("group"))

    def screen_block(self, block: Block, found: Found | None = None) -> pa.Table:
        """The result's columns, and `group`: a far group's number, counted from 1, or null."""
        found = _without_duplicates(self.finder.of_block(block) if found is None else found, block.start)
        values, of_cells = self._values(block), self._scores_of_cells(block, found)
        scores = np.maximum(self.model.scorer.scores(values), of_cells)
        if block.strays is not None:
            np.maximum.at(scores, block.strays.rows, self.model.scorer.novelties[block.strays.columns])
        p_values, threshold = np.exp(-scores), -math.log(self.alpha)
        flagged = p_values <= self.alpha
        rows = np.flatnonzero(flagged)
        values = values[rows]
        groups = np.full(len(rows), -1)
        if self.groups is not None:
            groups = self.groups.of(self.model.scorer.mixtures.encoding.encode(values).numbers)

        # A doubtful finding explains its row only where it is what flags it: the mixtures may know better.
        findings = found.findings.sort_by([("row", "ascending"), ("log_odds", "descending")])
        owners = to_numpy(findings["row"]) - block.start
        telling = (np.diff(owners, prepend=-1) > 0) | (to_numpy(findings["probability"]) >= _WORTH_NAMING)
        telling &= of_cells[owners] >= min(threshold, _LIKELY_ERROR)
        findings = findings.select(_EXPLAINING).filter(to_arrow(telling))
        findings = self._with_new_labels(findings, block, threshold)
        has_finding = np.isin(block.start + rows, to_numpy(findings["row"]))
        parts = [
            self._by_findings(values[has_finding], findings, block.start + rows[has_finding]),
            self._by_mixtures(values[~has_finding], threshold),
        ]
        details = pa.concat_tables(parts).take(to_arrow(np.argsort(np.argsort(~has_finding, kind="stable"))))
        explained = dict(zip(details.column_names, details.columns, strict=True))
        if (groups >= 0).any():
            pairs = zip(details["reason"].to_pylist(), (groups >= 0).tolist(), strict=True)
            explained["reason"] = text_array([reason + _IN_A_GROUP * grouped for reason, grouped in pairs])
        explained["group"] = to_arrow(groups + 1, groups < 0)
        places = to_arrow(flagged.cumsum() - 1, ~flagged)
        spread = {name: column.take(places) for name, column in explained.items()}
        return arrow_table({"score": scores, "p_value": p_values, "flagged": flagged, **spread})

    def _scores_of_cells(self, block: Block, found: Found) -> Floats:
        """(n,): minus the log of a p-value, from the odds that each row holds an error."""
        # Doubtful findings are many, so they count for less than their odds. So do the odds of a near-certainty,
        # which say how plain the slip is, and not how far the row.
        odds = np.where(found.log_odds < 0, 2 * found.log_odds, _SURE * np.arcsinh(found.log_odds / _SURE))
        scores = (_LIKELY_ERROR + odds).clip(None, _CERTAIN)
        if block.strays is not None:
            words = block.strays.rows[self._numeric[block.strays.columns]]
            scores[words[found.log_odds[words] >= 0]] = _CERTAIN
        return scores

    @cached_property
    def _numeric(self) -> Booleans:
        """For each column of the schema, and at -1 for any other."""
        return np.array([column.kind != "category" for column in self.model.schema.columns] + [False])

    def _values(self, block: Block) -> Floats:
        return np.asarray(kernels.to_host(self.model.with_conditions(block.values)), np.float64)

    def _with_new_labels(self, findings: pa.Table, block: Block, threshold: float) -> pa.Table:
        """And a line for each unseen label that flags a row which has no finding."""
        if block.strays is None:
            return findings
        names, (rows, columns, texts) = self.model.schema.names, block.strays
        new = (self.model.scorer.novelties[columns] >= threshold) & ~np.isin(
            block.start + rows, to_numpy(findings["row"])
        )
        named, labels = [names[column] for column in columns[new]], itertools.compress(texts, new)
        sentences = [
            f"{name} is {quoted(text)}, a label not seen before" for name, text in zip(named, labels, strict=True)
        ]
        lines = (block.start + rows[new], named, sentences, np.full(len(named), np.nan))
        return pa.concat_tables([findings, arrow_table(dict(zip(_EXPLAINING, lines, strict=True)))])

    def _by_mixtures(self, values: Floats, threshold: float) -> pa.Table:
        if not len(values):
            return self._details([], np.empty(0, np.int64), np.empty((4, 0)), [])
        model = self.model
        blamed = blame(model.scorer, values, threshold)
        blamed = blamed._replace(cells=self._bounded(blamed.cells))
        worst = blamed.cells.take(blamed.cells.rows.searchsorted(np.arange(len(values))))
        numbers = np.array([values[worst.rows, worst.columns], worst.values, worst.lower, worst.upper])
        names = text_array(model.schema.names).take(to_arrow(worst.columns))
        sentences = reasons(model.schema, model.rounding, model.scorer.informants, values, blamed)
        return self._details(names, worst.columns, numbers, sentences)

    def _by_findings(self, values: Floats, findings: pa.Table, rows: Integers) -> pa.Table:
        """A row's likeliest finding, and in the reason its other suspect cells. The interval is the mixtures'."""
        if not len(values):
            return self._details([], np.empty(0, np.int64), np.empty((4, 0)), [])
        findings = findings.sort_by("row")  # stable, so each row's likeliest stays first
        owners, texts = to_numpy(findings["row"]), findings["reason"].to_pylist()
        firsts = owners.searchsorted(rows)
        counts = np.minimum(owners.searchsorted(rows, "right") - firsts, MOST_BLAMED)
        sentences = ["; ".join(texts[first : first + count]) for first, count in zip(firsts, counts, strict=True)]

        best, positions = findings.take(to_arrow(firsts)), {name: at for at, name in enumerate(self.model.schema.names)}
        columns = np.array([positions.get(name, -1) for name in best["column"].to_pylist()])
        numbers = np.full((4, len(rows)), np.nan)
        numbers[0] = values[np.arange(len(rows)), columns]
        hidden = columns[:, None] == np.arange(values.shape[1])
        cells = self._bounded(expected_in(self.model.scorer.mixtures, values, hidden))
        numbers[1:, cells.rows] = cells.values, cells.lower, cells.upper
        suggested = to_numpy(best["suggested_number"])
        numbers[1] = np.where(np.isnan(suggested), numbers[1], suggested)
        # Where the finding rests on evidence that the mixtures lack, such as a key, their interval says nothing.
        numbers[2:, (suggested < numbers[2]) | (suggested > numbers[3])] = np.nan
        return self._details(best["column"], columns, numbers, sentences)

    def _bounded(self, cells: Forecasts) -> Forecasts:
        rounding, labels = self.model.rounding.take(cells.columns), np.isnan(cells.lower)
        values = np.where(labels, cells.values, rounding.bounded(cells.values))
        return cells._replace(values=values, lower=rounding.bounded(cells.lower), upper=rounding.bounded(cells.upper))

    def _details(self, names: Any, columns: Integers, numbers: Floats, sentences: list[str]) -> pa.Table:
        """`columns` are positions in the schema, or -1 for a carried column or a whole row."""
        cells = {name: to_arrow(each, ~self._numeric[columns]) for name, each in zip(_NUMBERS, numbers, strict=True)}
        return arrow_table({"column": names, **cells, "reason": sentences})


def _without_duplicates(found: Found, start: int) -> Found:
    """A copy is no stranger than its original, and which of them is the copy depends on the order of the rows."""
    duplicate = to_numpy(pc.match_like(found.findings["evidence"], "duplicate"), null=False)
    if not duplicate.any():
        return found
    rows, log_odds = to_numpy(found.findings["row"]) - start, found.log_odds.copy()
    log_odds[rows[duplicate]] = -np.inf
    np.maximum.at(log_odds, rows[~duplicate], to_numpy(found.findings["log_odds"])[~duplicate])
    return Found(found.findings.filter(to_arrow(~duplicate)), log_odds)
