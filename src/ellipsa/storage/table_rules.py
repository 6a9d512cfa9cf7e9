"""What must hold of a stored table model and its parts. Letters are those of the fields' own docstrings."""

from operator import methodcaller
from typing import Any

import numpy as np

from ellipsa.consistency import (
    covers,
    finite,
    level_table,
    non_negative,
    positive,
    require,
    same_count,
    shaped,
    sums_to_one,
    typed,
)
from ellipsa.storage.kinds import Kind, Migrations, State, adding, retired


def scales(it: Any) -> None:
    p = (it.centres.size,)
    finite(it, centres=p, origins=p)
    positive(it, spreads=p)
    non_negative(it, widths=p)


def encoding(it: Any) -> None:
    shaped(it, number_columns=it.scales.centres.shape, constants=(it.constants.size,))
    shaped(it, level_starts=(it.category_columns.size + 1,), ranks=it.constants.shape)
    require(sorted(it.ranks) == list(range(it.ranks.size)), "the columns' ranks are not an order")


def density(it: Any) -> None:
    p, k = len(it.encoding.number_columns), len(it.mixture.weights)
    width = _covers(it.mixture, it.encoding)
    same_count("mixtures", len(it.mixture), 1)
    sums_to_one("weights", it.mixture.weights.sum())
    finite(it, floor=(width, width))
    shaped(it, spikes=(p,))
    positive(it, doubt=(p,) if np.ndim(it.doubt) else ())
    shaped(it, members=(k,))
    require(it.members is None or it.mixture.weights[it.members >= 0].any(), "no component belongs to a mixture")
    non_negative(it, counts=it.encoding.constants.shape)
    non_negative(it, spike_shares=(p, k))


def rounding(it: Any) -> None:
    d = it.steps.size
    shapes = dict.fromkeys(it.__getstate__(), (d,))
    shaped(it, **{**shapes, "atoms": (d, 12), "reach": (d, 2)})


def lookups(it: Any) -> None:
    r = it.keys.size
    shaped(it, keys=(r,), targets=(r,), entries=(r, *it.entries.shape[-1:]))


def sums(it: Any) -> None:
    r, d = it.totals.size, it.centres.size
    finite(it, terms=(r, d), centres=(d,))
    positive(it, spreads=(d,))
    shaped(it, totals=(r,))
    require(all(0 <= total < d for total in it.totals), "a total is not a column")


def table_model(it: Any) -> None:
    _fills_its_table(it)
    coding = it.scorer.mixtures.encoding
    level_table(it.schema, coding.number_columns, coding.category_columns, coding.level_starts)
    same_count("columns", len(it.schema.columns), len(coding.constants))
    require(it.margins is None or len(it.margins.starts) == len(it.schema.columns) + 1, "a column has no histogram")


def _fills_its_table(it: Any) -> None:
    d, coding = len(it.schema.columns), it.density.encoding
    level_table(it.schema, coding.number_columns, coding.category_columns, coding.level_starts)
    same_count("columns", d, len(coding.constants), len(it.rounding.steps), len(it.rules.sums.centres))
    shaped(it, conditions=(d,))
    positive(it, n_reference_rows=())
    _lookups_fit(it.rules.lookups, it.schema, coding)
    for column, given, constant in zip(it.schema.columns, it.conditions, coding.constants, strict=True):
        for value in (given, constant):
            valid = value in range(len(column.levels)) if column.kind == "category" else np.isfinite(value)
            require(np.isnan(value) or valid, "a given or constant cell is not a value of its column")


def _table_model_of_format_1(state: State) -> Any:
    """Its density and what fills cells are kept. Its scorer is replaced, from rows that are drawn from that density."""
    from ellipsa.table_model.fitting import with_screening_redrawn
    from ellipsa.table_model.model import SAVED, TableModel

    kept = {name: state[name] for name in _KEPT_FROM_FORMAT_1}
    typed(kept, **{name: SAVED[name] for name in kept})
    model = TableModel(**kept, scorer=state["scorer"], cells=state["scorer"])  # both are about to be replaced
    _fills_its_table(model)
    return with_screening_redrawn(model)


def column_distribution(it: Any) -> None:
    k = (it.weights.size,)
    positive(it, weights=k, sds=k)
    finite(it, means=k)
    sums_to_one("weights", it.weights.sum())
    shaped(it.scales, centres=(1,))


def _lookups_fit(it: Any, schema: Any, coding: Any) -> None:
    shaped(it, entries=(len(it.keys), np.diff(coding.level_starts).max(initial=0)))
    for key, target, entries in zip(it.keys, it.targets, it.entries, strict=True):
        require(key in coding.category_columns and target in coding.modelled, "a lookup names the wrong columns")
        known, levels = entries[~np.isnan(entries)], schema.columns[target].levels
        valid = np.isin(known, np.arange(len(levels))) if levels else np.isfinite(known)
        require(valid.all(), "a lookup gives a value that its column cannot hold")


def _covers(stack: Any, coding: Any) -> int:
    """The Gaussians' width, which is 1 for a table without numbers."""
    width = max(1, len(coding.number_columns))
    covers(stack, width, coding.level_starts[-1])
    require(stack.covariances.ndim == 3, "the covariances are not full")
    return width


KINDS = {
    "TableModel": Kind("table_model.model.TableModel", table_model),
    "TableScales": Kind("table_model.mixture.encoding.Scales", scales),
    "TableEncoding": Kind("table_model.mixture.encoding.Encoding", encoding),
    "TableDensity": Kind("table_model.mixture.density.Density", density),
    "TableRounding": Kind("table_model.filling.rounding.Rounding", rounding),
    "TableRules": Kind("table_model.filling.rules.ExactRelations"),
    "TableLookups": Kind("table_model.filling.rules.Lookups", lookups),
    "TableSums": Kind("table_model.filling.rules.LinearIdentities", sums),
    "ColumnDistribution": Kind("table_model.filling.marginals.ColumnDistribution", column_distribution),
    "Margins": Kind("table_model.margins.Margins", methodcaller("check")),
    "LoadHistory": Kind("table_model.loads.history.History", methodcaller("check")),
    "LoadProfile": Kind("table_model.loads.profile.Profile", methodcaller("check")),
    "LoadRelations": Kind("table_model.loads.relations.Relations", methodcaller("check")),
    "LoadMemory": Kind("table_model.loads.memory.Memory", methodcaller("check")),
    "LearntRule": Kind("table_model.rules.learnt.LearntRule"),
    "LoadExtent": Kind("table_model.loads.extent.Extent"),
}
_KEPT_FROM_FORMAT_1 = (
    "schema",
    "density",
    "rounding",
    "rules",
    "n_reference_rows",
    "conditions",
    "library",
    "fit_info",
)
MIGRATIONS: Migrations = {
    1: {
        "TableModel": _table_model_of_format_1,
        "TableDensity": adding(members=None, counts=None),
        **dict.fromkeys(("TablePanel", "TableYardstick", "TableTail", "TableRarities", "TableScorer"), retired),
    }
}
