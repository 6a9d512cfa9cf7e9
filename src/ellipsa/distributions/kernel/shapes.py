"""The shapes of a smoothing kernel along one axis."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ellipsa.arrays import Floats
from ellipsa.kernels.cpu import normal
from ellipsa.kernels.cpu.lanes import elementwise


class KernelShape(NamedTuple):
    """A symmetric density: the profile of `Primitives.kernel_sums` over its area."""

    unit: float
    """The length, in standard deviations, by which distances are divided. The rest is in these units."""
    area: float
    reach: float
    """Beyond this the profile is zero, or less than rounding."""
    cdf: Callable[[Floats], Floats]
    draw: Callable[[np.random.Generator, tuple[int, ...]], Floats]


def _epanechnikov_cdf(u: Floats) -> Floats:
    within = np.clip(u, -1, 1)
    return (1 + within) ** 2 * (2 - within) / 4


SHAPES = {
    "gaussian": KernelShape(
        unit=1,
        area=math.sqrt(2 * math.pi),
        reach=8.6,
        cdf=lambda u: elementwise(normal.cdf, u, 0.0, 1.0),
        draw=lambda rng, size: rng.standard_normal(size),
    ),
    "box": KernelShape(
        unit=math.sqrt(3),
        area=2,
        reach=1,
        cdf=lambda u: np.clip((1 + u) / 2, 0, 1),
        draw=lambda rng, size: rng.uniform(-1, 1, size),
    ),
    "epanechnikov": KernelShape(
        unit=math.sqrt(5),
        area=4 / 3,
        reach=1,
        cdf=_epanechnikov_cdf,
        draw=lambda rng, size: 2 * rng.beta(2, 2, size) - 1,
    ),
}
