"""The format's version."""

from typing import Any, TypeAlias

from ellipsa.consistency import require
from ellipsa.errors import EllipsaError
from ellipsa.storage.archive import foreign

# {"kind": name, "fields": {name: encoded value}} for each object. The fields are its state.
Records: TypeAlias = list[dict[str, Any]]

FORMAT = "ellipsa"
VERSION = 2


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
