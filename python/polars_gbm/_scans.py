"""Reads a LazyFrame one block at a time, so that `fit` never holds all of its raw rows."""

from __future__ import annotations

import re
from collections.abc import Iterator

import polars as pl

# The streaming engine's nodes that return the same set of rows whatever the order of their input. An expression that
# looks beyond its own row always gets a node of another kind.
_REPEATABLE = re.compile(
    r"(multi-scan|in-memory-source|select|with-columns|filter|(equi|semi|anti|cross)-join|(un)?ordered-union"
    r"|multiplexer)(\[\w+\])?(\\n|$)"
)
# What makes even those nodes unrepeatable: a limit, random sampling, or a function that is opaque to Polars.
_UNREPEATABLE = re.compile(r"\\nslice: |\.(sample\w*|shuffle)\(|python_udf|\.(so|pyd|dll|dylib):(?!gbm\()")
_BLOCK_CELLS = 1 << 23
_MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS = 1 << 13, 1 << 18


def can_rescan(rows: pl.LazyFrame) -> bool:
    """Return whether a query reads files and returns the same rows on every run. If in doubt, return False."""
    graph = rows.show_graph(plan_stage="physical", engine="streaming", raw_output=True) or ""
    nodes = re.findall(r'^\d+ \[label="((?:[^"\\]|\\.)*)"', graph, re.MULTILINE)
    return (
        any(node.startswith("multi-scan") for node in nodes)
        and all(_REPEATABLE.match(node) for node in nodes)
        and not _UNREPEATABLE.search(graph)
    )


def blocks(rows: pl.LazyFrame) -> Iterator[pl.Series]:
    """Yield the query's single column in non-empty blocks, in any order."""
    cells_per_row = _cells_per_row(rows.collect_schema().dtypes()[0])
    size = min(max(_BLOCK_CELLS // cells_per_row, _MIN_BLOCK_ROWS), _MAX_BLOCK_ROWS)
    for block in rows.collect_batches(chunk_size=size, maintain_order=False, engine="streaming"):
        if block.height:
            yield block.to_series()


def _cells_per_row(dtype: object) -> int:
    if isinstance(dtype, pl.Struct):
        return sum(_cells_per_row(field.dtype) for field in dtype.fields)
    return dtype.size if isinstance(dtype, pl.Array) else 1
