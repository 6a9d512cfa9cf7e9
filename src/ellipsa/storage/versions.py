"""The format's version, and the steps that bring the files of earlier versions up to it."""

from collections.abc import Callable
from typing import Any, TypeAlias

from ellipsa.errors import EllipsaError
from ellipsa.storage.archive import foreign
from ellipsa.storage.checks import require

# {"kind": name, "fields": {name: encoded value}} for each object.
Records: TypeAlias = list[dict[str, Any]]

FORMAT = "ellipsa"
VERSION = 1
# Entry n turns the records of version n into those of n + 1. It may add to the arrays, or replace them.
MIGRATIONS: dict[int, Callable[[Records, dict[str, Any]], Records]] = {}


def manifest_of(records: Records) -> dict[str, Any]:
    return {"format": FORMAT, "version": VERSION, "objects": records}


def version_of(manifest: Any, name: str) -> int:
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise foreign(name)
    version: Any = manifest.get("version")
    require(type(version) is int and version >= 1, "its version is not a whole number")
    if version > VERSION:
        raise EllipsaError(
            f"The model file {name} comes from a newer ellipsa: it has format version {version}, and this release "
            f"reads up to {VERSION}. Upgrade ellipsa."
        )
    return version


def upgraded(records: Records, arrays: dict[str, Any], version: int) -> Records:
    for earlier in range(version, VERSION):
        records = MIGRATIONS[earlier](records, arrays)
    return records
