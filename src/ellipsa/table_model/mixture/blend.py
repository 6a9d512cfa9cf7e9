"""The mixtures that fill and sample: several sizes to each fold of the rows, blended as held-out rows like best."""

import numpy as np

from ellipsa import kernels
from ellipsa.distributions.stack import joined
from ellipsa.progress import Reporter
from ellipsa.table_model.filling.rule_search import find_rules
from ellipsa.table_model.mixture import ensembles
from ellipsa.table_model.mixture.bending import likeliest_shapes
from ellipsa.table_model.mixture.columns import read_shapes
from ellipsa.table_model.mixture.density import Density
from ellipsa.table_model.mixture.encoding import same_value
from ellipsa.table_model.model import TableModel
from ellipsa.tables.distinct import distinct_rows
from ellipsa.tables.rows import Block
from ellipsa.values import FitInfo


def with_filling_density(
    model: TableModel, sample: Block, n_rows: int, rng: np.random.Generator, report: Reporter
) -> TableModel:
    filled = ~np.isnan(sample.values).all(axis=1)
    firsts, counts = distinct_rows(sample.values[filled], None if sample.weights is None else sample.weights[filled])
    values, weights = sample.values[filled][firsts], counts / min(1, counts.min())
    bent, straight = read_shapes(model.schema, values, weights)
    rules = find_rules(straight.encoding, values)
    weights = weights * ~rules.broken(values).any(axis=1)
    shapes = likeliest_shapes(bent, straight, rules, values, weights)
    rows, width, n_folds = shapes.encoding.encode(values), len(shapes.resolutions), 2 if n_rows > 10_000 else 4
    weights = weights * ~ensembles.gross_rows(rows.numbers, weights, 0.01 * weights.sum() + 1)
    prior = ensembles.make_prior(rows, weights, shapes.resolutions, shapes.encoding.level_starts)
    sizes = 2 ** np.arange(int(np.log2(max(1, min(64 * min(1, 40 / width) ** 1.5, len(values) / 6)))) + 1)
    folds, stacks, log_densities = np.arange(len(values)) % n_folds, [], np.empty((len(values), len(sizes)))
    for fold in range(n_folds):
        own = (weights > 0) & ((folds != fold) | (len(values) < 20))
        stack = ensembles.start(rows.take(own), weights[own], sizes, prior, rng)
        stack = ensembles.refined(stack, rows.take(own), weights[own], prior, 12)
        stacks.append(ensembles.pruned(stack, 5 / weights[own].sum()))
        numbers, levels = rows.take(folds == fold)
        log_densities[folds == fold] = kernels.on(numbers).log_mixtures(numbers, stacks[-1].components, levels)
        report("Fitting the model", fold + 1, n_folds)
    densities, blend = np.exp(log_densities - log_densities.max(axis=1, keepdims=True)), np.ones(len(sizes))
    for _ in range(20):
        blend *= (weights / (densities @ blend)) @ densities / weights.sum()
    stack = joined(stacks)
    shares = stack.weights * np.tile(blend * (blend > 0.1 / len(blend)), n_folds)[stack.owners]
    mixture = stack._replace(bounds=np.array([0, len(shares)]), weights=shares).keeping(shares > 0)
    doubt = float((weights.sum() + width) / max(weights.sum() - width, (weights.sum() + width) / 1.5))
    density = Density(shapes.encoding, mixture, prior.floor, shapes.spikes, np.zeros(0), doubt)
    cells = values[:4096, shapes.encoding.number_columns]
    masses = density.responsibilities(rows.take(slice(4096))) * weights[:4096, None]
    spike_shares = same_value(cells, shapes.spikes).T @ masses / (~np.isnan(cells).T @ masses + 0.01)
    notes = () if model.fit_info is None else model.fit_info.notes
    info = FitInfo(float(counts @ density.logpdf(values)), float(counts.sum()), notes=notes)
    density = density._replace(spike_shares=spike_shares)
    return model._replace(density=density, rounding=shapes.rounding, rules=rules, fit_info=info)
