"""A value from an attached database is read exactly, or the query fails and names its column."""

import random

import pytest

LONG_IDS = [400_000_000_000_000_000 + number for number in range(50)]


def as_text(shell, db, column, table="t"):
    rows = shell.rows(f"{db.attach} SELECT ({column})::TEXT AS text FROM db.{table}")
    return [row.get("text") for row in rows]


@pytest.mark.parametrize("sql_type", ["NUMERIC", "NUMERIC(18)", "DECIMAL(50, 0)"])
def test_long_ids_stay_distinct(shell, db, sql_type):
    db.script(f"CREATE TABLE t (id {sql_type}); INSERT INTO t VALUES (1), " + ", ".join(f"({id})" for id in LONG_IDS))
    assert as_text(shell, db, "id") == ["1", *map(str, LONG_IDS)]
    assert shell.rows(f"{db.attach} SELECT count(*) AS n FROM db.t WHERE id = {LONG_IDS[1]}") == [{"n": 1}]


def test_a_long_id_is_refused_where_it_would_be_rounded(shell, sqlite, pg):
    sqlite.script(f"""CREATE TABLE t (id NUMERIC, amount NUMERIC(20, 2));
        INSERT INTO t VALUES (0.5, 1), ({LONG_IDS[1]}, {LONG_IDS[1]})""")
    pg.script(f"""CREATE TABLE late AS SELECT generate_series(1, 2000)::numeric AS id UNION ALL SELECT {LONG_IDS[1]};
        CREATE VIEW v AS SELECT {LONG_IDS[1]}::numeric AS id, ARRAY[{LONG_IDS[1]}::numeric] AS ids""")
    for db, column, table in [
        (sqlite, "id", "t"),
        (sqlite, "amount", "t"),
        (pg, "id", "late"),
        (pg, "id", "v"),
        (pg, "ids", "v"),
    ]:
        assert f"column {column} of {table}" in shell.error("-c", f"{db.attach} SELECT {column} FROM db.{table}")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("0.12345678901234567890123::numeric", "0.12345678901234567890123"),
        ("12345678901234.56::numeric", "12345678901234.56"),
        ("2.5::numeric", "2.5"),
        ("1e300::numeric", "1e300"),
        ("'-Infinity'::numeric", "-inf"),
        ("1250::numeric(3, -2)", "1300.0"),
        ("'92233720368547758.07'::money", "92233720368547758.07"),
        ("4000000000::oid", "4000000000"),
        ("ARRAY[400000000000000001, 'NaN']::numeric(18)[]", "[400000000000000001, ]"),
        ("ARRAY[1.5, NULL]::numeric[]", "[1.5, ]"),
        ("7::whole", "7"),
        ("'12.50'::price", "12.50"),
        ("ARRAY[10, 9]::whole[]", "[10, 9]"),
        ("ARRAY[true]", "[true]"),
        ("ARRAY[date '2024-01-02']", "[2024-01-02]"),
        ("'-infinity'::timestamp", "0001-01-01T00:00:00"),
        ("int4range(1, 3)", "[1,3)"),
        ("'10:00+02'::timetz", "10:00:00+02"),
    ],
)
def test_postgres_types_are_read_exactly(shell, pg, value, expected):
    pg.script(
        f"CREATE DOMAIN whole AS int; CREATE DOMAIN price AS numeric(6, 2); CREATE TABLE t AS SELECT {value} AS v"
    )
    assert as_text(shell, pg, "v") == [expected]


@pytest.mark.parametrize(
    "value", ["date '10000-01-01'", "timestamp '0044-03-15 BC'", "time '24:00'", "ARRAY[[1, 2], [3, 4]]"]
)
def test_a_postgres_value_with_no_arrow_equivalent_is_refused(shell, pg, value):
    pg.script(f"CREATE TABLE t AS SELECT {value} AS v")
    assert "column v of t" in shell.error("-c", f"{pg.attach} SELECT * FROM db.t")


def test_a_views_averages_are_read_as_doubles(shell, pg):
    pg.script("CREATE VIEW t AS SELECT avg(i) AS mean, sum(i) AS total FROM unnest('{0, 0, 1}'::int8[]) i")
    assert shell.rows(f"{pg.attach} SELECT * FROM db.t") == [{"mean": 1 / 3, "total": 1.0}]


def test_random_intervals_have_the_lengths_by_which_postgres_compares_them(shell, pg):
    generator = random.Random(0)
    parts = [(12, 0, 0), *(tuple(generator.randint(-400, 400) for _ in range(3)) for _ in range(50))]
    spans = ", ".join(f"(interval '{months} months {days:+} days {hours:+} hours')" for months, days, hours in parts)
    pg.script(f"CREATE TABLE t (span) AS VALUES {spans}")
    lengths = as_text(shell, pg, "arrow_cast(span, 'Int64')")
    for (span,), microseconds in zip(pg.rows("SELECT span::text FROM t"), lengths, strict=True):
        assert pg.rows(f"SELECT interval '{span}' = interval '{microseconds} microseconds'") == [(True,)]


ENUM_QUERIES = [
    "SELECT id FROM db.t ORDER BY level, id",
    "SELECT level AS l FROM db.t ORDER BY 1 DESC",
    "SELECT id FROM db.t ORDER BY level::TEXT, id",
    "SELECT id FROM db.t WHERE level > 'low' ORDER BY id",
    "SELECT id FROM db.t WHERE level BETWEEN 'low' AND 'medium' ORDER BY id",
    "SELECT id FROM db.t WHERE level = (SELECT max(level) FROM db.t) ORDER BY id",
    "SELECT id FROM db.t ORDER BY coalesce(level, 'low'), id",
    "SELECT min(level) AS a, max(level) AS b, max(level) FILTER (WHERE id < 0) AS c FROM db.t",
    "SELECT id % 2 AS k, max(level) AS top FROM db.t GROUP BY 1 HAVING min(level) < 'high' ORDER BY top, k",
    "SELECT level, count(*) AS n FROM db.t GROUP BY level ORDER BY level",
    "SELECT DISTINCT level FROM db.t ORDER BY level",
    "SELECT DISTINCT ON (id % 2) id FROM db.t ORDER BY id % 2, level, id",
    "SELECT DISTINCT ON (level) id FROM db.t ORDER BY level, id",
    "SELECT rank() OVER (ORDER BY level) AS r FROM db.t ORDER BY id",
    "SELECT array_agg(id ORDER BY level, id) AS ids FROM db.t",
    "SELECT count(*) AS n FROM db.t a JOIN db.t b ON a.level < b.level AND a.id < b.id",
    "WITH w(x) AS (SELECT level FROM db.t UNION ALL SELECT level FROM db.t) SELECT x FROM w ORDER BY x",
]


def test_enums_are_ordered_as_postgres_orders_them(shell, pg):
    pg.script("""CREATE TYPE level AS ENUM ('low', 'high'); ALTER TYPE level ADD VALUE 'medium' BEFORE 'high'""")
    pg.script("""CREATE TABLE t (id int, level level);
        INSERT INTO t VALUES (1, 'high'), (2, 'low'), (3, NULL), (4, 'medium'), (5, 'low'), (6, 'high')""")
    for sql, actual in zip(ENUM_QUERIES, shell.results("-c", pg.attach + ";".join(ENUM_QUERIES)), strict=True):
        expected = pg.rows(f"SELECT json_strip_nulls(to_json(q)) FROM ({sql.replace('db.', '')}) q")
        assert actual == [row for (row,) in expected], sql
    for expression in ["level > 'none'", "greatest(level, 'low')", "max(level) OVER ()"]:
        assert "enum" in shell.error("-c", f"{pg.attach} SELECT {expression} FROM db.t")


def test_a_sqlite_views_computed_columns_have_the_types_of_their_values(shell, sqlite):
    sqlite.script("""CREATE TABLE t (a INT, b TEXT, c BLOB); INSERT INTO t VALUES (1, 'x', X'01'), (2, 'y', X'02');
        CREATE VIEW v AS SELECT sum(a) AS total, avg(a) AS mean, upper(max(b)) AS word, max(c) AS bytes FROM t""")
    assert shell.rows(f"{sqlite.attach} SELECT total + 1 AS n, mean, word, bytes FROM db.v") == [
        {"n": 4, "mean": 1.5, "word": "Y", "bytes": "02"}
    ]


def test_a_time_in_a_later_row_of_a_sqlite_date_column_is_kept(shell, sqlite):
    sqlite.script("CREATE TABLE t (v DATE); INSERT INTO t VALUES ('2024-01-31'), ('2024-01-31 10:00:00')")
    assert as_text(shell, sqlite, "v") == ["2024-01-31T00:00:00", "2024-01-31T10:00:00"]


def test_a_fraction_in_a_sqlite_integer_column_is_kept(shell, sqlite):
    sqlite.script("CREATE TABLE t (v INTEGER)")
    shell.rows(f"{sqlite.attach} INSERT INTO db.t VALUES (1), (2.7)")
    assert as_text(shell, sqlite, "v") == ["1.0", "2.7"]


@pytest.mark.parametrize(
    ("sql_type", "first"), [("TIME", "'10:00'"), ("DATE", "'2024-01-31'"), ("DATETIME", "'2024-01-31'")]
)
def test_a_number_among_sqlite_times_is_refused(shell, sqlite, sql_type, first):
    sqlite.script(f"CREATE TABLE t (v {sql_type}); INSERT INTO t VALUES ({first}), (1700000000)")
    assert "column v of t" in shell.error("-c", f"{sqlite.attach} SELECT * FROM db.t")


def test_reading_a_dropped_column_is_an_error(shell, db):
    db.script("CREATE TABLE t (gone TEXT); INSERT INTO t VALUES ('a')")
    sql = "CREATE VIEW v AS SELECT gone FROM db.t; CREATE OR REPLACE TABLE db.t AS SELECT 1 AS a; SELECT * FROM v"
    assert "gone" in shell.error("-c", db.attach + sql)
