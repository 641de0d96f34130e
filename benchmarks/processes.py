"""Runs this library in another process, which times its own work: a worker without AVX-512, or the shell."""

import multiprocessing
import os
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from .ours import Queries
from .timing import Seconds, time_once
from .workloads import Workload

#: The contender that this process runs, if it is a worker.
_contender: Any = None


def _start(contender: Any, workload: Workload) -> None:
    global _contender
    os.environ["GBM_DISABLE_AVX512"] = "1"
    _contender = contender(workload)


def _time(method: str, *arguments: Any) -> float:
    return time_once(partial(getattr(_contender, method), *arguments))


class WithoutAvx512:
    """Runs one of our contenders with the AVX2 kernels, which most laptops use."""

    def __init__(self, contender: Any, workload: Workload) -> None:
        self.name = f"{contender.name}, AVX2"
        self.worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.worker.submit(_start, contender, workload).result()

    def train(self) -> Seconds:
        """Train on the workload."""
        return Seconds(self.worker.submit(_time, "train").result())

    def predict(self, rows: int | None = None) -> Seconds:
        """Predict the held-out rows, or the first ones."""
        return Seconds(self.worker.submit(_time, "predict", rows).result())

    def explain(self, rows: int) -> Seconds:
        """Explain the first held-out rows."""
        return Seconds(self.worker.submit(_time, "explain", rows).result())


class Shell:
    """Runs the workload in the `gbm` shell. The tables are loaded into memory before the clock starts."""

    name = "gbm, shell"

    def __init__(self, program: Path, workload: Workload) -> None:
        self.program, self.workload, self.queries = program, workload, Queries(workload)
        self.folder = tempfile.TemporaryDirectory()

    def load(self, name: str, frame: pl.DataFrame) -> str:
        """Write a frame to a file, and return the statement that loads it into a table."""
        file = f"{name}-{frame.height}.parquet"
        if not Path(self.folder.name, file).exists():
            frame.write_parquet(Path(self.folder.name, file), compression="uncompressed")
        return f"CREATE TABLE {name} AS SELECT * FROM '{file}'"

    def time(self, before: list[str], statement: str, after: list[str]) -> Seconds:
        """Run all the statements in one shell, and return the seconds that `statement` took."""
        clock = "SELECT 'clock', arrow_cast(now(), 'Int64')"
        script = ";".join([*before, clock, statement, clock, *after])
        command = [str(self.program.resolve()), "--format", "csv", "-c", script]
        output = subprocess.run(command, cwd=self.folder.name, check=True, stdout=subprocess.PIPE, text=True).stdout
        start, end = (int(line.removeprefix("clock,")) for line in output.splitlines() if line.startswith("clock,"))
        return Seconds((end - start) / 1e9)

    def score(self, query: str, rows: int | None) -> Seconds:
        """Time the second run of a query, because the other contenders are also timed with their model loaded."""
        tables = [self.load("test", self.workload.test[:rows]), "CREATE TABLE models AS SELECT * FROM 'models.parquet'"]
        statement = f"CREATE OR REPLACE TABLE scored AS {query}"
        return self.time([*tables, statement], statement, [])

    def train(self) -> Seconds:
        """Train on the workload."""
        return self.time(
            [self.load("train", self.workload.train)], self.queries.train, ["COPY models TO 'models.parquet'"]
        )

    def predict(self, rows: int | None = None) -> Seconds:
        """Predict the held-out rows, or the first ones."""
        return self.score(self.queries.predict, rows)

    def explain(self, rows: int) -> Seconds:
        """Explain the first held-out rows."""
        return self.score(self.queries.explain, rows)
