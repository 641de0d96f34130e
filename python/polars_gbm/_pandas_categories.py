"""Turns what the type `category` says of a pandas column into options.

Polars keeps only the values of such a column unless they are text, so store numbers would train as a quantity.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, SupportsBytes

import polars as pl

from polars_gbm import _native
from polars_gbm._call import of_model
from polars_gbm._constants import listed_names
from polars_gbm._frames import is_pandas


def category_columns(frame: Any) -> set[str]:
    """Name the `category` columns of a pandas frame that training would not take for categories by their values."""
    return {str(name) for name, column in frame.items() if _needs_saying(column)} if is_pandas(frame) else set()


def target_options(target: Any, categories: set[str], options: Mapping[str, Any]) -> dict[str, Any]:
    """Make a classifier of a target that is one of the `categories` or a `category` Series, unless options disagree."""
    if isinstance(target, pl.Expr) and target.meta.is_column():
        target = target.meta.output_name()
    is_category = target in categories if isinstance(target, str) else _needs_saying(target)
    is_open = all(options.get(name) is None for name in ("objective", "loss", "init_model"))
    return {"objective": "log_loss"} if is_category and is_open else {}


def feature_options(features: Iterable[str], options: Mapping[str, Any]) -> dict[str, Any]:
    """Add features to the option `categorical`, except those of which another option says how they are to be read."""
    if isinstance(options.get("categorical"), pl.Expr):
        return {}
    named = listed_names(options.get("categorical"))
    settled = {
        *named,
        *(name for option in ("exclude", "text", "monotone") for name in listed_names(options.get(option))),
    }
    if isinstance(first_model := options.get("init_model"), SupportsBytes | bytes):
        settled |= set(of_model("summary", first_model)["features"])
    added = sorted(set(features) - settled)
    return {"categorical": [*named, *added]} if added else {}


def _needs_saying(column: Any) -> bool:
    """Text is categories anyway, unless it looks like numbers or dates. Intervals become text."""
    categories = getattr(getattr(column, "dtype", None), "categories", None)
    if categories is None or not hasattr(categories, "inferred_type"):
        return False
    if categories.inferred_type == "string":
        return _native.look_misread(categories.tolist())
    return categories.inferred_type not in ("interval", "empty")
