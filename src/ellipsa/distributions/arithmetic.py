"""Arithmetic on random variables, for families that an affine map keeps."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ellipsa.distributions import parameters
from ellipsa.distributions.univariate import Univariate
from ellipsa.errors import EllipsaError


class Affine(Univariate):
    """A family with `a * X + b`. A sum of two variables takes them as independent."""

    __array_ufunc__ = None  # so that `array * X` comes here, and is not an array of distributions

    @abstractmethod
    def _affine(self, scale: Any, shift: Any) -> Any:
        """The distribution of scale * X + shift."""

    def _plus(self, other: Univariate) -> Any:
        """The distribution of X + other."""
        raise EllipsaError(
            f"The sum of a {type(self).__name__} and a {type(other).__name__} has no closed form. "
            "Add their samples, or their Normal.matching approximations."
        )

    def _mapped(self, scale: Any, shift: Any) -> Any:
        scale, shift = parameters.finite("The factor", scale), parameters.finite("The shift", shift)
        parameters.common_shape(parameters=self.batch_shape, factor=scale.shape, shift=shift.shape)
        with np.errstate(over="ignore"):
            return self._affine(scale, shift)

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, Univariate):
            return self._mapped(1.0, other)
        parameters.common_shape(left=self.batch_shape, right=other.batch_shape)
        constant = getattr(other, "at", None)
        return self._plus(other) if constant is None else self + constant

    def __mul__(self, factor: Any) -> Any:
        if isinstance(factor, Univariate):
            raise EllipsaError("A product of random variables has no closed form. Multiply their samples.")
        return self._mapped(factor, 0.0)

    def __truediv__(self, divisor: Any) -> Any:
        return self * (1 / parameters.checked("The divisor", divisor, lambda x: abs(x) > 0, "give any other number"))

    def __neg__(self) -> Any:
        return self * -1.0

    def __sub__(self, other: Any) -> Any:
        return -(-self + other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__
