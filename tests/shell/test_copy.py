"""`COPY` and `INSERT` into files are atomic, and never damage another file."""

import gzip
import resource
import signal
import time

import duckdb
import polars as pl
import pytest

TRAIN = "SELECT gbm_train(2 * value, {x: value}, {n_trees: 1}) AS model FROM range(100)"


def list_files(shell):
    return sorted(str(path.relative_to(shell.folder)) for path in shell.folder.rglob("*") if path.name != "data")


@pytest.mark.parametrize("ending", ["WHERE false", "WHERE false GROUP BY value", "WHERE value < 0"])
def test_a_null_or_missing_model_never_replaces_a_model(shell, ending):
    shell.rows(f"COPY ({TRAIN}) TO 'keep.parquet'")
    before = (shell.folder / "keep.parquet").read_bytes()
    done = shell.run("-c", f"COPY ({TRAIN} {ending}) TO 'keep.parquet'")
    assert (done.returncode, done.stdout) == (1, "")
    assert "keep.parquet keeps the one that it has" in done.stderr
    assert (shell.folder / "keep.parquet").read_bytes() == before
    assert list_files(shell) == ["keep.parquet"]
    shell.rows(f"COPY ({TRAIN} {ending}) TO 'new.parquet'; COPY (SELECT 1 AS n) TO 'keep.parquet'")
    assert pl.read_parquet(shell.folder / "keep.parquet").columns == ["n"]


def test_a_failed_copy_to_a_folder_adds_no_file(shell):
    assert "zero" in shell.error("-c", "COPY (SELECT 1 / (value - 99999) FROM range(100000)) TO 'out/' STORED AS CSV")
    assert list_files(shell) == []


def test_a_list_is_refused_by_csv_with_the_remedy(shell):
    reasons = f"SELECT gbm_reasons(model, {{x: 1}}) AS why FROM ({TRAIN})"
    assert "unnest(unnest(" in shell.error("-c", f"COPY ({reasons}) TO 'why.csv'")
    assert shell.rows(f"COPY (SELECT unnest(unnest(why)) FROM ({reasons})) TO 'why.csv'") == [{"count": 1}]


def test_copy_follows_a_symlink_and_keeps_the_permissions(shell):
    (target := shell.folder / "private.csv").touch(0o600)
    (shell.folder / "link.csv").symlink_to(target)
    shell.rows("COPY (SELECT 1 AS n) TO 'link.csv'")
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("n\n1\n", 0o600)


def test_a_null_model_never_replaces_a_folder_of_models(shell):
    shell.rows(f"COPY ({TRAIN}) TO 'models/' STORED AS PARQUET")
    assert "keeps the one that it has" in shell.error(
        "-c", f"COPY ({TRAIN} WHERE false) TO 'models/' STORED AS PARQUET"
    )


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize(
    "target", ["'old/big.csv'", "'big.arrow'", "'old/' STORED AS CSV", "'new/out/' STORED AS CSV PARTITIONED BY (k)"]
)
def test_a_copy_that_is_stopped_leaves_nothing(shell, target, stop_signal):
    shell.rows("COPY (SELECT 1 AS x) TO 'old/' STORED AS CSV")
    before = list_files(shell)
    endless = "SELECT repeat('x', 1000) AS x, value % 2 AS k FROM range(100000000000)"
    process = shell.start("-c", f"COPY ({endless}) TO {target}")
    while process.io_counters().write_chars < 1_000_000:
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(stop_signal)
    assert process.wait(60) == (130 if stop_signal == signal.SIGINT else -stop_signal)
    assert list_files(shell) == before


def test_a_full_disk_is_named_and_leaves_the_old_file(shell):
    shell.rows("COPY (SELECT 1 AS x) TO 'x.csv'")

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    process = shell.start("-c", "COPY (SELECT * FROM range(10000)) TO 'x.csv'", preexec_fn=limit_files)
    assert "cannot write x.csv: File too large" in process.communicate()[1]
    assert (list_files(shell), (shell.folder / "x.csv").read_text()) == (["x.csv"], "x\n1\n")


@pytest.mark.parametrize("partitions", ["", "PARTITIONED BY (k)"])
@pytest.mark.parametrize("neighbour", [None, "notes.md", "images/a.parquet"])
def test_a_second_copy_replaces_the_folders_rows_unless_it_appends(shell, partitions, neighbour):
    if neighbour:
        (shell.folder / "out" / neighbour).parent.mkdir(parents=True)
        (shell.folder / "out" / neighbour).write_text("mine")
    copy = f"COPY (SELECT value AS k, 1 AS n FROM range({{}})) TO 'out/' STORED AS PARQUET {partitions} {{}};"
    steps = [copy.format(3, ""), copy.format(2, ""), copy.format(4, "OPTIONS (append true)")]
    counts = shell.results("-c", "".join(f"{step} SELECT sum(n) AS n FROM 'out/';" for step in steps))[1::2]
    assert counts == [[{"n": 3}], [{"n": 2}], [{"n": 6}]]
    assert not [name for name in list_files(shell) if ".draft" in name]
    assert not neighbour or (shell.folder / "out" / neighbour).read_text() == "mine"


@pytest.mark.parametrize("folder", ["out/", "./"])
def test_a_folder_with_foreign_files_is_refused_unless_copy_appends(shell, folder):
    pl.DataFrame({"n": [1]}).write_parquet(shell.folder / folder / "customerorders01.parquet", mkdir=True)
    copy = f"COPY (SELECT 2 AS n) TO '{folder}' STORED AS PARQUET"
    assert "customerorders01.parquet, which COPY did not write" in shell.error("-c", copy)
    assert shell.rows(f"{copy} OPTIONS (append true); SELECT sum(n) AS n FROM '{folder}'") == [{"n": 3}]


def test_partition_keys_of_any_value_are_read_back_by_other_programs(shell):
    texts = [None, "", "Zürich", "5%", "a/b", "k=v", "..", "x y"]
    frame = pl.DataFrame({"n": range(8), "text": texts, "number": [0, None, -1, 9, 12, 0, 0, 0]})
    frame.write_parquet(shell.folder / "t.parquet")
    shell.rows("COPY 't.parquet' TO 'out/' STORED AS PARQUET PARTITIONED BY (text, number)")
    assert shell.rows("SELECT * FROM 'out/' ORDER BY n") == shell.rows("SELECT * FROM 't.parquet'")
    by_duckdb = duckdb.sql(f"SELECT n, text, number FROM '{shell.folder}/out/*/*/*.parquet' ORDER BY n").fetchall()
    assert by_duckdb == frame.rows()


def test_many_partitions_need_few_open_files(shell):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))

    sql = "COPY (SELECT value AS k, 1 AS n FROM range(400)) TO 'out/' STORED AS CSV PARTITIONED BY (k);"
    process = shell.start("--format", "csv", "-c", f"{sql} SELECT sum(n * k) FROM 'out/'", preexec_fn=limit_files)
    assert process.communicate()[0].split()[-1] == str(sum(range(400)))


@pytest.mark.parametrize(
    ("target", "text"),
    [("'t.csv.gz'", "a,b\n1,x\n"), ("'t.gz' STORED AS CSV", "a,b\n1,x\n"), ("'t.jsonl.gz'", '{"a":1,"b":"x"}\n')],
)
def test_a_name_that_ends_with_gz_is_compressed(shell, target, text):
    shell.rows(f"COPY (SELECT 1 AS a, 'x' AS b) TO {target}")
    assert gzip.decompress((shell.folder / list_files(shell)[0]).read_bytes()).decode() == text


@pytest.mark.parametrize("name", ["t.tsv", "t.csv.zst", "t.csv.bz2", "t.ndjson", "t.feather", "t.xlsx", "t.PARQUET"])
def test_each_format_keeps_the_rows_and_their_order(shell, name):
    query = "SELECT value AS n, 'a,\"' || value AS text FROM range(10000) ORDER BY md5(value::TEXT)"
    assert shell.rows(f"COPY ({query}) TO '{name}'; FROM '{name}'") == shell.rows(query)


@pytest.mark.parametrize("target", ["'t.csv'", "'t.arrow'", "'t.xlsx'", "'t/' STORED AS PARQUET"])
def test_an_empty_result_keeps_its_columns(shell, target):
    sql = f"COPY (SELECT 1 AS n WHERE false) TO {target}; SELECT count(n) AS n FROM {target.split()[0]}"
    assert shell.rows(sql) == [{"n": 0}]


def test_a_device_is_written_to_and_never_replaced(shell):
    done = shell.run("--format", "csv", "-c", "COPY (SELECT 7 AS a) TO '/dev/fd/1' STORED AS CSV")
    assert done.stdout == "a\n7\ncount\n1\n"


def test_insert_adds_files_that_the_table_reads_and_is_all_or_nothing(shell):
    table = """CREATE EXTERNAL TABLE t (n INT, note TEXT DEFAULT 'a;b', k INT) STORED AS CSV LOCATION 'out/'
               PARTITIONED BY (k) OPTIONS (delimiter ';');"""
    inserts = "SELECT count(*) AS n FROM t; INSERT INTO t (n, k) VALUES (1, NULL); INSERT INTO t VALUES (2, 'x', 5);"
    first, *_, last = shell.results("-c", f"{table} {inserts} SELECT * FROM t ORDER BY n")
    assert (first, last) == ([{"n": 0}], [{"n": 1, "note": "a;b"}, {"n": 2, "note": "x", "k": 5}])
    before = list_files(shell)
    shell.error("-c", f"{table} INSERT INTO t SELECT 1 / (value - 99999), '', 1 FROM range(100000)")
    assert list_files(shell) == before
