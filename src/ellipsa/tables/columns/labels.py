"""Text that names a category, and text that means a missing cell."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Booleans
from ellipsa.tables.arrow import holds, text_array

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
MISSING_LABELS = frozenset(("", "na", "n/a", "n.a.", "<na>", "nan", "null", "\\n", "?", "-", *_SPREADSHEET_ERRORS))
# "None" is often a real category, but never a number or a date.
MISSING_NUMBERS = MISSING_LABELS | {"none", "nat", "-nan", ".", "--", "\u2013", "\u2014"}
TRUTHS = {"false": 0.0, "true": 1.0}


def label_key(label: Any) -> str:
    """What is left of a label without its case, its width, its outer spaces and its type."""
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    return unicodedata.normalize("NFKC", str(label)).strip().casefold()


def means_missing(text: pa.Array, extra: Collection[str]) -> Booleans:
    """Which cells of a number or date column are null, or say that they are missing."""
    words = text_array([*MISSING_NUMBERS, *(word.strip().lower() for word in extra), None])
    return holds(pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(text)), words.cast(text.type)))


def gather_levels(counts: Mapping[Any, int], extra_missing: Collection[str]) -> dict[Any, int]:
    """The count of each level, in order. Of labels with one key, the commonest spelling stands for all."""
    if not all(isinstance(label, str) for label in counts):
        whole = all(isinstance(label, float) and label.is_integer() and abs(label) < 2**63 for label in counts)
        return {int(label) if whole else label: counts[label] for label in sorted(counts)}
    spellings: dict[str, Counter[str]] = {}
    for label in sorted(counts):
        spellings.setdefault(label_key(label), Counter())[label.strip()] += counts[label]
    missing = set(MISSING_LABELS)
    others = [next(iter(spellings[key])) for key in spellings.keys() - missing]
    if len(others) > 2 and all(re.fullmatch("[A-Z]{2}", label) for label in others):
        missing.remove("na")  # among codes such as EU and SA, it is North America or Namibia
    if "+" in others:
        missing.remove("-")
    kept = sorted(spellings.keys() - missing - set(map(label_key, extra_missing)))
    return {spellings[key].most_common(1)[0][0]: spellings[key].total() for key in kept}
