"""The container: a zip of one manifest and .npy arrays, whose sizes are checked before anything is allocated."""

import contextlib
import json
import math
import os
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from ellipsa.consistency import require
from ellipsa.errors import EllipsaError

MANIFEST = "manifest.json"
MAX_BYTES = 2 * 10**9
# Parsed JSON takes many times its own size.
MAX_MANIFEST_BYTES = 2 * 10**8
ARRAY_TYPES = (np.dtype("<f8"), np.dtype("<i8"), np.dtype("?"))
# What the zip, npy and JSON readers raise on nonsense, and what a manifest of the wrong structure leads to.
SIGNS_OF_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, struct.error, tokenize.TokenError, SyntaxError, EOFError, OSError),
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError),
)

_BEST_COMPRESSION = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
_ARRAY_HEADER_BYTES = 1024
_ZIP_HEADER_BYTES = 30


def write(file: BinaryIO, manifest: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """The same contents give the same bytes: members are not compressed, and carry no date."""
    text = json.dumps(manifest, allow_nan=False).encode()
    unpacked = len(text) + sum(array.nbytes + _ARRAY_HEADER_BYTES for array in arrays.values())
    _require_fits("The model", unpacked, len(text))
    with zipfile.ZipFile(file, "w") as container:
        container.writestr(_entry(MANIFEST), text)
        for name, array in arrays.items():
            with container.open(_entry(f"{name}.npy"), "w") as member:
                npy.write_array(member, array, (1, 0), allow_pickle=False)


class Archive:
    """An open archive whose stated sizes are within the limits, and are sizes that its bytes could hold."""

    def __init__(self, container: zipfile.ZipFile, name: str) -> None:
        self._container, self._members = container, container.infolist()
        if MANIFEST not in container.namelist():
            raise foreign(name)
        unpacked = sum(member.file_size for member in self._members)
        _require_fits(f"The model file {name}", unpacked, container.getinfo(MANIFEST).file_size)
        require(sum(member.compress_size for member in self._members) <= os.path.getsize(name), "it is cut short")
        for member in self._members:
            most = member.compress_size * _BEST_COMPRESSION.get(member.compress_type, -1)
            require(member.file_size <= most, f"{member.filename!r} has a wrong size or an unknown compression")

    def manifest(self) -> Any:
        return json.loads(self._container.read(MANIFEST))

    def arrays(self) -> dict[str, Any]:
        members = (member for member in self._members if member.filename.endswith(".npy"))
        return {member.filename.removesuffix(".npy"): self._array(member) for member in members}

    def _array(self, member: zipfile.ZipInfo) -> Any:
        with self._container.open(member) as stream:
            require(npy.read_magic(stream) == (1, 0), f"{member.filename!r} has an unknown header")
            shape, _, kind = npy.read_array_header_1_0(stream)
            require(kind in ARRAY_TYPES, f"{member.filename!r} does not hold float64, int64 or bool")
            size = stream.tell() + math.prod(shape) * kind.itemsize
            require(size == member.file_size, f"{member.filename!r} is not as long as its header says")
            stream.seek(0)
            array = npy.read_array(stream, allow_pickle=False)
        array.flags.writeable = False
        return array


@contextlib.contextmanager
def opened(name: str) -> Iterator[Archive]:
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(open(name, "rb"))
        except OSError as error:
            raise EllipsaError(f"Could not open the model file {name}: {error.strerror}. Check the path.") from error
        if file.read(2) != b"PK":
            raise foreign(name)
        require(zipfile.is_zipfile(file), "it is cut short")
        yield Archive(stack.enter_context(zipfile.ZipFile(file)), name)


def starts_with_manifest(name: str) -> bool:
    """Whether the first member is the manifest, which holds even for a file that was cut short."""
    if not (os.path.isfile(name) and os.access(name, os.R_OK)):
        return False
    with open(name, "rb") as file:
        head = file.read(_ZIP_HEADER_BYTES + len(MANIFEST))
    return head.startswith(b"PK") and head[_ZIP_HEADER_BYTES:] == MANIFEST.encode()


def foreign(name: str) -> EllipsaError:
    return EllipsaError(f"{name} is not an ellipsa model file. Give one that `ellipsa fit` or `ellipsa.save` wrote.")


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.external_attr = 0o644 << 16
    return entry


def _require_fits(subject: str, unpacked: int, manifest_bytes: int) -> None:
    if unpacked > MAX_BYTES:
        raise EllipsaError(
            f"{subject} takes {unpacked / 1e9:,.2f} GB unpacked, and the limit is {MAX_BYTES / 1e9:g} GB. "
            "Fit fewer columns or components, or a kernel density to a sample of the rows."
        )
    if manifest_bytes > MAX_MANIFEST_BYTES:
        raise EllipsaError(
            f"{subject} has {manifest_bytes / 1e6:,.0f} MB of names and labels, and the limit is "
            f"{MAX_MANIFEST_BYTES / 1e6:g} MB. Use fewer or shorter labels."
        )
