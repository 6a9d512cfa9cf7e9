"""el.impute and sampling from a table model, beside iterated regressions and random forests."""

import warnings

import numpy as np

import ellipsa as el
from benchmarks.harness import data_folder, figure, optional, race
from benchmarks.screening import clustered, column

TABLES = ("iris", "wine", "wdbc", "diabetes", "penguins", "concrete", "abalone", "marks", "faithful")


def read(name):
    return optional("pandas").read_csv(data_folder() / f"{name}.csv")


def iterative(**choices):
    optional("sklearn.experimental.enable_iterative_imputer")
    imputer = optional("sklearn.impute").IterativeImputer(random_state=0, **choices)

    def impute(rows):
        with warnings.catch_warnings(action="ignore"):
            return imputer.fit_transform(rows)

    return impute


def hide(rows, share, seed=0):
    hidden = np.random.default_rng(seed).random(rows.shape) < share
    return np.where(hidden, np.nan, rows), hidden


def standardised(name):
    rows = (
        read(name).select_dtypes("number").drop(columns=["year", "cultivar"], errors="ignore").dropna().to_numpy(float)
    )
    return (rows - rows.mean(axis=0)) / rows.std(axis=0)


def error(filled, rows, hidden):
    return np.sqrt(np.mean((filled - rows)[hidden] ** 2))


def speed_impute():
    rng = np.random.default_rng(0)
    for n, width, target in ((50_000, 16, 3), (200, 8, 1)):
        rows = clustered(rng, n, width)
        gappy, hidden = hide(rows, 0.1)
        ours, peer = (lambda gappy=gappy: el.impute(gappy).table), (lambda gappy=gappy: iterative()(gappy))
        errors = [error(each(), rows, hidden) for each in (ours, peer)]
        work = "el.impute, {:,} x {}, 10% missing (RMSE {:.2f}, the peer's {:.2f})".format(n, width, *errors)
        race(work, ours, {"IterativeImputer": peer}, target)


def error_and_coverage(name, seed=0):
    rows = standardised(name)
    gappy, hidden = hide(rows, 0.15, seed)
    result = el.impute(gappy)
    covered = (column(result.cells, "lower") <= rows[hidden]) & (rows[hidden] <= column(result.cells, "upper"))
    continuous = np.array([len(np.unique(cells)) > 20 for cells in rows.T])[np.nonzero(hidden)[1]]
    return error(result.table, rows, hidden), covered[continuous].mean()


def forest_error(name, seed=0):
    forest = optional("sklearn.ensemble").RandomForestRegressor(
        50, max_features=0.5, min_samples_leaf=2, random_state=0
    )
    rows = standardised(name)
    gappy, hidden = hide(rows, 0.15, seed)
    return error(iterative(estimator=forest, max_iter=4)(gappy), rows, hidden)


def quality_numbers():
    ours = np.mean([error_and_coverage(name)[0] for name in TABLES])
    peer = np.mean([forest_error(name) for name in TABLES])
    work = "Imputation RMSE, 9 tables, 15% missing"
    figure(
        work, f"{ours:.3f}", "5% lower", ours <= 0.95 * peer, f"iterated forests {peer:.3f}", f"{ours / peer - 1:.1%}"
    )
    coverages = [np.mean([error_and_coverage(name, seed)[1] for seed in range(4)]) for name in TABLES]
    low, high = min(coverages), max(coverages)
    figure(
        "Coverage of 95% intervals, each table", f"{low:.1%} to {high:.1%}", "92% to 98%", low >= 0.92 and high <= 0.98
    )


def category_accuracies(name, target, seeds=5):
    """Ours and a random forest's, with a fifth of one column hidden at a time."""
    table = read(name).dropna().reset_index(drop=True)
    others = optional("pandas").get_dummies(table.drop(columns=target))
    forest = optional("sklearn.ensemble").RandomForestClassifier(random_state=0)
    folds, right = np.random.default_rng(0).permutation(len(table)) % 5, []
    for hidden in (folds == fold for fold in range(seeds)):
        ours = el.impute(table.assign(**{target: table[target].mask(hidden)})).table[target][hidden]
        peer = forest.fit(others[~hidden], table[target][~hidden]).predict(others[hidden])
        right.append([(ours == table[target][hidden]).mean(), (peer == table[target][hidden]).mean()])
    return np.mean(right, axis=0)


def quality_categories():
    for name, target in (("penguins", "species"), ("penguins", "island"), ("penguins", "sex"), ("abalone", "sex")):
        ours, peer = category_accuracies(name, target)
        figure(
            f"Imputed {target} in {name}", f"{ours:.1%}", "within 1 point", ours >= peer - 0.01, f"forest {peer:.1%}"
        )


def detectability(name):
    pandas, real = optional("pandas"), read(name).dropna()
    both = pandas.get_dummies(pandas.concat([real, el.fit.table(real).sample(len(real), rng=1)]))
    forest = optional("sklearn.ensemble").RandomForestClassifier(random_state=0)
    selection = optional("sklearn.model_selection")
    folds = selection.StratifiedKFold(5, shuffle=True, random_state=0)
    return selection.cross_val_score(forest, both, np.repeat([0, 1], len(real)), cv=folds, scoring="roc_auc").mean()


def quality_samples():
    for name in ("penguins", "abalone"):
        auc = detectability(name)
        figure(f"A forest's AUC, sampled against real rows of {name}", f"{auc:.2f}", "under 0.70", auc < 0.7)
