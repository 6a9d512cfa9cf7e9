"""Coefficient tables as text."""

import math
from collections.abc import Sequence

import numpy as np

from ellipsa.arrays import Floats


def coefficient_table(
    terms: Sequence[str], coef: Floats, se: Floats, multiple: float, p_values: Floats | None
) -> list[str]:
    """A line per term, with an interval of `multiple` standard errors either side."""
    width, heads = max(map(len, ["term", *terms])), ["estimate", "se", "95% from", "to"]
    lines = [("term", heads + ["p-value"] * (p_values is not None))]
    for place, (term, estimate, error) in enumerate(zip(terms, coef.tolist(), se.tolist(), strict=True)):
        numbers = (estimate, error, estimate - multiple * error, estimate + multiple * error)
        cells = [f"{number:.6g}" for number in numbers] + ([] if p_values is None else [f"{p_values[place]:.3g}"])
        lines.append((term, ["left out"] if math.isnan(error) else cells))
    return [f"{term:<{width}}" + "".join(f"{cell:>14}" for cell in cells) for term, cells in lines]


def counted(count: float, noun: str = "row") -> str:
    number = np.format_float_positional(float(count), precision=1, trim="-")
    return f"{number} {noun}{'' if count == 1 else 's'}"
