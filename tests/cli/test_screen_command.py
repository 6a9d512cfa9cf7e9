import numpy as np
import pyarrow.parquet
import pytest

import ellipsa as el


def numbers(values):
    return [{f"x{index}": repr(value) for index, value in enumerate(row)} for row in values.tolist()]


@pytest.fixture
def typo(penguins, write):
    rows = [{"id": f"{index:04d}", **row} for index, row in enumerate(penguins)]
    rows[0]["body_mass_g"] = "37500"
    return write("typo.csv", rows)


def test_the_summary_tells_how_columns_were_read_and_what_is_wrong(ellipsa, typo):
    result = ellipsa("screen", typo)
    lines = [" ".join(line.split()) for line in result.out.splitlines()]
    assert lines[0] == "typo.csv: 344 rows, 9 columns"
    assert "sex category, 2 levels, 11 missing" in lines
    assert "chance would flag about 3.4 at alpha 0.01." in result.out
    assert lines[2] == "1 likely error, in 1 of 344 rows (0.29%)."
    pattern, example = lines[lines.index("Likely errors") + 1 :][:2]
    assert pattern == "1 value in body_mass_g is 10 times too large."
    assert example.startswith("row 1, 0000: body_mass_g is 37500, probably 3750")
    unusual = lines[lines.index("row id p-value what stands out") :]
    assert not any("37500" in line for line in unusual)
    assert result.err == ""


def test_the_output_keeps_each_cell_as_written_and_adds_the_librarys_answer(ellipsa, typo, read):
    summary = ellipsa("screen", typo, "-o", "out.csv", "--json").json
    written, expected = read("out.csv"), el.screen(typo)
    assert [{key: row[key] for key in list(row)[:9]} for row in written] == read(typo)
    assert list(written[0])[9:] == [f"screen_{name}" for name in expected.column_names]
    assert [float(row["screen_p_value"]) for row in written] == expected["p_value"].to_pylist()

    flagged = [index for index, row in enumerate(written, 1) if row["screen_flagged"] == "true"]
    assert sorted(line["row"] for line in summary["worst"]) == flagged
    assert summary["n_flagged"] == len(flagged) == sum(summary["blamed"].values())
    first = summary["worst"][0]
    assert (first["row"], first["label"], first["column"], first["value"]) == (1, "0000", "body_mass_g", 37500)
    assert summary["outputs"] == [{"path": "out.csv", "n_rows": 344, "n_formulas": 0}]


def test_an_ignored_column_is_shown_only_on_request(ellipsa, typo):
    assert "0000" not in ellipsa("screen", typo, "--ignore", "id").out
    assert "0000" in ellipsa("screen", typo, "--ignore", "id,year", "--label", "id").out


def test_check_passes_a_clean_table_although_rows_are_flagged(ellipsa, write, rng):
    summary = ellipsa("screen", write("clean.csv", numbers(rng.normal(size=(2000, 3)))), "--check", "--json").json
    assert summary["passed"]
    assert summary["n_flagged"] > 0


def test_check_passes_a_real_table_with_rare_rows(ellipsa, penguins_path):
    assert "The table as a whole passes" in ellipsa("screen", penguins_path, "--check").out


def test_check_fails_a_table_that_breaks_a_rule(ellipsa, penguins_path, tmp_path):
    (tmp_path / "rules.toml").write_text("[columns.body_mass_g]\nmax = 6200\n")
    result = ellipsa("screen", penguins_path, "--rules", "rules.toml", "--check", status=1)
    assert "1 value in body_mass_g breaks a rule." in result.out


def test_python_gets_what_the_command_says(ellipsa, typo, read):
    summary, audit = ellipsa("screen", typo, "--json", "--cells", "cells.csv").json, el.audit(typo)
    assert (audit.passed, audit.p_value, audit.n_flagged) == (False, summary["p_value"], summary["n_flagged"])
    assert [{**line, "rows": [1]} for line in audit.patterns.to_pylist()] == summary["patterns"]
    assert audit.findings == el.findings(typo)
    assert [{**line, "row": line["row"] + 1} for line in audit.findings.to_pylist()] == summary["findings"]
    assert [line["reason"] for line in read("cells.csv")] == audit.findings["reason"].to_pylist()
    assert audit.rows.drop_columns("group") == el.screen(typo)
    assert all("1 value in body_mass_g is 10 times too large" in shown for shown in (repr(audit), audit._repr_html_()))


def test_check_fails_a_table_with_one_bad_cell_and_still_writes(ellipsa, typo, read):
    assert "fails" in ellipsa("screen", typo, "--check", "-o", "out.csv", status=1).out
    assert len(read("out.csv")) == 344


def test_a_far_group_is_reported_as_one(ellipsa, write, rng):
    values = rng.normal(size=(400, 3))
    values[100:112, 1] += 30
    table = write("group.csv", numbers(values))
    (group,) = ellipsa("screen", table, "--json").json["groups"]
    assert (group["n_rows"], group["column"], group["first_rows"]) == (12, "x1", list(range(101, 113)))
    out = ellipsa("screen", table).out
    assert ("12 rows, standing out most in x1: rows 101 to 112" in out) != ("values in x1" in out)


def test_the_worst_rows_of_a_long_table_are_those_of_all_its_blocks(ellipsa, write, rng):
    values = rng.normal(size=(9000, 2)).round(3)
    values[[5, 4500, 8999], 0] = 9, 40, 15
    summary = ellipsa("screen", write("long.csv", numbers(values)), "--json", "--top", 3, "-o", "out.parquet").json
    assert [line["row"] for line in summary["worst"]] == [4501, 9000, 6]
    assert summary["n_flagged"] == np.sum(pyarrow.parquet.read_table("out.parquet")["screen_flagged"].to_pylist())


def test_a_saved_model_judges_like_its_table(ellipsa, typo, penguins_path, model_path):
    by_table, by_model = (
        ellipsa("screen", typo, "--against", each, "--json").json for each in (penguins_path, model_path)
    )
    assert by_table["worst"] == by_model["worst"]
    assert by_model["worst"][0]["row"] == 1


def test_a_stray_word_is_a_finding(ellipsa, penguins, write):
    penguins[6]["body_mass_g"] = "heavy"
    (first, *_) = ellipsa("screen", write("word.csv", penguins), "--json").json["findings"]
    assert (first["row"], first["value"], first["kind"]) == (7, "heavy", "stray text")


def test_reader_options_reach_the_reader(ellipsa, penguins_path, tmp_path):
    text = penguins_path.read_text().replace(",", "|").replace(".", ",").replace("NA", "-999")
    (tmp_path / "odd.txt").write_text("a|b|c|d|e|f|g|h\n" + text, "utf-16-le")
    options = "--encoding", "utf-16-le", "--skip-rows", 1, "--decimal", ",", "--na", "-999", "--delimiter", "|"
    assert (
        ellipsa("screen", "odd.txt", *options, "--json").json["worst"]
        == (ellipsa("screen", penguins_path, "--json").json["worst"])
    )


def test_a_cluster_gives_the_same_answer(ellipsa, typo, read):
    distributed = pytest.importorskip("distributed")
    here = ellipsa("screen", typo, "--json", "-o", "here.csv").json
    settings = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(processes=False, protocol="tcp", **settings) as cluster:
        there = ellipsa("screen", typo, "--json", "-o", "there.csv", "--scheduler", cluster.scheduler_address).json
    assert there["worst"] == here["worst"]
    assert read("there.csv") == read("here.csv")


def test_a_screened_file_is_the_same_data_as_its_table(ellipsa, typo, penguins_path):
    first = ellipsa("screen", typo, "-o", "once.csv", "--json").json
    assert ellipsa("screen", "once.csv", "-o", "twice.csv", "--json").json["worst"] == first["worst"]
    judged = ellipsa("screen", typo, "--against", typo, "--json").json["worst"]
    assert ellipsa("screen", typo, "--against", "twice.csv", "--json").json["worst"] == judged
    assert ellipsa("screen", "once.csv", "--against", "twice.csv", "--json").json["worst"] == judged
    assert not ellipsa("drift", "once.csv", typo, "--json").json["drifted"]
    assert ellipsa("impute", "once.csv", "--json").json["n_filled"] == 19
    assert ellipsa("predict", "once.csv", typo, "--target", "screen_flagged", "--json").json["kind"] == "category"


def test_a_date_that_moved_on_comes_with_the_way_out(ellipsa, write, rng):
    days = np.datetime64("2020-01-01") + np.r_[:100, 1000:1100]
    rows = [{"day": day, "x": x} for day, x in zip(days, rng.normal(size=200), strict=True)]
    ellipsa("fit", write("old.csv", rows[:100]), "-o", "old.ellipsa")
    screen = "screen", write("new.csv", rows[100:]), "--against", "old.ellipsa"
    assert "Most rows are flagged for day" in ellipsa(*screen).out
    assert ellipsa(*screen, "--ignore", "day", "--json").json["n_flagged"] < 10
    drift = ellipsa("drift", "old.csv", "new.csv").out
    assert "from 2020-02-19 to 2022-11-15\n" in drift
    assert "leave out day with --ignore" in drift


@pytest.mark.parametrize(
    ("name", "form", "every", "names_rows"),
    [
        ("bird", "Bird of nest {}", 1, True),
        ("other", "It was seen again near nest {}", 1, False),
        ("other", "Nest {}", 4, False),
        ("comment", "Nest {}", 1, False),
    ],
)
def test_only_an_identifier_or_a_short_name_labels_a_row(ellipsa, penguins, write, name, form, every, names_rows):
    rows = [{name: form.format(at) * (at % every == 0), **row, "tag": f"T{at:04}"} for at, row in enumerate(penguins)]
    found = ellipsa("screen", write("birds.csv", rows), "--json").json
    assert found["label_column"] == (name if names_rows else "tag")
