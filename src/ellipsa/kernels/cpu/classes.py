"""Each row's chances of a few classes, rescaled so that they add up to what its group holds."""

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.jit import In1, In2, Index1, Out2, inlined, kernel
from ellipsa.kernels.cpu.lanes import lane_numbers
from ellipsa.kernels.cpu.simd import (
    LANES,
    Vector,
    at,
    load,
    load_some,
    maximum,
    put,
    splat,
    store,
    store_some,
    total,
    where,
)


def class_totals(chances: Floats, groups: Integers, classes: Integers, n_groups: int) -> tuple[Floats, Floats]:
    """The observed and the expected count of each class in each group, from each row's chances (n, classes)."""
    observed, expected = np.zeros((2, n_groups, chances.shape[1]))
    _class_totals(chances, groups, classes, observed, expected)
    return observed, expected


def reweighed(
    chances: Floats, groups: Integers, own: Integers, observed: Floats, expected: Floats, strength: float
) -> Floats:
    """Chances (n, classes) times their group's shrunk ratio of observed to expected counts, summing to one.

    `own` is the class under which a row is in those counts, from which it is taken out, or -1.
    """
    result = np.empty_like(chances)
    _reweigh(chances, groups, own, observed, expected, np.array([float(strength)]), own[:0], result)
    return result


def reweighed_classes(
    chances: Floats,
    groups: Integers,
    own: Integers,
    observed: Floats,
    expected: Floats,
    strengths: Floats,
    classes: Integers,
) -> Floats:
    """(strengths, n): what `reweighed` gives one class of each row, for each of several strengths."""
    result = np.empty((len(strengths), len(chances)))
    _reweigh(chances, groups, own, observed, expected, strengths, classes, result)
    return result


@kernel
def _class_totals(chances: In2, groups: Index1, classes: Index1, observed: Out2, expected: Out2) -> None:
    width = chances.shape[1]
    for row in range(len(groups)):
        group, own = at(groups, row), at(classes, row)
        if group >= 0 and own >= 0:
            put(observed, (group, own), at(observed, (group, own)) + 1)
            for k in range(width):
                put(expected, (group, k), at(expected, (group, k)) + at(chances, (row, k)))


@inlined
def _scaled(chance: Vector, seen: Vector, due: Vector, mine: Vector, counted: float, strength: float) -> Vector:
    return chance * (maximum(seen - mine, 0.0) + strength) / (maximum(due - counted * chance, 0.0) + strength)


@kernel
def _reweigh(
    chances: In2,
    groups: Index1,
    own: Index1,
    observed: In2,
    expected: In2,
    strengths: In1,
    classes: Index1,
    result: Out2,
) -> None:
    """Without `classes`, all of them, by the one strength."""
    width, lanes = chances.shape[1], lane_numbers()
    scaled = np.empty((1, width + LANES))
    for row in range(len(groups)):
        group, counted = at(groups, row), at(own, row)
        for place in range(len(strengths)):
            summed = splat(0.0)
            for k in range(0, width, LANES):
                inside = lanes + k < width
                chance = load_some(chances, (row, k), inside)
                if group >= 0:
                    seen, due = load_some(observed, (group, k), inside), load_some(expected, (group, k), inside)
                    mine = where(lanes + k == counted, 1.0, 0.0)
                    chance = _scaled(chance, seen, due, mine, 1.0 * (counted >= 0), at(strengths, place))
                store(scaled, (0, k), chance)
                summed += chance
            inverse = 1 / total(summed)
            if len(classes):
                put(result, (place, row), at(scaled, (0, at(classes, row))) * inverse)
            else:
                for k in range(0, width, LANES):
                    store_some(result, (row, k), load(scaled, (0, k)) * inverse, lanes + k < width)
