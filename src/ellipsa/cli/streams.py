"""Writing to standard output and standard error, whatever is at their other end."""

import os
import sys
from typing import TextIO


def emit(text: str, stream: TextIO | None) -> None:
    """Characters that the stream cannot encode are spelled out. A reader that has gone away is no error."""
    if stream is None:
        return
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError as error:
        # Python flushes again as it exits, and would print the failure.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            raise


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def is_standard_output(path: str) -> bool:
    """Whether a file is where standard output goes, under any name."""
    try:
        return path != os.devnull and os.path.samestat(os.stat(path), os.fstat(sys.stdout.fileno()))
    except (OSError, ValueError, AttributeError):
        return False
