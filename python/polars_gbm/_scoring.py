"""Scores mappings, frames and arrays with a decoded model, without running a query."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import polars as pl

from polars_gbm import _sparse
from polars_gbm._call import declaration, is_series
from polars_gbm._constant_options import to_json_value
from polars_gbm._features import fold_name, source_column_names
from polars_gbm._frames import Frame, to_eager, to_lazy
from polars_gbm._native import Scorer

_MAX_FEATURES_IN_AN_ERROR = 20


class Matrix(Protocol):
    """A NumPy array, or a SciPy sparse matrix."""

    @property
    def shape(self) -> Any: ...
    @property
    def dtype(self) -> Any: ...


Row: TypeAlias = Mapping[str, Any]
Rows: TypeAlias = Iterable[Row] | Frame | Matrix
Columns: TypeAlias = Sequence[str] | None


def score(scorer: Scorer, function: str, rows: Any, columns: Columns, options: Any) -> Any:
    """Run a scoring function. Return a single value for one mapping, and a Series for any other rows."""
    if is_array(rows):
        if (
            function == "predict"
            and not options
            and (prediction := _predict_one_row(scorer, rows, columns)) is not None
        ):
            return pl.Series(function, [prediction], pl.Float64)
        return _score_matrix(scorer, function, rows, array_columns(scorer, rows, columns), options)
    if columns is not None:
        raise TypeError(f"columns names the columns of a NumPy array, but the rows are a {type(rows).__name__}")
    if type(rows) is not dict and _sparse.is_sparse(rows):
        return _score_sparse(scorer, function, rows, options)
    if type(rows) is dict or isinstance(rows, Mapping):
        return scorer.of_mapping(function, rows, options and _native_options(function, options, [rows]))
    if _is_pandas_row(rows):
        return score(scorer, function, dict(rows.items()), None, options)
    if isinstance(rows, pl.LazyFrame) or (hasattr(type(rows), "__arrow_c_stream__") and not is_series(rows)):
        return _score_frame(scorer, function, rows, options)
    if not isinstance(rows, Iterable) or isinstance(rows, str | bytes):
        raise TypeError(f"rows must be a mapping, a list of them, a frame or a 2-D array, not {type(rows).__name__}")
    row_list = rows if type(rows) is list else list(rows)
    return scorer.of_mappings(function, row_list, _native_options(function, options, row_list))


def _predict_one_row(scorer: Scorer, array: Any, columns: Columns) -> float | None:
    """Predict an array of one row of floats without making columns of it. Return None for any other array."""
    if array.shape[:-1] != (1,) or array.dtype.char not in "fd" or hasattr(array, "mask"):
        return None
    return scorer.predict_numbers(array.tolist()[0], columns) if columns is None or type(columns) is list else None


def _is_pandas_row(rows: Any) -> bool:
    """Return whether this is a row such as `frame.iloc[0]`, rather than a pandas column of mappings."""
    pandas = sys.modules.get("pandas")
    return (
        pandas is not None and isinstance(rows, pandas.Series) and not all(isinstance(cell, Mapping) for cell in rows)
    )


def is_array(rows: object) -> bool:
    """Return whether the rows are a NumPy array."""
    return hasattr(type(rows), "__array_interface__")


def array_columns(scorer: Scorer, array: Any, columns: Columns) -> list[str]:
    """Return the name of each of an array's columns. A model knows the names only if it was trained on an array."""
    if isinstance(columns, str):
        raise TypeError(f"columns must be a list of names, not the text '{columns}'")
    names = scorer.array_columns if columns is None else [str(name) for name in columns]
    if names is None:
        features = scorer.features()
        shown, hidden = features[:_MAX_FEATURES_IN_AN_ERROR], features[_MAX_FEATURES_IN_AN_ERROR:]
        raise ValueError(
            "an array has no names, and this model finds its features by name. "
            f"Name the array's columns, in their order, with columns=[...]. The features are {shown}"
            + (f" and {len(hidden)} more." if hidden else ".")
        )
    if array.ndim != 2 or array.shape[1] != len(names):
        source = "as it had in training" if columns is None else "one for each name in columns"
        raise ValueError(f"the array must have {len(names)} columns, {source}, but its shape is {array.shape}")
    if len(set(names)) < len(names):
        raise ValueError(f"columns holds '{next(name for name in names if names.count(name) > 1)}' twice")
    return names


def _score_matrix(scorer: Scorer, function: str, rows: Any, names: list[str], options: Mapping[str, Any]) -> pl.Series:
    if options:
        option_columns = {
            name: rows[:, names.index(name)].tolist()
            for name in options.values()
            if isinstance(name, str) and name in names
        }
        options = _native_options(function, options, pl.DataFrame(option_columns))
    if rows.dtype.kind not in "fiu":
        # `tolist` would turn nanosecond times into integers.
        cells = rows if rows.dtype.kind in "Mm" else rows.tolist()
        return scorer.of_mappings(function, [dict(zip(names, row, strict=True)) for row in cells], dict(options))
    numbers = rows if rows.dtype == "float32" else rows.astype("float64", copy=False)
    if hasattr(numbers, "mask"):
        numbers = numbers.filled(math.nan)
    return scorer.of_matrix(function, names, numbers.tobytes(order="F"), numbers.itemsize, dict(options))


def _score_sparse(scorer: Scorer, function: str, matrix: Any, options: Mapping[str, Any]) -> pl.Series:
    blocks: Iterable[pl.DataFrame] = _sparse.model_features(matrix, scorer.features())
    # An option may have a value for each row of the whole matrix.
    if any(spec["per_row"] and name in options for name, spec in declaration(function)["options"].items()):
        blocks = [pl.concat(blocks)]
    return pl.concat(_score_frame(scorer, function, block, options) for block in blocks)


def _score_frame(scorer: Scorer, function: str, rows: Any, options: Mapping[str, Any]) -> pl.Series:
    """Score a frame, reading only the columns in use. If none is used, the first column supplies the row count."""
    used = set(map(fold_name, source_column_names(scorer.features())))
    wanted = used | {fold_name(value) for value in options.values() if isinstance(value, str)}
    if isinstance(rows, pl.LazyFrame):
        names = rows.collect_schema().names()
        selected = [name for name in names if fold_name(name) in wanted] or names[:1]
        rows = to_lazy(rows).select(pl.selectors.by_name(selected)).collect()
    elif not isinstance(rows, pl.DataFrame):
        rows = to_eager(rows, wanted=wanted)
    columns = [
        (name, column) for name, column in zip(rows.columns, rows.get_columns(), strict=True) if fold_name(name) in used
    ]
    columns = columns or [(column.name, column) for column in rows.get_columns()[:1]]
    return scorer.of_columns(function, columns, _native_options(function, options, rows))


def _native_options(function: str, options: Mapping[str, Any], rows: list[Any] | pl.DataFrame | None) -> dict[str, Any]:
    """Convert each option to a constant or a Series. A string for a per-row option names a key or a column."""
    declared, converted = declaration(function)["options"], {}
    for name, value in options.items():
        if isinstance(value, pl.Expr):
            raise TypeError(f"option '{name}' is an expression, which needs a query: use gbm.{function}(model, ...)")
        if name in declared and declared[name]["per_row"] and isinstance(value, Iterable):
            converted[name] = (
                _option_column(name, value, rows) if isinstance(value, str) else pl.Series(name, value, strict=False)
            )
        elif isinstance(constant := to_json_value(name, value), list | dict):
            raise ValueError(f"option '{name}' takes one value, but it is {constant}")
        else:
            converted[name] = constant
    return converted


def _option_column(option: str, name: str, rows: list[Any] | pl.DataFrame | None) -> pl.Series | float:
    """Return the values that the rows hold under `name`, for a per-row option."""
    if isinstance(rows, pl.DataFrame) and name in rows.columns:
        return rows.get_column(name)
    if not isinstance(rows, list) or not all(isinstance(row, Mapping) and name in row for row in rows):
        raise ValueError(f"option '{option}' names '{name}', which the rows lack")
    values = [row[name] for row in rows]
    # A single ordinary number goes as a constant, which avoids building a Series.
    if len(values) == 1 and type(values[0]) in (int, float) and 0 <= values[0] < 1e18:
        return float(values[0])
    if all(value is None or hasattr(value, "__float__") for value in values):
        return pl.Series(name, [None if value is None else float(value) for value in values], pl.Float64)
    raise ValueError(f"{option} '{name}' must hold numbers")
