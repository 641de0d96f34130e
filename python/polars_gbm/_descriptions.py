"""Eagerly runs the functions that describe one model, and returns their results as dicts and tables."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_gbm import _fork
from polars_gbm._call import call_on_model, make_expression, unwrap_plugin_errors
from polars_gbm._features import Features, feature_struct, fold_name, split_embedding_position


@unwrap_plugin_errors()
def evaluate_constant(description: pl.Expr) -> Any:
    """Evaluate an expression that reads no column."""
    _fork.check()
    return pl.select(description).item()


def summary(model: bytes) -> dict[str, Any]:
    """Return a model's summary as a dict."""
    fields = dict(call_on_model("summary", model))
    return fields | {"options": json.loads(fields["options"])}


def model_table(function: str, model: bytes) -> pl.DataFrame:
    """Run `history`, `importance` or `trees` on a model, and return its list of structs as a table."""
    rows: pl.Series = call_on_model(function, model)
    return rows.struct.unnest()


@unwrap_plugin_errors()
def collect_entries(rows: pl.LazyFrame, aggregate: pl.Expr) -> pl.DataFrame:
    """Run an aggregate that gives a list of structs, and return that list as a table. NULL gives an empty table."""
    return rows.select(aggregate.explode().drop_nulls().struct.unnest()).collect()


def probability_table(lists: pl.Series, labels: list[str]) -> pl.DataFrame:
    """Return the result of `predict_proba` as a table, with a column for each label."""
    numbers = lists.list.eval(pl.element().struct.field("probability"))
    return pl.DataFrame([numbers.list.get(index).alias(label) for index, label in enumerate(labels)])


def feature_columns(model: bytes, rows: pl.LazyFrame, features: Features | None) -> dict[str, pl.Expr]:
    """Map each of a model's features to an expression for its values, ordered as in `features` or the rows."""
    packed = feature_struct(cs.all() if features is None else features)
    columns = dict(_leaf_fields(packed, rows.select(packed).collect_schema().dtypes()[0], ""))
    column_index = {name: index for index, name in enumerate(columns)}
    spellings: dict[str, list[str]] = {}
    for name in columns:
        spellings.setdefault(fold_name(name), []).append(name)
    entries = []
    for name in summary(model)["features"]:
        column, position = (name, None) if fold_name(name) in spellings else split_embedding_position(name)
        if column not in column_index and len(spellings.get(fold_name(column), [])) == 1:
            [column] = spellings[fold_name(column)]
        if column not in column_index:
            raise ValueError(f"the model needs the feature '{name}', which is not among {list(columns)}")
        values = columns[column]
        if position is not None:
            values = values.cast(pl.List(pl.Float64)).list.get(position)
        entries.append((column_index[column], position, name, values))
    return {name: values for _, _, name, values in sorted(entries, key=lambda entry: entry[:2])}


def _leaf_fields(values: pl.Expr, dtype: Any, prefix: str) -> Iterator[tuple[str, pl.Expr]]:
    """Yield the dotted name and the values of each field of a struct, descending into nested structs."""
    for index, field in enumerate(dtype.fields):
        if field.dtype == pl.Struct:
            yield from _leaf_fields(values.struct[index], field.dtype, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, values.struct[index]


@unwrap_plugin_errors()
def shap_table(
    model: bytes, rows: pl.LazyFrame, features: Features | None, options: Mapping[str, object]
) -> pl.DataFrame:
    """Return a table of SHAP values, with a column for each feature."""
    names = list(feature_columns(model, rows, features))
    explained = make_expression("explain", options, model=model, features=features)
    lists = rows.select(explained.struct.field("contributions")).collect().to_series()
    scored = lists.drop_nulls()
    if scored.is_empty():
        return pl.DataFrame({name: pl.repeat(None, len(lists), dtype=pl.Float64, eager=True) for name in names})
    feature_index = {name: index for index, name in enumerate(scored[0].struct.field("feature"))}
    numbers = lists.list.eval(pl.element().struct.field("contribution"))
    return pl.DataFrame({name: numbers.list.get(feature_index[name]) for name in names})
