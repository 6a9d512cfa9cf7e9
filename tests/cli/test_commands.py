"""Every command but screen, end to end on the example table."""

import numpy as np
import pyarrow.parquet
import pytest

import ellipsa as el

MEASURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]


def test_impute_fills_the_gaps_and_nothing_else(ellipsa, penguins_path, penguins, read):
    assert "Filled 19 missing cells" in ellipsa("impute", penguins_path, "-o", "out.csv", "--cells", "cells.csv").out
    filled, cells = read("out.csv"), read("cells.csv")
    gaps = [(index, name) for index, row in enumerate(penguins, 1) for name in row if row[name] == "NA"]
    assert [(int(cell["row"]), cell["column"]) for cell in cells] == gaps
    for cell in cells:
        penguins[int(cell["row"]) - 1][cell["column"]] = cell["label"] or cell["value"]
    assert filled == penguins


def test_impute_with_a_saved_model_leaves_ignored_columns_alone(ellipsa, penguins_path, model_path, read):
    summary = ellipsa("impute", penguins_path, "--model", model_path, "--ignore", "sex", "-o", "out.csv", "--json").json
    assert summary["filled"] == dict.fromkeys(MEASURES, 2)
    assert sum(row["sex"] == "NA" for row in read("out.csv")) == 11


def test_predict_adds_intervals_for_a_number(ellipsa, penguins, write, read):
    train, new = write("train.csv", penguins[::2]), [row for row in penguins[1::2] if row["body_mass_g"] != "NA"]
    truth = [float(row.pop("body_mass_g")) for row in new]
    result = ellipsa("predict", train, write("new.csv", new), "--target", "body_mass_g", "-o", "out.csv")
    assert "held-out rows" in result.out
    written = read("out.csv")
    assert [{key: row[key] for key in new[0]} for row in written] == new
    covered = [
        float(row["predict_lower"]) <= y <= float(row["predict_upper"]) for row, y in zip(written, truth, strict=True)
    ]
    assert np.mean(covered) > 0.8


def test_predict_adds_probabilities_for_a_class(ellipsa, penguins_path, read):
    summary = ellipsa("predict", penguins_path, penguins_path, "--target", "species", "-o", "out.csv", "--json").json
    written = read("out.csv")
    assert list(written[0])[8:] == [
        "predict_prediction",
        *(f"predict_p_{x}" for x in ("Adelie", "Chinstrap", "Gentoo")),
    ]
    assert np.mean([row["predict_prediction"] == row["species"] for row in written]) > 0.97
    assert summary["held_out"]["accuracy"] > 0.95


def test_sample_draws_rows_with_the_given_cells(ellipsa, penguins_path, penguins, read):
    given = "--given", "species=Gentoo", "--given", "year=2008"
    assert (
        "Drew 300 rows, given species = Gentoo"
        in ellipsa("sample", penguins_path, "-n", 300, *given, "-o", "s.csv").out
    )
    drawn = read("s.csv")
    assert len(drawn) == 300
    assert list(drawn[0]) == list(penguins[0])
    assert {(row["species"], row["year"]) for row in drawn} == {("Gentoo", "2008")}
    assert np.mean([int(row["body_mass_g"]) for row in drawn]) > 4500


def test_samples_repeat_only_with_a_seed(ellipsa, model_path):
    def rows(*seed):
        return ellipsa("sample", model_path, "-n", 5, "--json", *seed).json["rows"]

    assert rows("--seed", 0) == rows("--seed", 0) != rows("--seed", 1)
    assert rows() != rows()


def test_drift_passes_halves_of_one_table(ellipsa, penguins, write, rng):
    rng.shuffle(penguins)
    assert "No drift" in ellipsa("drift", write("a.csv", penguins[::2]), write("b.csv", penguins[1::2]), "--check").out


def test_drift_names_the_column_that_changed(ellipsa, penguins_path, penguins, write, read):
    for row in penguins:
        row["bill_depth_mm"] = row["bill_depth_mm"] if row["bill_depth_mm"] == "NA" else float(row["bill_depth_mm"]) + 2
    after = write("after.csv", penguins)
    summary = ellipsa("drift", penguins_path, after, "--check", "--json", "-o", "columns.csv", status=1).json
    assert summary["drifted"]
    assert summary["columns"][0]["column"] == read("columns.csv")[0]["column"] == "bill_depth_mm"
    assert "bill_depth_mm" in ellipsa("drift", penguins_path, after).out


def test_a_removed_column_is_drift_unless_it_is_ignored(ellipsa, penguins_path, penguins, write):
    after = write("after.csv", [{key: row[key] for key in row if key != "year"} for row in penguins])
    assert ellipsa("drift", penguins_path, after, "--check", "--json", status=1).json["removed"] == ["year"]
    assert not ellipsa("drift", penguins_path, after, "--check", "--json", "--ignore", "year").json["drifted"]


def test_graph_links_the_number_columns(ellipsa, penguins_path):
    summary = ellipsa("graph", penguins_path, "--categorical", "year", "-o", "pairs.parquet", "--json").json
    expected = el.graph(penguins_path, ignore=["species", "island", "sex", "year"])
    assert pyarrow.parquet.read_table("pairs.parquet").to_pylist() == expected.to_pylist()
    assert (summary["edges"][0]["a"], summary["edges"][0]["b"]) == ("flipper_length_mm", "body_mass_g")
    assert summary["notes"] == ["Left out, not being numbers: species, island, sex, year."]


@pytest.mark.parametrize(("method", "names"), [("zca", MEASURES), ("pca-cor", ["pc1", "pc2", "pc3", "pc4"])])
def test_whiten_gives_unit_covariance_and_carries_the_rest(ellipsa, penguins, write, read, method, names):
    complete = [row for row in penguins if row["body_mass_g"] != "NA"]
    ellipsa("whiten", write("in.csv", complete), "--method", method, "--ignore", "year", "-o", "out.csv")
    written, carried = read("out.csv"), ["species", "island", "sex", "year"]
    assert list(written[0]) == carried + names
    assert [[row[name] for name in carried] for row in written] == [[row[name] for name in carried] for row in complete]
    np.testing.assert_allclose(np.cov([[float(row[name]) for row in written] for name in names]), np.eye(4), atol=1e-9)


def test_describe_a_table_or_its_model(ellipsa, penguins_path, model_path, penguins):
    assert "body_mass_g" in ellipsa("describe", penguins_path).out
    for source in (penguins_path, model_path):
        summary = ellipsa("describe", source, "--json").json
        assert [column["column"] for column in summary["columns"]] == list(penguins[0])
        assert summary["columns"][5]["mean"] == pytest.approx(4202, rel=0.02)
        assert summary["dependences"]
        assert len(summary["clusters"]) > 1


def test_fit_saves_the_librarys_model(ellipsa, penguins_path, model_path):
    assert "Wrote model.ellipsa." in ellipsa("fit", penguins_path, "-o", "model.ellipsa").out
    assert (el.load("model.ellipsa").logpdf(penguins_path) == el.load(model_path).logpdf(penguins_path)).all()


def test_describe_shows_a_sentinel_in_the_range(ellipsa, penguins, write):
    penguins[7]["body_mass_g"] = "-999"
    summary = ellipsa("describe", write("sentinel.csv", penguins), "--json").json
    mass = next(line for line in summary["columns"] if line["column"] == "body_mass_g")
    assert (mass["min"], mass["max"], mass["missing"]) == (-999, 6300, pytest.approx(2 / 344))
    assert "-999" in ellipsa("describe", "sentinel.csv", "--report", "page.html").out


def test_graph_says_when_rows_are_too_few_to_show_much(ellipsa, penguins, penguins_path, write):
    assert "few rows" in ellipsa("graph", write("short.csv", penguins[::40])).out
    assert "few rows" not in ellipsa("graph", penguins_path).out


def test_sample_names_the_columns_that_it_cannot_draw(ellipsa, penguins, write):
    named = write(
        "named.csv", [{"tag": f"bird {at}", "email": f"{at}@zoo.org", **row} for at, row in enumerate(penguins)]
    )
    said = ellipsa("sample", named, "-n", 1).out
    assert "lack the columns that are not modelled: tag." in said and "values of email are made up" in said


def test_drift_finds_ids_that_went_missing(ellipsa, penguins, write):
    rows = [{"name": f"bird {index}", **row} for index, row in enumerate(penguins)]
    lost = [row | {"name": ""} if index % 3 == 0 else row for index, row in enumerate(rows)]
    result = ellipsa("drift", write("old.csv", rows), write("new.csv", lost), "--check", "--report", "a.html", status=1)
    assert "missing cells went from 0.0% to 33.4%" in result.out
