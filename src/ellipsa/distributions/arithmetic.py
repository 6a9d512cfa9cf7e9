"""Arithmetic on random variables, for families that an affine map keeps."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ellipsa.distributions import parameters
from ellipsa.distributions.univariate import Univariate


class Affine(Univariate):
    """A family with `a * X + b`. A sum of two variables takes them as independent."""

    @abstractmethod
    def _affine(self, scale: Any, shift: Any) -> Any:
        """The distribution of scale * X + shift."""

    def _plus(self, other: Univariate) -> Any:
        """The distribution of X + other."""
        return super().__add__(other)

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
        return super().__mul__(factor) if isinstance(factor, Univariate) else self._mapped(factor, 0.0)
