"""From a dirty file to a clean one: screen's findings, the workbook for review, and fix."""

import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pytest

from ellipsa.cli.findings import ranking
from ellipsa.report.wording import contrasted

SLIPS = {(1, "body_mass_g"): "37500", (41, "species"): "Adeile", (201, "island"): "Bisco"}


@pytest.fixture
def dirty(penguins, write):
    write("true.csv", penguins)
    for (row, column), text in SLIPS.items():
        penguins[row - 1][column] = text
    return write("dirty.csv", penguins)


def decide(path, decisions):
    """Empties every other decision."""
    book = openpyxl.load_workbook(path)
    names = [cell.value for cell in book["Findings"][1]]
    for line in book["Findings"].iter_rows(min_row=2):
        cells = dict(zip(names, line, strict=True))
        cells["decision"].value = decisions.get((cells["row"].value, cells["column"].value))
    book.save(path)


def test_fix_restores_the_file_and_its_changes_can_be_undone(ellipsa, dirty, read):
    summary = ellipsa("fix", dirty, "-o", "clean.csv", "--cells", "changes.csv", "--json").json
    assert read("clean.csv") == read("true.csv")
    assert {(int(line["row"]), line["column"]): line["value"] for line in read("changes.csv")} == SLIPS
    assert (summary["n_changed"], summary["n_left"]) == (3, 0)
    assert "Changed no cell." in ellipsa("fix", "clean.csv", "-o", "again.csv").out
    ellipsa("fix", "clean.csv", "--findings", "changes.csv", "--undo", "-o", "back.csv")
    assert read("back.csv") == read(dirty)


def test_fix_never_writes_over_what_it_reads(ellipsa, refusal, dirty):
    ellipsa("screen", dirty, "--cells", "cells.csv")
    assert "dirty.csv" in refusal("fix", dirty, "-o", dirty)
    assert "cells.csv" in refusal("fix", dirty, "--findings", "cells.csv", "-o", "clean.csv", "--cells", "cells.csv")
    assert "no column row" in refusal("fix", dirty, "--findings", "true.csv", "-o", "clean.csv")


def test_the_workbook_marks_each_suspect_cell(ellipsa, dirty, read):
    ellipsa("screen", dirty, "-o", "review.xlsx", "--cells", "cells.csv")
    book, lines = openpyxl.load_workbook("review.xlsx"), read("cells.csv")
    sheet, names = book.active, list(read(dirty)[0])
    assert book.sheetnames[1:] == ["Findings", "Summary"]
    assert (sheet.freeze_panes, sheet.auto_filter.ref[:3]) == ("A2", "A1:")
    noted = {(cell.row - 1, names[cell.column - 1]): cell for row in sheet for cell in row if cell.comment}
    assert set(noted) == {(int(line["row"]), line["column"]) for line in lines} >= set(SLIPS)
    assert all(line["reason"] in noted[int(line["row"]), line["column"]].comment.text for line in lines)
    assert {noted[place].fill.fgColor.rgb for place in SLIPS} == {"FFFFC7CE"}
    headings, *listed = book["Findings"].values
    for line in (dict(zip(headings, line, strict=True)) for line in listed):
        assert sheet[line["cell"]] is noted[line["row"], line["column"]]
    assert book["Summary"]["A2"].value.startswith("3 likely errors")
    ellipsa("fix", dirty, "--findings", "review.xlsx", "-o", "clean.csv")
    assert read("clean.csv") == read("true.csv")


def test_a_review_is_applied_and_a_rejected_finding_does_not_come_back(ellipsa, dirty, read):
    ellipsa("screen", dirty, "-o", "review.xlsx")
    decide("review.xlsx", {(1, "body_mass_g"): 3755, (41, "species"): "accept", (201, "island"): "reject"})
    Path("rules.toml").write_text("# ours\n")
    ellipsa("fix", dirty, "--findings", "review.xlsx", "-o", "clean.csv", "--rules", "rules.toml")
    expected = read(dirty)
    expected[0]["body_mass_g"], expected[40]["species"] = "3755", "Adelie"
    assert read("clean.csv") == expected
    assert "# ours" in Path("rules.toml").read_text()
    assert ellipsa("screen", "clean.csv", "--rules", "rules.toml", "--check", "--json").json["n_likely_errors"] == 0


def test_a_finding_whose_cell_has_changed_is_refused(ellipsa, refusal, dirty, read, write):
    ellipsa("screen", dirty, "--cells", "cells.csv")
    rows = read(dirty)
    rows[0]["body_mass_g"] = "3800"
    message = refusal("fix", write("edited.csv", rows), "--findings", "cells.csv", "-o", "clean.csv")
    assert "Row 1, column body_mass_g has changed" in message


def test_findings_survive_a_decimal_comma(ellipsa, dirty, read):
    text = Path(dirty).read_text().replace(",", ";").replace(".", ",")
    Path("european.csv").write_text(text)
    ellipsa("screen", "european.csv", "--cells", "cells.csv")
    ellipsa("fix", "european.csv", "--findings", "cells.csv", "-o", "clean.csv")
    assert Path("clean.csv").read_text() == Path("true.csv").read_text().replace(",", ";").replace(".", ",")


def test_dates_show_as_dates(ellipsa, write, read, rng):
    days = (np.datetime64("1990-01-01") + rng.integers(3000, size=300)).astype(str)
    days[7] = "2094-05-06"
    table = write(
        "days.csv", [{"day": day, "x": round(x, 2)} for day, x in zip(days, rng.normal(size=300), strict=True)]
    )
    assert "1 date in day is a century late." in ellipsa("screen", table, "-o", "out.csv").out
    assert read("out.csv")[7]["screen_value"] == "2094-05-06"
    ellipsa("screen", table, "-o", "out.xlsx")
    names, *rows = openpyxl.load_workbook("out.xlsx").active.values
    assert rows[7][names.index("screen_value")] == datetime.datetime(2094, 5, 6)


def test_findings_of_many_blocks_are_ranked_together(rng):
    n = 45_000
    texts = dict.fromkeys(("column", "value", "suggestion", "kind", "reason"), pa.array(["007"] * n))
    numbers = {"probability": rng.random(n), "suggestion_probability": pa.nulls(n, pa.float64())}
    findings = pa.table({"row": np.arange(n), **texts, **numbers, "log_odds": rng.normal(size=n).round(1)})
    with ranking() as ranked:
        for start in range(0, n, 7000):
            ranked.add(findings.slice(start, 7000))
        listed = pa.concat_tables(ranked)
    order = np.argsort(-findings["log_odds"].to_numpy(), kind="stable")
    assert listed["row"].to_pylist() == (order + 1).tolist()
    assert listed.drop_columns("row") == findings.take(order).select(listed.column_names[1:])


def test_findings_given_as_the_table_are_refused_with_the_right_command(ellipsa, refusal, dirty):
    ellipsa("screen", dirty, "-o", "review.xlsx", "--cells", "cells.csv")
    command = f"ellipsa fix {dirty} --findings review.xlsx -o clean.csv"
    assert command in refusal("fix", "review.xlsx", "-o", "clean.csv")
    assert "--findings cells.csv" in refusal("fix", "cells.csv", "-o", "clean.csv")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_an_undo_puts_removed_rows_back_and_finds_the_cells_below_them(ellipsa, read, write, suffix):
    rows = [{"id": f"r{row}", "x": str(row % 7), "y": f'a "{row % 3}"'} for row in range(4200)]
    rows[9]["x"] = rows[3000]["x"] = "seven"
    # The first row, rows in a run, the edge of a block, and the last row.
    copies = {0: 5, 20: 9, 21: 9, 2051: 9, 2052: 40, 4199: 41}
    for copy, original in copies.items():
        rows[copy] = rows[original] | {"id": f"copy {copy}"}
    lines = [
        {"row": row + 1, "column": "", "value": "", "kind": "duplicate row", "decision": "accept"} for row in copies
    ]
    lines += [{"row": row + 1, "column": "x", "value": "seven", "kind": "", "decision": "7"} for row in (9, 20, 3000)]
    options = "--findings", write("review.csv", lines), "--ignore", "id", "--cells", "changes.csv"
    assert ellipsa("fix", write("dirty.csv", rows), *options, "-o", "clean.csv", "--json").json["n_removed"] == 6
    undo = "fix", "clean.csv", "--findings", "changes.csv", "--undo", "-o"
    assert "Put back 6 removed rows." in ellipsa(*undo, f"back.{suffix}").out
    ellipsa("fix", f"back.{suffix}", "--findings", write("none.csv", [lines[0] | {"decision": ""}]), "-o", "as.csv")
    assert read("as.csv") == rows

    write("changes.csv", [line | {"value": line["column"] and line["value"]} for line in read("changes.csv")])
    assert "Cannot put back 6 removed rows" in ellipsa(*undo, "short.csv").out
    assert read("short.csv") == [row for at, row in enumerate(rows) if at not in copies]


@pytest.mark.parametrize("command", ["graph", "whiten"])
def test_a_stray_word_counts_as_unknown(ellipsa, penguins, write, command):
    penguins[5]["body_mass_g"] = "heavy"
    assert "count as unknown: 1 in body_mass_g" in " ".join(ellipsa(command, write("t.csv", penguins)).out.split())


def test_a_copy_names_its_original_by_the_row_that_people_see(ellipsa, penguins, write, read):
    table, said = write("copied.csv", [*penguins, penguins[9]]), "The row is a copy of row 10"
    assert said in ellipsa("screen", table, "--cells", "cells.csv", "-o", "r.xlsx", "--report", "r.html").out
    book = openpyxl.load_workbook("r.xlsx")
    texts = (
        *(Path(name).read_text() for name in ("cells.csv", "r.html")),
        *(ellipsa(command, table, "--json").out for command in ("screen", "fix")),
        str(list(book["Findings"].values)),
        book.active["A346"].comment.text,
    )
    assert all(said in text and "copy of row 9" not in text for text in texts)


@pytest.mark.parametrize("ending", ["\r\n", "\n", "\r"])
def test_lines_end_as_they_did(ellipsa, dirty, read, write, ending):
    for path in ("true.csv", dirty):
        write(path, read(path), lineterminator=ending)
    ellipsa("fix", dirty, "-o", "clean.csv")
    assert Path("clean.csv").read_bytes() == Path("true.csv").read_bytes()


def test_a_break_within_a_cell_is_not_the_files_line_ending(ellipsa):
    written = b'"unit\nprice",n\r\n' + b"".join(b"%d.5,%d\r\n" % (at, at % 3) for at in range(30))
    Path("in.csv").write_bytes(written)
    ellipsa("fix", "in.csv", "-o", "out.csv")
    assert Path("out.csv").read_bytes() == written


@pytest.mark.parametrize(
    ("old", "typed", "number_format", "new"),
    [
        ("50%", 0.05, "0%", "5%"),
        ("50%", 0.07, "0.000%", "7%"),
        ("50%", 0.025, "0.00%", "2.5%"),
        ("50%", 5, "General", "5%"),
        ("50%", 5, '0"%"', "5%"),
        ("0.50", 0.05, "0%", "0.05"),
        ("0.50", 1.5, "General", "1.50"),
        ("0,50", 1.125, "General", "1,125"),
        ("$9.99", 12, "General", "$12.00"),
        ("2108", 2108, "General", None),
        ("96.90", 96.9, "General", None),
        ("$1,149.00", 1149, "General", None),
        ("50%", 0.5, "0%", None),
    ],
)
def test_a_number_typed_in_a_workbook_is_written_for_its_column(ellipsa, write, old, typed, number_format, new):
    write("in.csv", [{"n": at, "x": old} for at in range(30)], delimiter=";")
    book = openpyxl.Workbook()
    book.active.append(["row", "column", "value", "suggestion", "decision"])
    book.active.append([3, "x", old, None, typed])
    book.active["E2"].number_format = number_format
    book.save("review.xlsx")
    command = "fix", "in.csv", "--findings", "review.xlsx", "-o", "out.csv"
    assert ellipsa(*command, "--json").json["n_changed"] == (new is not None)
    assert Path("out.csv").read_text().splitlines()[3] == f"2;{new or old}"
    assert ("by hand" in (out := ellipsa(*command).out)) == (new is not None) and "99%" not in out


def test_a_change_of_spacing_is_quoted(ellipsa, penguins, write):
    penguins[5]["species"] += " "
    assert '"Adelie "  "Adelie"' in ellipsa("fix", write("in.csv", penguins)).out


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("Adeile", "Adelie", ("Adeile", "Adelie")),
        ("New  York", "New York", ('"New  York"', '"New York"')),
        ("Cafe\u0301", "Caf\xe9", ("Cafe\\u0301", "Caf\\xe9")),
        ("a" * 30 + "b", "a" * 30 + "c", ("...aaaaab", "...aaaaac")),
    ],
)
def test_the_difference_between_two_texts_can_be_seen(old, new, expected):
    assert contrasted(old, new, 20) == expected


def test_a_review_that_rejects_nothing_still_makes_its_rules_file(ellipsa, dirty):
    ellipsa("screen", dirty, "-o", "review.xlsx")
    ellipsa("fix", dirty, "--findings", "review.xlsx", "-o", "clean.csv", "--rules", "rules.toml")
    ellipsa("screen", "clean.csv", "--rules", "rules.toml", "--check")
