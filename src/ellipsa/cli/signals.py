"""Turns Ctrl-C and requests to terminate into an exception, so that draft files are removed on the way out."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_received: list[int] = []


class Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.signal = number


@contextmanager
def signals_as_exceptions() -> Iterator[None]:
    """A signal that is being ignored, as under nohup, stays ignored."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    watched = [number for number in _SIGNALS if in_main_thread and signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, _stop) for number in watched}
    try:
        yield
    finally:
        _received.clear()
        for number, handler in previous.items():
            signal.signal(number, handler)


def stop_if_asked() -> None:
    """Raise again after a signal whose exception a finaliser, or a callback of the compiler, has swallowed."""
    if _received:
        raise Stopped(_received[0])


def _stop(number: int, frame: object) -> None:
    _received.append(number)
    stop_if_asked()
