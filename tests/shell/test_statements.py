"""Scripts, formats, model files and exit codes."""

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


def test_mistakes_are_named(shell):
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


def test_only_tables_are_cut_short(shell):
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
