"""Finding the wrong cells of a table, block by block."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.threads import one_blas_thread
from ellipsa.progress import Reporter, silent
from ellipsa.table_model.cells.duplicates import Copies, find_copies, row_hashes
from ellipsa.table_model.cells.findings import (
    LEAST_PROBABILITY,
    PUBLIC,
    SCHEMA,
    as_table,
    cell_findings,
    copy_findings,
    with_conflicts,
)
from ellipsa.table_model.cells.fitting import Examined, fit_block, learnt
from ellipsa.table_model.cells.model import CellModel
from ellipsa.table_model.cells.moving import following
from ellipsa.table_model.cells.populations import excused
from ellipsa.table_model.cells.rates import starting_rates
from ellipsa.table_model.cells.reading import Page
from ellipsa.table_model.cells.sample import Sample, take_sample
from ellipsa.table_model.rules.file import read_rules
from ellipsa.table_model.rules.ruleset import Rules
from ellipsa.tables.arrow import to_numpy
from ellipsa.tables.columns.layout import Layout
from ellipsa.tables.rows import Block, Rows

__all__ = ["PUBLIC", "SCHEMA", "Finder", "Found"]

# Copies are looked for among this many hashes at a time, which is 128 MB.
_MOST_HASHES = 2**24
# The log-odds of a row with no finding.
_NO_FINDING = float(np.log(LEAST_PROBABILITY / 2))


class Found(NamedTuple):
    findings: pa.Table
    """In the order of the rows."""
    log_odds: Floats
    """For each row, that it has a wrong cell or is a copy."""


@dataclass(frozen=True)
class Finder:
    """`Finder(model, layout)` judges each block by the model alone. `alone` and `against` also learn from the table."""

    model: CellModel
    layout: Layout
    rules: Rules | None = None
    fitted: Integers | None = None
    """The table's rows that the model was fitted to."""
    copies: Copies | None = None
    whole: pa.Table | None = None
    """The findings of a table that was short enough to be examined at once."""

    @classmethod
    def alone(cls, rows: Rows, report: Reporter = silent, rules: Any = None) -> "Finder":
        prepared = _prepared(rules, rows)
        sample = take_sample(rows, report)
        examined = fit_block(sample.block, rows.layout, report)
        return cls(examined.model, rows.layout, prepared, sample.positions)._of_table(rows, sample, examined)

    @classmethod
    def against(cls, model: CellModel, rows: Rows, report: Reporter = silent, rules: Any = None) -> "Finder":
        """How often cells are wrong is learnt from the new table, since the reference may be much cleaner."""
        prepared = _prepared(rules, rows)
        sample = take_sample(rows, report)
        model = following(model, model.page(sample.block, rows.layout))
        rates = starting_rates([column.style for column in model.columns], sample.block.values.size)
        with one_blas_thread():
            examined = cls(replace(model, rates=np.maximum(rates, model.rates)), rows.layout)._examined(sample.block)
        examined = learnt(examined)
        return cls(examined.model, rows.layout, prepared)._of_table(rows, sample, examined)

    def of_block(self, block: Block) -> Found:
        start, stop = block.start, block.start + len(block.values)
        if self.whole is None:
            findings = self._found(self._examined(block))
        else:
            first, last = to_numpy(self.whole["row"]).searchsorted([start, stop])
            findings = self.whole[first:last]
        if self.rules is not None:
            findings = self.rules.applied(findings, block, self.layout)
        at, log_odds = to_numpy(findings["row"]) - start, np.full(stop - start, _NO_FINDING)
        # Cells that are rivals share one probability, so the row's is their sum.
        shared = np.minimum(
            np.bincount(at, to_numpy(findings["probability"]), len(log_odds))[at], 1 - LEAST_PROBABILITY
        )
        np.maximum.at(log_odds, at, np.maximum(to_numpy(findings["log_odds"]), np.log(shared / (1 - shared))))
        return Found(findings, log_odds)

    def _of_table(self, rows: Rows, sample: Sample, examined: Examined) -> "Finder":
        if sample.positions is not None:
            return replace(self, copies=self._copies_in(rows))
        finder = replace(self, copies=find_copies(_hashes_of(self.model, examined.page), self.model.habits.identifiers))
        return replace(self, whole=finder._found(examined))

    def _copies_in(self, rows: Rows) -> Copies | None:
        habits = self.model.habits
        if max([habits.rows, *habits.ids]) < LEAST_PROBABILITY:
            return None
        # One array serves every stretch, since the memory of many small ones is not given back.
        n_kinds = 1 + len(habits.identifiers)
        held, found, start, size = np.empty((n_kinds, min(rows.n_rows, _MOST_HASHES // n_kinds)), np.int64), [], 0, 0
        for hashes in rows.stream(partial(_hashes, self.model, self.layout)):
            while hashes.size:
                taken, hashes = np.hsplit(hashes, [held.shape[1] - size])
                held[:, size : size + taken.shape[1]] = taken
                size += taken.shape[1]
                if size == held.shape[1] or start + size == rows.n_rows:
                    found.append(find_copies(held[:, :size], habits.identifiers, start))
                    start, size = start + size, 0
        return Copies._make(map(np.concatenate, zip(*found, strict=True)))

    def _examined(self, block: Block) -> Examined:
        positions, page = np.arange(len(block.values)), self.model.page(block, self.layout)
        own = np.zeros(len(positions), bool)
        if self.fitted is not None:
            own[self.fitted[slice(*self.fitted.searchsorted([block.start, block.start + len(own)]))] - block.start] = (
                True
            )
        rows = self.model.encode(page, own)
        suspects = self.model.examiner(page).suspects(rows)
        suspects = excused(suspects, rows, self.model.populations, self.model.rates)
        return Examined(self.model, page, rows, positions, suspects)

    def _found(self, examined: Examined) -> pa.Table:
        block = examined.page.block
        lines = with_conflicts(cell_findings(examined), examined)
        if self.copies is not None:
            span = slice(*self.copies.rows.searchsorted([block.start, block.start + len(block.values)]))
            lines += copy_findings(self.model, examined.page, Copies._make(each[span] for each in self.copies))
        return as_table(lines)


def _prepared(rules: Any, rows: Rows) -> Rules | None:
    return None if rules is None else read_rules(rules).prepared(rows)


def _hashes(model: CellModel, layout: Layout, block: Block) -> Integers:
    return _hashes_of(model, model.page(block, layout))


def _hashes_of(model: CellModel, page: Page) -> Integers:
    raws = [page.raw(at) for at in range(len(model.columns))]
    return row_hashes(raws, model.habits.identifiers, len(page.block.values))
