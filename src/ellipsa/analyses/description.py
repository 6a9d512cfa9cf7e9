"""A first look at a table or a table model: its columns, their strongest dependences, and its clusters."""

import dataclasses
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ellipsa import kernels
from ellipsa.analyses.clusters import find_clusters, traits
from ellipsa.analyses.information import dependences, differential_entropy
from ellipsa.analyses.ranks import MISSING, codes
from ellipsa.arrays import ColumnKey, Floats, Integers, Seed
from ellipsa.display import printable
from ellipsa.distributions.information import entropy
from ellipsa.distributions.parameters import generator
from ellipsa.errors import EllipsaError
from ellipsa.fit.covariance.incomplete import Observed, merged_observed, observed_in
from ellipsa.linalg.covariance import require_full_covariance_fits
from ellipsa.progress import Progress, reporting
from ellipsa.table_model.filling.samples import sample_values
from ellipsa.table_model.model import TableModel
from ellipsa.tables.arrow import arrow_table, to_arrow
from ellipsa.tables.coding import describe_value
from ellipsa.tables.columns.layout import unread_notes
from ellipsa.tables.libraries import Library
from ellipsa.tables.memory import ArrayRows
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block, Rows, choose_rows
from ellipsa.tables.schema import Column, Schema
from ellipsa.tables.states import gaps_of, state_codes
from ellipsa.values import Fitted

_SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 2**21
_CLUSTERED_ROWS = 2000
_DEPENDENCES = 20


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Description:
    """Three frames about a table. Printing it gives a summary."""

    n_rows: int
    """Of the table, or that the model was fitted to."""
    columns: Any
    """A line per column: column, type, missing, mean, sd, min, max, entropy, levels, typical.

    `missing` is a share. It, `min` and `max` are null for a model. Dates count in days, and times of day in seconds.
    `entropy` is in nats, and for a
    number depends on its units. `typical` is the median, or the commonest level with its share.
    """
    dependences: Any
    """The strongest pairs: a, b, strength, correlation, mutual_information.

    `strength` is the size of the correlation that would carry this much information between two normal columns.
    """
    clusters: Any
    """Largest first: cluster, share, description."""
    notes: tuple[str, ...]
    _summary: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join(map(printable, self._summary + self.notes))


def describe(
    table: Any,
    *,
    ignore: Sequence[ColumnKey] = (),
    categorical: Sequence[ColumnKey] = (),
    rng: Seed = 0,
    progress: Progress = None,
) -> Description:
    """Summarise a table, or a `TableModel` through rows drawn from it.

    Missing shares, means, sds, ranges and the shares of levels take one pass over every row. The rest is from a sample
    of at most 20,000 rows.

    Args:
        ignore: Columns to leave out.
        categorical: Number columns to treat as categories.
    """
    rng = generator(rng)
    with reporting(progress) as report:
        if isinstance(table, TableModel):
            if len(categorical):
                raise EllipsaError("A model's columns already have their types. Pass categorical when fitting it.")
            rows, n_rows = _drawn(table, ignore, rng), round(table.fit_info.n_rows or 0) if table.fit_info else 0
        elif isinstance(table, Fitted):
            raise EllipsaError(f"This is a {type(table).__name__}. Give a table, or a model from fit.table.")
        else:
            rows = open_rows(table, mixed=True, ignore=ignore, categorical=categorical, keep_strays=True, report=report)
            n_rows = rows.n_rows
        if not rows.n_rows:
            raise EllipsaError("The table has no rows. Give at least one.")
        require_full_covariance_fits(len(rows.schema.columns))
        values = np.asarray(rows.sample(_sample_size(rows.schema), rng).values, np.float64)
        report("Summarising columns", 0, 3)
        columns, unread = _columns(rows, values, are_real=not isinstance(table, TableModel))
        report("Measuring dependences", 1, 3)
        pairs = _dependences(rows.schema, values, n_rows)
        report("Looking for clusters", 2, 3)
        clusters = _clusters(rows.schema, values[choose_rows(len(values), min(n_rows, _CLUSTERED_ROWS), rng)], rng)

    notes = rows.notes + unread
    if len(values) < rows.n_rows:
        notes += (f"Medians, numbers' entropies, dependences and clusters are from {len(values):,} sampled rows.",)
    frame, summary = rows.library.frame, _summary(n_rows, columns, pairs, clusters)
    return Description(n_rows, frame(columns), frame(pairs), frame(clusters), notes, summary)


def _sample_size(schema: Schema) -> int:
    return min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(schema.columns))


def _drawn(model: TableModel, ignore: Sequence[ColumnKey], rng: np.random.Generator) -> Rows:
    values = sample_values(model.filler, _sample_size(model.schema), rng)
    ignored = {model.schema.position(key) for key in ([ignore] if isinstance(ignore, str | int) else ignore)}
    kept = [position for position in range(values.shape[1]) if position not in ignored]
    if not kept:
        raise EllipsaError("Every column is ignored. Leave at least one.")
    rows = ArrayRows(values[:, kept], model.schema.select(kept))
    rows.library, rows.notes = (
        Library(model.library),
        (f"These figures are from {len(values):,} rows drawn from the model.",),
    )
    return rows


class _Totals(NamedTuple):
    observed: Observed
    """Of the cells' distances from an origin, in a unit that keeps their squares within floating point."""
    levels: list[Integers]
    """The count of each level, or of each state."""
    n_gaps: Integers
    n_strays: Integers
    lows: Floats
    highs: Floats

    def __add__(self, other: "_Totals") -> "_Totals":  # type: ignore[override]
        return _Totals(
            merged_observed(self.observed, other.observed),
            list(map(np.add, self.levels, other.levels)),
            self.n_gaps + other.n_gaps,
            self.n_strays + other.n_strays,
            np.fmin(self.lows, other.lows),
            np.fmax(self.highs, other.highs),
        )


def _totals(block: Block, schema: Schema, origins: Floats, units: Floats) -> _Totals:
    values = np.asarray(kernels.to_host(block.values), np.float64)
    levels = [
        np.bincount((codes if column.levels else state_codes)(cells) - MISSING, minlength=len(named) + 1)[1:]
        if (named := column.levels or column.states)
        else np.zeros(0, int)
        for column, cells in zip(schema.columns, values.T, strict=True)
    ]
    n_strays = np.bincount(block.strays.columns if block.strays else np.zeros(0, int), minlength=len(levels))
    lows, highs = (end.reduce(values, axis=0, initial=np.nan) for end in (np.fmin, np.fmax))
    return _Totals(
        observed_in(Block(values / units - origins / units)), levels, gaps_of(block).sum(axis=0), n_strays, lows, highs
    )


def _columns(rows: Rows, sample: Floats, are_real: bool) -> tuple[Any, tuple[str, ...]]:
    """A line for each column, and any note on cells that could not be read."""
    present = [cells[~np.isnan(cells)] for cells in sample.T]
    medians = np.array([np.quantile(cells, 0.5, method="lower") if len(cells) else np.nan for cells in present])
    # A power of two divides exactly.
    origins, units = (
        np.nan_to_num(medians),
        np.ldexp(0.5, np.frexp([np.abs(cells).max(initial=0) for cells in present])[1]),
    )
    totals = partial(_totals, schema=rows.schema, origins=origins, units=units)
    observed, levels, n_gaps, n_strays, lows, highs = rows.reduce(totals)

    lines = []
    modelled = iter(range(len(present)))
    for reading in rows.layout.readings:
        if reading.carried:
            missing = math.nan if reading.n_missing is None else reading.n_missing / rows.n_rows
            lines.append(_Line(reading.name, reading.role, missing))
        elif reading.role in ("number", "date", "category"):
            at = next(modelled)
            column, count = rows.schema.columns[at], observed.counts[at]
            line = _Line(column.name, column.kind, n_gaps[at] / rows.n_rows if are_real else math.nan)
            if count and column.kind == "category":
                line = _with_levels(line, column, levels[at])
            elif count:
                shares = zip(column.states, 100 * levels[at] / rows.n_rows, strict=False)
                line = line._replace(
                    type="time" if column.time_of_day else column.kind,
                    mean=origins[at] + observed.means[at] * units[at],
                    sd=math.sqrt(observed.squares[at] / (count - 1)) * units[at] if count > 1 else math.nan,
                    min=lows[at] if are_real else math.nan,
                    max=highs[at] if are_real else math.nan,
                    entropy=differential_entropy(present[at]),
                    typical=describe_value(column, medians[at], 6)
                    + "".join(f", or {state} ({share:.2g}%)" for state, share in shares),
                )
            lines.append(line)
    fields = dict(zip(_Line._fields, map(list, zip(*lines, strict=True)), strict=True))
    numbers = {name: np.array(fields[name]) for name in ("missing", "mean", "sd", "min", "max", "entropy", "levels")}
    table = arrow_table({**fields, **numbers, "levels": to_arrow(numbers["levels"], numbers["levels"] == 0)})
    return table, unread_notes(dict(zip(rows.schema.names, n_strays.tolist(), strict=True)))


class _Line(NamedTuple):
    column: str
    type: str
    missing: float
    mean: float = math.nan
    sd: float = math.nan
    min: float = math.nan
    max: float = math.nan
    entropy: float = math.nan
    levels: int = 0
    typical: str | None = None


def _with_levels(line: _Line, column: Column, counts: Integers) -> _Line:
    shares = counts / counts.sum()
    typical = f"{column.levels[shares.argmax()]} ({shares.max():.0%})"
    return line._replace(entropy=float(entropy(shares)), levels=int(np.count_nonzero(counts)), typical=typical)


def _dependences(schema: Schema, values: Floats, n_rows: int) -> Any:
    found = dependences(schema.columns, values, n_rows)[:_DEPENDENCES]
    information = np.array([each.information for each in found])
    return arrow_table(
        {
            "a": [schema.names[each.first] for each in found],
            "b": [schema.names[each.second] for each in found],
            "strength": np.sqrt(-np.expm1(-2 * information)),
            "correlation": np.array([each.correlation for each in found]),
            "mutual_information": information,
        }
    )


def _clusters(schema: Schema, values: Floats, rng: np.random.Generator) -> Any:
    owners = find_clusters(schema.columns, values, rng)
    shares, words = np.bincount(owners) / len(owners), traits(schema.columns, values, owners)
    return arrow_table({"cluster": np.arange(len(shares)) + 1, "share": shares, "description": words})


def _summary(n_rows: int, columns: Any, pairs: Any, clusters: Any) -> tuple[str, ...]:
    lines = [f"{n_rows:,} rows and {len(columns):,} columns"]
    for line in (_Line(**fields) for fields in columns.to_pylist()):
        facts = (
            line.type,
            line.missing and f"{line.missing:.1%} missing",
            line.type == "number" and line.sd is not None and f"mean {line.mean:.6g}, sd {line.sd:.4g}",
            line.type == "number" and line.min is not None and f"from {line.min:.6g} to {line.max:.6g}",
            line.typical and f"typically {line.typical}",
        )
        lines.append(f"{line.column}: {', '.join(fact for fact in facts if fact)}")
    lines += ["{a} and {b} depend with strength {strength:.2f}".format(**each) for each in pairs.to_pylist()[:5]]
    lines += ["Cluster {cluster}, {share:.0%} of rows: {description}".format(**each) for each in clusters.to_pylist()]
    return tuple(lines)
