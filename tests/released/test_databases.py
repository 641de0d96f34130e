"""`ATTACH`, `gbm serve`, and the setting for clusters."""

import os
import sqlite3
from contextlib import closing

import psycopg

from tests.postgres import certificate


def test_attach(program):
    (program.folder / "crm.sqlite").touch()
    script = """
        ATTACH 'crm.sqlite' AS crm;
        CREATE TABLE crm.gone (n INT); DROP TABLE crm.gone;
        CREATE TABLE crm.scores AS SELECT 1 AS n; INSERT INTO crm.scores VALUES (2);
        SELECT sum(n) AS n FROM crm.scores; DETACH crm
    """
    assert program.rows(script) == [{"n": 3}]
    with closing(sqlite3.connect(program.folder / "crm.sqlite")) as database:
        assert database.execute("SELECT name FROM sqlite_schema").fetchall() == [("scores",)]


def test_serve(program):
    (program.folder / "shared.sql").write_text("CREATE VIEW v AS SELECT * FROM 't.parquet'")
    path, key = certificate(program.folder)
    flags = ["--bind", "127.0.0.1:0", "--root", program.folder, "--tls-cert", path, "--tls-key", key]
    flags += ["-f", "shared.sql", "--memory-limit", "1G"]
    with program.start("serve", *flags, env=os.environ | {"GBM_PASSWORD": "secret"}) as server:
        try:
            address = server.stdout.readline().split()[-1]
            with psycopg.connect(f"postgres://ann:secret@{address}/any?sslmode=require") as link:
                assert link.execute("SELECT {n: count(*)} FROM v WHERE y > %s", [0]).fetchone() == ({"n": 16},)
        finally:
            server.kill()


def test_the_setting_for_clusters(program):
    found = program.rows("SET gbm.min_rows_to_distribute = 5; SHOW gbm.min_rows_to_distribute")
    assert [row["value"] for row in found] == ["5"]
