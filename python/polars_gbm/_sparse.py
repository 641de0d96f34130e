"""Converts a SciPy sparse matrix to a frame, in memory that follows its stored values.

The frame has the map feature `x`, whose keys are the numbers of the matrix's columns. A column may instead be an
ordinary feature, named `x0`, `x1` and so on.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import polars as pl

from polars_gbm import _fork, _native

MAP_FEATURE = "x"
# A matrix is trained on as an array if it has at most this many cells for each stored value, or is narrow and small.
_MAX_CELLS_PER_VALUE = 8
_MAX_NARROW_COLUMNS = 256
_MAX_SMALL_CELLS = 1 << 21
_MAX_BLOCK_CELLS = 1 << 24


def is_sparse(rows: object) -> bool:
    """Return whether the rows are a SciPy sparse matrix, without importing SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(rows))


def training_features(matrix: Any, named: Collection[str]) -> pl.DataFrame:
    """Return the features to train on. The columns that options have `named` stay out of the map."""
    n_rows, n_columns = matrix.shape
    is_small = n_columns <= _MAX_NARROW_COLUMNS and n_rows * n_columns <= _MAX_SMALL_CELLS
    if is_small or n_rows * n_columns <= _MAX_CELLS_PER_VALUE * matrix.nnz:
        return _to_frame(matrix.tocsr(), range(n_columns), has_map=False)
    apart = sorted(column for column in _column_numbers(named) if column < n_columns)
    return _to_frame(matrix.tocsr(), apart, has_map=True)


def model_features(matrix: Any, features: Collection[str]) -> Iterator[pl.DataFrame]:
    """Yield the features of a model that was trained on a matrix, in blocks of rows that are small even if dense."""
    columns, has_map = _column_numbers(features), MAP_FEATURE in features
    if len(columns) + has_map < len(features) or matrix.ndim != 2:
        raise ValueError("a sparse matrix has no names, so it needs two dimensions and a model trained on a matrix")
    if columns and max(columns) >= matrix.shape[1]:
        raise ValueError(f"the matrix must have {max(columns) + 1} columns or more, but its shape is {matrix.shape}")
    rows, block_rows = matrix.tocsr(), _MAX_BLOCK_CELLS // max(len(columns), 1)
    if rows.shape[0] <= block_rows:
        yield _to_frame(rows, columns, has_map)
    else:
        for start in range(0, rows.shape[0], block_rows):
            yield _to_frame(rows[start : start + block_rows], columns, has_map)


def column_of_key(name: str) -> str:
    """Return `x7` for `x[7]`, which is how importance names that column's key. Any other name is left as it is."""
    return re.sub(rf"^{MAP_FEATURE}\[(\d+)\]$", r"x\1", name)


def _column_numbers(names: Iterable[str]) -> list[int]:
    return [int(name[1:]) for name in names if re.fullmatch(r"x(0|[1-9]\d*)", name)]


def _to_frame(matrix: Any, columns: Collection[int], has_map: bool) -> pl.DataFrame:
    """Return an ordinary feature for each of some columns of a CSR matrix, and perhaps a map of all the others."""
    _fork.check()
    dense = matrix[:, list(columns)].toarray(order="F").T if columns else []
    features = [pl.Series(f"x{column}", values) for column, values in zip(columns, dense, strict=True)]
    if has_map:
        keys, values = pl.Series(matrix.indices), pl.Series(matrix.data)
        if columns:
            values = pl.select(pl.when(keys.is_in(list(columns))).then(0).otherwise(values)).to_series().rechunk()
        features.append(_native.sparse_rows(pl.Series(matrix.indptr, dtype=pl.Int64), keys, values).alias(MAP_FEATURE))
    return pl.DataFrame(features)
