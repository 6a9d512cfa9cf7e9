"""Decides from its survey what a column holds: quantities, dates, times of day or labels."""

from collections import Counter
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.tables.arrow import holds, is_text, may_hold, text_array, to_numpy
from ellipsa.tables.columns import names
from ellipsa.tables.columns.bands import order_bands
from ellipsa.tables.columns.counts import is_common, summed
from ellipsa.tables.columns.dates import PLACEHOLDERS
from ellipsa.tables.columns.labels import TRUTHS, comparable, gather_levels, label_key
from ellipsa.tables.columns.survey import DATES, NUMBERS, Survey

# Codes are labels that are written as whole numbers.
Content = Literal["number", "time", "date", "compact", "codes", "labels"]
# With more common words than this, the numbers are just some of the labels.
_MOST_STATES = 5
# The share of cells that must have a form for it to be the column's, which leaves room for slips.
_NEARLY_ALL = 0.8
# Fewer lettered cells than this share are not worth giving up a column of quantities for.
_LETTERED = 0.02
# Bands and true/false columns have few spellings, even with slips, and looking through more would be slow.
_FEW_SPELLINGS = 500
# A menu or a catalogue has a few dozen names, each in many rows. A person seldom has so many rows among so few people.
_MOST_THINGS, _ROWS_A_THING = 100, 10


def content_of(name: str, survey: Survey, read_codes: bool) -> Content:
    """`read_codes` allows whole numbers to be taken for codes or dates by their name and their size."""
    present, tally = survey.tally["present"], survey.tally
    if not survey.count(*NUMBERS, *DATES, "time"):
        return "labels"
    words = common_words(survey)
    # Where words are the majority, it takes a spread of values to show that the rest are measurements.
    varied = survey.distinct is None or len(survey.distinct[0]) >= len(words) + 10
    rest = present - sum(words.values()) if varied and len(words) <= _MOST_STATES else present
    if 2 * survey.count(*DATES) > rest:
        return "date"
    if 2 * tally["time"] > rest and tally["time"] >= 0.95 * tally["clock"]:  # 45:10 is no time, so 12:10 is none
        return "time"
    if 2 * survey.n_numbers <= rest or len(words) > _MOST_STATES or _holds_bands(survey):
        return "labels"
    n_unread = present - survey.n_numbers - sum(words.values())
    if _has_other_labels(survey, n_unread) or _strays_are_habit(name, survey, n_unread - survey.n_other_units):
        return "labels"
    if is_common(tally["fraction"], present, least=1) or survey.unit != ("", ""):
        return "number"
    if read_codes and not names.names_code(name) and tally["compact"] > 0.9 * (survey.n_numbers - tally["zero"]) > 0:
        return "compact"
    if 20 * tally["padded"] >= present or 2 * tally["long"] > present:
        return "labels"
    return "codes" if read_codes and _are_codes(name, survey) else "number"


def common_words(survey: Survey) -> dict[str, int]:
    """The words that many cells hold, each in its usual spelling, with their counts."""
    if not survey.words:
        return {}
    words = gather_levels(text_array(list(survey.words)), np.array(list(survey.words.values())))
    return {word: count for word, count in words.items() if is_common(count, survey.tally["present"])}


def states_of(content: Content, survey: Survey) -> tuple[str, ...]:
    """What a number or date column often holds in place of a value."""
    present, tally = survey.tally["present"], survey.tally
    states = [word for word, _ in Counter(common_words(survey)).most_common(_MOST_STATES)]
    if content in ("date", "compact"):
        states += [
            day for day in PLACEHOLDERS if is_common(tally[day], present, 2) and tally[day] > 2 * tally[f"near {day}"]
        ]
    if content == "compact" and is_common(tally["zero"], present, 2):
        states.append("0")
    return tuple(states)


def hardly_repeats(n_distinct: int, present: int) -> bool:
    return present >= 8 and n_distinct >= _NEARLY_ALL * present


def may_hold_serial_dates(name: str, survey: Survey) -> bool:
    """Whether numbers may be a spreadsheet's count of days."""
    return names.names_date(name) and survey.tally["serial"] > _NEARLY_ALL * survey.tally["present"]


def holds_truths(survey: Survey) -> bool:
    levels = {} if survey.mostly_numbers else _few_levels(survey)
    return bool(levels) and all(label_key(level) in TRUTHS for level in levels)


def is_personal(name: str, survey: Survey, n_levels: int | None) -> bool:
    """Whether labels identify people. `n_levels` is None for text that hardly repeats."""
    if 2 * survey.tally["email"] > survey.tally["present"]:
        return True
    if names.names_anything(name) and n_levels is not None and _name_things(survey, n_levels):
        return False
    # "phone" may be yes or no, and "customer" one of a few kinds.
    least = 3 if names.names_personal_detail(name) else 11 if names.names_person(name) else None
    if least is not None:
        return n_levels is None or n_levels >= least
    if survey.distinct is None or not is_text(survey.distinct[0].type) or survey.mostly_numbers:
        return False
    phone = r"^(?:\+\d[-\d ().]{7,}\d|\(?\d{2,4}\)?[-. ]\d{3,4}[-. ]\d{4}|\d{3}-\d\d-\d{4})$"
    texts, counts = survey.distinct
    if not may_hold(texts, rb"\d\d"):
        return False
    return bool(2 * counts[holds(pc.match_substring_regex(texts, phone))].sum() > survey.tally["present"])


def _name_things(survey: Survey, n_levels: int) -> bool:
    """Whether these are a menu's few, much-repeated names. A small staff's are too, but are written as Anna Smith."""
    if n_levels > _MOST_THINGS or survey.tally["present"] < _ROWS_A_THING * n_levels:
        return False
    labels = list(_few_levels(survey))
    full = pc.match_substring_regex(
        text_array(labels), r"^\p{Lu}[\pL'.-]*,?( \pL[\pL'.-]*){0,2} \p{Lu}[\pL'.-]*$|^[가-힣]{3}$"
    )
    # A word that most of them share, such as Pizza, is what they are.
    words = Counter(word for label in labels for word in set(label.split()))
    return bool(full.true_count < _NEARLY_ALL * len(labels) or 2 * max(words.values(), default=0) > len(labels))


def _few_levels(survey: Survey) -> dict[str, int]:
    distinct = survey.distinct
    few = distinct is not None and len(distinct[0]) <= _FEW_SPELLINGS and is_text(distinct[0].type)
    return gather_levels(*distinct) if few else {}  # type: ignore[misc]


def _holds_bands(survey: Survey) -> bool:
    return survey.n_numbers < survey.tally["present"] and order_bands(_few_levels(survey)) is not None


def _has_other_labels(survey: Survey, n_unread: int) -> bool:
    """Whether numbers are only some of a few labels, as "2 years" is beside "3 months". Slips seldom repeat."""
    present = survey.tally["present"]
    if n_unread <= (1 - _NEARLY_ALL) * present:
        return False
    repeated = sum(count for count in _few_levels(survey).values() if is_common(count, present))
    return repeated > 0.95 * present


def _strays_are_habit(name: str, survey: Survey, n_strays: int) -> bool:
    """Whether the cells that are not numbers are too many to be slips, or too alike, as S1234 and S5678 are."""
    present = survey.tally["present"]
    if n_strays > (1 - _NEARLY_ALL) * present and is_common(n_strays, present):
        return True
    # A slip falls anywhere in a number, where a code's letters keep to one end.
    lettered = max(survey.tally["prefixed"], survey.tally["suffixed"])
    whole = not is_common(survey.tally["fraction"], present, least=1)
    many = names.may_name_code(name) or (is_common(lettered, present) and lettered >= _LETTERED * present)
    return whole and many and lettered >= max(2, _NEARLY_ALL * n_strays)


def _are_codes(name: str, survey: Survey) -> bool:
    """Whether whole numbers stand for things, going by the name, or by fellows such as 85123A."""
    present = survey.tally["present"]
    if names.names_code(name):
        return True
    if survey.distinct is None:
        return False
    values, counts = survey.distinct
    if names.names_row_number(name) and hardly_repeats(len(values), present):
        return True
    if survey.n_numbers == present and not names.may_name_code(name):
        return False
    text = pc.utf8_trim_whitespace(comparable(values).cast(pa.string()))
    text, counts = summed(pc.replace_substring_regex(text, r"\.0$", ""), counts)
    digits = holds(pc.ascii_is_decimal(text))
    widths = np.bincount(to_numpy(pc.binary_length(text))[digits], counts[digits], 1)
    width = int(widths.argmax())
    if width < 4 or widths[width] < _NEARLY_ALL * survey.n_numbers:
        return False
    # A slip replaces a digit or falls anywhere, where a code's letters are added at one end.
    pattern = rf"^(?:[A-Za-z]+-?\d{{{width}}}|\d{{{width}}}(?:-?[A-Za-z]+|-\d+))$"
    lettered = int(counts[holds(pc.match_substring_regex(text, pattern))].sum())
    return names.may_name_code(name) or (is_common(lettered, present) and 2 * lettered > present - survey.n_numbers)
