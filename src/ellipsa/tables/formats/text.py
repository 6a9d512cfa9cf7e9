"""Files of text, gzipped or not, as UTF-8 bytes."""

import codecs
import contextlib
import gzip
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa

from ellipsa.errors import EllipsaError
from ellipsa.tables.file import File, file_option

_CHUNK_BYTES, _TELLING_WORDS = 2**18, 500
_WORD = re.compile(rb"[A-Za-z\x80-\xff]+")
# On a few words its confidence is low even when it is right. What tells is the lead over any other reading.
_LEAD, _LEAST_CONFIDENCE = 2, 0.005


@dataclass(frozen=True)
class Text:
    path: str
    location: str
    """The absolute path, since a worker has another working folder."""
    encoding: str

    @classmethod
    def of(cls, file: File, location: str) -> "Text":
        return cls(file.path, location, file.encoding or _detect_encoding(file.path, location))

    @property
    def is_utf8(self) -> bool:
        return self.encoding in ("utf-8", "utf-8-sig", "ascii")

    @property
    def can_seek(self) -> bool:
        with open_bytes(self.path, self.location) as raw:
            return self.is_utf8 and not isinstance(raw, gzip.GzipFile)

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        with open_bytes(self.path, self.location) as raw, self.decoding():
            yield raw if self.is_utf8 else pa.transcoding_input_stream(pa.PythonFile(raw, "r"), self.encoding, "utf-8")

    @contextlib.contextmanager
    def decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise EllipsaError(
                f"{self.path} is not {self.encoding} text throughout. "
                f"Save it as UTF-8, or give its encoding with {file_option('encoding')}."
            ) from None


@contextlib.contextmanager
def open_bytes(path: str, location: str) -> Iterator[Any]:
    try:
        with open(location, "rb") as raw:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise EllipsaError(f"{path} is a damaged or unfinished gzip file. Copy or compress it again.") from None
    except OSError as error:
        raise EllipsaError(f"Could not read {path}: {error.strerror or error}.") from None


def _detect_encoding(path: str, location: str) -> str:
    """From the first words that are not plain ASCII, however far down they are."""
    with open_bytes(path, location) as raw:
        wide = b"\0" in (sample := raw.read(_CHUNK_BYTES))[:16] or sample.startswith((b"\xff\xfe", b"\xfe\xff"))
        while sample and sample.isascii() and not wide:
            sample = raw.read(_CHUNK_BYTES)
        if not wide:
            sample += raw.read(_CHUNK_BYTES) + raw.readline(_CHUNK_BYTES)
    if not sample or sample.startswith(codecs.BOM_UTF8):
        return "utf-8-sig" if sample else "utf-8"
    lines = b" ".join(line for line in sample.splitlines() if not line.isascii())
    words = dict.fromkeys(word for word in _WORD.findall(lines) if not word.isascii())
    return _likeliest(sample if wide else b" ".join(islice(words, _TELLING_WORDS)), path)


def _likeliest(sample: bytes, path: str) -> str:
    import chardet

    guesses = chardet.detect_all(sample, True, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True)
    readings: dict[str, tuple[str, float]] = {}
    for guess in guesses:
        name = codecs.lookup(guess["encoding"] or "utf-8").name  # none, for bytes that are not text at all
        readings.setdefault(sample.decode(name, "replace"), (name, guess["confidence"]))
    (best, confidence), (_, rival), *_ = *readings.values(), ("", 0.0)
    if confidence >= _LEAD * rival + _LEAST_CONFIDENCE:
        return best
    readings.setdefault(sample.decode("cp1252", "replace"), ("cp1252", 0))
    shown = [each for place, each in enumerate(readings.items()) if place < 2 or each[1][0] == "cp1252"]
    examples = ", ".join(f"{text[:20]!r} in {name}" for text, (name, _) in shown)
    raise EllipsaError(
        f"{path} is not UTF-8, and its encoding is unclear: it reads {examples}. "
        f"Give the right one with {file_option('encoding')}, or save it as UTF-8."
    )
