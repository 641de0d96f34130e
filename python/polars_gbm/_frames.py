"""Converts the tables that the eager functions accept, such as pandas frames, to Polars frames."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping
from importlib.util import find_spec
from typing import Any, Protocol, TypeAlias

import polars as pl

from polars_gbm import _fork
from polars_gbm._features import fold_name


class ArrowStream(Protocol):
    """Anything with the Arrow stream interface, such as a pandas frame, a PyArrow table or a DuckDB result."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Frame: TypeAlias = pl.DataFrame | pl.LazyFrame | ArrowStream


def to_lazy(frame: Frame, excluded: Collection[str] = ()) -> pl.LazyFrame:
    """Return a table as a LazyFrame, so that a query reads only the columns that it uses."""
    _fork.check()
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy()
    if not hasattr(frame, "__arrow_c_stream__"):
        raise TypeError(
            f"expected a DataFrame, a LazyFrame or a table with the Arrow stream interface, not {type(frame).__name__}"
        )
    return to_eager(frame, excluded).lazy()


def to_eager(frame: Any, excluded: Collection[str] = (), wanted: Collection[str] | None = None) -> pl.DataFrame:
    """Convert any library's frame to a DataFrame. If `wanted` lists folded names, other columns may be dropped.

    A pandas column that mixes text with other values becomes text, as it would in a CSV file. An `excluded` column of
    mixed types becomes text even if it holds none.
    """
    _fork.check()
    if not is_pandas(frame):
        return pl.DataFrame(frame)
    pandas = sys.modules["pandas"]
    if wanted is not None and any(is_wanted := [fold_name(str(name)) in wanted for name in frame.columns]):
        frame = frame.loc[:, is_wanted]
    columns = [
        column.map(str, na_action="ignore")
        if _is_mixed(column, pandas) and (name in excluded or any(isinstance(value, str) for value in column))
        else _to_supported_dtype(column, pandas)
        for name, column in frame.items()
    ]
    if find_spec("pyarrow"):
        return pl.DataFrame(frame.__class__(dict(enumerate(columns)), copy=False).set_axis(frame.columns, axis=1))
    return pl.DataFrame([_convert_without_pyarrow(column, pandas) for column in columns])


def is_pandas(frame: object) -> bool:
    """Return whether this is a pandas DataFrame, without importing pandas."""
    return isinstance(frame, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def check_row_order(frame: Any, columns: Mapping[str, Any]) -> None:
    """Raise if a pandas Series has the frame's index in another order. pandas aligns by index, and we by position."""
    if not is_pandas(frame):
        return
    for parameter, column in columns.items():
        if not isinstance(column, sys.modules["pandas"].Series) or column.index.equals(frame.index):
            continue
        if len(column) == len(frame) and column.index.isin(frame.index).all() and frame.index.isin(column.index).all():
            raise ValueError(
                f"{parameter} has the frame's row labels in another order. Pass series.loc[frame.index] to match the "
                "rows by label, or series.to_numpy() to match them by position."
            )


def _is_mixed(column: Any, pandas: Any) -> bool:
    return pandas.api.types.infer_dtype(column) in ("mixed", "mixed-integer", "unknown-array")


def _to_supported_dtype(column: Any, pandas: Any) -> Any:
    """Convert a column that Polars has no type for. Sparse becomes dense, intervals text, and periods their start."""
    is_category = isinstance(column.dtype, pandas.CategoricalDtype)
    value_dtype = column.dtype.categories.dtype if is_category else column.dtype
    if isinstance(value_dtype, pandas.SparseDtype):
        return column.sparse.to_dense()
    if isinstance(value_dtype, pandas.IntervalDtype):
        return column.astype("category").cat.rename_categories(str)
    if isinstance(value_dtype, pandas.PeriodDtype):
        return column.astype(value_dtype).dt.start_time
    if is_category and _is_mixed(column.dtype.categories, pandas):
        return column.astype(object).map(str, na_action="ignore")
    return column


def _convert_without_pyarrow(column: Any, pandas: Any) -> pl.Series:
    """Convert a pandas column without PyArrow, which Polars needs for any column that is not a plain NumPy array."""
    if isinstance(column.dtype, pandas.DatetimeTZDtype):
        column = column.dt.tz_convert(None)
    if pandas.api.types.is_extension_array_dtype(column.dtype) or column.dtype == object:
        return pl.Series(str(column.name), column.astype(object).where(column.notna(), None).tolist())
    return pl.Series(str(column.name), column.to_numpy())
