"""`el.predict` and the Gaussian process beside scikit-learn: error, each tail's coverage, and speed."""

import numpy as np

import ellipsa as el
from benchmarks.harness import data_folder, figure, optional, race

# A file, its target, columns that would give the target away or name the row, and columns of dates.
TUNED = [
    ("abalone.csv", "rings", [], []),
    ("concrete.csv", "compressive_strength", [], []),
    ("penguins.csv", "body_mass_g", [], []),
    ("sachs.csv", "praf", [], []),
    ("houses_ames", "price", ["Order", "PID"], []),
    ("payroll_county", "current_annual_salary", [], ["date_first_hired"]),
    ("hotel_bookings", "avg_price_per_room", [], ["arrival_date"]),
    ("taxi_trips", "fare", ["total"], ["pickup", "dropoff"]),
    ("gapminder", "lifeExp", [], []),
    ("survey_youth_risk", "weight", [], []),
    ("sensor_weather_nyc", "pressure", [], ["time_hour"]),
    ("movies", "US Gross", ["Title", "Worldwide Gross"], ["Release Date"]),
]
SET_ASIDE = [
    ("diabetes.csv", "progression", [], []),
    ("airquality.csv", "Ozone", [], []),
    ("wdbc.csv", -3, [], []),
    ("birdstrikes", "Speed IAS in knots", [], ["Flight Date"]),
    ("clinical_flchain", "kappa", [], []),
    ("planes", "seats", ["tailnum"], []),
    ("retail_orders", "UnitPrice", ["InvoiceNo"], ["InvoiceDate"]),
]


def _read(name, target, unused, dates):
    """Up to 8,000 shuffled rows that both libraries read alike, and their target."""
    pandas, folder = optional("pandas"), data_folder()
    table = pandas.read_csv(folder / name if "." in name else folder.parent / "audit" / "tables" / f"{name}.csv.gz")
    target = table.columns[target] if isinstance(target, int) else target
    table = table.drop(columns=unused).dropna(subset=target).sample(frac=1, random_state=0)[:8000]
    for column in dates:
        table[column] = pandas.to_datetime(table[column], format="mixed", utc=True).astype("int64") / 1e9
    return table.drop(columns=target), table[target].to_numpy(float)


def _for_boosting(table):
    """Labels as categories, or as their codes where there are more than boosting takes."""
    labels = {name: table[name].astype("category") for name in table.select_dtypes(exclude="number")}
    return table.assign(**{name: own if own.nunique() < 256 else own.cat.codes for name, own in labels.items()})


def _with_gaps(table, share):
    return table.mask(np.random.default_rng(1).random(table.shape) < share)


def compare(table, y, gaps):
    """Our RMSE over boosting's, and the shares below and above 96% intervals."""
    table, n = _with_gaps(table, gaps), min(5000, int(0.7 * len(y)))
    ours, coded = el.predict(table[:n], y[:n], table[n:], level=0.96), _for_boosting(table)
    theirs = optional("sklearn.ensemble").HistGradientBoostingRegressor().fit(coded[:n], y[:n]).predict(coded[n:])
    ratio = np.linalg.norm(ours.prediction - y[n:]) / np.linalg.norm(theirs - y[n:])
    return ratio, np.mean(y[n:] < ours.lower), np.mean(y[n:] > ours.upper)


def _quality(tables, kind):
    results = [compare(*_read(*table), gaps) for table in tables for gaps in (0, 0.15)]
    (ratios, *tails), work = np.transpose(results), f"{len(tables)} {kind} tables, with and without gaps"
    mean = np.exp(np.log(ratios).mean())
    figure(f"RMSE over boosting's, geometric mean, {work}", f"{mean:.2f}", "0.97", mean <= 0.97)
    figure(f"RMSE over boosting's, worst, {work}", f"{ratios.max():.2f}", "1.15", ratios.max() <= 1.15)
    _tails(f"median of {work}", np.median(tails, axis=1))


def _tails(work, tails):
    met = all(0.013 <= tail <= 0.027 for tail in tails)
    figure(f"Below and above 96% intervals, {work}", ", ".join(map("{:.1%}".format, tails)), "1.3% to 2.7%", met)


def quality_tuned():
    _quality(TUNED, "tuned")


def quality_set_aside():
    _quality(SET_ASIDE, "set-aside")


def quality_centiles():
    rng = np.random.default_rng(0)
    age = rng.uniform(0, 18, 55_000)
    weight = (3 + 12 * np.sqrt(age)) * np.exp((0.1 + 0.015 * age) * rng.normal(size=len(age)))
    shares = el.predictor(age[:5000], weight[:5000]).predictive(age[5000:]).cdf(weight[5000:])
    _tails("a simulated growth chart", [np.mean(shares < 0.02), np.mean(shares > 0.98)])


def speed_predict():
    rng, ensemble = np.random.default_rng(0), optional("sklearn.ensemble")
    X, labels = rng.normal(size=(6000, 7)) + 0.5 * rng.normal(size=(6000, 1)), rng.integers([3, 8, 30], size=(6000, 3))
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + rng.normal(size=30)[labels[:, 2]] + 0.5 * rng.normal(size=6000)
    table = optional("pandas").DataFrame(X).add_prefix("x")
    table = _with_gaps(table.assign(**{f"label{j}": [f"kind {k}" for k in labels[:, j]] for j in range(3)}), 0.15)
    coded = _for_boosting(table)
    for kind, target, peer in [
        ("a number", y[:5000], ensemble.HistGradientBoostingRegressor),
        ("a class", y[:5000] > 0, ensemble.HistGradientBoostingClassifier),
    ]:
        race(
            f"Predict {kind}, 5,000 x 10 with labels and 15% gaps",
            lambda target=target: el.predict(table[:5000], target, table[5000:]),
            {
                "histogram boosting": lambda target=target, peer=peer: (
                    peer().fit(coded[:5000], target).predict(coded[5000:])
                )
            },
            0.3,
        )


def speed_gaussian_process():
    rng, module = np.random.default_rng(0), optional("sklearn.gaussian_process")
    X = rng.uniform(0, 3, (500, 5))
    y = np.sin(2 * X[:, 0]) * X[:, 1] + 0.2 * rng.normal(size=500)
    kernel = 1.0 * module.kernels.Matern(np.ones(5), nu=2.5) + module.kernels.WhiteKernel()
    peer = module.GaussianProcessRegressor(kernel, normalize_y=True)
    race("Gaussian process, 500 x 5", lambda: el.fit.gaussian_process(X, y), {"scikit-learn": lambda: peer.fit(X, y)})
