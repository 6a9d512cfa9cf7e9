"""Sums of small decision trees, and the bins that they read."""

from functools import cached_property
from typing import Any

import numpy as np

from ellipsa.arrays import Booleans, Floats, Integers
from ellipsa.kernels.cpu.trees import N_BINS, add_trees
from ellipsa.kernels.threads import ordered_map
from ellipsa.values import Frozen

# One bin holds the missing cells, and one the cells past the last edge, or the labels without a bin.
MOST_EDGES = N_BINS - 2


class Bins(Frozen):
    """Ways to cut columns into bins. A column may be cut in several, so that trees together see it finely."""

    sources: Integers
    """(v,): the column that each way cuts. Those of one column are adjacent."""
    is_label: Booleans
    """(v,)"""
    edges: Floats
    """(v, MOST_EDGES), ascending and padded with infinity: a number's thresholds, or the labels that have a bin."""

    @cached_property
    def sizes(self) -> Integers:
        """(v,): how many bins there are, negated for labels."""
        return (np.isfinite(self.edges).sum(axis=1) + 2) * np.where(self.is_label, -1, 1)

    def of(self, values: Floats) -> Any:
        """(v, n) bytes, for (n, d) cells."""
        bins = np.empty((len(self.sources), len(values)), np.uint8)
        for way, (source, size) in enumerate(zip(self.sources.tolist(), np.abs(self.sizes).tolist(), strict=True)):
            cells, edges = values[:, source], self.edges[way]
            places = np.searchsorted(edges[: size - 2], cells)
            if self.is_label[way]:
                places[edges.take(places, mode="clip") != cells] = size - 2
            bins[way] = (places + 1) * (cells == cells)
        return bins


class Forest(Frozen):
    """Trees, each of which adds to one of several sums. `kernels.cpu.trees` gives the layout."""

    nodes: Integers
    """(m, 3)"""
    values: Floats
    """(m,)"""
    trees: Integers
    """(t, 3)"""
    n_outputs: int

    def sums(self, bins: Any) -> Floats:
        """(outputs, n)"""
        sums = np.zeros((self.n_outputs, bins.shape[1]))
        nodes, trees = np.ascontiguousarray(self.nodes), np.ascontiguousarray(self.trees)
        add_trees(np.ascontiguousarray(bins), nodes, np.ascontiguousarray(self.values), trees, sums)
        return sums


def sums_of(forests: tuple[Forest, ...], bins: Any) -> Floats:
    """(forests, outputs, n)"""
    return np.array(list(ordered_map(lambda forest: forest.sums(bins), forests)))
