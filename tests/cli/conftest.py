import csv
import json
from typing import NamedTuple

import pytest

import ellipsa as el
from ellipsa.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ELLIPSA_TRACEBACK", "1")
    monkeypatch.delenv("FORCE_COLOR", raising=False)


@pytest.fixture
def ellipsa(capsys):
    """Runs a command in this process, and expects a status."""

    def run(*arguments, status=0):
        capsys.readouterr()
        result = Result(main([*map(str, arguments), "--quiet"]), *capsys.readouterr())
        assert result.status == status, result.err or result.out
        return result

    return run


@pytest.fixture
def refusal(ellipsa, tmp_path):
    """Runs a command on bad input, which must leave one line and no change in the folder. Returns the line."""

    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def run(*arguments):
        before = contents()
        result = ellipsa(*arguments, status=2)
        assert result.out == ""
        assert result.err.startswith("ellipsa: ")
        assert result.err.count("\n") == 1
        assert contents() == before
        return result.err

    return run


@pytest.fixture(scope="session")
def read():
    def rows_of(path, **dialect):
        with open(path, newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file, **dialect))

    return rows_of


@pytest.fixture(scope="session")
def write():
    def save(path, rows, **dialect):
        with open(path, "w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]), **dialect)
            writer.writeheader()
            writer.writerows(rows)
        return path

    return save


@pytest.fixture
def penguins(read, penguins_path):
    """The example's rows, as dicts of text to edit."""
    return read(penguins_path)


@pytest.fixture(scope="session")
def model_path(tmp_path_factory, penguins_path):
    path = tmp_path_factory.mktemp("model") / "penguins.ellipsa"
    el.save(el.fit.table(penguins_path), path)
    return path


@pytest.fixture
def hostile(penguins, write):
    """A table whose names, levels and labels would act as markup, escape codes, formulas or mathtext."""
    names = {"species": "<script>alert(1)</script>", "bill_length_mm": "부리 길이", "body_mass_g": "[/b]$\\x{$\x1b[31m"}
    levels = {"Adelie": '"><img src=x onerror=alert(2)>', "Gentoo": "=1+1 $\\y{$", "Chinstrap": "턱끈\x9b2J"}
    rows = [
        {"id": f"[red]:smile:\x1b]0;{index}\x07", **{names.get(key, key): levels.get(v, v) for key, v in row.items()}}
        for index, row in enumerate(penguins)
    ]
    rows[9]["부리 길이"] = "391"
    return write("<b>hostile.csv", rows)
