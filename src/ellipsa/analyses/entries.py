"""What a person typed in a review, as the column that it is meant for would write it."""

import difflib
from decimal import Decimal
from typing import Any

import numpy as np

from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import text_array
from ellipsa.tables.columns.numbers import FULL_PRECISION, NumberSpelling, unit_key
from ellipsa.tables.columns.reading import Reading
from ellipsa.tables.formats.sheets import is_percent_format

ACCEPT, REJECT, CLEAR = DECISIONS = "accept", "reject", "clear"
# Typed as a decision, these are far more likely to be meant as one than as the cell's new value.
_LIKE_DECISIONS = "yes no y n ok x ? keep skip ignore fix delete remove correct".split()  # noqa: SIM905


def new_value(typed: str, reading: Reading, place: str) -> str:
    """A decision that is none of `DECISIONS`. `place` says where it stands, for a message."""
    levels = reading.column.levels if reading.column else ()
    word, spelling = typed.lower(), reading.spelling
    meant_otherwise = word in _LIKE_DECISIONS or difflib.get_close_matches(word, DECISIONS, cutoff=0.8)
    value = np.zeros(1) if spelling is None else spelling.read(text_array([typed]))
    if (meant_otherwise and typed not in levels) or np.isnan(value[0]):
        raise EllipsaError(
            f"{place}: the decision {typed[:60]!r} is not {', '.join(DECISIONS)} or a likely value of {reading.name}. "
            "If it is the right value, put it in the suggestion column and accept it."
        )
    if isinstance(spelling, NumberSpelling):
        return _spelled(float(value[0]), spelling) if spelling.unit else typed
    if spelling is None:
        return typed
    spelled = spelling.spell(value)
    return spelled[0].as_py() if spelling.read(spelled)[0] == value[0] else typed


def sheet_number(text: str, number_format: Any, reading: Reading) -> str:
    """A cell that a spreadsheet took for a number. It keeps 5% as 0.05, and knows nothing of the table's mark."""
    spelling, number, percent = reading.spelling, Decimal(text.replace(",", ".")), is_percent_format(number_format)
    if not isinstance(spelling, NumberSpelling):
        among_labels = percent and reading.role not in ("number", "date")
        return f"{number.scaleb(2):f}%" if among_labels else str(number)
    in_percent = unit_key(spelling.prefix, spelling.suffix) == "%"
    return _spelled(float(number.scaleb(2 * (percent and in_percent))), spelling)


def is_unchanged(new: str | None, old: str | None, reading: Reading) -> bool:
    """A number is the same however it is grouped, but spaces around it are a fault that typing it again mends."""
    if new == old or not (new and old and old == old.strip() and isinstance(reading.spelling, NumberSpelling)):
        return new == old
    return bool(np.equal(*reading.spelling.read(text_array([new, old]))))


def _spelled(number: float, spelling: NumberSpelling) -> str:
    """With the column's unit and decimals, or with more of those where they would round it."""
    if spelling.decimals < FULL_PRECISION and round(number, spelling.decimals) == number:
        return str(spelling.spell(np.array([number]), trim=True)[0].as_py())
    digits = np.format_float_positional(number, trim="-")
    return spelling.prefix + digits.replace(".", spelling.decimal) + spelling.suffix
