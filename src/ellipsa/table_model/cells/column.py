"""One column of a model of cells: its own distribution, and the predictors that refine it."""

from typing import Any, Self

from ellipsa.consistency import require, typed
from ellipsa.table_model.cells.contexts import EncodedRows
from ellipsa.table_model.cells.numbers import Numbers
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.cells.predictors import PREDICTORS
from ellipsa.table_model.cells.predictors.base import Conditional, Predictor
from ellipsa.table_model.cells.texts import Texts

_NAMES = {kind: name for name, kind in PREDICTORS.items()}


class ColumnModel(Part):
    name: str
    style: str
    """"number", "date", "time" (of day) or "text"."""
    marginal: Numbers | Texts
    noisy: bool = False
    """Whether its numbers are short decimals with noise in their last digits, which is taken off."""
    predictors: tuple[Predictor, ...] = ()
    moved: bool = False
    """Whether `marginal` is that of newer rows, so that the codes and scores mean nothing to the other columns."""

    @property
    def inputs(self) -> set[int]:
        return {at for predictor in self.predictors for at in predictor.inputs}

    def given(self, column: int, rows: EncodedRows) -> Conditional:
        """Its distribution in each of the rows, whose `column` it is."""
        return Conditional(column, self.marginal, rows, self.predictors)

    def state(self) -> dict[str, Any]:
        predictors = tuple((_NAMES[type(each)], each.state()) for each in self.predictors)
        plain = {"name": self.name, "style": self.style, "noisy": self.noisy}
        return plain | {"marginal": self.marginal.state(), "predictors": predictors}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        typed(state, name=str, style=str, noisy=bool)
        require(state["style"] in ("number", "date", "time", "text"), "a column is of no known style")
        marginal = (Texts if state["style"] == "text" else Numbers).from_state(state["marginal"])
        predictors = tuple(PREDICTORS[name].from_state(each) for name, each in state["predictors"])
        return cls(state["name"], state["style"], marginal, state["noisy"], predictors)
