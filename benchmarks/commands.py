"""How long a person waits for the command: for help, for a small table, and the very first time."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.harness import ROOT, duration, figure

SCREEN = ("screen", str(ROOT / "examples" / "penguins.csv"))


def wait(*arguments, **settings):
    """Seconds from starting a process to its end. Installing compiles bytecode, so that is allowed to be cached."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    start = time.perf_counter()
    command = [sys.executable, "-m", "ellipsa", *arguments]
    subprocess.run(command, env=environment | settings, check=True, capture_output=True)
    return time.perf_counter() - start


def within(work, taken, limit):
    figure(work, duration(taken), f"{limit:g} s", taken <= limit)


def speed_start_up():
    within("`ellipsa --help`", min(wait("--help") for _ in range(5)), 0.3)
    within("`ellipsa screen`, 344 rows", min(wait(*SCREEN) for _ in range(3)), 2.5)


def speed_first_run():
    with tempfile.TemporaryDirectory() as empty:
        within("`ellipsa screen`, 344 rows, compiling on its first run", wait(*SCREEN, NUMBA_CACHE_DIR=empty), 30)
