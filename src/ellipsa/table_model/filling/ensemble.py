"""The mixtures that fill and sample: several sizes to each fold of the rows, blended as held-out rows like best."""

from typing import NamedTuple

import numpy as np

from ellipsa import kernels
from ellipsa.arrays import Floats, Integers
from ellipsa.distributions.stack import MixtureStack, joined, single
from ellipsa.kernels.threads import ordered_map
from ellipsa.progress import Reporter
from ellipsa.table_model.mixture import ensembles
from ellipsa.table_model.mixture.columns import ColumnForms
from ellipsa.table_model.mixture.density import Density
from ellipsa.table_model.mixture.encoding import Encoded, same_value
from ellipsa.table_model.mixture.folds import THREADED_WORK, row_folds

# A long table needs no more than two folds and every other size, and EM settles sooner on it.
_LONG = 10_000
_ROWS_PER_COMPONENT = 4
_MOST_COMPONENTS = 64
# Past this many columns each component costs so much that there are fewer.
_AFFORDABLE_WIDTH = 40
# The weights of the prior to try, in rows per column, and how many cells a sample may have for all to be affordable.
_FIRMNESS = np.array([0.2, 1.0, 4.0])
_CELLS_FOR_ALL_PRIORS = 20_000
# A component with fewer rows would claim those rows, and have nothing to say of the cells that they lack.
_FEWEST_IN_COMPONENT = 5
# With half of a column missing, EM has then gone all but a thousandth of the way.
_GAUSSIAN_STEPS = 15
# With more rows to a column than this, shrunk correlations gain little, and would bias the slopes of imputed tables.
_SHRUNK_ROWS = 10
# Enough rows to tell each component's share of a spike.
_SPIKE_ROWS = 4096


class FoldEnsemble(NamedTuple):
    density: Density
    folds: Integers
    """(n,): the fold that holds each row out."""
    held_out: list[Density]
    """For each fold, the members that did not see its rows."""


def fit_ensemble(
    forms: ColumnForms,
    values: Floats,
    weights: Floats,
    units: Integers,
    n_rows: int,
    most_components: float,
    rng: np.random.Generator,
    report: Reporter,
) -> FoldEnsemble:
    """Fit distinct rows, from a table of `n_rows`.

    Rows that share one of the `units`, such as a person's visits, are held out together, so that the blend cannot gain
    from members that have learnt them by heart. A row of unit -1 recurs by nature, and every fold gets a share of it.
    """
    encoding, long = forms.encoding, n_rows > _LONG
    rows = encoding.encode(values)
    n_folds = 2 if long else 4 if len(values) > 3000 else max(2, min(len(values), 5))
    _, firsts, owners = np.unique(units, return_index=True, return_inverse=True)
    folds = row_folds(encoding, rows, n_folds)[np.where(units < 0, np.arange(len(units)), firsts[owners])]
    shares = np.where(units < 0, 1 - 1 / n_folds, folds != np.arange(n_folds)[:, None])
    prior = ensembles.make_prior(rows, weights, forms.resolutions, encoding.level_starts)
    sizes, firmness = _members(len(values), weights.sum() * (1 - 1 / n_folds), len(prior.floor), most_components, long)
    shrinkage = prior.shrinkage * min(1, _SHRUNK_ROWS * len(prior.floor) / weights.sum())
    prior, seeds = prior._replace(rows_per_column=firmness, shrinkage=shrinkage), rng.spawn(n_folds)
    completed = _completed(rows, weights, prior)

    def fit_fold(fold: int) -> MixtureStack:
        trained = weights * shares[fold] if weights @ shares[fold] else weights
        own = np.flatnonzero(trained)
        stack = ensembles.start(completed.take(own), trained[own], sizes, prior, seeds[fold])
        for source, n_steps in ((completed, 2), (rows, 3), (rows, 5 if long else 11)):
            stack = ensembles.refined(stack, source.take(own), trained[own], prior, n_steps)
            stack = ensembles.pruned(stack, 1.5 / trained.sum())
        return stack

    stacks, log_densities = [], np.empty((len(values), len(sizes)))
    threaded = values.size * sizes.sum() > THREADED_WORK
    for fold, stack in enumerate((ordered_map if threaded else map)(fit_fold, range(n_folds))):
        numbers, levels = rows.take(folds == fold)
        log_densities[folds == fold] = kernels.on(numbers).log_mixtures(numbers, stack.components, levels)
        stacks.append(ensembles.pruned(stack, _FEWEST_IN_COMPONENT / (weights.sum() * (1 - 1 / n_folds))))
        report("Fitting the model", fold + 1, n_folds)
    blend, counts = _best_blend(log_densities, weights), weights @ ~np.isnan(values)

    def blended(stack: MixtureStack) -> Density:
        shares = stack.weights * np.resize(blend, len(stack))[stack.owners]
        mixture = stack._replace(bounds=np.array([0, len(shares)]), weights=shares).keeping(shares > 0)
        no_spikes = np.zeros((len(forms.spikes), len(mixture.weights)))
        return Density(encoding, mixture, prior.floor, forms.spikes, no_spikes, 1.0, stack.owners[shares > 0], counts)

    return FoldEnsemble(blended(joined(stacks)), folds, [blended(stack) for stack in stacks])


def _members(n_distinct: int, n_trained: float, width: int, most: float, long: bool) -> tuple[Integers, Floats]:
    """Each member's number of components, rising, and the firmness of its prior."""
    affordable = _MOST_COMPONENTS * min(1, (_AFFORDABLE_WIDTH / width) ** 1.5)
    powers = np.arange(int(np.log2(max(1, min(affordable, most, n_distinct / 2, n_trained / _ROWS_PER_COMPONENT)))) + 1)
    sizes = 2 ** (np.union1d(0, powers[::-2]) if long else powers)
    tried = _FIRMNESS[: 1 if n_distinct * width > _CELLS_FOR_ALL_PRIORS else None]
    return np.append(1, sizes[1:].repeat(len(tried))), np.append(tried[0], np.tile(tried, len(sizes) - 1))


def _completed(rows: Encoded, weights: Floats, prior: ensembles.Prior) -> Encoded:
    """With the gaps as one Gaussian expects them. From the columns' means, a mixture's EM would stop short."""
    gaps = np.isnan(rows.numbers)
    if not gaps.any():
        return rows
    start, prior = single(np.eye(len(prior.floor))), prior.for_numbers()._replace(rows_per_column=0.0)
    stack = ensembles.refined(start, rows.only_numbers(), weights, prior, _GAUSSIAN_STEPS)
    numbers = rows.numbers.copy()
    numbers[gaps] = kernels.on(weights).missing_cells(rows.numbers, stack.components)[0][:, 0]
    return rows._replace(numbers=numbers)


def _best_blend(log_densities: Floats, weights: Floats) -> Floats:
    """The blend of the members that gives held-out rows the highest likelihood, without its slightest parts."""
    densities = np.exp(log_densities - log_densities.max(axis=1, keepdims=True))
    blend = np.full(densities.shape[1], 1 / densities.shape[1])
    for _ in range(20):
        blend *= (weights / (densities @ blend)) @ densities / weights.sum()
    blend[blend < 0.1 / len(blend)] = 0
    return blend / blend.sum()


def with_spike_shares(density: Density, values: Floats, weights: Floats) -> Density:
    if np.isnan(density.spikes).all():
        return density._replace(spike_shares=np.zeros((len(density.spikes), len(density.mixture.weights))))
    some = ensembles.thinned(len(values), _SPIKE_ROWS)
    cells = density.encoding.numbers_in(values[some])
    masses = density.responsibilities(density.encoding.encode(values[some])) * weights[some, None]
    # The hundredth of a row keeps a component without rows off the spike.
    return density._replace(
        spike_shares=same_value(cells, density.spikes).T @ masses / (~np.isnan(cells).T @ masses + 0.01)
    )
