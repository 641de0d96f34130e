"""Time zones and intervals give the answers that Postgres gives, in the shell and on the server."""

import datetime as dt

import polars as pl
import pytest

# The times cover three days around each of Denver's daylight saving changes.
STARTS = [dt.datetime(2024, 3, 9, tzinfo=dt.UTC), dt.datetime(2024, 11, 2, tzinfo=dt.UTC)]
TIMES = [start + dt.timedelta(minutes=90 * step) for start in STARTS for step in range(48)]
WAITS = [None if step % 7 == 0 else dt.timedelta(hours=6 * step) for step in range(len(TIMES))]
ROWS = pl.DataFrame({"id": range(len(TIMES)), "t": TIMES, "wait": WAITS}).with_columns(
    wall=pl.col("t").dt.replace_time_zone(None),
    due=pl.col("t").dt.date(),
    tokyo=pl.col("t").dt.convert_time_zone("Asia/Tokyo"),
)
TABLE = """CREATE TABLE t AS SELECT *,
    CASE id % 4 WHEN 0 THEN INTERVAL '2 days' WHEN 1 THEN INTERVAL '36 hours' WHEN 2 THEN INTERVAL '1 month'
    ELSE INTERVAL '45 days' END AS sla FROM {}"""

ZONED = [
    "t < '2024-03-10'",
    "t >= DATE '2024-11-03'",
    "t BETWEEN '2024-03-10' AND '2024-03-10 12:00:00'",
    "t IN ('2024-03-10 06:00:00', '2024-11-03 00:00:00+00')",
    "t > due + INTERVAL '12 hours'",
    "t > wall",
    "t::DATE = due",
    "tokyo::DATE = due",
    "extract(hour FROM t)",
    "extract(dow FROM tokyo)",
    "extract(epoch FROM t::TIMESTAMP)",
    "extract(hour FROM t::TIME)",
    "extract(epoch FROM date_trunc('day', t))",
    "extract(epoch FROM date_trunc('month', tokyo))",
    "extract(epoch FROM t + INTERVAL '1 day')",
    "extract(epoch FROM wall::TIMESTAMPTZ)",
    "extract(epoch FROM due::TIMESTAMPTZ)",
    "wall::TIMESTAMPTZ < '2024-03-10 12:00:00+00'",
    "extract(hour FROM t AT TIME ZONE 'Asia/Kolkata')",
    "extract(epoch FROM wall AT TIME ZONE 'Europe/Zurich')",
    "extract(hour FROM wall AT TIME ZONE 'UTC')",
    "extract(hour FROM to_timestamp(id * 3600))",
    "extract(epoch FROM to_timestamp(1730620800 + id * 900))",
    "extract(epoch FROM t - INTERVAL '36 hours')",
    "substr(t::TEXT, 12, 5)",
    "count(*) OVER (PARTITION BY t::DATE)",
    "(SELECT count(*) FROM t a JOIN t b ON a.tokyo::DATE = b.due WHERE a.t < '2024-03-10')",
]
INTERVALS = [
    "wait > sla",
    "wait = sla",
    "sla <= INTERVAL '40 hours'",
    "coalesce(wait, INTERVAL '0 days') > INTERVAL '1 day'",
    "wait + INTERVAL '1 hour' BETWEEN INTERVAL '1 day' AND sla",
    "wait IN (INTERVAL '9 days', INTERVAL '1 day', sla)",
    "wait IS DISTINCT FROM INTERVAL '1 day'",
    "CASE wait WHEN INTERVAL '2 days' THEN 1 ELSE 0 END",
    "nullif(wait, INTERVAL '3 days') IS NULL",
    "extract(epoch FROM greatest(wait, sla))",
    "extract(epoch FROM least(wait, sla, INTERVAL '5 days'))",
    "extract(epoch FROM wall + greatest(sla, INTERVAL '29 days'))",
    "extract(day FROM coalesce(wait, INTERVAL '1 day'))",
    "(SELECT extract(epoch FROM max(sla)) + extract(epoch FROM min(coalesce(wait, sla))) FROM t)",
    "extract(epoch FROM max(wait) OVER (PARTITION BY id / 4))",
    "extract(epoch FROM due + sla)",
    "extract(epoch FROM due - wait)",
    "count(*) OVER (ORDER BY sla DESC, id ROWS UNBOUNDED PRECEDING)",
    "(SELECT id FROM t ORDER BY sla DESC, id LIMIT 1)",
    "(SELECT (array_agg(id ORDER BY sla, id))[1] FROM t)",
    "(SELECT count(*) FROM t a JOIN t b ON a.wait = b.sla)",
    "(SELECT count(DISTINCT coalesce(wait, INTERVAL '1 day')) FROM t)",
    "(SELECT count(*) FROM t WHERE wait IN (SELECT sla FROM t))",
    "(SELECT count(*) FROM (SELECT wait AS w FROM t UNION ALL SELECT sla FROM t) a WHERE w < INTERVAL '3 days')",
]


def query(expressions):
    return f"SELECT {', '.join(f'{sql} AS c{number}' for number, sql in enumerate(expressions))} FROM t ORDER BY id"


def by_expression(expressions, rows):
    return dict(zip(expressions, zip(*rows, strict=True), strict=True))


@pytest.fixture
def reference(postgres):
    with postgres.connect() as connection:
        columns = "id INT, t TIMESTAMPTZ, wait INTERVAL, wall TIMESTAMP, due DATE, tokyo TIMESTAMPTZ"
        connection.execute(f"CREATE TEMP TABLE raw ({columns})")
        connection.cursor().executemany("INSERT INTO raw VALUES (%s, %s, %s, %s, %s, %s)", ROWS.rows())
        connection.execute(TABLE.format("raw").replace("TABLE", "TEMP TABLE"))
        yield connection


@pytest.mark.parametrize("zone", ["America/Denver", "Asia/Kolkata", "UTC"])
def test_the_sessions_zone_decides_dates_and_hours(server, reference, zone):
    ROWS.write_parquet(server.root / "rows.parquet")
    setting, shell = f"SET TIME ZONE '{zone}'", server.shell
    reference.execute(setting)
    expected = by_expression(ZONED, reference.execute(query(ZONED)).fetchall())
    with server.start(setup=TABLE.format("'rows.parquet'")).connect() as connection:
        connection.execute(setting)
        assert by_expression(ZONED, connection.execute(query(ZONED)).fetchall()) == expected
    # `CREATE TABLE` analyses its query twice.
    table = TABLE.format("'root/rows.parquet'")
    shell.rows(f"{table}; {setting}; CREATE TABLE found AS {query(ZONED)}; COPY found TO 'found.parquet'")
    assert by_expression(ZONED, pl.read_parquet(shell.folder / "found.parquet").rows()) == expected


def test_intervals_and_durations_compare_by_length(shell, reference):
    ROWS.write_parquet(shell.folder / "rows.parquet")
    shell.rows(f"{TABLE.format(repr('rows.parquet'))}; COPY ({query(INTERVALS)}) TO 'found.parquet'")
    actual = by_expression(INTERVALS, pl.read_parquet(shell.folder / "found.parquet").rows())
    assert actual == by_expression(INTERVALS, reference.execute(query(INTERVALS)).fetchall())
    assert "extract(epoch" in shell.error("-c", "SELECT max(INTERVAL '1 day') OVER ()")


def test_a_zone_changes_how_an_instant_is_shown_and_never_a_model(shell):
    ROWS.write_parquet(shell.folder / "rows.parquet")
    sql = "SELECT min(t) AS first, md5(gbm_train(id, t, {n_trees: 3})) AS model FROM 'rows.parquet';"
    settings = ["", "SET TIME ZONE 'Asia/Kolkata';", "SET timezone = DEFAULT;"]
    actual = [rows[0] for rows in shell.results("-c", "".join(setting + sql for setting in settings))]
    assert [row["first"] for row in actual] == [
        "2024-03-09T00:00:00Z",
        "2024-03-09T05:30:00+05:30",
        "2024-03-09T00:00:00Z",
    ]
    assert len({row["model"] for row in actual}) == 1
    assert shell.rows("SET TIME ZONE 'Asia/Kolkata'; SELECT from_unixtime(0) AS t") == [{"t": "1970-01-01T05:30:00"}]
    assert "no time zone 'Mars'" in shell.error("-c", "SET TIME ZONE 'Mars'")


def test_a_postgres_date_pattern_is_refused_and_not_returned_as_text(shell):
    assert "write '%Y-%m-%d'" in shell.error("-c", "SELECT to_char(DATE '2024-03-01', 'YYYY-MM')")
    assert shell.rows("SELECT to_char(DATE '2024-03-01', '%Y-%m') AS month") == [{"month": "2024-03"}]


@pytest.mark.parametrize("zone", ["'America/Denver'", "'+02:00'", "5.5"])
def test_an_attached_timestamp_uses_the_databases_zone_until_one_is_set(shell, pg, zone):
    pg.script(f"""ALTER DATABASE {pg.name} SET TIME ZONE {zone}; SET TIME ZONE {zone};
        CREATE TABLE t AS SELECT generate_series(timestamptz '2024-01-01Z', '2024-01-03Z', '1 hour') AS at""")
    sql = """SELECT at::DATE::TEXT AS day, count(*) AS n, min(extract(hour FROM at))::INT AS first_hour FROM db.t
        WHERE at >= '2024-01-01 09:00:00' GROUP BY 1 ORDER BY 1"""
    assert [tuple(row.values()) for row in shell.rows(pg.attach + sql)] == pg.rows(sql.replace("db.", ""))
