"""How strange a row is as a whole: its surprises, less what its peers excuse, ranked among the ordinary rows."""

from typing import Any, ClassVar

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.consistency import positive, require
from ellipsa.table_model.cells.parts import Part
from ellipsa.table_model.rows.clusters import Clusters
from ellipsa.table_model.rows.mixtures import FoldMixtures
from ellipsa.table_model.rows.null import Null
from ellipsa.table_model.rows.peers import ColumnPeers


class Strangeness(Part):
    """Turns a row's three surprises into one number: 0 for the median row, 1 at the 85th percentile."""

    centres: Floats
    """(4,): the medians of the three surprises, and of the largest."""
    spreads: Floats
    gap_shifts: Floats
    """(3,): how the surprises move with the share of a row's cells that are missing."""
    linear_range: float
    """Past about this many spreads a surprise counts by its logarithm."""
    cell_gain: float
    cell_handicap: float
    """Some cell is always the worst, so it has no say until it is extreme, and then it soon decides."""

    SAVED: ClassVar = {
        "centres": (Floats, "4"),
        "spreads": (Floats, "4"),
        "gap_shifts": (Floats, "3"),
        **dict.fromkeys(("linear_range", "cell_gain", "cell_handicap"), float),
    }

    def of(self, surprises: Floats, filled: Floats) -> Floats:
        """(n,), from what `FoldMixtures.surprises` gives. A row of fewer cells varies less."""
        centred = surprises - self.centres[:3, None] - np.outer(self.gap_shifts, 1 - filled)
        deviates = centred / np.outer(self.spreads[:3], np.sqrt(np.where(filled, filled, 1)))
        joint, marginal, cell = self.linear_range * np.arcsinh(deviates / self.linear_range)
        # Where the marginal surprise varies less than the joint one it says little that is new.
        largest = np.logaddexp(joint, marginal * min(1, self.spreads[1] / self.spreads[0]))
        largest = np.maximum(largest, self.cell_gain * cell - self.cell_handicap)
        return np.where(filled, (largest - self.centres[3]) / self.spreads[3], -np.inf)

    def check(self) -> None:
        positive(self, spreads=(4,), linear_range=(), cell_gain=(), cell_handicap=())


class Excuses(Part):
    """What a row's peers take off its strangeness."""

    clusters: Clusters
    """A row's nearest cluster counts as one more column, after the table's own."""
    peers: tuple[ColumnPeers, ...]
    least: float
    """No row is excused to less than this."""
    kept_share: float
    """Of the strangeness past `least`, so that excused rows keep their order."""

    SAVED: ClassVar[dict[str, Any]] = {
        "clusters": Clusters,
        "peers": tuple[ColumnPeers, ...],
        "least": float,
        "kept_share": float,
    }

    def applied(self, strangeness: Floats, values: Floats, mixtures: FoldMixtures) -> Floats:
        if not self.peers:
            return strangeness
        high = np.flatnonzero(strangeness > self.least)
        own, cells, excused = (
            strangeness[high],
            with_clusters(values[high], self.clusters, mixtures),
            strangeness.copy(),
        )
        among_peers = np.min([peers.among(own, cells) for peers in self.peers], axis=0)
        excused[high] = np.maximum(among_peers, self.least + self.kept_share * (own - self.least))
        return excused

    def check(self) -> None:
        require(np.isfinite(self.least) and 0 <= self.kept_share <= 1, "its peers do not add up")


class Scorer(Part):
    mixtures: FoldMixtures
    strangeness: Strangeness
    excuses: Excuses
    null: Null
    informants: Integers
    """(d, k): the columns that tell most about each, which a reason names, and then -1."""
    novelties: Floats
    """(d,): the score of a row with a label that the column has not held."""

    SAVED: ClassVar[dict[str, Any]] = {
        "mixtures": FoldMixtures,
        "strangeness": Strangeness,
        "excuses": Excuses,
        "null": Null,
        "informants": (Integers, "dk"),
        "novelties": (Floats, "d"),
    }

    def scores(self, values: Floats) -> Floats:
        """(n,): minus the log of each row's p-value."""
        strangeness = self.strangeness.of(*self.mixtures.surprises(values))
        return self.null.score(self.excuses.applied(strangeness, values, self.mixtures))

    def check(self) -> None:
        width = len(self.mixtures.encoding.constants)
        named = len(self.informants) == width and ((self.informants >= -1) & (self.informants < width)).all()
        require(named and all(0 <= peers.column <= width for peers in self.excuses.peers), "it names the wrong columns")
        require(len(self.excuses.clusters.variances) == len(self.mixtures.floor), "its clusters do not add up")


def with_clusters(values: Floats, clusters: Clusters, mixtures: FoldMixtures) -> Floats:
    """(n, d + 1)"""
    if len(clusters.means) == 1:
        return np.column_stack([values, np.zeros(len(values))])
    return np.column_stack([values, clusters.nearest(mixtures.encoding.encode(values).numbers)])
