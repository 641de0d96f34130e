"""Accepts the tables that the eager calls take."""

from __future__ import annotations

from typing import Any, Protocol, TypeAlias

import polars as pl


class ArrowStream(Protocol):
    """Anything with the Arrow stream interface, such as a pandas frame, a PyArrow table or a DuckDB result."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Frame: TypeAlias = pl.DataFrame | pl.LazyFrame | ArrowStream


def to_lazy(frame: Frame) -> pl.LazyFrame:
    """View a table as a LazyFrame, so that only the columns in use are read."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy()
    if not hasattr(frame, "__arrow_c_stream__"):
        raise TypeError(
            f"expected a DataFrame, a LazyFrame or a table with the Arrow stream interface, not {type(frame).__name__}"
        )
    return pl.DataFrame(frame).lazy()
