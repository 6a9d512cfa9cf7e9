"""The base of densities over the columns of a table."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import TableLike
from ellipsa.distributions.base import Distribution
from ellipsa.distributions.univariate import Univariate
from ellipsa.errors import EllipsaError


def _on_the_line(name: str) -> Callable[..., Any]:
    @wraps(getattr(Univariate, name))
    def method(density: "Multivariate", *arguments: Any, **keywords: Any) -> Any:
        return getattr(density.line, name)(*arguments, **keywords)

    return method


class Multivariate(Distribution):
    """A density over `dim` columns. With one column it also has tails and quantiles, which take plain numbers."""

    @property
    @abstractmethod
    def dim(self) -> int:
        """The number of columns."""

    @abstractmethod
    def logpdf(self, X: TableLike) -> Any:
        """(n,): the log-density of each row's observed cells."""

    def pdf(self, X: TableLike) -> Any:
        """(n,): the density of each row's observed cells."""
        log_density = self.logpdf(X)
        with np.errstate(over="ignore"):
            return kernels.namespace(log_density).exp(log_density)

    def expect(self, f: Callable[[Any], Any]) -> Any:
        """E[f(X)]: by quadrature for one column, and otherwise over fixed draws, each a row for `f`."""
        return self.line.expect(f) if self.dim == 1 else super().expect(f)

    @cached_property
    def line(self) -> Univariate:
        """The only column, as a distribution on the number line."""
        if self.dim > 1:
            raise EllipsaError("Tails and quantiles are for one column. Take the marginal of one first.")
        return self._as_line()

    @abstractmethod
    def _as_line(self) -> Univariate: ...

    cdf = _on_the_line("cdf")
    logcdf = _on_the_line("logcdf")
    sf = _on_the_line("sf")
    logsf = _on_the_line("logsf")
    ppf = _on_the_line("ppf")
    isf = _on_the_line("isf")
    median = _on_the_line("median")
    interval = _on_the_line("interval")
    probability = _on_the_line("probability")
