import json
import os
from pathlib import Path

import hypothesis
import numpy as np
import pytest

ROOT = Path(__file__).parent.parent

hypothesis.settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def penguins_path():
    return ROOT / "examples" / "penguins.csv"


@pytest.fixture(scope="session")
def data():
    """The folder of real tables and reference answers, which is not part of the repository."""
    folder = Path(os.environ.get("ELLIPSA_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"the reference tables are not in {folder}; set ELLIPSA_DATA")
    return folder


@pytest.fixture(scope="session")
def reference(data):
    """Answers computed in R."""
    return json.loads((data / "reference.json").read_text())


@pytest.fixture(scope="session")
def orders():
    """A table with exact structure: a label that another settles, a total, and a five-point scale."""
    import pandas as pd

    rng = np.random.default_rng(0)
    currencies = {"KR": "KRW", "US": "USD", "JP": "JPY", "DE": "EUR", "FR": "EUR"}
    table = pd.DataFrame(
        {
            "country": rng.choice(list(currencies), 1000),
            "goods": rng.gamma(8, 10, 1000).round(2),
            "postage": rng.choice([0, 4.99, 12.5], 1000),
            "rating": rng.integers(1, 6, 1000).astype(float),
            "channel": rng.choice(list("abcdef"), 1000),
        }
    )
    return table.assign(currency=table.country.map(currencies), total=(table.goods + table.postage).round(2))
