"""Screening blocks of rows: a p-value for each, from the row as a whole and from its cells."""

import dataclasses
import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ellipsa import kernels
from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.table_model.cells.finder import Finder, Found
from ellipsa.table_model.filling.forecasts import Forecasts
from ellipsa.table_model.rows.blame import MOST_BLAMED, blame, expected_in
from ellipsa.table_model.rows.far_groups import FarGroups
from ellipsa.table_model.rows.reasons import reasons
from ellipsa.tables.arrow import arrow_table, text_array, to_arrow, to_numpy
from ellipsa.tables.rows import Block, Rows

if TYPE_CHECKING:
    from ellipsa.table_model.model import TableModel

# The score of a row that is as likely to hold an error as not: just past a p-value of 0.01, so that it is flagged.
_LIKELY_ERROR = math.log(101)
# The log-odds of 95%.
_SURE = 3.0
# The score of what no ordinary row holds, such as a word among numbers. Its p-value is 0.
_CERTAIN = 1000.0
# A finding of less than a tenth's probability is a weaker account of a flagged row than the mixtures give.
_EXPLAINING_LOG_ODDS = math.log(1 / 9)
_IN_A_GROUP = "; one of a group of similar rows, far from the rest"
_DETAILS = pa.schema(
    {
        "column": pa.string(),
        **dict.fromkeys(("value", "expected", "lower", "upper"), pa.float64()),
        "reason": pa.string(),
    }
)


@dataclasses.dataclass(frozen=True)
class Screener:
    model: "TableModel"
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

    def scores(self, block: Block, found: Found) -> Floats:
        """(n,): minus the log of each row's p-value, which is the smaller of the whole row's and its cells'."""
        # Doubtful findings are many, so they count for less than their odds. So do the odds of a near-certainty,
        # which say how plain the slip is, and not how far the row.
        odds = np.where(found.log_odds < 0, 2 * found.log_odds, _SURE * np.arcsinh(found.log_odds / _SURE))
        scores = np.maximum(self.model.scorer.scores(self._values(block)), (_LIKELY_ERROR + odds).clip(None, _CERTAIN))
        if block.strays is not None:
            words = block.strays.rows[self._numeric[block.strays.columns]]
            scores[words[found.log_odds[words] >= 0]] = _CERTAIN
        return scores

    def screen_block(self, block: Block, found: Found | None = None) -> pa.Table:
        """The result's columns, and `group`: a far group's number, counted from 1, or null."""
        found = self.finder.of_block(block) if found is None else found
        scores = self.scores(block, found)
        p_values = np.exp(-scores)
        flagged = p_values <= self.alpha
        rows = np.flatnonzero(flagged)
        values = self._values(block)[rows]
        groups = np.full(len(rows), -1)
        if self.groups is not None:
            groups = self.groups.of(self.model.scorer.mixtures.encoding.encode(values).numbers)

        has_finding = found.log_odds[rows] >= min(_EXPLAINING_LOG_ODDS, (-math.log(self.alpha) - _LIKELY_ERROR) / 2)
        parts = [
            self._by_findings(values[has_finding], found.findings, block.start + rows[has_finding]),
            self._by_mixtures(values[~has_finding]),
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

    @cached_property
    def _numeric(self) -> Booleans:
        """For each column of the schema, and at -1 for any other."""
        return np.array([column.kind != "category" for column in self.model.schema.columns] + [False])

    def _values(self, block: Block) -> Floats:
        return np.asarray(kernels.to_host(self.model.with_conditions(block.values)), np.float64)

    def _by_mixtures(self, values: Floats) -> pa.Table:
        if not len(values):
            return _DETAILS.empty_table()
        model = self.model
        blamed = blame(model.scorer, values, -math.log(self.alpha))
        blamed = blamed._replace(cells=self._bounded(blamed.cells))
        worst = blamed.cells.take(blamed.cells.rows.searchsorted(np.arange(len(values))))
        numbers = np.array([values[worst.rows, worst.columns], worst.values, worst.lower, worst.upper])
        names = text_array(model.schema.names).take(to_arrow(worst.columns))
        sentences = reasons(model.schema, model.rounding, model.scorer.informants, values, blamed)
        return self._details(names, worst.columns, numbers, sentences)

    def _by_findings(self, values: Floats, findings: pa.Table, rows: Integers) -> pa.Table:
        """A row's likeliest finding, and in the reason its other likely errors. The interval is the mixtures'."""
        if not len(values):
            return _DETAILS.empty_table()
        findings = findings.sort_by([("row", "ascending"), ("log_odds", "descending")])
        owners, likely = to_numpy(findings["row"]), to_numpy(findings["log_odds"]) >= 0
        firsts, texts = owners.searchsorted(rows), findings["reason"].to_pylist()
        counts = np.bincount(rows.searchsorted(owners[likely]), minlength=len(rows)).clip(1, MOST_BLAMED)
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
        arrays = [names, *(to_arrow(each, ~self._numeric[columns]) for each in numbers), text_array(sentences)]
        return pa.Table.from_arrays(arrays, schema=_DETAILS)
