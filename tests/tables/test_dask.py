"""The same answers from Dask as from memory, on threads and on a cluster of worker processes."""

import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster

import ellipsa as el
from ellipsa.tables.opening import open_rows
from ellipsa.tables.remote.cluster import on_cluster
from ellipsa.tables.remote.partitions import PartitionRows


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


@pytest.fixture
def points(rng):
    points = rng.normal(size=(900, 3)) + 6 * (np.arange(900) > 500)[:, None]
    points[rng.random(points.shape) < 0.05] = np.nan
    return points


@pytest.fixture
def frame(points, rng):
    frame = pd.DataFrame(points, columns=["a", "b", "c"], index=np.arange(900) * 2)
    frame["kind"] = ["u"] * 500 + [None] + ["v"] * 399
    frame["w"] = rng.integers(0, 3, 900)
    return frame


def assert_same_rows(lazy, local):
    assert (repr(lazy.schema), repr(lazy.target), lazy.n_rows) == (repr(local.schema), repr(local.target), local.n_rows)
    assert lazy.reduce(lambda block: list(block.start + np.arange(len(block.values)))) == list(range(local.n_rows))
    for take in (lambda rows: rows.collect(), lambda rows: rows.sample(50, np.random.default_rng(1))):
        for name in ("values", "weights", "target"):
            np.testing.assert_array_equal(getattr(take(lazy), name), getattr(take(local), name))


@pytest.mark.parametrize("wrap", [np.asarray, lambda values: da.from_array(values, 170)])
def test_an_array_with_weights_and_classes(points, wrap, rng):
    weights, classes = rng.integers(0, 3, 900), np.repeat(["z", "y", "x"], 300)
    lazy = da.from_array(points, ((0, 400, 0, *[50] * 10), 2))
    assert_same_rows(
        open_rows(lazy, weights=wrap(weights), target=wrap(classes), target_kind="category"),
        open_rows(points, weights=weights, target=classes, target_kind="category"),
    )
    assert_same_rows(open_rows(lazy[lazy[:, 0] > 0], ignore=[1]), open_rows(points[points[:, 0] > 0], ignore=[1]))


def test_a_frame_is_settled_on_all_its_partitions(frame):
    lazy = dd.from_pandas(frame, 5)
    options = {"mixed": True, "weights": "w"}
    assert_same_rows(open_rows(lazy, **options, target=lazy["a"]), open_rows(frame, **options, target=frame["a"]))


def test_results_for_an_array_are_lazy(points):
    rows = open_rows(da.from_array(points, 200))
    first, gaps = rows.map(lambda block: (block.values[:, 0], np.isnan(block.values)))
    filled = rows.filled(lambda block: np.zeros_like(block.values))
    table = rows.frame(lambda block: pa.table({"last": block.values[:, -1]}))
    assert all(isinstance(each, da.Array) for each in (first, gaps, filled))
    np.testing.assert_array_equal(first.compute(), points[:, 0])
    np.testing.assert_array_equal(gaps.compute(), np.isnan(points))
    np.testing.assert_array_equal(filled.compute(), np.nan_to_num(points))
    pd.testing.assert_frame_equal(table.compute(), pd.DataFrame({"last": points[:, -1]}))


def test_results_for_a_frame_are_lazy_and_keep_its_index(frame):
    lazy = dd.from_pandas(frame, 4)
    rows = open_rows(lazy, mixed=True)
    filled = rows.filled(lambda block: np.zeros_like(block.values))
    assert filled.divisions == lazy.divisions
    pd.testing.assert_frame_equal(filled.compute(), lazy.compute().fillna({"kind": "u"}).fillna(0))
    table = rows.frame(lambda block: pa.table({"a": block.values[:, 0]}))
    pd.testing.assert_frame_equal(table.compute(), frame[["a"]])


def test_a_bad_cell_is_named_by_its_row_in_the_whole_table(points):
    points[700, 1] = np.inf
    with pytest.raises(el.EllipsaError, match="Row 700, column x1 is infinite"):
        open_rows(da.from_array(points, 200)).reduce(lambda block: 0)


def test_fits_on_a_cluster_equal_those_in_memory(client, points):
    lazy = da.from_array(points, 300).persist()
    for fit in (el.fit.gaussian, lambda table: el.fit.mixture(table, k=2)):
        model, expected = fit(lazy), fit(points)
        assert model.fit_info.loglik == pytest.approx(expected.fit_info.loglik, rel=1e-10)
        np.testing.assert_allclose(model.logpdf(lazy).compute(), expected.logpdf(points), rtol=1e-7)


def test_screening_and_imputing_on_a_cluster_equal_those_in_memory(client, frame):
    lazy = dd.from_pandas(frame, 3)
    screened, expected = el.screen(lazy).compute(), el.screen(frame)
    pd.testing.assert_frame_equal(screened, expected)
    imputed, expected = el.impute(lazy), el.impute(frame)
    pd.testing.assert_frame_equal(imputed.table.compute(), expected.table, check_dtype=False)
    pd.testing.assert_frame_equal(imputed.cells.compute().reset_index(drop=True), expected.cells)


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_workers_read_a_file(extension, cluster, frame, tmp_path, streamed):
    path = tmp_path / f"table.{extension}"
    if extension == "csv":
        frame[:60].to_csv(path, index=False, encoding="utf-8-sig", sep=";", decimal=",")
    else:
        frame.to_parquet(path, index=False, row_group_size=200)
    local = open_rows(path, mixed=True, weights="w")
    with on_cluster(cluster.scheduler_address):
        rows = open_rows(path, mixed=True, weights="w")
        assert isinstance(rows, PartitionRows)
        assert os.getpid() not in rows.reduce(lambda block: [os.getpid()])
        assert_same_rows(rows, local)
        assert rows.frame(lambda block: block.cells()).equals(local.frame(lambda block: block.cells()))
        np.testing.assert_array_equal(rows.map(lambda block: block.values), local.collect().values)


def test_the_client_reads_a_file_that_cannot_be_split(cluster, save):
    with on_cluster(cluster.scheduler_address):
        rows = open_rows(save("a,b\n1.5,2\n3.5,4\n", encoding="utf-16"))
    assert "cannot be split" in rows.notes[0]
    assert rows.collect().values.tolist() == [[1.5, 2], [3.5, 4]]


def test_a_worker_killed_in_mid_fit_changes_nothing(client, points, tmp_path):
    start = el.fit.mixture(points, k=2, max_iter=1, tol=0)
    rows = open_rows(da.from_array(points, 150, name=False).persist())
    expected = el.fit.mixture(rows, k=2, init=start, max_iter=4, tol=0)
    calls, killed, this_process = tmp_path / "calls", tmp_path / "killed", os.getpid()

    def kill_once(block):
        with open(calls, "ab") as file:
            file.write(b".")
        if calls.stat().st_size > 14 and os.getpid() != this_process and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    model = el.fit.mixture(rows.transformed(kill_once), k=2, init=start, max_iter=4, tol=0)
    assert killed.exists()
    assert model.fit_info.loglik == expected.fit_info.loglik
    np.testing.assert_array_equal(model.logpdf(points), expected.logpdf(points))


@pytest.mark.parametrize("recut", [lambda frame: frame, lambda frame: frame.repartition(npartitions=3)])
def test_a_series_stays_with_its_rows_through_a_shuffle(frame, recut):
    table = frame.assign(x=np.arange(900.0), y=np.arange(900.0), key=np.arange(900) % 50)
    other = dd.from_pandas(pd.DataFrame({"key": range(50), "z": 1.0}), npartitions=2)
    merged = dd.from_pandas(table, npartitions=4).merge(other, on="key", broadcast=False)
    block = open_rows(recut(merged[["x", "z"]]), target=merged["y"]).collect()
    np.testing.assert_array_equal(block.values[:, 0], block.target)


def test_a_series_from_parquet(frame, tmp_path):
    dd.from_pandas(frame.assign(y=frame["w"]), npartitions=6).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    block = open_rows(lazy[["w", "a"]], target=lazy["y"]).collect()
    np.testing.assert_array_equal(block.values[:, 0], block.target)


def test_a_partition_that_lacks_a_level_is_filled_with_it():
    lazy = dd.from_pandas(pd.DataFrame({"kind": ["u", None, "v", "v"]}), npartitions=2).astype("category")
    filled = open_rows(lazy, mixed=True).filled(lambda block: np.ones_like(block.values))
    assert filled.compute()["kind"].tolist() == ["u", "v", "v", "v"]
