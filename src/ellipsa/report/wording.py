"""Numbers and users' text as they appear in a summary."""

import math
import os
import unicodedata
from typing import TYPE_CHECKING

from ellipsa.display import count as count
from ellipsa.display import percent as percent
from ellipsa.display import printable

if TYPE_CHECKING:
    from ellipsa.tables.schema import Column

_SMALLEST_CHANCE = 1e-12
_DAYS_THAT_HIDE_HOURS = 5


def shown(text: str, most: int = 2000) -> str:
    """Text cut to a length, with control characters spelled out so that none can act on a terminal."""
    return printable(text if len(text) <= most else text[: most - 3] + "...")


def contrasted(old: str, new: str, most: int) -> tuple[str, str]:
    """A text and its correction as `shown`, but so that their difference can be seen."""
    shared = len(os.path.commonprefix([old, new]))  # noqa: RUF071
    if old != new and shared > most // 2 and max(len(old), len(new)) > most:
        old, new = (f"...{text[shared - most // 4 :]}" for text in (old, new))
    if old != new and unicodedata.normalize("NFC", old) == unicodedata.normalize("NFC", new):
        old, new = (text.encode("ascii", "backslashreplace").decode() for text in (old, new))
    quote = '"' * (old.split() == new.split() or old != old.strip() or new != new.strip())
    return quote + shown(old, most) + quote, quote + shown(new, most) + quote


def number(value: float | None, digits: int = 4) -> str:
    """At least `digits` significant digits, and no exponent for numbers of everyday size."""
    if value is None or math.isnan(value):
        return ""
    return f"{value:z.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:z.{digits}g}"


def sureness(probability: float | None) -> str:
    """Rounded down, and never 100%, so that it claims no more than was found."""
    if probability is None:
        return ""
    return f"{min(math.floor(round(100 * probability, 6)), 99)}%"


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
