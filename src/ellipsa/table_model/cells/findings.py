"""The table of findings: a line for each suspect cell, and for each row that is a copy."""

from typing import Any

import numpy as np
import pyarrow as pa

from ellipsa.arrays import Floats
from ellipsa.table_model.cells import reasons
from ellipsa.table_model.cells.duplicates import Copies
from ellipsa.table_model.cells.fitting import Examined
from ellipsa.table_model.cells.model import CellModel
from ellipsa.table_model.cells.predictors.base import Wording
from ellipsa.table_model.cells.reading import Page
from ellipsa.table_model.cells.slips import SLIPS
from ellipsa.table_model.cells.slips.strays import QUALIFIED
from ellipsa.tables.arrow import text_array, to_arrow

LEAST_PROBABILITY = 0.01
# A suggestion is shown where it has this share of the probability that the cell is wrong.
_STANDS_OUT, _PLAIN_KIND = 0.35, 0.9
# Where the rest of its row raises a cell's odds this much, the reason names that, and not the cell's own predictors.
_OWN_EVIDENCE = 20
# Sources copy each other, so no number of them makes a value certain.
_SUREST_CONSENSUS = 0.99

SCHEMA = pa.schema(
    {
        "row": pa.int64(),
        "column": pa.string(),
        "value": pa.string(),
        "probability": pa.float64(),
        "suggestion": pa.string(),
        "suggestion_probability": pa.float64(),
        "kind": pa.string(),
        "reason": pa.string(),
        "log_odds": pa.float64(),
        "suggested_number": pa.float64(),
        "evidence": pa.string(),
        "given": pa.list_(pa.string()),
        "original": pa.int64(),
    }
)
PUBLIC = tuple(SCHEMA.names[:8])
_KINDS = list(dict.fromkeys(slip.kind for slip in SLIPS))
_SPELLING = np.isin(_KINDS, ("misspelling", "case or spacing", "cut short"))
_NEEDS_ORIGIN = np.isin(_KINDS, ("digit", "unit", "year"))
_OF_KIND = np.array([[slip.kind == kind for kind in _KINDS] for slip in SLIPS], float)


def cell_findings(examined: Examined) -> list[dict[str, Any]]:
    model, page, rows, order, suspects = examined
    odds, shares, _ = suspects.odds(model.rates, model.misfits)
    spell, names, ratios = model.speller(page), model.names, suspects.ratios

    def shown(column: int, values: Floats) -> list[str]:
        texts = spell(column, values)
        return list(map(reasons.quoted, texts)) if model.columns[column].style == "text" else texts

    rates, probabilities = model.rates[suspects.columns], odds / (1 + odds)
    pointed = ratios.of_suggestion * rates
    own_odds = np.maximum((ratios.of_slips * rates).sum(axis=1), np.finfo(float).tiny)
    rights = pointed.sum(axis=1) / own_odds
    # The slip that is named is the one that leads to the suggestion, where there is one.
    kinds = (np.where(rights[:, None] >= _STANDS_OUT, pointed, shares) @ _OF_KIND).argmax(axis=1)
    # A slip that leads to no value in particular is a guess, unless no other comes near.
    kinds[(rights < _STANDS_OUT) & _NEEDS_ORIGIN[kinds] & ((shares @ _OF_KIND).max(axis=1) < _PLAIN_KIND)] = (
        _KINDS.index("unexplained")
    )
    lines = []
    reported = probabilities >= LEAST_PROBABILITY
    for column in np.unique(suspects.columns[reported]).tolist():
        own, mine = model.columns[column], np.flatnonzero(reported & (suspects.columns == column))
        at, is_text = suspects.rows[mine], own.style == "text"
        offered = (rights[mine] >= _STANDS_OUT) & (not getattr(own.marginal, "hashed", False))
        suggested = np.where(offered, ratios.suggestions[mine], np.nan)
        suggestions = np.full(len(mine), None, object)
        suggestions[offered] = spell(column, suggested[offered])
        part = rows.judging(column).subset(at, {column, *own.inputs})
        grounds = reasons.evidence(
            own,
            column,
            part,
            ratios.witnesses[mine],
            np.where(_SPELLING[kinds[mine]], suggested, np.nan),
            Wording(names, shown),
        )
        worded = np.isnan(part.written[column].numbers).tolist()
        for i, (suspect, value) in enumerate(zip(mine.tolist(), page.as_written(column, order[at]), strict=True)):
            suggestion, kind, (evidence, given, clause) = suggestions[i], _KINDS[kinds[suspect]], grounds[i]
            if odds[suspect] > _OWN_EVIDENCE * own_odds[suspect] and suspects.objectors[suspect] >= 0:
                evidence, given = "key", (suspects.objectors[suspect],)
                clause = f"it does not go with the row's {names[given[0]]}"
            if suggestion == value or (worded[i] and not is_text and QUALIFIED.search(value)):
                suggestion = None
            meant = reasons.quoted(suggestion) if is_text and suggestion is not None else suggestion
            lines.append(
                {
                    "row": page.block.start + order[at[i]],
                    "column": own.name,
                    "value": value,
                    "probability": probabilities[suspect],
                    "suggestion": suggestion,
                    "suggestion_probability": np.nan
                    if suggestion is None
                    else probabilities[suspect] * min(rights[suspect], 1),
                    "kind": kind,
                    "reason": reasons.sentence(
                        own.name, reasons.quoted(value) if worded[i] else value, meant, kind, clause
                    ),
                    "log_odds": np.log(odds[suspect]),
                    "suggested_number": np.nan if is_text or suggestion is None else suggested[i],
                    "evidence": evidence,
                    "given": [names[each] for each in given],
                }
            )
    return lines


def with_conflicts(lines: list[dict[str, Any]], examined: Examined) -> list[dict[str, Any]]:
    """Where enough sources report on a thing, their consensus takes the place of any other finding."""
    model, page, rows, order = examined[:4]
    for column in model.sources.columns:
        rows = rows.judging(column)
    for column, consensus in model.sources.consensus(rows).items():
        name, (thing, source) = model.names[column], (model.names[at] for at in model.sources.keys)
        judged = ~np.isnan(consensus.wrong + rows.written[column].chances)
        settled = set((page.block.start + order[judged]).tolist())
        lines = [line for line in lines if line["column"] != name or line["row"] not in settled]
        at = np.flatnonzero(judged & (consensus.wrong >= LEAST_PROBABILITY))
        texts = zip(page.as_written(column, order[at]), page.as_written(column, order[consensus.best[at]]), strict=True)
        for row, (value, best) in zip(at.tolist(), texts, strict=True):
            wrong, sure = (
                min(consensus.wrong[row], _SUREST_CONSENSUS),
                min(consensus.sure[row], consensus.wrong[row], _SUREST_CONSENSUS),
            )
            meant = best if best != value and sure >= _STANDS_OUT * wrong else None
            agreeing = f"{consensus.n_agreeing[row]:,.0f} of the {consensus.n_reports[row]:,.0f} reports"
            clause = f"{agreeing} on this {thing} say {best}, weighed by how reliable each {source} is"
            lines.append(
                {
                    "row": page.block.start + order[row],
                    "column": name,
                    "value": value,
                    "probability": wrong,
                    "suggestion": meant,
                    "suggestion_probability": np.nan if meant is None else sure,
                    "kind": "conflict",
                    "reason": reasons.sentence(name, value, meant, "conflict", clause),
                    "log_odds": np.log(wrong / (1 - wrong)),
                    "suggested_number": np.nan if meant is None else rows.written[column].numbers[consensus.best[row]],
                    "evidence": "key",
                    "given": [thing],
                }
            )
    return lines


def copy_findings(model: CellModel, page: Page, copies: Copies) -> list[dict[str, Any]]:
    """A reason ends with the number of the earlier row, which is also in `original` for those who count from 1."""
    habits, lines = model.habits, []
    for column, probability in zip([-1, *habits.identifiers.tolist()], [habits.rows, *habits.ids], strict=True):
        mine = copies.columns == column
        if probability < LEAST_PROBABILITY or not mine.any():
            continue
        rows, name = copies.rows[mine], None if column < 0 else model.columns[column].name
        values = [None] * len(rows) if column < 0 else page.as_written(column, rows - page.block.start)
        for row, value, original in zip(rows.tolist(), values, copies.originals[mine].tolist(), strict=True):
            said = "The row is a copy of" if value is None else f"{name} should be unique, but {value} is also in"
            lines.append(
                {
                    "row": row,
                    "column": name,
                    "value": value,
                    "probability": probability,
                    "kind": "duplicate row" if value is None else "duplicate ID",
                    "reason": f"{said} row {original}",
                    "log_odds": np.log(probability / (1 - probability)),
                    "evidence": "duplicate",
                    "given": [],
                    "original": original,
                }
            )
    return lines


def as_table(lines: list[dict[str, Any]]) -> pa.Table:
    """In the order of the rows."""
    lines = sorted(lines, key=lambda line: (line["row"], -line["log_odds"]))
    columns = []
    for field in SCHEMA:
        if field.type == pa.string():
            columns.append(text_array([line.get(field.name) for line in lines]))
        elif pa.types.is_list(field.type):
            starts = np.cumsum([0, *(len(line[field.name]) for line in lines)]).astype(np.int32)
            columns.append(
                pa.ListArray.from_arrays(
                    to_arrow(starts), text_array([each for line in lines for each in line[field.name]])
                )
            )
        else:
            columns.append(to_arrow(np.array([line.get(field.name, np.nan) for line in lines], float)).cast(field.type))
    return pa.Table.from_arrays(columns, schema=SCHEMA)
