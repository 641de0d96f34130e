"""`gbm serve` with the tools that move analysts' tables: psql, SQLAlchemy, pandas, ADBC, Polars, asyncpg and dbt."""

import asyncio
import datetime as dt
import math
import os
import shutil
import subprocess
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import adbc_driver_postgresql.dbapi as adbc
import asyncpg
import pandas as pd
import polars as pl
import psycopg2
import pytest
import sqlalchemy
from polars.testing import assert_frame_equal

import polars_gbm as gbm

DBT = Path(__file__).parents[2] / ".venv/dbt/bin/dbt"
ORDERS = pl.DataFrame(
    {
        "id": [1, 2, 3],
        "note": ['a,"b"\n\\.', None, "東\t"],
        "amount": [0.1 + 0.2, -math.inf, None],
        "is_paid": [True, None, False],
        "day": [dt.date(2024, 2, 29), None, dt.date(1969, 7, 20)],
        "seen": [None, dt.datetime(2024, 2, 29, 1, 2, 3, 4), dt.datetime(1999, 1, 1)],
    }
)


@pytest.fixture
def orders(server):
    ORDERS.write_parquet(server.root / "orders.parquet")
    return server.start(setup="CREATE TABLE orders AS SELECT * FROM 'orders.parquet'")


def stored_rows(server, table):
    with server.connect() as connection:
        return connection.execute(f"SELECT * FROM {table} ORDER BY id").fetchall()


@pytest.mark.parametrize("options", ["", "CSV HEADER", "WITH (FORMAT csv, DELIMITER ';', NULL 'NA')", "BINARY"])
def test_psql_copies_what_postgres_reads_and_reads_what_postgres_copies(orders, pg, options):
    ours, theirs = orders.shell.folder / "ours", orders.shell.folder / "theirs"
    orders.psql("-c", rf"\copy (SELECT * FROM orders ORDER BY id) TO '{ours}' {options}")
    create = "CREATE TABLE copied (id BIGINT, note TEXT, amount FLOAT8, is_paid BOOL, day DATE, seen TIMESTAMP);\n"
    copy_in_and_out = f"\\copy copied FROM '{ours}' {options}\n\\copy copied TO '{theirs}' {options}\n"
    pg.run_program("psql", "-X", "-v", "ON_ERROR_STOP=1", stdin=create + copy_in_and_out)
    assert pg.rows("SELECT * FROM copied ORDER BY id") == ORDERS.rows()
    assert "COPY 3" in orders.psql("-c", create, "-c", rf"\copy copied FROM '{theirs}' {options}").stdout
    assert stored_rows(orders, "copied") == ORDERS.rows()


def test_a_copy_with_one_bad_row_adds_none(orders):
    with orders.connect() as connection:
        with (
            pytest.raises(Exception, match="seven") as caught,
            connection.cursor().copy("COPY orders (id) FROM STDIN") as copy,
        ):
            copy.write("".join(f"{n}\n" for n in range(50_000)) + "seven\n")
        assert caught.value.sqlstate == "22P02"
        assert connection.execute("SELECT count(*) FROM orders").fetchone() == (3,)


def test_psycopg2_sends_a_model_and_special_numbers(orders):
    model = gbm.fit(pl.DataFrame({"x": range(99), "y": range(99)}), "y", n_trees=3)
    with closing(psycopg2.connect(orders.url())) as connection, connection.cursor() as cursor:
        cursor.execute("CREATE MODEL sent AS SELECT %s", [bytes(model)])
        cursor.execute("SELECT gbm_predict('sent', {x: %s})", [7])
        assert cursor.fetchone() == (model.predict(pl.DataFrame({"x": [7]}))[0],)
        values = (math.inf, -math.inf, "a\\b'c", dt.date(2024, 2, 29), dt.datetime(2024, 2, 29, 1, 2, 3), [1, 2], None)
        cursor.execute("SELECT %s, %s, %s, %s, %s, %s, %s", values)
        assert cursor.fetchone() == values
        cursor.execute("SELECT %s, '1234567890123456789012345678901234.5678'::DECIMAL(38, 4)", [b"\1\2"])
        assert [(bytes(a), b) for a, b in cursor] == [(b"\1\2", Decimal("1234567890123456789012345678901234.5678"))]
        connection.rollback()
        cursor.execute("SHOW MODELS")
        assert cursor.fetchall() == []


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_pandas_reads_and_writes_tables_through_sqlalchemy(orders, driver):
    engine = sqlalchemy.create_engine(orders.url(f"postgresql+{driver}"))
    frame = pd.read_sql_table("orders", engine)
    assert_frame_equal(pl.from_pandas(frame), ORDERS, check_dtypes=False)
    frame["day"] = frame["day"].dt.date
    for if_exists, n_copies in [("fail", 1), ("append", 2), ("replace", 1)]:
        frame.to_sql("Copy", engine, index=False, if_exists=if_exists)
        assert stored_rows(orders, '"Copy"') == [row for row in ORDERS.rows() for _ in range(n_copies)]
    # By default pandas stores its index as a column, and creates a database index on it.
    frame[["id"]].to_sql("indexed", engine)
    assert pd.read_sql("SELECT * FROM indexed", engine).to_dict("list") == {"index": [0, 1, 2], "id": [1, 2, 3]}
    assert sorted(sqlalchemy.inspect(engine).get_table_names()) == ["Copy", "indexed", "orders"]
    engine.dispose()


def test_adbc_reads_and_ingests_arrow_tables(orders):
    with adbc.connect(orders.url()) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT * FROM orders ORDER BY id")
        assert_frame_equal(pl.DataFrame(cursor.fetch_arrow_table()), ORDERS)
        cursor.execute("SELECT note FROM orders WHERE id = $1", [3])
        assert cursor.fetchall() == [("東\t",)]
        assert cursor.adbc_ingest("ingested", ORDERS.to_arrow()) == 3
        connection.commit()
    assert stored_rows(orders, "ingested") == ORDERS.rows()


@pytest.mark.parametrize("engine", ["connectorx", "adbc"])
def test_polars_reads_by_uri(orders, engine):
    assert_frame_equal(pl.read_database_uri("SELECT * FROM orders ORDER BY id", orders.url(), engine=engine), ORDERS)


@pytest.mark.parametrize("engine", ["sqlalchemy", "adbc"])
def test_polars_writes_by_uri(orders, engine):
    for _ in range(2):
        ORDERS.write_database("written", orders.url(), engine=engine, if_table_exists="replace")
    assert stored_rows(orders, "written") == ORDERS.rows()


def test_asyncpg_pools_connections_and_follows_a_change_of_type(orders):
    async def use_pool():
        async with asyncpg.create_pool(orders.url(), min_size=1, max_size=1) as pool:
            async with pool.acquire() as connection:
                await connection.execute("SELECT set_config('TimeZone', 'Asia/Tokyo', false)")
                assert await connection.fetchval("SHOW timezone") == "Asia/Tokyo"
                async with connection.transaction():
                    await connection.execute("CREATE TABLE t AS SELECT 1 AS x")
                    await connection.copy_records_to_table("t", records=[(2,), (3,)])
                    await connection.executemany("INSERT INTO t VALUES ($1)", [(4,), (5,)])
            assert await pool.fetchval("SHOW timezone") == "UTC"
            assert await pool.fetchval("SELECT max(x) FROM t") == 5
            await pool.execute("CREATE OR REPLACE TABLE t AS SELECT 1.5::DOUBLE AS x")
            assert await pool.fetchval("SELECT max(x) FROM t") == 1.5
            assert await pool.fetchval("SELECT count(*) FROM orders WHERE id = ANY($1::BIGINT[])", [1, 3]) == 2
            assert [tuple(row) for row in await pool.fetch("SELECT * FROM orders ORDER BY id")] == ORDERS.rows()

    asyncio.run(use_pool())


def test_dbt_builds_features_trains_a_model_and_scores(server, diamonds):
    project = shutil.copytree(Path(__file__).with_name("dbt"), server.shell.folder / "project")
    environment = os.environ | {"GBM_PORT": str(server.start().port), "GBM_PASSWORD": server.password}
    # The second build replaces what the first made.
    for _ in range(2):
        done = subprocess.run([DBT, "build"], cwd=project, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
    with server.connect() as connection:
        versions = connection.execute("SELECT version, is_current FROM gbm_models() ORDER BY version").fetchall()
        assert versions == [(1, False), (2, True)]
        prices = diamonds["price"].filter(diamonds["price"] % 10 == 0)
        count, correlation = connection.execute(
            "SELECT count(*), corr(price, estimate) FROM analytics.scores"
        ).fetchone()
        assert count == len(prices)
        assert correlation > 0.9
        assert connection.execute("SELECT count(*) FROM analytics.errors").fetchone() == (prices.n_unique(),)
