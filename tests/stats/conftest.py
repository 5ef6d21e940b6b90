import json
from pathlib import Path

import polars as pl
import pytest

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="session")
def r_results():
    """R's results on the simulated tables. fixtures/make.R writes both."""
    return json.loads((FIXTURES / "r.json").read_text())


@pytest.fixture(scope="session")
def scores():
    return pl.read_csv(FIXTURES / "scores.csv")


@pytest.fixture(scope="session")
def survey():
    return pl.read_csv(FIXTURES / "survey.csv")
