"""An ungrouped `gbm_train` scans its input twice where it can, and otherwise buffers the rows in memory."""

import numpy as np
import polars as pl
import pytest

CALL = "gbm_train(y, a, b, c, {n_trees: 3, early_stopping: 2, weight: a})"
# This limit makes the blocks small enough that the table fills several.
LIMIT = ("--memory-limit", "64M")


@pytest.fixture(autouse=True)
def table(shell):
    random = np.random.default_rng(0)
    a, b = random.random(200_000), random.integers(400, size=200_000)
    frame = pl.DataFrame({"y": a * (b % 7), "a": a, "b": b}).with_columns(c=pl.format("kind {} of it", pl.col("b")))
    frame.write_parquet(shell.folder / "t.parquet", row_group_size=30_000)
    frame.write_csv(shell.folder / "t.csv")


def scans_twice(shell, sql):
    return "GbmTrainExec" in str(shell.rows(f"EXPLAIN {sql}"))


@pytest.mark.parametrize(
    "rows",
    [
        "'t.parquet'",
        "'t.csv'",
        "'t.parquet' JOIN (SELECT value AS b FROM range(100, 350)) u USING (b)",
        "'t.parquet' JOIN (SELECT b, count(*) AS n FROM 't.parquet' GROUP BY b) u USING (b) WHERE n > 490",
        "'t.parquet' WHERE a < (SELECT max(a) FROM 't.parquet')",
        "(SELECT * FROM 't.parquet' WHERE b < 300 UNION ALL SELECT * FROM 't.parquet' WHERE b > 200) WHERE true",
    ],
)
def test_two_scans_give_the_same_model_as_buffered_rows(shell, rows):
    sql = f"SELECT count(*) AS n, md5({CALL}) AS m, md5({CALL} FILTER (WHERE b > 20)) AS f FROM {rows}"
    buffered = f"{sql} {'AND' if 'WHERE' in rows else 'WHERE'} random() < 2"
    assert (scans_twice(shell, sql), scans_twice(shell, buffered)) == (True, False)
    assert shell.rows(sql, *LIMIT) == shell.rows(buffered)


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT {CALL} FROM (SELECT * FROM 't.parquet' LIMIT 150000)",
        f"SELECT {CALL} FROM 't.parquet' TABLESAMPLE BERNOULLI (90)",
        f"SELECT {CALL} FILTER (WHERE random() < 0.9) FROM 't.parquet'",
        "SELECT gbm_train(y, {noise: random()}, {n_trees: 1}) FROM 't.parquet'",
        "SELECT gbm_train(y, noise, {n_trees: 1}) FROM (SELECT y, random() AS noise FROM 't.parquet')",
        "SELECT gbm_train(y, r, {n_trees: 1}) FROM (SELECT y, row_number() OVER (ORDER BY b) AS r FROM 't.parquet')",
        f"SELECT {CALL} FROM 't.parquet' "
        "JOIN (SELECT b, avg(y) AS mean FROM 't.parquet' GROUP BY b) u USING (b) WHERE y > mean",
    ],
)
def test_rows_that_may_differ_between_scans_are_read_once(shell, sql):
    assert not scans_twice(shell, sql)
    assert shell.run("-c", sql).returncode == 0


def test_rows_that_exceed_the_limit_train_because_only_their_bins_are_kept(shell):
    wide = ", ".join(f"a * {k} % 1 AS x{k}" for k in range(1, 61))
    sql = f"SELECT md5(gbm_train(y, t.*, {{n_trees: 2}})) AS m FROM (SELECT y, {wide} FROM 't.parquet') t"
    assert "Resources exhausted" in shell.error(*LIMIT, "-c", f"{sql} WHERE random() < 2")
    assert shell.rows(sql, *LIMIT) == shell.rows(sql)


def test_an_error_in_the_input_is_passed_on_unchanged(shell):
    assert shell.error("-c", "SELECT gbm_train(y, {x: 1 / b}) FROM 't.parquet'") == shell.error(
        "-c", "SELECT sum(1 / b) FROM 't.parquet'"
    )
