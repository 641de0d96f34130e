import pytest

import polars_gbm as gbm
from tests.polars.tables import FEATURES, generated


@pytest.fixture(scope="session")
def table():
    return generated()


@pytest.fixture(scope="session")
def model(table):
    return gbm.fit(table, "y", FEATURES, n_trees=20)
