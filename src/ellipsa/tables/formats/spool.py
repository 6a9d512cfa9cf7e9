"""Batches that wait for a later pass: in memory while they are few, and then in a temporary file."""

import contextlib
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import IO

import pyarrow as pa

from ellipsa.errors import EllipsaError

_IN_MEMORY_BYTES = 2**26


class Spool:
    """The file has no name, so no one else can read it and nothing is left after a crash."""

    def __init__(self, batches: Iterable[pa.Table | pa.RecordBatch] = (), in_memory: int | None = None) -> None:
        self._room = _IN_MEMORY_BYTES if in_memory is None else in_memory
        self._batches: list[pa.Table | tuple[int, int]] = []
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        self.counts: list[int] = []
        self.n_bytes = 0
        for batch in batches:
            self.append(batch)

    def append(self, cells: pa.Table | pa.RecordBatch) -> None:
        self.counts.append(len(cells))
        self.n_bytes += cells.nbytes
        if self.n_bytes <= self._room:
            self._batches.append(cells)
            return
        with room_needed():
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, _discard, self._file)
            start = self._file.seek(0, 2)
            with pa.ipc.new_stream(self._file, cells.schema) as writer:
                writer.write(cells)
            self._file.flush()
            self._batches.append((start, self._file.tell() - start))

    def __iter__(self) -> Iterator[pa.Table]:
        return map(self.batch, range(len(self.counts)))

    def batch(self, index: int) -> pa.Table:
        if not isinstance(batch := self._batches[index], tuple):
            return batch
        assert self._file is not None
        data = pa.allocate_buffer(batch[1])
        with self._lock:
            self._file.seek(batch[0])
            self._file.readinto(memoryview(data))  # type: ignore[attr-defined]
        return pa.ipc.open_stream(data).read_all()


@contextlib.contextmanager
def room_needed() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EllipsaError(
            f"The table needs room in the temporary folder: {error.strerror or error}. Set TMPDIR to another."
        ) from None


def _discard(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):
        file.close()
