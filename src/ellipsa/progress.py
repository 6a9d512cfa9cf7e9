"""Progress of long work."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

# Called with what is being done, the units done so far, and their total where it is known.
Reporter: TypeAlias = Callable[[str, int, int | None], None]
# The `progress=` argument: True draws a bar on standard error.
Progress: TypeAlias = Reporter | bool | None


def silent(stage: str, done: int, total: int | None) -> None:
    """The reporter that shows nothing."""


@contextmanager
def reporting(progress: Progress) -> Iterator[Reporter]:
    """Turn a `progress=` argument into a reporter for the length of the work."""
    if callable(progress) or not progress:
        yield progress or silent
        return

    import rich.console
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total)
