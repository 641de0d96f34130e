"""Exported SQL in a real Postgres and in DuckDB, with the types that SQLite lacks, and in other time zones."""

from datetime import UTC, datetime, timedelta

import duckdb
import lightgbm
import numpy as np
import polars as pl
import pytest
import xgboost
from numpy.testing import assert_allclose

import polars_gbm as gbm

STEPS = np.random.default_rng(0).integers(0, 49, (4, 600))
START = datetime(2024, 3, 9)
ROWS = pl.DataFrame(
    {
        "flag": [[None, False, True][step % 3] for step in STEPS[0]],
        "moment": [(START + timedelta(hours=int(step))).replace(tzinfo=UTC) for step in STEPS[1]],
        "local": [START + timedelta(hours=int(step)) for step in STEPS[2]],
        "day": [START.date() + timedelta(int(step) % 7) for step in STEPS[3]],
        "y": 20.0 * (STEPS[0] % 3) + STEPS[1] + STEPS[2] + 9 * (STEPS[3] % 7 % 2),
    }
).with_row_index()
COLUMNS = '(index INT, flag BOOLEAN, moment TIMESTAMPTZ, "local" TIMESTAMP, day DATE, y FLOAT8)'


def models():
    features, flags = ["flag", "moment", "local", "day"], ROWS.select(pl.col("flag").cast(pl.Float64)).to_pandas()
    yield gbm.fit(ROWS, "y", features, n_trees=20)
    yield gbm.fit(ROWS, "y", features, n_trees=20, categorical=features)
    yield gbm.Model.from_lightgbm(lightgbm.train({"verbose": -1}, lightgbm.Dataset(flags, ROWS["y"].to_numpy()), 2))
    yield gbm.Model.from_xgboost(xgboost.train({}, xgboost.DMatrix(flags, ROWS["y"].to_numpy()), 2))


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Asia/Kolkata"])
def test_booleans_and_times_give_the_same_predictions_in_any_time_zone(postgres, zone):
    load = f"CREATE TEMP TABLE t {COLUMNS}; COPY t FROM STDIN CSV HEADER;\n{ROWS.write_csv()}\\.\n"
    for model in models():
        query = f"SET TimeZone = '{zone}'; SELECT {model.export('sql')} FROM t ORDER BY index"
        expected = ROWS.select(gbm.predict(model)).to_series()
        assert_allclose(list(map(float, postgres.psql(load + query).split())), expected, rtol=1e-11)
        with duckdb.connect() as connection:
            connection.register("t", ROWS.to_arrow())
            assert_allclose([value for (value,) in connection.execute(query).fetchall()], expected, rtol=1e-11)
