"""What every distribution offers."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ellipsa.arrays import Seed
from ellipsa.values import Fitted


class Distribution(Fitted, ABC):
    """An immutable probability distribution. Where a method has no meaning, its error says why."""

    @abstractmethod
    def sample(self, n: int, rng: Seed = None) -> Any:
        """Draw `n` values, along a new first axis."""

    @abstractmethod
    def mean(self) -> Any:
        """The expected value."""

    @abstractmethod
    def var(self) -> Any:
        """The variance, per column where there are several."""

    def std(self) -> Any:
        """The standard deviation, per column where there are several."""
        return np.sqrt(self.var())

    @abstractmethod
    def mode(self) -> Any:
        """The most probable value."""

    @abstractmethod
    def entropy(self) -> Any:
        """The entropy in nats: differential for a density."""
