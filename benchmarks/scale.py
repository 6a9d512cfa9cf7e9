"""Reading files and frames, traffic on a cluster, and the memory that long files take."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import ellipsa as el
from benchmarks.harness import duration, figure, optional, race
from benchmarks.mixtures import clusters
from ellipsa.tables.opening import open_rows

# A process counts its parent's memory in its own peak, so a small one starts the command and measures it.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def write_long_table(path, n_rows, width, missing=0.0):
    """Correlated numbers with four decimals, written in batches."""
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    rng = np.random.default_rng(0)
    mixing = np.eye(width) + rng.normal(size=(width, width)) / np.sqrt(width)
    schema = pa.schema([(f"c{index}", pa.float64()) for index in range(width)])
    step = 2**22 // width
    with (pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter)(path, schema) as writer:
        for start in range(0, n_rows, step):
            columns = (mixing @ rng.normal(size=(width, min(step, n_rows - start)))).round(4)
            arrays = [pa.array(column, mask=rng.random(len(column)) < missing) for column in columns]
            writer.write_table(pa.Table.from_arrays(arrays, schema=schema))


def speed_reading():
    """Ours settles every column on the whole file before it converts any, which the peers do not."""
    import pyarrow.csv

    pandas = optional("pandas")
    with tempfile.TemporaryDirectory() as folder:
        write_long_table(path := Path(folder, "table.csv"), 300_000, 16, missing=0.05)
        peers = {"pandas": lambda: pandas.read_csv(path), "pyarrow": lambda: pyarrow.csv.read_csv(path)}
        race("Reading a CSV file, 300,000 x 16", lambda: open_rows(path, mixed=True).collect(), peers)


def speed_frames():
    pandas, polars = optional("pandas"), optional("polars")
    for n_rows in (200, 1_000_000):
        values = np.random.default_rng(0).normal(size=(n_rows, 16))
        frame = pandas.DataFrame(values, columns=[f"c{index}" for index in range(16)])
        peer = optional("sklearn.covariance").EmpiricalCovariance(store_precision=False)
        for name, table in (("pandas", frame), ("Polars", polars.DataFrame(values))):
            race(
                f"Mean and covariance of a {name} frame, {n_rows:,} x 16",
                lambda table=table: el.fit.gaussian(table),
                {"scikit-learn": lambda peer=peer, table=table: peer.fit(table)},
            )


def quality_cluster_traffic():
    """All bytes over the loopback interface, as the difference between a long fit and a short one."""
    array, distributed, psutil = optional("dask.array"), optional("distributed"), optional("psutil")
    n_partitions, n_steps = 16, 10

    def sent(table, start, steps):
        def counter():
            return sum(each.bytes_sent for name, each in psutil.net_io_counters(True).items() if name.startswith("lo"))

        before, began = counter(), time.perf_counter()
        el.fit.mixture(table, init=start, max_iter=steps, tol=0)
        return np.array([counter() - before, time.perf_counter() - began])

    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, distributed.Client(cluster):
        for n_rows in (80_000, 800_000):
            rows, start = clusters(n_rows // n_partitions, 16, 16, 8.0)
            table = array.concatenate([array.from_array(rows) + shift / 1e3 for shift in range(n_partitions)]).persist()
            sent(table, start, 1)
            size, elapsed = (sent(table, start, 1 + n_steps) - sent(table, start, 1)) / n_steps
            figure(
                f"Bytes sent per EM step on 2 workers, {n_rows:,} x 16 in {n_partitions} partitions, 16 components",
                f"{size / 1e3:.0f} kB in {duration(elapsed)}",
                "under 100 kB a partition",
                size < 1e5 * n_partitions,
            )


def large_file_memory():
    """ELLIPSA_ROWS, ELLIPSA_COLUMNS and ELLIPSA_FORMATS set the files. They go in TMPDIR."""
    n_rows, width = int(os.environ.get("ELLIPSA_ROWS", 10**7)), int(os.environ.get("ELLIPSA_COLUMNS", 8))
    command = [sys.executable, "-c", MEASURE, sys.executable, "-c", "from ellipsa.cli import main; main()"]
    for extension in os.environ.get("ELLIPSA_FORMATS", "csv,parquet").split(","):
        with tempfile.TemporaryDirectory() as folder:
            source, output = Path(folder, f"table.{extension}"), Path(folder, f"output.{extension}")
            write_long_table(source, n_rows, width, missing=0.02)
            for verb in ("screen", "impute"):
                began = time.perf_counter()
                peak = int(subprocess.check_output([*command, verb, source, "-o", output]))
                elapsed = time.perf_counter() - began
                output.unlink()
                figure(
                    f"Peak memory of `ellipsa {verb} -o`, {n_rows:,} x {width}, {extension}",
                    f"{peak / 1e6:.0f} MB in {duration(elapsed)}",
                    "under 1 GB",
                    peak < 1e9,
                )
