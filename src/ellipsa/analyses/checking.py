"""Whether a new load of a table is like the past ones."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ellipsa import storage
from ellipsa.arrays import ColumnKey, Integers, TableLike
from ellipsa.display import NotebookTable, printable, summary_html
from ellipsa.errors import EllipsaError, require_share
from ellipsa.progress import Progress, Reporter, reporting, silent
from ellipsa.table_model.cells.fitting import fit_cells
from ellipsa.table_model.cells.model import CellModel
from ellipsa.table_model.loads.errors import error_rates
from ellipsa.table_model.loads.fitting import fit_history
from ellipsa.table_model.loads.history import History, Judgement
from ellipsa.table_model.loads.measures import Estimate, Key
from ellipsa.table_model.loads.problems import Problem, changed_columns, header_rows, problems_of, retyped_columns
from ellipsa.table_model.loads.sample import Load, loads_in
from ellipsa.table_model.loads.wording import moment
from ellipsa.table_model.model import TableModel
from ellipsa.table_model.rules.cells import Cells
from ellipsa.table_model.rules.file import read_rules
from ellipsa.table_model.rules.ruleset import BROKEN_RULE, Rules, cells_of
from ellipsa.tables.arrow import arrow_table, text_array
from ellipsa.tables.file import EmptyTableError, PathLike
from ellipsa.tables.libraries import ARROW, Library
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block, Rows
from ellipsa.tables.schema import Schema, position_of
from ellipsa.values import Fitted

_NO_COLUMNS = Schema((), named=True)
_LOAD = "(load)"


class Past(NamedTuple):
    """What is known of the past loads."""

    history: History
    cells: CellModel | None
    model: TableModel | None = None

    @classmethod
    def of(cls, model: Any) -> "Past":
        if not isinstance(model, TableModel):
            raise EllipsaError(f"against is a {type(model).__name__}. Give past loads, or a model from el.fit.table.")
        if model.history is None:
            raise EllipsaError("This model was saved without its rules and its history of loads. Fit it again.")
        return cls(model.history, model.cells, model)

    @classmethod
    def fit(cls, rows: Rows, batch: ColumnKey | None, report: Reporter) -> "Past":
        cells = fit_cells(rows, report)
        return cls(fit_history(rows, cells, batch, report), cells)

    @classmethod
    def of_loads(cls, tables: Sequence[TableLike], report: Reporter = silent, **choices: Any) -> "Past":
        """Each table is one load. `choices` are those of `open_rows`."""
        parts = []
        for index, rows in enumerate(filter(None, map(open_load, tables))):
            cells = rows.joined(functools.partial(cells_of, layout=rows.layout))
            parts.append(cells.append_column(_LOAD, text_array([f"load {index}"] * len(cells))))
        try:
            stacked = pa.concat_tables(parts, promote_options="permissive")
        except pa.ArrowException as error:
            raise EllipsaError(f"The past loads do not fit together: {error}. Give each the same types.") from None
        past = cls.fit(open_rows(stacked, mixed=True, keep_strays=True, **choices), _LOAD, report)
        return past._replace(history=past.history._replace(notes=past.history.notes[not past.history.is_short :]))


class LoadEvidence(NamedTuple):
    """What a load was judged by."""

    history: History
    load: Load
    statistics: dict[Key, Estimate]
    judgement: Judgement


@dataclass(frozen=True, repr=False)
class Check:
    """What `check` found."""

    passed: bool
    p_value: float
    """The chance that a normal load would be as far out of line in any respect. It is 0 for a certain fault."""
    n_rows: int
    notes: tuple[str, ...]
    found: Sequence[Problem]
    """`problems`, as a list."""
    _library: Library = ARROW
    _model: TableModel | None = None
    evidence: LoadEvidence | None = None

    @functools.cached_property
    def problems(self) -> Any:
        """A frame with a line for each: `column` (null for the load as a whole), `kind`, `p_value` and `detail`."""
        return self._library.frame(problem_table(self.found))

    def updated_model(self) -> TableModel:
        """The model with this load added to its history, whether or not it passed. The old rows are not needed."""
        if self._model is None or self._model.history is None:
            raise EllipsaError("Only a model can take in a load. Check against one from ellipsa fit or el.fit.table.")
        if self.evidence is None or any(each.kind.startswith("column") for each in self.found):
            raise EllipsaError("A load with no rows, or with other columns, cannot be added to the model. Fit again.")
        history, load, found, _ = self.evidence
        day = history.median(load, history.clock)
        name = "an added load" if np.isnan(day) else f"the load of {moment(np.floor(day))}"
        return self._model._replace(history=history.with_load(load, name, found))

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [self._verdict(), *(f"  {each.detail}" for each in self.found), *self.notes]
        return "\n".join(map(printable, lines))

    def _repr_html_(self) -> str:
        found = NotebookTable("", [("problem", [each.detail for each in self.found])]) if self.found else ""
        return summary_html(self._verdict(), found, {"rows": self.n_rows, "p-value": self.p_value}, self.notes)

    def _verdict(self) -> str:
        n = len(self.found)
        return "The load passed." if self.passed else f"The load failed, with {n:,} problem{'s' * (n > 1)}."


def check(
    table: TableLike,
    against: Any,
    rules: PathLike | None = None,
    *,
    batch: ColumnKey | None = None,
    alpha: float = 0.01,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    progress: Progress = None,
) -> Check:
    """Pass or fail a new load, by how past loads have varied. It reads the load in bounded memory.

    Args:
        against: A model from `fit.table`, or the path of one. Or the past loads: a folder with a file for each, a
            list of frames, or one table, which is cut by `batch` or else by its dates.
        rules: A rules file that the load must keep too.
        batch: The column of `against` whose days or values are the past loads.
        alpha: The load fails if its p-value is at most this.
        ignore: Columns that are not checked.
        categorical: Number columns of `against` to treat as categories.
    """
    require_share("alpha", alpha)
    ignore = [ignore] if isinstance(ignore, str | int) else ignore
    held = None if rules is None else read_rules(rules)
    with reporting(progress) as report:
        if isinstance(against, str | os.PathLike) and storage.is_model_file(against):
            against = storage.load(against)
        if isinstance(against, Fitted):
            if batch is not None or categorical:
                raise EllipsaError("A model has settled its loads and categories. Give those options to el.fit.table.")
            return check_load(open_load(table, report), Past.of(against), held, alpha, ignore, report)
        choices: dict[str, Any] = {"ignore": ignore, "categorical": categorical, "report": report}
        if isinstance(against, list | tuple) and against and all(map(_is_table, against)):
            past = Past.of_loads(against, **choices)
        else:
            past = Past.fit(open_rows(against, mixed=True, keep_strays=True, **choices), batch, report)
        result = check_load(open_load(table, report), past, held, alpha, (), report)
        return replace(result, notes=result.notes or past.history.notes)


def open_load(table: TableLike, report: Reporter = silent) -> Rows | None:
    """A load's cells as written, or None if it has no rows. `Profile.reading_in` says how they are read."""
    try:
        rows = open_rows(table, like=_NO_COLUMNS, mixed=True, report=report)
    except EmptyTableError:
        return None
    return rows if rows.n_rows else None


def check_load(
    rows: Rows | None,
    past: Past,
    rules: Rules | None,
    alpha: float,
    ignore: Sequence[ColumnKey],
    report: Reporter,
) -> Check:
    history, cells, model = past
    if rows is None:
        return Check(False, 0.0, 0, (), [Problem(None, "row count", 0.0, "the load has no rows")], _model=model)
    names = [reading.name for reading in rows.layout.readings]
    known = list(dict.fromkeys([*history.columns, *history.unchecked, *names]))
    ignored = {known[position_of(key, known)] for key in ignore}
    problems = changed_columns(history, names, ignored)
    if rules is not None:
        rules = rules.prepared(rows, lost=[*ignored, *(name for name in history.columns if name not in names)])

    report("Checking", 0, rows.n_rows)
    layout = rows.layout
    readings = {each.name: each.reading_in(layout.origin) for each in history.profiles if each.name not in ignored}
    batch = history.batch
    read = rows.reduce(lambda block: _Read.of(block, Cells(cells_of(block, layout), readings), batch, rules))
    load, history = read.load, history.suited_to(read.load)
    found = history.measure(load, {name: rules.labels(name) for name in readings} if rules else None)
    found |= error_rates(None if history.is_short else cells, history.profiles, [load])[0]
    for name in (each.name for each in history.profiles if each.is_respelt(layout.origin)):
        found.pop(Key("new shapes", name), None)
    judgement = history.judge(load, found)
    retyped = [] if layout.origin.all_text else list(retyped_columns(history, load))
    unusual = problems_of(history, load, judgement, alpha)
    problems += [*retyped, *(each for each in unusual if all(each.column != other.column for other in retyped))]
    problems += read.repeated_headers(history, rows) + (read.broken_rules(rules, rows) if rules else [])
    p_value = min([float(np.nanmin(judgement.p_values)), *(each.p_value for each in problems)])
    notes = history.notes[:1] * history.is_short
    evidence = LoadEvidence(history, load, found, judgement)
    return Check(not problems, p_value, rows.n_rows, notes, problems, rows.library, model, evidence)


def problem_table(problems: Sequence[Problem]) -> pa.Table:
    return arrow_table(
        {
            "column": [each.column for each in problems],
            "kind": [each.kind for each in problems],
            "p_value": np.array([each.p_value for each in problems], np.float64),
            "detail": [each.detail for each in problems],
        }
    )


@dataclass(frozen=True)
class _Read:
    load: Load
    counts: Integers
    """For each rule, how many rows break it, and last of all how many repeat the header."""
    firsts: list[int | None]

    @classmethod
    def of(cls, block: Block, cells: Cells, batch: Sequence[str], rules: Rules | None) -> "_Read":
        broken = [rows for _, rows in rules.broken(cells)] if rules else []
        broken.append(header_rows(cells.table))
        firsts = [block.start + int(rows[0]) if len(rows) else None for rows in broken]
        return cls(
            loads_in(cells, [np.arange(len(cells))], batch)[0], np.array(list(map(len, broken)), np.int64), firsts
        )

    def __add__(self, other: "_Read") -> "_Read":
        firsts = [later if own is None else own for own, later in zip(self.firsts, other.firsts, strict=True)]
        return _Read(self.load + other.load, self.counts + other.counts, firsts)

    def repeated_headers(self, history: History, rows: Rows) -> list[Problem]:
        n, first = int(self.counts[-1]), self.firsts[-1]
        # A table of labels alone may have such a row in earnest.
        if first is None or all(name in (each.labels or ()) for name, each in history.extents.items()):
            return []
        return [Problem(None, "repeated header", 0.0, f"{_rows_that('repeat', n, first, rows)} the header")]

    def broken_rules(self, rules: Rules, rows: Rows) -> list[Problem]:
        problems = []
        for rule, n, first in zip(rules.rules, self.counts[:-1].tolist(), self.firsts[:-1], strict=True):
            if first is not None and (rows.n_rows - n) / rows.n_rows < rule.mostly:
                detail = f"{_rows_that('break', n, first, rows)} a rule: {rule.statement}"
                problems.append(Problem(rule.names[0], BROKEN_RULE, 0.0, detail))
        return problems


def _rows_that(verb: str, n: int, first: int, rows: Rows) -> str:
    place = rows.layout.origin.where(first) or f"row {first + (rows.layout.origin.file is not None)}"
    return f"1 row, at {place}, {verb}s" if n == 1 else f"{n:,} rows, the first at {place}, {verb}"


def _is_table(item: Any) -> bool:
    return isinstance(item, str | os.PathLike) or hasattr(type(item), "columns") or getattr(item, "ndim", 0) == 2
