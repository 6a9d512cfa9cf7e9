"""The base of every immutable object, and the record of how one was fitted."""

import dataclasses
import functools
import math
from typing import TYPE_CHECKING, Any, Self, dataclass_transform

import numpy as np

from ellipsa.display import NotebookTable, summary_html
from ellipsa.guesses import UnknownNameError, naming_keywords


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
class Frozen:
    """A frozen dataclass whose arrays are read-only.

    The annotated fields are the whole state: pickles and model files hold nothing else, so derived values belong
    in a `functools.cached_property`. A class with its own `__init__` stores its fields with `_set`.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclasses.dataclass(cls, frozen=True, eq=False, repr=False, init="__init__" not in vars(cls))  # type: ignore[call-overload]

    def __post_init__(self) -> None:
        self._set(**vars(self))

    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            if isinstance(value, np.ndarray) and value.flags.writeable:
                value = value.view()
                value.flags.writeable = False
            vars(self)[name] = value

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}  # type: ignore[arg-type]

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)

    def _replace(self, **changes: Any) -> Self:
        changed = object.__new__(type(self))
        changed._set(**{**self.__getstate__(), **changes})
        return changed

    def __repr__(self) -> str:
        with np.printoptions(precision=6, threshold=24, edgeitems=2):
            shown = [
                f"{name}={value if isinstance(value, np.ndarray | np.generic) else repr(value)}"
                for name, value in self.__getstate__().items()
                if name != "fit_info" and not name.startswith("_")
            ]
        return f"{type(self).__name__}({', '.join(shown)})"


class FitInfo(Frozen):
    """How a fit went. A field is None where it has no meaning."""

    loglik: float | None = None
    n_rows: float | None = None
    n_parameters: float | None = None
    n_iter: int | None = None
    converged: bool | None = None
    notes: tuple[str, ...] = ()
    """Sentences that a reader of the result should see, such as that the fit used a sample."""

    @property
    def bic(self) -> float | None:
        """n_parameters * log(n_rows) - 2 * loglik. Lower is better."""
        if self.loglik is None or self.n_parameters is None or not self.n_rows:
            return None
        return self.n_parameters * math.log(self.n_rows) - 2 * self.loglik


class Fitted(Frozen):
    """A distribution or model. `fit_info` is None unless it came from a fit."""

    fit_info: FitInfo | None = dataclasses.field(default=None, kw_only=True)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, method in list(vars(cls).items()):
            if name in ("__init__", "sample", "interval"):
                setattr(cls, name, naming_keywords(method, cls.__name__ if name == "__init__" else name))

    if not TYPE_CHECKING:  # or a type checker would accept any attribute

        def __getattr__(self, name):
            if hasattr(type(self), name):  # a property failed, and its own error says why
                return object.__getattribute__(self, name)
            raise UnknownNameError(type(self).__name__, name, _names_of(type(self)))

    def with_fit_info(self, fit_info: FitInfo) -> Self:
        return self._replace(fit_info=fit_info)

    def _listing(self) -> NotebookTable | None:
        """A table for a notebook to show in place of the `repr`."""
        return None

    def _repr_html_(self) -> str:
        body, info = self._listing() or repr(self), self.fit_info or FitInfo()
        facts = {
            "rows": info.n_rows,
            "parameters": info.n_parameters,
            "log-likelihood": info.loglik,
            "BIC": info.bic,
            "iterations": info.n_iter,
            "converged": info.converged,
        }
        notes = [note for note in info.notes if isinstance(body, NotebookTable) or note not in body]
        return summary_html(type(self).__name__, body, facts, notes)


@functools.cache
def _names_of(cls: Any) -> tuple[str, ...]:
    return tuple({*dir(cls), *(field.name for field in dataclasses.fields(cls))})
