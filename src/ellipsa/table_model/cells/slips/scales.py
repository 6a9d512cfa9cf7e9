"""A number on the wrong scale: its decimal point moved, its sign lost, or its unit another."""

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.table_model.cells.numbers import snapped
from ellipsa.table_model.cells.slips.base import NEAR_MISS, Origins, Slip, Written

# Written over true, and how often. A thousand is as often another unit, such as grams for kilograms.
_SHIFTS = {10: 0.33, 0.1: 0.2, 100: 0.17, 0.01: 0.1, 1000: 0.1, 0.001: 0.1}
# Pounds a kilogram, centimetres an inch, feet a metre, kilometres a mile, minutes an hour, and months a year.
_UNITS = np.array([2.20462, 2.54, 3.28084, 1.609344, 60, 12])
# The shares of new, true numbers that may have a known one's digits at another scale, or its size with another sign.
# Round amounts do, once they are converted to another currency or year.
_SAME_DIGITS, _SAME_SIZE = 0.3, 0.5


def _shifted(written: Written) -> Origins:
    numbers, step = written.values.numbers[:, None], written.numbers.step
    places, factors = written.numbers.written_steps(numbers[:, 0])[:, None], np.array(list(_SHIFTS))
    exact = snapped(numbers / factors, np.where(factors > 1, places / factors, places))
    # A number made smaller is often rounded too, which hides its last digits. For a tenth, each is tried.
    rounded = snapped(10 * numbers + places * np.array([-5, -4, -3, -2, -1, 1, 2, 3, 4]), places)
    rounded[(places[:, 0] < step) | (numbers[:, 0] == 0)] = np.nan
    # A computed number has no last digit, so a larger one comes from a narrower range of true ones.
    narrowing = np.where((places == written.numbers.grids[0]) & (factors > 1), factors, 1)
    chances = np.hstack([list(_SHIFTS.values()) / narrowing, np.full_like(rounded, _SHIFTS[0.1])])
    hidden = np.hstack(
        [
            np.where((factors < 0.1) & (places >= step), np.maximum(places / factors / step / 2, 1), 1),
            np.ones_like(rounded),
        ]
    )
    return Origins.of_each(
        np.hstack([exact, rounded]), chances, hidden, np.append(factors, np.zeros(rounded.shape[1])) * _SAME_DIGITS
    )


def _rough_shift(written: Written) -> Floats:
    """Many such slips form a cluster that looks like a tail, so those cells are tried on the column itself."""
    marginal, values = written.numbers, written.values
    chances = NEAR_MISS * written.arbitrary
    if marginal.negative < 1 and marginal.centre > 0:
        for side, factors in ((1, (10, 100, 1000)), (-1, (0.1, 0.01, 0.001))):
            far = np.flatnonzero(side * values.scores > 1)
            far = far[side * (values.numbers[far] - marginal.centre * 3.0**side) > 0]
            for factor in factors if len(far) else ():
                chances[far] += _SHIFTS[factor] * marginal.values(far, values.numbers[far] / factor).chances
    return chances


def _negated(written: Written) -> Origins:
    return Origins.of_each(-written.values.numbers[:, None], 1.0, alike=_SAME_SIZE)


def _converted(written: Written) -> Origins:
    numbers, step = written.values.numbers[:, None], written.numbers.step
    # Degrees Fahrenheit and Celsius come last.
    factors = np.concatenate([_UNITS, 1 / _UNITS, [1.8, 1 / 1.8]])
    offsets = np.append(np.zeros(2 * len(_UNITS)), [32, -32 / 1.8])
    converted = (numbers - offsets) / factors
    values = snapped(converted, step)
    alike = _SAME_DIGITS * factors / len(factors) * np.isclose(values, converted, atol=0)
    widths = written.numbers.written_steps(numbers[:, 0])[:, None] / factors / step
    return Origins.of_each(values, np.minimum(widths, 1) / len(factors), np.maximum(widths, 1), alike)


SLIPS = (
    Slip("decimal point", ("number",), 0.2, _shifted, rough=_rough_shift, repeats=3.5),
    Slip("sign", ("number",), 0.1, _negated, repeats=3.5, vague=True),
    Slip("unit", ("number",), 0.04, _converted, vague=True),
)
