"""The error that bad input raises."""

from collections.abc import Collection


class EllipsaError(ValueError):
    """Bad input. The message names the cause and the remedy."""


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise EllipsaError(f"{name} is {value!r}; choose one of {', '.join(map(repr, choices))}.")


def require_share(name: str, value: float) -> None:
    """Check a level or a rate, which lies strictly between 0 and 1."""
    try:
        valid = bool(0 < value < 1)
    except (TypeError, ValueError):
        valid = False
    if not valid:
        shown = f"a {type(value).__name__}" if hasattr(value, "shape") and value.shape else repr(value)
        raise EllipsaError(f"{name} is {shown}; give a number between 0 and 1.")


def require_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < least:
        raise EllipsaError(f"{name} is {value!r}; give a whole number of at least {least}.")
