"""Measures how training's time and memory grow with the rows, and how its time falls with more threads."""

from functools import partial

import polars as pl

import polars_gbm as gbm

from .memory import peak_megabytes
from .ours import Polars, equal_work
from .peers import CORES
from .timing import interleaved
from .workloads import Workload, dense, generated


def by_rows(repeats: int) -> pl.DataFrame:
    """Measure the dense workload at one million and at ten million rows."""
    tables = {f"{rows:,}": generated(rows, 28, 0) for rows in (1_000_000, 10_000_000)}
    workloads = {name: Workload(table, table.clear()) for name, table in tables.items()}
    seconds = interleaved({name: Polars(workload).train for name, workload in workloads.items()}, repeats)
    peaks = [peak_megabytes(Polars, workload) for workload in workloads.values()]
    table = pl.DataFrame({"rows": list(seconds), "train s": list(seconds.values()), "peak MB": peaks})
    return table.with_columns((pl.col("train s", "peak MB") / pl.col("train s", "peak MB").first()).name.suffix(" x"))


def by_threads(repeats: int) -> pl.DataFrame:
    """Time the dense workload on one thread and on all cores. Amdahl's law gives the serial share from the ratio."""
    workload = dense()
    train = partial(gbm.train, "y", workload.features, **equal_work(workload))
    seconds = interleaved({str(n): partial(workload.train.select, train(threads=n)) for n in (1, CORES)}, repeats)
    one, many = seconds["1"], seconds[str(CORES)]
    serial = (CORES * many / one - 1) / (CORES - 1) if CORES > 1 else None
    return pl.DataFrame([{"1 thread s": one, f"{CORES} threads s": many, "x": one / many, "serial share": serial}])
