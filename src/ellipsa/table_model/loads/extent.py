"""Exact counts over all of a column's rows, from which its rules are written."""

from collections import Counter

import numpy as np

from ellipsa.table_model.loads.profile import Profile
from ellipsa.table_model.rules.cells import Cells
from ellipsa.values import Frozen

# More labels than this are not a list that anybody would read.
_MOST_LABELS = 50


class Extent(Frozen):
    n_rows: int
    n_filled: int
    n_read: int = 0
    """The cells that are numbers or dates, in a column of those."""
    n_whole: int = 0
    n_negative: int = 0
    low: float = np.inf
    high: float = -np.inf
    labels: dict[str, int] | None = None
    """How often each occurs, if they are few and name no people."""
    unique: bool = False
    """Whether no value was seen twice in a sample of the rows."""

    @classmethod
    def of(cls, profile: Profile, cells: Cells) -> "Extent":
        n_filled = int(np.sum(~cells.gaps(profile.name)))
        if profile.kind == "text":
            counted = cells.text(profile.name).drop_null().value_counts()
            few = len(counted) <= _MOST_LABELS and not profile.personal
            labels = {each["values"]: each["counts"] for each in counted.to_pylist()} if few else None
            return cls(len(cells), n_filled, labels=labels)
        values = cells.numbers(profile.name)
        values = values[~np.isnan(values)]
        counts = len(values), int(np.sum(values == np.floor(values))), int(np.sum(values < 0))
        return cls(len(cells), n_filled, *counts, float(values.min(initial=np.inf)), float(values.max(initial=-np.inf)))

    def __add__(self, other: "Extent") -> "Extent":
        counts = ("n_rows", "n_filled", "n_read", "n_whole", "n_negative")
        labels = None if self.labels is None or other.labels is None else Counter(self.labels) + Counter(other.labels)
        return self._replace(
            **{name: getattr(self, name) + getattr(other, name) for name in counts},
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            labels=dict(sorted(labels.items())) if labels is not None and len(labels) <= _MOST_LABELS else None,
        )
