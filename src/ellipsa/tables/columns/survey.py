"""What the cells of a column look like, as counts that add up over a whole table."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.tables.arrow import holds, is_date, is_text, plain, to_arrow, to_numpy
from ellipsa.tables.columns.dates import read_both_ways, read_iso
from ellipsa.tables.columns.labels import means_missing
from ellipsa.tables.columns.numbers import FULL_PRECISION, count_decimals, is_spelled_with, read_plain, undress
from ellipsa.tables.schema import MAX_LEVELS

# Spellings are counted well past the limit on levels, since several may be one level, and a target may have more.
MOST_SPELLINGS = 10_000
_NUMBERS = ("bare", ".", ",", ".?", ",?")
_DATES = ("date", "date?", "dmy", "mdy")
_HEAD = 128
_SURE_DECIMAL = re.compile(r"\.(?:\d\d?[ eE]|\d{4})|(?<!\d)0?\.\d|\d{4}\.\d")  # a mark that cannot separate thousands


@dataclass
class Survey:
    """The findings for one column.

    `tally` counts cells under these names:
        missing, present: null or a word for it; anything else.
        bare: a number that has no mark, of which "padded" ones begin with a zero and "long" ones outrun a float.
        ".", ",": a number only if that is the decimal mark.
        ".?", ",?": a number whether that mark is decimal or groups thousands, such as 1.234.
        date: one date in either order of day and month. "dmy", "mdy": only in that order. "date?": two dates.
        infinite, fraction: numbers that are so.
    """

    tally: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    """A cell for each name in the tally."""
    spellings: Counter[Any] | None = field(default_factory=Counter)
    """How often each value occurs, or None where there are too many for a category."""
    units: Counter[tuple[str, str]] = field(default_factory=Counter)
    decimals: Counter[str] = field(default_factory=Counter)
    """The most digits after each mark."""
    numbers: tuple[str, Floats] | None = None
    """For one batch of plain numbers, their decimal mark and their values. These do not add up, or travel."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"numbers": None}

    def __add__(self, other: "Survey") -> "Survey":
        spellings = None if self.spellings is None or other.spellings is None else self.spellings + other.spellings
        return Survey(
            self.tally + other.tally,
            other.examples | self.examples,
            spellings if spellings is None or len(spellings) <= MOST_SPELLINGS else None,
            Counter(dict((self.units + other.units).most_common(8))),
            self.decimals | other.decimals,
        )

    def count(self, *names: str) -> int:
        return sum(self.tally[name] for name in names)

    @property
    def unit(self) -> tuple[str, str]:
        """The commonest prefix and suffix. A word counts only if most numbers carry it."""
        (prefix, suffix), count = self.units.most_common(1)[0] if self.units else (("", ""), 0)
        minor_word = suffix.strip()[:1].isalpha() and 2 * count <= self.count(*_NUMBERS)
        return ("", "") if minor_word else (prefix, suffix)

    @property
    def n_other_units(self) -> int:
        own = "".join(self.unit).strip()
        return sum(count for unit, count in self.units.items() if "".join(unit).strip() != own)

    @property
    def mostly_numbers(self) -> bool:
        return 2 * (self.count(*_NUMBERS) - self.n_other_units) > self.tally["present"]

    @property
    def mostly_dates(self) -> bool:
        return 2 * self.count(*_DATES) > self.tally["present"]

    @property
    def mostly_codes(self) -> bool:
        """Whether these whole numbers are padded, as in 007, or too long for a float."""
        return 20 * self.tally["padded"] >= self.tally["present"] or 2 * self.tally["long"] > self.tally["present"]


@dataclass(frozen=True)
class Census:
    """The surveys of a table's columns, by position."""

    surveys: dict[int, Survey]
    left_out: Counter[str] = field(default_factory=Counter)
    """The rows of a file that are not data, as `Header.table` counts them."""

    def __add__(self, other: "Census") -> "Census":
        surveys = {key: own + other.surveys[key] for key, own in self.surveys.items()}
        return Census(surveys, self.left_out + other.left_out)

    @property
    def has_infinity(self) -> bool:
        return any(each.tally["infinite"] for each in self.surveys.values())


def take_census(cells: pa.Table, wanted: Mapping[int, bool], na: Collection[str]) -> Census:
    """Survey the `wanted` columns. True asks for a column's values to be counted even if they are many numbers."""
    metadata = cells.schema.metadata or {}
    left_out = Counter({name: int(metadata.get(name.encode(), 0)) for name in ("empty_rows", "total_rows")})
    return Census({key: survey(plain(cells.column(key)), na, many) for key, many in wanted.items()}, left_out)


def survey(cells: pa.Array, na: Collection[str] = (), many: bool = False) -> Survey:
    if not is_text(cells.type):
        return _survey_typed(cells)
    known = cells.filter(to_arrow(~means_missing(cells, na))) if na else cells
    for mark in ".,":
        if (values := read_plain(known, mark)) is not None and (found := _survey_plain(known, values, mark)):
            found.numbers = None if na else (mark, values)
            crowded = not many and len(np.unique(values[: 4 * MAX_LEVELS])) > MAX_LEVELS + 1
            found.spellings = None if crowded else _as_counter(cells.drop_null().value_counts())
            break
    else:
        counted = cells.drop_null().value_counts()
        present = counted.filter(to_arrow(~means_missing(counted.field("values"), na)))
        found = _survey_text(pc.utf8_trim_whitespace(present.field("values")), to_numpy(present.field("counts")))
        found.spellings = _as_counter(counted)
    found.tally["missing"] = len(cells) - found.tally["present"]
    return found


def _as_counter(counted: pa.StructArray) -> Counter[Any] | None:
    if len(counted) > MOST_SPELLINGS:
        return None
    return Counter(dict(zip(counted.field("values").to_pylist(), counted.field("counts").to_pylist(), strict=True)))


def _survey_typed(cells: pa.Array) -> Survey:
    known = cells.filter(pc.invert(pc.is_null(cells, nan_is_null=True)))
    found = Survey(Counter(present=len(known), missing=len(cells) - len(known)))
    if pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type):
        known = known.cast(pa.float64())
        found.tally["fraction"] = int(np.count_nonzero(np.rint(values := to_numpy(known)) != values))
    if len(known):
        found.spellings = _as_counter(
            (known.cast(pa.string()) if pa.types.is_temporal(cells.type) else known).value_counts()
        )
    found.tally["date"] = len(known) * is_date(cells.type)
    return found


def _survey_plain(text: pa.Array, values: Floats, mark: str) -> Survey | None:
    """The short way for numbers that a program wrote, or None where they need a closer look."""
    present = ~np.isnan(values)
    count = int(np.count_nonzero(present))
    found = Survey(Counter(present=count, infinite=int(np.count_nonzero(np.isinf(values)))))
    head = " ".join(filter(None, text[:_HEAD].to_pylist())).replace(",", ".") + " "
    if _SURE_DECIMAL.search(head):
        found.tally[mark] = found.tally["fraction"] = count
        scientific = re.search(r"\d\.?[eE]", head)
        found.decimals[mark] = FULL_PRECISION if scientific else max(map(len, re.findall(r"\.(\d*)", head)))
        return found
    # A whole number with as many characters as digits has no mark and no padding.
    sizes = np.abs(values)
    lengths = np.floor(np.log10(np.maximum(sizes, 1))) + 1 + np.signbit(values)
    bare = (lengths == to_numpy(pc.binary_length(text), 0)) & (sizes < 1e15) & (np.rint(values) == values)
    found.tally["bare"] = count
    return found if np.count_nonzero(bare) == count else None


def _survey_text(text: pa.Array, counts: Integers) -> Survey:
    """The long way, on distinct trimmed cells and their counts."""
    found = Survey(Counter(present=int(counts.sum())))
    if read_iso(text) is not None:
        return found + Survey(Counter(date=found.tally["present"]), {"date": text[0].as_py()})

    def note(name: str, cells: Booleans) -> None:
        if cells.any():
            found.tally[name] = int(counts[cells].sum())
            # The shortest date shows whether days and months are padded.
            lengths = np.where(cells, to_numpy(pc.binary_length(text)), np.inf)
            found.examples[name] = text[int(lengths.argmin())].as_py()

    def matching(pattern: str) -> Booleans:
        return holds(pc.match_substring_regex(bare, pattern))

    bare, units = undress(text)
    valid = {mark: is_spelled_with(bare, mark) for mark in ".,"}
    either, number = valid["."] & valid[","], valid["."] | valid[","]
    if number.any():
        marked = {mark: holds(pc.match_substring(bare, mark)) for mark in ".,"}
        for mark, cells in valid.items():
            note(mark, cells & ~either)
            note(f"{mark}?", either & marked[mark])
            found.decimals[mark] = count_decimals(bare.filter(to_arrow(cells)), mark)
        note("bare", either & ~marked["."] & ~marked[","])
        note("fraction", number & (marked["."] | marked[","]))
        note("padded", matching(r"^\+?0\d+$"))
        note("long", matching(r"^\+?\d{16,}$"))
        note("infinite", number & matching(r"(?i)inf|e\+?\d{3}"))
        found.units = Counter({unit: int(counts[cells & number].sum()) for unit, cells in units.items()})
    if not number.all():
        day_first, month_first = read_both_ways(text)
        note("date", day_first == month_first)
        note("date?", np.abs(day_first - month_first) > 0)
        note("dmy", np.isnan(month_first) & ~np.isnan(day_first))
        note("mdy", np.isnan(day_first) & ~np.isnan(month_first))
    return found
