import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import ellipsa as el
from benchmarks.drift import CULPRITS, table
from ellipsa.analyses.drifting import pairing
from ellipsa.analyses.drifting.contrasts import NOBODY, CountContrasts, MomentContrasts
from ellipsa.analyses.drifting.pooling import pool
from ellipsa.tables.schema import Column

CHANGES = dict(zip(CULPRITS, ["mean", "spread", "dependence", "shares", "missing"], strict=True))


def worst(result):
    return pa.table(result.columns).to_pylist()[0]


def named(result):
    return {line["column"] for line in pa.table(result.columns).to_pylist() if line["p_value"] < 0.01}


@pytest.mark.parametrize("change", CULPRITS)
def test_a_change_in_one_column_of_twenty_is_found_and_named(change, rng):
    results = [el.drift(table(rng), table(rng, change), permutations=499) for _ in range(10)]
    wanted = (CULPRITS[change], CHANGES[change])
    assert (
        sum(each.p_value < 0.01 and (worst(each)["column"], worst(each)["change"]) == wanted for each in results) >= 9
    )
    assert sum(named(each) <= {CULPRITS[change]} for each in results) >= 9


@pytest.mark.parametrize("sizes", [(60, 60), (400, 15)])
def test_p_values_are_uniform_when_nothing_changed(sizes, rng):
    def draw(n):
        x = rng.standard_t(2, size=(n, 3)) @ np.triu(np.ones((3, 3)))
        x[rng.random(n) < 0.03, 0] = np.nan
        return np.column_stack([x, rng.poisson(0.05, n)])

    p_values = [el.drift(*map(draw, sizes), permutations=199, rng=seed).p_value for seed in range(120)]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01
    assert np.mean(np.less_equal(p_values, 0.05)) < 0.11


def test_random_halves_of_a_real_table_have_no_divergence(data, rng):
    wdbc = pd.read_csv(data / "wdbc.csv")
    results = [el.drift(wdbc[half], wdbc[~half]) for half in rng.random((10, len(wdbc))) < 0.5]
    assert np.median([each.kl for each in results]) < 0.1
    assert min(each.p_value for each in results) > 0.001


def chain(width, strength=0.7):
    return strength ** np.abs(np.subtract.outer(np.arange(width), np.arange(width)))


@pytest.mark.parametrize(
    ("shift", "scale", "strength"), [(0, 1, 0.7), (1, 1, 0.7), (5, 1, 0.7), (0, 2, 0.7), (0, 0.5, 0.7), (0, 1, 0.2)]
)
def test_kl_is_that_of_the_gaussians(shift, scale, strength, rng):
    first, scales = np.arange(10) == 0, np.append(scale, np.ones(9))
    before = el.MultivariateNormal(np.zeros(10), chain(10))
    after = el.MultivariateNormal(shift * first, chain(10, strength) * np.outer(scales, scales))
    pairs = [(before.sample(400, rng), after.sample(400, rng)) for _ in range(12)]
    estimates = [el.drift(*pair, permutations=1).kl for pair in pairs]
    assert np.mean(estimates) == pytest.approx(el.kl(after, before), rel=0.1, abs=0.02)


def test_kl_of_a_category_is_not_counted_again_in_the_numbers_that_follow_it(rng):
    def draw(share):
        large = rng.random(5000) < share
        return {"large": large, "mass": 3 * large + rng.normal(size=5000), "span": 2 * large + rng.normal(size=5000)}

    assert el.drift(draw(0.3), draw(0.6)).kl == pytest.approx(el.kl([0.4, 0.6], [0.7, 0.3]), rel=0.25)


def test_contrasts_match_a_direct_computation(rng):
    values = rng.normal(size=(60, 3))
    values[rng.random(values.shape) < 0.2] = np.nan
    pooled = pool([Column(name) for name in "abc"], values, 25, rng)
    before, after = pd.DataFrame(pooled.coordinates.T[:25]), pd.DataFrame(pooled.coordinates.T[25:])
    moments, counts = MomentContrasts(pooled), CountContrasts(pooled)
    found = dict(zip(moments.contrasts, moments.deviates(pooled.splits.true)[:, 0], strict=True))
    assert found["mean", 1, NOBODY] == pytest.approx(after[1].mean() - before[1].mean())
    assert found["spread", 1, NOBODY] == pytest.approx(np.log(after[1].std(ddof=0) / before[1].std(ddof=0)), abs=0.005)
    assert found["dependence", 0, 2] == pytest.approx(
        np.arctanh(after[0].corr(after[2])) - np.arctanh(before[0].corr(before[2])), abs=0.005
    )
    gaps = [side[0].isna().value_counts().sort_index() for side in (before, after)]
    expected = stats.chi2_contingency(gaps, correction=False, lambda_="log-likelihood").statistic
    assert counts.squares(pooled.splits.true)[0, 0] == pytest.approx(expected)


def test_a_change_of_shape_alone(rng):
    before, after = rng.normal(size=(2, 600, 4))
    after[:, 2] = 0.95 * np.sign(after[:, 2]) + 0.3 * rng.normal(size=600)
    result = el.drift(before, after)
    assert result.p_value == 1 / 5000 and result.kl > 0.2
    assert (worst(result)["column"], worst(result)["change"]) == ("x2", "shape")


def test_a_large_shift_among_many_columns(rng):
    before, after = rng.normal(size=(2, 300, 300))
    after[:, 3] += 1.5
    result = el.drift(before, after, permutations=499)
    assert (worst(result)["column"], worst(result)["change"]) == ("x3", "mean")
    assert result.kl == pytest.approx(1.5**2 / 2, abs=0.4)


def test_in_long_tables_a_large_change_neither_hides_nor_implicates_other_columns(rng):
    before, after = rng.normal(size=(2, 40_000, 6))
    after[:, 2] *= 2
    after[:, 3] += 0.05
    after[:, 4] = 0.95 * np.sign(after[:, 4]) + 0.31 * rng.normal(size=40_000)
    for each in (before, after):
        each[:, 1] = each[:, 0] + 0.3 * each[:, 1]
    after[:, 0] = 2 + 1.5 * after[:, 0]
    columns = el.drift(before, after, permutations=499).columns.to_pylist()
    changes = {line["column"]: line["change"] for line in columns if line["p_value"] < 0.01}
    assert changes == {"x0": "mean", "x2": "spread", "x3": "mean", "x4": "shape"}


def test_one_lost_correlation_names_both_columns(rng):
    before, after = rng.normal(size=(2, 500, 8))
    before[:, 1] = 0.6 * before[:, 4] + 0.8 * before[:, 1]
    assert named(el.drift(before, after)) == {"x1", "x4"}


def test_a_broken_sum_is_found(rng):
    before, after = (np.column_stack([x, x.sum(axis=1)]) for x in rng.normal(size=(2, 300, 12)))
    after[:, -1] += 0.3
    assert el.drift(before, after).p_value < 0.01


def test_units_and_column_order_change_nothing(rng):
    before, after = rng.normal(size=(2, 300, 4)) @ np.triu(np.ones((4, 4)))
    after[:, 1] *= 1.5
    before[:, 0], after[:, 0] = np.exp(before[:, 0]), np.exp(after[:, 0])
    plain = el.drift(before, after)
    shifts, units = np.array([0, 0, 1e9, 0]), np.array([1e150, 1e-150, 1, -1e8])
    moved = el.drift(*(pd.DataFrame((x + shifts) * units).add_prefix("x").iloc[:, ::-1] for x in (before, after)))
    assert moved.p_value == plain.p_value and moved.kl == pytest.approx(plain.kl, rel=1e-4)
    assert named(moved) == named(plain) == {"x1"}


def test_columns_and_levels_that_came_or_went(rng):
    before = pd.DataFrame(
        {"a": rng.normal(size=300), "gone": 1.0, "zip": 5.5, "town": rng.choice(["Ulm", "Kiel"], 300)}
    )
    after = pd.DataFrame(
        {"Town ": rng.choice(["ULM", "Kiel", "서울"], 200), "zip": "none known", "a": rng.normal(size=200), "new": 1}
    )
    result = el.drift(before, after)
    assert (result.added, result.removed, result.retyped) == (("new",), ("gone",), ("zip",))
    assert result.new_levels == {"town": ("서울",)} and named(result) == {"town"}
    assert isinstance(result.columns, pd.DataFrame) and "New in town: 서울" in repr(result)
    quiet = el.drift(before, after, ignore=["new", "gone", "zip"])
    assert quiet.added + quiet.removed + quiet.retyped == ()
    with pytest.raises(el.EllipsaError, match="no column 'typo'"):
        el.drift(before, after, ignore="typo")


def test_the_same_values_under_another_type_are_no_drift(rng):
    flags, sizes = rng.random(200) < 0.4, rng.integers(1, 4, 200)
    before = pd.DataFrame({"flag": flags, "size": pd.Categorical(sizes)})
    result = el.drift(before, pl.DataFrame({"flag": flags.astype(int), "size": sizes.astype(float)}))
    assert result.p_value == 1 and result.kl == 0 and not result.retyped and not result.new_levels


def test_a_category_stays_one_in_a_short_table():
    towns = [f"town {index}" for index in range(30)]
    result = el.drift({"town": towns * 10, "x": np.arange(300.0) % 30}, {"town": towns, "x": np.arange(30.0)})
    assert not result.retyped and len(result.columns) == 2


def test_dates_and_an_emptied_column(rng):
    days = [datetime.date(2020, 1, 1) + datetime.timedelta(day) for day in range(200)]
    result = el.drift({"day": days[:100], "c": ["u", "v"] * 50}, {"day": days[100:], "c": [None] * 100})
    details = dict(zip(*result.columns.select(["column", "detail"]).to_pydict().values(), strict=True))
    assert details["c"] == "missing cells went from 0.0% to 100.0%" and "2020-0" in details["day"]


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x[:2],
        lambda x: x[:, 0],
        np.ones_like,
        lambda x: x * np.nan,
        lambda x: x * [1, np.nan, 1],
        lambda x: np.where(x > -0.5, np.nan, x),
        lambda x: np.column_stack([x, x, np.zeros(len(x))]),
        lambda x: x.reshape(12, -1),
        lambda x: x * 1e300,
        lambda x: np.where(x > 2.3, 1e150, x),
        lambda x: (x > 2).astype(np.float32),
    ],
)
def test_awkward_tables_give_an_answer(make, rng):
    result = el.drift(*map(make, rng.normal(size=(2, 120, 3))))
    assert 0 <= result.kl < 2 and 0.01 < result.p_value <= 1


@pytest.mark.parametrize("change", [lambda x: x + 1e150, lambda x: x * 1e150, lambda x: x * 1e-150, np.zeros_like])
def test_an_enormous_change_is_finite(change, rng):
    before, after = rng.normal(size=(2, 100, 3))
    after[:, 1] = change(after[:, 1])
    for result in (el.drift(before, after), el.drift(after, before)):
        assert 0.5 < result.kl < np.inf and named(result) == {"x1"}


def test_a_long_file_is_sampled_from_end_to_end(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(pairing, "_MOST_ROWS", 2000)
    before, after = rng.normal(size=(2, 10_000, 3))
    after[9000:, 2] += 3
    pd.DataFrame(after, columns=list("abc")).to_csv(tmp_path / "after.csv", index=False)
    result = el.drift(before, tmp_path / "after.csv")
    assert named(result) == {"c"} and result.n_after == 10_000 and "2,000 and 2,000 rows" in result.notes[0]


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (np.ones((5, 2)), np.ones((5, 3)), "2 and 3 columns"),
        (np.ones((5, 2)), np.ones((1, 2)), "two in each"),
        ({"a": [1, 2]}, {"b": [1, 2]}, "share no column"),
        (el.Normal(), np.ones((5, 1)), "a model from fit.table"),
        (np.ones((5, 1)), el.Normal(), "model first"),
    ],
)
def test_bad_input(before, after, message):
    with pytest.raises(el.EllipsaError, match=message):
        el.drift(before, after)


@pytest.mark.parametrize("n_rows", [300, 60_000])
def test_a_text_column_that_loses_cells(n_rows, rng):
    def people(missing):
        names = [None if rng.random() < missing else f"person {row}" for row in range(n_rows)]
        return pd.DataFrame({"name": names, "x": rng.normal(size=n_rows)})

    assert el.drift(people(0.1), people(0.1)).p_value > 0.01
    worst = el.drift(people(0), people(0.3)).columns.iloc[0]
    assert (worst["column"], worst["change"]) == ("name", "missing") and worst["p_value"] < 0.001


def test_the_size_of_a_shift_is_that_shift(rng):
    before, after = rng.normal(size=(2, 20_000, 2))
    result = el.drift(before, after + np.array([0.6, 0.06]), permutations=199)
    assert result.columns["size"].to_pylist() == pytest.approx([0.6, 0.06], abs=0.03)
    assert result.size == pytest.approx(0.6, abs=0.03) and "(medium)" in repr(result)


def test_a_short_day_is_read_as_the_long_table_is(rng):
    long = {
        "zone": [f"zone {index % 300}" for index in range(900)],
        "hours": ["<1", "1", "2", "5+"] * 225,
        "score": [str(index % 40) if index % 2 else "empty" for index in range(900)],
    }
    short = {"zone": long["zone"][:20], "hours": ["1", "2"] * 10, "score": ["empty"] * 20}
    for pair in ((long, short), (short, long)):
        result = el.drift(*pair, permutations=99)
        assert not result.retyped and len(result.columns) == 3


def test_columns_of_many_labels(rng):
    def orders(offset=0):
        return {"sku": [f"P{key + offset * (key >= 400)}" for key in rng.integers(500, size=4000)]}

    assert min(el.drift(orders(), orders(), permutations=199).p_value for _ in range(3)) > 0.01
    result = el.drift(orders(), orders(100), permutations=199)
    assert result.p_value < 0.01 and result.size > 0.8 and "have a new label" in worst(result)["detail"]


def test_stray_cells_are_noted(rng):
    cells = rng.normal(size=50)
    assert "1 in x0" in el.drift(cells, np.append(cells, np.inf), permutations=9).notes[0]


def test_a_saved_model_stands_in_for_its_table(tmp_path, rng):
    def draw(n=1500):
        fee = np.where(rng.random(n) < 0.9, 0, rng.lognormal(size=n).round(2))
        age = np.where(rng.random(n) < 0.2, np.nan, rng.integers(18, 70, n))
        people = {
            "name": [f"person {row}" for row in range(n)],
            "email": [f"{row % 50}@example.org" for row in range(n)],
        }
        return pd.DataFrame({"fee": fee, "tax": fee / 5, "age": age, "plan": rng.choice(["a", "b"], n), **people})

    el.save(el.fit.table(draw()), path := tmp_path / "model.ellipsa")
    same = el.drift(path, draw(), permutations=199)
    assert same.p_value > 0.01 and same.size < 0.2 and same.added + same.removed + same.retyped == ()
    older = draw().assign(age=lambda rows: rows["age"] + 9)
    assert named(el.drift(path, older, permutations=199)) == {"age"}
    assert el.drift(path, older, ignore="age", permutations=199).p_value > 0.01
