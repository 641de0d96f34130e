"""Fixtures that every Python suite shares. `make test` writes data/ first."""

from pathlib import Path

import polars as pl
import pytest

from tests.postgres import started

DATA = Path(__file__).parent.parent / "data"


@pytest.fixture(scope="session")
def data_folder():
    assert (DATA / "flights.parquet").exists(), "run `python examples/fetch_data.py` first"
    return DATA


@pytest.fixture(scope="session")
def diamonds(data_folder):
    return pl.read_parquet(data_folder / "diamonds.parquet")


@pytest.fixture(scope="session")
def flights(data_folder):
    return pl.read_parquet(data_folder / "flights.parquet")


@pytest.fixture(scope="session")
def postgres():
    with started() as server:
        yield server
