"""Whether the bends that straighten skewed columns also help the joint model."""

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Booleans, Floats
from ellipsa.table_model.filling.rules import ExactRelations
from ellipsa.table_model.mixture import ensembles
from ellipsa.table_model.mixture.columns import ColumnForms
from ellipsa.table_model.mixture.encoding import Scales
from ellipsa.table_model.mixture.ensembles import gross_rows

_TRIAL_ROWS = 1000
_TRIAL_COMPONENTS = 6
_TRIAL_STEPS = 6
_MOST_TRIED_ALONE = 8
_WIDEST_TRIED_ALONE = 60
# In nats: more than two runs of EM differ by for no reason.
_CLEAR_GAIN = 10.0


def likeliest_forms(
    bent: ColumnForms, straight: ColumnForms, rules: ExactRelations, values: Floats, weights: Floats
) -> ColumnForms:
    """Clusters can make a column look skewed, and a bend would warp them, or curve a straight relation.

    So a small mixture is fitted with the bends and without, and then, if they are few, with each choice reversed.
    """
    if bent is straight:
        return straight
    columns = straight.encoding.number_columns
    candidates = bent.encoding.scales.widths > 0
    # Components that are busy with a spike have none to spare for skew, so such a column is always bent.
    # So is a total, which the trial must not see: the rule keeps its sum straight.
    settled = candidates & (~np.isnan(bent.spikes) | np.isin(columns, rules.sums.totals))
    candidates &= ~settled
    if not candidates.any():
        return _mixed(bent, straight, settled)
    some = ensembles.thinned(len(values), _TRIAL_ROWS)
    values, weights = values[some].copy(), weights[some]
    values[:, rules.sums.totals] = np.nan
    weights = weights * ~gross_rows(bent.encoding.encode(values).numbers, weights, weights.sum() / 3)

    def loglik(chosen: Booleans) -> float:
        return _loglik(_mixed(bent, straight, chosen), values, weights)

    best, chosen = max(((loglik(each), each) for each in (settled | candidates, settled)), key=lambda pair: pair[0])
    if 1 < candidates.sum() <= _MOST_TRIED_ALONE and len(columns) <= _WIDEST_TRIED_ALONE:
        alone = np.eye(len(columns), dtype=bool)
        chosen = chosen ^ np.array(
            [tried and loglik(chosen ^ alone[j]) > best + _CLEAR_GAIN for j, tried in enumerate(candidates)]
        )
    return _mixed(bent, straight, chosen)


def _mixed(bent: ColumnForms, straight: ColumnForms, chosen: Booleans) -> ColumnForms:
    fields = (forms.encoding.scales.__getstate__().values() for forms in (bent, straight))
    scales = Scales(*(np.where(chosen, *pair) for pair in zip(*fields, strict=True)))
    resolutions = np.where(chosen, bent.resolutions, straight.resolutions)
    return straight._replace(encoding=straight.encoding._replace(scales=scales), resolutions=resolutions)


def _loglik(forms: ColumnForms, values: Floats, weights: Floats) -> float:
    encoding = forms.encoding
    rows = encoding.encode(values)
    prior = ensembles.make_prior(rows, weights, forms.resolutions, encoding.level_starts).for_numbers()
    rows = rows.only_numbers()
    size = np.clip(len(values) // (20 + 4 * len(prior.floor)), 1, _TRIAL_COMPONENTS)
    # Both trials get the same random numbers.
    stack = ensembles.start(rows, weights, np.array([size]), prior, np.random.default_rng(0))
    stack = ensembles.refined(stack, rows, weights, prior, _TRIAL_STEPS)
    log_densities = kernels.on(values).log_mixtures(rows.numbers, stack.components)[:, 0]
    return float(weights @ (log_densities - encoding.scales.log_jacobian(encoding.numbers_in(values))))
