"""Gaussian process regression, as a linear model in the correlations with some of the rows."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ellipsa import kernels
from ellipsa.arrays import Array, Floats, Integers, Seed, TableLike
from ellipsa.distributions import parameters
from ellipsa.errors import require_count
from ellipsa.kernels.cpu.matern import mixed_distances
from ellipsa.models.regression.additive import FilledColumns
from ellipsa.models.regression.base import Belief, StudentRegression
from ellipsa.models.regression.design import pieces
from ellipsa.models.regression.passes import on_host
from ellipsa.tables.opening import open_rows
from ellipsa.tables.rows import Block
from ellipsa.tables.schema import Schema
from ellipsa.values import Frozen

_FARTHEST_SQUARE = 1e6  # where the correlation has long been zero
# Drawn curves are exactly joint at this many rows, and at the others given those.
_MOST_ANCHORS = 2000
_ROUNDING = 1e-13


class Places(NamedTuple):
    """Rows as a correlation takes them: standardised numbers with their gaps filled, then labels."""

    cells: Floats
    """(n, d). A missing label is a label of its own."""
    doubts: Floats
    """(n, d): the variance of each filled cell, which sets its row that much farther from every other."""


def places_of(columns: FilledColumns, values: Floats) -> Places:
    numbers, doubts = (
        values[:, columns.numbers],
        np.zeros((len(values), len(columns.numbers) + len(columns.categories))),
    )
    if columns.inputs is not None:
        numbers, gaps = columns.inputs.filled(numbers, complete=False)
        if gaps is not None:
            doubts[gaps.rows, : numbers.shape[1]] = np.square(gaps.sds)
    return Places(np.hstack([columns.standardised(numbers), columns.slots(values).T]), doubts)


def matern(squares: Floats) -> tuple[Floats, Floats]:
    """The correlation (1 + r + r**2 / 3) exp(-r), for r**2 = 5 times these squares, and its slope in them."""
    distances = np.sqrt(5 * np.fmin(squares, _FARTHEST_SQUARE))
    decay = np.exp(-distances)
    linear = (1 + distances) * decay
    return linear + np.square(distances) * decay / 3, -5 / 6 * linear


def pivoted_whitener(covariance: Floats, tolerance: float, most: int) -> tuple[Integers, Floats]:
    """The fewest rows that leave none a variance over `tolerance`, up to `most`, and a W with W' C W = I on them."""
    factor, pivots, rank, _ = lapack.dpstrf(covariance, tol=tolerance)
    rank = min(rank, most) if covariance.diagonal().max(initial=0.0) > tolerance else 0
    whitener = lapack.dtrtri(np.triu(factor[:rank, :rank]))[0] if rank else np.zeros((0, 0))
    return pivots[:rank].astype(np.int64) - 1, whitener


class Correlation(Frozen):
    """A Matérn correlation of smoothness 5/2, and the inducing points whose values stand for a whole curve."""

    columns: FilledColumns
    relevances: Floats
    """(d,): 1 / length scale**2, for the standardised numbers and then the categories."""
    points: Floats
    """(m, d)"""
    whitener: Floats
    """(m, m)"""

    def between(self, places: Places, points: Floats) -> Floats:
        squares = mixed_distances(places.cells, points, len(self.columns.numbers), self.relevances)
        return matern(squares + (places.doubts @ self.relevances)[:, None])[0]

    def features(self, places: Places) -> tuple[Floats, Floats]:
        """(n, 1 + m): a one, then features with independent coefficients. Also the prior variance that they miss."""
        features = np.ones((len(places.cells), 1 + len(self.points)))
        features[:, 1:] = self.between(places, self.points) @ self.whitener
        return features, np.maximum(2 - np.einsum("ij,ij->i", features, features), 0.0)


class GaussianProcess(StudentRegression):
    """y ~ N(constant + f(x), sigma**2), with a Gaussian process prior on f. Fit one with `fit.gaussian_process`."""

    correlation: Correlation
    coefficients: Floats
    """(1 + m,)"""
    root: Floats
    """(1 + m, 1 + m): root @ root.T is their covariance."""
    signal_variance: float
    """Of f under the prior, for the standardised target."""
    noise_variance: float
    residual_df: float
    log_evidence: float
    """The log-density of the targets under the prior."""

    @property
    def schema(self) -> Schema:
        return self.correlation.columns.schema

    @property
    def df(self) -> float:
        return self.residual_df

    @property
    def sigma(self) -> float:
        """The sd of the noise."""
        return math.sqrt(self.noise_variance) * self.scaling.scale

    @property
    def amplitude(self) -> float:
        """The sd of f under the prior."""
        return math.sqrt(self.signal_variance) * self.scaling.scale

    @cached_property
    def length_scales(self) -> dict[str, float]:
        """By column, in its own units: how far it moves before f changes. Two labels lie one apart."""
        columns = self.correlation.columns
        units = np.concatenate([[] if columns.inputs is None else columns.inputs.sds, np.ones(len(columns.categories))])
        lengths = np.full(len(self.schema.columns), np.inf)
        lengths[np.concatenate([columns.numbers, columns.categories])] = units / np.sqrt(self.correlation.relevances)
        return dict(zip(self.schema.names, lengths.tolist(), strict=True))

    def sample_curves(self, X: TableLike, n: int, rng: Seed = None) -> Array:
        """(n, rows): `n` curves drawn from the posterior, at the rows of `X`, without noise."""
        require_count("n", n)
        block, generator = open_rows(X, like=self.schema, mixed=True).collect(), parameters.generator(rng)
        values, correlation = on_host(block).values, self.correlation
        coefficients = self.coefficients[:, None] + self.root @ generator.standard_normal((len(self.root), n))
        # What the inducing points miss keeps its prior, and is spanned by some of the rows asked about.
        anchors = places_of(correlation.columns, values[:: max(1, math.ceil(len(values) / _MOST_ANCHORS))])
        anchors = anchors._replace(doubts=np.zeros_like(anchors.doubts))
        known = correlation.features(anchors)[0][:, 1:]
        missed = correlation.between(anchors, anchors.cells) - known @ known.T
        chosen, whitener = pivoted_whitener(missed, _ROUNDING, _MOST_ANCHORS)
        draws, curves = generator.standard_normal((len(chosen), n)), np.empty((len(values), n))
        for span in pieces(len(values), self._cells_per_row(False) + len(chosen)):
            places = places_of(correlation.columns, values[span])
            features, rest = correlation.features(places)
            more = (correlation.between(places, anchors.cells[chosen]) - features[:, 1:] @ known[chosen].T) @ whitener
            own = np.sqrt(np.maximum(rest - np.square(more).sum(axis=1), 0.0))[:, None]
            wiggles = more @ draws + own * generator.standard_normal((len(own), n))
            curves[span] = features @ coefficients + math.sqrt(self.signal_variance) * wiggles
        return kernels.beside(block.values, self.scaling.restore(curves.T))

    def _cells_per_row(self, incomplete: bool) -> float:
        return len(self.root)

    def _belief_of(self, cells: Block) -> Belief:
        features, rest = self.correlation.features(places_of(self.correlation.columns, cells.values))
        doubt = np.square(features @ self.root).sum(axis=1) + self.signal_variance * rest
        return Belief(features @ self.coefficients, self.noise_variance, doubt, self.df)

    def _describe(self) -> list[str]:
        width = max(map(len, ["column", *self.length_scales]))
        return [
            f"Gaussian process regression of {self.target.name}{self._on_rows()}",
            f"{'column':<{width}}{'length scale':>16}",
            *(f"{name:<{width}}{length:>16.6g}" for name, length in self.length_scales.items()),
            f"Noise sd {self.sigma:.6g}; prior sd of the curve {self.amplitude:.6g}; "
            f"log evidence {self.log_evidence:.6g}.",
        ]
