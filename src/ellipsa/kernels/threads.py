"""One pool of threads for serial kernels that release the GIL.

Callers cut their work by its size alone and get results in order, so the thread count never changes an answer.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from itertools import chain, islice
from typing import Any, TypeVar

from ellipsa.errors import EllipsaError

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """ELLIPSA_NUM_THREADS, or else the cores that this process may use."""
    setting = os.environ.get("ELLIPSA_NUM_THREADS")
    if not setting:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not setting.isdecimal() or int(setting) < 1:
        raise EllipsaError(f"ELLIPSA_NUM_THREADS is {setting!r}; set it to a whole number of at least 1.")
    return int(setting)


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], at_once: int | None = None
) -> Iterator[Result]:
    """Like `map`, on the pool, with a few items in hand and at most `at_once`. Inside the pool it runs serially."""
    remaining = iter(items)
    head = list(islice(remaining, 2))
    if len(head) < 2 or getattr(_worker, "active", False):
        yield from map(function, chain(head, remaining))
        return

    count = thread_count()
    pool = _pool(count)
    pending: deque[Future[Result]] = deque()
    with _blas.held_to_one_thread():
        try:
            for item in chain(head, remaining):
                pending.append(pool.submit(function, item))
                if len(pending) > 2 * count or len(pending) == at_once:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            wait([future for future in pending if not future.cancel()])


def for_each_span(function: Callable[[slice], object], length: int, span: int) -> None:
    """Call `function` on consecutive slices of `range(length)`. Each thread takes the next one that is free."""
    if length <= span:
        function(slice(0, length))
        return
    starts = iter(range(0, length, span))

    def drain(_: int) -> None:
        for start in starts:
            function(slice(start, min(start + span, length)))

    try:
        deque(ordered_map(drain, range(thread_count())), maxlen=0)
    finally:
        deque(starts, maxlen=0)  # an interrupt leaves the workers nothing more to take


def one_blas_thread() -> AbstractContextManager[None]:
    """For a fit of many small steps, where waking BLAS's own threads costs more than they save."""
    return _blas.held_to_one_thread()


class _Blas:
    """Holds BLAS to one thread while any caller uses the pool, since the pool already fills the cores."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit: Any = None

    @contextmanager
    def held_to_one_thread(self) -> Iterator[None]:
        with self._lock:
            if self._holders == 0:
                self._limit = _blas_libraries("scipy.linalg" in sys.modules).limit(limits=1)
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    self._limit.restore_original_limits()


@lru_cache(maxsize=1)
def _blas_libraries(scipy_loaded: bool) -> Any:
    """Finding the libraries takes milliseconds, so it is repeated only once SciPy has brought its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@lru_cache(maxsize=1)
def _pool(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, "ellipsa", initializer=lambda: setattr(_worker, "active", True))


def _reset_after_fork() -> None:
    global _blas
    _pool.cache_clear()
    _blas = _Blas()


_worker = threading.local()
_blas = _Blas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
