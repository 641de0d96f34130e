"""Reads a LazyFrame a block at a time, so that `fit` never holds its raw rows."""

from __future__ import annotations

import re
from collections.abc import Iterator

import polars as pl

# The streaming engine's nodes whose rows, in some order, follow from those of their inputs in any order.
# It gives other nodes to every expression that looks beyond its own row.
_REPEATABLE = re.compile(
    r"(multi-scan|in-memory-source|select|with-columns|filter|(equi|semi|anti|cross)-join|(un)?ordered-union"
    r"|multiplexer)(\[\w+\])?(\\n|$)"
)
# Within those nodes: a limit, a random draw, or a function that Polars knows nothing about.
_UNREPEATABLE = re.compile(r"\\nslice: |\.(sample\w*|shuffle)\(|python_udf|\.(so|pyd|dll|dylib):(?!gbm\()")
_BLOCK_CELLS = 1 << 23
_FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS = 1 << 13, 1 << 18


def can_rescan(rows: pl.LazyFrame) -> bool:
    """Tell whether a query reads files, and gives the same rows each time. Of one that it cannot follow, it says no."""
    graph = rows.show_graph(plan_stage="physical", engine="streaming", raw_output=True) or ""
    nodes = re.findall(r'^\d+ \[label="((?:[^"\\]|\\.)*)"', graph, re.MULTILINE)
    return (
        any(node.startswith("multi-scan") for node in nodes)
        and all(_REPEATABLE.match(node) for node in nodes)
        and not _UNREPEATABLE.search(graph)
    )


def blocks(rows: pl.LazyFrame) -> Iterator[pl.Series]:
    """Give the one column of a query, in any order."""
    size = min(max(_BLOCK_CELLS // _cells(rows.collect_schema().dtypes()[0]), _FEWEST_BLOCK_ROWS), _MOST_BLOCK_ROWS)
    for block in rows.collect_batches(chunk_size=size, maintain_order=False, engine="streaming"):
        if block.height:
            yield block.to_series()


def _cells(dtype: object) -> int:
    if isinstance(dtype, pl.Struct):
        return sum(_cells(field.dtype) for field in dtype.fields)
    return dtype.size if isinstance(dtype, pl.Array) else 1
