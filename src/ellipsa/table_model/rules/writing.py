"""Writes what a model has learnt as a rules file, with the support for each rule in a comment."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tomlkit

from ellipsa.table_model.loads.extent import Extent
from ellipsa.table_model.loads.history import History
from ellipsa.table_model.loads.profile import Profile
from ellipsa.table_model.rules.learnt import LearntRule
from ellipsa.tables.columns.dates import to_datetime

_HEAD = """\
# Rules that ellipsa learnt from {n:,} rows. Tighten them, delete them, or add your own.
# Give this file to screen, fix or check with --rules.
#
# A row that breaks a rule is a finding, and fails a check. With mostly = 0.98, a check allows 2% of the rows to break
# it. Ranges are wider than the values seen, and likely errors count towards neither ranges nor labels. A line that
# begins with # is off: remove the # to turn it on.
"""
_TAIL = """\
# Conditions of your own look like this. Put `backticks` around a name that has spaces or signs.
# [[conditions]]
# holds = 'if payment = "cash" then tip = 0'

# Values that are right however they look, by column, as in: fare = [500, 750]
[accepted]
"""
# Fewer rows than this say too little of what is always so.
_FEWEST_ROWS = 30


class Support(NamedTuple):
    n_kept: int
    n_tested: int

    @property
    def share(self) -> float:
        return self.n_kept / self.n_tested


def rules_text(history: History) -> str:
    sections = [_HEAD.format(n=max(each.n_rows for each in history.extents.values()))]
    own = {(each.kind, each.column): each for each in history.rules}
    for profile in history.profiles:
        if not profile.optional:
            pattern, unique = own.get(("pattern", profile.name)), own.get(("unique", profile.name))
            sections.append(_lines(_column(profile, history.extents[profile.name], pattern, unique)))
    sections += [_lines(_relation(each)) for each in history.rules if _is_relation(each, history)]
    return "\n".join([*sections, _TAIL])


def _is_relation(rule: LearntRule, history: History) -> bool:
    # A saved model may hold a lookup whose key is an amount.
    return rule.kind == "condition" or (rule.kind == "lookup" and history.columns[rule.text].kind == "text")


def _column(profile: Profile, extent: Extent, pattern: LearntRule | None, unique: LearntRule | None) -> Iterator[str]:
    yield f"[columns.{_key(profile.name)}]"
    supports = [Support(1, 1)]
    if profile.kind == "text" or not extent.n_read:
        yield _entry("kind", "text")
    else:
        whole = profile.kind == "number" and extent.n_whole == extent.n_read and not profile.column.time_of_day
        supports.append(Support(extent.n_read, extent.n_filled))
        yield _entry("kind", "integer" if whole else profile.kind, _kept(supports[-1], "cells"))
    if extent.n_filled >= 0.9 * extent.n_rows:
        always = extent.n_filled == extent.n_rows >= _FEWEST_ROWS
        yield _off(_entry("required", True, _kept(Support(extent.n_filled, extent.n_rows))), not always)
    # Measurements may well all differ, but need not.
    if extent.unique and extent.n_filled >= _FEWEST_ROWS and (profile.kind == "text" or _counts(profile, extent)):
        yield _entry("unique", True, "no value was seen twice")
    elif unique is not None and unique.n_kept < unique.n_tested:
        yield _off(_entry("unique", True, _kept(Support(unique.n_kept, unique.n_tested))), True)
    if extent.n_read and not profile.column.time_of_day:
        yield from _range(profile, extent)
    if extent.labels and profile.role == "steady" and 2 * len(extent.labels) < extent.n_filled:
        # A label that came once is a slip, or a sign that there are more to come.
        once = min(extent.labels.values()) == 1
        ranked = sorted(extent.labels.items(), key=lambda each: -each[1])
        listed = [f"    {_value(label)},  # {n:,} row{'s' * (n > 1)}" for label, n in ranked]
        yield from (_off(line, once) for line in ("labels = [", *listed, "]"))
        supports += [Support(sum(extent.labels.values()), extent.n_filled)] * (not once)
    elif pattern is not None:
        supports.append(Support(pattern.n_kept, pattern.n_tested))
        yield _entry("pattern", pattern.text, _kept(supports[-1], "cells tested"))
    yield from _mostly(min(supports, key=lambda each: each.share))


def _relation(rule: LearntRule) -> list[str]:
    support = Support(rule.n_kept, rule.n_tested)
    kept = _kept(support, "rows tested")
    if rule.values is None:
        # An order that many rows break may only be a tendency, as with bathrooms and bedrooms.
        doubtful = support.share < 0.999 and rule.is_order
        return [
            _off(line, doubtful) for line in ("[[conditions]]", _entry("holds", rule.text, kept), *_mostly(support))
        ]
    head = ["[[lookups]]", _entry("key", rule.text), _entry("column", rule.column, kept), *_mostly(support)]
    return [*head, "[lookups.values]", *(_entry(*pair) for pair in rule.values.items())]


def _counts(profile: Profile, extent: Extent) -> bool:
    whole = profile.kind == "number" and extent.n_whole == extent.n_read
    return whole and (profile.role == "moving" or extent.high - extent.low < 2 * extent.n_read)


def _range(profile: Profile, extent: Extent) -> Iterator[str]:
    """As far again beyond the values seen as they span, but not below zero if they never were."""
    low, high, dated = extent.low, extent.high, profile.kind == "date"
    width = high - low or abs(high)
    if dated:
        seen = f"seen from {to_datetime(low).date()} to {to_datetime(high).date()}"
        margin = max(high - low, 365)
        bounds: list[Any] = [to_datetime(day).date() for day in (low - margin, high + margin)]
    else:
        seen = f"seen from {low:.10g} to {high:.10g}"
        bounds = [max(-_rounded_up(width - low, width), 0 if low >= 0 else -np.inf), _rounded_up(high + width, width)]
    if profile.role not in ("calendar", "free") or dated or bounds[0] == 0:
        yield _entry("min", bounds[0], seen)
    if profile.role == "steady" and width:
        yield _entry("max", bounds[1])


def _rounded_up(value: float, width: float) -> float:
    """To the leading digit of `width`."""
    if not (0 < width < np.inf and np.isfinite(value)):
        return value
    step = 10.0 ** math.floor(math.log10(width))
    rounded = float(f"{math.ceil(value / step) * step:.15g}")
    return int(rounded) if rounded.is_integer() and abs(rounded) < 1e15 else rounded


def _mostly(support: Support) -> Iterator[str]:
    """Three times the rate of exceptions seen, and two in a hundred more for a short load."""
    if support.share < 1:
        yield _entry("mostly", max(0, math.floor(100 * (0.98 - 3 * (1 - support.share)))) / 100)


def _kept(support: Support, noun: str = "rows") -> str:
    return f"{'all' if support.share == 1 else f'{support.n_kept:,} of'} {support.n_tested:,} {noun}"


def _entry(key: str, value: Any, comment: str = "") -> str:
    return f"{_key(key)} = {_value(value)}" + f"  # {comment}" * bool(comment)


def _key(key: str) -> str:
    return tomlkit.key(key).as_string()


def _value(value: Any) -> str:
    # A literal string needs no doubled backslashes.
    if isinstance(value, str) and set(value) & set('\\"') and value.isprintable() and "'" not in value:
        return f"'{value}'"
    return tomlkit.item(value).as_string()


def _off(line: str, off: bool) -> str:
    return "# " * off + line


def _lines(lines: Any) -> str:
    return "".join(f"{line}\n" for line in lines)
