"""The types of arguments that several functions share."""

from __future__ import annotations

from typing import SupportsBytes, TypeAlias

import polars as pl

# One of a classifier's labels.
Label: TypeAlias = str | bool | int | float
# A `Model`, a model's bytes, or a column of models. A string names the column.
ModelSource: TypeAlias = str | pl.Expr | bytes | SupportsBytes
# A value for each row. A string names a column.
PerRow: TypeAlias = str | pl.Series | pl.Expr
