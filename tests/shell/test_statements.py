"""Scripts, formats, model files and exit codes."""

import os

import polars as pl
import pytest

import polars_gbm as gbm

TRAIN = "SELECT gbm_train(price, carat, cut, {n_trees: 5}) AS model FROM 'data/diamonds.parquet'"


@pytest.mark.parametrize("source", ["command", "file", "stdin"])
@pytest.mark.parametrize("mistake", ["SELECT nothing", "SELECT 1 / (value - 1) FROM range(2)"])
def test_a_script_stops_at_its_first_failure(shell, source, mistake):
    script = f"\ufeff-- a comment; with a semicolon\r\nSELECT 'one;' AS a;\n{mistake};\nSELECT 'three' AS a"
    (shell.folder / "script.sql").write_text(script)
    arguments = {"command": ["-c", script], "file": ["-f", "script.sql"], "stdin": []}[source]
    done = shell.run("--format", "csv", *arguments, stdin=script)
    assert (done.returncode, done.stdout) == (1, "a\none;\n")
    assert done.stderr.startswith("Error: ")


def test_scripts_share_one_session(shell):
    (shell.folder / "setup.sql").write_text("CREATE TABLE t AS SELECT 1 AS a")
    assert shell.results("-f", "setup.sql", "-c", "INSERT INTO t VALUES (2)", "-c", "SELECT sum(a) AS a FROM t") == [
        [{"count": 1}],
        [{"a": 3}],
    ]


def test_errors_name_the_missing_file_or_misspelt_option(shell):
    assert "absent.sql" in shell.error("-f", "absent.sql")
    assert "absent.parquet" in shell.error("-c", "SELECT * FROM 'absent.parquet'")
    assert shell.error("-c", TRAIN.replace("n_trees", "max_dept")) == (
        "Error: gbm_train: unknown option 'max_dept'. Did you mean 'max_depth'?\n"
    )
    assert "500M" in shell.run("--memory-limit", "plenty").stderr


@pytest.mark.parametrize("output_format", ["table", "csv", "tsv", "json", "nd-json"])
def test_a_model_prints_as_its_description_beside_a_list(shell, diamonds, output_format):
    sql = f"SELECT model, gbm_importance(model) AS importance, X'cafe' AS other FROM ({TRAIN})"
    printed = shell.run("--format", output_format, "-c", sql).stdout
    assert "squared_error" in printed
    assert "carat" in printed
    assert "cafe" in printed
    assert len(printed) < 2000


def test_two_unnests_print_a_list_under_its_field_names(shell):
    listed = "unnest(unnest(gbm_importance(model)))"
    assert list(shell.rows(f"SELECT {listed} FROM ({TRAIN})")[0]) == ["feature", "gain", "splits", "cover"]
    assert len(shell.rows(f"SELECT 1 AS gain, {listed} FROM ({TRAIN})")[0]) == 5


def test_only_the_table_format_is_truncated(shell):
    sql = "SELECT value FROM range(20000)"
    assert shell.run("-c", sql).stdout.endswith("The first 40 of 20000 rows. --maxrows shows more.\n")
    assert shell.run("--maxrows", "inf", "-c", sql).stdout.count("\n") == 20004
    assert shell.run("--format", "csv", "-c", sql).stdout.split() == ["value", *map(str, range(20000))]
    assert len(shell.rows(sql)) == 20000


def test_a_closed_pipe_ends_the_shell_quietly(shell):
    process = shell.start("--format", "csv", "-c", "SELECT value FROM range(1000000000)")
    assert process.stdout.readline() == "value\n"
    process.stdout.close()
    assert (process.wait(60), process.stderr.read()) == (141, "")


def test_model_files_pass_between_the_shell_and_polars(shell, diamonds):
    shell.rows(f"COPY ({TRAIN}) TO 'sql.parquet'")
    model = gbm.Model.load(shell.folder / "sql.parquet")
    model.save(shell.folder / "polars.parquet")
    sql = "SELECT sum(gbm_predict((SELECT model FROM 'polars.parquet'), d.*)) AS total FROM 'data/diamonds.parquet' d"
    assert shell.rows(sql) == [{"total": pytest.approx(diamonds.select(gbm.predict(model).sum()).item(), rel=1e-12)}]


def test_a_failed_copy_keeps_the_old_model(shell):
    shell.rows(f"COPY ({TRAIN}) TO 'm.parquet'")
    before = pl.read_parquet(shell.folder / "m.parquet")
    shell.error("-c", f"COPY ({TRAIN.replace('n_trees: 5', 'weight: -carat')}) TO 'm.parquet'")
    assert pl.read_parquet(shell.folder / "m.parquet").equals(before)
    assert sorted(path.name for path in shell.folder.iterdir()) == ["data", "m.parquet"]


@pytest.mark.parametrize("path", ["new/folder/m.parquet", "größe 100%.csv", "m.json"])
def test_copy_writes_the_file_that_it_names(shell, path):
    assert shell.rows(f"COPY (SELECT 7 AS a) TO '{path}'; SELECT * FROM '{path}'") == [{"a": 7}]
    assert (shell.folder / path).is_file()


ROWS = """(SELECT value % 997 AS g, value % 13 AS y, value % 11 AS a, value % 7 AS b, value % 5 AS c, value AS d,
                  value % 3 AS e, value % 17 AS f FROM range(1000000)) t"""


def test_many_groups_finish_under_a_memory_limit_with_the_same_models(shell):
    sql = f"SELECT g, md5(gbm_train(y, t.*, {{n_trees: 1}})) AS model FROM {ROWS} GROUP BY g ORDER BY g"
    assert shell.rows(sql, "--memory-limit", "16M") == shell.rows(sql)


def test_copy_writes_a_file_larger_than_the_memory_limit(shell):
    columns = ", ".join(f"sin(value * {k}) AS x{k}" for k in range(1, 5))
    sql = f"COPY (SELECT {columns} FROM range(1000000)) TO 'big.parquet'"
    assert shell.rows(sql, "--memory-limit", "16M") == [{"count": 1_000_000}]
    assert (shell.folder / "big.parquet").stat().st_size > 16 * 2**20


@pytest.mark.parametrize("grouping", ["", "GROUP BY g < 0"])
def test_one_group_past_the_memory_limit_says_what_to_do(shell, grouping):
    message = shell.error("--memory-limit", "32M", "-c", f"SELECT gbm_train(y, t.*) FROM {ROWS} {grouping}")
    assert "Resources exhausted" in message
    assert "Raise --memory-limit" in message


def test_a_memory_limit_from_a_set_statement_works_like_the_flag(shell):
    sql = f"SELECT g, md5(gbm_train(y, t.*, {{n_trees: 1}})) AS model FROM {ROWS} GROUP BY g ORDER BY g"
    assert shell.rows(f"SET datafusion.runtime.memory_limit = '16M'; {sql}") == shell.rows(sql)
    show = "SHOW datafusion.execution.target_partitions;"
    limits = [f"SET datafusion.runtime.memory_limit = '{size}'; {show}" for size in ["64M", "1G"]]
    shown = shell.results("-c", "SET datafusion.execution.target_partitions = 8;" + "".join(limits))
    assert [rows[0]["value"] for rows in shown] == ["2", "8"]


@pytest.mark.parametrize("threads", [1, 3, 1024])
def test_the_thread_count_stays_near_the_core_count_whatever_groups_ask_for(shell, threads):
    train = f"gbm_train(value, {{x: value % 97}}, {{threads: {threads}, n_trees: 5}})"
    process = shell.start(
        "--format", "csv", "-c", f"SELECT count(m) FROM (SELECT {train} m FROM range(80000) GROUP BY value % 800)"
    )
    max_threads = 0
    while process.poll() is None:
        max_threads = max(max_threads, process.num_threads())
    assert process.stdout.read().split()[-1] == "800"
    assert max_threads <= 6 * os.cpu_count() + 8


@pytest.mark.parametrize("table", ["range(20000) t", "(SELECT * FROM range(20000)) t", "'t.parquet' t"])
def test_tablesample_returns_the_requested_number_of_rows(shell, table):
    pl.select(value=pl.int_range(20_000)).write_parquet(shell.folder / "t.parquet")
    count = f"SELECT count(t.value) AS n FROM {table} TABLESAMPLE"
    # The tolerance is seven standard deviations.
    assert abs(shell.rows(f"{count} BERNOULLI (10)")[0]["n"] - 2000) < 300
    assert shell.rows(f"{count} (50 ROWS)") == [{"n": 50}]
    assert "with no seed" in shell.error("-c", f"{count} BERNOULLI (10) REPEATABLE (1)")


@pytest.mark.parametrize(
    ("sql", "advice"),
    [
        ("SELECT * FROM range(3) PREWHERE value > 1", "Write WHERE"),
        ("SELECT gbm_train(value, * EXCEPT (value)) FROM range(3)", "FROM (SELECT * EXCEPT (id)"),
        ("SELECT gbm_train(value, {s: 's' || value}, {monotone: {s: 1}}) FROM range(3)", "array_position"),
    ],
)
def test_a_refusal_says_what_to_write(shell, sql, advice):
    message = shell.error("-c", sql)
    assert advice in message
    assert len(message) < 300


def test_from_alone_gives_every_column(shell):
    script = """
        COPY (FROM (VALUES (1, 'x')) v(a, b)) TO 't.csv';
        CREATE TABLE t AS FROM 't.csv';
        FROM t UNION ALL FROM (FROM t) UNION ALL FROM t SELECT a, b
    """
    assert shell.rows(script) == [{"a": 1, "b": "x"}] * 3


def test_scripts_accept_backslash_commands(shell):
    assert "gbm_train(target" in shell.run(stdin="\\h\n").stdout
    script = "\\pset format csv\nSELECT 'é\n\\q' AS a; \\d\nSELECT 2 AS b;\n\\q\nSELECT 3 AS c"
    done = shell.run(stdin=script)
    assert (done.returncode, done.stdout.split("\n", 1)[1]) == (0, 'a\n"é\n\\q"\nb\n2\n')
    (shell.folder / "loop.sql").write_text("\\i loop.sql")
    assert "Does it run itself?" in shell.error("-f", "loop.sql")
    assert "no command \\x" in shell.error("-c", "\\x")


def test_delete_and_update_never_ignore_their_condition(shell):
    table = "CREATE TABLE t AS SELECT value AS a FROM range(10);"
    changes = "DELETE FROM t WHERE false; UPDATE t SET a = -a WHERE a > 7; DELETE FROM t WHERE a < 0; DELETE FROM t"
    assert shell.results("-c", table + changes) == [[{"count": count}] for count in [0, 2, 2, 8]]
    changes = "DELETE FROM t WHERE a IN (SELECT 3); UPDATE t SET a = 0 WHERE EXISTS (FROM range(3) r JOIN t u ON false)"
    assert shell.results("-c", table + changes) == [[{"count": 1}], [{"count": 0}]]
    assert shell.rows(f"{table} DELETE FROM t WHERE a > 1 LIMIT 2; SELECT count(*) AS n FROM t") == [{"n": 8}]
    assert "takes no sample" in shell.error("-c", f"{table} DELETE FROM t TABLESAMPLE (3 ROWS)")


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE TABLE t (id INT PRIMARY KEY) AS VALUES (1), (1)",
        "CREATE TABLE t (id INT, UNIQUE (id))",
        "CREATE EXTERNAL TABLE t (id INT PRIMARY KEY) STORED AS CSV LOCATION 't.csv'",
    ],
)
def test_a_key_that_would_not_be_enforced_is_refused(shell, sql):
    assert "would not be enforced" in shell.error("-c", sql)


def test_a_declared_sort_order_is_not_trusted(shell):
    (shell.folder / "t.csv").write_text("n\n2\n1\n")
    table = "CREATE EXTERNAL TABLE t (n INT) STORED AS CSV LOCATION 't.csv' WITH ORDER (n)"
    assert shell.rows(f"{table}; SELECT n FROM t ORDER BY n") == [{"n": 1}, {"n": 2}]


def test_a_long_expression_works_up_to_the_limit(shell):
    assert shell.rows(f"SELECT {' + '.join(['value'] * 600)} AS n FROM range(1, 2)") == [{"n": 600}]
    arms = " ".join(f"WHEN {number} THEN {-number}" for number in range(3000))
    assert shell.rows(f"SELECT CASE value {arms} END AS n FROM range(7, 8)") == [{"n": -7}]
    assert "over 10000 parts" in shell.error("-c", f"SELECT {'+'.join(['1'] * 20_000)}")


def test_control_characters_are_escaped_in_tables_and_errors_but_not_in_csv(shell):
    (shell.folder / "t.csv").write_text("a\x1b[2J,b\n\x1b]0;title\x07,\x9b1m\n")
    table = shell.run("-c", "SELECT *, [b] AS list FROM 't.csv'").stdout
    error = shell.error("-c", "SELECT b::INT FROM 't.csv'")
    assert all(character.isprintable() or character == "\n" for character in table + error)
    assert r"\u{1b}]0;title" in table
    assert shell.run("--format", "csv", "-c", "FROM 't.csv'").stdout == (shell.folder / "t.csv").read_text()


TWO_ROWS = "SELECT value AS n, 'a' AS t FROM range(2)"


@pytest.mark.parametrize(
    ("output_format", "text"),
    [
        ("table", "+---+---+\n| n | t |\n+---+---+\n| 0 | a |\n| 1 | a |\n+---+---+\n"),
        ("automatic", "+---+---+\n| n | t |\n+---+---+\n| 0 | a |\n| 1 | a |\n+---+---+\n"),
        ("csv", "n,t\n0,a\n1,a\n"),
        ("tsv", "n\tt\n0\ta\n1\ta\n"),
        ("json", '[{"n":0,"t":"a"},{"n":1,"t":"a"}]\n'),
        ("nd-json", '{"n":0,"t":"a"}\n{"n":1,"t":"a"}\n'),
    ],
)
def test_the_text_of_each_output_format(shell, output_format, text):
    assert shell.run("--format", output_format, "--command", TWO_ROWS).stdout == text


def test_files_run_in_order_and_before_commands(shell):
    (shell.folder / "one.sql").write_text("CREATE TABLE u AS SELECT 1 AS n;")
    (shell.folder / "two.sql").write_text("INSERT INTO u VALUES (2)")
    assert shell.rows("SELECT sum(n) AS n FROM u", "-f", "one.sql", "--file", "two.sql") == [{"n": 3}]


def test_flags_and_exit_codes(shell):
    assert shell.run("--maxrows", 1, "-c", TWO_ROWS).stdout.count("| a |") == 1
    assert shell.rows(TWO_ROWS, "-m", "500M") == shell.rows(TWO_ROWS, "-m", "1.5GiB") == shell.rows(TWO_ROWS)
    assert shell.run("--version").stdout == shell.run("-V").stdout == f"gbm {gbm.__version__}\n"
    assert "--cluster" in shell.run("--help").stdout
    assert [shell.run(*call).returncode for call in [["-h"], ["-c", "SELECT nothing"], ["--nothing"]]] == [0, 1, 2]


def test_the_setting_for_clusters_can_be_set_and_shown_locally(shell):
    (row,) = shell.rows("SET gbm.min_rows_to_distribute = 5; SHOW gbm.min_rows_to_distribute")
    assert row["value"] == "5"


def test_update_and_delete_find_a_column_whose_name_differs_in_case(shell):
    table = 'CREATE TABLE t AS SELECT value AS "Id", 10 AS "Price " FROM range(3);'
    changes = "UPDATE t SET price = PRICE + id WHERE id > 1; DELETE FROM t WHERE id IN (SELECT 0 AS id);"
    assert shell.rows(f"{table} {changes} FROM t") == [{"Id": 1, "Price ": 10}, {"Id": 2, "Price ": 12}]


def test_a_number_that_is_cast_to_a_decimal_keeps_its_digits(shell):
    sql = "SELECT 1234567890123456.78::DECIMAL(20, 2)::TEXT AS a, CAST(-1.005 AS NUMERIC(5, 2))::TEXT AS b"
    assert shell.rows(sql) == [{"a": "1234567890123456.78", "b": "-1.01"}]
