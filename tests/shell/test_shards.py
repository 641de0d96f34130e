"""One model on real executors, as processes on loopback."""

import signal
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest

ALWAYS = "SET gbm.min_rows_to_distribute = 0;"
VIEW = """CREATE VIEW d AS SELECT *, cut || ' and ' || clarity AS review, [color, clarity] AS tags,
          {a: x, b: cut} AS shape FROM 'parts/*.parquet';"""
PLAIN = "carat, cut, color, clarity"
LONG = f"{VIEW} SELECT md5(gbm_train(price, {PLAIN}, {{n_trees: 300, max_leaves: 7}})) AS model FROM d"


@pytest.fixture(autouse=True)
def parts(shell, diamonds):
    (shell.folder / "parts").mkdir()
    for number, part in enumerate(diamonds.gather_every(10).iter_slices(1500)):
        part.write_parquet(shell.folder / f"parts/{number}.parquet")


def each_entry(executor, folder, read):
    """Threads and files come and go meanwhile."""
    for entry in Path(f"/proc/{executor.pid}/{folder}").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            yield read(entry)


def has_begun(executor):
    return any(each_entry(executor, "task", lambda thread: (thread / "comm").read_text() == "gbm-shard\n"))


def shards(executor):
    """Each has a file with no name, until the last of its memory has gone."""
    return sum(each_entry(executor, "fd", lambda file: file.readlink().match("gbm-*/* (deleted)")))


def wait_until(is_so, seconds=40):
    deadline = time.monotonic() + seconds
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def start_training(shell, cluster, sql=LONG, jobs=1):
    """It returns once every executor has so many shards."""
    client = shell.start("--cluster", cluster.address, "--format", "csv", "-c", ALWAYS + sql)
    wait_until(
        lambda: client.poll() is not None or all(shards(own) == jobs and has_begun(own) for own in cluster.executors)
    )
    assert client.poll() is None, client.communicate()
    return client


def printed(shell, sql):
    return shell.run("--format", "csv", "-c", sql).stdout


def test_one_two_and_three_executors_give_the_local_bytes(shell):
    sql = f"{VIEW} SELECT md5(gbm_train(price, d.*, {{n_trees: 20, early_stopping: 5, text: 'review'}})) FROM d"
    expected, cluster = printed(shell, sql), shell.start_cluster(0)
    for _ in range(3):
        shell.add_executor(cluster)
        assert start_training(shell, cluster, sql).communicate(timeout=120)[0] == expected


def test_every_objective_and_kind_of_option_gives_the_local_bytes(shell):
    calls = [
        *(f"price, {PLAIN}, {{objective: '{name}', n_trees: 3}}" for name in ["absolute_error", "huber", "tweedie"]),
        f"price, {PLAIN}, {{objective: 'quantile', quantile: [0.1, 0.9], n_trees: 3, weight: x}}",
        "price, cut, color, {objective: 'poisson', exposure: carat, n_trees: 3, validation: depth > 63}",
        "price, d.*, {objective: 'gamma', offset: ln(carat), n_trees: 3, exclude: ['x'], monotone: {carat: 1}}",
        "cut, carat, depth, {n_trees: 3, class_weight: 'balanced', validation_fraction: 0.2, metric: 'accuracy'}",
        "price > 3000, cut, carat, {objective: 'hinge', n_trees: 3, row_sample: 0.5, threads: 1}",
        "price % 4, carat, depth, {objective: 'lambdarank', \"group\": round(x, 1), n_trees: 3}",
        "price, {w: carat, c: arrow_cast(cut, 'Dictionary(Int32, Utf8)')}, {n_trees: 3, effort: 'best', max_leaves: 3}",
        "price, cut, color, x, {n_trees: 3, categorical: ['x'], max_bins: 20}",
    ]
    script = f"""{VIEW}
        {"".join(f"SELECT md5(gbm_train({call})) AS model FROM d;" for call in calls)}
        CREATE TABLE m AS SELECT gbm_train(price, {PLAIN}, {{n_trees: 2}}) AS model FROM d;
        SELECT md5(gbm_train(price, {PLAIN}, {{n_trees: 2, init_model: model}})) AS m FROM d LEFT JOIN m ON true;
        SELECT md5(gbm_train(price, x, {{n_trees: 2, init_model: (SELECT gbm_train(price, x, {{n_trees: 1}}) FROM d)}}))
        AS m FROM d;
        SELECT count(*) AS n, md5(gbm_train(price, x, {{n_trees: 2}}) FILTER (WHERE cut = 'Ideal')) AS ideal,
               md5(gbm_train(x, cut, {{n_trees: 2}})) AS other, max(price) AS most FROM d;
        SELECT max(gbm_predict(model, x)) AS p
        FROM d LEFT JOIN (SELECT gbm_train(price, x, {{n_trees: 2}}) AS model FROM d) ON true;
        SELECT gbm_train(price, x) IS NULL AS none FROM d WHERE price < 0;
        SELECT md5(gbm_train(value, {{x: value + 1}})) AS one_row FROM range(1);
    """
    cluster = shell.start_cluster(2)
    assert shell.results("--cluster", cluster.address, "-c", ALWAYS + script) == shell.results("-c", ALWAYS + script)

    for call in ["price, x, {weight: -x}", "price, x, {seed: price}", "price, {b: arrow_cast(cut, 'Binary')}"]:
        sql = f"{VIEW} SELECT gbm_train({call}) FROM d"
        told = [shell.error("--cluster", cluster.address, "-c", ALWAYS + sql), shell.error("-c", sql)]
        assert told[0].split(" both ")[0] == told[1].split(" both ")[0]

    sql = "SELECT gbm_summary(gbm_train(price, x, {n_trees: 1}))['rows'] - count(*) AS d FROM d WHERE random() < 0.5"
    assert shell.rows(ALWAYS + VIEW + sql, "--cluster", cluster.address) == [{"d": 0}]


def test_a_table_below_the_threshold_stays_on_one_executor(shell):
    cluster = shell.start_cluster(2)
    for rows, expected in [(5395, 0), (5394, 2)]:
        client = shell.start("--cluster", cluster.address, "-c", f"SET gbm.min_rows_to_distribute = {rows}; {LONG}")
        most = 0
        while client.poll() is None:
            most = max(most, sum(map(shards, cluster.executors)))
            time.sleep(0.01)
        assert (client.returncode, most) == (0, expected)
    assert "a number of rows" in shell.error("--cluster", cluster.address, "-c", "SET gbm.min_rows_to_distribute = 'x'")


def test_a_table_that_one_executor_refuses_trains_on_three(shell):
    values = np.random.default_rng(0).random((900_000, 21), dtype=np.float32)
    pl.DataFrame(values, schema=["y", *(f"x{k}" for k in range(20))]).write_parquet(shell.folder / "t.parquet")
    sql = "SELECT md5(gbm_train(y, t.*, {n_trees: 2, threads: 1})) AS model FROM 't.parquet' t"
    cluster = shell.start_cluster(1, "--memory-limit", "36M")
    assert "Resources exhausted" in shell.error("--cluster", cluster.address, "-c", sql)
    for _ in range(2):
        shell.add_executor(cluster, "--memory-limit", "36M")
    assert shell.rows(sql, "--cluster", cluster.address) == shell.rows(sql)


def test_an_executor_that_is_killed_in_training_changes_no_byte(shell):
    cluster = shell.start_cluster(3)
    client = start_training(shell, cluster)
    time.sleep(0.3)
    cluster.executors[1].kill()
    found, warned = client.communicate(timeout=120)
    assert "An executor was lost" in warned
    assert found == printed(shell, LONG)
    wait_until(lambda: shards(cluster.executors[0]) + shards(cluster.executors[2]) == 0)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL, signal.SIGSTOP])
def test_shards_go_with_their_client(shell, ending):
    cluster = shell.start_cluster(2)
    client = start_training(shell, cluster, LONG.replace("300", "1000000"))
    client.send_signal(ending)
    wait_until(lambda: not any(map(shards, cluster.executors)))


def test_two_jobs_at_once_do_not_mix(shell):
    cluster, other = shell.start_cluster(2), LONG.replace("price", "depth")
    first = start_training(shell, cluster)
    second = start_training(shell, cluster, other, jobs=2)
    assert [own.communicate(timeout=120)[0] for own in (first, second)] == [printed(shell, LONG), printed(shell, other)]
