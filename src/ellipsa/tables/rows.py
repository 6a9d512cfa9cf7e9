"""A table as re-iterable blocks of numbers, and the one map-reduce over them."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Array, ColumnKey, Integers
from ellipsa.tables.blocks import Block, Strays, join_blocks, of_columns, of_rows
from ellipsa.tables.libraries import ARROW, Library
from ellipsa.tables.schema import Column, Schema

if TYPE_CHECKING:
    from ellipsa.tables.columns.layout import Layout

__all__ = ["Block", "Rows", "Strays", "Summary", "View", "block_rows", "choose_rows", "join_blocks", "split_ranks"]

Summary = TypeVar("Summary")

_BLOCK_CELLS = 2**19
_FEWEST_BLOCK_ROWS = 2048


class Rows(ABC):
    """A table in memory, in files, on a cluster or on a GPU.

    Functions given to `reduce`, `map` and `frame` may run on other threads or machines, so they keep no state.
    """

    schema: Schema
    target: Column | None = None
    notes: tuple[str, ...] = ()
    """Sentences for the user on how the table was read, such as which columns are carried as labels."""
    library: Library = ARROW
    """Makes frames of the kind that the caller gave."""

    @functools.cached_property
    def layout(self) -> "Layout":
        """How each column of the table was read (`readings`), and how to write into its cells (`fill`)."""
        from ellipsa.tables.columns.layout import Layout

        return Layout.of_numbers(self.schema)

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

    def frame(self, compute: Callable[[Block], Any]) -> Any:
        """Join a `pyarrow.Table` per block into a frame of the caller's library: Arrow for a path or an array."""
        return self.library.frame(self.joined(compute), aligned=True)

    def listing(self, compute: Callable[[Block], Any]) -> Any:
        """Like `frame`, for results whose lines are not the table's rows, and so do not take its index."""
        return self.library.frame(self.joined(compute))

    def filled(self, compute: Callable[[Block], Array]) -> Any:
        """The table in the form in which it came, with its missing cells taken from `compute`, which gives (n, d).

        Observed cells and carried columns stay as they are. A file gives an Arrow table of numbers, dates and labels.
        """
        layout = self.layout
        return self.library.restore(self.joined(lambda block: layout.typed(layout.fill(block, compute(block)))))

    def joined(self, compute: Callable[[Block], Any]) -> Any:
        """A `pyarrow.Table` per block, as one in memory."""
        import pyarrow as pa

        return pa.concat_tables(self.stream(compute), promote_options="permissive")

    def select(self, columns: Sequence[ColumnKey]) -> "Rows":
        """A view of some of the modelled columns, in this order."""
        positions = [self.schema.position(column) for column in columns]
        if positions == list(range(len(self.schema.columns))):
            return self
        return View(self, functools.partial(of_columns, positions), self.schema.select(positions))

    def transformed(self, change: Callable[[Block], Block], schema: Schema | None = None) -> "Rows":
        """A view whose blocks pass through `change`, which keeps their rows. `schema` describes the new values."""
        return View(self, change, schema or self.schema)

    @abstractmethod
    def sample(self, size: int, rng: np.random.Generator) -> Block:
        """At most `size` rows of positive weight, drawn evenly from the whole table, in order, as NumPy arrays.

        They keep their weights. The same generator state picks the same rows wherever the table lives.
        """

    @abstractmethod
    def collect(self) -> Block:
        """Every row as one block, for fits that need the rows. Tensors stay on their device."""


class View(Rows):
    """Rows derived from other rows, block by block, with nothing stored."""

    def __init__(self, rows: Rows, change: Callable[[Block], Block], schema: Schema) -> None:
        self._rows, self._change, self.schema = rows, change, schema
        self.target, self.notes, self.library = rows.target, rows.notes, rows.library
        if schema is rows.schema and "layout" in vars(rows):
            self.layout = rows.layout

    @property
    def n_rows(self) -> int:
        return self._rows.n_rows

    def stream(self, compute: Callable[[Block], Summary]) -> Iterator[Summary]:
        return self._rows.stream(self._after_change(compute))

    def reduce(
        self, summarise: Callable[[Block], Summary], merge: Callable[[Summary, Summary], Summary] = operator.add
    ) -> Summary:
        return self._rows.reduce(self._after_change(summarise), merge)

    def map(self, compute: Callable[[Block], Any]) -> Any:
        return self._rows.map(self._after_change(compute))

    def frame(self, compute: Callable[[Block], Any]) -> Any:
        return self._rows.frame(self._after_change(compute))

    def listing(self, compute: Callable[[Block], Any]) -> Any:
        return self._rows.listing(self._after_change(compute))

    def filled(self, compute: Callable[[Block], Array]) -> Any:
        assert self.schema is self._rows.schema, "only a view of the table's own columns can fill its cells"
        fill = self._after_change(compute)
        return self._rows.filled(lambda block: kernels.to_host(fill(block)))

    def sample(self, size: int, rng: np.random.Generator) -> Block:
        block = self._change(self._rows.sample(size, rng))
        return block if block.weights is None or block.weights.all() else of_rows(block, np.flatnonzero(block.weights))

    def collect(self) -> Block:
        return self._change(self._rows.collect())

    def _after_change(self, compute: Callable[[Block], Summary]) -> Callable[[Block], Summary]:
        change = self._change  # the function may travel to a cluster, and the rows must not go with it
        return lambda block: compute(change(block))


def choose_rows(n_eligible: int, size: int, rng: np.random.Generator) -> Integers:
    """The ascending ranks, among the rows of positive weight, of those that `Rows.sample` takes."""
    return np.sort(rng.choice(n_eligible, size, replace=False)) if n_eligible > size else np.arange(n_eligible)


def split_ranks(ranks: Integers, counts: Sequence[int]) -> list[Integers]:
    """Ascending ranks, shared out among consecutive groups of `counts` rows, and counted within each."""
    starts = np.cumsum([0, *counts])
    return [
        share - start
        for share, start in zip(np.split(ranks, np.searchsorted(ranks, starts[1:-1])), starts, strict=False)
    ]


def block_rows(n_rows: int, width: int) -> int:
    """Blocks fit the cache, and a table of middling length still has several for the threads to share."""
    return max(_FEWEST_BLOCK_ROWS, min(_BLOCK_CELLS // max(1, width), -(-n_rows // 8)))
