"""Reading folders, and writing files all or nothing."""

import signal
import time

import polars as pl
import pytest

TRAIN = "SELECT gbm_train(2 * value, {x: value}, {n_trees: 1}) AS model FROM range(100)"


def names(shell):
    return sorted(str(path.relative_to(shell.folder)) for path in shell.folder.rglob("*") if path.name != "data")


@pytest.mark.parametrize("ending", ["WHERE false", "WHERE false GROUP BY value", "WHERE value < 0"])
def test_no_model_never_replaces_a_model(shell, ending):
    shell.rows(f"COPY ({TRAIN}) TO 'keep.parquet'")
    before = (shell.folder / "keep.parquet").read_bytes()
    done = shell.run("-c", f"COPY ({TRAIN} {ending}) TO 'keep.parquet'")
    assert (done.returncode, done.stdout) == (1, "")
    assert "keep.parquet keeps the one that it has" in done.stderr
    assert (shell.folder / "keep.parquet").read_bytes() == before
    assert names(shell) == ["keep.parquet"]
    shell.rows(f"COPY ({TRAIN} {ending}) TO 'new.parquet'; COPY (SELECT 1 AS n) TO 'keep.parquet'")
    assert pl.read_parquet(shell.folder / "keep.parquet").columns == ["n"]


@pytest.mark.parametrize("target", ["'big.parquet'", "'big.csv'", "'new/out/' STORED AS CSV PARTITIONED BY (k)"])
def test_ctrl_c_during_a_long_copy_leaves_nothing(shell, target):
    process = shell.start("-c", f"COPY (SELECT random() AS x, value % 2 AS k FROM range(100000000000)) TO {target}")
    while not names(shell):
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    assert names(shell) == []


def test_a_failed_copy_to_a_folder_adds_no_file(shell):
    assert "zero" in shell.error("-c", "COPY (SELECT 1 / (value - 99999) FROM range(100000)) TO 'out/' STORED AS CSV")
    assert names(shell) == []


def test_a_list_is_refused_by_csv_with_the_remedy(shell):
    reasons = f"SELECT gbm_reasons(model, {{x: 1}}) AS why FROM ({TRAIN})"
    assert "unnest(unnest(" in shell.error("-c", f"COPY ({reasons}) TO 'why.csv'")
    assert shell.rows(f"COPY (SELECT unnest(unnest(why)) FROM ({reasons})) TO 'why.csv'") == [{"count": 1}]


def test_a_folder_is_listed_afresh_for_each_query(shell):
    copy, count = "COPY (SELECT 1 AS n) TO 'out/' STORED AS PARQUET;", "SELECT count(*) AS n FROM 'out/';"
    assert shell.results("-c", copy + count + copy + count)[1::2] == [[{"n": 1}], [{"n": 2}]]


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
    last = ", max(month::INT) AS last" * ("last" in expected)
    assert shell.rows(f"SELECT count(x) AS n {last} FROM '{pattern}'") == [expected]


def test_a_pattern_finds_folders_whose_values_are_escaped(shell):
    towns = "VALUES (1, 'Zürich'), (2, 'Bern'), (3, '5%'), (4, 'a/b')"
    copy = f"COPY ({towns}) TO 'd/' STORED AS PARQUET PARTITIONED BY (column2)"
    found = shell.rows(f"{copy}; SELECT * FROM 'd/*/*.parquet' ORDER BY 1")
    assert len(found) == 4
    assert found == shell.rows("SELECT * FROM 'd/' ORDER BY 1")


def test_copy_keeps_a_link_and_a_files_mode(shell):
    (target := shell.folder / "private.csv").touch(0o600)
    (shell.folder / "link.csv").symlink_to(target)
    shell.rows("COPY (SELECT 1 AS n) TO 'link.csv'")
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("n\n1\n", 0o600)
