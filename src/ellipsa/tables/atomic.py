"""Files that appear whole or not at all, and never in the place of an input."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from ellipsa.errors import EllipsaError
from ellipsa.tables.file import PathLike, table_files
from ellipsa.tables.urls import sqlite_path


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any long work, a path that cannot be written or that is one of `inputs` under any name."""
    name = os.path.expanduser(path)
    target = Path(os.path.realpath(name))
    if os.path.isdir(name) or name.endswith(os.sep):
        raise EllipsaError(f"The output {name} is a folder. Name a file.")
    if os.path.exists(name):
        for source in filter(None, inputs):
            for part in table_files(source) or [_location(source)]:
                if os.path.exists(part) and os.path.samefile(part, name):
                    raise EllipsaError(f"The output {name} would overwrite the input {part}. Choose another name.")
        if not os.access(name, os.W_OK):
            raise EllipsaError(f"The output {name} is read-only. Choose another name.")
    elif not os.path.isdir(target.parent):
        raise EllipsaError(f"The folder for {name} does not exist. Create it, or choose another.")
    if not _is_device(name) and not os.access(target.parent, os.W_OK):
        raise EllipsaError(f"The folder for {name} is read-only. Choose another.")


@contextlib.contextmanager
def atomic_file(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only if the block ends without an error or interrupt."""
    check_output(path, inputs)
    name = os.path.expanduser(path)
    target = Path(os.path.realpath(name))
    draft = target.with_name(f".ellipsa-{secrets.token_hex(6)}.tmp")
    try:
        if _is_device(name):
            with open(name, "wb") as device:
                yield device
            return
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise EllipsaError(f"Could not write {name}: {error.strerror or error}. Nothing was changed.") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _location(source: PathLike) -> str:
    name = os.path.expanduser(source)
    return "/dev/stdin" if name == "-" else sqlite_path(name) or name


def _is_device(name: str) -> bool:
    """A pipe, a terminal or /dev/null must be written to, and not replaced."""
    return os.path.exists(name) and not os.path.isfile(name)
