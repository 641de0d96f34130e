"""The flags, commands and exit codes of `gbm`."""

import os
import pty
import socket
import subprocess

import lightgbm
import pytest

import polars_gbm as gbm
from tests.released.programs import training_rows

TWO = "SELECT value AS n, 'a' AS t FROM range(2)"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("table", "+---+---+\n| n | t |\n+---+---+\n| 0 | a |\n| 1 | a |\n+---+---+\n"),
        ("automatic", "+---+---+\n| n | t |\n+---+---+\n| 0 | a |\n| 1 | a |\n+---+---+\n"),
        ("csv", "n,t\n0,a\n1,a\n"),
        ("tsv", "n\tt\n0\ta\n1\ta\n"),
        ("json", '[{"n":0,"t":"a"},{"n":1,"t":"a"}]\n'),
        ("nd-json", '{"n":0,"t":"a"}\n{"n":1,"t":"a"}\n'),
    ],
)
def test_formats(program, name, text):
    assert program.run("--format", name, "--command", TWO).stdout == text


def test_sources_of_statements(program):
    (program.folder / "one.sql").write_text("CREATE TABLE u AS SELECT 1 AS n;")
    (program.folder / "two.sql").write_text("INSERT INTO u VALUES (2)")
    done = program.run("--format", "csv", "-c", "SELECT sum(n) AS n FROM u", "-f", "one.sql", "--file", "two.sql")
    assert done.stdout == "count\n1\nn\n3\n"
    assert program.run("--format", "csv", stdin="SELECT 4 AS n").stdout == "n\n4\n"


def test_other_flags_and_exit_codes(program):
    assert program.run("--maxrows", 1, "-c", TWO).stdout.count("| a |") == 1
    assert program.run("--maxrows", "inf", "-c", "SELECT 'a' AS t FROM range(50)").stdout.count("| a |") == 50
    assert program.rows(TWO, "-m", "500M") == program.rows(TWO, "--memory-limit", "1.5GiB") == program.rows(TWO)
    assert program.run("--version").stdout == program.run("-V").stdout == f"gbm {gbm.__version__}\n"
    assert "--cluster" in program.run("--help").stdout
    assert [program.run(*call).returncode for call in [["-h"], ["-c", "SELECT nothing"], ["--nothing"]]] == [0, 1, 2]


def test_files(program):
    for name, text in {"a.csv": "Name, x,#\nq, 1,a;b;c\n", "b.csv": "tags\na;b;c\nd;e;f\ng;h;i\nj;k;l\n"}.items():
        (program.folder / name).write_text(text)
    assert program.rows("SELECT * FROM 'a.csv'") == [{"Name": "q", "x": 1, "#": "a;b;c"}]
    assert program.rows("SELECT * FROM 'b.csv' LIMIT 1") == [{"tags": "a;b;c"}]
    copy = f"COPY ({TWO}) TO 'c.csv' OPTIONS (delimiter ';');"
    copy += f"COPY ({TWO}) TO 'parts/' STORED AS PARQUET PARTITIONED BY (n);"
    table = "CREATE EXTERNAL TABLE c STORED AS CSV LOCATION 'c.csv' OPTIONS (delimiter ';');"
    assert program.rows(f"{copy} {table} SELECT * FROM c") == program.rows(TWO)
    assert program.rows("SELECT max(n) AS n FROM 'parts/'") == [{"n": 1}]
    piped = "CREATE EXTERNAL TABLE s STORED AS CSV LOCATION '/dev/stdin'; SELECT * FROM s"
    assert program.run("--format", "csv", "-c", piped, stdin="a,b\n1,2\n").stdout == "a,b\n1,2\n"


def test_the_prompt(program):
    (program.folder / "setup.sql").write_text("CREATE TABLE made AS SELECT 1 AS only_column;")
    keys, terminal = pty.openpty()
    environment = os.environ | {"HOME": str(program.folder), "TERM": "dumb"}
    with program.start(stdin=terminal, env=environment) as shell:
        os.write(keys, b"\\i setup.sql\n\\pset format csv\n\\d\n\\d made\n\\h\n\\h gbm_train\n\\?\n\\q\n")
        printed = shell.communicate(timeout=60)[0]
    os.close(keys)
    os.close(terminal)
    assert shell.returncode == 0
    for text in ["table_name\nmade", "only_column,Int64", "gbm_predict(model", "max_leaves", "quit"]:
        assert text in printed


def test_import(program):
    rows = training_rows()
    x = rows.select("a", "k").to_numpy()
    booster = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(x, rows["dear"].to_numpy()), 3)
    booster.save_model(program.folder / "model.txt")
    options = ["--features", "a,kind", "--labels", "no,yes", "--categories", '{"kind": ["z", "y", "x", "w"]}']
    done = program.run("import", "model.txt", "model.parquet", *options)
    assert (done.returncode, done.stdout) == (0, "gbm model: log_loss, 3 rounds, 2 features\n")
    score = "SELECT gbm_predict(model, {a: 0.5, kind: 'y'}, {label: 'yes'}) AS p FROM 'model.parquet'"
    assert program.rows(score) == [{"p": pytest.approx(booster.predict([[0.5, 1]])[0])}]


@pytest.mark.parametrize("push", [False, True])
def test_a_cluster(program, push):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        pushed = ["--push", "--task-port", free.getsockname()[1]] if push else []
    both = ["--bind", "127.0.0.1:0", "--advertise", "127.0.0.1"]
    roles = [program.start("scheduler", *both, "--executor-timeout", 30, *pushed[:1], stderr=subprocess.DEVNULL)]
    try:
        address = roles[0].stdout.readline().split()[-1]
        own = ["--scheduler", address, "--tasks", 1, "--memory-limit", "1G", "--work-dir", program.folder, *pushed]
        roles.append(program.start("executor", *both, *own, stderr=subprocess.DEVNULL))
        assert roles[1].stdout.readline().startswith("Executor listening on 127.0.0.1:")
        query = "SELECT k, md5(gbm_train(y, a, b, {n_trees: 3})) AS m FROM train GROUP BY k ORDER BY k"
        assert program.rows(query, "--cluster", address) == program.rows(query)
    finally:
        for role in roles:
            role.kill()
            role.communicate()
