"""New rows like a table's, in which screening finds no error and which name nobody."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ellipsa.arrays import Floats, Integers, Seed
from ellipsa.distributions.parameters import generator
from ellipsa.errors import require_count
from ellipsa.table_model.cells.finder import Finder
from ellipsa.table_model.filling.completion import completions
from ellipsa.table_model.filling.filler import Filler
from ellipsa.table_model.mixture.density import pick
from ellipsa.tables.arrow import text_array
from ellipsa.tables.coding import decode_rows
from ellipsa.tables.opening import open_rows
from ellipsa.tables.states import state_values

_BATCH_CELLS = 2**19
# A row is drawn again if one of its cells is wrong with this probability. It lies below that of a likely error, since
# the probabilities move a little with the other rows.
_SUSPECT = 0.3
_SCREENINGS = 5


def sample_batches(model: Filler, n: int, rng: Seed) -> Iterator[Any]:
    require_count("n", n, least=0)
    rng, step = generator(rng), max(1, _BATCH_CELLS // len(model.conditions))
    made: dict[str, set[int]] = {}
    for start in range(0, max(n, 1), step):
        values = sample_values(model, min(step, n - start), rng)
        for _ in range(_SCREENINGS if model.regularities and n else 0):
            rows = _suspects(model, _decoded(model, values))
            if not len(rows):
                break
            values[rows] = sample_values(model, len(rows), rng)
        yield _with_identifiers(model, _decoded(model, values), rng, made)


def sample_values(model: Filler, n: int, rng: np.random.Generator) -> Floats:
    """Encoded rows (n, d), not yet screened."""
    given = np.tile(model.conditions, (n, 1))
    values, known = completions(model, given, rng), model.regularities
    if known is not None:
        free = np.isnan(given) & ~np.isnan(values)
        for column in np.flatnonzero(known.state_shares.any(axis=1)):
            shares = known.state_shares[column]
            states = pick(np.tile(np.append(1 - shares.sum(), shares), (n, 1)), rng) - 1
            np.copyto(values[:, column], state_values(states), where=free[:, column] & (states >= 0))
        values[free & known.thin] = np.nan
    return values


def column_names(model: Filler) -> list[str]:
    made_up = [each.name for each in model.regularities.identifiers] if model.regularities else []
    names = [*model.schema.names, *made_up]
    return [name for name in dict.fromkeys([*model.schema.source_names * bool(made_up), *names]) if name in names]


def _decoded(model: Filler, values: Floats) -> pa.Table:
    fractional = (model.rounding.decimals != 0) | (model.conditions % 1 > 0)
    return decode_rows(model.schema, values, [model.schema.names[at] for at in np.flatnonzero(~fractional)])


def _suspects(model: Filler, table: pa.Table) -> Integers:
    """The rows with a cell that screening doubts. A given cell is the user's own choice."""
    rows = open_rows(table, like=model.schema, mixed=True, keep_strays=True)
    finder = Finder.against(model.cells, rows)
    found = rows.joined(lambda block: finder.of_block(block).findings).select(["row", "column", "probability"])
    given = {model.schema.names[at] for at in np.flatnonzero(~np.isnan(model.conditions))}
    lines = [line for line in found.to_pylist() if line["probability"] >= _SUSPECT]
    excused = {line["row"] for line in lines if line["column"] in given}
    return np.array(sorted({line["row"] for line in lines} - excused), np.int64)


def _with_identifiers(model: Filler, table: pa.Table, rng: np.random.Generator, made: dict[str, set[int]]) -> pa.Table:
    """Made-up identifiers, each at its place among the table's columns."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for each in model.regularities.identifiers if model.regularities else ():
        texts = text_array(each.made_up(len(table), rng, made.setdefault(each.name, set())))
        columns[each.name] = texts.cast(pa.int64()) if each.numeric else texts
    names = column_names(model)
    return pa.Table.from_arrays([columns[name] for name in names], names=names)
