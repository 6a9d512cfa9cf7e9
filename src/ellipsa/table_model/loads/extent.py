"""Exact counts over all of a column's rows, from which its rules are written."""

from collections import Counter

import numpy as np

from ellipsa.arrays import Booleans
from ellipsa.table_model.loads.profile import Profile
from ellipsa.table_model.rules.cells import Cells
from ellipsa.tables.arrow import to_arrow
from ellipsa.values import Frozen

# More labels than this are not a list that anybody would read.
_MOST_LABELS = 50


class Extent(Frozen):
    n_rows: int
    n_filled: int
    n_read: int = 0
    """The cells that are numbers or dates, in a column of those."""
    n_whole: int = 0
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
        counts = len(values), int(np.sum(values == np.floor(values)))
        return cls(len(cells), n_filled, *counts, float(values.min(initial=np.inf)), float(values.max(initial=-np.inf)))

    def without_errors(self, name: str, cells: Cells, wrong: Booleans, misspelt: Booleans) -> "Extent":
        """Less the labels and the extremes that some of the rows show to be likely errors."""
        if self.labels is not None:
            texts = cells.text(name)
            slips, rest = (Counter(texts.filter(to_arrow(rows)).to_pylist()) for rows in (misspelt, ~misspelt))
            return self._replace(labels={label: n for label, n in self.labels.items() if slips[label] <= rest[label]})
        if not self.n_read:
            return self
        values = cells.numbers(name)
        right = values[~wrong & ~np.isnan(values)]
        if not len(right):
            return self
        low = float(right.min()) if self.low in values[wrong] else self.low
        return self._replace(low=low, high=float(right.max()) if self.high in values[wrong] else self.high)

    def __add__(self, other: "Extent") -> "Extent":
        counts = ("n_rows", "n_filled", "n_read", "n_whole")
        labels = None if self.labels is None or other.labels is None else Counter(self.labels) + Counter(other.labels)
        return self._replace(
            **{name: getattr(self, name) + getattr(other, name) for name in counts},
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            labels=dict(sorted(labels.items())) if labels is not None and len(labels) <= _MOST_LABELS else None,
        )
