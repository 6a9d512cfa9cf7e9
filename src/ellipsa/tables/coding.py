"""Between a user's values and the numbers that models work with."""

import datetime
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from ellipsa.arrays import Floats
from ellipsa.errors import EllipsaError
from ellipsa.tables.arrow import to_arrow
from ellipsa.tables.columns.dates import from_days, to_compact, to_datetime
from ellipsa.tables.columns.reading import decode_levels, whole_numbers, with_placeholders
from ellipsa.tables.columns.times import within_day
from ellipsa.tables.opening import open_rows
from ellipsa.tables.schema import Column, Schema, listing
from ellipsa.tables.states import state_codes


def encode_value(column: Column, value: Any) -> float:
    """One number, date or label, or its text, as `column` encodes it. A missing value is an error."""
    encoded = np.nan
    if np.ndim(value) == 0:
        cell = (
            value.isoformat()
            if isinstance(value, datetime.date | datetime.time)
            else str(value)
            if isinstance(value, np.datetime64)
            else value
        )
        try:
            encoded = open_rows({column.name: [cell]}, like=Schema((column,), named=True)).collect().values[0, 0]
        except EllipsaError:
            encoded = np.nan
    if np.isnan(encoded):
        accepted = {
            "number": "a finite number, such as 1234.5",
            "date": "a date, such as 2020-04-30",
            "category": f"one of {listing(list(map(str, column.levels)))}",
        }
        raise EllipsaError(f"Column {column.name} cannot be {value!r}; give {accepted[column.kind]}.")
    return float(encoded)


def decode_value(column: Column, value: float) -> Any:
    """An encoded cell as a float, a level, a state, a time, a date, or a datetime if it is not a whole day.

    None for an empty cell.
    """
    if np.isnan(value):
        state = int(state_codes(np.array(value)))
        return column.states[state] if 0 <= state < len(column.states) else None
    if column.time_of_day:
        return (datetime.datetime.min + datetime.timedelta(seconds=int(within_day(np.array(value))))).time()
    if column.kind == "category":
        return column.levels[int(value)]
    if column.kind == "date":
        moment = to_datetime(value)
        if column.zoned:
            return moment.replace(tzinfo=datetime.UTC)
        return moment.date() if moment.time() == datetime.time() else moment
    return float(value)


def describe_value(column: Column, value: float, digits: int = 12) -> str:
    """An encoded cell for a sentence, with at most `digits` significant digits for a number."""
    decoded = decode_value(column, value)
    if decoded is None:
        return "missing"
    if column.kind == "number" and isinstance(decoded, float):
        return f"{float(f'{decoded:.{digits}g}'):z.15g}"
    return decoded.isoformat(" ", "seconds") if isinstance(decoded, datetime.datetime) else str(decoded)


def decode_rows(schema: Schema, values: Floats, whole: Collection[str] = ()) -> pa.Table:
    """Encoded rows (n, d) as numbers, dates and labels. Those named in `whole` are integers, or dates with no time."""
    columns = []
    for column, cells in zip(schema.columns, values.T, strict=True):
        if column.kind == "category":
            columns.append(decode_levels(column, cells))
        elif column.time_of_day:
            columns.append(to_arrow(within_day(cells).astype(np.int32), np.isnan(cells)).view(pa.time32("s")))
        elif column.compact:
            columns.append(whole_numbers(to_compact(with_placeholders(column, cells)), pa.int64()))
        elif column.kind == "date":
            cells = with_placeholders(column, cells)
            moments = pa.timestamp("ms", "UTC" if column.zoned else None)
            columns.append(from_days(cells, pa.date32() if column.name in whole and not column.zoned else moments))
        else:
            fits = column.name in whole and not (np.abs(cells) >= 2**63).any()
            columns.append(whole_numbers(cells, pa.int64()) if fits else to_arrow(cells))
    return pa.Table.from_arrays(columns, names=list(schema.names))
