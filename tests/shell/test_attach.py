"""`ATTACH`, with a real Postgres and Python's SQLite."""

import datetime as dt
import json
import signal
import sqlite3
import uuid
from contextlib import closing
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import polars_gbm as gbm
from tests.docs.test_examples import ROOT, script
from tests.shell.databases import Sqlite
from tests.shell.synchronisation import TIMEOUT, wait_until


def customers():
    random, start = np.random.default_rng(0), dt.datetime(2024, 3, 30, tzinfo=dt.UTC)
    rows = [
        {
            "Spend": Decimal(int(cents)) / 100,
            "ratio": int(cents) / 7,
            "visits": int(a),
            "Is Member": bool(b % 2),
            "seen": start + dt.timedelta(hours=int(cents), microseconds=int(a)),
            "joined": dt.date(2020, 1, 1) + dt.timedelta(int(b)),
            "tier": ["gold", 'it\'s "free"', "東京"][c % 3],
            "shop": str(uuid.UUID(int=(0xA + int(a % 4)) << 124)),
            "extra": json.dumps({"k": "abc"[b % 3]}),
            "y": float(cents / 300 + a + 3 * (b % 2) + 4 * (c % 3) + 5 * (a % 4 == 1) + 2 * (b % 3)),
        }
        for cents, a, b, c in random.integers(0, [2000, 12, 50, 9], (600, 4))
    ]
    return [dict.fromkeys(rows[0]) | {"y": 1.0}, *rows]


def test_a_table_gives_the_same_model_from_postgres_sqlite_and_parquet(shell, sqlite, pg):
    rows = customers()
    frame = pl.DataFrame(rows, schema_overrides={"Spend": pl.Decimal(8, 2)})
    frame.write_parquet(shell.folder / "customers.parquet")
    columns = """
        "Spend" NUMERIC(8, 2), ratio NUMERIC, visits {}, "Is Member" BOOLEAN, seen TIMESTAMPTZ, joined DATE,
        tier tier, shop UUID, extra JSONB, y FLOAT8"""
    pg.script(
        f"""CREATE TYPE tier AS ENUM ('gold', 'it''s "free"', '東京');
        CREATE TABLE "Customers" ({columns.format("SMALLINT")})"""
    )
    with pg.connect() as connection, connection.cursor().copy('COPY "Customers" FROM STDIN') as copy:
        for row in rows:
            copy.write_row(list(row.values()))
    # `visits` has no declared type, and its first value is NULL.
    sqlite.script(f'CREATE TABLE "Customers" ({columns.format("")})')
    india = dt.timezone(dt.timedelta(hours=5.5))
    texts = {Decimal: str, dt.date: str, dt.datetime: lambda moment: moment.astimezone(india).isoformat()}
    with closing(sqlite3.connect(sqlite.path)) as connection, connection:
        stored = [[texts.get(type(value), lambda same: same)(value) for value in row.values()] for row in rows]
        connection.executemany(f"INSERT INTO customers VALUES ({', '.join('?' * 10)})", stored)

    expected = gbm.fit(frame, "y", n_trees=30)
    assert len(expected.importance().filter(pl.col("gain") > 0)) == 9
    for attach, table in [(pg.attach, "db.Customers"), (sqlite.attach, "db.customers"), ("", "'customers.parquet'")]:
        shell.rows(f"{attach} COPY (SELECT gbm_train(y, c.*, {{n_trees: 30}}) AS model FROM {table} c) TO 'm.parquet'")
        assert pl.read_parquet(shell.folder / "m.parquet").item() == bytes(expected), attach


def test_models_and_scores_are_written_back(shell, db):
    call = "gbm_train(price, carat, cut, {n_trees: 5})"
    *_, count, tables = shell.results(
        "-c",
        rf"""{db.attach}
        CREATE TABLE db.stones AS SELECT row_number() OVER () AS id, carat, cut, price FROM 'data/diamonds.parquet';
        CREATE TABLE db.models AS SELECT {call} AS model FROM db.stones;
        CREATE TABLE db."Scores ""1"";" (id BIGINT NOT NULL, estimate DOUBLE);
        CREATE TABLE IF NOT EXISTS db.models AS SELECT 1;
        CREATE OR REPLACE TABLE db.stones AS SELECT * FROM db.stones WHERE id <= 9000;
        CREATE TABLE db.gone AS SELECT 1 AS a; DROP TABLE db.gone; DROP TABLE IF EXISTS db.gone;
        INSERT INTO db."Scores ""1"";" SELECT id, gbm_predict((SELECT model FROM db.models), s.*) FROM db.stones s;
        \d""",
    )
    assert count == [{"count": 9000}]
    assert [row["table_name"] for row in tables] == ['db.Scores "1";', "db.models", "db.stones"]
    model = gbm.Model(db.rows("SELECT model FROM models")[0][0])
    assert bytes(model) == bytes(
        gbm.fit(pl.read_parquet(shell.folder / "data/diamonds.parquet"), "price", ["carat", "cut"], n_trees=5)
    )
    stones = pl.DataFrame(db.rows("SELECT carat, cut FROM stones ORDER BY id"), ["carat", "cut"], orient="row")
    scores = shell.rows(f"""{db.attach} SELECT estimate FROM db."Scores ""1"";" ORDER BY id""")
    assert [row["estimate"] for row in scores] == model.predict(stones).to_list()
    assert "already exists" in shell.error("-c", f"{db.attach} CREATE TABLE db.models AS SELECT 1")
    assert "not found" in shell.error("-c", f"{db.attach} DETACH db; SELECT * FROM db.models")


def test_values_come_back_as_they_were_written(shell, db):
    values = r"""
        -3::TINYINT AS a, 9007199254740993 AS b, 0.1::DOUBLE + 0.2 AS c, 'inf'::DOUBLE AS d, true AS e,
        chr(9) || '\N ''x'' 東' || chr(10) AS f, '' AS g, X'005c0a' AS h, DATE '1969-07-20' AS i,
        TIME '01:02:03.5' AS j, TIMESTAMP '2024-01-02 03:04:05.678901' AS k,
        arrow_cast('2024-01-02T03:04:05+02:00', 'Timestamp(µs, "UTC")') AS l,
        12.5::DECIMAL(6, 1) AS m, NULL AS n"""
    sql = f"""{db.attach} CREATE TABLE db.t AS SELECT {values}, {{x: [1, NULL], y: 'a'}} AS o;
        SELECT * FROM db.t; SELECT {values}"""
    (actual,), (expected,) = shell.results("-c", sql)
    assert json.loads(actual.pop("o")) == {"x": [1, None], "y": "a"}
    assert actual == expected


def test_postgres_arrays_schemas_and_special_values(shell, pg):
    pg.script("""CREATE SCHEMA sales; CREATE VIEW sales.odd AS SELECT ARRAY['a', NULL] AS tags, ARRAY[1, 2] AS ids,
        'infinity'::date AS until, 'NaN'::numeric(4, 1) AS n, interval '36 hours' AS span, 'a'::char(3) AS code""")
    expected = [{"tags": ["a", None], "ids": [1, 2], "until": "9999-12-31", "span": "PT129600S", "code": "a"}]
    assert (
        shell.rows(f"{pg.attach} SELECT * FROM db.sales.odd WHERE until > DATE '2030-01-01' AND n IS NULL") == expected
    )
    sql = """CREATE TABLE db.sales.copy AS SELECT * FROM db.sales.odd;
        CREATE TABLE db.public.t AS SELECT ['a b', 'NULL', '', '"{'] AS a;"""
    assert shell.rows(f'{pg.attach} {sql} SELECT * FROM "db.sales".copy') == expected
    assert pg.rows("SELECT a FROM t") == [(["a b", "NULL", "", '"{'],)]


def test_intervals_are_compared_by_length_as_in_postgres(shell, pg):
    pg.script("""CREATE TABLE t AS
        SELECT unnest('{5 days, 2 hours, 30 hours, 2 months, 30 days}'::interval[]) AS "Span" """)
    for test in ["> INTERVAL '1 day'", "= INTERVAL '1 month'", "BETWEEN INTERVAL '1 day' AND INTERVAL '31 days'"]:
        ((expected,),) = pg.rows(f'SELECT count(*) FROM t WHERE "Span" {test}')
        assert shell.rows(f"{pg.attach} SELECT count(*) AS n FROM db.t WHERE t.span {test}") == [{"n": expected}]


def test_a_sqlite_date_that_has_a_time_keeps_it(shell, sqlite):
    sqlite.script("CREATE TABLE t (a DATE, b DATE); INSERT INTO t VALUES ('2024-01-31 10:00:00', '2024-01-31')")
    assert shell.rows(f"{sqlite.attach} SELECT * FROM db.t") == [{"a": "2024-01-31T10:00:00", "b": "2024-01-31"}]


def test_an_insert_leaves_other_columns_to_their_defaults(shell, db):
    db.script("CREATE TABLE t (a INT, b TEXT NOT NULL DEFAULT 'given')")
    shell.rows(f"{db.attach} INSERT INTO db.t (a) VALUES (1)")
    assert db.rows("SELECT * FROM t") == [(1, "given")]
    for change in ["DELETE FROM db.t", "UPDATE db.t SET a = 2", "CREATE VIEW db.v AS SELECT 1"]:
        assert "attached database" in shell.error("-c", f"{db.attach} {change}")


FILTERS = [
    *(
        f"{column} {sign} {value}"
        for column, value in [("i", 2), ("f", 0.0), ("s", "'b'"), ("d", "DATE '2024-01-02'")]
        for sign in ["=", "!=", "<", ">="]
    ),
    "i IN (1, 3, 5, 7, 9)", "i NOT IN (1, 3, 5, 7, 9)", "i IS NULL OR s = 'it''s'", "NOT (i > 1 AND f < 1)",
    "b", "NOT b", "n > 1.5", "t > '2024-01-02T00:00:00Z'", "gbm_hash(i) < 0.5 AND i > 0", "s LIKE 'b%'",
]  # fmt: skip


def test_pushed_down_filters_match_filters_in_memory(shell, db):
    collation = "COLLATE NOCASE" if isinstance(db, Sqlite) else ""
    db.script(f"""
        CREATE TABLE t (i INT, f FLOAT8, s TEXT {collation}, d DATE, b BOOLEAN, n NUMERIC(3, 1), t TIMESTAMPTZ);
        INSERT INTO t VALUES (1, '-0.0', 'B', '2024-01-01', true, 1.5, '2024-01-02 01:00:00+02:00'),
            (2, 0.0, 'b', '2024-01-02', false, 1.6, '2024-01-01 23:00:00-02:00'),
            (3, 0.1, 'it''s', '2024-01-03', true, 0, NULL), (NULL, NULL, NULL, NULL, NULL, NULL, NULL)""")
    query = " UNION ALL ".join(
        f"SELECT {index} AS place, count(*), sum(i) AS total FROM {{0}} WHERE {condition}"
        for index, condition in enumerate(FILTERS)
    )
    both = f"{query.format('db.t')} ORDER BY 1; {query.format('m')} ORDER BY 1"
    actual, expected = shell.results("-c", f"{db.attach} CREATE TABLE m AS SELECT * FROM db.t; {both}")
    assert actual == expected


def test_columns_filters_and_limits_are_pushed_down_and_rows_stream(shell, db):
    # Reading the column `bad`, or the row where i is 2, is an error.
    overflow = "abs(-9223372036854775807 - {})"
    db.script(f"""CREATE TABLE base (i BIGINT); INSERT INTO base VALUES (1), (2);
        CREATE VIEW t AS SELECT i, CAST({overflow.format("i / i")} AS TEXT) AS bad,
            CAST({overflow.format("(i - 1)")} AS TEXT) AS risky FROM base;
        CREATE VIEW endless AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)
            SELECT CAST(i AS TEXT) AS i FROM n""")
    assert shell.rows(f"{db.attach} SELECT count(risky) AS n FROM db.t WHERE i < 2 AND gbm_hash(i) >= 0") == [{"n": 1}]
    assert shell.rows(f"{db.attach} SELECT count(*) AS n FROM (SELECT risky FROM db.t LIMIT 1) WHERE risky != ''") == [
        {"n": 1}
    ]
    assert shell.rows(f"{db.attach} SELECT i FROM db.endless WHERE i LIKE '2000_' LIMIT 1") == [{"i": "20000"}]
    # A read that fails must be an error, and never a truncated table.
    assert "overflow" in shell.error("-c", f"{db.attach} SELECT count(risky) FROM db.t").replace(
        "out of range", "overflow"
    )


def test_sqlite_values_that_do_not_fit_their_columns(shell, sqlite):
    sqlite.script(
        "CREATE TABLE t (a INT, b REAL, c, d DATETIME);"
        "INSERT INTO t VALUES (1, '', 1, 1700000000), ('n/a', 2, 1.5, 1700000001)"
    )
    assert shell.rows(f"{sqlite.attach} SELECT c, d FROM db.t WHERE b IS NULL") == [{"c": 1.0, "d": 1700000000}]
    assert "column a of t as Int64: it holds the text 'n/a'" in shell.error("-c", f"{sqlite.attach} SELECT a FROM db.t")


def test_a_damaged_or_missing_file_is_an_error(shell, sqlite):
    shell.rows(f"{sqlite.attach} CREATE TABLE db.t AS SELECT value FROM range(50000); SELECT 1")
    with sqlite.path.open("r+b") as file:
        file.seek(60 * 4096)
        file.write(b"\xff" * 4096)
    assert "malformed" in shell.error("-c", f"{sqlite.attach} SELECT sum(value) FROM db.t")
    assert "not a database" in shell.error("-c", "ATTACH 'data/churn.parquet' AS db")
    assert "cannot attach crn.sqlite" in shell.error("-c", "ATTACH 'crn.sqlite' AS db")
    assert not (shell.folder / "crn.sqlite").exists()


def test_a_write_that_fails_changes_nothing(shell, db):
    db.script("CREATE TABLE t (value BIGINT CHECK (value < 20000)); INSERT INTO t VALUES (-1)")
    shell.error("-c", f"{db.attach} INSERT INTO db.t SELECT value FROM range(30000)")
    shell.error("-c", f"{db.attach} CREATE OR REPLACE TABLE db.t AS SELECT 1 / (20000 - value) FROM range(30000)")
    assert db.rows("SELECT * FROM t") == [(-1,)]


def test_a_sqlite_write_that_is_interrupted_changes_nothing(shell, sqlite):
    # The trigger never ends.
    sqlite.script("""CREATE TABLE t (a INT); INSERT INTO t VALUES (-1);
        CREATE TRIGGER endless AFTER INSERT ON t WHEN new.a = 20000 BEGIN
            SELECT count(*) FROM (WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n);
        END""")
    process = shell.start("-c", f"{sqlite.attach} INSERT INTO db.t SELECT value FROM range(30000)")
    wait_until(sqlite.path.with_name("crm.sqlite-journal").exists)
    process.send_signal(signal.SIGINT)
    assert process.wait(TIMEOUT) == 130
    assert sqlite.rows("SELECT * FROM t") == [(-1,)]


@pytest.mark.parametrize("how", ["interrupt", "cut off"])
@pytest.mark.parametrize(
    "sql",
    [
        "CREATE OR REPLACE TABLE db.t AS SELECT value AS a FROM range(30000)",
        "INSERT INTO db.t SELECT value + 0.25 FROM range(30000)",
        "SELECT sum(a) FROM db.held",
        "DROP TABLE db.locked",
    ],
)
def test_postgres_work_that_is_stopped_ends_on_the_server_and_changes_nothing(shell, pg, how, sql):
    pg.script("""
        CREATE FUNCTION pass(a int8) RETURNS bool LANGUAGE sql
            AS 'SELECT CASE a WHEN 20000 THEN pg_advisory_xact_lock(1) IS NOT NULL ELSE true END';
        CREATE TABLE t (a int8 CHECK (pass(a))); INSERT INTO t VALUES (-1); CREATE TABLE locked (a int);
        CREATE VIEW held AS SELECT a FROM generate_series(1, 30000) a WHERE pass(a)""")
    before = pg.dump()
    with pg.connect() as holder:
        holder.execute("BEGIN; SELECT pg_advisory_xact_lock(1); SELECT * FROM locked")
        process = shell.start("-c", f"{pg.attach} {sql}")
        wait_until(pg.waiting)
        if how == "interrupt":
            process.send_signal(signal.SIGINT)
        else:
            pg.script(f"SELECT pg_terminate_backend({pg.waiting()[0][0]})")
        assert process.communicate(timeout=TIMEOUT)[0] == ""
        assert process.returncode == (130 if how == "interrupt" else 1)
        # The locks are still held, so only a cancel request ends the wait.
        wait_until(lambda: not pg.waiting())
    assert pg.dump() == before


def test_a_clients_cancel_request_reaches_the_attached_database(server, pg):
    pg.script("CREATE TABLE t (a int)")
    with pg.connect() as holder, server.start(setup=pg.attach).connect() as connection:
        holder.execute("BEGIN; SELECT * FROM t")
        connection.pgconn.send_query(b"DROP TABLE db.t")
        wait_until(pg.waiting)
        connection.cancel_safe()
        (result,) = iter(connection.pgconn.get_result, None)
        assert b"cancel" in result.error_message
        wait_until(lambda: not pg.waiting())
    assert pg.rows("SELECT * FROM t") == []


def test_a_cluster_reads_only_the_columns_in_use(shell, pg):
    role, attach = pg.add_role()
    pg.script(f"""CREATE TABLE t AS SELECT i, i % 2 AS k, 0.5 * i AS salary FROM generate_series(1, 10) i;
        GRANT SELECT (i, k) ON t TO {role}""")
    sql = f"""{attach} SELECT sum(i) AS n FROM db.t WHERE k = 1; SELECT count(*) AS n FROM db.t;
        SELECT max(k) AS n FROM db.t WHERE i IN (SELECT k + 1 FROM db.t);
        SELECT gbm_summary(gbm_train(i, k, {{n_trees: 1}}))['rows'] AS n FROM db.t"""
    expected, cluster = [[{"n": n}] for n in [25, 10, 1, 10]], shell.start_cluster(1)
    assert shell.results("--cluster", cluster.address, "-c", sql) == shell.results("-c", sql) == expected
    assert "permission denied" in shell.error("--cluster", cluster.address, "-c", f"{attach} SELECT salary FROM db.t")


def test_a_cluster_reads_and_writes_through_its_client(shell, sqlite):
    sqlite.script("CREATE TABLE cuts (cut TEXT); INSERT INTO cuts VALUES ('Fair')")
    sql = "CREATE TABLE db.n AS SELECT count(*) AS n FROM 'data/diamonds.parquet' JOIN db.cuts USING (cut);"
    sql += "INSERT INTO db.n VALUES (1), (1 + 1)"
    assert shell.rows(sqlite.attach + sql, "--cluster", shell.start_cluster(1).address) == [{"count": 2}]
    assert sqlite.rows("SELECT * FROM n") == [(1610,), (1,), (2,)]


@pytest.mark.parametrize("frontend", ["shell", "server"])
def test_the_example_in_the_manual(shell, server, pg, frontend):
    sql = script(ROOT / "docs/reference/databases.md", "sql databases").replace(
        "postgres://analyst@localhost/shop", pg.url
    )
    crm = Sqlite(server.root if frontend == "server" else shell.folder)
    crm.script(
        "CREATE TABLE customers (customer INT, tenure INT, contract TEXT);"
        "INSERT INTO customers VALUES (1, 1, 'Month-to-month'), (2, 70, 'Two year')"
    )
    if frontend == "shell":
        shell.rows(sql)
    else:
        # Only the set-up file may attach and detach.
        first, second, *rest, _detach, _ = sql.split(";")
        server.start(setup=f"{first}; {second}").psql("-c", ";".join(rest))
    assert crm.rows("SELECT customer, risk > 0.5 FROM scores ORDER BY 1") == [(1, 1), (2, 0)]
