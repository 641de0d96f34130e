"""Refuses to start a query that would hang in a forked process.

A fork copies only the calling thread. If Polars had started its thread pool, a query in the child waits for it forever.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from polars_gbm import _native

_MESSAGE = (
    "this process was forked after Polars had run a query, so its own queries would hang. "
    'Start processes with multiprocessing.get_context("spawn"), or fork before the first query.'
)
_parent_had_threads = False
_threads_are_lost = False


def check() -> None:
    """Raise if this process is a forked child in which Polars cannot run a query."""
    if _threads_are_lost:
        raise RuntimeError(_MESSAGE)


def _before_fork() -> None:
    """Record whether Polars' first worker thread exists. This needs Linux, where Python forks by default."""
    global _parent_had_threads
    for thread_name_file in () if _parent_had_threads else Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):
            _parent_had_threads |= thread_name_file.read_bytes() == b"polars-0\n"


def _after_fork_in_child() -> None:
    global _threads_are_lost
    _threads_are_lost = _parent_had_threads
    if _threads_are_lost:
        _native.refuse_queries(_MESSAGE)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)
