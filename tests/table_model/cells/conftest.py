import numpy as np
import pandas as pd
import pytest

CITIES = {"Busan": "KR", "Seoul": "KR", "Lyon": "FR", "Marseille": "FR", "Toronto": "CA", "Osaka": "JP"}


def make_orders(rng, n=3000, n_products=150):
    """A clean table with keys, a lookup, a product, an ordering of dates, a skewed count and a mostly-zero column."""
    product, city = rng.integers(n_products, size=n), rng.choice(list(CITIES), n)
    price = (np.exp(rng.normal(3, 0.8, n_products))[product] * rng.normal(1, 0.02, n)).round(2)
    units = rng.geometric(0.25, n)
    ordered = np.datetime64("2021-01-01") + rng.integers(0, 700, n)
    return pd.DataFrame(
        {
            "order_id": [f"A{number:06}" for number in rng.permutation(n)],
            "product": [f"item-{number:04}" for number in rng.permutation(9000)[product]],
            "city": city,
            "country": [CITIES[name] for name in city],
            "price": price,
            "units": units,
            "total": (price * units).round(2),
            "weight": (units * rng.lognormal(0, 0.5, n_products)[product] * rng.normal(1, 0.05, n)).round(1),
            "refund": np.where(rng.random(n) < 0.02, rng.lognormal(3, 1, n).round(2), 0),
            "ordered": ordered.astype(str),
            "shipped": (ordered + rng.poisson(2, n)).astype(str),
        }
    )


def spoil(table, rng, share):
    """The table with slips in about this share of its cells, and which cells those are."""
    dirty = table.copy()
    for name in table.columns.drop("order_id"):
        rows = np.flatnonzero(rng.random(len(table)) < share)
        cells = table[name].to_numpy()[rows]
        if name in ("ordered", "shipped"):
            new = [f"{int(cell[:4]) + rng.choice([-100, -10, 10])}{cell[4:]}" for cell in cells]
        elif cells.dtype.kind in "if":
            slips = [cells * 10, cells * 100, -cells, np.full(len(rows), -999), rng.choice(table[name], len(rows))]
            new = np.choose(rng.integers(len(slips), size=len(rows)), slips).round(2)
        else:
            places, letters = rng.integers(2, size=len(rows)), rng.choice(list("bfhjkqvwxz"), len(rows))
            typos = [
                f"{cell[:at]}{letter}{cell[at + 1 :]}" for cell, at, letter in zip(cells, places, letters, strict=True)
            ]
            new = np.where(rng.random(len(rows)) < 0.7, typos, rng.choice(table[name], len(rows)))
        dirty.loc[rows, name] = new
    return dirty, (dirty != table).to_numpy()


@pytest.fixture
def sales(rng):
    return make_orders(rng)


@pytest.fixture(scope="session")
def makers():
    return make_orders, spoil
