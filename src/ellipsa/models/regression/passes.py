"""Passes over the rows that have a target, with their features worked out."""

import functools
import math
import operator
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.kernels import to_host
from ellipsa.kernels.threads import ordered_map
from ellipsa.models.regression.curves import Curve, Scaling
from ellipsa.models.regression.design import Design, Features, pieces
from ellipsa.models.regression.least_squares import LeastSquares
from ellipsa.tables.rows import Block, Rows

Summary = TypeVar("Summary")

_MOST_CELLS_KEPT = 2**22


def on_host(block: Block) -> Block:
    """The block in float64 NumPy arrays."""
    if isinstance(block.values, np.ndarray):
        return block
    values, weights, target = (
        None if each is None else np.asarray(to_host(each), dtype=np.float64)
        for each in (block.values, block.weights, block.target)
    )
    return Block(values, weights, target, block.start, block.complete)


def usable(block: Block) -> Block:
    """The rows that have a target and some weight, on the host."""
    block = on_host(block)
    assert block.target is not None
    unused = np.isnan(block.target)
    if block.weights is not None:
        unused |= block.weights == 0
    if not unused.any():
        return block
    values, weights = block.values[~unused], None if block.weights is None else block.weights[~unused]
    return Block(values, weights, block.target[~unused], complete=block.complete or not np.isnan(values).any())


def usable_sample(rows: Rows, size: int, n_usable: int, n_without_target: int, rng: np.random.Generator) -> Block:
    """About `size` usable rows, or fewer where nearly all rows lack a target, since those take up places too."""
    return usable(rows.sample(math.ceil(size * min(10, 1 + n_without_target / max(1, n_usable))), rng))


class FeatureBatch(NamedTuple):
    """Usable rows, with the target standardised."""

    features: tuple[Features, ...]
    """One for each design."""
    target: Floats
    weights: Floats | None

    def total(self, per_row: Floats) -> float:
        return float(per_row.sum() if self.weights is None else per_row @ self.weights)


class Passes:
    """Map-reduce over batches. The batches of a small table can be kept from one pass to the next."""

    def __init__(self, rows: Rows, scaling: Scaling, *designs: Design) -> None:
        self._rows, self._designs = rows, designs
        self._split = functools.partial(_summaries, scaling=scaling, designs=designs)
        self._kept: list[FeatureBatch] | None = None

    def keep_if_small(self, n_rows: int, n_incomplete: int) -> None:
        if n_rows * _cells_per_row(self._designs, n_incomplete / n_rows) <= _MOST_CELLS_KEPT:
            by_block = self._rows.stream(functools.partial(self._split, summarise=lambda batch: batch))
            self._kept = [batch for batches in by_block for batch in batches]

    def reduce(self, summarise: Callable[[FeatureBatch], Summary]) -> Summary:
        """The sum of `summarise` over every batch."""
        if self._kept is not None:
            return functools.reduce(operator.add, ordered_map(summarise, self._kept))
        split = self._split
        return self._rows.reduce(lambda block: functools.reduce(operator.add, split(block, summarise)))


def _cells_per_row(designs: tuple[Design, ...], incomplete: float) -> float:
    return sum(design.cells_per_row(incomplete) for design in set(designs))


def _summaries(
    block: Block, summarise: Callable[[FeatureBatch], Summary], scaling: Scaling, designs: tuple[Design, ...]
) -> list[Summary]:
    block = usable(block)
    assert block.target is not None
    summaries = []
    for span in pieces(len(block.values), _cells_per_row(designs, not block.complete)):
        features = {design: design.features(block.values[span], block.complete) for design in set(designs)}
        weights = None if block.weights is None else block.weights[span]
        target = scaling.standardise(block.target[span])
        summaries.append(summarise(FeatureBatch(tuple(features[design] for design in designs), target, weights)))
    return summaries


class Gathered(NamedTuple):
    """Least squares under constant noise.

    A row with missing predictors has more variance than the noise alone, and so carries only a share of its weight:
    noise / (noise + the variance from its gaps).
    """

    squares: LeastSquares
    log_shares: float = 0.0
    """The sum of the shares' logs, which the likelihood needs."""
    lost: float = 0.0
    """The sum of 1 - share**2: how many rows' worth of information on the noise the gaps cost."""
    surplus: float = 0.0
    """The part of the residual sum of squares that says more about the gaps than about the noise."""

    def __add__(self, other: "Gathered") -> "Gathered":  # type: ignore[override]
        return Gathered(*map(operator.add, self, other))

    def loglik(self, coefficients: Floats, noise: float) -> float:
        """Of the standardised targets, where the noise has this variance."""
        log_scales = self.squares.count * math.log(2 * math.pi * noise) - self.log_shares
        return -(log_scales + self.squares.residual(coefficients) / noise) / 2

    def settled(self) -> LeastSquares:
        """The problem whose residual speaks of the noise alone."""
        return self.squares.less_residual(self.surplus) if self.surplus else self.squares


def gather(batch: FeatureBatch, mean: Curve | None = None, noise: float = 1.0) -> Gathered:
    """One batch under the first design. An earlier fit's `mean` and `noise` variance set the shares."""
    features = batch.features[0]
    if mean is None or features.gaps is None:
        return Gathered(LeastSquares.of(features.matrix, batch.target, batch.weights))
    shares = np.asarray(noise / (noise + mean.variance_from_gaps(features)))
    surplus = (1 - shares) * (shares * np.square(batch.target - mean.value(features)) - noise)
    squares = LeastSquares.of(features.matrix, batch.target, batch.weights, shares)
    return Gathered(squares, batch.total(np.log(shares)), batch.total(1 - shares**2), batch.total(surplus))
