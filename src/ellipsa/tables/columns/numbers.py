"""Numbers as people write them: 1,234.5 and 1.234,5, $12, 40%, (7) and 3 kg."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.tables.arrow import holds, may_hold, short_decimals, text_array, text_buffers, to_arrow, to_numpy
from ellipsa.tables.columns.labels import MISSING_NUMBERS

_EXPONENT = r"(?:[eE][-+]?\d+)?"
_INFINITY = r"(?i:inf|infinity)"
_GAP = "' \u00a0\u2009\u202f\u2019"
_MINUS = "\u2212"
_BARE = rf"^[-+]?(?:[\d.,]+{_EXPONENT}|{_INFINITY})$"
# Unicode classes would say this more briefly, but Arrow compiles a pattern on each call, and they take milliseconds.
_CURRENCY = "(?:[A-Z]{0,2}[$€£¥₩₹₽¢₪₫₺₴₱฿\uffe5\uffe6]|EUR|USD|GBP|CHF|JPY|KRW)"
_SPACE = "[ \u00a0\u2009\u202f]"
# Each line is one unit. Only these may touch their number, since 12A and 4br are labels.
_UNITS = (
    *("oz ounce", "lb pound", "kg kilo kilogram", "g gr gram", "mg milligram", "t ton tonne", "gal gallon"),
    *("l ltr litre liter", "ml millilitre milliliter", "m metre meter", "km kilometre kilometer", "mi mile"),
    *("cm centimetre centimeter", "mm millimetre millimeter", "in inch inches", "ft foot feet", "sqft"),
    *("s sec second", "ms millisecond", "min minute", "h hr hour", "d day", "wk week", "mo month", "y yr year"),
    *("% pct percent", "pc piece", "kb", "mb", "gb", "tb", "mph", "kph km/h kmh", "kwh", "kcal", "bpm", "°c", "°f"),
)
_UNIT_KEYS = {name: line.split()[0] for line in _UNITS for name in line.split()}
_ATTACHED = "|".join(name for name in _UNIT_KEYS if len(name) > 1)
_DRESSED = (
    rf"^(?P<open>[-+{_MINUS}(]?)(?P<prefix>{_CURRENCY}{_SPACE}*|)(?P<sign>[-{_MINUS}(]?)"
    rf"(?P<digits>[.,]?\d(?:[\d.,{_GAP}]*\d)?{_EXPONENT})"
    rf"(?P<suffix>{_SPACE}*(?:[%‰원]|{_CURRENCY})|{_SPACE}[A-Za-zµ°][A-Za-z/²³]{{0,11}}\.?"
    rf"|(?i:{_ATTACHED})s?\.?|[gm]|)(?P<close>[-)]?)$"
)
# Far quicker to compile, and rules out most names, dates and times.
_MAY_BE_DRESSED = r"^[^\da-z]*\d(?:[^-/:A-Za-z]|[eE]-?)*\D*$"
# From an East Asian keyboard, in UTF-8.
_WIDE_DIGIT = rb"\xef\xbc[\x90-\x99]"
_PROBE = 64
# Addresses such as "12 High" would otherwise bring a unit for every street.
MOST_UNITS = 32
_SWAP_MARKS = bytes.maketrans(b".,", b",.")
_USUAL_GAPS = text_array([form(word) for word in MISSING_NUMBERS for form in (str.lower, str.upper, str.title)])
_SIGNS = {"": "", "+": "", "-": "-", _MINUS: "-", "()": "-"}
# Past this many decimals a column was written by a program that keeps every digit.
FULL_PRECISION = 12


@dataclass(frozen=True)
class NumberSpelling:
    """How one column writes its numbers. A sign or unit is dropped, so 40% is 40."""

    decimal: str = "."
    decimals: int = FULL_PRECISION
    prefix: str = ""
    suffix: str = ""
    fewest_decimals: int | None = None
    """Set where some cells have fewer than `decimals`."""

    @property
    def unit(self) -> str:
        return (self.prefix + self.suffix).strip()

    def read(self, text: pa.Array) -> Floats:
        """NaN for each cell that is not such a number."""
        if (values := read_plain(text, self.decimal)) is not None:
            return values
        bare, _ = undress(pc.utf8_trim_whitespace(text), unit_key(self.prefix, self.suffix))
        valid = is_spelled_with(bare, self.decimal)
        digits = bare.filter(to_arrow(valid))
        digits = pc.replace_substring_regex(digits, f"[{_other_mark(self.decimal)}{_GAP}]", "")
        values = np.full(len(text), np.nan)
        values[valid] = to_numpy(pc.replace_substring(digits, ",", ".").cast(pa.float64()))
        return values

    def spell(self, values: Floats, trim: bool = False) -> pa.Array:
        """With `trim`, a number drops its trailing zeros as far as the column's cells do."""
        if self.decimals < FULL_PRECISION:
            digits = [f"{value:z.{self.decimals}f}" for value in values.tolist()]
        else:
            digits = list(map(repr, values.tolist()))
        if trim and self.fewest_decimals is not None:
            zeros = re.compile(rf"(\.\d{{{self.fewest_decimals},}}?)0*$")
            digits = [zeros.sub(r"\1", text).removesuffix(".") for text in digits]
        texts = [self.prefix + text.replace(".", self.decimal) + self.suffix for text in digits]
        return text_array(texts, np.isnan(values))


def unit_key(prefix: str, suffix: str) -> str:
    """What all the spellings of a unit share, such as "oz" for "OZ." and "ounces"."""
    unit = (prefix + suffix).strip().removesuffix(".")
    if len(unit) == 1 and unit != "L":
        return unit  # m is not M
    unit = unit.lower()
    return _UNIT_KEYS.get(unit) or _UNIT_KEYS.get(unit.removesuffix("s"), unit.removesuffix("s"))


def read_plain(text: pa.Array, decimal: str) -> Floats | None:
    """The numbers, if every cell is missing or is written as a program would write it."""
    if (values := short_decimals(text, decimal)) is not None:
        return values
    if len(text) > _PROBE and read_plain(text[:_PROBE], decimal) is None:
        return None
    values = _cast(text, decimal)
    if values is None and (gaps := pc.is_in(text, _USUAL_GAPS.cast(text.type))).true_count:
        present = ~holds(gaps)
        if (known := _cast(text.filter(pc.invert(gaps)), decimal)) is not None:
            values = np.full(len(text), np.nan)
            values[present] = known
    return values


def _cast(text: pa.Array, decimal: str) -> Floats | None:
    try:
        # Each cell that fails is slow, so a column with many such should fail on its first few.
        for cells in (text[:_PROBE], text):
            if decimal == ",":
                validity, offsets, data = (cells := pa.concat_arrays([cells])).buffers()
                swapped = pa.py_buffer(bytes(data or b"").translate(_SWAP_MARKS))
                cells = pa.Array.from_buffers(cells.type, len(cells), [validity, offsets, swapped])
            values = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return to_numpy(values)


def undress(text: pa.Array, unit: str | None = None) -> tuple[pa.Array, dict[tuple[str, str], Booleans]]:
    """Trimmed text without its units, or only that with the key `unit`, and the cells of each (prefix, suffix)."""
    if may_hold(text, _WIDE_DIGIT):
        text = pc.if_else(pc.match_substring_regex(text, "[\uff10-\uff19]"), pc.utf8_normalize(text, "NFKC"), text)
    elif not may_hold(text, rb"\d"):
        return text, {}
    dressed = ~to_numpy(pc.match_substring_regex(text, _BARE), True)
    for pattern in (_MAY_BE_DRESSED, _DRESSED):
        if dressed.any():
            dressed[dressed] = holds(pc.match_substring_regex(text.filter(to_arrow(dressed)), pattern))
    if not dressed.any():
        return text, {}
    parts = pc.extract_regex(text.filter(to_arrow(dressed)), _DRESSED)
    opening, prefix, sign, digits, suffix, closing = parts.flatten()
    nothing, bar = text_array(["", "|"]).cast(text.type)

    marks = pc.binary_join_element_wise(opening, sign, closing, nothing)
    signs = text_array(list(_SIGNS.values())).cast(text.type).take(pc.index_in(marks, text_array(list(_SIGNS))))
    affixes = pc.binary_join_element_wise(prefix, suffix, bar).dictionary_encode()
    codes = np.full(len(text), -1)
    codes[dressed] = to_numpy(affixes.indices)
    units: dict[tuple[str, str], Booleans] = {}
    foreign = np.zeros(len(text), bool)
    for code in np.argsort(-np.bincount(codes[dressed]), kind="stable").tolist():
        before, after = affixes.dictionary[code].as_py().split("|")
        if (before or after) and unit in (None, unit_key(before, after)) and len(units) < MOST_UNITS:
            units[before, after] = codes == code
    foreign[dressed] = holds(pc.not_equal(affixes.dictionary, bar))[codes[dressed]]
    for cells in units.values():
        foreign &= ~cells
    bare = pc.replace_with_mask(text, to_arrow(dressed), pc.binary_join_element_wise(signs, digits, nothing))
    return pc.if_else(to_arrow(foreign), text, bare), units


def is_spelled_with(bare: pa.Array, decimal: str) -> Booleans:
    """Which cells are numbers if `decimal` is the decimal mark, and the other mark groups thousands."""
    point, group = re.escape(decimal), re.escape(_other_mark(decimal))
    whole = rf"\d+|[1-9]\d{{0,2}}(?:(?:{group}\d{{3}})+|(?:[{_GAP}]\d{{3}})+)|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    pattern = rf"^[-+]?(?:(?:(?:{whole})(?:{point}\d*)?|{point}\d+){_EXPONENT}|{_INFINITY})$"
    return holds(pc.match_substring_regex(bare, pattern))


def is_number_like(text: pa.Array) -> Booleans:
    """Which trimmed cells are a number under some spelling."""
    return holds(pc.match_substring_regex(text, f"{_BARE}|{re.sub(r'P<[a-z]+>', ':', _DRESSED)}"))


def count_decimals(bare: pa.Array, decimal: str) -> Integers:
    """How many digits each of these numbers has after its decimal mark, up to FULL_PRECISION."""
    marks = to_numpy(pc.find_substring(bare, decimal), -1)
    decimals = np.where(marks >= 0, to_numpy(pc.binary_length(bare), 0) - marks - 1, 0)
    data, starts = text_buffers(bare.cast(pa.string()))
    written = bytes(data[int(starts[0]) : int(starts[-1])])
    if b"e" in written or b"E" in written:
        decimals[holds(pc.match_substring(bare, "e", ignore_case=True))] = FULL_PRECISION
    return np.minimum(decimals, FULL_PRECISION)


def _other_mark(decimal: str) -> str:
    return "," if decimal == "." else "."
