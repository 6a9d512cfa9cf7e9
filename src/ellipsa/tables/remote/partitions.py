"""Rows in the partitions of a Dask graph. Each is opened where it lies, as rows in memory, and only results move."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

import dask
import numpy as np

from ellipsa.arrays import Array, Integers
from ellipsa.tables.libraries import Library
from ellipsa.tables.memory import LocalRows, RowArrays
from ellipsa.tables.remote.tasks import for_each, gather, merge_in_tree
from ellipsa.tables.rows import Block, Rows, Summary, choose_rows, join_blocks, split_ranks

# `stream` asks for this many cells' worth of partitions at a time, which bounds what the client holds.
_WINDOW_CELLS = 2**24


class PartitionRows(Rows):
    """`parts[i]` is a partition of `counts[i]` rows with its weights and target, which `open_part` opens as rows.

    `form` is the kind of Dask collection that the caller gave, whose results are lazy, or None for a file.
    """

    weighted = False

    def __init__(
        self,
        open_part: Callable[..., LocalRows],
        parts: Sequence[tuple[Any, ...]],
        counts: Sequence[int],
        form: Literal["array", "frame"] | None,
        divisions: Any = None,
    ) -> None:
        self._open_part, self._parts, self._counts = open_part, parts, list(counts)
        self._form, self._divisions = form, divisions

    @property
    def n_rows(self) -> int:
        return sum(self._counts)

    def stream(self, compute: Callable[[Block], Summary]) -> Iterator[Summary]:
        tasks = self._tasks(lambda rows: list(rows.stream(compute)), skip_empty=True)
        step = max(1, _WINDOW_CELLS // max(1, max(self._counts) * len(self.layout.readings)))
        for start in range(0, len(tasks), step):
            for results in gather(tasks[start : start + step]):
                yield from results

    def reduce(
        self, summarise: Callable[[Block], Summary], merge: Callable[[Summary, Summary], Summary] = operator.add
    ) -> Summary:
        return merge_in_tree(self._tasks(lambda rows: rows.reduce(summarise, merge), skip_empty=True), merge)

    def map(self, compute: Callable[[Block], Any]) -> Any:
        if self._form is not None:
            return self._lazy_arrays(lambda rows: rows.map(compute))
        return RowArrays.join(self.stream(lambda block: (block.start, compute(block))), self.n_rows)

    def frame(self, compute: Callable[[Block], Any]) -> Any:
        if self._form is None:
            return super().frame(compute)

        def of_part(rows: LocalRows) -> Any:
            frame = rows.frame(compute)
            if not hasattr(frame, "index"):  # the partition of an array has none, so its rows are numbered
                frame = frame.to_pandas()
                frame.index += rows.first_row
            return frame

        return self._lazy_frame(of_part)

    def listing(self, compute: Callable[[Block], Any]) -> Any:
        if self._form is None:
            return super().listing(compute)
        return self._lazy_frame(lambda rows: Library("pandas").frame(rows.joined(compute)), aligned=False)

    def filled(self, compute: Callable[[Block], Array]) -> Any:
        if self._form is None:
            return super().filled(compute)
        return (self._lazy_arrays if self._form == "array" else self._lazy_frame)(lambda rows: rows.filled(compute))

    def sample(self, size: int, rng: np.random.Generator) -> Block:
        counts = gather(self._tasks(lambda rows: rows.n_eligible)) if self.weighted else self._counts
        shares = split_ranks(choose_rows(sum(counts), size, rng), counts)
        tasks = self._tasks(_take, shares)
        wanted = [task for task, share in zip(tasks, shares, strict=True) if len(share)]
        return join_blocks(gather(wanted or tasks[:1]))

    def collect(self) -> Block:
        tasks = self._tasks(lambda rows: replace(rows.collect(), cells=None), skip_empty=True)
        return join_blocks(gather(tasks))

    def _tasks(self, work: Callable[..., Any], *extras: Sequence[Any], skip_empty: bool = False) -> list[Any]:
        """`work(rows, *extras[i])` for each partition. An empty table keeps one partition."""
        open_part = self._open_part
        starts = np.cumsum([0, *self._counts]).tolist()
        calls = [(*part, *rest) for part, *rest in zip(self._parts, starts, *extras, strict=False)]
        tasks = for_each(
            lambda part, weights, target, start, *extra: work(open_part(part, weights, target, start), *extra), calls
        )
        return [task for task, count in zip(tasks, self._counts, strict=True) if count or not skip_empty] or tasks[:1]

    def _shape_of(self, tasks: list[Any]) -> Any:
        """The first result without its rows. Dask must know the types beforehand, so one partition is computed."""
        first = tasks[next((index for index, count in enumerate(self._counts) if count), 0)]
        return for_each(_without_rows, [[first]])[0].compute()

    def _lazy_arrays(self, work: Callable[[LocalRows], Any]) -> Any:
        import dask.array as da

        tasks = self._tasks(work)
        like = self._shape_of(tasks)
        filled = [(task, count) for task, count in zip(tasks, self._counts, strict=True) if count] or [(tasks[0], 0)]

        def join(like: Array, pick: Callable[[Any], Any]) -> Any:
            return da.concatenate([da.from_delayed(pick(task), (n, *like.shape[1:]), like.dtype) for task, n in filled])

        if isinstance(like, tuple):
            return tuple(join(each, operator.itemgetter(index)) for index, each in enumerate(like))
        return join(like, lambda task: task)

    def _lazy_frame(self, work: Callable[[LocalRows], Any], aligned: bool = True) -> Any:
        import dask.dataframe as dd

        tasks = self._tasks(work)
        # The types are already right, and pandas makes floats of integers only where a partition has gaps.
        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_delayed(
                tasks, self._shape_of(tasks), self._divisions if aligned else None, verify_meta=False
            )


def _take(rows: LocalRows, ranks: Integers) -> Block:
    block = rows.take(ranks)
    assert block.cells is not None
    return replace(block, cells=functools.partial(_same, block.cells()))


def _same(value: Any) -> Any:
    return value


def _without_rows(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_without_rows, result))
    return getattr(result, "iloc", result)[:0].copy()
