"""Numbers and users' text as they appear in a summary."""

import math
from typing import TYPE_CHECKING

from ellipsa.display import printable

if TYPE_CHECKING:
    from ellipsa.tables.schema import Column

_SMALLEST_CHANCE = 1e-12
_DAYS_THAT_HIDE_HOURS = 5


def shown(text: str, most: int = 2000) -> str:
    """Text cut to a length, with control characters spelled out so that none can act on a terminal."""
    return printable(text if len(text) <= most else text[: most - 3] + "...")


def count(n: float, noun: str = "row") -> str:
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}"


def percent(share: float) -> str:
    """Two digits or more, and never 100% for less than all."""
    if 0.9995 <= share < 1:
        return "over 99.9%"
    return f"{100 * share:.{3 if share >= 0.1 else 2}g}%" if share >= 1e-5 or not share else "under 0.001%"


def number(value: float | None, digits: int = 4) -> str:
    """At least `digits` significant digits, and no exponent for numbers of everyday size."""
    if value is None or math.isnan(value):
        return ""
    return f"{value:z.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:z.{digits}g}"


def chance(p_value: float) -> str:
    return f"{p_value:.2g}" if p_value >= _SMALLEST_CHANCE else f"<{_SMALLEST_CHANCE:g}"


def value_text(column: "Column", value: float, doubt: float) -> str:
    """An encoded number or date, without the digits that a range `doubt` wide would make meaningless."""
    from ellipsa.tables.coding import describe_value

    if column.kind == "date" and doubt > _DAYS_THAT_HIDE_HOURS:
        value = math.floor(value)
    elif column.kind == "number" and 0 < doubt < math.inf:
        value = round(value, 2 - math.floor(math.log10(doubt)))
    return describe_value(column, value)
