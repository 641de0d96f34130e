"""Exported SQL in a real Postgres and in DuckDB, with the types that SQLite lacks, and in other time zones."""

import os
import shutil
import subprocess
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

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


@pytest.fixture(scope="module")
def postgres():
    """Runs SQL on a server of its own, which listens only in a temporary folder. `make test` installs one."""
    installed = [*Path("/usr/lib/postgresql").glob("*/bin"), Path(__file__).parents[2] / ".venv/postgres/bin"]
    programs = Path(shutil.which("initdb", path=os.pathsep.join([*map(str, installed), os.environ["PATH"]]))).parent
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        # Postgres refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None

        def run(program, *arguments, **options):
            return subprocess.check_output(
                [programs / program, *arguments], cwd=folder, user=user, text=True, **options
            )

        run("initdb", "--no-sync", "--username=test", "data")
        run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", f"-k {folder} -c listen_addresses=")
        try:
            yield lambda sql: run(
                "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-h", folder, "-U", "test", "postgres", input=sql
            )
        finally:
            run("pg_ctl", "stop", "-D", "data", "-m", "immediate")


def models():
    features, flags = ["flag", "moment", "local", "day"], ROWS.select(pl.col("flag").cast(pl.Float64)).to_pandas()
    yield gbm.fit(ROWS, "y", features, n_trees=20)
    yield gbm.fit(ROWS, "y", features, n_trees=20, categorical=features)
    yield gbm.Model.from_lightgbm(lightgbm.train({"verbose": -1}, lightgbm.Dataset(flags, ROWS["y"].to_numpy()), 2))
    yield gbm.Model.from_xgboost(xgboost.train({}, xgboost.DMatrix(flags, ROWS["y"].to_numpy()), 2))


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Asia/Kolkata"])
def test_booleans_and_times_score_alike_in_any_zone(postgres, zone):
    load = f"CREATE TEMP TABLE t {COLUMNS}; COPY t FROM STDIN CSV HEADER;\n{ROWS.write_csv()}\\.\n"
    for model in models():
        query = f"SET TimeZone = '{zone}'; SELECT {model.export('sql')} FROM t ORDER BY index"
        expected = ROWS.select(gbm.predict(model)).to_series()
        assert_allclose(list(map(float, postgres(load + query).split())), expected, rtol=1e-11)
        with duckdb.connect() as connection:
            connection.register("t", ROWS.to_arrow())
            assert_allclose([value for (value,) in connection.execute(query).fetchall()], expected, rtol=1e-11)
