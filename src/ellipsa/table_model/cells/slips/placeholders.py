"""A value put in where the true one was not known: 0, -1, a run of nines, a system's first date, or "xxx"."""

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.table_model.cells.slips.base import Slip, Written

_NINES = 10.0 ** np.arange(1, 13) - 1
_CODES = {-1.0: 0.2, -999.0: 0.15, -99.0: 0.04, -9999.0: 0.04, -9.0: 0.02, -99999.0: 0.01, 999.9: 0.01, 99.9: 0.01}
_DATES = (
    "0001-01-01",
    "1753-01-01",
    "1899-12-30",
    "1899-12-31",
    "1900-01-01",
    "1970-01-01",
    "2099-12-31",
    "9999-12-31",
)
_DAYS = np.array(_DATES, "datetime64[D]").astype(float)
# About this many words like "xxx" are in common use.
_N_FILLERS = 15
# Things are truly named "xXx" far more often than random letters would be, which bounds what the name alone proves.
_OVER_CHANCE = 3e4


def _looked_up(numbers: Floats, codes: Floats, chances: Floats) -> Floats:
    found = np.zeros(len(numbers))
    whole = np.flatnonzero(np.rint(numbers * 10) == numbers * 10)
    order = np.argsort(codes)
    at = order[np.minimum(codes[order].searchsorted(numbers[whole]), len(codes) - 1)]
    found[whole] = chances[at] * (codes[at] == numbers[whole])
    return found


def _coded(written: Written) -> Floats:
    """People choose nines that lie beyond the column's ordinary values."""
    beyond = written.numbers.centre + 1.5 * written.numbers.spread < _NINES
    nines = np.where(beyond, 0.15 * 0.6 ** np.maximum(np.cumsum(beyond) - 2, 0), 0.003)
    return _looked_up(written.values.numbers, np.append(list(_CODES), _NINES), np.append(list(_CODES.values()), nines))


def _zero(written: Written) -> Floats:
    """In a column of 0 and 1 it is an answer, and in a counter it is the first number."""
    marginal = written.numbers
    odd = (marginal.centre != 1 or len(marginal.atoms) > 2) and not marginal.from_zero
    return 1.0 * (written.values.numbers == 0) * odd


def _dated(written: Written) -> Floats:
    return _looked_up(np.floor(written.values.numbers), _DAYS, np.full(len(_DAYS), 1 / len(_DAYS)))


def _filler(written: Written) -> Floats:
    assert written.words is not None
    return written.of_words(np.minimum(written.words.fillers / _N_FILLERS, _OVER_CHANCE * written.words.plain))


SLIPS = (
    Slip("placeholder", ("number",), 0.12, regardless=_coded, repeats=2.0),
    # Many columns hold true zeros, so a zero that recurs is soon taken for one.
    Slip(
        "placeholder",
        ("number", "time"),
        0.04,
        regardless=_zero,
        repeats=5.0,
        vague=True,
    ),
    Slip("placeholder", ("date",), 0.15, regardless=_dated, repeats=2.0),
    Slip("placeholder", ("text",), 0.02, regardless=_filler, repeats=3.0),
)
