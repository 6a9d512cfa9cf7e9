"""A floor under the findings, on generated tables whose truth is known."""

import numpy as np
import pandas as pd
import pytest

import ellipsa as el


def judged(dirty, wrong, **options):
    found = el.findings(dirty, **options).dropna(subset="column")
    return found.assign(hit=wrong[found.row, dirty.columns.get_indexer(found.column)])


@pytest.mark.parametrize("share, recall", [(0.003, 0.8), (0.03, 0.8), (0.15, 0.6)])
@pytest.mark.parametrize("against", [False, True])
def test_likely_errors_are_wrong_and_most_errors_are_found(makers, rng, share, recall, against):
    table = makers[0](rng, 6000)
    dirty, wrong = makers[1](table[:3000], rng, share)
    likely = judged(dirty, wrong, against=table[3000:] if against else None).query("probability >= 0.5")
    assert likely.hit.mean() >= 0.9
    assert likely.hit.sum() >= recall * wrong.sum()


def test_stated_probabilities_hold(makers):
    found = []
    for seed, share in enumerate([0.003, 0.003, 0.01, 0.01, 0.03, 0.1]):
        rng = np.random.default_rng(seed)
        found.append(judged(*makers[1](makers[0](rng), rng, share)))
    found = pd.concat(found)
    for low, high in [(0.5, 0.9), (0.9, 1)]:
        band = found[found.probability.between(low, high)]
        assert len(band) > 50
        # The odds allow for true exceptions, which real tables have and these do not. So they may be a little low.
        assert -0.05 < band.hit.mean() - band.probability.mean() < 0.15


def test_sure_suggestions_are_right(makers, rng):
    table = makers[0](rng)
    dirty, wrong = makers[1](table, rng, 0.02)
    sure = el.findings(dirty).query("suggestion_probability >= 0.9")
    truths = table.to_numpy()[sure.row, table.columns.get_indexer(sure.column)]
    right = [
        (text if isinstance(truth, str) else float(text)) == truth
        for text, truth in zip(sure.suggestion, truths, strict=True)
    ]
    assert np.mean(right) >= 0.95
    assert len(sure) >= 0.55 * wrong.sum()


CLEAN = {
    "normal": lambda rng: rng.normal(size=(3000, 6)) @ rng.normal(size=(6, 6)),
    "heavy tails": lambda rng: rng.standard_t(3, (3000, 6)),
    "skewed": lambda rng: rng.lognormal(3, 1.5, (3000, 6)).round(2),
    "counts": lambda rng: rng.poisson(2, (3000, 6)),
    "clusters": lambda rng: (
        6 * rng.normal(size=(5, 6))[rng.integers(5, size=3000)] + rng.normal(size=(3000, 6))
    ).round(1),
    "a far group": lambda rng: rng.normal(size=(800, 3)) + 1e5 * (np.arange(800) < 100)[:, None],
    "yes or no": lambda rng: np.where(rng.normal(size=(2000, 1)) + rng.normal(size=(2000, 10)) > 0.8, "yes", "no"),
    "short and wide": lambda rng: rng.normal(size=(60, 80)) @ rng.normal(size=(80, 80)),
}


@pytest.mark.parametrize("shape", CLEAN)
def test_a_clean_table_has_hardly_a_likely_error(rng, shape):
    table = pd.DataFrame(CLEAN[shape](rng)).add_prefix("x")
    assert (el.findings(table).probability >= 0.5).sum() <= 2


def test_clean_orders_have_hardly_a_likely_error(sales):
    assert (el.findings(sales).probability >= 0.5).sum() <= 2
    assert (el.findings(sales[:1000], against=sales[1000:]).probability >= 0.5).sum() <= 2
