"""What the cells of a column look like, as counts that add up over a whole table."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.tables.arrow import holds, is_date, is_text, may_hold, plain, to_arrow, to_numpy
from ellipsa.tables.columns.counts import Counts
from ellipsa.tables.columns.dates import (
    PLACEHOLDER_DAYS,
    from_compact,
    read_both_ways,
    read_iso,
    to_days,
    two_digit_years,
)
from ellipsa.tables.columns.labels import means_missing
from ellipsa.tables.columns.numbers import MOST_UNITS, count_decimals, is_spelled_with, read_plain, undress, unit_key
from ellipsa.tables.columns.times import CLOCK, TimeSpelling

# How much is asked of a column: only its spelling, also its kind, or also the count of every value.
Depth = Literal["spelling", "kind", "values"]
NUMBERS = ("bare", ".", ",", ".?", ",?")
DATES = ("date", "date?", "dmy", "mdy")
DATE_FORMS = {"year first": r"^\d{4}", "year last": r"^\d\d?[-/.]\d", "named month": r"^(?:\d\d?\.?[-/ ]?)?[A-Za-z]"}
_HEAD = 128
_SURE_DECIMAL = re.compile(r"\.(?:\d\d?[ eE]|\d{4})|(?<!\d)0?\.\d|\d{4}\.\d")  # a mark that cannot separate thousands
# A pattern takes longer to compile than to run on this many texts, so batches pool theirs until they have more.
_POOLED_TEXTS = 8192
# A state is a word, a limit such as <0.5 or 90+, or MySQL's date for "none". Other text with digits is a slip.
_MAY_BE_STATE = "^(?:[^0-9]+|[<>\u2264\u2265]=? ?[0-9.,]+[^0-9]*|[0-9.,]+ ?\\+[^0-9]*|[-0/.: ]+)$"
_MOST_WORDS = 64
# More digits than a float or a timestamp holds.
_TOO_FINE = r"[1-9](?:[.,]?\d){16,}[.,]?[1-9]|:\d\d\.\d{6,}[1-9]"
# A census's 1900-01-01 has another date within this many days, and a placeholder has none.
_NEAR_DAYS = 11 * 365
# A spreadsheet's numbers for the years 1927 to 2064.
_SERIALS = 10_000, 60_000
# O and l are slips for digits, and k and M stand for thousands and millions.
_AFFIXES = {"prefixed": r"^(?:[A-Za-z]{2,}|[A-NP-Za-kmnp-z])[-_/]?\d+$", "suffixed": r"^\d+[-_/]?[A-JLNP-Za-jnp-z]+$"}


@dataclass
class Survey:
    """The findings for one column.

    `tally` counts cells under these names:
        missing, present: null or a word for it; anything else. "NA" counts the missing ones that are so spelled.
        bare: a number that has no mark, of which "padded" ones begin with a zero and "long" ones outrun a float.
        ".", ",": a number only if that is the decimal mark.
        ".?", ",?": a number whether that mark is decimal or groups thousands, such as 1.234.
        infinite, fraction, zero, compact: numbers that are so, the last being dates such as 20240131.
        date: one date in either order of day and month. "dmy", "mdy": only in that order. "date?": two dates.
        "year first", "year last", "named month": dates in the forms of 2024-01-31, 31/01/2024 and 31 Jan 2024.
        9999-12-31 and the other placeholders: that date. "near 9999-12-31": other dates near it.
        fine: a number or a date with more digits than can be kept.
        clock: text such as 45:10, of which "time" is a time of day.
        serial: a number of the size that a spreadsheet gives a date of our time.
        prefixed, suffixed: digits with letters before or after them, as in S1234 and 12A.
        spaced, email: text with a space inside; an e-mail address.
    """

    tally: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    """A cell for each name in the tally."""
    values: Counts | None = field(default_factory=Counts)
    """How often each value occurs. None where there are too many, or they are plainly quantities."""
    unread: Counts = field(default_factory=Counts)
    """Texts that the other fields do not count yet."""
    units: Counter[tuple[str, str]] = field(default_factory=Counter)
    decimals: Counter[tuple[str, int]] = field(default_factory=Counter)
    """How many numbers have each count of digits after each mark."""
    words: Counter[str] = field(default_factory=Counter)
    """The commonest texts that could be states."""
    short_years: frozenset[int] = frozenset()
    order: tuple[Any, ...] = ()
    """The labels of an ordered dictionary."""
    numbers: tuple[str, Floats] | None = None
    """For one batch of plain numbers, their decimal mark and their values. These do not add up, or travel."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"numbers": None}

    def __add__(self, other: "Survey") -> "Survey":
        values = None if self.values is None or other.values is None else self.values + other.values
        examples = other.examples | self.examples
        examples |= {name: text for name, text in other.examples.items() if len(text) < len(examples[name])}
        both = Survey(
            self.tally + other.tally,
            examples,
            None if values is None or values.overflows else values,
            self.unread + other.unread,
            _commonest(self.units, other.units, MOST_UNITS),
            self.decimals + other.decimals,
            _commonest(self.words, other.words, _MOST_WORDS),
            self.short_years | other.short_years,
            max(self.order, other.order, key=len),
        )
        return both.read() if both.unread.size > _POOLED_TEXTS else both

    def read(self) -> "Survey":
        """With nothing left unread."""
        return replace(self, unread=Counts()) + _survey_text(*self.unread.merged) if self.unread.pieces else self

    def count(self, *names: str) -> int:
        return sum(self.tally[name] for name in names)

    @property
    def distinct(self) -> tuple[pa.Array, Integers] | None:
        """Each value and its count."""
        return None if self.values is None or Counts((self.values.merged,)).overflows else self.values.merged

    @property
    def unit(self) -> tuple[str, str]:
        """The usual spelling of the commonest unit, as prefix and suffix, if at least half the numbers carry it."""
        totals: Counter[str] = Counter()
        for unit, count in sorted(self.units.items()):
            totals[unit_key(*unit)] += count
        for key, total in totals.most_common(1):
            # A zero needs no unit.
            if 2 * total >= self.count(*NUMBERS) - self.tally["zero"]:
                return max(sorted(unit for unit in self.units if unit_key(*unit) == key), key=self.units.__getitem__)
        return "", ""

    @property
    def n_other_units(self) -> int:
        if not self.units:
            return 0
        own = unit_key(*self.unit)
        return sum(count for unit, count in self.units.items() if unit_key(*unit) != own)

    @property
    def n_numbers(self) -> int:
        return self.count(*NUMBERS) - self.n_other_units

    @property
    def mostly_numbers(self) -> bool:
        return 2 * self.n_numbers > self.tally["present"]


@dataclass(frozen=True)
class Census:
    """The surveys of a table's columns, by position."""

    surveys: dict[int, Survey]
    left_out: Counter[str] = field(default_factory=Counter)
    """The rows of a file that are not data, as `Header.table` counts them."""

    def __add__(self, other: "Census") -> "Census":
        surveys = {key: own + other.surveys[key] for key, own in self.surveys.items()}
        return Census(surveys, self.left_out + other.left_out)

    @cached_property
    def finished(self) -> dict[int, Survey]:
        return {key: each.read() for key, each in self.surveys.items()}

    @property
    def has_infinity(self) -> bool:
        return any(each.tally["infinite"] for each in self.finished.values())


def take_census(cells: pa.Table, wanted: Mapping[int, Depth], na: Collection[str]) -> Census:
    """Survey the `wanted` columns."""
    metadata = cells.schema.metadata or {}
    left_out = Counter({name: int(metadata.get(name.encode(), 0)) for name in ("empty_rows", "total_rows")})
    return Census({key: survey(cells.column(key), na, depth) for key, depth in wanted.items()}, left_out)


def survey(column: pa.Array | pa.ChunkedArray, na: Collection[str] = (), depth: Depth = "kind") -> Survey:
    cells = plain(column)
    found = _survey_cells(cells, na, depth) if is_text(cells.type) else _survey_typed(cells, depth)
    found.tally["missing"] = len(cells) - found.tally["present"]
    if getattr(column.type, "ordered", False):
        chunks = getattr(column, "chunks", [column])
        found.order = tuple(max((chunk.dictionary for chunk in chunks), key=len).to_pylist()) if chunks else ()
    return found.read() if found.unread.size > _POOLED_TEXTS else found


def _survey_cells(cells: pa.Array, na: Collection[str], depth: Depth) -> Survey:
    known = cells.filter(to_arrow(~means_missing(cells, na))) if na else cells
    for mark in ".,":
        values = read_plain(known, mark)
        if values is not None and (found := _survey_plain(known, values, mark, depth)):
            found.numbers = None if na else (mark, values)
            counted = depth == "values" or (depth == "kind" and _may_be_labels(values, found))
            found.values = Counts.of(cells) if counted else None
            if depth != "spelling" and found.tally["present"] < len(cells) - cells.null_count:
                found.tally["NA"] = pc.match_like(cells, "NA").true_count
            return found
    found = Survey(values=Counts.of(cells))
    texts, counts = found.values.merged  # type: ignore[union-attr]
    present = ~means_missing(texts, na)
    found.tally.update(present=int(counts[present].sum()), NA=int(counts[holds(pc.match_like(texts, "NA"))].sum()))
    if present.any():
        found.unread = Counts(((pc.utf8_trim_whitespace(texts.filter(to_arrow(present))), counts[present]),))
    return found


def _may_be_labels(values: Floats, found: Survey) -> bool:
    """Whether another batch could show these numbers to be bands or codes: they are few, or nearly of one width."""
    head = values[: 4 * _HEAD]
    head = head[~np.isnan(head)]
    if len(np.unique(head)) <= _HEAD:
        return True
    return not found.tally["fraction"] and bool(np.quantile(head, 0.95) < 10 * np.quantile(head, 0.05))


def _commonest(first: Counter[Any], second: Counter[Any], most: int) -> Counter[Any]:
    return Counter(dict((first + second).most_common(most))) if first and second else first or second


def _survey_typed(cells: pa.Array, depth: Depth) -> Survey:
    known = cells.filter(pc.invert(pc.is_null(cells, nan_is_null=True)))
    found = Survey(Counter(present=len(known)))
    if not len(known):
        return found
    if is_date(cells.type):
        found.tally["date"] = len(known)
        found.tally += _placeholders(to_days(known))
    elif not pa.types.is_temporal(cells.type) and not pa.types.is_boolean(cells.type):
        known = known if pa.types.is_integer(cells.type) else known.cast(pa.float64())
        found.tally["bare"] = len(known)
        found.tally += _tally_numbers(to_numpy(known))
    labels = known.cast(pa.string()) if depth == "values" and pa.types.is_temporal(cells.type) else known
    found.values = Counts.of(labels) if depth == "values" else None
    return found


def _tally_numbers(values: Floats, counts: Integers | None = None) -> Counter[str]:
    def total(cells: Booleans) -> int:
        return int(np.count_nonzero(cells) if counts is None else counts[cells].sum())

    tally = Counter(zero=total(values == 0), serial=total(_may_be_serial(values)))
    if values.dtype.kind == "f":
        tally["fraction"] = total(np.rint(values) != values) - total(np.isnan(values))
    if (dated := may_be_compact(values)).any():
        dated[dated] = ~np.isnan(days := from_compact(values[dated]))
        tally["compact"] = total(dated)
        tally += _placeholders(days[~np.isnan(days)], None if counts is None else counts[dated])
    return tally


def _may_be_serial(values: Floats) -> Booleans:
    return (values >= _SERIALS[0]) & (values < _SERIALS[1])


def may_be_compact(values: Floats) -> Booleans:
    """Which numbers have the size of a date from 1800 to 2199, or of a placeholder, written as in 20240131."""
    return ((values >= 18_000_101) & (values < 22_000_000)) | (values == 99_991_231) | (values == 29_991_231)


def _placeholders(days: Floats, counts: Integers | None = None) -> Counter[str]:
    tally: Counter[str] = Counter()
    if len(days):
        days, first, last = np.floor(days), days.min() - _NEAR_DAYS - 1, days.max() + _NEAR_DAYS
        for name, day in PLACEHOLDER_DAYS.items():
            if first <= day <= last:
                for key, cells in ((name, days == day), (f"near {name}", np.abs(days - day) <= _NEAR_DAYS)):
                    tally[key] = int(np.count_nonzero(cells) if counts is None else counts[cells].sum())
                tally[f"near {name}"] -= tally[name]
    return tally


def _survey_plain(text: pa.Array, values: Floats, mark: str, depth: Depth) -> Survey | None:
    """The short way for numbers that a program wrote, or None where they need a closer look."""
    present = ~np.isnan(values)
    count = int(np.count_nonzero(present))
    found = Survey(Counter(present=count, infinite=int(np.count_nonzero(np.isinf(values)))))
    head = " ".join(filter(None, text[:_HEAD].to_pylist())).replace(",", ".") + " "
    if _SURE_DECIMAL.search(head):
        found.tally[mark] = count
        found.tally["fine"] = max(map(len, head.split())) > 16 and bool(re.search(_TOO_FINE, head))
        seen = 8 * _HEAD
        decimals = np.bincount(count_decimals(text[:seen], mark)[present[:seen]])
        found.decimals = +Counter({(mark, length): cells for length, cells in enumerate(decimals.tolist())})
    else:
        # A whole number with as many characters as digits has no mark and no padding.
        sizes = np.abs(values)
        lengths = np.floor(np.log10(np.maximum(sizes, 1))) + 1 + np.signbit(values)
        bare = (lengths == to_numpy(pc.binary_length(text), 0)) & (sizes < 1e15) & (np.rint(values) == values)
        if np.count_nonzero(bare) < count:
            return None
        found.tally["bare"] = count
        found.decimals = +Counter({(each, 0): count for each in ".,"})
    if np.count_nonzero(np.modf(values[:_HEAD])[0] > 0) > _HEAD // 4:
        found.tally["fraction"] = count
        found.tally["serial"] = int(np.count_nonzero(_may_be_serial(values))) if depth != "spelling" else 0
    elif depth != "spelling":
        found.tally += _tally_numbers(values)
    return found


def _survey_text(text: pa.Array, counts: Integers) -> Survey:
    """The long way, on distinct trimmed cells and their counts."""
    found = Survey()
    if (days := read_iso(text)) is not None:
        names = "date", "year first"
        tally = Counter(dict.fromkeys(names, int(counts.sum())))
        return Survey(tally + _placeholders(days, counts), dict.fromkeys(names, text[0].as_py()))

    def note(name: str, cells: Booleans) -> None:
        if cells.any():
            found.tally[name] = int(counts[cells].sum())
            # The shortest date shows whether days and months are padded.
            lengths = np.where(cells, to_numpy(pc.binary_length(text)), np.inf)
            found.examples[name] = text[int(lengths.argmin())].as_py()

    def matching(pattern: str, cells: pa.Array = text) -> Booleans:
        return holds(pc.match_substring_regex(cells, pattern))

    note("spaced", holds(pc.match_substring(text, " ")))
    has_digits = may_hold(text, rb"\d")
    bare, units = undress(text)
    understood = np.zeros(len(text), bool)
    if may_hold(bare, rb"\d|[Ii][Nn][Ff]") and matching(r"(?i)^[-+]?(?:[\d.,]|inf)", bare).any():
        valid = {mark: is_spelled_with(bare, mark) for mark in ".,"}
        either, understood = valid["."] & valid[","], valid["."] | valid[","]
    if understood.any():
        marked = {mark: holds(pc.match_substring(bare, mark)) for mark in ".,"}
        for mark, cells in valid.items():
            note(mark, cells & ~either)
            note(f"{mark}?", either & marked[mark])
            decimals = np.bincount(count_decimals(bare, mark)[cells], counts[cells])
            found.decimals += Counter({(mark, length): int(total) for length, total in enumerate(decimals)})
        note("bare", either & ~marked["."] & ~marked[","])
        whole = matching(r"^\d{1,15}(?:\.0)?$", bare)
        found.tally += _tally_numbers(to_numpy(bare.filter(to_arrow(whole)).cast(pa.float64())), counts[whole])
        note("fraction", understood & (marked["."] | marked[","]) & ~whole)
        note("padded", matching(r"^\+?0\d+$", bare))
        note("long", matching(r"^\+?\d{16,}$", bare))
        note("fine", matching(_TOO_FINE))
        note("infinite", understood & matching(r"(?i)inf|e\+?\d{3}", bare))
        found.units = +Counter({unit: int(counts[cells & understood].sum()) for unit, cells in units.items()})
    if understood.all():
        return found
    day_first, month_first = read_both_ways(text)
    if (dated := ~np.isnan(days := np.fmax(day_first, month_first))).any():
        note("fine", matching(_TOO_FINE))
        note("date", day_first == month_first)
        note("date?", np.abs(day_first - month_first) > 0)
        note("dmy", np.isnan(month_first) & dated)
        note("mdy", np.isnan(day_first) & dated)
        for name, pattern in DATE_FORMS.items():
            note(name, dated & matching(pattern))
        found.tally += _placeholders(days[dated], counts[dated])
        found.short_years = frozenset(two_digit_years(text.filter(to_arrow(dated))))
    if may_hold(text, b":"):
        note("clock", matching(CLOCK))
        note("time", ~np.isnan(TimeSpelling().read(text)))
    if may_hold(text, b"@"):
        note("email", matching(r"^[^@ ]+@[^@ ]+\.[^@ ]+$"))
    if has_digits:
        for name, pattern in _AFFIXES.items():
            note(name, ~understood & matching(pattern))
    words = np.flatnonzero(~understood & ~dated & (matching(_MAY_BE_STATE) if has_digits else True))
    words = words[np.argsort(-counts[words], kind="stable")[:_MOST_WORDS]]
    found.words = Counter(dict(zip(text.take(to_arrow(words)).to_pylist(), counts[words].tolist(), strict=True)))
    return found
