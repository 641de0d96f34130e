"""Transactions on the server. Where Postgres has the same statements, it is the reference."""

import random
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors

STATEMENTS = [
    *["BEGIN", "BEGIN", "BEGIN READ ONLY", "COMMIT", "COMMIT", "ROLLBACK"],
    *["SAVEPOINT a", "SAVEPOINT b", "ROLLBACK TO a", "ROLLBACK TO b", "RELEASE a"],
    *["CREATE TABLE t (x BIGINT)", "CREATE TABLE IF NOT EXISTS t (x BIGINT)", "DROP TABLE IF EXISTS u"],
    *["INSERT INTO t VALUES (1), (2)", "INSERT INTO t SELECT x + 2 FROM t WHERE x < 5", "ALTER TABLE t RENAME TO u"],
    *["UPDATE t SET x = x + 1 WHERE x < 3", "DELETE FROM t WHERE x = 3", "UPDATE t SET x = 1 / (x - 2)", "TRUNCATE u"],
    *["INSERT INTO t VALUES (7); SELECT * FROM nowhere", "INSERT INTO t VALUES (8); COMMIT; SELECT * FROM nowhere"],
    *["SET application_name = 'a'", "SET LOCAL application_name = 'b'", "RESET application_name"],
    *["SELECT x FROM t ORDER BY x", "SELECT x FROM u ORDER BY x", "SHOW application_name"],
]


def outcome(connection, sql):
    try:
        cursor = connection.execute(sql, prepare=False)
        result = cursor.fetchall() if cursor.description else cursor.statusmessage
    except psycopg.Error as error:
        # A statement that is wrong in two ways may be refused for either.
        result = "refused" if error.sqlstate in ("25006", "42P01", "42P07") else error.sqlstate
    return result, connection.info.transaction_status


@pytest.mark.parametrize("seed", range(3))
def test_random_statements_do_what_they_do_in_postgres(server, pg, seed):
    script = random.Random(seed).choices(STATEMENTS, k=400)
    with server.start().connect() as ours, server.connect() as our_other, pg.connect() as theirs:
        for index, sql in enumerate(script):
            assert outcome(ours, sql) == outcome(theirs, sql), script[max(0, index - 12) : index + 1]
        for connection in [ours, theirs]:
            connection.execute("ROLLBACK")
        assert outcome(our_other, "SELECT x FROM t ORDER BY x") == outcome(theirs, "SELECT x FROM t ORDER BY x")


def count(connection, table):
    return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


@pytest.mark.parametrize("end", ["COMMIT", "ROLLBACK", "disconnect"])
def test_tables_files_and_attached_databases_end_together(server, db, end):
    db.script("CREATE TABLE t (x BIGINT); INSERT INTO t VALUES (1)")
    attach = db.attach.replace("crm.sqlite", "../crm.sqlite")
    server.start(
        setup=f"{attach} CREATE TABLE t AS SELECT 1 AS x; COPY t TO 'one.csv'; COPY t TO 'many/' STORED AS CSV"
    )
    tables = ["t", "db.t", "'one.csv'", "'many/*.csv'"]
    with server.connect() as writer, server.connect() as reader:
        writer.execute("BEGIN; INSERT INTO t VALUES (2); INSERT INTO db.t VALUES (2); COPY t TO 'one.csv'")
        writer.execute("COPY t TO 'many/' STORED AS CSV")
        writer.execute("SAVEPOINT s; DELETE FROM t; INSERT INTO db.t VALUES (3); COPY t TO 'one.csv'; ROLLBACK TO s")
        assert [count(writer, table) for table in tables] == [2] * 4
        assert [count(reader, table) for table in tables] == [1] * 4
        writer.close() if end == "disconnect" else writer.execute(end)
        expected = 2 if end == "COMMIT" else 1
        # This waits for the writer's locks.
        reader.execute("DELETE FROM t WHERE x < 0; INSERT INTO db.t SELECT 1 WHERE false")
        assert [count(reader, table) for table in tables] == [expected] * 4
    assert db.rows("SELECT count(*) FROM t") == [(expected,)]
    assert sorted(path.name for path in server.root.iterdir()) == ["data", "gbm.db", "many", "one.csv"]


@pytest.mark.parametrize(
    "sql",
    [
        "COPY t TO 'a.csv'",
        "EXPLAIN ANALYZE COPY t TO 'a.csv'",
        "EXPLAIN ANALYZE INSERT INTO t VALUES (2)",
        "SELECT 1 AS x INTO u",
        "INSERT INTO db.t VALUES (1)",
        "CREATE VIEW v AS SELECT 1",
        "CREATE MODEL m AS SELECT gbm_train(value, {x: value}) FROM range(9)",
    ],
)
def test_read_only_refuses_every_write(server, sqlite, sql):
    sqlite.script("CREATE TABLE t (x INTEGER)")
    server.start(setup="ATTACH '../crm.sqlite' AS db; CREATE TABLE t AS SELECT 1 AS x")
    with server.connect(options="-c default_transaction_read_only=on") as connection:
        with pytest.raises((errors.ReadOnlySqlTransaction, errors.FeatureNotSupported)):
            connection.execute(sql)
        assert count(connection, "t") == 1


def test_concurrent_updates_are_never_lost(server):
    server.start(setup="CREATE TABLE t AS SELECT 0 AS x")

    def add_ten(_):
        with server.connect() as connection:
            for _ in range(10):
                connection.execute("UPDATE t SET x = x + 1")

    with ThreadPoolExecutor(8) as pool, server.connect() as connection:
        list(pool.map(add_ten, range(8)))
        assert connection.execute("SELECT x FROM t").fetchall() == [(80,)]


def test_repeatable_read_keeps_its_snapshot_and_does_not_overwrite_a_later_change(server):
    with server.start(setup="CREATE TABLE t AS SELECT 1 AS x").connect() as one, server.connect() as two:
        one.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT * FROM t")
        two.execute("INSERT INTO t VALUES (2)")
        assert count(one, "t") == 1
        with pytest.raises(errors.SerializationFailure):
            one.execute("DELETE FROM t")
        assert count(two, "t") == 2


def test_a_deadlock_stops_one_transaction_and_lets_the_other_commit(server):
    server.start(setup="CREATE TABLE a (x INT); CREATE TABLE b (x INT)")
    with server.connect() as one, server.connect() as two, ThreadPoolExecutor(2) as pool:
        one.execute("BEGIN; INSERT INTO a VALUES (1)")
        two.execute("BEGIN; INSERT INTO b VALUES (2)")

        def finish(connection, table):
            result = outcome(connection, f"INSERT INTO {table} VALUES (3)")[0]
            connection.execute("COMMIT")
            return result

        assert sorted(pool.map(finish, [one, two], "ba")) == ["40P01", "INSERT 0 1"]
        assert (count(one, "a"), count(one, "b")) == (1, 1)


def test_a_prepared_statement_never_reads_a_column_by_its_old_type(server):
    with server.start(setup="CREATE TABLE t AS SELECT 1 AS x").connect() as connection:
        for value in [1, 1.5, "text"]:
            connection.execute("CREATE OR REPLACE TABLE t AS SELECT %s AS x", [value])
            assert connection.execute("SELECT x FROM t", prepare=True, binary=True).fetchone() == (value,)


def test_values_are_stored_as_postgres_stores_them(server, pg):
    script = """
        CREATE TABLE t (id INT, "N" INT, n INT, price DECIMAL(20, 2), ratio FLOAT);
        INSERT INTO t VALUES (1, 2.7, 3.5, 1234567890123456.78, 0.30000000000000004), (2, -2.7, 0, -1.005, 1e-300);
        INSERT INTO t (price, id) VALUES (1.10, 3);
        INSERT INTO t (id, n) SELECT 4, 2.7;
        UPDATE t SET N = id * 1.9, Price = price * 1.15 WHERE id = 3
    """
    with server.start().connect() as ours, pg.connect() as theirs:
        for connection in [ours, theirs]:
            connection.execute(script)
        assert outcome(ours, "SELECT * FROM t ORDER BY id") == outcome(theirs, "SELECT * FROM t ORDER BY id")
        with pytest.raises(psycopg.Error, match="twice"):
            ours.execute("UPDATE t SET n = 1, n = 2")
