"""el.screen: speed beside an isolation forest, ranking of labelled outliers, false alarms and blame."""

import numpy as np

import ellipsa as el
from benchmarks.harness import data_folder, figure, optional, race


def gaussian(rng, n, width):
    return rng.normal(size=(n, width)) @ rng.normal(size=(width, width))


def clustered(rng, n, width, count=5):
    owners = rng.integers(count, size=n)
    rows = np.empty((n, width))
    for cluster in range(count):
        shape = rng.uniform(0.5, 2) * np.eye(width) + rng.normal(size=(width, width)) / (2 * np.sqrt(width))
        rows[owners == cluster] = rng.normal(size=((owners == cluster).sum(), width)) @ shape + 6 * rng.normal(
            size=width
        )
    return rows


def lognormal(rng, n, width):
    return np.exp(0.6 * rng.normal(size=(n, 1)) + 0.8 * rng.normal(size=(n, width)))


def gamma(rng, n, width):
    return rng.gamma(rng.uniform(1, 4, width), size=(n, width))


def with_gaps(make, share):
    def made(rng, n, width):
        rows = make(rng, n, width)
        return np.where(rng.random(rows.shape) < share, np.nan, rows)

    return made


CLEAN = {
    "Gaussian, 2,000 x 8": (gaussian, 2000, 8),
    "Gaussian, 150 x 4": (gaussian, 150, 4),
    "Gaussian, 20% missing": (with_gaps(gaussian, 0.2), 2000, 8),
    "5 clusters, 2,000 x 6": (clustered, 2000, 6),
    "log-normal, 2,000 x 6": (lognormal, 2000, 6),
    "gamma, 2,000 x 6": (gamma, 2000, 6),
    "wide, 200 x 30": (gaussian, 200, 30),
    "wide, 100 x 150": (gaussian, 100, 150),
}


# Clean tables that mixtures describe less well.
AWKWARD = {
    "linear mixes of gammas": (lambda rng, n, width: gamma(rng, n, width) @ rng.normal(size=(width, width)), 2000, 6),
    "Student's t with 5 degrees of freedom": (lambda rng, n, width: rng.standard_t(5, (n, width)), 2000, 6),
    "uniform": (lambda rng, n, width: rng.random((n, width)), 2000, 6),
    "0/1 columns, a tenth of them 1": (lambda rng, n, width: 1.0 * (rng.random((n, width)) < 0.1), 2000, 8),
}


def column(result, name):
    return result[name].to_numpy(zero_copy_only=False)


def speed_screen():
    forest = optional("sklearn.ensemble").IsolationForest
    pandas = optional("pandas")
    rng = np.random.default_rng(0)
    for name, rows, target in [
        ("1M x 16, Gaussian", gaussian(rng, 10**6, 16), 3),
        ("1M x 16, 8 clusters", clustered(rng, 10**6, 16, 8), 3),
        ("600,000 x 24, 5 clusters", clustered(rng, 600_000, 24), 3),
        ("500,000 x 12, log-normal, pandas", pandas.DataFrame(lognormal(rng, 500_000, 12)), 3),
        ("100,000 x 40, log-normal, pandas", pandas.DataFrame(lognormal(rng, 10**5, 40)), 1),
        ("200 x 8", gaussian(rng, 200, 8), 1),
        ("200 x 60", gaussian(rng, 200, 60), 1),
    ]:
        peer = {
            "IsolationForest": lambda rows=rows: (
                forest(n_jobs=-1 if len(rows) > 1000 else None).fit(rows).score_samples(rows)
            )
        }
        race(f"el.screen, {name}", lambda rows=rows: el.screen(rows), peer, target)


def outlier_aucs(seed=0):
    auc = optional("sklearn.metrics").roc_auc_score
    own, against = [], []
    for path in sorted((data_folder() / "outliers").iterdir()):
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        rows, labels = table[:, :-1], table[:, -1]
        own.append(auc(labels, column(el.screen(rows, rng=seed), "score")))
        clean = np.random.default_rng(seed).permutation(np.flatnonzero(labels == 0))
        reference = np.isin(np.arange(len(rows)), clean[: len(clean) // 2])
        result = el.screen(rows[~reference], against=rows[reference], rng=seed)
        against.append(auc(labels[~reference], column(result, "score")))
    return np.array(own), np.array(against)


def quality_ranking():
    own, against = (each.mean() for each in outlier_aucs())
    figure("Mean ROC AUC, 14 ODDS tables, each on its own", f"{own:.3f}", "0.85", own >= 0.85)
    figure("The same, against half of the clean rows", f"{against:.3f}", "0.90", against >= 0.9)


def false_alarms(make, n, width, total=8000):
    """The shares flagged on its own and against a reference of n rows, over tables of about `total` rows in all."""
    own, against = [], []
    for seed in range(max(1, total // n)):
        rows = make(np.random.default_rng(seed), n + max(n, 500), width)
        own.append(column(el.screen(rows[:n]), "flagged").mean())
        against.append(column(el.screen(rows[n:], against=rows[:n]), "flagged").mean())
    return np.mean(own), np.mean(against)


def quality_false_alarms():
    for name, (make, n, width) in (CLEAN | AWKWARD).items():
        shares = false_alarms(make, n, width, min(8000, 20 * n))
        met = all(0.003 <= share <= 0.02 for share in shares)
        figure(f"Flagged at alpha 0.01, {name}: alone; against", "{:.1%}; {:.1%}".format(*shares), "0.3% to 2%", met)


def wrong_cells(kind, seed, count=40):
    """Spoil one number in each of a few rows of abalone. Returns the columns, and whether each was blamed."""
    table = optional("pandas").read_csv(data_folder() / "abalone.csv").astype({"rings": float})
    rng = np.random.default_rng(seed)
    rows, names = rng.choice(len(table), count, replace=False), rng.choice(table.columns[1:], count)
    spoiled = table.copy()
    for row, name in zip(rows, names, strict=True):
        cells = table[name].to_numpy()
        if kind == "far":
            spoiled.loc[row, name] = cells.max() + rng.uniform(1, 5) * np.ptp(cells)
        else:
            spoiled.loc[row, name] = rng.choice(cells[np.abs(cells - cells[row]) > 1.5 * cells.std()])
    return names, (el.screen(spoiled)["column"].iloc[rows] == names).to_numpy()


def quality_blame():
    for kind, target in (("far", 0.98), ("swapped", 0.85)):
        share = np.mean([wrong_cells(kind, seed)[1] for seed in range(10)])
        figure(f"Wrong cells in abalone, flagged and blamed: {kind}", f"{share:.1%}", f"{target:.0%}", share >= target)
