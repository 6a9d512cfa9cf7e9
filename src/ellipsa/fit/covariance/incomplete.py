"""The moments that a table with missing cells is expected to have, by EM."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Integers
from ellipsa.distributions.moments import Moments, require_representable
from ellipsa.distributions.stack import MixtureStack
from ellipsa.em import steps as em
from ellipsa.errors import EllipsaError
from ellipsa.fit.convergence import MAX_STEPS, converge
from ellipsa.linalg.covariance import standardised
from ellipsa.linalg.relations import linear_relations
from ellipsa.progress import Reporter, silent
from ellipsa.tables.rows import Block, Rows

# EM only approaches an exact relation. Under this share of its variance, a column is a function of the others.
EXACT_AFTER_EM = 1e-7
# Rounding can end the climb before its tolerance is met. A step this small still counts as converged.
_SETTLED = 1e-6


class Observed(NamedTuple):
    """The observed cells of each column, among rows of positive weight."""

    n_rows: float
    """The weight of the rows that have any."""
    counts: Floats
    means: Floats
    squares: Floats
    """Summed about `means`."""
    lowest: Floats
    highest: Floats

    @property
    def worth(self) -> float:
        """The number of complete rows that would hold as many cells."""
        return float(self.counts.mean())

    @property
    def varying(self) -> Integers:
        return np.flatnonzero(self.lowest < self.highest)


class Expected(NamedTuple):
    moments: Moments
    n_steps: int
    converged: bool


def observed_cells(rows: Rows) -> Observed:
    """One pass. A column with no observed cell is an error."""
    observed = rows.reduce(observed_in, merged_observed)
    if not observed.counts.all():
        raise EllipsaError(
            f"Column {rows.schema.names[observed.counts.argmin()]} has only missing cells, so nothing can be "
            "estimated for it. Leave it out with ignore."
        )
    variances = np.where(observed.lowest < observed.highest, observed.squares / observed.counts, 1)
    in_range = (variances >= np.finfo(np.float64).smallest_normal) & (variances < np.inf)
    require_representable(in_range, rows.schema)
    return observed


def expected_moments(
    rows: Rows, observed: Observed, estimate: Callable[[Floats], Floats], tolerance: float, report: Reporter = silent
) -> Expected:
    """Repeated passes, until the moments are those expected under the Gaussian that they themselves give.

    Args:
        estimate: The M-step, from the expected covariance of the columns that vary to a positive definite one.
        tolerance: The change, on the standardised scale, at which to stop.
    """
    varying = observed.varying
    mean, covariance = observed.lowest.copy(), np.zeros((len(observed.counts),) * 2)
    if not len(varying):
        return Expected(Moments(observed.n_rows, mean, covariance, rows.schema), 0, True)
    varying_rows, n_steps = rows.select(varying.tolist()), 0

    def step(stack: MixtureStack) -> tuple[Floats, MixtureStack]:
        """Shrinkage maximises no likelihood, so the climb is on minus the size of the step."""
        nonlocal n_steps
        n_steps += 1
        report("Estimating around missing cells", n_steps, None)
        expected = em.maximise(stack, em.expect(varying_rows, stack).sums)
        mean[varying], covariance[np.ix_(varying, varying)] = expected.means[0], expected.covariances[0]
        updated = estimate(expected.covariances[0])
        change = standardised(updated - stack.covariances[0], np.sqrt(updated.diagonal()))
        return -np.sqrt([np.square(change).sum() / len(change)]), expected._replace(covariances=updated[None])

    variances = (observed.squares / observed.counts)[varying]
    stack = MixtureStack(np.array([0, 1]), np.ones(1), observed.means[None, varying], np.diag(variances)[None])
    converged = False
    while not converged and n_steps < MAX_STEPS:
        stack, objectives, *_ = converge(step, stack, tolerance, MAX_STEPS - n_steps)
        converged = bool(-objectives[0] <= max(tolerance, _SETTLED))
    return Expected(Moments(observed.n_rows, mean, covariance * observed.n_rows, rows.schema), n_steps, converged)


def collapsed(rows: Rows, moments: Moments) -> bool:
    """Whether EM has found an exact relation among columns that are seen together too rarely to show one.

    A flat passes through any d rows of d columns, and the likelihood grows without bound on the way to it.
    """
    slopes = linear_relations(standardised(moments.scatter), EXACT_AFTER_EM).slopes
    involved = ((slopes != 0) | np.eye(len(slopes), dtype=bool))[:, slopes.any(axis=0)].astype(np.float64)
    if not involved.size:
        return False

    def seen_together(block: Block) -> Floats:
        values, weights = weighed_rows(block)
        return weights @ (np.isnan(values) @ involved == 0)

    return bool((rows.reduce(seen_together) <= involved.sum(axis=0)).any())


def weighed_rows(block: Block) -> tuple[Floats, Floats]:
    """The rows of positive weight and their weights, on the host."""
    values = np.asarray(kernels.to_host(block.values), dtype=np.float64)
    weights = np.ones(len(values)) if block.weights is None else kernels.to_host(block.weights)
    return (values, weights) if weights.all() else (values[weights > 0], weights[weights > 0])


def observed_in(block: Block) -> Observed:
    xp, values, weights = kernels.namespace(block.values), block.values, block.weights
    if weights is None:
        weights = xp.ones_like(values[:, 0], dtype=xp.float64)
    else:
        values, weights = values[weights > 0], weights[weights > 0]
    if not len(values):
        zeros = np.zeros(values.shape[1])
        return Observed(0.0, zeros, zeros, zeros, zeros + np.inf, zeros - np.inf)
    values = xp.asarray(values, dtype=xp.float64)
    present = ~xp.isnan(values)
    counts = weights @ xp.asarray(present, dtype=xp.float64)
    lowest, highest = xp.amin(xp.where(present, values, np.inf), 0), xp.amax(xp.where(present, values, -np.inf), 0)
    with np.errstate(over="ignore", invalid="ignore"):
        means = weights @ xp.where(present, values, 0) / xp.where(counts > 0, counts, 1)
        squares = weights @ xp.where(present, values - means, 0) ** 2
    n_rows = float(weights[present.any(1)].sum())
    return Observed(n_rows, *map(kernels.to_host, (counts, means, squares, lowest, highest)))


def merged_observed(a: Observed, b: Observed) -> Observed:
    counts, gap = a.counts + b.counts, b.means - a.means
    share = b.counts / np.where(counts > 0, counts, 1)
    with np.errstate(over="ignore", invalid="ignore"):
        means, squares = a.means + share * gap, a.squares + b.squares + (gap * np.sqrt(a.counts * share)) ** 2
    lowest, highest = np.minimum(a.lowest, b.lowest), np.maximum(a.highest, b.highest)
    return Observed(a.n_rows + b.n_rows, counts, means, squares, lowest, highest)
