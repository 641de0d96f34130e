"""A real scheduler and two executors, as processes on loopback."""

import gzip
import signal
import socket

import polars as pl
import pytest
from pyarrow import flight

from tests.shell.synchronisation import TIMEOUT, wait_until

VIEW = "CREATE VIEW d AS SELECT * FROM 'parts/*.parquet';"


@pytest.fixture
def parts(shell, diamonds):
    (shell.folder / "parts").mkdir()
    for number, part in enumerate(diamonds.gather_every(4).iter_slices(3500)):
        part.write_parquet(shell.folder / f"parts/{number}.parquet")


@pytest.fixture
def cluster(shell, parts):
    # The scheduler and executors run in a different working directory from the shell.
    (elsewhere := shell.folder / "elsewhere").mkdir()
    return shell.start_cluster(2, cwd=elsewhere)


@pytest.fixture
def gated_cluster(shell, parts):
    """Returns a cluster whose executors' reports to the scheduler can be blocked. It logs to the file `log`."""
    shell.variables["RUST_LOG"] = "ballista_scheduler=info"
    with (shell.folder / "log").open("w") as log:
        return shell.start_cluster(2, gated="from executors", stderr=log)


def trained_partitions(executor):
    """Returns the output files of a job's second stage, which trains. A task writes them before it reports."""
    return list(executor.work_folder.glob("*/*/2/*"))


def training(partitions, suffix=""):
    query = f"SELECT price % 200 AS k, md5(gbm_train(price, x, {{n_trees: 2}})) AS model FROM d GROUP BY 1 {suffix}"
    return f"SET datafusion.execution.target_partitions = {partitions}; {VIEW}", query


def lose_an_executor(shell, cluster, sql):
    """Runs `sql`, kills one executor after both have trained but before they report, and returns the output."""
    victim, survivor = cluster.executors
    gate = cluster.hold_when(lambda executor: bool(trained_partitions(executor)))
    client = shell.start("--cluster", cluster.address, "--format", "csv", "-c", sql)
    wait_until(lambda: victim in gate.reached_by and survivor in gate.reached_by)
    victim.kill()
    gate.open()
    stdout, stderr = client.communicate(timeout=TIMEOUT)
    assert client.returncode == 0, stderr
    return sorted(stdout.splitlines())


def test_queries_give_the_same_results_as_locally(shell, cluster):
    script = f"""{VIEW}
        CREATE TABLE models AS SELECT cut, gbm_train(price, d.*, {{n_trees: 10}}) AS model FROM d GROUP BY cut;
        CREATE TABLE one AS SELECT gbm_train(price, carat, color, {{n_trees: 10, weight: x}}) AS model FROM d;
        COPY models TO 'models.parquet';
        SELECT cut, md5(model) AS model FROM 'models.parquet' ORDER BY cut;
        SELECT md5(model) AS model, gbm_importance(model)[1] AS first FROM one;
        SELECT value, md5(gbm_train(price, x, {{n_trees: value}})) AS m FROM d, range(1, 3) GROUP BY value ORDER BY 1;
        INSERT INTO one SELECT model FROM one WHERE false;
        DESCRIBE one;
        SELECT cut, gbm_metric('rmse', price, gbm_predict(model, d.*)) AS rmse
        FROM d JOIN 'models.parquet' USING (cut) GROUP BY cut ORDER BY cut;
        SELECT gbm_evaluate(model, price, d.*) AS quality FROM d LEFT JOIN one ON true;
        SELECT gbm_evaluate((SELECT model FROM one), price, d.*) AS quality FROM d;
        SELECT gbm_explain((SELECT model FROM one), carat, color) AS e FROM d ORDER BY carat DESC, color LIMIT 3;
        SELECT DISTINCT cut, md5(gbm_train(price, carat, {{n_trees: 2}}) OVER (PARTITION BY cut)) AS m
        FROM d ORDER BY 1;
    """
    assert shell.results("--cluster", cluster.address, "-c", script) == shell.results("-c", script)
    explained = shell.rows(
        VIEW + "EXPLAIN SELECT (SELECT gbm_train(price, x, {weight: -x}) FROM d)", "--cluster", cluster.address
    )
    assert "gbm_train" in str(explained)
    message = shell.error("--cluster", cluster.address, "-c", VIEW + "SELECT gbm_train(price, x, {weight: -x}) FROM d")
    assert "'weight'" in message


def test_text_tags_structs_and_intervals_give_the_same_results_as_locally(shell, cluster):
    script = f"""{VIEW}
        CREATE VIEW n AS SELECT price, x, carat, cut || ' and ' || clarity AS review, [color, clarity] AS tags,
                                {{depth: depth, cut: cut}} AS shape FROM d;
        CREATE TABLE m AS SELECT gbm_train(price, n.*, {{
            objective: 'gamma', exposure: carat, exclude: ['x'], text: ['review'], n_trees: 10, validation_fraction: 0.2
        }}) AS model FROM n;
        SELECT md5(model) AS model, gbm_summary(model)['features'] AS features FROM m;
        SELECT max(gbm_predict_interval(model, n.*, {{exposure: carat}})['upper']) AS upper FROM n LEFT JOIN m ON true;
    """
    remote = shell.results("--cluster", cluster.address, "-c", script)
    assert remote == shell.results("-c", script)
    assert remote[0][0]["features"] == ["review", "shape.cut", "shape.depth", "tags"]


def test_large_models_are_transferred_and_not_copied_per_row(shell, cluster):
    options = "{n_trees: 60, max_leaves: 2000, min_leaf_rows: 1, seed: value}"
    train = f"SELECT value AS k, gbm_train(price, carat, x, y, z, {options}) AS model FROM d, range(4) GROUP BY k"
    shell.rows(f"{VIEW} COPY ({train}) TO 'big.parquet'", "--cluster", cluster.address)
    sizes = pl.read_parquet(shell.folder / "big.parquet")["model"].bin.size()
    assert sizes.min() > 2e6
    # A copy for each of these 13,485 rows would be over 25 GB.
    script = f"""{VIEW}
        CREATE TABLE m AS SELECT * FROM 'big.parquet';
        SELECT max(gbm_predict(model, d.*)) AS p FROM d JOIN m ON price % 4 = k;
        SELECT max(gbm_predict(model, d.*)) AS p FROM d JOIN 'big.parquet' ON price % 4 = k;
        SELECT max(gbm_predict(model, d.*)) AS p FROM d LEFT JOIN (SELECT model FROM 'big.parquet' WHERE k = 1) ON true;
        SELECT max(p) AS p FROM (SELECT gbm_predict((SELECT model FROM m WHERE k = 1), d.*) AS p FROM d);
    """
    assert shell.results("--cluster", cluster.address, "-c", script) == shell.results("-c", script)


@pytest.mark.parametrize("order", ["ORDER BY 1", ""], ids=["inner stage", "last stage"])
def test_killing_an_executor_in_the_middle_of_a_job_changes_no_model(shell, gated_cluster, order):
    sql = "".join(training(4, order))
    expected = sorted(shell.run("--format", "csv", "-c", sql).stdout.splitlines())
    assert len(expected) == 201
    assert lose_an_executor(shell, gated_cluster, sql) == expected


@pytest.mark.parametrize("target", ["files", "db.models"])
def test_killing_an_executor_in_the_middle_of_an_insert_repeats_no_row(shell, gated_cluster, sqlite, target):
    sqlite.script("CREATE TABLE models (k INT, model TEXT)")
    (shell.folder / "models").mkdir()
    tables = f"{sqlite.attach} CREATE EXTERNAL TABLE files (k BIGINT, model TEXT) STORED AS PARQUET LOCATION 'models/';"
    setup, query = training(4)
    assert lose_an_executor(shell, gated_cluster, f"{setup} {tables} INSERT INTO {target} {query}") == ["200", "count"]
    assert shell.rows(f"{tables} SELECT * FROM {target} ORDER BY k") == shell.rows(f"{setup} {query} ORDER BY k")


@pytest.mark.parametrize("role", [["-c", "SELECT 1", "--cluster"], ["executor", "--scheduler"]])
def test_an_unreachable_scheduler_is_named(shell, role):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert f"cannot reach the scheduler at {address}" in shell.error(*role, address)


def test_queries_that_ballista_cannot_serialise_give_the_same_results_as_locally(shell, cluster):
    (shell.folder / "t.csv.gz").write_bytes(gzip.compress(b"a,b\n1,2\n3,4\n"))
    (shell.folder / "titled.csv").write_text("Title\na;b\n1;2\n3;4\n5;6\n")
    script = """
        CREATE TABLE t AS SELECT value AS i, nullif(value % 3, 1) AS v FROM range(30);
        COPY t TO 'hive/' STORED AS PARQUET PARTITIONED BY (i);
        COPY t TO 'one.csv' OPTIONS (delimiter ';');
        SELECT DISTINCT md5(gbm_train(i, v, {n_trees: 2}) FILTER (WHERE i < 10) OVER ()) AS m FROM t;
        SELECT i, count(*) FILTER (WHERE i < 10) OVER (ORDER BY i) AS n FROM t ORDER BY i;
        SELECT i, lag(v) IGNORE NULLS OVER (ORDER BY i) AS l, last_value(v) IGNORE NULLS OVER (ORDER BY i) AS z
        FROM t ORDER BY i;
        SELECT count(*) AS n, sum(price) AS total FROM 'parts/[01].parquet';
        SELECT count(*) AS n, max(i::INT) AS i FROM 'hive/i=1*/*.parquet';
        SELECT i, lead(i) OVER (ORDER BY i) AS a, lead(i) OVER (ORDER BY i DESC) AS b FROM t ORDER BY i;
        SELECT i, lag(i) OVER (ORDER BY i DESC) AS a, nth_value(i, 2) OVER (ORDER BY i DESC) AS b,
               first_value(i) OVER (ORDER BY i DESC) AS c, sum(i) OVER (ORDER BY i DESC) AS d
        FROM (SELECT * FROM t ORDER BY i LIMIT 5) ORDER BY i;
        WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r JOIN t ON n = i WHERE n < 4) SELECT * FROM r;
        SET datafusion.execution.time_zone = 'America/New_York';
        SELECT max(to_timestamp(i))::TEXT AS last FROM t;
        SELECT sum(b) AS b FROM 't.csv.gz';
        SELECT sum(b) AS b FROM 'titled.csv';
        SELECT gbm_train(i, v) IS NULL AS none FROM t WHERE false;
        SELECT gbm_predict(model, v) AS p, gbm_explain(model, v)['baseline'] AS b,
               gbm_explain(model, v)['contributions'] AS c
        FROM t LEFT JOIN (SELECT gbm_train(i, v, {n_trees: 2}) AS model FROM t) ON true ORDER BY i;
    """
    remote = shell.results("--cluster", cluster.address, "-c", script)
    assert (shell.folder / "one.csv").read_text().startswith("i;v\n")
    assert len(list((shell.folder / "hive").iterdir())) == 30
    assert list((shell.folder / "elsewhere").iterdir()) == []
    (shell.folder / "hive").rename(shell.folder / "first")
    assert remote == shell.results("-c", script)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT gbm_train(price, {'a \"b\"': x}, {weight: -x}) FROM d GROUP BY cut",
        'SELECT gbm_train(price, x, {monotone: {"é\u200d": 1}}) FROM d',
        "SELECT price / (price - price) FROM d",
        "CREATE TABLE m AS SELECT gbm_train(price, x, {n_trees: 2, early_stopping: 5}) FROM d GROUP BY cut",
        "COPY (SELECT gbm_train(price, x, {n_trees: 2, early_stopping: 5}) FROM d) TO 'm.parquet'",
    ],
)
def test_errors_and_notes_are_the_same_as_locally(shell, cluster, sql):
    messages = [shell.run(*where, "-c", VIEW + sql).stderr for where in [["--cluster", cluster.address], []]]
    assert messages[0].split(" holds ")[0] == messages[1].split(" holds ")[0] != ""


def start_blocked_job(shell, cluster):
    """Starts a job of fifty training tasks, and blocks each executor after its first task."""
    gate = cluster.hold_when(lambda executor: bool(trained_partitions(executor)))
    client = shell.start("--cluster", cluster.address, "-c", "".join(training(50)))
    gate.wait(client)
    return client


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL])
def test_a_job_ends_with_its_client(shell, gated_cluster, stop_signal):
    client = start_blocked_job(shell, gated_cluster)
    client.send_signal(stop_signal)
    wait_until(lambda: "Job cancelled" in (shell.folder / "log").read_text())
    gated_cluster.gate.open()
    assert shell.rows(VIEW + "SELECT count(*) AS n FROM d", "--cluster", gated_cluster.address) == [{"n": 13485}]
    assert sum(len(trained_partitions(executor)) for executor in gated_cluster.executors) < 25


def test_a_lost_scheduler_is_named(shell, gated_cluster):
    client = start_blocked_job(shell, gated_cluster)
    gated_cluster.scheduler.kill()
    message = client.communicate(timeout=TIMEOUT)[1]
    assert message.startswith(f"Error: the connection to the scheduler at {gated_cluster.address}")


def test_a_scheduler_that_pushes_tasks_gives_the_same_models_as_locally(shell, parts):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        task_port = probe.getsockname()[1]
    flags = ["--bind", "127.0.0.1:0", "--advertise", "127.0.0.1", "--push"]
    address = shell.start("scheduler", *flags, stderr=None).stdout.readline().split()[-1]
    executor_flags = ["--scheduler", address, "--tasks", 1, "--work-dir", shell.folder, "--task-port", task_port]
    executor = shell.start("executor", *flags, *executor_flags, stderr=None)
    assert executor.stdout.readline().startswith("Executor listening on 127.0.0.1:")
    sql = VIEW + "SELECT cut, md5(gbm_train(price, x, {n_trees: 3})) AS model FROM d GROUP BY cut ORDER BY cut"
    assert shell.rows(sql, "--cluster", address) == shell.rows(sql)


def test_a_cluster_with_a_secret_serves_only_those_who_know_it(shell, parts):
    shell.variables["GBM_CLUSTER_SECRET"] = "correct horse battery é"
    cluster = shell.start_cluster(2)
    model = "CREATE MODEL m AS SELECT gbm_train(price, carat, {volume: x * y * z}, {n_trees: 3}) FROM d"
    sql = f"{VIEW} {model}; SELECT cut, max(gbm_predict('m', d.*)) AS most FROM d GROUP BY cut ORDER BY cut"
    sharded = f"SET gbm.min_rows_to_distribute = 0; {sql}"
    assert shell.rows(sharded, "--cluster", cluster.address) == shell.rows(sql)
    for executor in cluster.executors:
        assert {path.stat().st_mode & 0o777 for path in executor.work_folder.iterdir()} == {0o700}

    for variables in [{"GBM_CLUSTER_SECRET": "wrong horse battery é"}, {}]:
        shell.variables = variables
        assert "GBM_CLUSTER_SECRET" in shell.error("--cluster", cluster.address, "-c", sql)
    ports = [used.laddr.port for used in cluster.executors[0].net_connections() if used.status == "LISTEN"]
    assert ports
    for port in ports:
        with flight.connect(f"grpc://127.0.0.1:{port}") as client, pytest.raises(flight.FlightUnauthenticatedError):
            client.do_get(flight.Ticket(b""))


@pytest.mark.parametrize("role", ["scheduler", "executor"])
def test_a_role_beyond_loopback_needs_a_long_secret(shell, role):
    arguments = [role, "--bind", "0.0.0.0:0", "--advertise", "127.0.0.1"]
    if role == "executor":
        arguments += ["--scheduler", shell.start_cluster(0).address]
    assert "needs a shared secret" in shell.error(*arguments)
    shell.variables["GBM_CLUSTER_SECRET"] = "short"
    assert "at least 16" in shell.error(*arguments)
