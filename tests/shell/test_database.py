"""A database folder keeps tables, views and models, and each statement changes them wholly or not at all."""

import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_gbm as gbm

FOLDER = ("--database", "shop.db")
EVERY_TYPE = """
    SELECT true AS a, 1::TINYINT AS b, 1.5::REAL AS c, 1.25::DECIMAL(30, 2) AS d, 'é' AS e, X'00ff' AS f,
        DATE '2024-02-29' AS g, TIMESTAMPTZ '2024-01-01 00:00:00Z' AS h, INTERVAL '1 month' AS i, [1, NULL] AS j,
        {x: 1, y: ['z']} AS k, MAP {'a': 1} AS l, arrow_cast('m', 'Dictionary(Int32, Utf8)') AS m, NULL AS n
"""


def data_files(shell):
    return list((shell.folder / "shop.db/data").iterdir())


def test_tables_views_and_schemas_last(shell):
    shell.results(
        *FOLDER,
        "-c",
        f"""CREATE SCHEMA "Sales"; CREATE TABLE "Sales"."a/../b" AS {EVERY_TYPE};
        CREATE TABLE t (id INT, note TEXT DEFAULT 'none'); INSERT INTO t (id) VALUES (1);
        CREATE VIEW v (n) AS SELECT count(*) FROM t; CREATE TEMP TABLE scratch AS SELECT 1;
        CREATE EXTERNAL TABLE stones STORED AS PARQUET LOCATION 'data/diamonds.parquet'""",
    )
    assert shell.rows('FROM "Sales"."a/../b"', *FOLDER) == shell.rows(EVERY_TYPE)
    assert shell.rows("INSERT INTO t (id) VALUES (2); SELECT * FROM t WHERE id = 2", *FOLDER) == [
        {"id": 2, "note": "none"}
    ]
    assert shell.rows("SELECT n, (SELECT count(*) FROM stones) AS m FROM v", *FOLDER) == [{"n": 2, "m": 53940}]
    assert "scratch" in shell.error(*FOLDER, "-c", "FROM scratch")
    assert stat.S_IMODE((shell.folder / "shop.db").stat().st_mode) == 0o700


def test_without_a_folder_the_shell_keeps_nothing(shell):
    shell.results("-c", "CREATE TABLE t AS SELECT 1")
    assert [path.name for path in shell.folder.iterdir()] == ["data"]


@pytest.mark.parametrize("folder", [FOLDER, ()], ids=["folder", "memory"])
def test_changes_give_what_duckdb_gives(shell, folder):
    statements = [
        "CREATE TABLE t AS SELECT x AS id, x % 7 AS k, nullif(x % 5, 0) AS v FROM range(2000000) AS r (x)",
        *(f"INSERT INTO t VALUES ({-n}, {n}, NULL)" for n in range(1, 40)),
        "DELETE FROM t WHERE v > 3",
        "UPDATE t SET k = v, v = k WHERE id % 1000 < 10",
        "DELETE FROM t WHERE k IN (SELECT max(k) FROM t WHERE id > 0)",
        "UPDATE t SET v = (SELECT count(*) FROM t) WHERE NOT EXISTS (SELECT 1 FROM t u WHERE u.id = t.id + 1)",
        "INSERT INTO t SELECT -id, k, v FROM t WHERE id > 1999000",
        "ALTER TABLE t RENAME TO u",
    ]
    query = (
        "SELECT k, count(*) AS n, count(v) AS known, sum(id) AS ids, sum(v * id) AS mix FROM u GROUP BY k ORDER BY k"
    )
    reference = duckdb.connect().execute(";".join([*statements, query])).fetchall()
    rows = shell.rows(";".join([*statements, query]), *folder)
    assert [tuple(map(row.get, ["k", "n", "known", "ids", "mix"])) for row in rows] == reference


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM t WHERE 1 / (id - 99999) < 1",
        "UPDATE t SET id = 1 / (id - 99999)",
        "INSERT INTO t SELECT 1 / (id - 99999) FROM t",
        "CREATE OR REPLACE TABLE t AS SELECT 1 / (id - 99999) AS id FROM t",
        "DROP TABLE t, nowhere",
        "BEGIN; DELETE FROM t",
    ],
)
def test_a_statement_that_fails_changes_nothing(shell, sql):
    shell.results(*FOLDER, "-c", "CREATE TABLE t AS SELECT value AS id FROM range(100000)")
    before = data_files(shell)
    shell.error(*FOLDER, "-c", sql)
    assert data_files(shell) == before
    assert shell.rows("SELECT sum(id) AS total FROM t", *FOLDER) == [{"total": sum(range(100_000))}]


def test_files_are_few_and_are_deleted_with_their_table(shell):
    shell.results(*FOLDER, "-c", "CREATE TABLE t (id INT);" + "INSERT INTO t VALUES (1);" * 200)
    assert 1 <= len(data_files(shell)) <= 16
    shell.results(*FOLDER, "-c", "DROP TABLE t")
    assert data_files(shell) == []


def test_a_view_reads_the_table_as_it_is_now(shell):
    start = "CREATE TABLE t AS SELECT 1 AS x; CREATE VIEW v AS SELECT * FROM t;"
    assert shell.rows(f"{start} CREATE OR REPLACE TABLE t AS SELECT 2.5 AS x; FROM v") == [{"x": 2.5}]
    assert shell.rows(f"{start} CREATE TEMP TABLE t AS SELECT 2 AS x; FROM v") == [{"x": 1}]
    assert "public.t" in shell.error("-c", f"{start} DROP TABLE t; FROM v")
    assert "itself" in shell.error("-c", f"{start} CREATE OR REPLACE VIEW v AS SELECT * FROM v; FROM v")


def test_a_table_that_holds_a_model_is_not_replaced_by_none(shell):
    train = "CREATE OR REPLACE TABLE m AS SELECT gbm_train(value, {x: -value}, {n_trees: 2}) AS model FROM range(%d)"
    shell.results(*FOLDER, "-c", train % 99)
    assert "no model" in shell.error(*FOLDER, "-c", train % 0)
    assert shell.rows("SELECT count(model) AS n FROM m", *FOLDER) == [{"n": 1}]


def test_a_folder_that_cannot_be_used_is_refused_and_left_alone(shell):
    shell.results(*FOLDER, "-c", "CREATE TABLE t AS SELECT value FROM range(999)")
    assert "other files" in shell.error("--database", "data", "-c", "SELECT 1")

    (file,) = data_files(shell)
    whole = file.read_bytes()
    file.write_bytes(whole[:-99])
    assert file.name in shell.error(*FOLDER, "-c", "SELECT sum(value) FROM t")
    file.write_bytes(whole)

    with closing(sqlite3.connect(shell.folder / "shop.db/catalog.sqlite")) as catalog:
        catalog.execute("PRAGMA user_version = 2")
    assert "later release" in shell.error(*FOLDER, "-c", "SELECT 1")
    with pytest.raises(ValueError, match="later release"):
        gbm.Model.load(shell.folder / "shop.db", name="any")
    (shell.folder / "shop.db/catalog.sqlite").unlink()
    shell.error(*FOLDER, "-c", "SELECT 1")
    assert file.read_bytes() == whole


def test_one_process_has_a_folder_at_a_time(server):
    server.start()
    assert "another gbm" in server.shell.error("--database", "root/gbm.db", "-c", "SELECT 1")


@pytest.mark.parametrize("stored", sorted(Path(__file__).parents[1].glob("databases/v*")), ids=lambda path: path.name)
def test_a_stored_folder_opens_whole(shell, stored):
    shutil.copytree(stored / "shop.db", shell.folder / "shop.db")
    checks = Path(__file__).parents[1] / "databases/check.sql"
    done = shell.run(*FOLDER, "--format", "json", "-f", checks)
    assert (done.stderr, done.stdout) == ("", (stored / "results.json").read_text())
    scores = pl.DataFrame(shell.rows("FROM sales.scores", *FOLDER))
    model = gbm.Model.load(shell.folder / "shop.db", name="amount")
    assert_frame_equal(scores.with_columns(estimate=gbm.predict(model)), scores)
