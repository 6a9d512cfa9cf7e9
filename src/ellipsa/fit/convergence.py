"""When EM stops, and the extrapolation that gets it there in far fewer passes (SQUAREM, Varadhan and Roland 2008)."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from ellipsa.arrays import Booleans, Floats
from ellipsa.distributions.stack import MixtureStack

TOLERANCE = 1e-10
MAX_STEPS = 1000
# EM can close as little as a thousandth of the remaining gap in a step, so a lone step must gain that much less.
_SLOWEST_RATE = 1e-3
# An EM step cannot lose, so a loss this small per row is rounding, and nothing is left to gain.
_ROUNDING = 1e-6
_LENGTH_FACTOR = 4.0
# An extrapolation that shrinks a weight or a variance to under this share has overshot, or is heading for a collapse.
_LEAST_SHARE = 0.1
_FARTHEST = 1e100

Step: TypeAlias = Callable[[MixtureStack], tuple[Floats, MixtureStack]]
"""One pass of EM: each mixture's objective per row, (g,), at the parameters given, and the next parameters."""


class Ascent(NamedTuple):
    """Where EM stopped."""

    stack: MixtureStack
    objectives: Floats
    """(g,): per row, at `stack`."""
    converged: Booleans
    """(g,)"""
    n_steps: int
    """The passes made after the one that evaluated the start."""
    gains: Floats
    """(g,): how much each objective rose in the last three of them."""


def converge(step: Step, stack: MixtureStack, tol: float = TOLERANCE, max_steps: int = MAX_STEPS) -> Ascent:
    """Climb until every mixture is within about `tol` per row of its maximum. No objective ever falls.

    A small gain in one step does not show that, since EM crawls along ridges. So the path of two steps is
    extrapolated, and the climb ends when such a cycle gains under `tol`, or when a plain step gains next to nothing.
    """
    objectives, following = step(stack)
    history, longest = [objectives], np.full(len(stack), _LENGTH_FACTOR)
    converged, before_extrapolation = np.zeros(len(stack), dtype=bool), np.full(len(stack), -np.inf)
    while len(history) <= max_steps:
        origin, stack = stack, following
        objectives, following = step(stack)
        history.append(objectives)
        # The gain over a whole cycle ends a climb whose steps only flicker by rounding, as they do in float32.
        plain_gain = np.minimum(objectives - history[-2], objectives - history[-4:][0])
        gain = np.minimum(plain_gain / _SLOWEST_RATE, objectives - before_extrapolation)
        converged = (gain < tol) & (plain_gain > -_ROUNDING)
        if converged.all() or len(history) > max_steps:
            break

        proposal, lengths = _extrapolated(origin, stack, following, longest)
        at_proposal, beyond = step(proposal)
        gained = (at_proposal >= objectives) | (lengths == 1)
        history.append(np.where(gained, at_proposal, objectives))
        longest = np.where(
            gained, np.maximum(longest, lengths * _LENGTH_FACTOR), np.maximum(2, lengths / _LENGTH_FACTOR)
        )
        before_extrapolation = np.where(gained & (lengths > 1), objectives, -np.inf)
        if len(history) > max_steps:
            stack = _either(gained, proposal, stack)
            break
        stack = _either(gained, beyond, following)
        objectives, following = step(stack)
        history.append(objectives)
    return Ascent(stack, history[-1], converged, len(history) - 1, history[-1] - history[-4:][0])


def _extrapolated(
    first: MixtureStack, second: MixtureStack, third: MixtureStack, longest: Floats
) -> tuple[MixtureStack, Floats]:
    """first + 2 a r + a**2 v, for the first difference r, the second difference v, and a = |r| / |v| per mixture.

    A length a of 1 gives `third`. Lengths are measured in each component's own sds, so units do not change them.
    """
    start, middle, end = _flat(first), _flat(second), _flat(third)
    slope = middle - start
    bend = end - middle - slope
    variances = variances_of(third)
    sds = np.sqrt(variances)
    spreads = variances if third.covariances.ndim == 2 else (sds[:, :, None] * sds[:, None]).reshape(len(sds), -1)
    units = np.concatenate([np.ones((len(sds), 1)), sds, spreads], axis=1)
    # A variance that one step shrinks by a hundred orders of magnitude would overflow here.
    squares = np.square(np.minimum(np.abs(np.array([slope, bend]) / units), _FARTHEST)).sum(axis=2) * third.weights
    slopes, bends = np.add.reduceat(squares, third.bounds[:-1], axis=1)
    lengths = np.minimum(np.sqrt(np.divide(slopes, bends, out=np.ones(len(third)), where=bends > 0)), longest).clip(1)

    own = lengths[third.owners, None]
    flat = np.where(own > 1, start + own * (2 * slope + own * bend), end)
    width, weights = sds.shape[1], np.maximum(flat[:, 0], 0)
    proposal = third._replace(
        weights=weights / third.totals(weights),
        means=flat[:, 1 : 1 + width],
        covariances=flat[:, 1 + width :].reshape(third.covariances.shape),
    )
    sound = (conditional_variances(proposal) >= _LEAST_SHARE * conditional_variances(third)).all(axis=1)
    sound = np.logical_and.reduceat(sound & (proposal.weights >= _LEAST_SHARE * third.weights), third.bounds[:-1])
    longest[~sound] = np.maximum(2, lengths[~sound] / _LENGTH_FACTOR)
    return _either(sound, proposal, third), np.where(sound, lengths, 1)


def variances_of(stack: MixtureStack) -> Floats:
    """(K, d)"""
    return stack.covariances if stack.covariances.ndim == 2 else stack.covariances.diagonal(axis1=1, axis2=2)


def conditional_variances(stack: MixtureStack) -> Floats:
    """(K, d): each column's variance given the columns before it. Zero where the factorisation breaks down."""
    if stack.covariances.ndim == 2:
        return stack.covariances
    return np.square(1 / np.fmin(stack.components.whiteners.diagonal(axis1=1, axis2=2), np.inf))


def _flat(stack: MixtureStack) -> Floats:
    return np.concatenate(
        [stack.weights[:, None], stack.means, stack.covariances.reshape(len(stack.means), -1)], axis=1
    )


def _either(chosen: Booleans, these: MixtureStack, others: MixtureStack) -> MixtureStack:
    """The chosen mixtures from `these`, and the rest from `others`."""
    if chosen.all() or not chosen.any():
        return these if chosen[0] else others
    own = chosen[these.owners]
    return these._replace(
        weights=np.where(own, these.weights, others.weights),
        means=np.where(own[:, None], these.means, others.means),
        covariances=np.where(own, these.covariances.T, others.covariances.T).T,
    )
