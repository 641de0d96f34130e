"""Refuses to start a query that can never end.

A fork copies no thread but the caller's. If Polars had started its own, a query in the child waits for them for ever.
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
    """Raise if this process is a child whose Polars cannot run a query."""
    if _threads_are_lost:
        raise RuntimeError(_MESSAGE)


def _before() -> None:
    """Look for the first of Polars' workers. Linux is the one system where Python forks by default."""
    global _parent_had_threads
    for name in () if _parent_had_threads else Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):
            _parent_had_threads |= name.read_bytes() == b"polars-0\n"


def _in_child() -> None:
    global _threads_are_lost
    _threads_are_lost = _parent_had_threads
    if _threads_are_lost:
        _native.refuse_queries(_MESSAGE)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_child=_in_child)
