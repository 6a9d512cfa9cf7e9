"""What every distribution offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from ellipsa.arrays import Seed
from ellipsa.distributions import parameters
from ellipsa.errors import EllipsaError
from ellipsa.values import Fitted

_EXPECTATION_DRAWS = 2**16


class Distribution(Fitted, ABC):
    """An immutable probability distribution. Where a method has no meaning, its error says why.

    Some families have `a * X + b` and `X + Y`, which takes the two as independent.
    """

    __array_ufunc__ = None  # so that `array * X` comes here, and is not an array of distributions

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

    def expect(self, f: Callable[[Any], Any]) -> Any:
        """E[f(X)] over 65,536 fixed draws, which `f` gets one at a time. The error is about 0.004 sds of f(X)."""
        parameters.require_function(f)
        return np.mean([f(draw) for draw in self.sample(_EXPECTATION_DRAWS, rng=0)], axis=0)

    def __add__(self, other: Any) -> Any:
        raise EllipsaError(
            f"No family here holds the sum of a {type(self).__name__} and a {type(other).__name__}. "
            "Add their samples, or their Normal.matching approximations."
        )

    def __mul__(self, factor: Any) -> Any:
        raise EllipsaError(
            f"No family here holds the product of a {type(self).__name__} and a {type(factor).__name__}. "
            "Multiply their samples."
        )

    def __radd__(self, other: Any) -> Any:
        return self + other

    def __rmul__(self, factor: Any) -> Any:
        return self * factor

    def __truediv__(self, divisor: Any) -> Any:
        return self * (1 / parameters.checked("The divisor", divisor, lambda x: abs(x) > 0, "give any other number"))

    def __neg__(self) -> Any:
        return self * -1.0

    def __sub__(self, other: Any) -> Any:
        return -(-self + other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other
