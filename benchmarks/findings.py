"""el.findings: speed beside OutlierTree and an isolation forest, and how it grows with rows and labels."""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import ellipsa as el
from benchmarks.harness import audit_files, figure, optional, race, seconds
from benchmarks.repair import as_written
from benchmarks.screening import gaussian

# OutlierTree slows down greatly on columns of many labels, so it is timed with and without them. We always get them.
_MOST_PEER_LABELS = 100
# With them it had not finished after 100 s on the one table of this many rows.
_MOST_PEER_ROWS = 100_000


def speed_findings():
    pandas, tree = optional("pandas"), optional("outliertree").OutlierTree

    def peer(given):
        with warnings.catch_warnings(action="ignore"):
            return seconds(lambda: tree().fit(given, outliers_print=None, return_outliers=True), 0.1)

    ours = whole = reduced = 0.0
    for path in audit_files("tables/*"):
        table = pandas.read_csv(path)
        texts = [name for name in table if table[name].dtype.kind not in "if"]
        given = table.astype(dict.fromkeys(texts, object))
        ours += seconds(lambda table=table: el.findings(table), 0.5)
        reduced += (
            least := peer(given.drop(columns=[name for name in texts if table[name].nunique() > _MOST_PEER_LABELS]))
        )
        whole += peer(given) if len(table) < _MOST_PEER_ROWS else least
    race("el.findings, the 12 audit tables in all", ours, {"OutlierTree": whole}, 2)
    race("The same, with the peer spared every column of many labels", ours, {"OutlierTree": reduced}, 2)


def quality_calibration():
    pandas, found = optional("pandas"), []
    for path in audit_files("pairs/*.dirty.*"):
        dirty, clean = (as_written(each) for each in (path, str(path).replace(".dirty.", ".clean.")))
        cells = el.findings(dirty).dropna(subset="column")
        at = cells.row, dirty.columns.get_indexer(cells.column)
        written, true = (pandas.Series(each.to_numpy()[at], cells.index) for each in (dirty, clean))
        same = (written == true) | (pandas.to_numeric(written, "coerce") == pandas.to_numeric(true, "coerce"))
        found.append(cells.assign(wrong=~same))
    for low, high in ((0.5, 0.9), (0.9, 1)):
        band = pandas.concat(found).query("@low < probability <= @high")
        stated, wrong = band.probability.mean(), band.wrong.mean()
        work = f"Of {len(band):,} findings stated at {low} to {high} in the pairs: stated; wrong"
        figure(work, f"{stated:.1%}; {wrong:.1%}", "within 10 points", abs(stated - wrong) <= 0.1)


def speed_command():
    forest, rows = optional("sklearn.ensemble").IsolationForest, gaussian(np.random.default_rng(0), 10**6, 16)
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(
            pa.table({f"x{at}": column for at, column in enumerate(rows.T)}), path := Path(folder, "t.parquet")
        )
        command = [sys.executable, "-m", "ellipsa", "screen", str(path), "--cells", str(Path(folder, "cells.csv"))]
        peer = {"IsolationForest on the array": lambda: forest(n_jobs=-1).fit(rows).score_samples(rows)}
        race(
            "`ellipsa screen --cells`, 1M x 16, Parquet",
            lambda: subprocess.run(command, capture_output=True, check=True),
            peer,
            2,
        )


def orders(rng, n_rows, n_products):
    product = rng.integers(n_products, size=n_rows)
    names = np.array([f"item {name}" for name in rng.choice(10**9, n_products, replace=False)])
    price = (np.exp(rng.normal(3, 1, n_products))[product] * rng.normal(1, 0.02, n_rows)).round(2)
    return pa.table({"product": names[product], "price": price, "units": rng.integers(1, 9, n_rows)})


def speed_growth():
    rng = np.random.default_rng(0)
    for what, small, large in [
        ("rows", (200_000, 1000), (2_000_000, 1000)),
        ("labels", (200_000, 3000), (200_000, 30_000)),
    ]:
        first, second = (seconds(partial(el.findings, orders(rng, *shape))) for shape in (small, large))
        figure(f"el.findings, time for ten times the {what}", f"{second / first:.1f}x", "11x", second <= 11 * first)
