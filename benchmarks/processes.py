"""This library in another process, which times its own work: without AVX-512, or as the shell."""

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
from .timing import Seconds, once
from .workloads import Workload

#: In a worker, the one contender that it runs.
_contender: Any = None


def _start(contender: Any, workload: Workload) -> None:
    global _contender
    os.environ["GBM_DISABLE_AVX512"] = "1"
    _contender = contender(workload)


def _time(method: str, *arguments: Any) -> float:
    return once(partial(getattr(_contender, method), *arguments))


class WithoutAvx512:
    """Another of our contenders, with the kernels that most laptops run."""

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
    """The program `gbm`. It loads its tables into memory before the clock starts."""

    name = "gbm, shell"

    def __init__(self, program: Path, workload: Workload) -> None:
        self.program, self.workload, self.queries = program, workload, Queries(workload)
        self.folder = tempfile.TemporaryDirectory()

    def load(self, name: str, frame: pl.DataFrame) -> str:
        """The statement that puts a frame in a table."""
        file = f"{name}-{frame.height}.parquet"
        if not Path(self.folder.name, file).exists():
            frame.write_parquet(Path(self.folder.name, file), compression="uncompressed")
        return f"CREATE TABLE {name} AS SELECT * FROM '{file}'"

    def time(self, before: list[str], statement: str, after: list[str]) -> Seconds:
        """Run some statements, of which one is timed."""
        clock = "SELECT 'clock', arrow_cast(now(), 'Int64')"
        script = ";".join([*before, clock, statement, clock, *after])
        command = [str(self.program.resolve()), "--format", "csv", "-c", script]
        lines = subprocess.run(command, cwd=self.folder.name, check=True, stdout=subprocess.PIPE, text=True).stdout
        start, end = (int(line.removeprefix("clock,")) for line in lines.splitlines() if line.startswith("clock,"))
        return Seconds((end - start) / 1e9)

    def score(self, query: str, rows: int | None) -> Seconds:
        """Time the second run of a query, as the others are timed with their model at hand."""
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
