"""What past loads held, as hashes only: their labels, the shapes of their texts, and a sketch of their rows."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ellipsa.arrays import Floats, Integers
from ellipsa.consistency import require, same_count
from ellipsa.table_model.loads.profile import Profile
from ellipsa.table_model.loads.sample import Load
from ellipsa.table_model.rules.cells import Cells, remembered, text_hashes
from ellipsa.tables.arrow import is_text, value_type
from ellipsa.values import Frozen

MOST_LOADS = 60
_MOST_LABELS = 2**15
_SKETCHED_ROWS = 256
_RUNS = (("[A-Z]+", "A"), ("[a-z]+", "a"), ("[0-9]+", "9"), (r"[^\x00-\x7f]+", "é"))
_ALL = np.iinfo(np.int64).max


class Memory(Frozen):
    labels: dict[str, Integers]
    """By column, from the most recently seen."""
    shapes: dict[str, Integers]
    sketches: tuple[Integers, ...] = ()
    """For each load, the smallest hashes of its rows."""
    n_hashes: int = 0
    """In all three, which shows a file that has lost some."""

    def with_load(self, profiles: Sequence[Profile], load: Load) -> "Memory":
        labels, shapes = dict(self.labels), dict(self.shapes)
        for each in profiles:
            if each.name in load.sums and each.kind == "text":
                labels[each.name] = _recent(load.cells.hashes(each.name), labels.get(each.name))
            if each.name in load.sums and (found := shape_hashes(load.cells, each.name)) is not None:
                shapes[each.name] = _recent(found, shapes.get(each.name))
        sketches = (*self.sketches, load.keys[:_SKETCHED_ROWS].copy())[-MOST_LOADS:]
        return Memory(labels, shapes, sketches, sum(map(len, (*labels.values(), *shapes.values(), *sketches))))

    def seen(self, load: Load) -> Floats:
        """1 for a sampled row that a past load held, 0 for a new one, and NaN where the sketches cannot tell."""
        reach = min((each[-1] for each in self.sketches if len(each) == _SKETCHED_ROWS), default=_ALL)
        return np.where(load.keys <= reach, np.isin(load.keys, np.concatenate(self.sketches)), np.nan)

    def check(self) -> None:
        arrays = (*self.labels.values(), *self.shapes.values(), *self.sketches)
        require(all(each.ndim == 1 for each in arrays), "the hashes of past loads are not lists")
        same_count("hashes", self.n_hashes, sum(map(len, arrays)))


@remembered
def shape_hashes(cells: Cells, name: str) -> Integers | None:
    """Of texts and written dates, with each run of letters or digits as one sign: AB-123 is A-9."""
    if cells.kind(name) == "number" or not is_text(value_type(cells.table[name].type)):
        return None
    distinct = cells.text(name).dictionary_encode()
    shapes: pa.Array = distinct.dictionary
    for run, sign in _RUNS:
        shapes = pc.replace_substring_regex(shapes, run, sign)
    return text_hashes(shapes.take(distinct.indices))


def _recent(hashes: Integers, earlier: Integers | None) -> Integers:
    new = np.unique(hashes[hashes != 0])
    return new if earlier is None else np.concatenate([new, earlier[~np.isin(earlier, new)]])[:_MOST_LABELS]
