"""Dask graphs with one layer for each stage. A layer for each call, as `dask.delayed` makes, costs quadratic time."""

import functools
import operator
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

_FAN_IN = 8


def for_each(function: Callable[..., Any], calls: Iterable[Sequence[Any]]) -> list[Delayed]:
    """A delayed `function(*arguments)` for each of `calls`. The function travels once, with all that it holds."""
    name = f"ellipsa-{uuid.uuid4().hex}"
    layer: dict[Any, Any] = {name: DataNode(name, function)}
    sources = {}
    for index, arguments in enumerate(calls):
        sources.update({id(each.dask): each for each in arguments if isinstance(each, Delayed)})
        references = [TaskRef(each.key) if isinstance(each, Delayed) else each for each in arguments]
        layer[name, index] = Task((name, index), operator.call, TaskRef(name), *references)
    graph = HighLevelGraph.from_collections(name, layer, dependencies=list(sources.values()))
    return [Delayed(key, graph, layer=name) for key in layer if key != name]


def gather(tasks: Sequence[Delayed]) -> tuple[Any, ...]:
    return for_each(lambda *results: results, [tasks])[0].compute()


def merge_in_tree(tasks: Sequence[Delayed], merge: Callable[[Any, Any], Any]) -> Any:
    """The order is fixed by the partitions alone, so a lost worker changes no answer."""
    while len(tasks) > 1:
        groups = (tasks[start : start + _FAN_IN] for start in range(0, len(tasks), _FAN_IN))
        tasks = for_each(lambda *summaries: functools.reduce(merge, summaries), groups)
    return tasks[0].compute()
