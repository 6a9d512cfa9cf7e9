"""Bad input gets one line and status 2, and changes no file. The `refusal` fixture checks all three."""

import os
import shutil

import pytest

import ellipsa as el
from ellipsa.cli import main

COMMANDS = {
    "screen": "screen {} -o out.csv",
    "impute": "impute {} -o out.csv",
    "predict": "predict {} table.csv --target year -o out.csv",
    "sample": "sample {} -n 3 -o out.csv",
    "drift": "drift table.csv {} -o out.csv",
    "graph": "graph {} -o out.csv",
    "whiten": "whiten {} -o out.csv",
    "describe": "describe {} -o out.csv",
    "fit": "fit {} -o out.ellipsa",
}


@pytest.fixture(autouse=True)
def table(in_empty_folder, penguins_path, model_path):
    shutil.copy(penguins_path, "table.csv")
    shutil.copy(model_path, "model.ellipsa")


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_refuses_bad_files(refusal, tmp_path, command):
    (tmp_path / "empty.csv").touch()
    (tmp_path / "ragged.csv").write_text((tmp_path / "table.csv").read_text() + "1,2,3,4,5,6,7,8,9\n")
    for name, cause in (("absent.csv", "no file absent.csv"), ("empty.csv", "empty"), ("ragged.csv", "fields")):
        assert cause in refusal(*COMMANDS[command].format(name).split(), "--json")
    assert "no column 'weight'" in refusal(*COMMANDS[command].format("table.csv").split(), "--ignore", "weight")


def test_a_stray_word_in_a_target_is_named_with_the_option_to_use(refusal, penguins, write):
    penguins[6]["body_mass_g"] = "heavy"
    line = refusal("predict", write("word.csv", penguins), "table.csv", "--target", "body_mass_g")
    assert "row 7 of word.csv, column body_mass_g holds 'heavy'" in line
    assert "--na" in line
    assert "Python" not in line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("scream table.csv", "No such command"),
        ("screen", "Missing argument"),
        ("screen table.csv --alpah 0.1", "No such option"),
        ("screen table.csv --alpha 5", "between 0 and 1"),
        ("screen table.csv --alpha nan", "between 0 and 1"),
        ("screen table.csv --alpha often", "--alpha"),
        ("screen table.csv --seed -1", "--seed"),
        ("screen table.csv --device tpu", "choose cpu"),
        ("screen table.csv --encoding klingon", "no encoding"),
        ("screen table.csv --label name", "no column 'name'"),
        ("screen model.ellipsa", "a table is needed"),
        ("screen table.csv --against model.ellipsa --categorical year", "ellipsa fit"),
        ("screen table.csv -o out.docx", "format"),
        ("screen table.csv -o absent/out.csv", "does not exist"),
        ("screen table.csv --report out.csv", ".html"),
        ("screen table.csv -o ./table.csv", "would overwrite"),
        ("predict table.csv absent.csv --target year", "no file absent.csv"),
        ("predict table.csv table.csv --target weight", "no column 'weight'"),
        ("impute table.csv -o out.csv --cells ./out.csv", "Two outputs"),
        ("impute table.csv --model table.csv", "model"),
        ("impute table.csv --level 95", "--level"),
        ("sample model.ellipsa -n -1", "-n"),
        ("sample model.ellipsa -n 1 --given species", "COLUMN=VALUE"),
        ("sample model.ellipsa -n 1 --given species=Emperor", "Adelie, Chinstrap, Gentoo"),
        ("sample model.ellipsa -n 1 --given year=2007 --given year=2008", "twice"),
        ("drift table.csv table.csv --alpha 0", "--alpha"),
        ("graph table.csv --fdr 1", "--fdr"),
        ("whiten table.csv --method bleach", "zca-cor"),
        ("fit table.csv -o model.csv", ".ellipsa"),
    ],
)
def test_bad_arguments(refusal, arguments, cause):
    assert cause in refusal(*arguments.split())


def test_no_output_replaces_an_input_under_another_name(refusal):
    shutil.copy("table.csv", "reference.csv")
    os.symlink("reference.csv", "link.html")
    os.link("model.ellipsa", "hard.csv")
    assert "would overwrite" in refusal("screen", "table.csv", "--against", "reference.csv", "--report", "link.html")
    assert "would overwrite" in refusal("impute", "table.csv", "--model", "model.ellipsa", "--cells", "hard.csv")


def test_other_model_files_are_refused(refusal, tmp_path):
    el.save(el.Normal(), "normal.ellipsa")
    (tmp_path / "cut.ellipsa").write_bytes((tmp_path / "model.ellipsa").read_bytes()[:500])
    assert "holds a Normal" in refusal("sample", "normal.ellipsa", "-n", 1)
    assert "cut.ellipsa" in refusal("describe", "cut.ellipsa")


def test_a_message_cannot_carry_escape_codes_or_a_second_line(refusal):
    assert "no file a\\n\\x1b[2J[/b].csv" in refusal("screen", "a\n\x1b[2J[/b].csv")


def test_our_own_fault_is_not_taken_for_a_failed_check(monkeypatch, capsys):
    monkeypatch.delenv("ELLIPSA_TRACEBACK")
    monkeypatch.setattr("ellipsa.cli.commands.screen.prepare", lambda *_, **__: 1 / 0)
    assert main(["screen", "table.csv", "--check"]) == 3
    assert capsys.readouterr().err.startswith("ellipsa: internal error, ZeroDivisionError")


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("table.csv", "as in: ellipsa screen table.csv"),
        ("screen table.csv table.csv", "). See ellipsa screen --help."),
        ("screen table.csv -o out.html", "use --report"),
        ("screen table.csv -o out.json", "use --json"),
        ("screen table.csv --alpha 5", "--alpha is 5"),
    ],
)
def test_a_newcomers_slips_get_their_remedy(refusal, arguments, remedy):
    assert remedy in refusal(*arguments.split())


@pytest.mark.parametrize(("arguments", "word"), [(["help"], "whiten"), (["help", "screen"], "--against")])
def test_help_is_also_a_word(capsys, arguments, word):
    assert main(arguments) == 0
    assert word in capsys.readouterr().out
