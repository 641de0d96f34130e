"""`gbm serve` with real clients: psql, psycopg, Polars and the JDBC driver."""

import datetime as dt
import math
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import polars as pl
import psycopg
import pytest

import polars_gbm as gbm
from tests.docs.test_examples import ROOT, pages_with, script

STONES = """
    CREATE TABLE stones AS SELECT carat, cut, price FROM 'data/diamonds.parquet' LIMIT 999;
    CREATE VIEW dear AS SELECT * FROM stones WHERE price > 999;
"""
JDBC = Path(__file__).parents[2] / ".venv/jdbc"


@pytest.mark.parametrize("page", pages_with("sql"))
def test_the_manual_runs_through_psql(server, page):
    (server.root / "page.sql").write_text(script(page, "sql"))
    assert "ERROR" not in server.start().psql("-f", server.root / "page.sql").stderr


def test_the_python_example_in_the_manual(server, capsys):
    source = script(ROOT / "docs/reference/server.md", "python server").replace("5433", str(server.start().port))
    exec(source.replace("secret", server.password), {})
    assert 2000 < float(capsys.readouterr().out.strip("(,)\n")) < 4000


def test_psql_lists_and_describes_tables(server):
    with closing(sqlite3.connect(server.root / "crm.sqlite")) as crm:
        crm.execute("CREATE TABLE people (born DATE)")
    server.start(setup=f"{STONES} ATTACH 'crm.sqlite' AS crm")
    assert "public|stones|table" in server.psql("-c", r"\dt").stdout
    assert "public|dear|view" in server.psql("-c", r"\d").stdout
    assert "crm|people|table" in server.psql("-c", r"\dt crm.*").stdout
    assert "born|date" in server.psql("-c", r"\d crm.people").stdout
    columns = [line.split("|")[:2] for line in server.psql("-c", r"\d stones").stdout.splitlines()[2:]]
    assert columns == [["carat", "double precision"], ["cut", "text"], ["price", "bigint"]]


VALUES = [
    True, -3, 2**40, 2**70, 0.1 + 0.2, math.inf, 1e-300, Decimal("-12.50"), "it's $1; \\ 東", "", b"\0\xff", None,
    dt.date(1969, 7, 20), dt.time(1, 2, 3, 4), dt.datetime(2024, 2, 29, 1, 2, 3, 4), dt.timedelta(1, 2, 3),
    Decimal("1e-12"), Decimal("-2.5E-7"), Decimal("1.5e+20"),
    dt.datetime(2024, 7, 1, tzinfo=dt.timezone(dt.timedelta(hours=5.5))), [1, None, 3], [0.5],
]  # fmt: skip


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
@pytest.mark.parametrize("binary", [False, True])
def test_parameters_round_trip(server, placeholder, binary):
    with server.start().connect(options="-c timezone=Asia/Kolkata") as connection:
        assert [
            connection.execute(f"SELECT {placeholder}", [value], binary=binary).fetchone()[0] for value in VALUES
        ] == VALUES
        texts = ["a b", None, "NULL", '"{', ""]
        assert connection.execute(f"SELECT {placeholder}::TEXT[]", [texts], binary=binary).fetchone() == (texts,)


def test_small_integers_do_not_wrap_and_a_list_of_text_filters(server):
    with server.start().connect() as connection:
        assert connection.execute("SELECT %s * %s, %s * %s", [300, 300, 10**5, 10**5]).fetchone() == (90_000, 10**10)
        sql = "SELECT count(*) FROM 'data/diamonds.parquet' WHERE cut = ANY(%s) AND color <> ALL(%s)"
        assert connection.execute(sql, [["Fair", "none"], ["D"]]).fetchone() == (1447,)
        nine_days = "SELECT TIMESTAMP '2024-01-10' - TIMESTAMP '2024-01-01' > %s"
        assert [connection.execute(nine_days, [dt.timedelta(days)]).fetchone()[0] for days in (8, 10)] == [True, False]


def test_a_model_is_a_parameter_and_structs_are_json(server, diamonds):
    stones, notices = diamonds[:999], []
    # Without autocommit psycopg sends BEGIN, and it prepares a statement that it has seen five times.
    with server.start(setup=STONES).connect(autocommit=False) as connection:
        connection.add_notice_handler(lambda notice: notices.append((notice.severity, notice.message_primary)))
        train = "SELECT gbm_train(price, s.*, {n_trees: %s, objective: %s}) FROM stones s WHERE cut != %s"
        (model,) = connection.execute(train, [5, "huber", "x"]).fetchone()
        assert model == bytes(gbm.fit(stones, "price", ["carat", "cut"], n_trees=5, objective="huber"))
        for rows in range(1, 9):
            rows_returned = connection.execute(
                "SELECT gbm_predict(%s, s.*) FROM stones s LIMIT %s", [model, rows]
            ).fetchall()
            assert [prediction for (prediction,) in rows_returned] == gbm.Model(model).predict(stones[:rows]).to_list()
        importance, summary = connection.execute(
            "SELECT gbm_importance(%(m)s) AS a, gbm_summary(%(m)s) AS b", {"m": model}
        ).fetchone()
        assert importance == gbm.Model(model).importance().to_dicts()
        assert summary["features"] == ["carat", "cut"]
        cursor = connection.execute("SELECT unnest(unnest(gbm_importance(%s)))", [model])
        assert [column.name for column in cursor.description] == ["feature", "gain", "splits", "cover"]

        notices.clear()
        (model,) = connection.execute("SELECT gbm_train(value, {a: 1}) FROM range(9)").fetchone()
        assert set(notices) == {("NOTICE", note) for note in gbm.Model(model).summary()["notes"]} != set()
        connection.execute("CREATE TABLE t (a INT, b TEXT)")
        connection.cursor().executemany("INSERT INTO t VALUES (%s, %s)", [(1, "x"), (None, None)])
        assert connection.execute("UPDATE t SET b = 'y' WHERE a = %s", ["1"]).rowcount == 1
        connection.commit()
        connection.execute("DELETE FROM t")
        connection.rollback()
        assert pl.read_database("SELECT * FROM t ORDER BY a", connection).rows() == [(1, "y"), (None, None)]


ERRORS = {
    "SELEC 1": "42601",
    "SELECT 'a": "42601",
    "SELECT * FROM nowhere": "42P01",
    "SELECT nothing FROM stones": "42703",
    "SELECT gbm_trian(price) FROM stones": "42883",
    "SELECT gbm_train(price, carat, {n_tree: 1}) FROM stones": "22023",
    "SELECT gbm_predict(X'00', carat) FROM stones": "22000",
    "SELECT price / 0 FROM stones": "22012",
    "SELECT cut::INT FROM stones": "22P02",
    "SELECT 1 / (20000 - value) FROM range(30000)": "22012",
    "CREATE TABLE stones AS SELECT 1": "42P07",
    "SET nothing = 1": "42704",
    "SET statement_timeout = 'soon'": "22023",
    "SET client_encoding = 'LATIN1'": "22023",
    "GRANT ALL ON stones TO bob": "0A000",
    "SELECT " + "1 + " * 200_000 + "1": "54001",
    "SELECT 1" + " UNION ALL SELECT 1, 2" * 20_000: "54001",
}


def test_an_error_has_its_sqlstate_and_the_connection_stays_usable(server):
    with server.start(setup=STONES).connect() as connection:
        for sql, code in ERRORS.items():
            for prepare in [False, True]:
                with pytest.raises(psycopg.Error) as caught:
                    connection.execute(sql, prepare=prepare)
                assert caught.value.sqlstate == code, (sql[:80], str(caught.value))
        assert connection.execute("SELECT " + "1 + " * 300 + "1 AS n").fetchone() == (301,)


def test_jdbc_browses_trains_and_scores(server):
    url = f"jdbc:postgresql://127.0.0.1:{server.start(setup=STONES).port}/any"
    java = shutil.which("java", path=os.pathsep.join([str(JDBC / "bin"), os.environ["PATH"]]))
    command = [
        java,
        "-cp",
        JDBC / "usr/share/java/postgresql.jar",
        Path(__file__).with_name("Client.java"),
        url,
        server.password,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    answers = dict(line.split("=", 1) for line in done.stdout.splitlines())
    assert {"int8", "text"} <= set(answers.pop("types").split())
    assert answers == dict.fromkeys(["keys", "imported", "exported", "indexes", "functions"], "") | {
        "session": "PostgreSQL public 2 true 63 false",
        "catalogs": "any",
        "schemas": "pg_catalog public",
        "tables": "stones:TABLE dear:VIEW",
        "columns": "carat:float8 cut:text price:int8",
        "who": "public:ann",
        "path": "public",
        "database": "any",
        "tree": "stones:carat stones:cut stones:price",
        "model": "bytea false",
        **{f"score{run}": 'true:2.50:2024-02-29:2024-02-29 01:02:03.5:{"x":7}' for run in range(8)},
        "fetched": "0 1 2 3 4",
    }
