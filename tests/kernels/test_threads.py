"""The pool and the compiler, in the surroundings that users give them."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import ellipsa as el
from ellipsa.kernels.threads import for_each_span, ordered_map


def answers(_=None):
    """The bytes of several results that are long enough to be shared among threads."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 5)) + 4 * rng.integers(2, size=(9000, 1))
    gappy = np.where(rng.random(X.shape) < 0.05, np.nan, X)
    results = (
        el.fit.whitening(X).transform(X),
        el.fit.gaussian(X, "mcd").cov(),
        el.fit.mixture(gappy, 2).logpdf(gappy),
        el.fit.kde(X[:, :2], "scott").logpdf(X[:600, :2]),
        el.fit.linear(X[:, 1:], X[:, 0]).coef,
        el.TruncatedNormal(0, 1, 1, 2).sample(300_000, rng=0),
    )
    return [result.tobytes() for result in results]


@pytest.fixture(scope="module")
def expected():
    return answers()


@pytest.mark.parametrize("count", [1, 3, 8])
def test_the_number_of_threads_changes_no_bit(count, expected, monkeypatch):
    monkeypatch.setenv("ELLIPSA_NUM_THREADS", str(count))
    assert answers() == expected


@pytest.mark.parametrize("setting", ["0", "-1", "two"])
def test_a_bad_number_of_threads_is_named(setting, monkeypatch):
    monkeypatch.setenv("ELLIPSA_NUM_THREADS", setting)
    with pytest.raises(el.EllipsaError, match="ELLIPSA_NUM_THREADS"):
        el.fit.moments(np.ones((9000, 2)))


def test_several_callers_at_once_agree_and_leave_blas_as_it_was(expected):
    before = threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(answers, range(4))) == [expected] * 4
    assert threadpoolctl.threadpool_info() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_a_pool_of_its_own(expected):
    with multiprocessing.get_context("fork").Pool(1) as children:
        assert children.apply_async(answers).get(timeout=120) == expected


def test_results_come_in_order_and_nested_maps_do_not_deadlock():
    def slow_first(item):
        time.sleep(0.02 * (item == 0))
        return sum(ordered_map(abs, [item, -item, item]))

    assert list(ordered_map(slow_first, range(20))) == list(range(0, 60, 3))


def test_an_error_reaches_the_caller_once_no_work_is_left_running(monkeypatch):
    monkeypatch.setenv("ELLIPSA_NUM_THREADS", "2")
    running = set()

    def work(span):
        if span.start == 3:
            raise KeyError(span.start)
        running.add(threading.get_ident())
        time.sleep(0.002)
        running.remove(threading.get_ident())

    with pytest.raises(KeyError):
        for_each_span(work, 40, 1)
    assert not running


CALLEE = """
from ellipsa.kernels.cpu.jit import subroutine

@subroutine
def factor():
    return {}
"""
CALLER = """
from ellipsa.kernels.cpu.callee import factor
from ellipsa.kernels.cpu.jit import kernel

@kernel
def scaled(x: float) -> float:
    return factor() * x
"""
PROGRAM = """
import sys
import ellipsa.kernels.cpu
ellipsa.kernels.cpu.__path__.append(sys.argv[1])
from ellipsa.kernels.cpu.caller import scaled
print(scaled(10.0))
"""


@pytest.fixture
def run_kernel(tmp_path):
    """Calls, in a new process, a kernel whose callee lies in another file and returns `factor`."""
    (tmp_path / "caller.py").write_text(CALLER)

    def run(factor, **variables):
        (tmp_path / "callee.py").write_text(CALLEE.format(factor))
        environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variables
        command = [sys.executable, "-B", "-c", PROGRAM, str(tmp_path)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout

    return run


def test_a_kernel_is_cached_until_its_callee_is_edited(run_kernel):
    assert "data saved" in run_kernel(2, NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in run_kernel(2, NUMBA_DEBUG_CACHE="1")
    assert run_kernel(3) == "30.0\n"


def test_a_kernel_runs_where_no_cache_folder_can_be_made(run_kernel, tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # a file in the folder's place stops root too, where permissions would not
    assert run_kernel(2, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == "20.0\n"
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_cache_is_compiled_again(run_kernel, tmp_path, suffix):
    run_kernel(2.0)
    (cached,) = tmp_path.rglob(f"*.{suffix}")
    cached.write_bytes(cached.read_bytes()[:40])
    assert float(run_kernel(2.0)) == 20
    assert cached.stat().st_size > 40


def test_processors_with_other_features_share_no_cache_file(run_kernel, tmp_path):
    assert run_kernel(2.0) == run_kernel(2.0, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
    assert len(list(tmp_path.rglob("*.nbi"))) == 2
