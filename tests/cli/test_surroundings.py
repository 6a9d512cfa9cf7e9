"""Terminals, pipes, signals and full disks."""

import io
import os
import signal
import subprocess
import sys

import numba
import pytest

from ellipsa.cli import main, progress
from ellipsa.cli.job import Job
from ellipsa.cli.signals import Stopped
from ellipsa.errors import EllipsaError

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and devices")


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_help_imports_nothing_heavy():
    code = "import sys, ellipsa.cli as cli; cli.main(['--help']); cli.main(['screen', '-h']); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "--against" in printed
    assert not {"numpy", "numba", "pyarrow", "rich"} & set(printed.splitlines()[-1].split())


def test_a_plain_screen_imports_no_library_that_it_does_not_use(penguins_path):
    code = "import sys, ellipsa.cli as cli; cli.main(); print(*sys.modules)"
    command = [sys.executable, "-c", code, "screen", penguins_path]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1].split()
    unused = "pandas polars sklearn matplotlib jinja2 xlsxwriter chardet tomlkit scipy.stats scipy.optimize"
    assert not set(unused.split()) & set(loaded)


@pytest.mark.parametrize("command", ["screen", "impute", "graph", "whiten", "describe", "sample -n 5"])
def test_users_text_stays_text(ellipsa, hostile, command):
    printed = ellipsa(*command.split(), hostile).out
    assert "[/b]$\\x{$\\x1b[31m" in printed
    assert "부리 길이" in printed
    assert printed.replace("\n", "").isprintable()


def test_labels_stay_text_and_formulas_are_counted(ellipsa, hostile):
    printed = ellipsa("screen", hostile, "-o", "out.csv").out
    assert "[red]:smile:\\x1b]0;9\\x07" in printed
    assert "124 cells that a spreadsheet would run as a formula: quoted with an apostrophe." in printed


def test_a_narrow_terminal_gets_styles_a_bar_and_every_word(monkeypatch, penguins_path):
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stdout", Terminal())
    monkeypatch.setattr(sys, "stderr", Terminal())
    assert main(["screen", str(penguins_path)]) == 0
    assert "\x1b[1mUnusual rows" in sys.stdout.getvalue()
    assert "…" not in sys.stdout.getvalue()
    assert "Screening" in sys.stderr.getvalue()


def test_a_console_that_lacks_a_script_gets_it_spelled_out(monkeypatch, hostile):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["graph", hostile]) == 0
    assert b"\\ubd80\\ub9ac" in sys.stdout.buffer.getvalue()


def test_long_work_logs_its_progress_apart_from_the_json(monkeypatch, capsys, model_path):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    assert main(["sample", str(model_path), "-n", "2000", "--json"]) == 0
    out, err = capsys.readouterr()
    assert "Drawing: 2,000 of 2,000\n" in err
    assert out.startswith("{")


def test_compiling_is_announced_once(capsys):
    with progress.showing_progress(quiet=False):
        assert numba.njit(lambda: 1)() + numba.njit(lambda: 2)() == 3
    assert capsys.readouterr().err == progress.COMPILING + "\n"


@posix
def test_a_closed_pipe_is_quiet(model_path):
    for output, status in (([], 0), (["-o", "/dev/stdout"], 141)):
        reader, writer = os.pipe()
        os.close(reader)
        command = [sys.executable, "-m", "ellipsa", "sample", model_path, "-n", "9", "-q", *output]
        result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
        os.close(writer)
        assert (result.returncode, result.stderr) == (status, b"")


@pytest.fixture
def midway(monkeypatch, tmp_path):
    """Has something happen after the first block is written, and checks that the folder then stays as it was."""

    def arrange(event):
        def report(job, stage, done, total):
            if stage == "Filling" and done:
                assert len(list(tmp_path.iterdir())) > 1, "the drafts should exist by now"
                event()

        monkeypatch.setattr(Job, "report", report)

    (tmp_path / "out.csv").write_text("earlier")
    yield arrange
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "earlier"}


@pytest.fixture
def impute(penguins_path, model_path):
    return "impute", penguins_path, "--model", model_path, "-o", "out.csv", "--cells", "c.parquet", "--report", "r.html"


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_leaves_no_partial_output(ellipsa, midway, impute, name):
    number = getattr(signal, name)
    if signal.getsignal(number) == signal.SIG_IGN:
        pytest.skip(f"{name} is ignored in this process")
    midway(lambda: signal.raise_signal(number))
    assert "stopped" in ellipsa(*impute, status=128 + number).err


@posix
def test_a_signal_stops_the_command_even_if_its_exception_is_swallowed(ellipsa, midway, impute):
    def swallowed():
        with pytest.raises(Stopped):
            signal.raise_signal(signal.SIGTERM)

    midway(swallowed)
    ellipsa(*impute, status=143)


def test_a_late_error_leaves_no_partial_output(ellipsa, midway, impute):
    def fail():
        raise EllipsaError("A late row is bad.")

    midway(fail)
    assert "late row" in ellipsa(*impute, status=2).err


@posix
@pytest.mark.parametrize(("limit", "culprit"), [(2000, "out.csv"), (4000, "r.html")])
def test_a_full_disk_names_the_file_and_leaves_none(refusal, ellipsa, penguins_path, model_path, limit, culprit):
    """A limit on the size of files stands in for the disk."""
    import resource

    command = ["impute", penguins_path, "--model", model_path, "--cells", "c.csv", "--report", "r.html"]
    ellipsa(*command)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    try:
        line = refusal(*command, "--level", 0.5, *["-o", "out.csv"] * (culprit == "out.csv"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert f"Could not write {culprit}" in line


def test_a_table_comes_from_standard_input(ellipsa, refusal, monkeypatch, penguins_path):
    """A comma in --ignore has the names read before the rows, and the input is there only once."""
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(penguins_path.read_bytes())))
    assert ellipsa("graph", "-", "--ignore", "year,sex", "--json").json["n_rows"] == 344
    assert "Only one table" in refusal("drift", "-", "-")
    assert "read a database" in refusal("graph", penguins_path, "--table", "birds")


@pytest.mark.parametrize("command", ["screen", "fix", "impute", "whiten", "sample -n 344"])
def test_a_sheet_that_is_too_long_is_refused_before_the_work(refusal, monkeypatch, penguins_path, command):
    def report(job, stage, done, total):
        assert stage == "Reading"

    monkeypatch.setattr("ellipsa.tables.formats.workbook_writer._SHEET_ROWS", 100)
    monkeypatch.setattr(Job, "report", report)
    assert "Write CSV or Parquet" in refusal(*command.split(), penguins_path, "-o", "out.xlsx")
