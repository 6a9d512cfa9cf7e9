"""Addresses of databases, and the passwords in them."""

import re
from urllib.parse import quote, unquote

_URL = re.compile(r"[A-Za-z][\w+.:-]+://")
# People paste passwords that hold @ or / unescaped, so one runs to the last @, unless that is in a query parameter.
_PASSWORD = re.compile(
    r"(?P<user>://[^:/?]*:)(?!\d*(?:/[^@]*)?\?\w+=)(?P<first>[^@]*(?:@(?:(?![?&]\w+=)[^@])*)*)(?=@)"
    r"|(?P<key>[?&;](?:\w*password|pwd)=)(?P<second>[^&]*)",
    re.IGNORECASE | re.DOTALL,
)


def is_url(text: str) -> bool:
    return _URL.match(text) is not None


def without_password(text: str) -> str:
    if not _URL.search(text):
        return text
    return _PASSWORD.sub(lambda found: f"{found['user'] or found['key']}***", text)


def with_password_escaped(url: str) -> str:
    """So that a driver does not take part of the password for the host, and print it."""
    return _PASSWORD.sub(lambda found: (found["user"] or found["key"]) + _escaped(found), url)


def passwords(url: str) -> list[str]:
    """As they stand in `with_password_escaped(url)`."""
    return list(filter(None, map(_escaped, _PASSWORD.finditer(url))))


def sqlite_path(url: str) -> str | None:
    """As in SQLAlchemy, three slashes come before a relative path, and so four before an absolute one."""
    return url.removeprefix("sqlite:///") if url.startswith("sqlite:///") else None


def _escaped(found: re.Match[str]) -> str:
    return quote(unquote(found["first"] or found["second"] or ""), safe="")
