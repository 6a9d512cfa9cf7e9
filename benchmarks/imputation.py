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


def slope_coverage(n_rows, n_tables=300, draws=10):
    """Of Rubin's 95% interval for the slope of y on x, with 30% of x missing, more often where y is high."""
    rng, held = np.random.default_rng(n_rows), []
    for seed in range(n_tables):
        x = rng.normal(size=n_rows)
        y = 0.5 * x + rng.normal(size=n_rows)
        x[rng.random(n_rows) < 1 / (1 + np.exp(1.35 - 2 * y / y.std()))] = np.nan
        tables = el.impute(np.c_[y, x], draws=draws, rng=seed).draws
        fits = [np.polyfit(table[:, 1], y, 1, cov=True) for table in tables]
        lower, upper = el.pool(*zip(*fits, strict=True), df=n_rows - 2).interval()
        held.append(lower[0] <= 0.5 <= upper[0])
    return np.mean(held)


def quality_multiple_imputation():
    for n_rows in (100, 500):
        share = slope_coverage(n_rows)
        figure(f"Coverage of a pooled slope, {n_rows} rows", f"{share:.1%}", "93% to 97%", 0.93 <= share <= 0.97)


# Rows, columns, and the share of cells that are missing: in all columns, or in the first alone.
SHAPES = {
    "200 x 60": (200, 60, 0.15),
    "100 x 150": (100, 150, 0.15),
    "300 x 12, 60% missing": (300, 12, 0.6),
    "40 x 5": (40, 5, 0.2),
    "300 x 8, one column 92% missing": (300, 8, np.eye(8)[0] * 0.92),
}


def simulated_coverage(n_rows, width, share, n_tables):
    held = []
    for seed in range(n_tables):
        rng = np.random.default_rng([seed, 1])
        rows = rng.normal(size=(n_rows, 3)) @ rng.normal(size=(3, width)) + rng.normal(size=(n_rows, width))
        gappy, hidden = hide(rows, share, seed)
        cells = el.impute(gappy).cells
        held.append(np.mean((column(cells, "lower") <= rows[hidden]) & (rows[hidden] <= column(cells, "upper"))))
    return np.mean(held)


def quality_wide_and_thin():
    for name, shape in SHAPES.items():
        share = simulated_coverage(*shape, n_tables=2 if shape[1] > 50 else 30)
        figure(f"Coverage of 95% intervals, {name}", f"{share:.1%}", "92% to 98%", 0.92 <= share <= 0.98)


def audit_tables(n_rows=None):
    """The first rows of each, so that keys keep their groups and series their neighbours."""
    for path in sorted((data_folder().parent / "audit" / "tables").glob("*.csv.gz")):
        yield path.name.split(".")[0], optional("pandas").read_csv(path, nrows=n_rows)


def with_hidden_cells(table):
    """A tenth of the known cells of the numbers, and of the labels of up to 100 levels."""
    numbers = [name for name in table.select_dtypes("number") if table[name].nunique() > 1 and "ID" not in name]
    labels = [name for name in table.select_dtypes(exclude="number") if 1 < table[name].nunique() <= 100]
    hidden = table.notna() & table.columns.isin(numbers + labels) & (np.random.default_rng(0).random(table.shape) < 0.1)
    return table.mask(hidden), hidden, numbers, labels


def scored(filled, table, hidden, numbers, labels):
    """The mean over numbers of the RMSE in sds, and the share of labels that are wrong."""
    misses = ((filled[numbers].astype(float) - table[numbers]) / table[numbers].std())[hidden[numbers]]
    wrong = (filled[labels] != table[labels]).to_numpy()[hidden[labels].to_numpy(bool)]
    return np.sqrt((misses**2).mean()).mean(), wrong.mean() if len(wrong) else np.nan


def iterated_forests(gappy, numbers, labels, n_trees=20, n_rounds=2):
    """MissForest. Any other column is an input, as the rank of its text."""
    ensemble = optional("sklearn.ensemble")
    codes = gappy.apply(lambda cells: cells if cells.name in numbers else cells.rank(method="dense"))
    filled = codes.fillna(codes.median()).fillna(0)
    for name in (numbers + labels) * n_rounds:
        if (gaps := codes[name].isna()).any():
            kind = ensemble.RandomForestRegressor if name in numbers else ensemble.RandomForestClassifier
            forest, others = (
                kind(n_trees, max_features=0.33, min_samples_leaf=2, random_state=0),
                filled.drop(columns=name),
            )
            filled.loc[gaps, name] = forest.fit(others[~gaps], codes[name][~gaps]).predict(others[gaps])
    for name in labels:
        filled[name] = filled[name].map(dict(zip(codes[name].dropna(), gappy[name].dropna(), strict=True)))
    return filled


def quality_audit_errors():
    for name, table in audit_tables(1500):
        gappy, *rest = with_hidden_cells(table)
        ours = scored(el.impute(gappy, fill_all=True).table, table, *rest)
        peer = scored(iterated_forests(gappy, *rest[1:]), table, *rest)
        said = ["{:.3f}; {:.1%}".format(*each) for each in (ours, peer)]
        figure(f"RMSE and wrong labels, {name}", said[0], "no worse", ours[0] <= peer[0], f"iterated forests {said[1]}")


def quality_audit_coverage():
    """A cell that a key or a formula settles gets a point, which is right nearly always, so those are counted apart."""
    for name, table in audit_tables(1500):
        gappy, hidden, numbers, _ = with_hidden_cells(table)
        cells = el.impute(gappy, fill_all=True).cells
        cells = cells[cells.column.isin([each for each in numbers if table[each].nunique() > 20])]
        places = cells.row.to_numpy(), table.columns.get_indexer(cells.column)
        known, truths = hidden.to_numpy(bool)[places], table.to_numpy()[places].astype(float)
        held = ((cells.lower <= truths) & (truths <= cells.upper)).to_numpy()[known]
        points = np.isclose(cells.lower, cells.upper)[known]
        share, work = held[~points].mean(), f"Coverage of 95% intervals that are not points, {name}"
        said = f"{share:.1%}; {held.mean():.1%} with the {points.mean():.0%} that are"
        figure(work, said, "92% to 98%", 0.92 <= share <= 0.98)


def quality_audit_samples():
    for name, table in audit_tables():
        model = el.fit.table(table, history=False)
        found, near = el.findings(model.sample(1000, rng=0), against=model), model.nearness(table)
        share = found.row[found.probability >= 0.5].nunique() / 1000
        said = f"{share:.1%}; {near.sampled:.3f} against {near.held_out:.3f}"
        figure(f"Sampled rows with a likely error, and distance to a real row, {name}", said, "1%", share <= 0.01)
