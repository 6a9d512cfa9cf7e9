"""A number on the wrong scale: its decimal point moved, its sign lost, or its unit another."""

import numpy as np

from ellipsa.table_model.cells.numbers import snapped
from ellipsa.table_model.cells.slips.base import Origins, Slip, Written

# Written over true, and how often. A thousand is as often another unit, such as grams for kilograms.
_SHIFTS = {10: 0.33, 0.1: 0.2, 100: 0.17, 0.01: 0.1, 1000: 0.1, 0.001: 0.1}
# Pounds a kilogram, centimetres an inch, feet a metre, kilometres a mile, minutes an hour, and months a year.
_UNITS = np.array([2.20462, 2.54, 3.28084, 1.609344, 60, 12])


def _shifted(written: Written) -> Origins:
    numbers, step = written.values.numbers[:, None], written.numbers.step
    places, factors = written.numbers.written_steps(numbers[:, 0])[:, None], np.array(list(_SHIFTS))
    exact = snapped(numbers / factors, np.where(factors > 1, places / factors, places))
    # A number made smaller is often rounded too, which hides its last digits. For a tenth, each is tried.
    rounded = snapped(10 * numbers + places * np.array([-5, -4, -3, -2, -1, 1, 2, 3, 4]), places)
    rounded[places[:, 0] < step] = np.nan
    # A computed number has no last digit, so a larger one comes from a narrower range of true ones.
    narrowing = np.where((places == written.numbers.grids[0]) & (factors > 1), factors, 1)
    chances = np.hstack([list(_SHIFTS.values()) / narrowing, np.full_like(rounded, _SHIFTS[0.1])])
    hidden = np.hstack(
        [
            np.where((factors < 0.1) & (places >= step), np.maximum(places / factors / step / 2, 1), 1),
            np.ones_like(rounded),
        ]
    )
    return Origins.of_each(np.hstack([exact, rounded]), chances, hidden)


def _negated(written: Written) -> Origins:
    return Origins.of_each(-written.values.numbers[:, None], 1.0)


def _converted(written: Written) -> Origins:
    numbers, step = written.values.numbers[:, None], written.numbers.step
    # Degrees Fahrenheit and Celsius come last.
    factors = np.concatenate([_UNITS, 1 / _UNITS, [1.8, 1 / 1.8]])
    offsets = np.append(np.zeros(2 * len(_UNITS)), [32, -32 / 1.8])
    values = snapped((numbers - offsets) / factors, step)
    widths = written.numbers.written_steps(numbers[:, 0])[:, None] / factors / step
    return Origins.of_each(values, np.minimum(widths, 1) / len(factors), np.maximum(widths, 1))


SLIPS = (
    Slip("decimal point", ("number",), 0.2, _shifted, repeats=3.5),
    Slip("sign", ("number",), 0.1, _negated, repeats=3.5, vague=True),
    Slip("unit", ("number",), 0.04, _converted, vague=True),
)
