"""Measures time and peak memory at scale. Each job runs once, in a separate process."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .cluster import SHELL, cluster

BLOCK = 1_000_000


def write_table(rows: int, features: int, groups: int = 1) -> None:
    """Write t.parquet: Float32 features x0, x1, ..., a target y, and a random group g."""
    random = np.random.default_rng(0)
    names = ["g", "y", *(f"x{i}" for i in range(features))]
    schema = pa.schema([(name, pa.int32() if name == "g" else pa.float32()) for name in names])
    with pq.ParquetWriter("t.parquet", schema, compression="none", use_dictionary=False) as writer:
        for start in range(0, rows, BLOCK):
            size = min(BLOCK, rows - start)
            x = random.random((features + 1, size), dtype=np.float32)
            y = x[0] * x[1] + np.sin(6 * x[2]) + x[-1]
            group = random.integers(groups, size=size, dtype=np.int32)
            writer.write_table(pa.table([group, y, *x[:-1]], schema=schema))


def measure(label: str, *command: str) -> None:
    """Run a command, and print its time and peak memory."""
    # A child's peak memory starts at its parent's, so a small fresh process launches the command.
    launcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    peak = int(subprocess.check_output([sys.executable, "-c", launcher, *command]))
    megabytes = peak / 2 ** (20 if sys.platform == "darwin" else 10)
    print(f"| {label} | {time.perf_counter() - start:.1f} s | {megabytes:,.0f} MiB |", flush=True)


def train_sql(features: int, options: str, grouped: bool) -> str:
    """Return the statement that trains on t.parquet and writes m.parquet."""
    columns = ", ".join(f"x{i}" for i in range(features))
    key, grouping = ("g, ", "GROUP BY g") if grouped else ("", "")
    return f"COPY (SELECT {key}gbm_train(y, {columns}, {options}) AS model FROM 't.parquet' {grouping}) TO 'm.parquet'"


def large() -> None:
    """Train one model on more than 2 GiB of rows, first by scanning them twice and then by holding them in memory."""
    write_table(30_000_000, 20)
    sql = train_sql(20, "{n_trees: 100, max_leaves: 31}", grouped=False)
    measure("30M rows x 20, 100 rounds, shell", SHELL, "-c", sql)
    measure("The same, held in memory", SHELL, "-c", sql.replace("'t.parquet'", "'t.parquet' WHERE random() < 2"))
    for label, rows in [("30M rows x 20, 100 rounds, Polars", "rows"), ("The same, collected first", "rows.collect()")]:
        script = (
            "import polars as pl, polars_gbm as gbm; rows = pl.scan_parquet('t.parquet').drop('g');"
            f"assert gbm.fit({rows}, 'y', n_trees=100, max_leaves=31) == gbm.Model.load('m.parquet')"
        )
        measure(label, sys.executable, "-c", script)


def shards() -> None:
    """Train one model on executors of one thread each. A run of one round shows the fixed cost."""
    write_table(10_000_000, 28)
    models = set()

    def train(address: str, rounds: int) -> float:
        sql = train_sql(28, f"{{n_trees: {rounds}, max_leaves: 31}}", grouped=False)
        start = time.perf_counter()
        subprocess.check_output([SHELL, "--cluster", address, "-c", sql])
        return time.perf_counter() - start

    for count, delay in [(1, None), (2, None), (2, 0.001)]:
        with cluster(count, delay=delay) as (address, relays):
            first = train(address, 1)
            before = [relay.take_busiest() for relay in relays]
            seconds = train(address, 100)
        models.add(pq.read_table("m.parquet")["model"][0].as_py())
        label = f"10M rows x 28, 100 rounds, {count} executors" + (", 1 ms added to each exchange" if delay else "")
        print(f"| {label} | {seconds:.1f} s | {first:.1f} s for one round |", flush=True)
        for relay, one_round in zip(relays, before, strict=True):
            # Subtracting the run of one round leaves the traffic of 99 trees.
            calls, sent, received = (np.array(astuple(relay.take_busiest())) - astuple(one_round)) / 99
            print(f"| A tree, on one executor | {calls:.1f} round trips | {sent:,.0f} bytes out, {received:,.0f} in |")
    assert len(models) == 1


def sharding_threshold() -> None:
    """Train with no options at the size where sharding starts: in the shell, and on two executors of one thread."""
    write_table(10_000_000, 8)
    sql, models = train_sql(8, "{effort: 'normal'}", grouped=False), set()

    def train(label: str, *where: str, **environment: str) -> None:
        start = time.perf_counter()
        subprocess.check_output([SHELL, *where, "-c", sql], env=os.environ | environment)
        print(f"| 10M rows x 8, no options, {label} | {time.perf_counter() - start:.1f} s | |", flush=True)
        models.add(pq.read_table("m.parquet")["model"][0].as_py())

    train("one machine with one thread", RAYON_NUM_THREADS="1")
    with cluster(2) as (address, _):
        train("two executors with one thread each", "--cluster", address)
    assert len(models) == 1


def groups() -> None:
    """Train many small models, and check that they are the same when the rows spill to disk."""
    write_table(10_000_000, 8, groups=100_000)
    sql = train_sql(8, "{n_trees: 20, max_leaves: 7}", grouped=True)
    measure("100,000 groups of 100 rows x 8, 20 rounds", SHELL, "-c", sql)
    unlimited = pq.read_table("m.parquet").to_pydict()
    measure("The same with `--memory-limit 100M`", SHELL, "--memory-limit", "100M", "-c", sql)
    limited = pq.read_table("m.parquet").to_pydict()
    assert set(zip(*limited.values(), strict=True)) == set(zip(*unlimited.values(), strict=True))


def streaming() -> None:
    """Score from file to file, at two sizes."""
    write_table(100_000, 4)
    subprocess.check_output([SHELL, "-c", train_sql(4, "{n_trees: 100, max_leaves: 31}", grouped=False)])
    sql = "COPY (SELECT gbm_predict((SELECT model FROM 'm.parquet'), t.*) AS p FROM 't.parquet' t) TO 'p.parquet'"
    script = (
        "import polars as pl, polars_gbm as gbm;"
        "pl.scan_parquet('t.parquet').select(p=gbm.predict(gbm.Model.load('m.parquet'))).sink_parquet('p.parquet')"
    )
    for millions in (10, 100):
        write_table(millions * 1_000_000, 4)
        measure(f"Score {millions}M rows x 4, shell", SHELL, "-c", sql)
        measure(f"Score {millions}M rows x 4, Polars", sys.executable, "-c", script)


def models() -> None:
    """Score with a different model on nearly every row of a batch, at two sizes."""
    write_table(1_000_000, 8, groups=10_000)
    subprocess.check_output([SHELL, "-c", train_sql(8, "{n_trees: 20, max_leaves: 7}", grouped=True)])
    sql = "SELECT avg(gbm_predict(model, t.*)) FROM 't.parquet' t JOIN 'm.parquet' m ON t.g = m.g"
    for millions in (1, 4):
        write_table(millions * 1_000_000, 8, groups=10_000)
        measure(f"Score {millions}M shuffled rows with 10,000 models", SHELL, "-c", sql)


def latency() -> None:
    """Time a one-stage and a two-stage job on two tiny files, as the gap between one client's successive results."""
    write_table(100, 3)
    Path("parts").mkdir()
    for part in "ab":
        os.link("t.parquet", f"parts/{part}.parquet")
    for scheduling, mode in [("local", None), ("push", ["--push"]), ("pull", [])]:
        with cluster(0 if mode is None else 2, *mode or []) as (address, _):
            where = [] if mode is None else ["--cluster", address]
            for label, sql in [("one stage", "SELECT y FROM t WHERE y > 0;"), ("two stages", "SELECT sum(y) FROM t;")]:
                script = "CREATE VIEW t AS SELECT * FROM 'parts/*.parquet';" + sql * 60
                with subprocess.Popen(
                    [SHELL, *where, "--format", "json", "-c", script], stdout=subprocess.PIPE
                ) as client:
                    ends = [time.perf_counter() for _ in client.stdout or []]
                median = statistics.median(np.diff(ends[10:]))
                print(f"| Near-empty job, {label}, {scheduling} | {1000 * median:.0f} ms | |", flush=True)


def main() -> None:
    """Parse the arguments and run."""
    cases = {case.__name__: case for case in (large, shards, sharding_threshold, groups, streaming, models, latency)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)}; all by default")
    names = parser.parse_args().cases or cases
    if unknown := set(names) - set(cases):
        parser.error(f"unknown cases: {', '.join(unknown)}")
    home = Path.cwd()
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            cases[name]()
            os.chdir(home)


if __name__ == "__main__":
    main()
