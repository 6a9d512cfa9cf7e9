"""A digit that is wrong, doubled, or has changed places with its neighbour."""

import numpy as np

from ellipsa.table_model.cells.numbers import snapped
from ellipsa.table_model.cells.slips.base import Origins, Slip, Written

# Nobody types more digits than this, and a slip further down changes too little to be seen.
_MOST_DIGITS = 7
# A difference this small, over the column's spread, is more often another rounding than a slip.
_TRIFLE = 1e-4
# Up to this, it is often a true revision, such as a flight that is put back five minutes, and counts for less.
_SLIGHT, _REVISED = 0.02, 0.1
# A value that fills this share of a column leaves no room for a population of others.
_CONSTANT = 0.98
# The share of new, true numbers that differ from a known one in a single digit because they were worked out alike.
_ALIKE = 0.03
_WRONG, _SWAPPED, _DOUBLED = 0.6, 0.3, 0.1


def _mistyped(written: Written) -> Origins:
    numbers = written.values.numbers[:, None]
    sizes, signs = abs(np.nan_to_num(numbers)), np.where(numbers < 0, -1, 1)
    steps = written.numbers.written_steps(numbers[:, 0])[:, None]
    # Zeros in front count down to the units, as in 0.05, and zeros at the end of a round number are digits too.
    steps = np.minimum(steps, 1)
    tops = 10 ** np.floor(np.log10(np.maximum(sizes + steps / 2, np.where(steps > 1e-5, 1, steps))))
    n_places = int(min(_MOST_DIGITS, np.log10(np.max(tops / steps, initial=1)) + 1.5))
    places = tops / 10.0 ** np.arange(n_places)
    places[places < steps / 2] = np.nan
    digits = np.floor((sizes + steps / 2) / places) % 10
    n_digits = np.isfinite(places).sum(axis=1, keepdims=True)

    changes = ((digits[..., None] + np.arange(1, 10)) % 10 - digits[..., None]) * places[..., None]
    changes[:, 0][(digits[:, :1] + np.arange(1, 10) == 10) & (tops > 1)] = np.nan
    wrong = sizes + changes.reshape(len(sizes), -1)
    jumps = np.diff(digits, axis=1)
    swapped = np.where(jumps == 0, np.nan, sizes + jumps * (places[:, :-1] - places[:, 1:]))
    rest = sizes % places[:, 1:]
    doubled = np.where((jumps == 0) & (places[:, 1:] >= 1), (sizes - sizes % places[:, :-1]) / 10 + rest, np.nan)
    chances = np.repeat([_WRONG / 9, _SWAPPED, _DOUBLED], [wrong.shape[1], *[n_places - 1] * 2]) / n_digits
    values = snapped(signs * np.hstack([wrong, swapped, doubled]), steps)
    changes = abs(values - numbers) / written.numbers.spread
    # A constant has no spread to be slight beside.
    revised = 1 if written.numbers.counts.max(initial=0) > _CONSTANT * written.numbers.n else _REVISED
    values[changes <= _TRIFLE] = np.nan
    return Origins.of_each(values, chances * np.where(changes < _SLIGHT, revised, 1), alike=_ALIKE * chances)


SLIPS = (Slip("digit", ("number",), 0.25, _mistyped, vague=True),)
