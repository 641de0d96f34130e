"""`gbm serve` isolates its clients, and enforces its password, its root folder and its memory limit."""

import socket
import sqlite3
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import polars as pl
import psycopg
import pytest
from psycopg import errors

from tests.postgres import certificate
from tests.shell.synchronisation import read_each, wait_until

ENDLESS = (
    "SELECT gbm_train(price, carat, x, y, z, {n_trees: 1000000, learning_rate: 0.001}) FROM 'data/diamonds.parquet'"
)


def is_working(process):
    """Returns whether any thread is running or runnable. This does not depend on the machine's speed or load."""
    return any(read_each(process, "task", lambda thread: "State:\tR" in (thread / "status").read_text()))


def wait_until_steadily(condition):
    """Waits until a condition holds on twenty consecutive polls, since one poll may fall between two tasks."""
    polls = []
    wait_until(lambda: polls.append(condition()) or polls[-20:] == [True] * 20)


def test_each_connection_has_its_own_settings_and_temporary_tables(server):
    with server.start().connect() as one, server.connect(dbname="other") as two:
        one.execute(
            "CREATE TABLE t AS SELECT 1; CREATE TEMP TABLE t AS SELECT 2; CREATE TEMP VIEW v AS SELECT * FROM t"
        )
        one.execute("SET TIME ZONE 'Asia/Tokyo'; SET datafusion.execution.batch_size = 7")
        for connection, expected in [(one, [2, "Asia/Tokyo", "7"]), (two, [1, "UTC", "8192"])]:
            queries = ["SELECT * FROM t", "SHOW timezone", "SHOW datafusion.execution.batch_size"]
            assert [connection.execute(sql).fetchone()[-1] for sql in queries] == expected
        with pytest.raises(errors.UndefinedTable):
            two.execute("SELECT * FROM v")
        assert one.execute("DROP TABLE t; SELECT 0").execute("SELECT * FROM t").fetchone() == (1,)


@pytest.mark.parametrize("how", ["cancel", "timeout", "drop"])
@pytest.mark.parametrize(
    "sql", [ENDLESS, f"CREATE TABLE m AS {ENDLESS} GROUP BY cut", "SELECT * FROM slow"], ids=["scans", "groups", "view"]
)
def test_training_stops_and_others_are_answered_meanwhile(server, how, sql):
    server.start(setup=f"CREATE VIEW slow AS {ENDLESS}")
    with closing(server.connect()) as connection, server.connect() as other:
        connection.execute(f"SET statement_timeout = '{2 if how == 'timeout' else 0}s'")
        connection.pgconn.send_query(sql.encode())
        # The timeout fires whether or not the work has begun.
        if how != "timeout":
            wait_until_steadily(lambda: is_working(server.process))
        assert other.execute(
            "SELECT gbm_train(value % 7, {a: value}, {n_trees: 5}) IS NULL FROM range(99999)"
        ).fetchone() == (False,)
        if how == "drop":
            connection.close()
        else:
            if how == "cancel":
                connection.cancel_safe()
            results = list(iter(connection.pgconn.get_result, None))
            assert results[-1].error_field(psycopg.pq.DiagnosticField.SQLSTATE) == b"57014"
            assert connection.execute("SELECT gbm_train(1, {a: value}) IS NULL FROM range(9)").fetchone() == (False,)
        wait_until_steadily(lambda: not is_working(server.process))
        with pytest.raises(errors.UndefinedTable):
            other.execute("SELECT * FROM m")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM range(9000000) a JOIN range(9000000) b ON a.value + b.value = -1",
        "SELECT count(*) FROM range(9000000) a (x) JOIN range(9000000) b (y) ON x % 2 = y % 2 AND x + y < 0",
        "SELECT max(a.value + b.value) FROM range(9000000) a, range(9000000) b",
        "SELECT value FROM range(9000000) ORDER BY md5(repeat(value::TEXT, 9))",
        "SELECT count(*) FROM range(1000000000000) WHERE value < 0",
        "WITH RECURSIVE t (n) AS (SELECT 1 UNION ALL SELECT n FROM t) SELECT count(*) FROM t",
        "CREATE TABLE t AS SELECT 1 FROM range(9000000) a JOIN range(9000000) b ON a.value + b.value = -1",
    ],
)
def test_a_timeout_stops_the_work_of_any_query(server, sql):
    with server.start().connect(options="-c statement_timeout=500") as connection:
        with pytest.raises(errors.QueryCanceled):
            connection.execute(sql)
        wait_until_steadily(lambda: not is_working(server.process))


def test_the_memory_limit_follows_a_tables_updates_and_deletions(server):
    # Each million rows take 8 MB.
    create = "CREATE TEMP TABLE {} AS SELECT value AS x, '' AS note FROM range({})"
    with server.start("--memory-limit", "100M").connect() as connection:
        connection.execute(create.format("t", 2_000_000))
        for sql in [create.format("u", 9_000_000), "UPDATE t SET note = repeat('a', 99) || x"]:
            with pytest.raises(errors.OutOfMemory):
                connection.execute(sql)
        connection.execute("DELETE FROM t WHERE x % 100 > 0")
        connection.execute("CREATE TEMP TABLE u AS SELECT value FROM range(10000000)")
        # A lasting table is on the disk.
        connection.execute("CREATE TABLE v AS SELECT value FROM range(20000000)")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT length(repeat('a', 2000000000))",
        "SELECT sum(length(lpad(value::TEXT, 100000, 'a'))) FROM range(9999)",
        "SELECT cardinality(range(1000000000))",
        "SELECT cardinality(array_repeat(1, 1000000000))",
        "SELECT gbm_forecast(value % 7, value / 2000, {horizon: 1000, series: value % 2000}) FROM range(99999)",
    ],
)
def test_the_memory_limit_counts_huge_values_and_forecasts(server, sql):
    with server.start("--memory-limit", "100M").connect() as connection, pytest.raises(errors.OutOfMemory):
        connection.execute(sql)


def test_there_is_a_memory_limit_by_default(server):
    with server.start().connect() as connection, pytest.raises(errors.OutOfMemory):
        connection.execute("SELECT sum(length(repeat(value::TEXT, 100000000))) FROM range(8000)")


def test_a_client_cannot_reach_the_servers_private_files(server, sqlite):
    root = server.root
    path, key = certificate(root)
    sqlite.script("CREATE TABLE t (a)")
    sqlite.path.rename(root / "crm.sqlite")
    (root / "inner.sql").write_text("ATTACH 'crm.sqlite' AS crm; CREATE TABLE t AS SELECT 1")
    (root / "outer.sql").write_text("\\i inner.sql")
    (root / "link.csv").symlink_to("inner.sql")
    server.start("-f", root / "outer.sql", "--tls-cert", path, "--tls-key", key)
    before = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    (data_file,) = (root / "gbm.db/data").iterdir()
    names = ["outer.sql", "inner.sql", "link.csv", "crm.sqlite", "crm.sqlite-journal", key, "data/../inner.sql"]
    names += ["gbm.db/catalog.sqlite", data_file, "gbm.db/data/", "gbm.db/new.csv"]
    with server.connect() as connection:
        for name in names:
            for sql in [
                f"CREATE OR REPLACE EXTERNAL TABLE f (x TEXT) STORED AS CSV LOCATION '{name}'; FROM f",
                f"COPY t TO '{name}' STORED AS CSV",
            ]:
                with pytest.raises(errors.InsufficientPrivilege):
                    connection.execute(sql)
        for pattern in ["*.sql", "*/*.sqlite", "gbm.db/data/*"]:
            with pytest.raises(psycopg.Error):
                connection.execute(f"CREATE EXTERNAL TABLE f STORED AS CSV LOCATION '{pattern}'")
    assert {path: path.read_bytes() for path in root.rglob("*") if path.is_file()} == before


def test_fifty_clients_share_one_memory_limit(server):
    server.start("--memory-limit", "100M")
    barrier = threading.Barrier(50)

    def create_table(_):
        with server.connect() as connection:
            try:
                connection.execute("CREATE TEMP TABLE t AS SELECT value FROM range(1000000)")
            except errors.OutOfMemory:
                return 0
            finally:
                barrier.wait(120)
            return connection.execute("SELECT count(*) FROM t").fetchone()[0]

    with ThreadPoolExecutor(50) as pool:
        # Each table takes 8 MB.
        assert 1_000_000 <= sum(pool.map(create_table, range(50))) <= 13_000_000
    with server.connect() as connection:
        with pytest.raises(errors.OutOfMemory):
            connection.execute("SELECT gbm_train(value, {a: value + random()}) FROM range(20000000)")
        assert connection.execute("CREATE TABLE t AS SELECT value FROM range(10000000)").statusmessage == "CREATE TABLE"


def test_a_password_is_generated_and_checked_with_scram(server):
    del server.shell.variables["GBM_PASSWORD"]
    password = server.start().printed.removeprefix("Password: ").strip()
    assert len(password) == 32
    with server.connect(password=password, user="anyone", require_auth="scram-sha-256") as connection:
        assert connection.execute("SELECT current_user").fetchone() == ("anyone",)
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        server.connect(password="wrong")


def message(kind, body):
    return kind + struct.pack("!i", len(body) + 4) + body


@pytest.mark.parametrize(
    "first", [b"", message(b"p", b"PLAIN\0\xff\xff\xff\xff"), message(b"p", b"SCRAM-SHA-256\0\0\0\0\1x"), b"\xff" * 9]
)
def test_no_query_runs_before_the_password(server, first):
    with socket.create_connection(("127.0.0.1", server.start().port), timeout=60) as raw:
        raw.sendall(message(b"", b"\0\3\0\0user\0ann\0\0") + first + message(b"Q", b"CREATE TABLE t AS SELECT 1\0"))
        assert b"CREATE" not in b"".join(iter(lambda: raw.recv(999), b""))
    with server.connect() as connection, pytest.raises(errors.UndefinedTable):
        connection.execute("SELECT * FROM t")


def test_tls_is_required_once_it_is_set_up(server):
    path, key = certificate(server.shell.folder)
    server.start("--tls-cert", path, "--tls-key", key)
    with server.connect(sslmode="verify-full", sslrootcert=path, channel_binding="require") as connection:
        assert connection.pgconn.ssl_in_use
    with pytest.raises(psycopg.OperationalError, match="requires TLS"):
        server.connect(sslmode="disable")


def test_a_bad_set_up_stops_the_start(shell):
    (path, key), (_, other_key) = certificate(shell.folder), certificate(shell.folder, "other")
    (shell.folder / "bad.sql").write_text("ATTACH 'nowhere.sqlite' AS a")
    for files in [(path, other_key), (key, key), (path, path), ("missing", key)]:
        assert "cannot use the certificate" in shell.error(
            "serve", "--bind", "127.0.0.1:0", "--tls-cert", files[0], "--tls-key", files[1]
        )
    assert "needs TLS" in shell.error("serve", "--bind", "0.0.0.0:0")
    assert "nowhere" in shell.error("serve", "--bind", "127.0.0.1:0", "-f", "bad.sql")
    assert "nowhere" in shell.error("serve", "--bind", "127.0.0.1:0", "--root", "nowhere")
    shell.variables["GBM_PASSWORD"] = ""
    assert "GBM_PASSWORD is empty" in shell.error("serve", "--bind", "127.0.0.1:0")


def test_a_client_stays_within_the_root(server):
    root, outside = server.root, server.shell.folder / "root2"
    outside.mkdir()
    (outside / "a.csv").write_text("title\nx;y\nsecret;1\n")
    pl.DataFrame({"x": ["secret"]}).write_parquet(outside / "a.parquet")
    with closing(sqlite3.connect(outside / "a.sqlite")) as database:
        database.execute("CREATE TABLE t (a)")
    (root / "mixed").mkdir()
    for link_name, target in [
        ("link", ""),
        ("file.csv", "a.csv"),
        ("broken.csv", "new.csv"),
        ("mixed/a.csv", "a.csv"),
        ("mixed/x=1", ""),
    ]:
        (root / link_name).symlink_to(outside / target)
    before = {path: path.read_bytes() for path in outside.iterdir()}

    with socket.create_server(("127.0.0.1", 0)) as listener, server.start().connect() as connection:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        folders = [
            "../root2",
            "data/../../root2",
            "none/../../root2",
            outside,
            f"file://{outside}",
            f"file://{root}/%2e%2e/root2",
            "link",
            f"http://{address}",
            "draft://0" + str(outside),
        ]
        paths = [f"{folder}/{name}" for folder in folders for name in ["a.csv", "*.csv", "new/"]] + [
            "file.csv",
            "broken.csv",
        ]
        templates = [
            "SELECT * FROM '{}'",
            "COPY (SELECT 1 AS x) TO '{}' STORED AS CSV",
            "EXPLAIN ANALYZE COPY (SELECT 1 AS x) TO '{}' STORED AS CSV",
            "CREATE EXTERNAL TABLE t (x TEXT) STORED AS CSV LOCATION '{}' OPTIONS (skip_rows 1)",
        ]
        refused = [template.format(path) for template in templates for path in paths] + [
            "SELECT * FROM 'mixed/*.csv'",
            "SELECT * FROM 'l*/../root2/a.csv'",
            "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'mixed/' OPTIONS (skip_rows 1)",
            "CREATE UNBOUNDED EXTERNAL TABLE t (x TEXT) STORED AS CSV LOCATION 'a.csv'",
            f"ATTACH '{outside}/a.sqlite' AS a",
            f"ATTACH 'postgres://{address}/a' AS a",
            f"SET datafusion.runtime.temp_directory = '{outside}'",
            "RESET datafusion.runtime.memory_limit",
            f"PREPARE p AS SELECT * FROM '{outside}/a.parquet'",
        ]
        outcomes = {}
        for sql in refused:
            try:
                outcomes[sql] = connection.execute(sql).statusmessage
            except psycopg.Error as error:
                outcomes[sql] = (
                    error.sqlstate if error.sqlstate == "42501" and "secret" not in str(error) else str(error)
                )
        assert {sql: outcome for sql, outcome in outcomes.items() if outcome != "42501"} == {}
        for sql in [
            "COPY (SELECT 1 AS x, 2 AS y) TO 'mixed/' STORED AS CSV PARTITIONED BY (x) OPTIONS (append true)",
            "CREATE EXTERNAL TABLE parts (y INT, x INT) STORED AS CSV PARTITIONED BY (x) LOCATION 'mixed/';"
            "INSERT INTO parts VALUES (2, 1)",
        ]:
            with pytest.raises(errors.InsufficientPrivilege, match="outside the server's root"):
                connection.execute(sql)
        connection.execute("COPY (SELECT 1 AS x) TO 'new/inside.csv'")
        assert connection.execute(f"SELECT * FROM '{root}/new/*.csv'").fetchall() == [(1,)]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert {path: path.read_bytes() for path in outside.iterdir()} == before
