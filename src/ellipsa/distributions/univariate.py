"""The base of distributions on the number line.

Public methods check and convert their arguments, and hand float64 arrays to a method of the same name with a
leading underscore, with NumPy's warnings off. A family subclasses `Continuous` or `Discrete`, gives its density or
mass and one of `_tails` and `_log_tails`, and overrides whichever defaults it has a closed form for.
"""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Seed
from ellipsa.distributions import parameters
from ellipsa.distributions.base import Distribution
from ellipsa.distributions.numerics.quadrature import gauss_rule, integrate_tail
from ellipsa.distributions.numerics.quantiles import invert_tails, log_odds
from ellipsa.errors import EllipsaError, require_count
from ellipsa.kernels.threads import for_each_span

_SPAN = 2**15


class Univariate(Distribution):
    """A distribution on the number line, or a batch of them where the parameters are arrays.

    Arguments broadcast against the batch. NaN passes through, and a tensor gives a tensor.
    """

    _parameters: ClassVar[tuple[str, ...]] = ()
    """The fields that broadcast to form the batch."""

    @cached_property
    def batch_shape(self) -> tuple[int, ...]:
        """The shape that the parameters broadcast to."""
        return parameters.common_shape(**{name: getattr(self, name).shape for name in self._parameters})

    def support(self) -> tuple[Any, Any]:
        """The least and the greatest possible value."""
        return self._batched(-np.inf), self._batched(np.inf)

    def cdf(self, x: Any) -> Any:
        """P(X <= x)"""
        return self._evaluate(partial(self._in_spans, lambda x: self._tails(x)[0]), x=x)

    def sf(self, x: Any) -> Any:
        """P(X > x), right where 1 - cdf would round to zero."""
        return self._evaluate(partial(self._in_spans, lambda x: self._tails(x)[1]), x=x)

    def logcdf(self, x: Any) -> Any:
        """log P(X <= x), right where the probability underflows or rounds to one."""
        return self._evaluate(partial(self._in_spans, lambda x: self._log_tails(x)[0]), x=x)

    def logsf(self, x: Any) -> Any:
        """log P(X > x), right where the probability underflows or rounds to one."""
        return self._evaluate(partial(self._in_spans, lambda x: self._log_tails(x)[1]), x=x)

    def ppf(self, q: Any) -> Any:
        """The quantile: the least x with P(X <= x) >= q."""
        return self._checked_quantile(q, False)

    def isf(self, q: Any) -> Any:
        """The least x with P(X > x) <= q."""
        return self._checked_quantile(q, True)

    def median(self) -> Any:
        """The quantile at 1/2."""
        return self.ppf(0.5)

    def interval(self, level: Any = 0.95) -> tuple[Any, Any]:
        """The bounds that leave (1 - level) / 2 in each tail."""
        tail = (1 - parameters.share("level", level)) / 2
        return self.ppf(tail), self.isf(tail)

    def probability(self, a: Any, b: Any) -> Any:
        """P(a < X <= b), right in far tails and narrow intervals. It is 0 where b <= a."""
        return self._evaluate(lambda a, b: self._probability(a, np.maximum(a, b)), a=a, b=b)

    def log_probability(self, a: Any, b: Any) -> Any:
        """log P(a < X <= b), right where the probability underflows."""
        return self._evaluate(lambda a, b: self._log_probability(a, np.maximum(a, b)), a=a, b=b)

    def expect(self, f: Callable[[Any], Any]) -> Any:
        """E[f(X)], by summation or adaptive quadrature. It is faster where `f` takes arrays."""
        with np.errstate(all="ignore"):
            result = self._expect(_over_arrays(f), len(self.batch_shape))
        if np.isnan(result).any():
            raise EllipsaError("E[f(X)] does not exist: f gives NaN, or its positive and negative parts both diverge.")
        return result[()]

    def moment(self, order: int, central: bool = False) -> Any:
        """E[X ** order], or E[(X - mean) ** order]."""
        require_count("order", order, least=0)
        centre = self.mean() if central else 0.0
        return self.expect(lambda x: (x - centre) ** order)

    def sample(self, n: int, rng: Seed = None) -> Any:
        """Draw `n` values, of shape (n, *batch_shape)."""
        require_count("n", n, least=0)
        with np.errstate(all="ignore"):
            return self._sample((n, *self.batch_shape), parameters.generator(rng))

    def _tails(self, x: Floats) -> tuple[Floats, Floats]:
        """P(X <= x) and P(X > x)"""
        below, above = self._log_tails(x)
        return np.exp(below), np.exp(above)

    def _log_tails(self, x: Floats) -> tuple[Floats, Floats]:
        below, above = self._tails(x)
        return from_smaller_tail(np.log(below), np.log(above))

    def _probability(self, a: Floats, b: Floats) -> Floats:
        return np.exp(self._log_probability(a, b))

    def _log_probability(self, a: Floats, b: Floats) -> Floats:
        return self._tail_difference(a, b)[0]

    def _tail_difference(self, a: Floats, b: Floats) -> tuple[Floats, Floats]:
        """log P(a < X <= b) as a difference within the smaller tail that holds the interval, and that tail's log."""
        (below_a, above_a), (below_b, above_b) = self._log_tails(a), self._log_tails(b)
        tail, outside = np.minimum(below_b, above_a), np.where(below_b < above_a, below_a, above_b)
        gap = np.minimum(outside - tail, 0)
        kept = np.where(gap < -1, np.log1p(-np.exp(gap)), np.log(-np.expm1(gap)))
        return np.where(tail == -np.inf, tail, tail + kept), tail

    @abstractmethod
    def _quantile(self, q: Floats, from_above: bool) -> Floats:
        """`isf` if `from_above`, else `ppf`."""

    @abstractmethod
    def _expect(self, f: Callable[[Floats], Floats], batch_axes: int) -> Floats:
        """`f` gets points along a first axis, followed by `batch_axes` axes, which may outnumber the batch's own."""

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        uniform = rng.random(shape)
        return self._quantile(np.maximum(uniform, 2.0**-54, out=uniform), False)

    def _searched(self, target: Floats, guess: Any, wrong: Any, whole: bool = False) -> Floats:
        """`guess`, except that where it is `wrong` the tails are searched for the log-odds `target`."""
        lower, upper = self.support()
        shape = np.broadcast_shapes(target.shape, self.batch_shape)
        result = np.where(np.isinf(target), np.where(target < 0, lower, upper), np.broadcast_to(guess, shape))
        wanted = np.broadcast_to(wrong & np.isfinite(target), shape)
        if wanted.any():
            part = self._chosen(wanted)
            result[wanted] = invert_tails(
                part._log_tails, np.broadcast_to(target, shape)[wanted], *part.support(), whole=whole
            )
        return result

    def _chosen(self, mask: Any) -> Self:
        """The flat batch of the members where `mask` holds. The mask's shape covers the batch's."""
        if not self.batch_shape:
            return self
        return self._replace(
            **{name: np.broadcast_to(getattr(self, name), mask.shape)[mask] for name in self._parameters}
        )

    def _set_parameters(self, **fields: Any) -> None:
        self._set(**fields)
        self.batch_shape  # noqa: B018 (refuses shapes that do not broadcast)

    def _batched(self, value: Any) -> Any:
        """`value` with an entry for each member of the batch."""
        return np.full(self.batch_shape, value, np.float64)[()]

    def _checked_quantile(self, q: Any, from_above: bool) -> Any:
        quantile = partial(self._quantile, from_above=from_above)
        return self._evaluate(lambda q: self._in_spans(quantile, require_probabilities("q", q)), q=q)

    def _in_spans(self, function: Callable[[Floats], Floats], x: Floats) -> Floats:
        """`function(x)`, for a long `x` in pieces whose temporaries stay in the cache, shared among the threads."""
        if self.batch_shape or x.size <= _SPAN:
            return function(x)
        flat, result = x.reshape(-1), np.empty(x.size)

        def fill(span: slice) -> None:
            with np.errstate(all="ignore"):
                result[span] = function(flat[span])

        for_each_span(fill, x.size, _SPAN)
        return result.reshape(x.shape)

    def _evaluate(self, function: Callable[..., Any], dtype: Any = np.float64, **arguments: Any) -> Any:
        arrays = {name: np.asarray(parameters.numbers(name, value), dtype) for name, value in arguments.items()}
        parameters.common_shape(parameters=self.batch_shape, **{name: array.shape for name, array in arrays.items()})
        with np.errstate(all="ignore"):
            result = np.asarray(function(*arrays.values()))
        tensor = next(filter(kernels.is_tensor, arguments.values()), None)
        return result[()] if tensor is None else kernels.beside(tensor, result).reshape(result.shape)


class Continuous(Univariate):
    """A distribution with a density."""

    def pdf(self, x: Any) -> Any:
        """The density."""
        return self._evaluate(lambda x: np.exp(self._logpdf(x)), x=x)

    def logpdf(self, x: Any) -> Any:
        """The log of the density, right where the density underflows."""
        return self._evaluate(self._logpdf, x=x)

    def entropy(self) -> Any:
        """The differential entropy in nats."""
        return -self.expect(self._logpdf)

    @abstractmethod
    def _logpdf(self, x: Floats) -> Floats: ...

    def _guess_quantile(self, q: Floats, from_above: bool) -> Floats | None:
        """A fast quantile that may fail. It is checked against the tails."""
        return None

    def _quantile(self, q: Floats, from_above: bool) -> Floats:
        target = -log_odds(q) if from_above else log_odds(q)
        guess = self._guess_quantile(q, from_above)
        if guess is None:
            return self._searched(target, np.nan, True)
        miss, allowed = abs(np.subtract(*self._log_tails(guess)) - target), 1e-13 * (10 + abs(target))
        if (miss < allowed).all():
            return guess
        # The floats about the guess may be too coarse for a closer one.
        slack = 4 * np.exp(self._logpdf(guess) + np.log(np.spacing(abs(guess)) / np.minimum(q, 1 - q)))
        return self._searched(target, guess, ~(miss < allowed + np.where(slack < 0.1, slack, 0)))

    def _log_probability(self, a: Floats, b: Floats) -> Floats:
        difference, tail = self._tail_difference(a, b)
        narrow = difference < tail - 5
        if not narrow.any():
            return difference
        nodes, weights = gauss_rule(8)
        start, width = (np.broadcast_to(value, narrow.shape)[narrow] for value in (a, b - a))
        terms = self._chosen(narrow)._logpdf(start + width * nodes[:, None]) + np.log(weights)[:, None]
        integral = np.full(narrow.shape, np.nan)
        integral[narrow] = np.logaddexp.reduce(terms) + np.log(width)
        # The density may be rough on the interval, so its integral only refines what the tails leave open.
        agrees = abs(np.exp(integral - tail) - np.exp(difference - tail)) < 1e-13 * (1 - tail)
        return np.where(agrees, integral, difference)

    def _expect(self, f: Callable[[Floats], Floats], batch_axes: int) -> Floats:
        def half(from_above: bool) -> Floats:
            return integrate_tail(lambda q: f(inside(self._quantile(q, from_above), *self.support())), batch_axes)

        return half(False) + half(True)


class Discrete(Univariate):
    """A distribution with all of its mass on separate values. The defaults sum over a short list of them."""

    def pmf(self, x: Any) -> Any:
        """P(X = x)"""
        return self._evaluate(self._pmf, x=x)

    def logpmf(self, x: Any) -> Any:
        """log P(X = x), right where the probability underflows."""
        return self._evaluate(self._logpmf, x=x)

    @abstractmethod
    def _atoms(self) -> tuple[Any, Floats]:
        """The values in rising order and their probabilities, both along a last axis."""

    def _mass(self, chosen: Any, *arguments: Floats) -> Floats:
        mass = np.minimum((self._atoms()[1] * chosen).sum(axis=-1), 1)
        return np.where(sum(map(np.isnan, arguments)), np.nan, mass)

    def _pmf(self, x: Floats) -> Floats:
        return self._mass(self._atoms()[0] == x[..., None], x)

    def _logpmf(self, x: Floats) -> Floats:
        return np.log(self._pmf(x))

    def _tails(self, x: Floats) -> tuple[Floats, Floats]:
        reached = self._atoms()[0] <= x[..., None]
        below, above = self._mass(reached, x), self._mass(~reached, x)
        return np.where(above == 0, 1.0, below), np.where(below == 0, 1.0, above)

    def _probability(self, a: Floats, b: Floats) -> Floats:
        values = self._atoms()[0]
        return self._mass((values > a[..., None]) & (values <= b[..., None]), a, b)

    def _log_probability(self, a: Floats, b: Floats) -> Floats:
        return np.log(self._probability(a, b))

    def _quantile(self, q: Floats, from_above: bool) -> Floats:
        values, masses = self._atoms()
        below = np.cumsum(masses, axis=-1)
        above = np.zeros_like(below)
        above[..., :-1] = np.cumsum(masses[..., :0:-1], axis=-1)[..., ::-1]
        odds, target = np.log(below) - np.log(above), np.maximum(forgiving_log_odds(q, from_above), -1e300)
        if self.batch_shape:
            places = (odds < target[..., None]).sum(axis=-1, keepdims=True)
            found = np.take_along_axis(np.broadcast_to(values, (*places.shape[:-1], odds.shape[-1])), places, -1)[
                ..., 0
            ]
        else:
            found = values.take(np.searchsorted(odds, target), mode="clip")
        return np.where(np.isnan(q), np.nan, found)

    def _expect(self, f: Callable[[Floats], Floats], batch_axes: int) -> Floats:
        values, masses = (np.moveaxis(np.array(each, ndmin=batch_axes + 1, copy=None), -1, 0) for each in self._atoms())
        return np.where(masses > 0, masses * f(values), 0).sum(axis=0)

    def support(self) -> tuple[Any, Any]:
        return self.ppf(0.0), self.ppf(1.0)


def inside(x: Floats, lower: Any, upper: Any) -> Floats:
    """What has rounded onto a bound, where a density may be infinite, goes to the nearest float within."""
    return np.clip(x, np.nextafter(lower, upper), np.nextafter(upper, lower))


def from_smaller_tail(below: Floats, above: Floats) -> tuple[Floats, Floats]:
    """Both log-tails, with the larger taken as what the smaller leaves, which keeps its digits near zero."""
    larger = np.log1p(-np.exp(np.minimum(below, above)))
    return np.where(below < above, below, larger), np.where(below < above, larger, above)


def forgiving_log_odds(q: Floats, from_above: bool) -> Floats:
    """The log-odds that a step of the CDF must reach, less rounding, so that ppf(cdf(k)) is k."""
    target = -log_odds(q) if from_above else log_odds(q)
    return np.where(np.isinf(target), target, target - 4e-15 * (2 + abs(target)) - 2.0**-53 / (1 - q))


def require_probabilities(name: str, q: Any) -> Any:
    """`q`, once all of it lies in [0, 1] or is NaN."""
    if q.size and (np.fmin.reduce(q, axis=None) < 0 or np.fmax.reduce(q, axis=None) > 1):
        parameters.share(name, np.where(np.isnan(q), 0, q))
    return q


def _over_arrays(f: Callable[[Any], Any]) -> Callable[[Any], Floats]:
    parameters.require_function(f)

    def apply(x: Any) -> Floats:
        try:
            values = np.asarray(f(x), np.float64)
        except (TypeError, ValueError):  # such as math.sin, or a function with an `if`
            values = np.vectorize(f, otypes=[np.float64])(x)
        return np.broadcast_to(values, np.broadcast_shapes(values.shape, x.shape))

    return apply
