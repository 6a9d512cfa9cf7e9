"""Choosing the few columns that explain another."""

import numpy as np

from ellipsa.arrays import Floats

# A column of which less than this share is left, given those chosen, is a copy of them.
_COPY = 1e-7


def forward_selection(products: Floats, target: int, most: int, least_share: float) -> tuple[list[int], float]:
    """Columns in turn, while the best takes this share of the target's remaining sum of squares; and the share left."""
    total = products.diagonal().copy()
    left, crossed = total.copy(), products[target].copy()
    picked: list[int] = []
    factors = np.zeros((most, len(total)))
    while len(picked) < most and left[target] > _COPY * total[target]:
        usable = left > _COPY * total
        usable[target] = False
        gains = crossed**2 / np.where(usable, left, np.inf)
        best = int(gains.argmax())
        if not gains[best] > least_share * left[target]:
            break
        factor = factors[len(picked)] = (
            products[best] - factors[: len(picked), best] @ factors[: len(picked)]
        ) / np.sqrt(left[best])
        left, crossed = left - factor**2, crossed - factor[target] * factor
        picked.append(best)
    return picked, float(left[target] / total[target]) if total[target] > 0 else 1.0
