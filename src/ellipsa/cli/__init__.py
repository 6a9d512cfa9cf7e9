"""The `ellipsa` command. Nothing heavy is imported before a command runs, so that help comes at once."""

import atexit
import gc
import os
import re
import sys
from collections.abc import Sequence

import typer

from ellipsa.cli.app import app
from ellipsa.cli.options import FULL_ADDRESSES
from ellipsa.cli.signals import Stopped, signals_as_exceptions
from ellipsa.errors import EllipsaError
from ellipsa.tables.urls import is_url, without_password

BAD_INPUT = 2
OWN_FAULT = 3
PIPE_CLOSED = 141
# The library's messages name each option twice, as in "--na (el.File(path, na=...) in Python)".
_PYTHON_NAME = re.compile(r" \((\w+=|el\.(File|Database)\([^()]*\)) in Python\)")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    if arguments is None:
        # The libraries leave many objects, and looking through them for cycles takes a fifth of a short run.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["help"]
    if arguments[0] == "help":
        arguments = [*arguments[1:], "--help"]
    arguments = _without_passwords(arguments)
    try:
        with signals_as_exceptions():
            command = typer.main.get_command(app)
            return command.main(arguments, "ellipsa", standalone_mode=False) or 0
    except Stopped as stop:
        return _complain("stopped. No unfinished file was left.", 128 + stop.signal)
    except typer.TyperException as error:
        return _complain(_misuse(error, arguments[0]), BAD_INPUT)
    except EllipsaError as error:
        if isinstance(error.__cause__, BrokenPipeError):  # the reader left early, so nothing was checked
            return PIPE_CLOSED
        return _complain(_PYTHON_NAME.sub("", str(error)), BAD_INPUT)
    except OSError as error:
        return _complain(f"{error.filename}: " * bool(error.filename) + f"{error.strerror or error}.", BAD_INPUT)
    except MemoryError:
        return _complain("There is not enough memory. Leave columns out with --ignore, or free some.", BAD_INPUT)
    except Exception as error:
        if os.environ.get("ELLIPSA_TRACEBACK"):
            raise
        # Python's own status for this is 1, which a script would take for a failed check.
        return _complain(f"internal error, {error!r}. Set ELLIPSA_TRACEBACK=1 to see where.", OWN_FAULT)


def _without_passwords(arguments: Sequence[str]) -> list[str]:
    parts = [re.split(r"(?<==)", each, maxsplit=1) if each.startswith("--") else [each] for each in arguments]
    addresses = {words[-1]: without_password(words[-1]) for words in parts if is_url(words[-1])}
    FULL_ADDRESSES.set({hidden: full for full, hidden in addresses.items()})
    return ["".join(addresses.get(word, word) for word in words) for words in parts]


def _misuse(error: typer.TyperException, first_word: str) -> str:
    asked, message = getattr(getattr(error, "ctx", None), "command_path", "ellipsa"), error.format_message()
    if asked == "ellipsa" and os.path.isfile(first_word):
        message = f"Name a command before the table, as in: ellipsa screen {first_word}"
    return f"{message}{'.' * (not message.endswith(('.', '?')))} See {asked} --help."


def _complain(message: str, status: int) -> int:
    from ellipsa.cli.streams import emit
    from ellipsa.report.wording import shown

    emit(f"ellipsa: {shown(message)}\n", sys.stderr)
    return status
