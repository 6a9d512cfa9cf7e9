"""Numbers as people write them: 1,234.5 and 1.234,5, $12, 40%, (7) and 3 kg."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Booleans, Floats
from ellipsa.tables.arrow import holds, text_array, to_arrow, to_numpy

_EXPONENT = r"(?:[eE][-+]?\d+)?"
_INFINITY = r"(?i:inf|infinity)"
_GAP = "' \u00a0\u2009\u202f\u2019"
_MINUS = "\u2212"
_BARE = rf"^[-+]?(?:[\d.,]+{_EXPONENT}|{_INFINITY})$"
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|EUR|USD|GBP|CHF|JPY|KRW)"
_DRESSED = (
    rf"^(?P<open>[-+{_MINUS}(]?)(?P<prefix>{_CURRENCY}\p{{Zs}}*|)(?P<sign>[-{_MINUS}(]?)"
    rf"(?P<digits>[.,]?\d(?:[\d.,{_GAP}]*\d)?{_EXPONENT})"
    rf"(?P<suffix>\p{{Zs}}*(?:[%‰원]|{_CURRENCY})|\p{{Zs}}[\pL°][\pL/²³]{{0,7}}|)(?P<close>[-)]?)$"
)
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

    @property
    def unit(self) -> str:
        return (self.prefix + self.suffix).strip()

    def read(self, text: pa.Array) -> Floats:
        """NaN for each cell that is not such a number."""
        if self.decimal == "." and (values := read_plain(text)) is not None:
            return values
        bare, _ = undress(pc.utf8_trim_whitespace(text), self.unit)
        valid = is_spelled_with(bare, self.decimal)
        digits = bare.filter(to_arrow(valid))
        digits = pc.replace_substring_regex(digits, f"[{_other_mark(self.decimal)}{_GAP}]", "")
        values = np.full(len(text), np.nan)
        values[valid] = to_numpy(pc.replace_substring(digits, ",", ".").cast(pa.float64()))
        return values

    def spell(self, values: Floats) -> pa.Array:
        if self.decimals < FULL_PRECISION:
            digits = [f"{value:z.{self.decimals}f}" for value in values.tolist()]
        else:
            digits = list(map(repr, values.tolist()))
        texts = [self.prefix + text.replace(".", self.decimal) + self.suffix for text in digits]
        return text_array(texts, np.isnan(values))


def read_plain(text: pa.Array) -> Floats | None:
    """The numbers, if every cell is null or written as a program would write it."""
    try:
        text[:16].cast(pa.float64())  # each cell that fails is slow, so a column of words should fail here
        return to_numpy(text.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def undress(text: pa.Array, unit: str | None = None) -> tuple[pa.Array, dict[tuple[str, str], Booleans]]:
    """Strip signs and units, or only `unit`, from trimmed text. Also say which cells had each (prefix, suffix)."""
    dressed = ~to_numpy(pc.match_substring_regex(text, _BARE), True)
    dressed[dressed] = holds(pc.match_substring_regex(text.filter(to_arrow(dressed)), _DRESSED))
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
    units, foreign = {}, np.zeros(len(text), bool)
    for code, _ in Counter(codes[dressed].tolist()).most_common(8):
        before, after = affixes.dictionary[code].as_py().split("|")
        if (before or after) and unit in (None, (before + after).strip()):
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


def count_decimals(bare: pa.Array, decimal: str) -> int:
    """The most digits that any of these numbers has after its decimal mark."""
    if holds(pc.match_substring(bare, "e", ignore_case=True)).any():
        return FULL_PRECISION
    marks = to_numpy(pc.find_substring(bare, decimal), -1)
    return int(np.max(to_numpy(pc.binary_length(bare), 0) - marks - 1, where=marks >= 0, initial=0))


def _other_mark(decimal: str) -> str:
    return "," if decimal == "." else "."
