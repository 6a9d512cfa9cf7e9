"""All mass at one point."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions import parameters
from ellipsa.distributions.arithmetic import Affine
from ellipsa.distributions.univariate import Discrete, Univariate
from ellipsa.errors import EllipsaError


class Dirac(Affine, Discrete):
    """The limit of Normal(at, sigma) as sigma goes to 0. It has a mass and no density, so its entropy is 0."""

    at: Any

    _parameters = ("at",)

    def __init__(self, at: Any = 0.0) -> None:
        self._set_parameters(at=parameters.finite("at", at))

    def pdf(self, x: Any) -> NoReturn:
        """An error: a point mass has no density."""
        raise EllipsaError("A Dirac has no density: all of its mass is at one point. Use pmf, cdf or expect.")

    logpdf = pdf

    def expect(self, f: Callable[[Any], Any]) -> Any:
        """f(at): the sifting property."""
        return f(self.at)

    def mean(self) -> Any:
        return self._batched(self.at)

    def mode(self) -> Any:
        return self.mean()

    def var(self) -> Any:
        return self._batched(0)

    def entropy(self) -> Any:
        return self._batched(0)

    def _atoms(self) -> tuple[Floats, Floats]:
        return self.at[..., None], np.ones((*self.batch_shape, 1))

    def _affine(self, scale: Any, shift: Any) -> "Dirac":
        return Dirac(scale * self.at + shift)

    def _plus(self, other: Univariate) -> Any:
        return other + self.at if isinstance(other, Affine) else super()._plus(other)
