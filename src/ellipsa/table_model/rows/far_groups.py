"""Flagged rows that lie together, far from the rest, so that they can be reported once."""

import dataclasses

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Integers
from ellipsa.distributions.stack import single
from ellipsa.kernels.interface import Components
from ellipsa.table_model.mixture.ensembles import pooled_covariance
from ellipsa.table_model.rows.clusters import chi_squared_quantile, far_limit, reachable
from ellipsa.table_model.rows.mixtures import FoldMixtures

_FEWEST_IN_GROUP = 4
# Linking costs the cube of this, and a group that these rows miss is under a hundredth of the outliers.
_LINKED_ROWS = 400
# The normal deviate within which two rows of one population lie of each other, nine times in ten.
_NEAR = 1.28
# In squared distance: room for the rows of a group that the sample missed.
_MARGIN = 1.5


@dataclasses.dataclass(frozen=True)
class FarGroups:
    """The largest first."""

    shapes: Components
    radii: Floats
    """(G,): the squared distance from its centre within which a flagged row belongs to a group."""

    def of(self, numbers: Floats) -> Integers:
        """Each row's group, or -1."""
        distances = kernels.on(numbers).squared_distances(numbers, self.shapes) / self.radii
        return np.where(distances.min(axis=1) <= 1, distances.argmin(axis=1), -1)


def find_far_groups(mixtures: FoldMixtures, outlying: Floats) -> FarGroups | None:
    """Among the outlying rows of a shuffled sample."""
    if len(outlying) < _FEWEST_IN_GROUP:
        return None
    # The components of the smallest mixture are as wide as whole populations.
    stack, numbers = mixtures.folds[0], mixtures.encoding.encode(outlying[:_LINKED_ROWS]).numbers
    pooled = single(pooled_covariance(stack.keeping(stack.owners == 0))).components
    primitives, width = kernels.on(numbers), numbers.shape[1]
    numbers[np.isnan(numbers)] = primitives.missing_cells(numbers, pooled)[0][:, 0]
    white = numbers @ pooled.whiteners[0].T
    lengths = (white**2).sum(axis=1)
    linked = lengths + lengths[:, None] - 2 * white @ white.T < 2 * chi_squared_quantile(width, _NEAR)
    labels = reachable(linked).argmax(axis=1)
    sizes, centres, radii = np.bincount(labels), [], []
    for label in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= _FEWEST_IN_GROUP)]:
        own = labels == label
        centre = numbers[own].mean(axis=0, keepdims=True)
        spread = ((white[own] - white[own].mean(axis=0)) ** 2).sum(axis=1)
        distance = primitives.squared_distances(centre, stack.components).min()
        if distance > max(far_limit(width), 2 * spread.mean()):
            centres.append(centre[0])
            radii.append(_MARGIN * spread.max() + 1)
    if not centres:
        return None
    whiteners = pooled.whiteners.repeat(len(centres), axis=0)
    return FarGroups(Components(np.zeros(len(centres)), np.array(centres), whiteners), np.array(radii))
