"""A value that belongs elsewhere, or nowhere."""

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.table_model.cells.slips.base import Slip, Written
from ellipsa.table_model.cells.values import UNSURE

_EVERY_STYLE = ("number", "date", "time", "text")


def _another_rows(written: Written) -> Floats:
    return np.where(written.values.codes == UNSURE, 0, written.values.chances)


def _arbitrary(written: Written) -> Floats:
    return written.arbitrary


def _stray(written: Written) -> Floats:
    return np.zeros(len(written.rows)) if written.words is None else written.of_words(written.words.plain)


SLIPS = (
    Slip("stray text", ("number", "date", "time"), 0.05, regardless=_stray),
    Slip("another row's value", _EVERY_STYLE, 0.2, regardless=_another_rows, vague=True),
    Slip("unexplained", ("number", "time"), 0.1, regardless=_arbitrary, vague=True),
    # A wrong date or label is seldom arbitrary, since it has to look like one.
    Slip("unexplained", ("date", "text"), 0.02, regardless=_arbitrary, vague=True),
)
