"""A value that belongs elsewhere, or nowhere."""

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.table_model.cells.slips.base import Slip, Written
from ellipsa.table_model.cells.values import UNSURE

_EVERY_STYLE = ("number", "date", "time", "text")


def _another_rows(written: Written) -> Floats:
    return np.where(written.values.codes == UNSURE, 0, written.values.chances)


def _stray(written: Written) -> Floats:
    return np.zeros(len(written.rows)) if written.words is None else written.of_words(written.words.plain)


SLIPS = (
    Slip("stray text", ("number", "date", "time"), 0.05, regardless=_stray),
    Slip("another row's value", _EVERY_STYLE, 0.2, regardless=_another_rows, vague=True),
    Slip(
        "unexplained",
        _EVERY_STYLE,
        0.08,
        regardless=lambda written: np.nan_to_num(written.arbitrary),
        vague=True,
    ),
)
