"""Runs the functions that describe one model at once, and shapes their results for Python."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_gbm import _fork
from polars_gbm._call import expression, of_model, plain_errors
from polars_gbm._features import Features, column_of, feature_struct, folded


@plain_errors()
def value(description: pl.Expr) -> Any:
    """Evaluate an expression that reads no column."""
    _fork.check()
    return pl.select(description).item()


def summary(model: bytes) -> dict[str, Any]:
    """Give a model's summary as a dict."""
    return dict(of_model("summary", model))


def table(function: str, model: bytes) -> pl.DataFrame:
    """Give a function's list of structs as a table."""
    rows: pl.Series = of_model(function, model)
    return rows.struct.unnest()


def feature_columns(model: bytes, rows: pl.LazyFrame, features: Features | None) -> dict[str, pl.Expr]:
    """Map each of a model's features to its values, in the order that the rows or `features` give them."""
    packed = feature_struct(cs.all() if features is None else features)
    columns = dict(_leaves(packed, rows.select(packed).collect_schema().dtypes()[0], ""))
    place = {name: index for index, name in enumerate(columns)}
    spellings: dict[str, list[str]] = {}
    for name in columns:
        spellings.setdefault(folded(name), []).append(name)
    found = []
    for name in summary(model)["features"]:
        column, position = (name, None) if folded(name) in spellings else column_of(name)
        if column not in place and len(spellings.get(folded(column), [])) == 1:
            [column] = spellings[folded(column)]
        if column not in place:
            raise ValueError(f"the model needs the feature '{name}', which is not among {list(columns)}")
        values = columns[column]
        found.append((place[column], position, name, values if position is None else values.arr.get(position)))
    return {name: values for _, _, name, values in sorted(found, key=lambda entry: entry[:2])}


def _leaves(values: pl.Expr, dtype: Any, prefix: str) -> Iterator[tuple[str, pl.Expr]]:
    """Give the name and the values of each field of a struct, at any depth."""
    for index, field in enumerate(dtype.fields):
        if field.dtype == pl.Struct:
            yield from _leaves(values.struct[index], field.dtype, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, values.struct[index]


@plain_errors()
def contributions(
    model: bytes, rows: pl.LazyFrame, features: Features | None, options: Mapping[str, object]
) -> pl.DataFrame:
    """Give SHAP values with a column for each feature."""
    names = list(feature_columns(model, rows, features))
    explained = expression("explain", options, model=model, features=features)
    lists = rows.select(explained.struct.field("contributions")).collect().to_series()
    scored = lists.drop_nulls()
    if scored.is_empty():
        return pl.DataFrame({name: pl.repeat(None, len(lists), dtype=pl.Float64, eager=True) for name in names})
    place = {name: index for index, name in enumerate(scored[0].struct.field("feature"))}
    numbers = lists.list.eval(pl.element().struct.field("contribution"))
    return pl.DataFrame({name: numbers.list.get(place[name]) for name in names})
