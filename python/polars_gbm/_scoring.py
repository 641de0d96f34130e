"""Scores rows in any form with a decoded model, and runs no query."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import polars as pl

from polars_gbm._call import declaration, is_series
from polars_gbm._constants import plain_option
from polars_gbm._features import folded, names_behind
from polars_gbm._frames import Frame, to_eager, to_lazy
from polars_gbm._native import Scorer


class Matrix(Protocol):
    """A NumPy array."""

    @property
    def __array_interface__(self) -> Any: ...


Row: TypeAlias = Mapping[str, Any]
Rows: TypeAlias = Iterable[Row] | Frame | Matrix
Columns: TypeAlias = Sequence[str] | None


def score(scorer: Scorer, function: str, rows: Any, columns: Columns, options: Any) -> Any:
    """Give a function's value for a mapping, and otherwise a Series of its values."""
    if columns is not None and not is_array(rows):
        raise TypeError(f"columns names the columns of a NumPy array, but the rows are a {type(rows).__name__}")
    if type(rows) is dict or isinstance(rows, Mapping):
        return scorer.of_mapping(function, rows, options and _options(function, options, [rows]))
    if _is_row_of_pandas(rows):
        return score(scorer, function, dict(rows.items()), None, options)
    if is_array(rows):
        return _of_matrix(scorer, function, rows, array_columns(scorer, rows, columns), options)
    if isinstance(rows, pl.LazyFrame) or (hasattr(type(rows), "__arrow_c_stream__") and not is_series(rows)):
        return _of_frame(scorer, function, rows, options)
    if not isinstance(rows, Iterable) or isinstance(rows, str | bytes):
        raise TypeError(f"rows must be a mapping, a list of them, a frame or a 2-D array, not {type(rows).__name__}")
    listed = rows if type(rows) is list else list(rows)
    return scorer.of_mappings(function, listed, _options(function, options, listed))


def _is_row_of_pandas(rows: Any) -> bool:
    """Whether this is what `frame.iloc[0]` gives, rather than a column of mappings."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(rows, pandas.Series) and not all(isinstance(own, Mapping) for own in rows)


def is_array(rows: object) -> bool:
    """Whether the rows are a NumPy array."""
    return hasattr(type(rows), "__array_interface__")


def array_columns(scorer: Scorer, array: Any, columns: Columns) -> list[str]:
    """Give the name of each of an array's columns. A model knows them only if it was trained on an array."""
    if isinstance(columns, str):
        raise TypeError(f"columns must be a list of names, not the text '{columns}'")
    names = scorer.array_columns() if columns is None else [str(name) for name in columns]
    if names is None:
        features = scorer.features()
        raise ValueError(
            "an array has no names, and this model finds its features by name. "
            f"Name the array's columns, in their order, with columns=[...]. The features are {features[:20]}"
            + (f" and {len(features) - 20} more." if len(features) > 20 else ".")
        )
    if array.ndim != 2 or array.shape[1] != len(names):
        source = "as it had in training" if columns is None else "one for each name in columns"
        raise ValueError(f"the array must have {len(names)} columns, {source}, but its shape is {array.shape}")
    if len(set(names)) < len(names):
        raise ValueError(f"columns holds '{next(name for name in names if names.count(name) > 1)}' twice")
    return names


def _of_matrix(scorer: Scorer, function: str, rows: Any, names: list[str], options: Mapping[str, Any]) -> pl.Series:
    if options:
        named = {
            name: rows[:, names.index(name)].tolist()
            for name in options.values()
            if isinstance(name, str) and name in names
        }
        options = _options(function, options, pl.DataFrame(named))
    if rows.dtype.kind not in "fiu":
        # `tolist` would make integers of nanosecond times.
        cells = rows if rows.dtype.kind in "Mm" else rows.tolist()
        return scorer.of_mappings(function, [dict(zip(names, row, strict=True)) for row in cells], dict(options))
    numbers = rows if rows.dtype == "float32" else rows.astype("float64", copy=False)
    if hasattr(numbers, "mask"):
        numbers = numbers.filled(math.nan)
    return scorer.of_matrix(function, names, numbers.tobytes(order="F"), numbers.itemsize, dict(options))


def _of_frame(scorer: Scorer, function: str, rows: Any, options: Mapping[str, Any]) -> pl.Series:
    """Only the columns in use are converted or read. With none of them, the first tells the number of rows."""
    used = set(map(folded, names_behind(scorer.features())))
    wanted = used | {folded(value) for value in options.values() if isinstance(value, str)}
    if isinstance(rows, pl.LazyFrame):
        names = rows.collect_schema().names()
        rows = (
            to_lazy(rows).select(pl.selectors.by_name([n for n in names if folded(n) in wanted] or names[:1])).collect()
        )
    elif not isinstance(rows, pl.DataFrame):
        rows = to_eager(rows, wanted=wanted)
    columns = [
        (name, column) for name, column in zip(rows.columns, rows.get_columns(), strict=True) if folded(name) in used
    ]
    columns = columns or [(column.name, column) for column in rows.get_columns()[:1]]
    return scorer.of_columns(function, columns, _options(function, options, rows))


def _options(function: str, options: Mapping[str, Any], rows: list[Any] | pl.DataFrame | None) -> dict[str, Any]:
    """Make each option a plain value or a Series. Text for a per-row option names a key or a column of the rows."""
    declared, made = declaration(function)["options"], {}
    for name, value in options.items():
        if isinstance(value, pl.Expr):
            raise TypeError(f"option '{name}' is an expression, which needs a query: use gbm.{function}(model, ...)")
        if name in declared and declared[name]["per_row"] and isinstance(value, Iterable):
            made[name] = _column(name, value, rows) if isinstance(value, str) else pl.Series(name, value, strict=False)
        elif isinstance(plain := plain_option(name, value), list | dict):
            raise ValueError(f"option '{name}' takes one value, but it is {plain}")
        else:
            made[name] = plain
    return made


def _column(option: str, name: str, rows: list[Any] | pl.DataFrame | None) -> pl.Series | float:
    if isinstance(rows, pl.DataFrame) and name in rows.columns:
        return rows.get_column(name)
    if not isinstance(rows, list) or not all(isinstance(row, Mapping) and name in row for row in rows):
        raise ValueError(f"option '{option}' names '{name}', which the rows lack")
    values = [row[name] for row in rows]
    if len(values) == 1 and type(values[0]) in (int, float) and 0 <= values[0] < 1e18:
        return float(values[0])
    if all(value is None or hasattr(value, "__float__") for value in values):
        return pl.Series(name, [None if value is None else float(value) for value in values], pl.Float64)
    raise ValueError(f"{option} '{name}' must hold numbers")
