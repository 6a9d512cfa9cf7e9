"""The normal distribution restricted to an interval."""

from functools import cached_property
from typing import Any

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.distributions import parameters
from ellipsa.distributions.arithmetic import Affine
from ellipsa.distributions.dirac import Dirac
from ellipsa.distributions.univariate import Continuous, from_smaller_tail
from ellipsa.errors import EllipsaError
from ellipsa.kernels.cpu import truncated
from ellipsa.kernels.cpu.lanes import elementwise

_SPAN = 2**15


class TruncatedNormal(Affine, Continuous):
    """Normal(mu, sigma) given that lower <= X <= upper. The bounds are in the data's units, not in sds.

    `mu` and `sigma` belong to the normal before truncation; `mean()` and `std()` give the truncated ones.
    """

    mu: Any
    sigma: Any
    lower: Any
    upper: Any

    _parameters = ("mu", "sigma", "lower", "upper")

    def __init__(self, mu: Any = 0.0, sigma: Any = 1.0, lower: Any = -np.inf, upper: Any = np.inf) -> None:
        self._set_parameters(
            mu=parameters.finite("mu", mu),
            sigma=parameters.positive("sigma", sigma),
            lower=parameters.checked("lower", lower, lambda x: x < np.inf, "give a number, or -inf for no bound"),
            upper=parameters.checked("upper", upper, lambda x: x > -np.inf, "give a number, or inf for no bound"),
        )
        empty = self.lower >= self.upper
        if empty.any():
            low, high = (np.broadcast_to(bound, empty.shape)[empty][0] for bound in (self.lower, self.upper))
            raise EllipsaError(f"lower is {low} and upper is {high}; give a lower bound below the upper one.")

    def truncate(self, lower: Any = -np.inf, upper: Any = np.inf) -> "TruncatedNormal":
        """This distribution, given that lower <= X <= upper as well."""
        other = TruncatedNormal(self.mu, self.sigma, lower, upper)
        return TruncatedNormal(
            self.mu, self.sigma, np.maximum(self.lower, other.lower), np.minimum(self.upper, other.upper)
        )

    def support(self) -> tuple[Any, Any]:
        return self._batched(self.lower), self._batched(self.upper)

    def mode(self) -> Any:
        return self._batched(self._peak)

    def mean(self) -> Any:
        with np.errstate(all="ignore"):
            # With mu inside, the two sides nearly cancel, but the difference of the bounds' densities does not.
            below, above = self.mu - self.lower, self.upper - self.mu
            nearer = np.minimum(below, above) / self.sigma
            lean = np.where(below == above, 0, (above - below) / self.sigma)
            width = (self.upper - self.lower) / self.sigma
            difference = np.exp(-0.5 * nearer**2) * -np.expm1(-0.5 * abs(lean) * width)
            inside = np.where(lean == 0, 0, np.sign(lean) * difference / self._mass)
            shift = np.where((nearer > 0) & (width > 1e-100), inside, self._moments[0])
            return self._batched(self._peak + self.sigma * shift)

    def std(self) -> Any:
        return self._batched(self.sigma * self._moments[1])

    def var(self) -> Any:
        with np.errstate(over="ignore"):
            return self.std() ** 2

    def entropy(self) -> Any:
        return self._batched(np.log(self.sigma) + np.log(self._mass) + self._moments[2])

    @cached_property
    def _peak(self) -> Floats:
        return np.clip(self.mu, self.lower, self.upper)

    @cached_property
    def _mass(self) -> Floats:
        """The integral of the density, in sds, when it is scaled to 1 at the peak."""
        return elementwise(truncated.relative_mass, self.lower, self.upper, self.mu, self.sigma)

    @cached_property
    def _moments(self) -> Floats:
        return elementwise(truncated.moments, self.lower, self.upper, self.mu, self.sigma, outputs=3, span=_SPAN)

    def _fall(self, x: Floats) -> Floats:
        """How far the log-density at x lies below the peak's."""
        step = (x - self._peak) / self.sigma
        return step * ((self._peak - self.mu) / self.sigma + 0.5 * step)

    def _logpdf(self, x: Floats) -> Floats:
        inside = -(np.log(self.sigma) + np.log(self._mass)) - self._fall(x)
        return np.where((x < self.lower) | (x > self.upper), -np.inf, inside)

    def _log_share(self, a: Floats, b: Floats) -> Floats:
        """log P(a < X <= b) for points inside the bounds, to an absolute error of rounding."""
        mass = elementwise(truncated.relative_mass, a, b, self.mu, self.sigma, span=_SPAN)
        return np.where(a == b, -np.inf, np.log(mass / self._mass) - self._fall(np.clip(self.mu, a, b)))

    def _log_tails(self, x: Floats) -> tuple[Floats, Floats]:
        x = np.clip(x, self.lower, self.upper)
        return from_smaller_tail(self._log_share(self.lower, x), self._log_share(x, self.upper))

    def _log_probability(self, a: Floats, b: Floats) -> Floats:
        a, b = np.clip(a, self.lower, self.upper), np.clip(b, self.lower, self.upper)
        outside = np.exp(self._log_share(self.lower, a)) + np.exp(self._log_share(b, self.upper))
        return np.where(outside < 0.5, np.log1p(-outside), self._log_share(a, b))

    def _quantile(self, q: Floats, from_above: bool) -> Floats:
        if from_above:
            return 0 - elementwise(truncated.quantile, q, -self.upper, -self.lower, -self.mu, self.sigma, span=_SPAN)
        return elementwise(truncated.quantile, q, self.lower, self.upper, self.mu, self.sigma, span=_SPAN)

    def _affine(self, scale: Any, shift: Any) -> "TruncatedNormal | Dirac":
        if not np.any(scale):
            return Dirac(self.mode() * scale + shift)
        sigma = parameters.positive("sigma", abs(scale) * self.sigma)
        ends = scale * self.lower + shift, scale * self.upper + shift
        return TruncatedNormal(scale * self.mu + shift, sigma, np.minimum(*ends), np.maximum(*ends))
