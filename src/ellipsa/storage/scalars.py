"""Numbers and labels that JSON has no word for, each written as {tag: [plain parts]}."""

import datetime
import decimal
import fractions
import importlib
import sys
import uuid
import zoneinfo
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ellipsa.consistency import require
from ellipsa.errors import EllipsaError


class Scalar(NamedTuple):
    type_name: str
    """The type's module and name. The module is not imported to save: a value of it shows that it already is."""
    parts: Callable[[Any], tuple[Any, ...]]
    build: Callable[..., Any]

    def holds(self, value: Any) -> bool:
        module, name = self.type_name.split(".")
        return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _numpy_parts(value: Any) -> tuple[Any, ...]:
    plain = value.astype(np.int64) if value.dtype.kind in "mM" else value
    if isinstance(plain.item(), np.generic):
        raise EllipsaError(f"A {value.dtype} cannot be saved, as it differs between machines. Convert it to float64.")
    return value.dtype.name if value.dtype.kind not in "US" else value.dtype.kind, plain.item()


def _numpy_scalar(name: str, value: Any) -> Any:
    require(np.dtype(name).kind in "biufcmM" or name in ("U", "S"), "a number has an unknown type")
    require(not isinstance(value, tuple), "a number is a list")
    with np.errstate(over="raise"):
        return np.array(value, name)[()]


def _zone_of(moment: datetime.datetime) -> str | None:
    """The name of its time zone, where it has one. The offset is in the ISO text in any case."""
    return getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)


def _in_zone(moment: Any, zone: str | None) -> Any:
    return moment if zone is None else moment.astimezone(zoneinfo.ZoneInfo(zone))


def _pandas() -> Any:
    try:
        return importlib.import_module("pandas")
    except ImportError:
        raise EllipsaError("This model's labels are pandas objects. Install pandas to load it.") from None


# A subclass comes before its base.
SCALARS = {
    "numpy": Scalar("numpy.generic", _numpy_parts, _numpy_scalar),
    "float": Scalar("builtins.float", lambda x: (repr(float(x)),), float),
    "complex": Scalar("builtins.complex", lambda x: (x.real, x.imag), complex),
    "bytes": Scalar("builtins.bytes", lambda x: (x.hex(),), bytes.fromhex),
    "set": Scalar("builtins.frozenset", lambda x: tuple(sorted(x, key=repr)), lambda *members: frozenset(members)),
    "decimal": Scalar("decimal.Decimal", lambda x: (str(x),), decimal.Decimal),
    "fraction": Scalar("fractions.Fraction", lambda x: x.as_integer_ratio(), lambda a, b: fractions.Fraction(a, b)),
    "uuid": Scalar("uuid.UUID", lambda x: (str(x),), uuid.UUID),
    "pandas timestamp": Scalar(
        "pandas.Timestamp",
        lambda x: (x.isoformat(), _zone_of(x)),
        lambda text, zone: _in_zone(_pandas().Timestamp(text), zone),
    ),
    "pandas timedelta": Scalar("pandas.Timedelta", lambda x: (x.to_timedelta64(),), lambda x: _pandas().Timedelta(x)),
    "pandas period": Scalar(
        "pandas.Period", lambda x: (x.ordinal, x.freqstr), lambda at, step: _pandas().Period(ordinal=at, freq=step)
    ),
    "pandas interval": Scalar(
        "pandas.Interval", lambda x: (x.left, x.right, x.closed), lambda *parts: _pandas().Interval(*parts)
    ),
    "datetime": Scalar(
        "datetime.datetime",
        lambda x: (x.isoformat(), _zone_of(x)),
        lambda text, zone: _in_zone(datetime.datetime.fromisoformat(text), zone),
    ),
    "date": Scalar("datetime.date", lambda x: (x.isoformat(),), datetime.date.fromisoformat),
    "time": Scalar("datetime.time", lambda x: (x.isoformat(),), datetime.time.fromisoformat),
    "timedelta": Scalar("datetime.timedelta", lambda x: (x.days, x.seconds, x.microseconds), datetime.timedelta),
}


def tag_of(value: Any) -> str:
    for tag, scalar in SCALARS.items():
        if scalar.holds(value):
            return tag
    raise EllipsaError(
        f"The label {value!r:.60} is a {type(value).__name__}, which a model file cannot hold without running its "
        "code. Use text, numbers, dates or tuples of these as labels."
    )
