"""What kind of file this is, going by its first bytes, since names are often wrong."""

import re
import zipfile
from typing import Literal, TypeAlias

from ellipsa.errors import EllipsaError
from ellipsa.tables.formats.text import open_bytes

Kind: TypeAlias = Literal["delimited text", "JSON", "Parquet", "workbook", "SQLite"]

_HEAD_BYTES = 1024
_OTHERS = {
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image",
    rb"BZh\d1AY": "compressed with bzip2",
    rb"\xfd7zXZ": "compressed with xz",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ]": "an archive",
    rb"ARROW1\0|FEA1\0": "an Arrow or Feather file",
    rb"ORC[\0-\x1f]": "an ORC file",
    rb"Obj\x01": "an Avro file",
    rb"\x89HDF": "an HDF5 file",
    rb"\x93NUMPY": "a NumPy file",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb".{8}DUCK.\0": "a DuckDB database",
    rb"\0\x01\0\0Standard (Jet|ACE)": "an Access database",
    rb"\$FL[23]@": "an SPSS file",
    rb"<stata_dta>": "a Stata file",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": "a SAS file",
    rb"(RDX\d\n)?X\n\0\0\0": "an R data file",
    rb"(\xef\xbb\xbf)?\s*(?i:<!doctype html|<html|<table)": "a web page",
    rb"(\xef\xbb\xbf)?\s*<\?xml": "an XML document",
}
_JSON = re.compile(rb'\s*(\[\s*)?\{\s*["}]')
_JSON_NAME = re.compile(r"\.(nd)?jsonl?(\.gz)?$", re.IGNORECASE)


def kind_of(path: str, location: str) -> Kind:
    """`path` is for messages and `location` for reading. A file that is no table is an error that says what it is."""
    with open_bytes(path, location) as raw:
        head = raw.read(_HEAD_BYTES)
    if head.startswith(b"PAR1") and (b"\0" in head or not path.lower().endswith((".csv", ".tsv"))):
        return "Parquet"
    if head.startswith(b"SQLite format 3\0"):
        return "SQLite"
    if head.startswith(b"PK\x03\x04") and _is_other_archive(location):
        raise _other(path, "a ZIP archive or a document, with no sheets in it")
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "workbook"
    for signature, what in _OTHERS.items():
        if re.match(signature, head, re.DOTALL):
            raise _other(path, what)
    if path.lower().endswith(".parquet"):
        raise EllipsaError(f"{path} is not a Parquet file. Copy or write it again.")
    letters = head.translate(None, b"\0\xef\xbb\xbf\xfe\xff")  # the same in UTF-8 and UTF-16, with or without a mark
    return "JSON" if _JSON.match(letters) or _JSON_NAME.search(path) else "delimited text"


def _is_other_archive(location: str) -> bool:
    try:
        with zipfile.ZipFile(location) as archive:
            return not any(name.startswith("xl/") or name == "content.xml" for name in archive.namelist())
    except zipfile.BadZipFile:
        return False  # most likely a workbook that was cut short


def _other(path: str, what: str) -> EllipsaError:
    remedy = "Unpack it first" if re.search("compressed|archive", what) else "Save it as CSV, Parquet or xlsx"
    return EllipsaError(f"{path} is {what}, which cannot be read as a table. {remedy}.")
