"""Text from a table as numbers, dates and booleans for a format that has types, wherever that loses nothing."""

import contextlib
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Booleans, Floats
from ellipsa.tables.arrow import holds, text_array, text_buffers, to_arrow, to_numpy, with_cells
from ellipsa.tables.columns.dates import DateSpelling, from_days
from ellipsa.tables.columns.numbers import NumberSpelling
from ellipsa.tables.columns.reading import Reading
from ellipsa.tables.request import Origin

_SAFE_DIGITS = 15  # a float holds any number of so many digits
_PLAIN = r"^-?(0|[1-9]\d*)(\.\d+)?$"
# Padding, a telephone number, and anything with a unit or a currency.
_MORE_THAN_A_NUMBER = r"^\s*(-?0\d|\+[\d ]{7,}$)|[^-+\d\s.,'()eE\x{a0}\x{2009}\x{2019}\x{202f}\x{2212}]"
# A time zone, or more of a second than a float holds beside the days.
_MORE_THAN_A_DATE = r":\d\d.*(Z|UTC|GMT|[-+]\d)|:\d\d\.\d{3}0*[1-9]"
_ISO_MICROSECONDS = r"^\d{4}-\d\d-\d\d[ T]([01]\d|2[0-3]):[0-5]\d:[0-5]\d\.\d{4,6}$"
_FEW_VALUES = 100


def retyped(text: pa.Array, reading: Reading | None, origin: Origin, checked: bool = True) -> pa.Array | None:
    """The cells in their column's type, with null for each that must stay text. None if all of them must.

    Without `checked`, the cells are known to fit.
    """
    stored = reading and origin.types.get(reading.name)
    if reading is None or not origin.all_text or stored not in (None, "number", "duration", "boolean", "date", "bytes"):
        return None
    if stored == "boolean":
        return pc.index_in(pc.ascii_lower(text), text_array(["false", "true"])).cast(pa.bool_())
    if stored == "bytes":
        return pa.array([cell and bytes.fromhex(cell[2:]) for cell in text.to_pylist()], pa.binary())
    if stored == "date" or isinstance(reading.spelling, DateSpelling):
        return _dates(text, reading)
    if stored in ("number", "duration"):
        if pc.all(pc.match_substring_regex(text, r"^-?\d+$")).as_py():
            with contextlib.suppress(pa.ArrowInvalid):  # beyond 64 bits
                return text.cast(pa.int64())
        return _numbers(
            text, NumberSpelling(origin.marks[reading.name]).read(text), origin.marks[reading.name], checked
        )
    if not isinstance(spelling := reading.spelling, NumberSpelling):
        return _unread_numbers(text)
    if spelling.unit or (checked and _holds_versions(text, spelling.decimal)):
        return None
    return _numbers(text, reading.read_text(text, spelling)[0], spelling.decimal, checked)


def _numbers(text: pa.Array, values: Floats, mark: str, checked: bool) -> pa.Array:
    lost = ~np.isfinite(values)
    if checked:
        lost |= _loses_digits(text, values)
        if _may_say_more(text):
            lost |= holds(pc.match_substring_regex(text, _MORE_THAN_A_NUMBER))
    known = np.where(lost, 0, values)
    whole = (known == np.rint(known)).all() and np.abs(known).max(initial=0) <= 2**53
    if whole and not (holds(pc.match_substring(text, mark)) & ~lost).any():
        return to_arrow(known.astype(np.int64), lost)
    return to_arrow(known, lost)


def _may_say_more(text: pa.Array) -> bool:
    """A look at the bytes spares most columns the pattern, which takes ten times as long."""
    data, starts = text_buffers(text.cast(pa.string()))
    codes = np.frombuffer(data, np.uint8, starts[-1])
    if starts[0] == starts[-1]:
        return False
    if codes[starts[0] :].min() < ord(",") or codes[starts[0] :].max() > ord("9"):
        return True
    first = starts[:-1] + (codes.take(starts[:-1], mode="clip") == ord("-"))
    first = first[first + 1 < starts[1:]]
    return bool(((codes[first] == ord("0")) & (codes[first + 1] >= ord("0"))).any())


def _loses_digits(text: pa.Array, values: Floats) -> Booleans:
    """Where a cell has digits that are not those of its float. Programs write 17 or more that all are."""
    lost = np.zeros(len(text), bool)
    rows = np.flatnonzero((to_numpy(pc.binary_length(text), 0) > _SAFE_DIGITS) & np.isfinite(values))
    long = text.take(to_arrow(rows))
    unusual = ~holds(pc.equal(to_arrow(values[rows]).cast(text.type), long))
    digits = pc.replace_substring_regex(long.filter(to_arrow(unusual)), r"[eE].*|\D", "")
    for row, cell in zip(rows[unusual].tolist(), pc.utf8_trim(digits, "0").to_pylist(), strict=True):
        lost[row] = (
            len(cell) > _SAFE_DIGITS and f"{abs(values[row]):.{len(cell) - 1}e}".replace(".", "")[: len(cell)] != cell
        )
    # A whole number that is exact beyond this is so by luck, and more likely an identifier than a size.
    if (large := np.abs(values) > 2**53).any():
        lost |= large & ~holds(pc.match_substring_regex(text, r"[eE.,]"))
    return lost


def _holds_versions(text: pa.Array, mark: str) -> bool:
    """Whether a zero at the end means something, as in 1.10 beside 1.1, or beside 1.9 where both recur."""
    if not _has_few_values(text):
        return False
    counts = {each["values"]: each["counts"] for each in text.drop_null().value_counts().to_pylist()}
    decimals = {cell: len(cell.partition(mark)[2]) for cell in counts if cell.partition(mark)[2].isdigit()}
    padded = [cell for cell, count in decimals.items() if count > 1 and cell.endswith("0")]
    fewest = min((count for cell, count in decimals.items() if counts[cell] > 1), default=np.inf)
    return any(cell.rstrip("0") in decimals or (counts[cell] > 1 and decimals[cell] > fewest) for cell in padded)


def _unread_numbers(text: pa.Array) -> pa.Array | None:
    """A column that no model read as numbers may hold codes. Where its values are few, they may also be versions."""
    plain = holds(pc.match_substring_regex(text, _PLAIN)) & (to_numpy(pc.binary_length(text), 0) <= _SAFE_DIGITS)
    versions = _has_few_values(text) and pc.match_substring_regex(text, r"\.\d*0$").true_count
    return None if versions or plain.sum() < len(text) - text.null_count else text.cast(pa.float64())


def _has_few_values(text: pa.Array) -> bool:
    return len(pc.unique(text[: 4 * _FEW_VALUES])) <= _FEW_VALUES


def _dates(text: pa.Array, reading: Reading) -> pa.Array:
    spelling = reading.spelling if isinstance(reading.spelling, DateSpelling) else DateSpelling()
    days = reading.read_text(text, spelling)[0]
    if not pc.match_substring(text, ":").true_count:
        return from_days(days, pa.date32())
    iso = holds(pc.match_substring_regex(text, _ISO_MICROSECONDS)) & ~np.isnan(days)
    lost = iso | holds(pc.match_substring_regex(text, _MORE_THAN_A_DATE))
    others = from_days(np.where(lost, np.nan, days), pa.timestamp("ms")).cast(pa.timestamp("us"))
    return with_cells(others, np.flatnonzero(iso), text.filter(to_arrow(iso)).cast(others.type))


def is_exact_float(number: Decimal | int) -> bool:
    """Whether a spreadsheet shows all its digits."""
    digits = Decimal(number).as_tuple().digits
    return len(digits if isinstance(number, int) else "".join(map(str, digits)).rstrip("0")) <= _SAFE_DIGITS
