"""Text that names a category, and text that means a missing cell."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Booleans, Integers
from ellipsa.tables.arrow import holds, is_text, text_array, to_arrow, to_numpy
from ellipsa.tables.columns.counts import summed
from ellipsa.tables.hashes import text_hash

_SPREADSHEET_ERRORS = (
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#spill!", "#calc!", "#field!"),
    *("#blocked!", "#connect!", "#busy!", "#unknown!", "#python!", "#getting_data"),
)
MISSING_LABELS = frozenset(("", "na", "n/a", "n.a.", "<na>", "nan", "null", "\\n", "?", "-", *_SPREADSHEET_ERRORS))
# "None" is often a real category, but never a number or a date.
MISSING_NUMBERS = MISSING_LABELS | {"none", "nat", "-nan", ".", "--", "\u2013", "\u2014"}
_HASHED = "blake2b:"
TRUTHS = {"false": 0.0, "true": 1.0}
MISSING, UNSEEN = -1, -2

_ANSWERS = {"y", "n", "t", "f", "m", "no", "yes", "true", "false", "male", "female"}
_REGIONS = {"emea", "apac", "latam", "eu", "europe", "asia"}


def label_key(label: Any) -> str:
    """What is left of a label without its case, its width, its outer spaces and its type."""
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    return unicodedata.normalize("NFKC", str(label)).strip().casefold()


def label_keys(text: pa.Array) -> pa.Array:
    """`label_key` of each text. Only those outside ASCII go through Python."""
    keys = pc.ascii_lower(pc.utf8_trim_whitespace(text))
    other = pc.invert(pc.string_is_ascii(text))
    if not other.true_count:
        return keys
    folded = text_array([label_key(label) for label in text.filter(other).to_pylist()])
    return pc.replace_with_mask(keys, other, folded.cast(keys.type))


def means_missing(text: pa.Array, extra: Collection[str]) -> Booleans:
    """Which cells of a number or date column are null, or say that they are missing."""
    return holds(pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(text)), _missing_words(tuple(extra), text.type)))


@lru_cache(maxsize=16)
def _missing_words(extra: tuple[str, ...], kind: pa.DataType) -> pa.Array:
    return text_array([*MISSING_NUMBERS, *(word.strip().lower() for word in extra), None]).cast(kind)


def gather_levels(
    values: pa.Array, counts: Integers, extra_missing: Collection[str] = (), gaps_are_na: bool = False
) -> dict[Any, int]:
    """The count of each level, in sorted order. Of labels with one key, the commonest spelling stands for all.

    `gaps_are_na` says that the table writes its missing numbers as NA.
    """
    missing = set(map(label_key, extra_missing))
    if not is_text(values.type):
        pairs = zip(values.to_pylist(), counts.tolist(), strict=True)
        found = {label: count for label, count in pairs if not missing or label_key(label) not in missing}
        whole = all(isinstance(label, float) and label.is_integer() and abs(label) < 2**63 for label in found)
        return {int(label) if whole else label: found[label] for label in sorted(found)}
    values, counts = summed(pc.utf8_trim_whitespace(values), counts)
    spellings: dict[str, dict[str, int]] = {}
    for key, label, count in sorted(
        zip(label_keys(values).to_pylist(), values.to_pylist(), counts.tolist(), strict=True)
    ):
        spellings.setdefault(key, {})[label] = count
    others = {key: each for key, each in spellings.items() if key not in MISSING_LABELS}
    meant = {"-"} if "+" in others else set()
    if "na" in spellings and _na_is_a_label(spellings["na"], others, gaps_are_na):
        meant.add("na")
    missing |= MISSING_LABELS - meant
    kept = [each for key, each in spellings.items() if key not in missing]
    if any(len(each) > 1 and _case_matters(each, alone=len(kept) == 1) for each in kept):
        return {label: count for each in kept for label, count in each.items()}
    return {max(each, key=each.__getitem__): sum(each.values()) for each in kept}


def _na_is_a_label(own: dict[str, int], others: dict[str, dict[str, int]], gaps_are_na: bool) -> bool:
    """Among regions and codes it is North America or Namibia, and among chemical symbols it is sodium."""
    if len(others) < 2 or others.keys() <= _ANSWERS:
        return False

    def mostly(pattern: str) -> bool:
        fitting = sum(n for each in others.values() for label, n in each.items() if re.fullmatch(pattern, label))
        return fitting > 0.9 * sum(sum(each.values()) for each in others.values())

    if "NA" not in own:
        return "Na" in own and mostly("[A-Z][a-z]?")
    if others.keys() & _REGIONS or (len(others) > 2 and mostly("[A-Z]{2}")):
        return True
    return not gaps_are_na and mostly("[A-Z]{2,5}")


def _case_matters(spellings: dict[str, int], alone: bool) -> bool:
    """Whether the spellings of one key are different labels, as AA, Aa and aa are, and Male and male are not."""
    (first, most), (second, next_most) = Counter(spellings).most_common(2)
    if first.lower() != second.lower() or first.lower() in _ANSWERS or next_most < max(2, most / 20):
        return False
    irregular = sum(
        label not in (label.lower(), label.upper(), label.title(), label.capitalize()) for label in spellings
    )
    return len(first) <= 2 or irregular > 1 or (alone and len(first) <= 4)


def hashed_levels(levels: Sequence[Any]) -> tuple[str, ...]:
    """Levels that do not show their labels, and among which `LevelIndex` still finds them."""
    if _are_hashed(levels):
        return tuple(levels)
    texts = text_array(list(map(str, levels)))
    hashes, spelled = _hashes(label_keys(texts)), _spelled_hashes(texts)
    counts = Counter(hashes)
    # A level that is padded with zeros, or differs from another only in case, is found by its spelling.
    pairs = zip(hashes, spelled, strict=True)
    return tuple(each if counts[each] == 1 and exact.startswith(each) else exact for each, exact in pairs)


def _spelled_hashes(texts: pa.Array) -> list[str]:
    """The hash of each key without its padding, and then that of the text itself."""
    pairs = zip(_hashes(_without_padding(label_keys(texts))), texts.to_pylist(), strict=True)
    return [f"{each}-{text_hash(text).hex()}" for each, text in pairs]


def _are_hashed(levels: Sequence[Any]) -> bool:
    return all(isinstance(level, str) and level.startswith(_HASHED) for level in levels) and bool(levels)


def _hashes(keys: pa.Array) -> list[str]:
    texts = _without_zero_decimals(keys).to_pylist()
    return [_HASHED + text_hash(text).hex() for text in texts]


class LevelIndex:
    """Finds cells among a category's levels, whichever of the two are text and whichever numbers."""

    def __init__(self, levels: Sequence[Any], na: Collection[str] = ()) -> None:
        self._na, self._hashed = na, _are_hashed(levels)
        textual = not levels or any(isinstance(level, str) for level in levels)
        self.levels = text_array(list(map(str, levels))) if textual else to_arrow(np.array(levels))

    def positions(self, labels: pa.Array) -> Integers:
        """Each label's position among the levels, or MISSING, or UNSEEN. `labels` has no nulls."""
        labels = comparable(labels)
        if not (is_text(labels.type) or is_text(self.levels.type) or self._na):
            kind = labels.type if labels.type == self.levels.type else pa.float64()
            found = _index_in(labels.cast(kind, safe=False), self.levels.cast(kind, safe=False))
            return np.where(holds(pc.is_null(labels, nan_is_null=True)), MISSING, found)
        text = labels.cast(pa.large_string())
        found = _index_in(text, self._texts)
        rest = (found == UNSEEN) | bool(self._na)
        if rest.any():
            keys = label_keys(text.filter(to_arrow(rest)))
            loose = self._by_key(text_array(_hashes(keys)) if self._hashed else keys, self._keys)
            if self._hashed and (loose == UNSEEN).any():
                loose = np.where(loose == UNSEEN, self._by_spelling(text.filter(to_arrow(rest)), labels.type), loose)
            if (loose == UNSEEN).any():
                # A frame may hold the code 01234 as 1234 or as 1234.0.
                level_keys = self._keys if is_text(labels.type) else _without_padding(self._keys)
                as_numbers = self._by_key(_without_zero_decimals(keys), _without_zero_decimals(level_keys))
                loose = np.where(loose == UNSEEN, as_numbers, loose)
            loose[(loose == UNSEEN) & (_index_in(keys, text_array(list(MISSING_LABELS))) >= 0)] = MISSING
            asked = _index_in(keys, text_array(list(map(label_key, self._na)))) >= 0
            found[rest] = np.where(asked, MISSING, np.where(found[rest] == UNSEEN, loose, found[rest]))
        return found

    def _by_spelling(self, text: pa.Array, kind: pa.DataType) -> Integers:
        """Among hashed levels that end in the hash of their spelling. A number has no spelling, and needs none."""
        if is_text(kind):
            return _index_in(text_array(_spelled_hashes(text)), self._texts)
        return self._by_key(text_array(_hashes(text)), pc.replace_substring_regex(self._texts, "-.*", ""))

    @cached_property
    def _texts(self) -> pa.Array:
        return self.levels.cast(pa.large_string())

    @cached_property
    def _keys(self) -> pa.Array:
        return label_keys(self._texts)

    @staticmethod
    def _by_key(keys: pa.Array, level_keys: pa.Array) -> Integers:
        """A key that several levels share finds none of them."""
        first, last = _index_in(keys, level_keys), _index_in(keys, level_keys[::-1])
        return np.where(first + last == len(level_keys) - 1, first, UNSEEN)


def comparable(labels: pa.Array) -> pa.Array:
    """Labels as text, booleans, or numbers, which are integers if they all can be."""
    if pa.types.is_temporal(labels.type):
        return labels.cast(pa.string())
    if pa.types.is_decimal(labels.type) or pa.types.is_floating(labels.type):
        numbers = to_numpy(labels.cast(pa.float64()))
        known = np.nan_to_num(numbers)
        whole = (np.abs(known) < 2**63).all() and (np.rint(known) == known).all()
        return to_arrow(known.astype(np.int64), np.isnan(numbers)) if whole else to_arrow(numbers)
    return labels


def _index_in(values: pa.Array, among: pa.Array) -> Integers:
    found = to_numpy(pc.index_in(values, among.cast(values.type)), UNSEEN).astype(np.int64)
    return np.where(holds(values.is_null()), MISSING, found) if values.null_count else found


def _without_zero_decimals(keys: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(keys, r"^(\d+)\.0$", r"\1")


def _without_padding(keys: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(keys, r"^0+(\d+)$", r"\1")
