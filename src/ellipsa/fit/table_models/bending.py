"""Whether the bends that straighten skewed columns also help the joint model."""

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats
from ellipsa.fit.table_models import ensembles
from ellipsa.fit.table_models.columns import Shapes
from ellipsa.fit.table_models.groups import gross_rows

_TRIAL_ROWS = 1000
_TRIAL_COMPONENTS = 6
_TRIAL_STEPS = 6


def likelier_shapes(bent: Shapes, straight: Shapes, values: Floats, weights: Floats) -> Shapes:
    """Clusters can make a column look skewed, and a bend would warp them, or curve a straight relation.

    So a small mixture is fitted each way, and the likelier is kept.
    """
    some = ensembles.thinned(len(values), _TRIAL_ROWS)
    values, weights = values[some], weights[some]
    weights = weights * ~gross_rows(bent.encoding.encode(values).numbers, weights, weights.sum() / 3)
    return max((bent, straight), key=lambda shapes: _loglik(shapes, values, weights))


def _loglik(shapes: Shapes, values: Floats, weights: Floats) -> float:
    encoding = shapes.encoding
    rows = encoding.encode(values)
    prior = ensembles.make_prior(rows, weights, shapes.resolutions, encoding.level_starts).for_numbers()
    rows = rows.only_numbers()
    size = np.clip(len(values) // (20 + 4 * len(prior.floor)), 1, _TRIAL_COMPONENTS)
    # Both trials get the same random numbers.
    stack = ensembles.start(rows, weights, np.array([size]), prior, np.random.default_rng(0))
    stack = ensembles.refined(stack, rows, weights, prior, _TRIAL_STEPS)
    log_densities = kernels.on(values).log_mixtures(rows.numbers, stack.components)[:, 0]
    return float(weights @ (log_densities - encoding.scales.log_jacobian(encoding.numbers_in(values))))
