"""Distributed training of one model, on real executors that run as processes on loopback."""

import signal

import numpy as np
import polars as pl
import pytest

from tests.shell.synchronisation import TIMEOUT, read_each, thread_names, wait_until

ALWAYS_DISTRIBUTE = "SET gbm.min_rows_to_distribute = 0;"
VIEW = """CREATE VIEW d AS SELECT *, cut || ' and ' || clarity AS review, [color, clarity] AS tags,
          {a: x, b: cut} AS shape FROM 'parts/*.parquet';"""
FEATURES = "carat, cut, color, clarity"
TRAINING = f"{VIEW} SELECT md5(gbm_train(price, {FEATURES}, {{n_trees: 20, max_leaves: 7}})) AS model FROM d"
ENDLESS = TRAINING.replace("n_trees: 20", "n_trees: 1000000, learning_rate: 0.001")


@pytest.fixture(autouse=True)
def parts(shell, diamonds):
    (shell.folder / "parts").mkdir()
    for number, part in enumerate(diamonds.gather_every(10).iter_slices(1500)):
        part.write_parquet(shell.folder / f"parts/{number}.parquet")


def count_shards(executor):
    """Returns the number of live shards. Each keeps an unlinked file open until its memory is freed."""
    return sum(read_each(executor, "fd", lambda file: file.readlink().match("gbm-*/* (deleted)")))


def is_training(cluster, jobs=1):
    """Returns whether every executor has begun to train and holds one shard for each of `jobs` jobs."""
    return all(
        count_shards(executor) == jobs and "gbm-shard" in thread_names(executor) for executor in cluster.executors
    )


def hold_training(shell, cluster, sql, jobs=1):
    """Starts a job, and returns its client once every executor trains. The job is blocked until the gate opens."""
    gate = cluster.hold_when(lambda _: is_training(cluster, jobs))
    client = shell.start("--cluster", cluster.address, "--format", "csv", "-c", ALWAYS_DISTRIBUTE + sql)
    gate.wait(client)
    return client


def local_output(shell, sql):
    return shell.run("--format", "csv", "-c", sql).stdout


def test_one_two_and_three_executors_give_the_local_bytes(shell):
    sql = f"{VIEW} SELECT md5(gbm_train(price, d.*, {{n_trees: 20, early_stopping: 5, text: 'review'}})) FROM d"
    expected, cluster = local_output(shell, sql), shell.start_cluster(0, gated="to executors")
    for _ in range(3):
        shell.add_executor(cluster)
        client = hold_training(shell, cluster, sql)
        cluster.gate.open()
        assert client.communicate(timeout=TIMEOUT)[0] == expected
        wait_until(lambda: not any(map(count_shards, cluster.executors)))


def test_every_objective_and_kind_of_option_gives_the_local_bytes(shell):
    calls = [
        *(f"price, {FEATURES}, {{objective: '{name}', n_trees: 3}}" for name in ["absolute_error", "huber", "tweedie"]),
        f"price, {FEATURES}, {{objective: 'quantile', quantile: [0.1, 0.9], n_trees: 3, weight: x}}",
        "price, cut, color, {objective: 'poisson', exposure: carat, n_trees: 3, validation: depth > 63}",
        "price, d.*, carat, {objective: 'gamma', offset: ln(carat), n_trees: 3, exclude: ['x'], monotone: {carat: 1}}",
        "cut, carat, depth, {n_trees: 3, class_weight: 'balanced', validation_fraction: 0.2, metric: 'accuracy'}",
        "price > 3000, cut, carat, {objective: 'hinge', n_trees: 3, row_sample: 0.5, threads: 1}",
        "price % 4, carat, depth, {objective: 'lambdarank', \"group\": round(x, 1), n_trees: 3}",
        "price, {w: carat, c: arrow_cast(cut, 'Dictionary(Int32, Utf8)')}, {n_trees: 3, effort: 'best', max_leaves: 3}",
        "price, carat, x, y, color, {hybrid: true, effort: 'fast'}",
        "cut, depth, x, color, {effort: 'fast'}",
        "price, cut, color, x, {n_trees: 3, categorical: ['x'], max_bins: 20}",
    ]
    script = f"""{VIEW}
        {"".join(f"SELECT md5(gbm_train({call})) AS model FROM d;" for call in calls)}
        CREATE TABLE m AS SELECT gbm_train(price, {FEATURES}, {{n_trees: 2}}) AS model FROM d;
        SELECT md5(gbm_train(price, {FEATURES}, {{n_trees: 2, init_model: model}})) AS m FROM d LEFT JOIN m ON true;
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
    assert shell.results("--cluster", cluster.address, "-c", ALWAYS_DISTRIBUTE + script) == shell.results(
        "-c", ALWAYS_DISTRIBUTE + script
    )

    for call in ["price, x, {weight: -x}", "price, x, {seed: price}", "price, {b: arrow_cast(cut, 'Binary')}"]:
        sql = f"{VIEW} SELECT gbm_train({call}) FROM d"
        messages = [shell.error("--cluster", cluster.address, "-c", ALWAYS_DISTRIBUTE + sql), shell.error("-c", sql)]
        assert messages[0].split(" both ")[0] == messages[1].split(" both ")[0]

    sql = "SELECT gbm_summary(gbm_train(price, x, {n_trees: 1}))['rows'] - count(*) AS d FROM d WHERE random() < 0.5"
    assert shell.rows(ALWAYS_DISTRIBUTE + VIEW + sql, "--cluster", cluster.address) == [{"d": 0}]


def test_a_table_below_the_threshold_stays_on_one_executor(shell):
    cluster, shard_counts = shell.start_cluster(2, gated="to executors"), []
    # This gate never blocks. It counts the shards at each message, and a shard cannot train without messages.
    cluster.hold_when(lambda _: shard_counts.append(sum(map(count_shards, cluster.executors))))
    for rows, expected in [(5395, 0), (5394, 2)]:
        sql = TRAINING.replace("n_trees: 20", "n_trees: 2")
        shell.rows(f"SET gbm.min_rows_to_distribute = {rows}; {sql}", "--cluster", cluster.address)
        assert max(shard_counts) == expected
    assert "a number of rows" in shell.error("--cluster", cluster.address, "-c", "SET gbm.min_rows_to_distribute = 'x'")


def test_a_table_too_large_for_one_executor_trains_on_three(shell):
    values = np.random.default_rng(0).random((900_000, 21), dtype=np.float32)
    pl.DataFrame(values, schema=["y", *(f"x{k}" for k in range(20))]).write_parquet(shell.folder / "t.parquet")
    sql = "SELECT md5(gbm_train(y, t.*, {n_trees: 2, threads: 1})) AS model FROM 't.parquet' t"
    cluster = shell.start_cluster(1, "--memory-limit", "36M")
    assert "Resources exhausted" in shell.error("--cluster", cluster.address, "-c", sql)
    for _ in range(2):
        shell.add_executor(cluster, "--memory-limit", "36M")
    assert shell.rows(sql, "--cluster", cluster.address) == shell.rows(sql)


def test_killing_an_executor_during_training_does_not_change_the_model(shell):
    cluster = shell.start_cluster(3, gated="to executors")
    client = hold_training(shell, cluster, TRAINING)
    cluster.executors[1].kill()
    cluster.gate.open()
    stdout, stderr = client.communicate(timeout=TIMEOUT)
    assert "An executor was lost" in stderr
    assert stdout == local_output(shell, TRAINING)
    wait_until(lambda: count_shards(cluster.executors[0]) + count_shards(cluster.executors[2]) == 0)


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL, signal.SIGSTOP])
def test_shards_are_freed_when_their_client_stops(shell, stop_signal):
    cluster = shell.start_cluster(2, gated="to executors")
    client = hold_training(shell, cluster, ENDLESS)
    client.send_signal(stop_signal)
    cluster.gate.open()
    wait_until(lambda: not any(map(count_shards, cluster.executors)))


def test_two_jobs_at_once_do_not_mix(shell):
    cluster = shell.start_cluster(2, gated="to executors")
    first = hold_training(shell, cluster, ENDLESS.replace("price", "depth"))
    cluster.gate.open()
    second = hold_training(shell, cluster, TRAINING, jobs=2)
    cluster.gate.open()
    assert second.communicate(timeout=TIMEOUT)[0] == local_output(shell, TRAINING)
    assert first.poll() is None
