"""Hands the reading of files, and the passes over them, to a running Dask cluster."""

import contextlib
import importlib.util
from collections.abc import Iterator
from contextvars import ContextVar

from ellipsa.errors import EllipsaError

_CONNECT_SECONDS = 10
_active = ContextVar("on_cluster", default=False)


@contextlib.contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Within this block the workers of the scheduler at `address` read each file. None changes nothing.

    They must have ellipsa installed, and see the file at the same absolute path.
    """
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise EllipsaError(
            "A scheduler needs Dask, the extra ellipsa[dask]. In a clone: pip install '.[dask]'"
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise EllipsaError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
            "and give the address that it prints."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise EllipsaError(f"The scheduler has no workers. Start some with `dask worker {address}`.") from None
        if not all(client.run(lambda: importlib.util.find_spec("ellipsa") is not None).values()):
            raise EllipsaError("Some workers do not have ellipsa. Install the same version on each of them.")
        token = _active.set(True)
        try:
            yield
        finally:
            _active.reset(token)


def reads_files() -> bool:
    return _active.get()
