"""Drift: its power, its false alarms, its divergence and its speed."""

import numpy as np

import ellipsa as el
from benchmarks.harness import data_folder, figure, optional, race, seconds

ROWS, WIDTH = 500, 20


def table(rng, change=None, rows=ROWS):
    """18 numbers that share a factor, one of them skewed and one with gaps, and two categories."""
    numbers = np.sqrt(0.4) * rng.normal(size=(rows, 1)) + np.sqrt(0.6) * rng.normal(size=(rows, WIDTH - 2))
    columns = {f"x{index}": cells for index, cells in enumerate(numbers.T)}
    columns["x0"] = np.exp(columns["x0"])
    columns["x1"][rng.random(rows) < 0.1 + 0.15 * (change == "missing cells")] = np.nan
    columns["x2"] = {
        "a 0.5 sd shift": columns["x2"] + 0.5,
        "a doubled sd": columns["x2"] * 2,
        "a lost correlation": rng.permutation(columns["x2"]),
    }.get(change, columns["x2"])
    # Shares near a half are the hardest to tell apart.
    shares = [0.55, 0.225, 0.225] if change == "more of a category" else [0.4, 0.3, 0.3]
    return {**columns, "colour": rng.choice(["red", "green", "blue"], rows, p=shares), "sold": rng.random(rows) < 0.5}


CULPRITS = {
    "a 0.5 sd shift": "x2",
    "a doubled sd": "x2",
    "a lost correlation": "x2",
    "more of a category": "colour",
    "missing cells": "x1",
}


def quality_power():
    for seed, (change, culprit) in enumerate(CULPRITS.items()):
        rng = np.random.default_rng(seed)
        trials = 200 if culprit == "colour" else 30  # the category is near the target, so its rate needs more digits
        results = [el.drift(table(rng), table(rng, change)) for _ in range(trials)]
        found = sum(each.p_value < 0.01 and each.columns["column"][0].as_py() == culprit for each in results)
        work = f"Drift, {ROWS} rows a side, {change} in one column of {WIDTH}: found at p < 0.01 and named"
        figure(work, f"{found} of {trials}", "9 in 10", found >= 0.9 * trials)


def quality_random_halves():
    csv, rng = optional("pyarrow.csv"), np.random.default_rng(0)
    results = []
    for name in ("penguins", "abalone", "wdbc", "wine", "digits"):
        whole = csv.read_csv(data_folder() / f"{name}.csv")
        own = [el.drift(*map(whole.take, np.array_split(rng.permutation(len(whole)), 2))) for _ in range(20)]
        kl = np.mean([each.kl for each in own])
        figure(f"Drift between random halves of {name}: mean KL", f"{kl:.3f} nats", "near 0", kl < 0.1)
        results += own
    alarms = sum(each.p_value <= 0.05 for each in results)
    figure("Drift between random halves: p <= 0.05", f"{alarms} of {len(results)}", "about 5%", alarms <= 10)


def speed_drift():
    for rows in (200, 1_000_000):
        _race_drift(rows)


def _race_drift(rows):
    """Neither peer sees a change of dependence. The permutation test is out of reach on long tables."""
    stats, pandas = optional("scipy.stats"), optional("pandas")
    pooled = np.random.default_rng(0).normal(size=(2 * rows, 16))
    before, after = np.split(pooled, 2)
    after[:, 3] += 0.5

    def largest_shift(first, second, axis):
        return np.abs(pooled[first].mean(axis=-2) - pooled[second].mean(axis=-2)).max(axis=-1)

    def permutation_test():
        sides = np.arange(2 * rows).reshape(2, rows)
        return stats.permutation_test(sides, largest_shift, n_resamples=4999, batch=250, alternative="greater")

    if rows < 1000:
        peers = {"SciPy `permutation_test` of the means": seconds(permutation_test)}
    else:
        peers = {"SciPy `ks_2samp` by column": seconds(lambda: stats.ks_2samp(before, after))}
    frames = pandas.DataFrame(before), pandas.DataFrame(after)
    race(f"`el.drift`, {rows:,} x 16 a side", lambda: el.drift(before, after), peers)
    race(f"`el.drift`, {rows:,} x 16 a side, pandas", lambda: el.drift(*frames), peers)
