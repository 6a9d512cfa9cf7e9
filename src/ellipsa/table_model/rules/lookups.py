"""The value that goes with each label of a key, and how well that holds in rows that it was not learnt from."""

from collections import Counter, defaultdict
from typing import NamedTuple

from ellipsa.table_model.rules.cells import Cells

# A key is listed once it has come this often. A longer list than this is not read.
_FEWEST_REPEATS, _MOST_KEYS = 3, 300
# A key that is often seen with something else has more than one right answer.
_AGREEING = 0.9
# Where the settled keys have fewer of the rows than this, they agree by chance.
_SETTLED = 0.8


class Listed(NamedTuple):
    values: dict[str, str]
    n_kept: int
    n_tested: int
    """Each row is tested against what the other rows would list, since the keys were chosen for agreeing."""


def learn_lookup(cells: Cells, key: str, name: str) -> Listed | None:
    """The usual value for each common key, or nothing if the key seldom settles it."""
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    pairs = Counter(zip(cells.text(key).to_pylist(), cells.text(name).to_pylist(), strict=True))
    for (label, value), n in pairs.items():
        if label is not None and value is not None:
            groups[label][value] = n
    repeated = [label for label, seen in groups.items() if seen.total() >= _FEWEST_REPEATS]
    usual = {label: groups[label].most_common(1)[0] for label in repeated}
    settled = {label: value for label, (value, n) in usual.items() if _settles(n, groups[label].total())}
    by_value: Counter[str] = Counter()
    for label, value in settled.items():
        by_value[value] += groups[label][value]
    if by_value.total() < _SETTLED * sum(groups[label].total() for label in repeated):
        return None
    # A column that is nearly constant is settled by any key.
    if max(by_value.values(), default=0) >= _AGREEING * by_value.total():
        return None

    common = sorted(repeated, key=lambda label: (-usual[label][1], label))[:_MOST_KEYS]
    n_kept = n_broken = 0
    for label in common:
        n, size = usual[label][1], groups[label].total()
        n_kept += n * _settles(n - 1, size - 1)
        n_broken += (size - n) * _settles(n, size - 1)
    return Listed({label: settled[label] for label in sorted(common) if label in settled}, n_kept, n_kept + n_broken)


def _settles(n_agreeing: int, n_rows: int) -> bool:
    return n_agreeing >= max(_FEWEST_REPEATS, _AGREEING * n_rows)
