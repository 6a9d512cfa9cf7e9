"""The bounded sample on which a classifier's candidates are compared, and its folds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.models.class_densities import ClassifierCells, Member
from ellipsa.tables.folds import dealt


@dataclass(frozen=True)
class Folds:
    """Distinct rows, each held out in one fold."""

    cells: ClassifierCells
    classes: Integers
    weights: Floats
    folds: Integers
    """-1 for the only row of its class, which is never held out."""

    @cached_property
    def held(self) -> list[Integers]:
        """The rows of each fold."""
        return [np.flatnonzero(self.folds == fold) for fold in range(self.folds.max() + 1)]


class Family(ABC):
    """M candidates, each a density for every class."""

    names: list[str]

    def shares_covariance(self, index: int) -> bool:
        """Whether a candidate's classes have mostly one covariance."""
        return False

    @abstractmethod
    def held_out(self, folds: Folds) -> Floats:
        """(M, n, K): each row's log-density in each class, fitted without its fold. Zero for a row in no fold."""

    @abstractmethod
    def member(self, index: int) -> Member:
        """One candidate, fitted with no row held out."""


def by_class_in_turn(classes: Integers, weights: Floats, class_weights: Floats, n_folds: int) -> Integers:
    """Deal each class's rows to the folds in turn, except a row that is all of its class."""
    firsts = np.empty(len(class_weights), np.int64)
    firsts[classes[::-1]] = np.arange(len(classes))[::-1]
    order = np.argsort(firsts[classes], kind="stable")  # so that the labels' names change no fold
    return dealt(order[(weights < (1 - 1e-9) * class_weights[classes])[order]], len(classes), n_folds)
