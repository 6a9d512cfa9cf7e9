"""A table as re-iterable blocks of numbers, and the one map-reduce over them."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ellipsa.arrays import Array, Integers
from ellipsa.tables.schema import Column, Schema

Summary = TypeVar("Summary")


class Strays(NamedTuple):
    """Cells that their column cannot hold: a word among numbers or dates, or an unseen category."""

    rows: Integers
    """Counted from the start of the block."""
    columns: Integers
    texts: list[str]


@dataclass(frozen=True)
class Block:
    """Consecutive rows, encoded as `Rows.schema` says. Never write to these arrays."""

    values: Array
    """(n, d): float64 with any strides, or a tensor. NaN is a missing cell, and no cell is infinite."""
    weights: Array | None = None
    """(n,): frequency weights, which may be zero."""
    target: Array | None = None
    """(n,): encoded as `Rows.target` says."""
    start: int = 0
    """The position of the first row in the table."""
    complete: bool = True
    """Whether `values` has no missing cell."""
    strays: Strays | None = None
    """Only for rows opened with `keep_strays`. These cells are NaN in `values`."""
    cells: Callable[[], Any] | None = None
    """Returns every column of these rows as written, modelled or not, as a `pyarrow.Table`."""


class Rows(ABC):
    """A table in memory, in files, on a cluster or on a GPU.

    Functions given to `reduce`, `map` and `frame` may run on other threads or machines, so they keep no state.
    """

    schema: Schema
    target: Column | None = None
    notes: tuple[str, ...] = ()
    """Sentences for the user on how the table was read, such as which columns are carried as labels."""

    @property
    @abstractmethod
    def n_rows(self) -> int:
        """The number of rows, whatever their weights."""

    @abstractmethod
    def stream(self, compute: Callable[[Block], Summary]) -> Iterator[Summary]:
        """`compute` of each block, in order, with only a few blocks in memory. An empty table has one empty block."""

    def reduce(
        self, summarise: Callable[[Block], Summary], merge: Callable[[Summary, Summary], Summary] = operator.add
    ) -> Summary:
        """One pass: summarise each block and merge the summaries in a fixed order."""
        return functools.reduce(merge, self.stream(summarise))

    @abstractmethod
    def map(self, compute: Callable[[Block], Any]) -> Any:
        """Join an array, or a tuple of arrays, with an entry per row: NumPy, tensors for tensors, lazy for Dask."""

    @abstractmethod
    def frame(self, compute: Callable[[Block], Any]) -> Any:
        """Join a `pyarrow.Table` per block into a frame of the caller's library: Arrow for a path or an array."""

    @abstractmethod
    def sample(self, size: int, rng: np.random.Generator) -> Block:
        """At most `size` rows of positive weight, drawn evenly from the whole table, in order, as NumPy arrays.

        They keep their weights. The same generator state picks the same rows wherever the table lives.
        """

    @abstractmethod
    def collect(self) -> Block:
        """Every row as one block, for fits that need the rows. Tensors stay on their device."""
