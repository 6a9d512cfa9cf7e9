"""Times of day as people write them, such as 7:10 a.m. and 19:05:30, and as seconds since midnight."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Floats
from ellipsa.tables.arrow import holds, text_array, to_arrow, to_numpy

SECONDS_PER_DAY = 86_400
CLOCK = r"^(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?(?P<half> ?[AaPp]\.? ?[Mm]\.?)?$"


@dataclass(frozen=True)
class TimeSpelling:
    """How one column writes its times of day. New ones are written like `example`."""

    example: str = "00:00:00"

    def read(self, text: pa.Array) -> Floats:
        """NaN for each cell that is not a time of day."""
        text = pc.utf8_trim_whitespace(text)
        seconds = np.full(len(text), np.nan)
        matches = holds(pc.match_substring_regex(text, CLOCK))
        if matches.any():
            *parts, half = pc.extract_regex(text.filter(to_arrow(matches)), CLOCK).flatten()
            hour, minute, second = map(digits_or_zero, parts)
            morning, afternoon = (holds(pc.match_substring(half, letter, ignore_case=True)) for letter in "ap")
            halved = morning | afternoon
            total = np.where(halved, hour % 12 + 12 * afternoon, hour) * 3600 + minute * 60 + second
            valid = (minute < 60) & (second < 60) & (total <= SECONDS_PER_DAY) & ~(halved & (hour > 12))
            seconds[matches] = np.where(valid, total, np.nan)
        return seconds

    def spell(self, seconds: Floats) -> pa.Array:
        like = re.match(CLOCK, self.example)
        assert like is not None
        step, width = 1 if like["second"] else 60, len(like["hour"])
        halves = [(like["half"] or "").translate(str.maketrans(*swap)) for swap in (("Pp", "Aa"), ("Aa", "Pp"))]

        def spelled(total: int) -> str:
            hour = total // 3600
            shown = (hour % 12 or 12) if like["half"] else hour
            return f"{shown:0{width}}:{total // 60 % 60:02}" + f":{total % 60:02}" * (step == 1) + halves[hour >= 12]

        return text_array(list(map(spelled, within_day(seconds, step).tolist())), np.isnan(seconds))


def within_day(seconds: Floats, step: int = 1) -> np.ndarray:
    """The nearest multiples of `step` that a clock can show, and 0 for NaN."""
    return np.clip(np.rint(np.nan_to_num(seconds) / step) * step, 0, SECONDS_PER_DAY - step).astype(np.int64)


def digits_or_zero(field: pa.Array) -> Floats:
    """A captured group of digits as numbers. One that took no part in the match is 0."""
    zero, nothing = text_array(["0", ""]).cast(field.type)
    return to_numpy(pc.if_else(pc.equal(field, nothing), zero, field).cast(pa.float64()))
