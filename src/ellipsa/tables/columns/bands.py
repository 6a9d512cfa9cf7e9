"""Answers that are bands of a quantity, such as <1, 2-4, 5+ and "do not watch"."""

import heapq
import math
import re
from collections.abc import Mapping
from itertools import pairwise

from ellipsa.tables.columns.counts import is_common

_AMOUNT = r"[$€£¥₩]? ?(-?\d+(?:,\d{3})*(?:\.\d+)?k?)"
_UNIT = r"(?: ?[^\W\d_]+\.?| ?%){0,3}?"
_DASH = "-|\u2013|\u2014|~|to"
_BELOW = "<=?|\u2264|under|below|less than|fewer than|younger than|up to|at most"
_ABOVE = ">=?|\u2265|over|above|more than|greater than|older than|at least"
_LESS, _MORE = "(?:or|and) (?:less|fewer|under|below|younger)", r"\+|plus|(?:or|and) (?:more|over|above|older|up)"
_RANGE = re.compile(rf"{_AMOUNT}{_UNIT} ?(?:{_DASH}) ?{_AMOUNT}{_UNIT}|[(\[]{_AMOUNT}, ?{_AMOUNT}[)\]]")
_UP_TO = re.compile(rf"(?:{_BELOW}) ?{_AMOUNT}{_UNIT}|{_AMOUNT}{_UNIT} ?(?:{_LESS}|미만|이하){_UNIT}")
_FROM = re.compile(rf"(?:{_ABOVE}) ?{_AMOUNT}{_UNIT}|{_AMOUNT}{_UNIT} ?(?:{_MORE}|이상|초과){_UNIT}")
_POINT = re.compile(_AMOUNT + _UNIT)
_NOTHING = re.compile(r"(?:i )?(?:none|never|zero|no|not at all|(?:do|did|does)(?: not|n't) (?!know).*)")
# A question offers no more answers than this. Ages up to "90+" are numbers with a state.
_MOST_BANDS = 25
_MOST_WORDS = 4


def limits_of(label: str) -> tuple[float, float] | None:
    """The two ends of a band, which are equal for a single amount. None for any other text."""
    text = label.strip().lower()
    for form in (_RANGE, _UP_TO, _FROM, _POINT):
        if len(text) < 40 and (match := form.fullmatch(text)):
            ends = [float(end.replace(",", "").replace("k", "e3")) for end in match.groups() if end]
            low, high = -math.inf if form is _UP_TO else ends[0], math.inf if form is _FROM else ends[-1]
            return (low, high) if low < high or form is _POINT else None
    return None


def order_bands(counts: Mapping[str, int]) -> list[str] | None:
    """The labels in order if they are bands: words for nothing, then the amounts, then all other words."""
    present = sum(counts.values())
    if 10 * sum(heapq.nlargest(_MOST_BANDS + _MOST_WORDS, counts.values())) < 8 * present:
        return None
    # Rare labels may be slips, so they have no say.
    usual = [label for label, count in counts.items() if is_common(count, present, least=1)]
    if len(usual) > _MOST_BANDS + _MOST_WORDS or 10 * sum(counts[label] for label in usual) < 8 * present:
        return None
    limits = {label: ends for label in counts if (ends := limits_of(label))}
    bands = sorted({limits[label] for label in usual if label in limits})
    if len(bands) < 2 or sum(label not in limits for label in usual) > _MOST_WORDS:
        return None
    wide = sum(counts[label] for label, (low, high) in limits.items() if low < high)
    if not is_common(wide, present, least=2) or any(first[1] > second[0] for first, second in pairwise(bands)):
        return None
    if len({ends for label, ends in limits.items() if ends[0] == ends[1] and counts[label] > 1}) > _MOST_BANDS:
        return None
    words = [label for label in counts if label not in limits]
    nothing = [label for label in words if label in usual and _NOTHING.fullmatch(label.lower())]
    return [*nothing, *sorted(limits, key=limits.__getitem__), *(label for label in words if label not in nothing)]
