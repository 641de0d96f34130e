"""The server keeps what it has acknowledged through kills and a full disk, and readers never see half a change."""

import copy
import random
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest
from psycopg import errors

from tests.shell.synchronisation import wait_until

N_WRITES = 500


class Contents:
    """What a database holds. `tables` has each table's values, and `versions` each model's number of rows."""

    def __init__(self, tables, view=None, versions=(), current=None):
        self.tables, self.view, self.versions, self.current = tables, view, list(versions), current

    @classmethod
    def read(cls, connection):
        def column(sql):
            return [value for (value,) in connection.execute(sql)]

        names = column("SELECT table_name FROM information_schema.tables WHERE table_schema = 'public'")
        tables = {name: column(f"SELECT x FROM {name} ORDER BY x") for name in names}
        numbers = column("SELECT version FROM gbm_models() ORDER BY version")
        versions = [column(f"SELECT rows FROM gbm_summary('m@{number}')")[0] for number in numbers]
        current = next(iter(column("SELECT version FROM gbm_models() WHERE is_current")), None)
        return cls(tables, tables.pop("v", [None])[0], versions, current)

    def make_random_write(self, generator):
        """Applies a random change to these contents, and returns the SQL that makes the same change."""
        name, other = generator.sample("abc", 2)
        tables, n = self.tables, generator.randrange(10, 3000)
        kind = generator.randrange(10)
        if kind == 0:
            self.view = n
            return f"CREATE OR REPLACE VIEW v AS SELECT {n} AS x"
        if kind == 1:
            self.versions.append(n)
            self.current = len(self.versions)
            return f"CREATE OR REPLACE MODEL m AS SELECT gbm_train(value, {{x: 1}}, {{n_trees: 2}}) FROM range({n})"
        if kind == 2 and len(self.versions) > 3:
            self.versions, self.current = [], None
            return "DROP MODEL m"
        if kind == 2 and self.versions:
            self.current = 1
            return "ALTER MODEL m SET VERSION 1"
        if kind <= 3 or name not in tables:
            tables[name] = list(range(n))
            return f"CREATE OR REPLACE TABLE {name} AS SELECT value AS x FROM range({n})"
        if kind == 4:
            tables[name] = sorted([*tables[name], *range(n)])
            return f"INSERT INTO {name} SELECT value FROM range({n})"
        if kind == 5:
            tables[name] = [x + n for x in tables[name]]
            return f"UPDATE {name} SET x = x + {n}"
        if kind == 6:
            tables[name] = [x for x in tables[name] if x % 3]
            return f"DELETE FROM {name} WHERE x % 3 = 0"
        if kind == 7:
            del tables[name]
            return f"DROP TABLE {name}"
        if kind == 8:
            tables[other] = tables.pop(name)
            return f"BEGIN; DROP TABLE IF EXISTS {other}; ALTER TABLE {name} RENAME TO {other}; COMMIT"
        return f"BEGIN; {self.make_random_write(generator).removeprefix('BEGIN;').removesuffix('COMMIT')}; COMMIT"


def test_a_killed_server_keeps_each_acknowledged_write_and_no_part_of_another(server):
    generator, acknowledged, n_writes, n_kills = random.Random(0), Contents({}), 0, 0
    attempted = acknowledged
    while True:
        with server.start().connect() as connection:
            found = Contents.read(connection)
            assert vars(found) in (vars(acknowledged), vars(attempted))
            if n_writes >= N_WRITES:
                break
            acknowledged = found
            kill = threading.Timer(generator.uniform(0, 0.3), server.process.kill)
            kill.start()
            with suppress(psycopg.OperationalError):
                while True:
                    attempted = copy.deepcopy(acknowledged)
                    connection.execute(attempted.make_random_write(generator))
                    acknowledged, n_writes = attempted, n_writes + 1
            assert connection.broken
            kill.join()
        assert server.process.wait() == -signal.SIGKILL
        n_kills += 1
    with server.connect() as connection:
        connection.execute("DROP TABLE IF EXISTS a, b, c; DROP MODEL IF EXISTS m")
    assert n_kills > 0
    wait_until(lambda: not list((server.root / "gbm.db/data").iterdir()))


@pytest.mark.parametrize("free_bytes", [0, 2000, 40_000])
def test_a_write_that_finds_no_room_changes_nothing(server, free_bytes):
    """A limit on the size of a file stands in for a full disk, which only root could mount."""
    setup = "CREATE TABLE IF NOT EXISTS t AS SELECT value AS x FROM range(20000)"
    # Python ignores the signal that goes with the limit, and the server inherits that.
    server.start(setup=setup, restore_signals=False)
    writes = [
        "CREATE OR REPLACE TABLE t AS SELECT value AS x FROM range(50000)",
        "INSERT INTO t FROM t",
        "UPDATE t SET x = x + 1",
        "CREATE MODEL m AS SELECT gbm_train(x % 999, {x: x, y: x % 99}, {n_trees: 300}) FROM t",
        f"CREATE VIEW v AS SELECT '{'a' * 200_000}' AS x",
    ]
    with server.connect() as connection:
        before = vars(Contents.read(connection))
        server.process.rlimit(resource.RLIMIT_FSIZE, (free_bytes, resource.RLIM_INFINITY))
        for sql in writes:
            with pytest.raises((errors.DiskFull, errors.IoError)):
                connection.execute(sql)
            assert vars(Contents.read(connection)) == before
        server.process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        connection.execute("INSERT INTO t VALUES (20000)")
    with server.kill().start(setup=setup).connect() as connection:
        assert vars(Contents.read(connection)) == vars(Contents({"t": list(range(20_001))}))


def test_readers_see_the_old_or_the_new_while_ten_clients_replace_a_table_a_model_and_a_file(server):
    def replace(n):
        rows = f"SELECT {n}::DOUBLE AS n, value AS x FROM range({20_000 + n})"
        return [
            f"CREATE OR REPLACE TABLE t AS {rows}; "
            "CREATE OR REPLACE MODEL m AS SELECT gbm_train(n, x, {n_trees: 1, objective: 'squared_error'}) FROM t",
            f"COPY ({rows}) TO 'f.parquet'",
        ]

    view = "CREATE VIEW v AS SELECT n, round(gbm_predict('m', x)) AS estimate FROM t"
    server.start(setup=";".join([*replace(0), view]))
    has_ended = threading.Event()

    def write(client):
        with server.connect() as connection:
            for turn in range(5):
                for sql in replace(client * 5 + turn + 1):
                    connection.execute(sql)

    def read(client):
        seen = set()
        source = "v" if client % 2 else "(SELECT n, n AS estimate FROM 'f.parquet')"
        with server.connect() as connection:
            while not has_ended.wait(0.2):
                query = f"SELECT n, estimate, count(*) - 20000 FROM {source} GROUP BY n, estimate"
                ((n, estimate, extra_rows),) = connection.execute(query).fetchall()
                assert n == estimate == extra_rows
                seen.add(n)
        return seen

    with ThreadPoolExecutor(30) as pool:
        readers = pool.map(read, range(20))
        try:
            list(pool.map(write, range(10)))
        finally:
            has_ended.set()
        assert len(set.union(*readers)) > 1
    with server.connect() as connection:
        assert connection.execute("SELECT count(*) FROM gbm_models()").fetchone() == (51,)


def test_a_set_up_file_runs_again_without_undoing_what_clients_have_written(server):
    setup = "CREATE TABLE IF NOT EXISTS kept AS SELECT 1 AS x; CREATE TABLE loaded AS SELECT {} AS x"
    with server.start(setup=setup.format(1)).connect() as connection:
        connection.execute("INSERT INTO kept VALUES (2)")
    with server.kill().start(setup=setup.format(5)).connect() as connection:
        assert Contents.read(connection).tables == {"kept": [1, 2], "loaded": [5]}
        connection.execute("INSERT INTO loaded VALUES (6)")
    restart = ["serve", "--bind", "127.0.0.1:0", "--root", "root", "-f", "setup.sql"]
    assert "a client has changed it" in server.kill().shell.error(*restart)
    with server.start().connect() as connection:
        assert Contents.read(connection).tables["loaded"] == [5, 6]
