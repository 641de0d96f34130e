"""An INSERT stores the same values as the database's native client. Each statement runs through both, on two identical
databases.
"""

import random
from contextlib import suppress

import psycopg
import pytest

from tests.shell.databases import Sqlite


def only_on(kind):
    return pytest.mark.parametrize("db", [kind], indirect=True)


@pytest.fixture
def run_on_both(server, db, twin):
    """Returns a function that runs statements through `gbm serve` on `db` and natively on `twin`, and compares the two
    databases. The statements name their tables with the prefix `db.`.
    """

    def run(setup, statements):
        db.script(setup)
        twin.script(setup)
        before = db.dump()
        # Unlike the shell, the server continues after an error.
        with server.start(setup=db.attach.replace("'crm", f"'{server.shell.folder}/crm")).connect() as connection:
            for sql in statements:
                with suppress(psycopg.Error):
                    connection.execute(sql)
        twin.attempt(sql.replace("db.", "") for sql in statements)
        actual, expected = db.dump(), twin.dump()
        assert (set(actual) - set(expected), set(expected) - set(actual)) == (set(), set())
        assert actual == expected != before

    return run


def every_pair(types, values, forms):
    """Returns SQL that creates a table per type, and the statements that insert each value into each table."""
    setup = "".join(f"CREATE TABLE t{number} (label TEXT, v {kind});" for number, kind in enumerate(types))
    statements = [
        f"INSERT INTO db.t{number} " + form.format("'" + f"{value} into {kind}".replace("'", "''") + "'", value)
        for number, kind in enumerate(types)
        for value in values
        for form in forms
    ]
    return setup, statements


POSTGRES_SETUP = """
    CREATE TYPE mood AS ENUM ('sad', 'abcd'); CREATE DOMAIN short AS varchar(3); CREATE DOMAIN whole AS int;"""
POSTGRES_TYPES = [
    "int2", "int8", "whole", "numeric", "numeric(5, 1)", "float4", "float8", "money", "bool", "text", "short",
    "char(5)", "bytea", "date", "time", "timestamp(0)", "timestamp", "timestamptz", "interval", "mood", "uuid", "jsonb",
    "int[]", "text[]", "bit(2)",
]  # fmt: skip
LITERALS = [
    "NULL", "true", "1", "2.5", "-2.7", "2.50", "70000", "9007199254740993", "123456789012345678901234567890",
    "0.12345678901234567890123", "'10'", "'abcd'", r"'it''s \ 東'", "''", "'2024-01-02 03:04:05.6789017+02'", "'{1,2}'",
    """'{"b": 1, "a": 2}'""", "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'", r"'\x0102'", "'1 year'", "'infinity'",
]  # fmt: skip
EXPRESSIONS = [
    "1 + 1", "2.5::FLOAT8", "0.1::FLOAT8 + 0.2::FLOAT8", "0.1::REAL", "'NaN'::FLOAT8", "1e20::FLOAT8",
    "2.5::DECIMAL(4, 2)", "1 < 2", "DATE '2024-01-02'", "TIME '01:02:03.5'", "TIMESTAMP '2024-01-02 03:04:05.6789017'",
    "INTERVAL '1 year'", "INTERVAL '-36 hours'", "ARRAY[1, NULL]", "ARRAY[ARRAY[1, 2], ARRAY[3, 4]]",
]  # fmt: skip


@only_on("pg")
@pytest.mark.parametrize("form", ["VALUES ({}, {})", "SELECT {}, {}"])
def test_postgres_converts_every_type_to_every_other(run_on_both, form):
    setup, statements = every_pair(POSTGRES_TYPES, LITERALS + EXPRESSIONS, [form])
    # The shell stores a list as JSON, but Postgres refuses to insert an array into a JSON column.
    run_on_both(POSTGRES_SETUP + setup, [sql for sql in statements if not ("ARRAY" in sql and "into jsonb" in sql)])


@only_on("pg")
def test_postgres_parses_typed_literals_in_a_values_list(run_on_both):
    values = [
        "2.7::INT", "CAST(0.12345678901234567890123 AS NUMERIC)", "0.1::FLOAT", "TIMESTAMP '9999-12-31'", "'sad'::mood",
        "TIMESTAMPTZ '2024-01-02 03:04:05+02'", r"'\x0102'::BYTEA", "'{}'::JSONB", "'abcd'::VARCHAR(2)", "NULL::DATE",
    ]  # fmt: skip
    setup, statements = every_pair(["text", "numeric", "timestamptz"], values, ["VALUES ({}, {})"])
    run_on_both(POSTGRES_SETUP + setup, statements)


@only_on("sqlite")
def test_sqlite_converts_every_type_to_every_other(run_on_both):
    types = ["INTEGER", "REAL", "NUMERIC(18)", "TEXT", "BLOB", "", "BOOLEAN", "DATE", "DATETIME"]
    values = [
        "NULL", "true", "1", "2.7", "-2.0", "1e3", "9007199254740993", "'007'", "'n/a'", "''", r"'it''s \ 東'",
        "X'00ff'", "'2024-01-02 03:04:05'", "'2024-01-02T03:04:05+02:00'", "1 + 1", "0.5 * 3", "'a' || 'b'",
    ]  # fmt: skip
    run_on_both(*every_pair(types, values, ["VALUES ({}, {})", "SELECT {}, {}"]))


def test_random_values_are_converted_from_values_lists_and_from_tables(run_on_both, db):
    generator, is_sqlite = random.Random(0), isinstance(db, Sqlite)

    def number(whole_digits, scale):
        digits = "".join(generator.choices("0123456789", k=scale))
        return f"{generator.randrange(-(10**whole_digits), 10**whole_digits)}.{digits}".removesuffix(".")

    def moment():
        return "'{}-{:02}-{:02} {:02}:{:02}:00'".format(
            *map(generator.randint, [1950, 1, 1, 0, 0], [2099, 12, 28, 23, 59])
        )

    def text():
        return "'" + "".join(generator.choices(["a", "''", '"', "\\", "\t", "\n", "{", ",", "東", "N"], k=4)) + "'"

    numbers = ["BIGINT", "NUMERIC", "NUMERIC(24, 2)", "FLOAT8"]
    sources = [
        ("BIGINT", lambda: number(18, 0), [*numbers, "TEXT"]),
        ("FLOAT8", lambda: number(6, 0) + generator.choice([".5", ".25", ".0"]), numbers),
        ("TIMESTAMP", moment, ["DATE", "TIMESTAMPTZ", "TEXT"]),
        ("TEXT", text, ["VARCHAR(4)", "TEXT"]),
    ]
    if not is_sqlite:
        sources += [(kind, lambda: number(16, 4), numbers) for kind in ["NUMERIC", "NUMERIC(30, 4)"]]
        sources += [("FLOAT8", lambda: number(3, 15), numbers), ("TIMESTAMPTZ", moment, ["DATE", "TIMESTAMP", "TIME"])]
    setup, statements = "", []
    for index, (kind, make, targets) in enumerate(sources):
        columns = ", ".join(f"c{position} {target}" for position, target in enumerate(targets))
        setup += f"CREATE TABLE s{index} (v {kind}); CREATE TABLE t{index} ({columns});"
        selected = ", ".join("v" for _ in targets)
        statements.append(f"INSERT INTO db.s{index} VALUES (NULL)" + "".join(f", ({make()})" for _ in range(50)))
        statements.append(f"INSERT INTO db.t{index} SELECT {selected} FROM db.s{index}")
    run_on_both(setup, statements)
    assert all(db.rows(f"SELECT count(*) FROM t{index}") == [(51,)] for index in range(len(sources)))


@only_on("pg")
def test_postgres_views_rules_triggers_and_generated_columns_act_as_for_psql(run_on_both):
    setup = """
        CREATE TABLE t (id serial PRIMARY KEY, "Big" int DEFAULT 7, parent int REFERENCES t, note varchar(2));
        CREATE VIEW small AS SELECT * FROM t WHERE "Big" < 10 WITH CHECK OPTION;
        CREATE TABLE log (n int8);
        CREATE TABLE ruled (n int8); CREATE RULE r AS ON INSERT TO ruled DO INSTEAD INSERT INTO log VALUES (new.n);
        CREATE TABLE made (id int8 GENERATED ALWAYS AS IDENTITY, a int8, twice int8 GENERATED ALWAYS AS (2 * a) STORED);
        CREATE FUNCTION count_it() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO log VALUES (0); RETURN NULL; END';
        CREATE TRIGGER counted AFTER INSERT ON made EXECUTE FUNCTION count_it();
        CREATE TABLE parts (n int8) PARTITION BY RANGE (n);
        CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (5);
        CREATE TABLE source AS SELECT generate_series(1, 9000)::int8 AS n;"""
    statements = [
        """INSERT INTO db.t VALUES (100, DEFAULT, 101, 'a'), (101, 2.5, NULL, NULL), (102, '3', 100, 4)""",
        "INSERT INTO db.t DEFAULT VALUES",
        "INSERT INTO db.t VALUES (103)",
        "INSERT INTO db.t VALUES (104), (105, 1)",
        "INSERT INTO db.t (note, id) SELECT 'b', 106",
        "INSERT INTO db.t (id, note) SELECT 107.2, 'too long'",
        "INSERT INTO db.t (big) VALUES (1)",
        "INSERT INTO db.t (note, note) VALUES ('a', 'b')",
        "INSERT INTO db.t (id, note) SELECT 108",
        """INSERT INTO db.t (id, "Big") VALUES (109, (SELECT max(n) FROM db.source))""",
        """INSERT INTO db.small (id, "Big") SELECT n + 200, n FROM db.source WHERE n < 4""",
        """INSERT INTO db.small (id, "Big") SELECT n + 300, n FROM db.source""",
        "INSERT INTO db.ruled SELECT n FROM db.source WHERE n < 3",
        "INSERT INTO db.made (id, a) SELECT n, n + 1 FROM db.source",
        "INSERT INTO db.made (a) SELECT n * 0.5::FLOAT8 FROM db.source ORDER BY n",
        "INSERT INTO db.parts SELECT n FROM db.source WHERE n < 3",
        "INSERT INTO db.parts SELECT n FROM db.source",
    ]
    run_on_both(setup, statements)


@only_on("sqlite")
def test_sqlite_views_triggers_and_keys_act_as_for_the_native_client(run_on_both):
    setup = """
        CREATE TABLE "People" (id INTEGER PRIMARY KEY, "Name" TEXT DEFAULT 'x',
            boss REFERENCES "People", twice AS (2 * id));
        CREATE VIEW names AS SELECT "Name" FROM "People";
        CREATE TRIGGER named INSTEAD OF INSERT ON names BEGIN INSERT INTO "People" ("Name") VALUES (new."Name"); END;
        CREATE TABLE once (a UNIQUE ON CONFLICT IGNORE); CREATE TABLE exact (a INT) STRICT;"""
    statements = [
        "INSERT INTO db.people VALUES (1, 'a', 2), (2, 3, NULL)",
        "INSERT INTO db.people (name) SELECT 'b'",
        "INSERT INTO db.people DEFAULT VALUES",
        "INSERT INTO db.people VALUES (9, 'short')",
        "INSERT INTO db.people (nothing) SELECT 1 WHERE false",
        "INSERT INTO db.names SELECT name || '!' FROM db.people WHERE id = 1",
        "INSERT INTO db.once VALUES (1), (1), ('1'), (1.5)",
        "INSERT INTO db.exact VALUES (1), (2.7)",
    ]
    run_on_both(setup, statements)


def test_declared_columns_have_the_types_that_are_written(run_on_both, db):
    columns = (
        "at TIMESTAMPTZ, b TIMESTAMP(3), c VARCHAR(3) NOT NULL, d NUMERIC, e FLOAT, f NUMERIC(5, 2), g UUID, h JSONB"
    )
    run_on_both(
        "CREATE TABLE other (a INT)", [f"CREATE TABLE db.t ({columns})", "INSERT INTO db.t (c, e) VALUES ('a', 0.1)"]
    )


def test_declared_columns_take_a_querys_rows_and_datafusions_types(shell, db):
    shell.results("-c", f"{db.attach} CREATE TABLE db.t (a TINYINT, b DOUBLE, c STRING) AS SELECT 1, 0.1, '007'")
    assert db.rows("SELECT a, b, c FROM t") == [(1, 0.1, "007")]
    assert "cannot have the type" in shell.error("-c", f"{db.attach} CREATE TABLE db.u (a x('1), b INT DEFAULT (2'))")


def test_row_level_security_checks_inserted_rows(shell, pg):
    role, attach = pg.add_role()
    pg.script(f"""REVOKE TEMP ON DATABASE {pg.name} FROM PUBLIC;
        CREATE TABLE t (n int8, secret text); GRANT INSERT (n) ON t TO {role};
        ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY small ON t WITH CHECK (n < 5)""")
    assert shell.rows(f"{attach} INSERT INTO db.t (n) SELECT value FROM range(3)") == [{"count": 3}]
    assert "row-level security" in shell.error("-c", f"{attach} INSERT INTO db.t (n) SELECT value FROM range(9)")
    assert pg.rows("SELECT n FROM t") == [(0,), (1,), (2,)]


@only_on("pg")
@pytest.mark.parametrize(("zone", "in_postgres"), [("Asia/Kolkata", "'Asia/Kolkata'"), ("+05:30", "5.5")])
def test_times_are_converted_in_the_sessions_zone(shell, db, twin, zone, in_postgres):
    for database in [db, twin]:
        database.script("""CREATE TABLE s AS SELECT timestamptz '2024-01-01 20:00Z' AS a, timestamp '2024-01-01' AS b;
            CREATE TABLE t (day date, wall timestamp, instant timestamptz)""")
    sql = "INSERT INTO db.t SELECT a, a AS same, b FROM db.s; INSERT INTO db.t (instant) VALUES ('2024-01-01 10:00')"
    shell.rows(f"{db.attach} SET datafusion.execution.time_zone = '{zone}'; {sql}")
    twin.attempt([f"SET TIME ZONE {in_postgres}", sql.replace("db.", "")])
    assert db.dump() == twin.dump()


def test_sqlite_gets_times_in_the_format_of_its_datetime_function(shell, sqlite):
    sqlite.script("CREATE TABLE t (at DATETIME); INSERT INTO t VALUES (1700000000)")
    zoned = """arrow_cast('2024-01-02T03:04:05+02:00', 'Timestamp(ns, "Asia/Tokyo")')"""
    shell.rows(f"""{sqlite.attach} INSERT INTO db.t VALUES (TIMESTAMP '2024-01-02 03:04:05'), ({zoned});
        INSERT INTO db.t SELECT TIMESTAMP '2024-01-02 03:04:05.123456789'""")
    expected = sqlite.rows(
        "SELECT datetime('2024-01-02T03:04:05') UNION ALL SELECT datetime('2024-01-02T03:04:05+02:00')"
    )
    assert sqlite.rows("SELECT at FROM t") == [(1700000000,), *expected, ("2024-01-02 03:04:05.123456",)]


def test_sqlite_keeps_the_digits_of_a_long_decimal_or_refuses_it(shell, sqlite):
    sqlite.script("CREATE TABLE texts (a TEXT)")
    long_id, longer_id = "400000000000000001", "40000000000000000000001"
    shell.rows(f"""{sqlite.attach} CREATE TABLE db.t AS SELECT '{long_id}'::DECIMAL(30, 0) AS a;
        INSERT INTO db.texts SELECT '{longer_id}'::DECIMAL(30, 0)""")
    assert f"would round {longer_id}" in shell.error(
        "-c", f"{sqlite.attach} INSERT INTO db.t SELECT a::DECIMAL(30, 0) FROM db.texts"
    )
    assert sqlite.rows("SELECT * FROM t, texts") == [(int(long_id), longer_id)]


def test_a_clients_parameters_are_stored_like_literals(server, pg):
    pg.script("CREATE TABLE t (a int, b text, c date)")
    with server.start(setup=pg.attach).connect() as connection:
        connection.execute("INSERT INTO db.t VALUES (%s, %s, %s), (1, %s, NULL)", [2.7, "it's", "2024-01-02", None])
        connection.pgconn.prepare(b"", b"INSERT INTO db.t (c, a) VALUES ($1, $2)")
        described = connection.pgconn.describe_prepared(b"")
        assert [psycopg.postgres.types[described.param_type(index)].name for index in range(2)] == ["date", "int4"]
    assert pg.rows("SELECT a, b, c::text FROM t") == [(3, "it's", "2024-01-02"), (1, None, None)]
