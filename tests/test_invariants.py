"""What every fit and verb owes its users, whatever it computes. A new one is a line in CASES."""

import pickle
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import ellipsa as el


class Case(NamedTuple):
    """`fit(table, weights=)` gives a model, and `conclude(model, table)` numbers that have no units."""

    fit: Callable
    conclude: Callable
    exempt: tuple[str, ...] = ()
    """What it depends on by definition ("units"), or does not take ("weights", "gaps", "files")."""


def numbers(table):
    """The columns whose units and order the tests change. The others are targets."""
    return table.drop(columns=["y", "kind", "hit"])


def of_numbers(fit, *arguments, **options):
    return lambda table, **weights: fit(numbers(table), *arguments, **options, **weights)


def of_column(fit, column, *arguments, **options):
    return lambda table, **weights: fit(table[column], *arguments, **options, **weights)


def of_positive(fit):
    return lambda table, **weights: fit(table["hit"] + 0.5, **weights)


def of_target(fit, target, **options):
    return lambda table, **weights: fit(numbers(table), table[target], **options, **weights)


def truncated(table, **weights):
    return el.fit.truncated_normal(table["a"], lower=table["a"].min(), **weights)


def likeliest_normal(table, **weights):
    start = {"mu": table["a"].min(), "sigma": table["a"].max() - table["a"].min()}
    return el.fit.maximum_likelihood(el.Normal, table["a"], start, {"sigma": (0, None)}, **weights)


def relative(logs):
    """Log-densities less the first, in which the units cancel."""
    return np.asarray(logs) - np.asarray(logs)[0]


def densities(model, table):
    return relative(model.logpdf(numbers(table)))


def target_densities(model, table):
    return model.logpdf(numbers(table), table["y"])


def shares_below(model, table):
    return model.cdf(table["a"].dropna())


def inner_products(model, table):
    white = np.asarray(model.transform(numbers(table)))
    return white @ white.T


def class_probabilities(model, table):
    return model.predict_proba(numbers(table))


def mean(model, table):
    return model.mean()


def predictions(frame, table):
    return frame.select_dtypes("number")


def pairs(frame, table):
    return frame[["partial_correlation", "p_value"]].sort_values("partial_correlation")


def filled_scores(imputation, table):
    known = numbers(table).dropna(axis=1, how="all").sort_index(axis=1)
    return (imputation.table[known.columns] - known.min()) / (known.max() - known.min()).replace(0, 1)


def halves(table):
    return el.drift(table.iloc[::2], table.iloc[1::2], permutations=199)


def predicted(table, **weights):
    return el.predict(table, "y", table.drop(columns="y").iloc[:8], **weights)


VERB = ("weights", "files")
CASES = {
    "normal": Case(of_column(el.fit.normal, "a"), shares_below),
    "normal unbiased": Case(of_column(el.fit.normal, "a", unbiased=True), shares_below),
    "truncated_normal": Case(truncated, shares_below),
    "maximum_likelihood": Case(likeliest_normal, lambda fit, table: shares_below(fit.distribution, table)),
    "gamma": Case(of_positive(el.fit.gamma), mean),
    "log_normal": Case(of_positive(el.fit.log_normal), mean),
    "poisson": Case(of_column(el.fit.poisson, "hit"), mean),
    "bernoulli": Case(of_column(el.fit.bernoulli, "hit"), mean),
    "binomial": Case(of_column(el.fit.binomial, "hit", 3), mean),
    "categorical": Case(of_column(el.fit.categorical, "kind"), lambda model, _: model.entropy()),
    "joint": Case(of_column(el.fit.joint, ["kind", "hit"]), lambda model, _: model.mutual_information("kind", "hit")),
    "posterior": Case(of_column(partial(el.fit.posterior, el.Beta(1, 1)), "hit"), mean),
    "moments": Case(of_numbers(el.fit.moments), lambda sums, table: densities(el.fit.gaussian(sums), table), ("gaps",)),
    **{
        f"gaussian {method}": Case(of_numbers(el.fit.gaussian, method), densities)
        for method in ("mle", "unbiased", "shrunk", "mcd", "glasso")
    },
    **{
        f"whitening {method}": Case(of_numbers(el.fit.whitening, method), inner_products)
        for method in ("zca", "pca", "cholesky", "zca-cor", "pca-cor")
    },
    **{
        f"mixture {shape}": Case(of_numbers(el.fit.mixture, 2, shape), densities)
        for shape in ("full", "tied", "diagonal")
    },
    "mixture spherical": Case(of_numbers(el.fit.mixture, 2, "spherical"), densities, ("units",)),
    "mixture": Case(of_numbers(el.fit.mixture), densities),
    **{f"kde {rule}": Case(of_numbers(el.fit.kde, rule), densities) for rule in ("auto", "scott", "cv")},
    **{
        f"classifier {density}": Case(of_target(el.fit.classifier, "kind", density=density), class_probabilities)
        for density in ("auto", "full", "tied", "diagonal", "mixture", "parzen")
    },
    "linear": Case(of_target(el.fit.linear, "y", degree=2), target_densities),
    "bayesian": Case(of_target(el.fit.bayesian, "y", degree="evidence"), target_densities),
    "gaussian_process": Case(of_target(el.fit.gaussian_process, "y"), target_densities),
    "heteroscedastic": Case(of_target(el.fit.heteroscedastic, "y"), target_densities),
    "heteroscedastic spline": Case(of_target(el.fit.heteroscedastic, "y", mean="spline"), target_densities),
    "table": Case(el.fit.table, lambda model, table: relative(model.logpdf(table))),
    "screen": Case(el.screen, lambda frame, _: frame["p_value"], VERB),
    "impute": Case(partial(el.impute, fill_all=True), filled_scores, VERB),
    "predict": Case(predicted, predictions, ("files",)),
    "graph": Case(of_numbers(el.graph), pairs, ("files",)),
    "drift": Case(halves, lambda drift, _: [drift.kl, drift.p_value], VERB),
    "describe": Case(el.describe, lambda described, _: np.sort(described.dependences["strength"]), VERB),
}
N_ROWS = 120


def cases(unless=None):
    """Each case with complete rows and with gaps, but for those that are exempt."""
    chosen = [
        pytest.param(name, gaps, id=f"{name}{', gaps' * gaps}")
        for name, case in CASES.items()
        for gaps in (False, True)
        if unless not in case.exempt and not (gaps and "gaps" in case.exempt)
    ]
    return pytest.mark.parametrize(("name", "gaps"), chosen)


def table_of(gaps):
    """Two clusters of correlated rows. Gaps come after the eighth row."""
    rng = np.random.default_rng(5)
    second = rng.random(N_ROWS) < 0.4
    X = rng.normal(size=(N_ROWS, 3)) @ [[1, 0.6, 0], [0, 0.8, -0.5], [0, 0, 1]] + np.outer(second, [3, -4, 2])
    y = X @ [1, -0.5, 0.2] + np.exp(0.1 * X[:, 0]) * rng.normal(size=N_ROWS)
    hit = rng.random(N_ROWS) < 0.3 + 0.3 * second
    X[8:][rng.random((N_ROWS - 8, 3)) < 0.1 * gaps] = np.nan
    return pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y, kind=np.where(second, "p", "q"), hit=hit.astype(int))


def conclusions(name, model, table):
    return np.asarray(CASES[name].conclude(model, table.iloc[:8]), dtype=float)


def outcome(name, table, **weights):
    return conclusions(name, CASES[name].fit(table, **weights), table)


@cache
def usual(name, gaps):
    return outcome(name, table_of(gaps))


def test_every_fit_has_a_case():
    assert set(el.fit.__all__) <= {name.split()[0] for name in CASES}


@cases(unless="units")
@pytest.mark.parametrize("units", [[1e-8, 1e8, 3], [1e150, 1e-150, 1]], ids=["1e8", "1e150"])
def test_units_change_no_conclusion(name, gaps, units):
    table = table_of(gaps)
    table[["a", "b", "c"]] *= units
    np.testing.assert_allclose(outcome(name, table), usual(name, gaps), rtol=1e-4, atol=1e-4)


@cases()
def test_shifts_change_no_conclusion(name, gaps):
    table = table_of(gaps)
    table[["a", "b", "c"]] += [2e9, -2e9, 1e6]
    np.testing.assert_allclose(outcome(name, table), usual(name, gaps), rtol=1e-4, atol=1e-4)


@cases()
def test_the_order_of_columns_changes_no_conclusion(name, gaps):
    table = table_of(gaps)[["hit", "c", "a", "kind", "y", "b"]]
    np.testing.assert_allclose(outcome(name, table), usual(name, gaps), rtol=1e-4, atol=1e-4)


@cases(unless="weights")
def test_a_weight_of_two_is_the_row_twice(name, gaps):
    table, twice = table_of(gaps), (np.arange(N_ROWS) % 3 == 0) & (np.arange(N_ROWS) >= 8)
    repeated = table.loc[table.index.repeat(1 + twice)].reset_index(drop=True)
    np.testing.assert_allclose(outcome(name, table, weights=1 + twice), outcome(name, repeated), rtol=1e-4, atol=1e-4)


@cases(unless="weights")
def test_rows_of_no_weight_are_absent(name, gaps):
    table = table_of(gaps)
    wild = table.iloc[:9].assign(b=-1e7 * np.arange(9), c=1e5, y=1e6)
    weights = np.repeat([1, 0], [N_ROWS, len(wild)])
    found = outcome(name, pd.concat([table, wild], ignore_index=True), weights=weights)
    np.testing.assert_allclose(found, usual(name, gaps), rtol=1e-4, atol=1e-4)


@cases(unless="files")
def test_a_saved_or_pickled_model_concludes_the_same(name, gaps, tmp_path):
    table = table_of(gaps)
    model = CASES[name].fit(table)
    el.save(model, tmp_path / "model.ellipsa")
    for copy in (model, el.load(tmp_path / "model.ellipsa"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(conclusions(name, copy, table), usual(name, gaps), rtol=1e-12, atol=1e-12)
        assert (repr(copy), repr(copy.fit_info)) == (repr(model), repr(model.fit_info))
    pd.testing.assert_frame_equal(table, table_of(gaps))


DEGENERATE = {
    "no rows": lambda table: table.iloc[:0],
    "one row": lambda table: table.iloc[:1],
    "two rows": lambda table: table.iloc[[0, 3]],
    "equal rows": lambda table: table.iloc[[0] * 40].reset_index(drop=True),
    "one column": lambda table: table.drop(columns=["b", "c"]),
    "a missing column": lambda table: table.assign(a=np.nan),
    "a column of one cell": lambda table: table.assign(a=table["a"].iloc[:1]),
    "a constant column": lambda table: table.assign(b=0.1),
    "a duplicated column": lambda table: table.assign(b=table["a"]),
    "more columns than rows": lambda table: table.iloc[:8].assign(
        **{f"x{j}": np.sin(j * table["y"]) for j in range(9)}
    ),
    "near 1e300": lambda table: table.assign(a=table["a"] * 1e300),
    "near 1e-300": lambda table: table.assign(a=table["a"] * 1e-300),
    "one cell of 1e150": lambda table: table.assign(a=table["a"].mask(table.index == 20, 1e150)),
}
# Real tables are like this, so these get an answer.
ALWAYS_ANSWERED = ("a constant column", "a duplicated column")


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("fault", DEGENERATE)
def test_a_degenerate_table_gets_an_answer_or_a_clear_error(name, fault):
    table = DEGENERATE[fault](table_of(gaps=False))
    try:
        found = outcome(name, table)
    except el.EllipsaError as error:
        assert fault not in ALWAYS_ANSWERED, error
        assert str(error).endswith((".", "?"))
    else:
        assert not np.isnan(found).any()
