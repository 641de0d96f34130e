"""Postgres URLs, the PG environment variables and TLS. Every connection goes to the server that the tests start."""

import shutil

import pytest

from tests.postgres import OTHER_HOST, certificate

SETTINGS = """CREATE VIEW public.settings AS SELECT current_user::text AS role, host(inet_server_addr()) AS host,
    current_setting('application_name') AS application, current_setting('TimeZone') AS zone"""


def test_a_password_is_never_shown(shell, pg):
    pg.script("CREATE TABLE t (a INT)")
    address, shell.variables = f"127.0.0.1:{pg.server.port}/{pg.name}", {}
    good = f"ATTACH 'postgres://test:hunter2%20o%27clock@{address}' AS db;"
    scripts = [
        f"{good} EXPLAIN VERBOSE SELECT * FROM db.t WHERE a = 1; SHOW CREATE TABLE db.t; SELECT b FROM db.t",
        f"{good} {good}",
        f"ATTACH 'postgres://test:hunter2@{address}' AS db",
        f"ATTACH 'postgres://test:a/hunter2@{address}' AS db",
        f"ATTACH 'postgres://test:a@hunter2@{address}' AS db",
        f"ATTACH 'postgres://test@{address}?password=hunter2&wrong=1' AS db",
        f"ATTACH 'mysql://test:hunter2@{address}' AS db",
        "ATTACH 'host=127.0.0.1 password=hunter2' AS db",
        f"ATTACH db 'postgres://test:hunter2@{address}'",
        f"ATACH {good[7:]}",
        f"EXPLAIN {good}",
    ]
    for sql in scripts:
        done = shell.run("-c", sql)
        assert done.returncode == 1
        assert "hunter2" not in done.stdout + done.stderr, sql


def test_tls_is_used_and_verified_as_the_url_asks(shell, pg):
    pg.script("CREATE VIEW t AS SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
    url, trusted = pg.url, pg.server.folder / "data/server.crt"
    for query, is_secure in [
        ("", True),
        ("sslmode=disable", False),
        (f"sslmode=verify-full&sslrootcert={trusted}", True),
    ]:
        assert shell.rows(f"ATTACH '{url}?{query}' AS db; SELECT * FROM db.t") == [{"ssl": is_secure}]
    for query in ["", f"&sslrootcert={certificate(shell.folder)[0]}"]:
        assert "certificate" in shell.error("-c", f"ATTACH '{url}?sslmode=verify-full{query}' AS db")


def test_a_remote_host_needs_a_verified_certificate_by_default(shell, pg):
    pg.script("CREATE VIEW t AS SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
    url, trusted = pg.url.replace("127.0.0.1", OTHER_HOST), pg.server.folder / "data/server.crt"
    for unverified_url in [
        url,
        f"{pg.url}?hostaddr={OTHER_HOST}",
        f"{pg.url}?sslrootcert={certificate(shell.folder)[0]}",
    ]:
        message = shell.error("-c", f"ATTACH '{unverified_url}' AS db")
        assert "certificate" in message
        assert "sslrootcert=FILE" in message
    for query in [f"sslrootcert={trusted}", "sslmode=require", "sslmode=prefer"]:
        assert shell.rows(f"ATTACH '{url}?{query}' AS db; SELECT * FROM db.t") == [{"ssl": True}]
    (shell.folder / ".postgresql").mkdir()
    shutil.copy(trusted, shell.folder / ".postgresql/root.crt")
    assert shell.rows(f"ATTACH '{url}' AS db; SELECT * FROM db.t") == [{"ssl": True}]


def test_variables_fill_in_what_the_url_leaves_out(shell, pg):
    pg.script(f"{SETTINGS}; CREATE SCHEMA sales")
    shell.variables |= {
        "PGHOST": OTHER_HOST,
        "PGPORT": str(pg.server.port),
        "PGUSER": "test",
        "PGDATABASE": pg.name,
        "PGSSLMODE": "require",
        "PGAPPNAME": "it's nightly",
        "PGTZ": "Asia/Tokyo",
        "PGOPTIONS": "-c search_path=sales",
    }
    expected = {"role": "test", "application": "it's nightly", "zone": "Asia/Tokyo"}
    for address, host in [
        ("", {"host": OTHER_HOST}),
        ("127.0.0.1", {"host": "127.0.0.1"}),
        (f"test@127.0.0.1:/{pg.name}", {"host": "127.0.0.1"}),
        (f"/?host={pg.server.folder}", {}),
    ]:
        assert shell.rows(f"ATTACH 'postgres://{address}' AS db; SELECT * FROM db.public.settings") == [expected | host]
    shell.results("-c", "ATTACH 'postgres://' AS db; CREATE TABLE db.t AS SELECT 1 AS a")
    assert pg.rows("SELECT * FROM sales.t") == [(1,)]


def test_the_url_overrides_the_variables(shell, pg):
    pg.script(SETTINGS)
    shell.variables |= {"PGPORT": "none", "PGUSER": "nobody", "PGDATABASE": "nothing", "PGSSLMODE": "verify-full"}
    for address in [pg.url + "?", f"postgres://127.0.0.1/{pg.name}?user=test&port={pg.server.port}&"]:
        assert shell.rows(f"ATTACH '{address}sslmode=disable' AS db; SELECT role FROM db.settings") == [
            {"role": "test"}
        ]


@pytest.mark.parametrize(
    ("name", "value"), [("PGSERVICE", "live"), ("PGREQUIRESSL", "1"), ("PGSSLCRL", "x"), ("PGCONNECT_TIMEOUT", "soon")]
)
def test_the_error_names_an_unsupported_or_invalid_variable(shell, pg, name, value):
    shell.variables[name] = value
    assert name in shell.error("-c", pg.attach)


def test_a_client_certificate_is_sent(shell, pg):
    pg.script("CREATE VIEW t AS SELECT client_dn FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
    data = pg.server.folder / "data"
    shell.variables |= {"PGSSLCERT": str(data / "server.crt"), "PGSSLKEY": str(data / "server.key")}
    assert shell.rows(f"{pg.attach} SELECT * FROM db.t") == [{"client_dn": "/CN=test"}]
