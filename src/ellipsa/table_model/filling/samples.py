"""New rows like a table's, in which screening finds no error and which name nobody."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Floats, Seed
from ellipsa.distributions.parameters import generator
from ellipsa.errors import require_count
from ellipsa.progress import silent
from ellipsa.table_model.cells.finder import Finder
from ellipsa.table_model.cells.sample import take_sample
from ellipsa.table_model.filling.completion import completions
from ellipsa.table_model.filling.filler import Filler
from ellipsa.table_model.filling.identifiers import Identifiers
from ellipsa.table_model.filling.imputer import Contexts
from ellipsa.table_model.mixture.density import pick
from ellipsa.tables.arrow import text_array, to_arrow
from ellipsa.tables.coding import decode_rows
from ellipsa.tables.distinct import distinct_owners
from ellipsa.tables.opening import open_rows
from ellipsa.tables.states import state_values

_BATCH_CELLS = 2**19
# A row is drawn again if one of its cells is wrong with this probability. It lies below that of a likely error, since
# the probabilities move a little with the other rows.
_SUSPECT = 0.3
# Readings in time settle slowly, since each one that is drawn again changes what its neighbours should be.
_SCREENINGS = 24
# Drawing stops after a screening that doubts no more than this share of the rows.
_SETTLED = 0.002
# Drawing eight times as many rows as a panel has places leaves one place in 3,000 without a row.
_PANEL_ROUNDS, _PANEL_ROWS = 8, 500


def sample_batches(model: Filler, n: int, rng: Seed) -> Iterator[Any]:
    require_count("n", n, least=0)
    rng, step = generator(rng), max(1, _BATCH_CELLS // len(model.conditions))
    identifiers = [(each, set[int]()) for each in (model.regularities.identifiers if model.regularities else ())]
    stand_ins = [(column, each, set[int]()) for column, each in _stand_ins(model).items()]
    for start in range(0, max(n, 1), step):
        size = min(step, n - start)
        made_up = {each.name: _made_up(each, size, rng, made) for each, made in identifiers}
        values = _more_rows(model, np.zeros((0, len(model.conditions))), size, rng)
        for _ in range(_SCREENINGS if model.regularities and size else 0):
            if not _screened(model, values, _decoded(model, values, made_up), rng):
                break
        for column, each, made in stand_ins:
            assert model.regularities is not None
            due = model.regularities.blanks.settled(values)[:, column] < 0
            made_up[each.name] = pc.if_else(to_arrow(due), _made_up(each, size, rng, made), None)
        yield _decoded(model, values, made_up)


def made_up_names(model: Filler) -> list[str]:
    identifiers = model.regularities.identifiers if model.regularities else ()
    return [each.name for each in (*identifiers, *_stand_ins(model).values())]


def _stand_ins(model: Filler) -> dict[int, Identifiers]:
    texts = model.open_texts.items()
    return {at: each for at, text in texts for each in text.stand_ins if np.isnan(model.conditions[at])}


def _made_up(column: Identifiers, n: int, rng: np.random.Generator, made: set[int]) -> pa.Array:
    texts = text_array(column.made_up(n, rng, made))
    return texts.cast(pa.int64()) if column.numeric else texts


def sample_values(model: Filler, n: int, rng: np.random.Generator) -> Floats:
    """Encoded rows (n, d), not yet screened."""
    given = np.tile(model.conditions, (n, 1))
    values, known = completions(model, given, rng, discreet=True), model.regularities
    if known is not None:
        free = np.isnan(given) & ~np.isnan(values)
        for column in np.flatnonzero(known.state_shares.any(axis=1)):
            shares = known.state_shares[column]
            states = pick(np.tile(np.append(1 - shares.sum(), shares), (n, 1)), rng) - 1
            np.copyto(values[:, column], state_values(states), where=free[:, column] & (states >= 0))
        for text in known.open_texts:
            values[text.withheld(values, rng) & free[:, text.column], text.column] = np.nan
        values[free & known.thin] = np.nan
    return values


def column_names(model: Filler) -> list[str]:
    made_up = [each.name for each in model.regularities.identifiers] if model.regularities else []
    names = [*model.schema.names, *made_up]
    return [name for name in dict.fromkeys([*model.schema.source_names * bool(made_up), *names]) if name in names]


def _more_rows(model: Filler, kept: Floats, n: int, rng: np.random.Generator) -> Floats:
    """New rows to go with those that are `kept`. Each takes a place that is still free, while any is."""
    drawn, places = sample_values(model, n, rng), _places(model)
    if not places or not n:
        return drawn
    for _ in range(_PANEL_ROUNDS):
        firsts = distinct_owners(np.vstack([kept, drawn])[:, places])[0] - len(kept)
        if len(fresh := firsts[firsts >= 0]) >= n:
            break
        drawn = np.vstack([drawn, sample_values(model, max(n, _PANEL_ROWS), rng)])
    return drawn[np.append(fresh, np.setdiff1d(np.arange(len(drawn)), fresh))[:n]]


def _places(model: Filler) -> list[int]:
    """The columns in which no two rows agree: a panel's entity and time, or else a running number."""
    if model.regularities is None:
        return []
    cells, columns = model.cells, {place: column for column, place in model.adviser.places.items()}
    options = [cells.series.inputs] * cells.series.panel + [(at,) for at in cells.habits.identifiers.tolist()]
    for option in options:
        if all(at in columns and not model.schema.columns[columns[at]].personal for at in option):
            return [columns[at] for at in option]
    return []


def _decoded(model: Filler, values: Floats, made_up: dict[str, Any]) -> pa.Table:
    fractional = (model.rounding.decimals != 0) | (model.conditions % 1 > 0)
    schema = model.adviser.spelled_schema if model.regularities else model.schema
    table = decode_rows(schema, values, [schema.names[at] for at in np.flatnonzero(~fractional)])
    columns, names = dict(zip(table.column_names, table.columns, strict=True)) | made_up, column_names(model)
    return pa.Table.from_arrays([columns[name] for name in names], names=names)


def _screened(model: Filler, values: Floats, table: pa.Table, rng: np.random.Generator) -> bool:
    """Draw again, in place, what screening doubts in these rows, and say whether it doubted many."""
    rows, names = open_rows(table, like=model.schema, mixed=True, keep_strays=True), model.schema.names
    finder = Finder.against(model.cells, rows)
    found = rows.joined(lambda block: finder.of_block(block).findings).filter(pc.field("probability") >= _SUSPECT)
    lines = found.select(["row", "column"]).to_pylist()
    # A given cell is the user's own choice.
    excused = {line["row"] for line in lines if line["column"] in np.array(names)[~np.isnan(model.conditions)]}
    drawn = {column.name for column in model.schema.columns if not column.personal} | {None}
    lines = [line for line in lines if line["row"] not in excused and line["column"] in drawn]
    # Another row would suit its neighbours in time no better, so there the cell alone is drawn, from them.
    followed = {model.cells.names[at] for at in model.cells.series.columns}
    followed -= {names[each.target] for each in model.regularities.date_lookups} if model.regularities else set()
    hidden, whole = np.zeros(values.shape, bool), np.zeros(len(values), bool)
    for line in lines:
        if line["column"] in followed:
            hidden[line["row"], names.index(line["column"])] = True
        else:
            whole[line["row"]] = True
    if len(some := np.flatnonzero(hidden.any(axis=1))):
        block, hidden = take_sample(rows, silent).block, hidden[some]
        context = model.adviser.subset(Contexts(model.cells, rows.layout, None).of_block(block), some)
        again = completions(model, np.where(hidden, np.nan, values[some]), rng, context=context)
        values[some] = np.where(hidden, model.adviser.recurring(again, hidden, rng), values[some])
    values[whole] = _more_rows(model, values[~whole], int(whole.sum()), rng)
    return len(lines) > _SETTLED * len(values)
