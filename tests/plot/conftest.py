import io

import pandas as pd
import pytest
from matplotlib.figure import Figure


@pytest.fixture
def ax():
    """Axes that are rendered after the test, which is when Matplotlib finds most faults."""
    figure = Figure(layout="constrained")
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="raw", dpi=30)


@pytest.fixture(scope="session")
def penguins(penguins_path):
    return pd.read_csv(penguins_path)
