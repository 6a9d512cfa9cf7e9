"""The text of a rules file, and the line on which each of its keys stands."""

import bisect
import contextlib
import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ellipsa.errors import EllipsaError
from ellipsa.table_model.rules.rule import Place
from ellipsa.tables.file import PathLike


@dataclass(frozen=True)
class RulesText:
    path: str
    text: str

    @classmethod
    def read(cls, path: PathLike) -> "RulesText":
        if not isinstance(path, str | os.PathLike):
            raise EllipsaError(f"rules is a {type(path).__name__}; give the path of a file such as 'rules.toml'.")
        name = os.path.expanduser(path)
        try:
            return cls(name, Path(name).read_bytes().decode("utf-8-sig"))
        except OSError as error:
            raise EllipsaError(f"Could not read {name}: {error.strerror}. ellipsa rules writes such a file.") from None
        except UnicodeDecodeError:
            raise EllipsaError(f"{name} is not UTF-8 text, as a rules file must be.") from None

    def document(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self.text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            where = str(error).replace("at end of document", f"at line {len(self.text.splitlines())}, the last")
            raise EllipsaError(f"{self.path} is not valid TOML: {where}.") from None

    def error(self, place: Place, message: str) -> EllipsaError:
        return EllipsaError(f"{self.path}, line {self.line(place)}: {message.rstrip('.')}.")

    def line(self, place: Place) -> int:
        """TOML parsers keep no positions, so this finds the shortest head of the file that has the key."""
        lines = self.text.split("\n")

        def reaches(n: int) -> bool:
            # A head that ends inside a list or a string is extended to the end of that value.
            for end in range(n, len(lines) + 1):
                with contextlib.suppress(tomllib.TOMLDecodeError):
                    return _has(tomllib.loads("\n".join(lines[:end]) + "\n"), place)
            return True

        return bisect.bisect_left(range(len(lines) + 1), True, key=reaches)


def _has(node: Any, place: Place) -> bool:
    try:
        for key in place:
            node = node[key]
    except LookupError:
        return False
    return True
