"""Translates pandas' `category` type into the options `categorical` and `objective`.

Polars converts a `category` column of numbers to plain numbers, so store IDs would otherwise train as a quantity.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, SupportsBytes

import polars as pl

from polars_gbm import _native
from polars_gbm._call import call_on_model
from polars_gbm._constant_options import listed_names
from polars_gbm._frames import is_pandas


def category_columns(frame: Any) -> set[str]:
    """Return the names of a pandas frame's `category` columns whose values alone do not mark them as categorical."""
    return (
        {str(name) for name, column in frame.items() if _needs_categorical_option(column)}
        if is_pandas(frame)
        else set()
    )


def target_options(target: Any, categories: set[str], options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the option that trains a classifier if the target has the type `category` and no option sets the loss."""
    if isinstance(target, pl.Expr) and target.meta.is_column():
        target = target.meta.output_name()
    is_category = target in categories if isinstance(target, str) else _needs_categorical_option(target)
    is_objective_unset = all(options.get(name) is None for name in ("objective", "loss", "init_model"))
    return {"objective": "log_loss"} if is_category and is_objective_unset else {}


def feature_options(features: Iterable[str], options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the option `categorical` with `features` added, except those that another option already describes."""
    if isinstance(options.get("categorical"), pl.Expr):
        return {}
    categorical = listed_names(options.get("categorical"))
    already_specified = {
        *categorical,
        *(name for option in ("exclude", "text", "monotone") for name in listed_names(options.get(option))),
    }
    if isinstance(init_model := options.get("init_model"), SupportsBytes | bytes):
        already_specified |= set(call_on_model("summary", init_model)["features"])
    added = sorted(set(features) - already_specified)
    return {"categorical": [*categorical, *added]} if added else {}


def _needs_categorical_option(column: Any) -> bool:
    """Return whether this is a `category` column that training would misread unless an option names it.

    Text is read as categorical anyway, unless it looks like numbers or dates. Intervals are converted to text.
    """
    categories = getattr(getattr(column, "dtype", None), "categories", None)
    if categories is None or not hasattr(categories, "inferred_type"):
        return False
    if categories.inferred_type == "string":
        return _native.look_misread(categories.tolist())
    return categories.inferred_type not in ("interval", "empty")
