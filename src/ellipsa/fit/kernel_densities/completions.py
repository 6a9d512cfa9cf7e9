"""Rows with missing cells, spread over their possible values so that a kernel density can hold them."""

from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats, Integers
from ellipsa.kernels.cpu.mixtures import missing_cells
from ellipsa.kernels.interface import Components

_MOST_COPIES = 32


class Completions(NamedTuple):
    """The first n rows are one completion of each original row, in order. Further completions follow."""

    values: Floats
    weights: Floats
    """Each row's weight, shared among its completions."""
    origins: Integers


def completions(
    values: Floats, weights: Floats, gaussian: Components, budget: int, rng: np.random.Generator
) -> Completions:
    """Draw the missing cells given each row's observed ones under one Gaussian, in about `budget` copies in all."""
    count, width = values.shape
    incomplete = np.isnan(values).sum(axis=1) > 0
    copies = int(np.clip(budget // max(1, incomplete.sum()), 1, _MOST_COPIES))
    origins = np.concatenate([np.arange(count), np.tile(np.flatnonzero(incomplete), copies - 1)])
    completed, drawn = values[origins], incomplete[origins]
    if drawn.any():
        gappy = completed[drawn]
        gaps, noise = np.isnan(gappy), _noise(values, gaussian, rng.standard_normal((len(gappy), width)))
        # An unconditional draw, moved by the conditional mean of what it leaves unexplained, is a conditional draw.
        gappy[gaps] = noise[gaps] + missing_cells(gappy - noise, gaussian)[0][:, 0]
        completed[drawn] = gappy
    return Completions(completed, weights[origins] / np.where(drawn, copies, 1), origins)


def _noise(values: Floats, gaussian: Components, white: Floats) -> Floats:
    """Centred draws of the Gaussian. Columns get theirs by their cells, so that their order changes nothing."""
    whitener = gaussian.whiteners[0]
    factor = None if gaussian.diagonal else np.linalg.inv(whitener)
    sds = 1 / whitener if factor is None else np.hypot.reduce(factor, axis=1)
    fingerprints = np.cos(np.arange(len(values))) @ np.nan_to_num((values - gaussian.means[0]) / sds)
    white = white[:, fingerprints.argsort().argsort()]
    if factor is None:
        return white * sds
    axes, lengths, _ = np.linalg.svd(factor / sds[:, None])
    return white @ ((axes * lengths) @ axes.T * sds)
