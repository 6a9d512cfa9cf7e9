"""Timing and printing, shared by every benchmark. Each result is one row of a Markdown table."""

import importlib
import os
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent


class UnavailableError(Exception):
    """A peer or a data set is not on this machine."""


def data_folder():
    folder = Path(os.environ.get("ELLIPSA_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        raise UnavailableError("the reference tables are absent; set ELLIPSA_DATA")
    return folder


def audit_files(pattern):
    if not (files := sorted((data_folder().parent / "audit").glob(pattern))):
        raise UnavailableError("the audit tables are absent")
    return files


def optional(module):
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnavailableError(f"{module} is not installed") from error


def seconds(call, budget=0.6):
    """The shortest of several calls after a warm-up. A call that outlasts `budget` is repeated once."""
    call()
    time.sleep(0.15)  # idle BLAS and OpenMP threads spin for a while, and would slow whoever comes next
    times = []
    while sum(times) < budget and len(times) < 2000:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def duration(value):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if value >= size or unit == "µs":
            return f"{value / size:.3g} {unit}"
    raise AssertionError


def race(work, ours, peers, target=1.0):
    """Time `ours` and each of `peers`, a dict by name, and print the ratio to the fastest.

    Each is a function to time, or seconds measured some other way.
    """
    own = seconds(ours) if callable(ours) else ours
    times = {name: seconds(peer) if callable(peer) else peer for name, peer in peers.items()}
    fastest = min(times, key=times.get)
    ratio = times[fastest] / own
    figure(
        work, duration(own), f"{target:g}x", ratio >= target, f"{fastest} {duration(times[fastest])}", f"{ratio:.1f}x"
    )


def figure(work, ours, target, met, peer="", ratio=""):
    print(f"| {work} | {ours} | {peer} | {ratio} | {target}{'' if met else ' **missed**'} |", flush=True)
