"""Model files: an npz archive of arrays, with a JSON manifest that names objects from a closed list. No pickle."""

import os
from typing import Any, BinaryIO

from ellipsa.consistency import InconsistentError
from ellipsa.errors import EllipsaError
from ellipsa.storage import archive, objects, versions
from ellipsa.tables.atomic import atomic_file
from ellipsa.tables.file import PathLike
from ellipsa.values import Frozen

EXTENSION = ".ellipsa"


def save(obj: Any, path: PathLike) -> None:
    """Write a distribution or model to a file that this and every later release opens with `load`.

    The file appears whole or not at all. A kernel density, and a Parzen classifier, hold their training rows.
    """
    _require_path(path)
    with atomic_file(path) as file:
        write(obj, file)


def write(obj: Any, file: BinaryIO) -> None:
    """`save` to a binary file that is already open."""
    if not isinstance(obj, Frozen):
        raise EllipsaError(f"A {type(obj).__name__} cannot be saved. Give a distribution or a fitted model.")
    try:
        records, arrays = objects.flatten(obj)
        objects.rebuild(records, arrays, versions.VERSION)
    except InconsistentError as error:
        raise EllipsaError(f"This {type(obj).__name__} would not load again, so it was not saved: {error}.") from error
    archive.write(file, versions.manifest_of(records), arrays)


def load(path: PathLike) -> Any:
    """The distribution or model in a file that `save` wrote. No code in the file is ever run."""
    _require_path(path)
    name = os.path.expanduser(path)
    try:
        with archive.opened(name) as source:
            manifest = source.manifest()
            version = versions.version_of(manifest, name)
            arrays = source.arrays()
        return objects.rebuild(manifest["objects"], arrays, version)
    except EllipsaError:
        raise
    except archive.SIGNS_OF_DAMAGE as error:
        cause = str(error).rstrip(".") or "it ends early"
        cause = cause if isinstance(error, InconsistentError) else f"it cannot be read ({cause!r:.120})"
        raise EllipsaError(f"The model file {name} is damaged: {cause}. Restore a copy, or fit again.") from error


def is_model_file(path: PathLike) -> bool:
    """Whether a path is meant as a model rather than a table, by its extension or else by its contents."""
    name = os.path.expanduser(path)
    return name.lower().endswith(EXTENSION) or archive.starts_with_manifest(name)


def _require_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise EllipsaError(f"The path is a {type(path).__name__}; give a file name, such as 'model{EXTENSION}'.")
