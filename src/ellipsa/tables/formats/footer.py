"""Rows of totals or averages below a table. The arithmetic decides, with their labels as further evidence."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Floats
from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import plain
from ellipsa.tables.columns.labels import label_key
from ellipsa.tables.columns.numbers import NumberSpelling, count_decimals, read_plain, undress
from ellipsa.tables.file import File, file_option
from ellipsa.tables.formats.source import with_facts

_MOST_ROWS, _MOST_COLUMNS = 6, 8
# The rows just above a footer, which show whether it is worth adding up all the others.
_NEARBY_ROWS = 200
# A row is a footer if its numbers would agree with the sums or means by chance no more often than this.
_CHANCE_WITH_LABEL, _CHANCE_WITHOUT = 0.05, 1e-4
_NUMBER = re.compile(r"\D{0,5}\d[\d.,'\s]*(e[-+]?\d+)?\D{0,5}")
_WORDS = {
    "sum": r"(grand |sub-?)?totals?|tota(al|le|ux)|sum(a|me)?|somme|(ins)?gesamt\w*|итого|всего|합계|총계|合计|合計",
    "mean": r"averages?|avg|mean|mittelwert|durchschnitt|moyenne|promedio|среднее|평균|平均",
    "other": r"median|min(imum)?|max(imum)?|count|n|sd|std|st(andar)?d?\.? ?dev(iation)?",
}

Verdict = Literal["footer", "data", "unclear", "either"]


def without_footer(cells: pa.Table, earlier: Iterable[pa.Table], file: File) -> pa.Table:
    """The last batch of a file of text. The `earlier` batches are read only if its last rows raise a doubt."""
    with np.errstate(over="ignore", invalid="ignore"):
        count = _count_footer(cells, earlier, file) if file.skip_footer is None else file.skip_footer
    if count > len(cells) and next(iter(earlier), None) is not None:
        raise EllipsaError(f"{file_option('skip_footer')} is {count}, more rows than a footer can have. Cut the file.")
    kept = cells.slice(0, max(0, len(cells) - count))
    return with_facts(kept, total_rows=count) if file.skip_footer is None else kept


@dataclass(frozen=True)
class _Numbers:
    """A column of numbers, in the last rows of the table."""

    position: int
    mark: str
    bare: pa.Array
    values: Floats

    @classmethod
    def of(cls, position: int, text: pa.Array, file: File) -> "_Numbers | None":
        filled = len(text) - text.null_count
        if (values := read_plain(text, mark := file.decimal or ".")) is None:
            text = _bare(text)
            if 2 * pc.match_substring_regex(text, r"(?i)^[-+]?(?:[\d.,][^-/:]*(?:e-\d+)?$|inf)").true_count <= filled:
                return None
            readings = ((mark, NumberSpelling(mark).read(text)) for mark in file.decimal or ".,")
            mark, values = max(readings, key=lambda each: np.isfinite(each[1]).sum())
        return cls(position, mark, text, values) if 2 * np.isfinite(values).sum() > filled else None

    def total(self, cells: pa.Table) -> Floats:
        """The sum and the count of this column in a batch."""
        values = read_plain(text := plain(cells.column(self.position)), self.mark)
        values = NumberSpelling(self.mark).read(_bare(text)) if values is None else values
        return np.array([values[np.isfinite(values)].sum(), np.isfinite(values).sum()])

    def may_summarise(self, row: int, start: int) -> tuple[bool, bool]:
        """Whether a cell is large enough for the sum of the rows above `start`, and near enough to their mean."""
        above, value = self._above(start), self.values[row]
        if above.min() * above.max() >= 0:
            large = abs(value) >= abs(above.sum()) / 2
        else:  # signs cancel, yet the sum of many rows is seldom as small as one of them
            large = abs(value) > 3 * above.std() or math.isclose(value, above.sum(), rel_tol=0.01)
        return bool(large), bool(abs(value - above.mean()) <= 4 * above.std() / math.sqrt(len(above)))

    def is_largest(self, row: int, start: int) -> bool:
        return bool(abs(self.values[row]) >= np.abs(self._above(start)).max())

    def chances(self, row: int, start: int, before: Floats) -> dict[str, float]:
        """For the sum and the mean of the rows above `start`, if the cell agrees: how often a data cell would."""
        above, value = self._above(start), self.values[row]
        total, count = before[0] + above.sum(), before[1] + len(above)
        step, own_step = (
            10.0 ** -count_decimals(each, self.mark).max() for each in (self.bare[:start], self.bare[row:][:1])
        )
        # The cells may be shown rounded, and a long sum loses digits.
        slack = own_step / 2 + abs(value) * 1e-9
        targets = {"sum": (total, slack + (step < 1) * step * math.sqrt(count)), "mean": (total / count, slack)}
        if np.abs(above - value).min() <= targets["sum"][1]:
            del targets["sum"]  # it repeats a cell, beside which the others add up to nothing
        spread = max(above.std(), abs(value - above.mean()))
        return {
            name: min(1, 2 * reach / spread) if spread else 1
            for name, (target, reach) in targets.items()
            if abs(value - target) <= reach
        }

    def _above(self, row: int) -> Floats:
        known = self.values[:row][np.isfinite(self.values[:row])]
        return known if len(known) else np.zeros(1)


def _count_footer(cells: pa.Table, earlier: Iterable[pa.Table], file: File) -> int:
    if len(cells) < 3:
        return 0
    rest, near = cells.slice(0, max(0, len(cells) - _NEARBY_ROWS)), cells.slice(max(0, len(cells) - _NEARBY_ROWS))
    first = max(2, len(near) - _MOST_ROWS)
    ends = [[label_key(text or "") for text in column.to_pylist()] for column in near.slice(first).columns]
    figures = (position for position, texts in enumerate(ends) if any(map(_NUMBER.fullmatch, texts)))
    found = (_Numbers.of(at, plain(near.column(at)), file) for at in islice(figures, 2 * _MOST_COLUMNS))
    columns = list(islice(filter(None, found), _MOST_COLUMNS))
    upwards = (
        _Row(near, first + at, tuple(each[at] for each in ends), columns) for at in reversed(range(len(ends[0])))
    )
    suspects = list(takewhile(lambda row: row.is_suspect(first), upwards))[::-1]
    if not suspects:
        return 0
    before = np.zeros((len(columns), 2))
    for batch in chain(earlier, [rest]):
        before += np.reshape([column.total(batch) for column in columns], (-1, 2))
    doubted = None
    for index, top in enumerate(suspects):
        verdicts = [row.verdict(top.row, before) for row in suspects[index:]]
        if "footer" in verdicts and "data" not in verdicts and verdicts[0] != "unclear":
            return len(verdicts)
        if "unclear" in verdicts and "data" not in verdicts:
            doubted = doubted or top
    if doubted:
        count = len(near) - doubted.row
        raise EllipsaError(
            f"{file.path} ends with {', '.join(filter(None, doubted.texts))[:60]!r}, which may be data or a summary of "
            f"the rows above. Give --skip-footer {count} (el.File(path, skip_footer={count}) in Python) to leave out "
            f"the last {f'{count} rows' if count > 1 else 'row'}, or 0 to keep every row."
        )
    return 0


class _Row:
    """One of the last rows."""

    def __init__(self, near: pa.Table, row: int, texts: tuple[str, ...], columns: list[_Numbers]) -> None:
        self.row, self.texts = row, texts
        self._columns = {index: column for index, column in enumerate(columns) if np.isfinite(column.values[row])}
        numeric = {column.position for column in columns}
        labels = [position for position in range(min(len(texts), 4 * _MOST_COLUMNS)) if position not in numeric] or [0]
        self._lacks_label = not any(texts[at] for at in labels) and any(
            not near.column(at)[: row // 2 + 1].null_count for at in labels
        )
        self._word, self._is_only_word, self._is_among_numbers = None, False, False
        for position, text in enumerate(texts[: 4 * _MOST_COLUMNS]):
            if (word := _summary_word(text)) and _is_unique(near.column(position), row):
                self._word, self._is_only_word, self._is_among_numbers = *word, position in numeric
                break

    def is_suspect(self, start: int) -> bool:
        cues = [column.may_summarise(self.row, start) for column in self._columns.values()]
        large, middle = sum(cue[0] for cue in cues), sum(cue[1] for cue in cues)
        return bool(self._word or (self._lacks_label and cues) or 2 * large > len(cues) or middle == len(cues) > 1)

    def verdict(self, start: int, before: Floats) -> Verdict:
        """If the rows from `start` on are a footer. `before` has the sum and the count above the nearby rows."""
        chances = [column.chances(self.row, start, before[index]) for index, column in self._columns.items()]
        as_sum, as_mean = (math.prod(each.get(name, 1) for each in chances) for name in ("sum", "mean"))
        if self._is_only_word:
            return self._labelled_verdict(start, chances, min(as_sum, as_mean))
        if (self._word or self._lacks_label) and as_sum <= _CHANCE_WITH_LABEL:
            return "footer"
        if as_sum <= _CHANCE_WITHOUT and 2 * (n_sums := sum("sum" in each for each in chances)) > len(chances):
            # One amount in a row that is like the others may be a payment of all that came before.
            return "footer" if n_sums > 1 or not all(self.texts) else "unclear"
        if all("mean" in each for each in chances):
            if self._word == "mean" and as_mean <= _CHANCE_WITH_LABEL:
                return "footer"
            if as_mean <= _CHANCE_WITHOUT:
                return "unclear"  # a row whose gaps were filled with the means looks just the same
        return "data"

    def _labelled_verdict(self, start: int, chances: list[dict[str, float]], chance: float) -> Verdict:
        """For a label such as "Total", which is also the name of a company, as "Max" is of a person."""
        if self._word == "other":
            return "either"
        if sum(map(bool, self.texts)) == 1 < len(self.texts):
            return "footer" if self.row == start else "either"
        agrees = any(self._word in each and (each[self._word] < 1 or self._word == "mean") for each in chances)
        if agrees or self._is_among_numbers or chance <= _CHANCE_WITHOUT:
            return "footer"
        far = any(column.is_largest(self.row, start) for column in self._columns.values())
        return "unclear" if chances and (far or self._word == "mean") else "data"


def _summary_word(text: str) -> tuple[str, bool] | None:
    """Which kind of summary a cell names, and whether it says nothing else."""
    for name, words in _WORDS.items():
        if re.fullmatch(rf"\W*({words})\W*", text):
            return name, True
        if name != "other" and re.search(rf"\b({words})\b", text):
            return name, False
    return None


def _is_unique(column: pa.ChunkedArray, row: int) -> bool:
    return column.to_pylist().count(column[row].as_py()) == 1


def _bare(text: pa.Array) -> pa.Array:
    return undress(pc.utf8_trim_whitespace(text))[0]
