"""el.screen: speed beside an isolation forest, ranking of labelled outliers, false alarms and blame."""

import time

import numpy as np
from scipy import stats

import ellipsa as el
from benchmarks.harness import UnavailableError, data_folder, duration, figure, optional, race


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


def survey(rng, n, width):
    return np.where(rng.normal(size=(n, 1)) + rng.normal(size=(n, width)) > 0.8, "yes", "no")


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


# Clean tables that mixtures describe badly.
AWKWARD = {
    "linear mixes of gammas": (lambda rng, n, width: gamma(rng, n, width) @ rng.normal(size=(width, width)), 2000, 6),
    "Student's t with 5 degrees of freedom": (lambda rng, n, width: rng.standard_t(5, (n, width)), 2000, 6),
    "uniform": (lambda rng, n, width: rng.random((n, width)), 2000, 6),
    "Cauchy": (lambda rng, n, width: rng.standard_cauchy((n, width)), 2000, 6),
    "yes/no answers": (survey, 2000, 10),
    "0/1 columns, a tenth of them 1": (lambda rng, n, width: 1.0 * (rng.random((n, width)) < 0.1), 2000, 8),
}


def column(result, name):
    return result[name].to_numpy(zero_copy_only=False)


def speed_screen():
    forest = optional("sklearn.ensemble").IsolationForest
    pandas = optional("pandas")
    rng = np.random.default_rng(0)
    for name, rows, target in [
        ("2,000 x 10, Gaussian", gaussian(rng, 2000, 10), 0.5),
        ("5,000 x 30, log-normal", lognormal(rng, 5000, 30), 0.5),
        ("20,000 x 10, 5 clusters", clustered(rng, 20_000, 10), 0.5),
        ("20,000 x 60, log-normal", lognormal(rng, 20_000, 60), 0.5),
        ("1M x 16, Gaussian", gaussian(rng, 10**6, 16), 3),
        ("500,000 x 12, log-normal, pandas", pandas.DataFrame(lognormal(rng, 500_000, 12)), 3),
        ("200 x 8", gaussian(rng, 200, 8), 1),
    ]:
        peer = {
            "IsolationForest": lambda rows=rows: (
                forest(n_jobs=-1 if len(rows) > 1000 else None).fit(rows).score_samples(rows)
            )
        }
        race(f"el.screen, {name}", lambda rows=rows: el.screen(rows), peer, target)


def speed_screen_wide():
    rng = np.random.default_rng(0)
    el.screen(gaussian(rng, 300, 300))
    for width, limit in ((1000, 4.4), (3000, 60)):
        rows = rng.normal(size=(1000, 20)) @ rng.normal(size=(20, width)) + rng.normal(size=(1000, width))
        start = time.perf_counter()
        el.screen(rows)
        taken = time.perf_counter() - start
        figure(f"el.screen, 1,000 x {width:,}", duration(taken), f"{limit:g} s", taken <= limit)


def auc(labels, scores):
    """The chance that an outlier outranks an ordinary row."""
    return stats.mannwhitneyu(scores[labels == 1], scores[labels == 0]).statistic / (labels.sum() * (1 - labels).sum())


def made_up_aucs(own, n=1200, width=8):
    """Clustered rows, of which 20 are scattered, 20 have half their cells from another row, and 20 form a clump."""
    rng = np.random.default_rng(0)
    rows, reference = np.split(clustered(rng, 2 * n, width), 2)
    rows[:20] += 3 * rng.normal(size=(20, width))
    rows[20:40, : width // 2] = reference[np.abs(rows[20:40, :1] - reference[:, 0]).argmax(axis=1), : width // 2]
    rows[40:60] = rows[60] + 8 + rng.normal(size=(20, width)) / 2
    scores, kinds = column(el.screen(rows, against=None if own else reference), "score"), np.arange(n) // 20
    return {
        name: auc(1 * (kinds == kind)[kept := (kinds == kind) | (kinds > 2)], scores[kept])
        for kind, name in enumerate(("scattered", "mixed up", "clumped"))
    }


def outlier_aucs(seed=0):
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
        # A discrete table may have no set of rows as rare as alpha, and then fewer are flagged.
        least, target = (0.003, "0.3% to 2%") if name in CLEAN else (0, "under 2%")
        met = all(least <= share <= 0.02 for share in shares)
        figure(f"Flagged at alpha 0.01, {name}: alone; against", "{:.1%}; {:.1%}".format(*shares), target, met)


def quality_real_tables():
    folder = data_folder().parent / "audit" / "tables"
    if not folder.is_dir():
        raise UnavailableError("the audit tables are absent")
    shares = [column(el.screen(path), "flagged").mean() for path in sorted(folder.iterdir())]
    middle, most = np.median(shares), max(shares)
    work = f"Flagged at alpha 0.01 in {len(shares)} unedited real tables: median; most"
    figure(work, f"{middle:.1%}; {most:.1%}", "1.5%; 4%", middle <= 0.015 and most <= 0.04)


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
