"""Entropy and mutual information from a sample of rows, with no model of their shape."""

import math
from typing import NamedTuple

import numpy as np

from ellipsa.analyses.ranks import MISSING, commonest, correlations, ranked
from ellipsa.arrays import Floats, Integers
from ellipsa.distributions.normal import Normal
from ellipsa.tables.schema import Column

_MOST_PAIRS = 2000
_MOST_BINS = 12
_CLOSEST_TO_ONE = 1 - 1e-12


class Dependence(NamedTuple):
    first: int
    second: int
    information: float
    correlation: float
    """Of normal scores, or NaN with a category."""


def differential_entropy(cells: Floats) -> float:
    """In nats, from a histogram whose bins hold fewer cells towards the tails. Equal cells count as rounded ones."""
    distinct, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    if len(distinct) < 2:
        return math.nan
    total = int(counts.sum())
    edges = Normal().cdf(np.linspace(-1, 1, 2 + int(2 * total ** (1 / 3))) * Normal().isf(min(0.4, 3 / total)))
    bins = ranked(distinct.repeat(counts), edges).bins[counts.cumsum() - 1]
    # Each distinct value stands for the stretch half-way to its neighbours.
    gaps = np.pad(np.diff(distinct / 2), 1, mode="edge")
    widths, shares = np.bincount(bins, gaps[:-1] + gaps[1:]), np.bincount(bins, counts) / total
    return float(shares @ (np.log(widths) - np.log(shares))) + (len(shares) - 1) / (2 * total)


def dependences(columns: tuple[Column, ...], values: Floats, n_rows: float) -> list[Dependence]:
    """The pairs whose mutual information stands out from chance in `n_rows` rows, strongest first.

    Bins see any shape of dependence but understate a tight one, which the correlation of normal scores does not.
    """
    n_bins = int(np.clip(np.sqrt(len(values) / 10), 2, _MOST_BINS))
    ranks = [ranked(cells, np.arange(1, n_bins) / n_bins) for cells in values.T]
    categorical = [column.kind == "category" for column in columns]
    # Two columns of this many levels still have a row for each pair of them.
    most = max(_MOST_BINS, math.isqrt(len(values)))
    bins = [commonest(values[:, at], most) if categorical[at] else own.bins for at, own in enumerate(ranks)]
    first, second = np.triu_indices(len(columns), 1)
    linear = np.abs(correlations(np.column_stack([own.scores for own in ranks]))[first, second])
    # The chance of any false pair is about 1%.
    clear = float(Normal().isf(0.005 / max(1, len(first))))

    found = []
    for pair in np.argsort(-linear, kind="stable")[:_MOST_PAIRS]:
        a, b = int(first[pair]), int(second[pair])
        both = (bins[a] != MISSING) & (bins[b] != MISSING)
        if both.sum() < 5:
            continue
        count = both.mean() * min(n_rows, len(values))
        information, freedom = _binned_information(bins[a][both], bins[b][both])
        information -= freedom / (2 * both.sum())
        surprise = _chi_squared_deviate(2 * count * information + freedom, freedom)
        correlation = math.nan
        if not (categorical[a] or categorical[b]):
            correlation = correlations(np.column_stack([ranks[a].scores[both], ranks[b].scores[both]]))[0, 1]
            normal = -math.log1p(-min(correlation**2, _CLOSEST_TO_ONE)) / 2
            information, surprise = max(information, normal), max(surprise, math.sqrt(2 * max(0, count - 3) * normal))
        if surprise > clear:
            found.append(Dependence(a, b, information, float(np.clip(correlation, -1, 1))))
    return sorted(found, key=lambda each: -each.information)


def _binned_information(first: Integers, second: Integers) -> tuple[float, int]:
    """The mutual information of the counts, and its degrees of freedom."""
    width = second.max() + 1
    joint = np.bincount(first * width + second, minlength=(first.max() + 1) * width).reshape(-1, width) / len(first)
    rows, columns = joint.sum(axis=1), joint.sum(axis=0)
    shares, independent = joint[joint > 0], np.outer(rows, columns)[joint > 0]
    freedom = (np.count_nonzero(rows) - 1) * (np.count_nonzero(columns) - 1)
    return float(shares @ np.log(shares / independent)), int(freedom)


def _chi_squared_deviate(value: float, freedom: int) -> float:
    """Wilson and Hilferty's cube root."""
    return (math.cbrt(value / freedom) - 1 + 2 / (9 * freedom)) * math.sqrt(4.5 * freedom) if freedom else 0.0
