"""Says on standard error what a long command is doing."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event

from ellipsa.cli.streams import emit, is_terminal
from ellipsa.progress import Reporter, reporting, silent

_SECONDS_BETWEEN_LINES = 5.0
COMPILING = "Compiling what this task needs, which takes up to half a minute. The result is kept for later runs."


@contextmanager
def showing_progress(quiet: bool) -> Iterator[Reporter]:
    """A bar on a terminal. In a log, a line every few seconds, so that a short command writes none."""
    if quiet:
        yield silent
        return
    with event.install_listener("numba:compile", _FirstCompilation()):
        if is_terminal(sys.stderr):
            with reporting(True) as report:
                report("Reading", 0, None)
                yield report
        else:
            yield _Lines()


class _FirstCompilation(event.Listener):
    """Numba sends this event only for what it did not find in its cache."""

    announced = False

    def on_start(self, _: Any) -> None:
        if not self.announced:
            self.announced = True
            emit(COMPILING + "\n", sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


class _Lines:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        if time.monotonic() - self._last >= _SECONDS_BETWEEN_LINES:
            self._last = time.monotonic()
            emit(f"{stage}: {done:,}{f' of {total:,}' if total else ''}\n", sys.stderr)
