"""A finding in one short sentence: the cell, what it probably was, and the evidence."""

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.edits import Letters
from ellipsa.table_model.cells.column import ColumnModel
from ellipsa.table_model.cells.contexts import EncodedRows
from ellipsa.table_model.cells.numbers import Numbers
from ellipsa.table_model.cells.predictors.base import Evidence, Wording

_SLIPS = {
    "misspelling": "misspelt",
    "case or spacing": "case or spacing",
    "cut short": "cut short",
    "decimal point": "decimal point",
    "digit": "one digit",
    "sign": "sign",
    "placeholder": "a placeholder",
    "unit": "another unit",
    "century": "wrong century",
    "year": "wrong year",
    "day and month": "day and month swapped",
    "a.m. and p.m.": "a.m. and p.m. swapped",
}
_NOUNS = {"number": "a number", "date": "a date", "time": "a time of day"}
_LONGEST = 48
# Scores that hold 98% of a column.
_NEARLY_ALL = np.array([-2.33, 2.33])


def sentence(name: str, value: str, suggestion: str | None, kind: str, evidence: str) -> str:
    probably = "" if suggestion is None else f", probably {suggestion}"
    slip = f" ({_SLIPS[kind]})" if kind in _SLIPS and (suggestion is not None or kind == "placeholder") else ""
    return f"{name} is {value}{probably}{slip}: {evidence}"


def quoted(text: str) -> str:
    return f'"{text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"}"'


def evidence(
    model: ColumnModel, column: int, rows: EncodedRows, witnesses: Integers, respelt: Floats, wording: Wording
) -> list[Evidence]:
    """Against each row's cell. `respelt` is the label that it is taken for a misspelling of, or NaN."""
    found = _own_evidence(model, column, rows, respelt, wording)
    if (witnesses >= 0).any():
        conditional = model.given(column, rows)
        for at in np.unique(witnesses[witnesses >= 0]).tolist():
            predictor, known = conditional.steps[at]
            said = predictor.explain(known, conditional, wording)
            for row in np.flatnonzero(witnesses == at).tolist():
                found[row] = said[row]
    return found


def _own_evidence(
    model: ColumnModel, column: int, rows: EncodedRows, respelt: Floats, wording: Wording
) -> list[Evidence]:
    marginal, values, words = model.marginal, rows.written[column], rows.words.get(column)
    if isinstance(marginal, Numbers):
        low, high = np.ravel(marginal.between_scores(*_NEARLY_ALL[:, None]))
        first, last = wording.spell(column, np.array([low, high]))
        (typical,) = wording.spell(column, marginal.at_scores(np.zeros(1)))
        clauses = (
            f"it is not {_NOUNS[model.style]} like the others, such as {typical}",
            f"nearly all others are {first}" + f" to {last}" * (first != last),
            "hardly any other value is written like it",
        )
        inside = (low <= values.numbers) & (values.numbers <= high)
        return [
            Evidence("values", (), clauses[at]) for at in np.where(np.isnan(values.numbers), 0, 1 + inside).tolist()
        ]
    assert words is not None
    habits = marginal.shapes.broken_habits(Letters.of([words.texts[at] for at in words.positions.tolist()]))
    counts = np.append(marginal.counts, 0)[np.nan_to_num(respelt, nan=-1).astype(np.int64)]
    found = []
    for row, count in enumerate(counts.tolist()):
        if count > 1:
            found.append(Evidence("values", (), f"{count:,.0f} rows spell it so"))
        elif broken := [habit for habit, texts in habits if texts[row]]:
            found.append(Evidence("shape", (), f"the others {broken[0]}"))
        else:
            found.append(Evidence("values", (), f"it is none of the column's {marginal.n_distinct:,.0f} usual values"))
    return found
