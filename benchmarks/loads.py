"""`check`: normal loads that fail, broken ones that are caught and named, and its speed beside `screen`."""

import collections

import numpy as np

import ellipsa as el
from benchmarks.harness import UnavailableError, data_folder, figure, optional, race
from ellipsa.analyses.checking import Past, check_load, open_load
from ellipsa.progress import silent

PAST, NEXT = 20, 6
# A table, the column of dates that cuts it, and the period.
TUNED = [
    ("taxi_trips", "pickup", "D"),
    ("hotel_bookings", "arrival_date", "W"),
    ("sensor_weather_nyc", "time_hour", "D"),
]
SEEN_ONCE = [
    ("retail_orders", "InvoiceDate", "D"),
    ("birdstrikes", "Flight Date", "M"),
    ("birdstrikes", "Flight Date", "Q"),
    ("payroll_county", "date_first_hired", "Y"),
    ("movies", "Release Date", "Q"),
]
HELD_OUT = [
    ("hotel_bookings", "arrival_date", "D"),
    ("sensor_weather_nyc", "time_hour", "W"),
    ("movies", "Release Date", "Y"),
]


def real_feed(name, column, period):
    pd = optional("pandas")
    path = data_folder().parent / "audit" / "tables" / f"{name}.csv.gz"
    if not path.exists():
        raise UnavailableError("the audit tables are absent")
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    periods = pd.to_datetime(table[column], utc=True).dt.tz_localize(None).dt.to_period(period)
    return [load for _, load in table.groupby(periods) if len(load) >= 20][1:-1]


def simulated_feed(seed, n_loads=PAST + NEXT):
    """Daily orders that grow, thin out at weekends, and drift in price and in their mix of channels."""
    pd, rng = optional("pandas"), np.random.default_rng(seed)
    size, weekend, growth = rng.choice([80, 400, 2000]), rng.choice([0.15, 0.5, 1]), rng.choice([0, 0.01, 0.03])
    prices, level, first, loads = rng.lognormal(3, 0.8, 300), 0.0, 1000, []
    for index, day in enumerate(pd.date_range("2024-01-15", periods=n_loads) + pd.Timedelta(days=seed)):
        n = (
            rng.poisson(size * (weekend if day.day_of_week > 4 else 1) * np.exp(growth * index + rng.normal(0, 0.1)))
            + 5
        )
        level += rng.normal(0, 0.02)
        product, quantity = rng.integers(0, min(300, 200 + 3 * index), n), 1 + rng.poisson(2, n)
        price = np.round(prices[product] * np.exp(level), 2)
        channel = rng.choice(["web", "shop", "phone"], n, p=rng.dirichlet([60, 30 + 30 * (day.day_of_week > 4), 10]))
        columns = {
            "order_id": first + np.arange(n),
            "placed": (day + pd.to_timedelta(np.sort(rng.integers(25_000, 80_000, n)), "s")).astype(str),
            "product": [f"P-{each:04}" for each in product],
            "channel": channel,
            "quantity": quantity,
            "price": price,
            "total": np.round(price * quantity, 2),
            "age": np.where(rng.random(n) < rng.beta(10, 90), np.nan, rng.normal(45, 12, n).round()),
        }
        loads.append(pd.DataFrame(columns))
        first += n
    return loads


def faults(load, past, rng):
    """Each fault's name, the broken load, and the columns that its report should name."""
    pd = optional("pandas")
    history = pd.concat(past)
    filled = [name for name in history if history[name].notna().mean() > 0.9]
    numbers = [
        n for n in filled if history[n].dtype.kind in "if" and history[n].nunique() > 30 and history[n].median() > 0
    ]
    labels = [n for n in filled if history[n].dtype.kind not in "if" and 1 < history[n].nunique() < 50]
    label, some = rng.choice(labels), rng.random(len(load)) < 0.3
    yield "labels in another case", load.assign(**{label: load[label].str.swapcase()}), [label]
    yield "one label throughout", load.assign(**{label: history[label].value_counts().index[-1]}), [label]
    yield "30% of labels lost", load.assign(**{label: load[label].mask(some)}), [label]
    yield "a column lost", load.drop(columns=label), [label]
    yield "half the rows twice", pd.concat([load, load.iloc[::2]]), [None]
    yield "half of the last load again", pd.concat([load, past[-1].iloc[::2]]), [None]
    yield "a tenth of the rows", load.sample(frac=0.1, random_state=rng), [None]
    yield "an older load again", past[-3], [None]
    if numbers:
        name = rng.choice(numbers)
        cells = load[name]
        changes = {
            "a thousandth": cells / 1000,
            "three times": cells * 3,
            "30% times 100": cells.mask(some, cells * 100),
            "30% are -999": cells.mask(some, -999),
            "30% are zero": cells.mask(some, 0),
            "signs reversed": -cells,
            "stuck at one value": cells.dropna().iloc[0],
            "numbers as words": "unknown",
        }
        yield from ((fault, load.assign(**{name: cells}), [name]) for fault, cells in changes.items())


def score(feeds, stretches=3, show=lambda feed, fault, result: None):
    """The shares of normal loads that fail, of broken ones that fail, and of those whose report names the column."""
    rng, tally = np.random.default_rng(0), collections.defaultdict(list)
    for feed, loads in feeds.items():
        spare = max(0, len(loads) - PAST - NEXT)
        for start in np.linspace(0, spare, min(stretches, 1 + spare // NEXT)).astype(int):
            past, following = loads[start : start + PAST], loads[start + PAST :][:NEXT]
            history = Past.of_loads(past)
            for fault, load, columns in [*(("", each, []) for each in following), *faults(following[0], past, rng)]:
                result = check_load(open_load(load), history, None, 0.01, (), silent)
                tally["caught" if fault else "failed"].append(not result.passed)
                if fault and not result.passed:
                    tally["named"].append(any(each.column in columns or each.kind == "stale" for each in result.found))
                show(feed, fault, result)
    return {name: (np.mean(each), len(each)) for name, each in tally.items()}


def quality_loads():
    groups = {
        "3 feeds used for tuning": lambda: {each: real_feed(*each) for each in TUNED},
        "5 feeds that led to two changes": lambda: {each: real_feed(*each) for each in SEEN_ONCE},
        "3 other cuts, held out": lambda: {each: real_feed(*each) for each in HELD_OUT},
        "12 simulated feeds held out": lambda: {seed: simulated_feed(seed) for seed in range(100, 112)},
    }
    for title, feeds in groups.items():
        found = score(feeds())
        for name, work, target, met in (
            ("failed", "Normal loads failed", "4%", found["failed"][0] <= 0.04),
            ("caught", "Broken loads caught", "93%", found["caught"][0] >= 0.93),
            ("named", "Of those caught, with the right column named", "", True),
        ):
            figure(f"{work}, {title}", f"{found[name][0]:.1%} of {found[name][1]}", target, met)


def speed_check():
    pd = optional("pandas")
    past = simulated_feed(0, 60)
    model, load = el.fit.table(pd.concat(past[:PAST])), pd.concat(past).sample(100_000, replace=True, random_state=0)
    race("`check`, 100,000 x 8", lambda: el.check(load, model), {"`screen`": lambda: model.screen(load)}, 0.8)
