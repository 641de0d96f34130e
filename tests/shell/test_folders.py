"""Glob patterns, folders and partitions: which files a path matches, and how their columns are combined."""

import datetime as dt
import subprocess

import polars as pl
import pyarrow as pa
import pytest


def write(shell, name, **columns):
    pl.DataFrame(columns).write_parquet(shell.folder / name, mkdir=True)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("plain/*/*/*.parquet", {"n": 24}),
        ("plain/2024/1?/part.parquet", {"n": 3}),
        ("plain/**/*.parquet", {"n": 25}),
        ("plain/all[1].parquet", {"n": 1}),
        ("hive/*/*/*.parquet", {"n": 24, "last": 12}),
        ("hive/year=2024/month=1*/*.parquet", {"n": 4, "last": 12}),
        ("hive/*/month=[2-4]/*.parquet", {"n": 6, "last": 4}),
    ],
)
def test_patterns_span_folders(shell, pattern, expected):
    for year in [2023, 2024]:
        for month in range(1, 13):
            for folder in [f"plain/{year}/{month}", f"hive/year={year}/month={month}"]:
                (shell.folder / folder).mkdir(parents=True)
                pl.DataFrame({"x": [month]}).write_parquet(shell.folder / folder / "part.parquet")
    pl.DataFrame({"x": [0]}).write_parquet(shell.folder / "plain/all[1].parquet")
    last = ", max(month) AS last" * ("last" in expected)
    assert shell.rows(f"SELECT count(x) AS n {last} FROM '{pattern}'") == [expected]


def test_a_pattern_finds_folders_whose_values_are_escaped(shell):
    towns = "VALUES (1, 'Zürich'), (2, 'Bern'), (3, '5%'), (4, 'a/b')"
    copy = f"COPY ({towns}) TO 'd/' STORED AS PARQUET PARTITIONED BY (column2)"
    actual = shell.rows(f"{copy}; SELECT * FROM 'd/*/*.parquet' ORDER BY 1")
    assert len(actual) == 4
    assert actual == shell.rows("SELECT * FROM 'd/' ORDER BY 1")


@pytest.mark.parametrize(
    "pattern",
    ["h/*/final/*.parquet", "h/*/*.parquet", "h/**/*.parquet", "h/m=?/run=[12].parquet", "h/[!m]*/*", "*/*/r*"],
)
def test_a_pattern_matches_the_same_files_as_in_bash(shell, pattern):
    folders = [
        "m=1",
        "m=1/final",
        "m=1/draft",
        "m=2/final",
        "m=__HIVE_DEFAULT_PARTITION__/final",
        "x",
        ".old",
        ".old/final",
    ]
    for folder in folders:
        for name in ["a.parquet", "run=1.parquet", ".hidden.parquet"]:
            write(shell, f"h/{folder}/{name}", path=[f"h/{folder}/{name}"])
    by_bash = subprocess.check_output(["bash", "-O", "globstar", "-c", f"ls -d {pattern}"], cwd=shell.folder, text=True)
    assert sorted(row["path"] for row in shell.rows(f"SELECT path FROM '{pattern}'")) == sorted(by_bash.split())


@pytest.mark.parametrize(
    ("values", "data_type", "last"),
    [
        (["9", "12", "__HIVE_DEFAULT_PARTITION__", "NULL"], "Int64", 12),
        (["9", "12.5"], "Float64", 12.5),
        (["2024-01-31", "2023-12-01"], "Date32", "2024-01-31"),
        (["true", "false"], "Boolean", True),
        (["00740", "9"], "Utf8", "9"),
        (["1.10", "1.1"], "Utf8", "1.10"),
        (["NULL", "BE"], "Utf8", "NULL"),
    ],
)
def test_partition_folders_give_typed_columns(shell, values, data_type, last):
    for value in values:
        write(shell, f"t/k={value}/part.parquet", x=[1])
    actual = shell.rows("SELECT arrow_typeof(max(k)) AS type, max(k) AS last, count(x) AS n FROM 't/'")
    assert actual == [{"type": data_type, "last": last, "n": len(values)}]


def test_a_filter_on_a_partition_column_prunes_folders(shell):
    for month in [9, 10, 12]:
        (shell.folder / f"t/month={month}").mkdir(parents=True)
        (shell.folder / f"t/month={month}/x.csv").write_text(f"a, b\n{month}, x\n")
    table = "CREATE EXTERNAL TABLE declared STORED AS CSV LOCATION 't/' PARTITIONED BY (month);"
    queries = [f"SELECT sum(a) AS a FROM {name} WHERE month > 9;" for name in ["declared", "'t/'", "'t'"]]
    assert shell.results("-c", table + "".join(queries)) == [[{"a": 22}]] * 3
    declared = "CREATE EXTERNAL TABLE t (a INT, b TEXT, month INT) STORED AS CSV LOCATION 't/';"
    assert shell.rows(f"{declared} SELECT max(month) AS month FROM t") == [{"month": 12}]
    plan = str(shell.rows("EXPLAIN FORMAT indent SELECT a FROM 't/' WHERE month > 9"))
    assert ("month=9" in plan, "month=10" in plan) == (False, True)


def test_a_folder_partitioned_by_polars_is_read_and_appended_to(shell):
    frame = pl.DataFrame(
        {"day": [dt.date(2024, 1, 31), None, dt.date(2024, 2, 1)], "code": ["7", "a b", None], "n": [1, 2, 3]}
    )
    frame.write_parquet(shell.folder / "t", partition_by=["day", "code"])
    frame.write_parquet(shell.folder / "t.parquet")
    assert shell.rows("SELECT * FROM 't/' ORDER BY n") == shell.rows("SELECT * FROM 't.parquet'")
    extra_row = "SELECT DATE '2024-03-01' AS day, '8' AS code, 4 AS n"
    shell.rows(f"COPY ({extra_row}) TO 't/' STORED AS PARQUET PARTITIONED BY (day, code) OPTIONS (append true)")
    assert shell.rows("SELECT * FROM 't/' ORDER BY n") == shell.rows(
        f"FROM 't.parquet' UNION ALL {extra_row} ORDER BY n"
    )


def test_metadata_and_empty_files_in_a_folder_are_skipped(shell):
    write(shell, "t/a.parquet", x=[1])
    for name in ["_SUCCESS", "README.txt", ".draft-1", ".a.parquet.crc", "_metadata.json", "empty.parquet"]:
        (shell.folder / "t" / name).write_text("not data" * (name != "empty.parquet"))
    assert shell.rows("SELECT * FROM 't/'") == [{"x": 1}]
    (shell.folder / "t/b.csv").write_text("x\n2\n")
    assert "have different formats" in shell.error("-c", "SELECT * FROM 't/'")
    # A table may have the folder's name.
    assert shell.rows("CREATE TABLE t AS FROM 't/*.csv'; FROM t") == [{"x": 2}]


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("../metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_delta_hudi_and_iceberg_tables_are_refused_by_name(shell, log, name):
    write(shell, "t/data/m=1/part.parquet", x=[1])
    (shell.folder / "t/data" / log).parent.mkdir()
    (shell.folder / "t/data" / log).write_text("{}")
    for sql in [
        "FROM 't/data'",
        "FROM 't/**/*.parquet'",
        "FROM 't/data/m=1/'",
        "CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION 't/data/'",
        "COPY (SELECT 1 AS x) TO 't/data/' STORED AS PARQUET OPTIONS (append true)",
    ]:
        assert name in shell.error("-c", sql)


@pytest.mark.parametrize("extension", ["parquet", "feather", "arrow", "avro"])
def test_typed_files_are_unioned_by_column_name_with_widened_types(shell, extension):
    writers = {"parquet": "write_parquet", "feather": "write_ipc", "arrow": "write_ipc_stream", "avro": "write_avro"}
    first = pl.DataFrame({"price": [100], "rooms": [1]}, schema={"price": pl.Int32, "rooms": pl.Int32})
    second = pl.DataFrame({"town": ["Bern"], "rooms": [2**40], "price": [0.5]})
    for name, frame in [("a", first), ("b", second)]:
        options = {"name": "row"} if extension == "avro" else {"compression": "zstd"}
        getattr(frame, writers[extension])(shell.folder / f"{name}.{extension}", **options)
    expected = [{"price": 100, "rooms": 1}, {"price": 0.5, "rooms": 2**40, "town": "Bern"}]
    assert shell.rows(f"SELECT * FROM '*.{extension}' ORDER BY rooms") == expected


def test_an_arrow_file_of_many_batches_is_read_once_by_many_threads(shell):
    table = pa.table({"n": range(100_000), "kind": pa.array(["a", "b"] * 50_000).dictionary_encode()})
    with pa.ipc.new_file(shell.folder / "t.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=1000)
    sql = "SET datafusion.optimizer.repartition_file_min_size = 1; SELECT sum(n) AS n FROM 't.arrow' WHERE kind = 'a'"
    assert shell.rows(sql) == [{"n": sum(range(0, 100_000, 2))}]


def test_the_error_names_incompatible_columns_and_their_files(shell):
    write(shell, "a.parquet", code=[1])
    write(shell, "b.parquet", code=["x"])
    assert "a.parquet has the column code as Int64, but b.parquet" in shell.error("-c", "FROM '*.parquet'")
    write(shell, "b.parquet", Code=[2])
    assert "b.parquet has Code" in shell.error("-c", "FROM '*.parquet'")
    declared = "CREATE EXTERNAL TABLE t (code INT) STORED AS PARQUET LOCATION 'b.parquet'; FROM t"
    assert "spells the column code as Code" in shell.error("-c", declared)


def test_integers_are_widened_to_floats_only_if_none_is_rounded(shell):
    write(shell, "a.parquet", x=[1.5])
    write(shell, "b.parquet", x=[2**40])
    assert shell.rows("SELECT max(x) AS x FROM '*.parquet'") == [{"x": 2**40}]
    write(shell, "b.parquet", x=[2**53 + 1])
    assert "a float might round them" in shell.error("-c", "FROM '*.parquet'")


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        (pl.Int8, pl.Int64),
        (pl.UInt32, pl.Int32),
        (pl.Int64, pl.Float64),
        (pl.Float32, pl.Float64),
        (pl.Int32, pl.Decimal(12, 2)),
        (pl.Decimal(5, 1), pl.Decimal(12, 3)),
        (pl.Date, pl.Datetime("us")),
        (pl.Datetime("ms"), pl.Datetime("ns")),
        (pl.Datetime("ms", "UTC"), pl.Datetime("ms", "Asia/Tokyo")),
    ],
    ids=str,
)
def test_aggregates_and_filters_see_a_file_of_another_type(shell, narrow, wide):
    write(shell, "t/a.parquet", x=pl.Series([5, 6]).cast(wide))
    write(shell, "t/b.parquet", x=pl.Series([0, None, 100]).cast(narrow))
    queries = ["SELECT min(x), max(x), count(x) FROM {}", "SELECT x FROM {} ORDER BY x DESC NULLS LAST LIMIT 1"]
    queries += ["SELECT count(*) FROM {0} WHERE x = (SELECT max(x) FROM m)", "SELECT count(*) FROM {} WHERE x IS NULL"]
    for query in queries:
        in_files, in_memory = (
            shell.rows("CREATE TABLE m AS FROM 't/';" + query.format(table)) for table in ["'t/' m", "m"]
        )
        assert in_files == in_memory


def test_a_new_file_with_a_wider_type_than_its_table_is_refused(shell):
    table = "COPY (SELECT 1 AS x) TO 't/a.parquet'; CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION 't/';"
    assert "x was Int64, and now holds Float64" in shell.error(
        "-c", f"{table} COPY (SELECT 0.5 AS x) TO 't/b.parquet'; FROM t"
    )


def test_a_path_that_gives_no_table_says_why(shell):
    write(shell, "deep/2024/a.parquet", x=[1])
    for name in ["empty.parquet", "notes.dat"]:
        (shell.folder / name).touch()
    for path, message in {
        "none.csv": "there is no file 'none.csv'",
        "*.none": "no file matches",
        "deep/": "'deep/**/*.parquet'",
        "empty.parquet": "empty.parquet is empty",
        "notes.dat": "STORED AS",
        "nothing": "not found",
    }.items():
        assert message in shell.error("-c", f"FROM '{path}'")


def test_executors_read_every_format_as_the_shell_does(shell):
    frame = pl.select(n=pl.int_range(150_000)).with_columns(text=pl.format("a\n{};b", "n"), half=pl.col("n") / 2)
    for name, text in [
        ("k=1", frame.write_csv()),
        ("k=2", "Title\n" + frame.reverse().write_csv(separator=";", decimal_comma=True)),
    ]:
        (shell.folder / "t" / name).mkdir(parents=True)
        (shell.folder / "t" / name / "part.csv").write_text(text)
    copies = [f"COPY (FROM 't/' LIMIT 100) TO 't.{ending}';" for ending in ["xlsx", "json.gz", "arrow", "parquet"]]
    shell.rows("".join(copies))
    paths = ["t/", "t/k=[2]/*.csv", "t.xlsx", "t.json.gz", "t.arrow", "t.parquet"]
    sql = "".join(
        f"SELECT k, sum(half) AS half, max(text) AS text FROM '{path}' GROUP BY k ORDER BY k;" for path in paths
    )
    sql += """SET TIME ZONE 'Asia/Tokyo';
        WITH t AS (SELECT (n * 3600)::TIMESTAMP AS wall FROM 't/')
        SELECT count(*) AS n FROM t WHERE wall::TIMESTAMPTZ < '1970-01-02 00:00:00Z'
        OR wall - TIMESTAMP '1970-01-01' > INTERVAL '9 years';
        SELECT count(k) AS n FROM 't.parquet' a FULL JOIN (SELECT 7 AS k) b USING (k)"""
    assert shell.results("-c", sql, "--cluster", shell.start_cluster(2).address) == shell.results("-c", sql)
