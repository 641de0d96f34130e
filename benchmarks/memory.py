"""Measures the peak memory of one training, beyond its input frame, in a separate process. It needs Linux."""

import ctypes
import gc
import multiprocessing
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from .workloads import Workload

STATUS = Path("/proc/self/status")


def megabytes(field: str) -> float:
    """Return one of the kernel's memory figures for this process, such as `VmRSS`."""
    return int(re.findall(rf"{field}:\s+(\d+)", STATUS.read_text())[0]) / 1024


def reset_peak() -> None:
    """Return freed memory to the system, and make the kernel count the peak from this moment."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def measure(contender: Any, empty: Workload, path: Path) -> float:
    """Return the peak megabytes of training. This runs in the new process.

    The frame is read from a file, because generating it would leave freed memory that training could reuse uncounted.
    """
    frame = pl.read_ipc(path)
    one_group = frame.head(2000).with_columns(pl.selectors.by_name("group", require_all=False) * 0)
    contender(replace(empty, train=one_group, rounds=2)).train()
    prepared = contender(replace(empty, train=frame))
    frame.select(pl.all().to_physical().max())
    reset_peak()
    before = megabytes("VmRSS")
    prepared.train()
    return megabytes("VmHWM") - before


def peak_megabytes(contender: Any, workload: Workload) -> float | None:
    """Return the peak megabytes of training on a workload, or None on a system that does not report them."""
    if not STATUS.exists():
        return None
    empty = replace(workload, train=workload.train.clear(), test=workload.test.clear())
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        path = Path(folder, "train.arrow")
        workload.train.write_ipc(path, record_batch_size=workload.train.height)
        return pool.submit(measure, contender, empty, path).result()
