"""The EM step of a Gaussian mixture, for each shape of covariance, with a guard against collapse.

The likelihood of a mixture has no upper bound: a component can shrink onto a few rows, or onto values that are repeated
or rounded. A step is plain EM until that happens. From then on the collapsed component's covariance may not fall below
a floor. The M-step stays exact under that constraint, and the other components never feel it.
"""

from functools import partial

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.distributions.stack import MixtureStack
from ellipsa.em.steps import expect, maximise
from ellipsa.fit.convergence import conditional_variances, variances_of
from ellipsa.fit.mixtures.resolution import Resolution
from ellipsa.kernels.cpu.factors import whiteners_of
from ellipsa.kernels.interface import Components
from ellipsa.tables.rows import Block, Rows

SHAPES = ("full", "tied", "diagonal", "spherical")
# A collapsed column keeps at least this share of the variance that it has within components on average.
_BORROWED = 0.1
# A conditional variance under this share of the whole one is mostly the rounding that cancellation leaves.
_CANCELLED = 1e-12


def is_diagonal(shape: str) -> bool:
    return shape in ("diagonal", "spherical")


def n_parameters(shape: str, k: int, width: int) -> int:
    triangle = width * (width + 1) // 2
    spreads = {"full": k * triangle, "tied": triangle, "diagonal": k * width, "spherical": k}
    return k - 1 + k * width + spreads[shape]


def shaped(stack: MixtureStack, shape: str) -> MixtureStack:
    """The nearest mixtures whose covariances, so far full or diagonal, have this shape."""
    if shape == "tied":
        return stack._replace(covariances=stack.totals((stack.covariances.T * stack.weights).T))
    return stack._replace(covariances=_evened(stack.covariances)) if shape == "spherical" else stack


class MixtureStep:
    """One EM pass, as `convergence.converge` takes it. It remembers which components have collapsed.

    Args:
        fewest_rows: A component of less weight counts as collapsed, since chance alone makes a few rows look narrow.
    """

    def __init__(self, rows: Rows, shape: str, resolution: Resolution, fewest_rows: float = 0) -> None:
        self._rows, self._shape, self._fewest_rows = rows, shape, fewest_rows
        self._resolution = Resolution(*map(_evened, resolution)) if shape == "spherical" else resolution
        self._free = self._resolution.floors == 0
        self._floors: Floats | None = None if self._free.all() else self._resolution.floors
        self._lifts: Floats | None = None
        self.total_weight = 0.0

    def __call__(self, stack: MixtureStack) -> tuple[Floats, MixtureStack]:
        expectation = expect(self._rows, stack)
        counts = expectation.sums.counts
        self.total_weight = float(counts[: stack.bounds[1]].sum())
        following = maximise(stack, expectation.sums, tied=self._shape == "tied")
        if self._shape == "spherical":
            following = shaped(following, self._shape)
        if variances_of(following).min() <= 0:
            following = self._without_cancelled(stack, following)
        own_rows = stack.totals(counts) if self._shape == "tied" else counts
        return expectation.logliks / self.total_weight, self._guarded(following, own_rows)

    def loglik(self, stack: MixtureStack) -> float:
        """The log-likelihood of a stack of one, in a pass that is cheaper than a step."""
        return self._rows.reduce(partial(_loglik, components=stack.components))

    def held_open(self) -> Booleans | None:
        """(K, d): the collapsed columns of components that the last step had to lift to their floors, if any."""
        if self._floors is None or self._lifts is None:
            return None
        held = (self._floors > 0) & self._free & (self._lifts[:, None] > 0)
        return held if held.any() else None

    def scores(self, stack: MixtureStack, objectives: Floats) -> Floats:
        """(g,): the objectives less what rounded and repeated values have lent them, for choosing between mixtures.

        This is EM's lower bound on the log-likelihood per row, had each cell been spread over its rounding step and
        each collapsed one over a share of its column's variance. A spike on equal values thus earns no extra credit.
        """
        held, blur = self.held_open(), self._resolution.rounding
        if held is not None:
            blur = blur + held * _BORROWED * self._resolution.variances
        widening = np.log(conditional_variances(_widened(stack, blur)) / conditional_variances(stack)).sum(axis=1)
        losses = widening if self._lifts is None else widening + self._lifts
        return objectives - 0.5 * np.add.reduceat(stack.weights * losses, stack.bounds[:-1])

    def keep(self, kept: Booleans) -> None:
        """Follow `MixtureStack.keeping`."""
        if self._floors is not None and self._floors.ndim == 2:
            self._floors = self._floors[kept] if self._floors[kept].any() else None
        self._lifts = None

    def _without_cancelled(self, stack: MixtureStack, following: MixtureStack) -> MixtureStack:
        """A mean that has just left a wild cell leaves only rounding of its variance, which then waits a step."""
        noise = _CANCELLED * np.square(following.means - stack.means)
        lost = ((variances_of(following) <= 0) & (noise > self._resolution.rounding)).any(axis=1)
        waiting = stack.totals(np.asarray(lost, np.float64)) > 0 if self._shape == "tied" else lost
        return following._replace(covariances=np.where(waiting, stack.covariances.T, following.covariances.T).T)

    def _guarded(self, stack: MixtureStack, counts: Floats) -> MixtureStack:
        lifted = self._lifted(stack)
        least = np.maximum(self._resolution.least, _CANCELLED * variances_of(lifted))
        sound = conditional_variances(lifted) > least
        if sound.all() and counts.min() >= self._fewest_rows:
            return lifted

        floors = np.zeros(sound.shape) if self._floors is None else np.broadcast_to(self._floors, sound.shape)
        collapsed = self._collapsed(lifted, sound, counts)
        fresh = collapsed & ((floors == 0) | ~sound)
        if not fresh.any():
            return lifted
        # The fewer rows a component has for its collapsed columns, the more of the pooled variance it needs.
        n_collapsed = collapsed.sum(axis=1, keepdims=True)
        shares = np.maximum(_BORROWED, n_collapsed / np.maximum(n_collapsed + counts[:, None], 1))
        self._floors = np.where(fresh, np.maximum(floors, 2 * least + shares * _pooled(stack)), floors)
        return self._lifted(stack)

    def _collapsed(self, stack: MixtureStack, sound: Booleans, counts: Floats) -> Booleans:
        """(K, d), from the columns whose conditional variances are not `sound`."""
        thin, least = counts < self._fewest_rows, self._resolution.least
        if not is_diagonal(self._shape):
            # A column with no variance spoils the factor for those after it, which are judged again with it opened.
            flat = variances_of(stack) <= least
            if flat.any():
                sound = ~flat & (
                    sound | (conditional_variances(_widened(stack, flat * (least + _pooled(stack)))) > least)
                )
            # With fewer rows than columns, the flat directions belong to no column in particular.
            thin |= ~sound.all(axis=1) & (counts <= sound.shape[1])
        return (~sound | thin[:, None]) & self._free

    def _lifted(self, stack: MixtureStack) -> MixtureStack:
        if self._floors is None:
            return stack
        floors, covariances = np.broadcast_to(self._floors, stack.means.shape), stack.covariances.copy()
        bound: Integers = np.flatnonzero(floors.any(axis=1))
        self._lifts = np.zeros(len(floors))
        covariances[bound], self._lifts[bound] = _at_least(covariances[bound], floors[bound])
        return stack._replace(covariances=covariances)


def _at_least(scatters: Floats, floors: Floats) -> tuple[Floats, Floats]:
    """The likeliest covariances C with C - diag(floors) semi-definite, and each one's lift, trace(C^-1 (C - scatter)).

    Where scatter + floor is the identity and the floor is diagonal, C is the larger of the two on each axis.
    """
    if scatters.ndim == 2:
        lifted = np.maximum(scatters, floors)
        return lifted, np.divide(lifted - scatters, floors, out=np.zeros(floors.shape), where=floors > 0).sum(axis=1)
    totals = scatters + floors[:, :, None] * np.eye(floors.shape[1])
    whiteners = whiteners_of(totals)
    # A column that has only now collapsed has no floor yet. Its component is left as it is for the guard to find.
    whiteners[~np.isfinite(whiteners).all(axis=(1, 2))] = 0
    roots = whiteners * np.sqrt(floors)[:, None]
    shares, axes = np.linalg.eigh(roots @ roots.mT)
    shortfalls = np.clip(2 * shares - 1, 0, 1)
    factors = totals @ (whiteners.mT @ (axes * np.sqrt(shortfalls)[:, None]))
    return scatters + factors @ factors.mT, (2 * shortfalls / (1 + shortfalls)).sum(axis=1)


def _loglik(block: Block, components: Components) -> float:
    return kernels.weighted_total(kernels.on(block.values).log_mixtures(block.values, components)[:, 0], block.weights)


def _pooled(stack: MixtureStack) -> Floats:
    return stack.totals(np.maximum(variances_of(stack), 0) * stack.weights[:, None])


def _evened(variances: Floats) -> Floats:
    return np.repeat(variances.mean(axis=-1, keepdims=True), variances.shape[-1], axis=-1)


def _widened(stack: MixtureStack, variances: Floats) -> MixtureStack:
    covariances = stack.covariances.copy()
    diagonals = covariances if covariances.ndim == 2 else np.einsum("kii->ki", covariances)
    diagonals += variances
    return stack._replace(covariances=covariances)
