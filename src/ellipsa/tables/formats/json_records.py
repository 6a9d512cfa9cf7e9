"""JSON Lines, and a JSON array of records. Numbers keep the digits that they are written with."""

import io
import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from ellipsa.arrays import Integers
from ellipsa.errors import EllipsaError
from ellipsa.tables.file import File
from ellipsa.tables.formats.records import BATCH_CELLS, Digits, open_records
from ellipsa.tables.formats.source import Source
from ellipsa.tables.formats.text import Text

_DECODER = json.JSONDecoder(parse_float=Digits, parse_int=Digits, parse_constant=Digits)
_FORMS = "Give an object on each line, or one array of objects, as pandas writes with orient='records'."


def open_json(file: File, location: str) -> Source:
    with Text.of(file, location).open() as raw:
        lines = enumerate(io.TextIOWrapper(raw, "utf-8-sig"), 1)
        return open_records(_batches(_records(islice(lines, file.skip_rows, None), file.path), file.path), file)


def _records(lines: Iterable[tuple[int, str]], path: str) -> Iterator[tuple[int | None, Any]]:
    """Each value, after its line if it has one to itself."""
    lines, begun = iter(lines), False
    for number, line in lines:
        if line.lstrip().startswith("[") and not begun:
            yield from ((None, each) for each in _decode(line + "".join(rest for _, rest in lines), number, path))
        elif not line.isspace():
            begun = True
            yield number, _decode(line.rstrip(), number, path)


def _decode(text: str, line: int, path: str) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at character {error.colno}"
        raise EllipsaError(
            f"Line {line + error.lineno - 1} of {path} is not a JSON record ({cause}). {_FORMS}"
        ) from None
    except RecursionError:
        raise EllipsaError(f"Line {line} of {path} is nested too deeply for a record. {_FORMS}") from None


def _batches(records: Iterator[tuple[int | None, Any]], path: str) -> Iterator[tuple[dict[str, Any], Integers | None]]:
    head = list(islice(records, 2))
    widths = [len(record) for _, record in head if isinstance(record, dict)]
    if len(head) == len(widths) == 1 and any(isinstance(each, dict | list) for each in head[0][1].values()):
        raise EllipsaError(f"{path} holds one JSON object with others inside it, and not a list of records. {_FORMS}")
    records = chain(head, records)
    while batch := list(islice(records, max(100, BATCH_CELLS // max([1, *widths])))):
        for line, record in batch:
            if not isinstance(record, dict):
                raise EllipsaError(
                    f"{f'Line {line} of ' if line else ''}{path} holds a value that is no object. {_FORMS}"
                )
        names = dict.fromkeys(chain.from_iterable(record for _, record in batch))
        lines = None if batch[0][0] is None else np.array([line for line, _ in batch])
        yield {name: [record.get(name) for _, record in batch] for name in names}, lines
