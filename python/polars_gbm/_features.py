"""Packs a `features` argument into one struct expression. Polars may drop the names of inputs, but not of fields."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import TypeAlias

import polars as pl
import polars.selectors as cs

from polars_gbm import _native

Features: TypeAlias = str | pl.Expr | Iterable[str | pl.Expr]

# Polars limits the size of a regular expression.
_MAX_NAMES_IN_A_PATTERN = 200


def feature_struct(
    features: Features, target: pl.Expr | None = None, reserved: cs.Selector | None = None, excluded: Sequence[str] = ()
) -> pl.Expr:
    """Return one struct of the features.

    Selectors skip the columns that `target` reads. If `reserved` is given, they also skip those columns and pandas' row
    index. An `excluded` column is replaced with a boolean column of the same name, so that the core can check the name
    whatever the column's type.
    """
    if isinstance(features, pl.DataFrame | pl.LazyFrame):
        raise TypeError("features must be names or expressions, not a frame. Write frame.select(gbm.predict(model)).")
    if isinstance(features, Mapping) or not isinstance(features, pl.Expr | Iterable):
        raise TypeError(f"features must be a name, a selector, an expression or a list, not {type(features).__name__}")
    feature_list = [features] if isinstance(features, str | pl.Expr) else list(features)
    if not feature_list:
        raise ValueError("features is empty. Name at least one column.")
    target_columns = cs.by_name([]) if target is None else columns_read_by(target)
    excluded_columns = cs.by_name(excluded, require_all=False) - target_columns
    left_out = target_columns if reserved is None else target_columns | reserved | excluded_columns | _row_indexes()
    fields = [_feature_field(feature, target, left_out) for feature in feature_list]
    if excluded:
        selections = (pl.col(feature) if isinstance(feature, str) else feature for feature in feature_list)
        selectors = [feature.meta.as_selector() for feature in selections if _is_selector(feature)]
        fields += [(selector & excluded_columns).as_expr().is_null() for selector in selectors]
    return pl.struct(fields)


def _row_indexes() -> cs.Selector:
    """Select the columns that hold a pandas frame's index. In a CSV file it is a column of integers with no name."""
    return cs.matches(_native.ROW_INDEX_NAMES) | (cs.matches("^$") & cs.integer())


def split_embedding_position(feature: str) -> tuple[str, int | None]:
    """Split the feature `a[0]` into the embedding column `a` and the position 0. Other features have no position."""
    position = re.fullmatch(r"(.*)\[(\d+)\]", feature, re.DOTALL)
    return (position[1], int(position[2])) if position else (feature, None)


def parent_columns(feature: str) -> list[str]:
    """Return the names of the embedding and the structs that could contain a feature, innermost first."""
    column, position = split_embedding_position(feature)
    structs = [column[:end] for end, character in enumerate(column) if character == "."]
    return ([] if position is None else [column]) + structs[::-1]


def fold_name(name: str) -> str:
    """Return a name in lower case without outer spaces. A column matches a feature if their folded names are equal."""
    return name.strip().lower()


def source_column_names(features: Sequence[str]) -> set[str]:
    """Return the name of every column that could supply the features: their own names and their parents' names."""
    nested = (feature for feature in features if "." in feature or "[" in feature)
    return {*features, *(holder for feature in nested for holder in parent_columns(feature))}


def select_source_columns(features: Sequence[str]) -> list[pl.Expr]:
    """Select only the columns that supply a model's features, ignoring case, so that a scan reads no others."""
    if not features:
        return [cs.first()]
    names = sorted(source_column_names(features))
    # Under `group_by`, a regular expression skips the group keys, so exact names are also selected by name. An
    # embedding has too many positions for a regular expression, so those are selected only by name.
    selector = cs.by_name(names, require_all=False)
    patterns = [pl.escape_regex(name.strip()) for name in names if split_embedding_position(name)[1] is None]
    for start in range(0, len(patterns), _MAX_NAMES_IN_A_PATTERN):
        selector |= cs.matches(rf"^\s*(?i:{'|'.join(patterns[start : start + _MAX_NAMES_IN_A_PATTERN])})\s*$")
    return [selector, placeholder()]


def placeholder() -> pl.Expr:
    """Return a dummy field that keeps a struct of selected columns from being empty, which Polars would refuse."""
    return pl.lit(False).alias(_native.PLACEHOLDER)


def is_column_or_field(expression: pl.Expr) -> bool:
    """Return whether an expression only picks a column or the fields of a struct column, which keep their names."""
    if expression.meta.is_column():
        return True
    inputs = expression.meta.pop()
    return last_step(expression, inputs).startswith(".struct.field") and is_column_or_field(inputs[0])


def last_step(expression: pl.Expr, inputs: list[pl.Expr]) -> str:
    """Return the text of the last method applied in an expression, such as `.cast(Int64)`, if it has a single input."""
    text, before = str(expression), str(inputs[0]) if len(inputs) == 1 else None
    return text.removeprefix(before) if before is not None and text.startswith(before) else ""


def columns_read_by(expression: pl.Expr) -> cs.Selector:
    """Select the columns that an expression reads, whether by name or through selectors."""
    if expression.meta.is_column_selection():
        return expression.meta.as_selector()
    return reduce(or_, map(columns_read_by, expression.meta.pop()), cs.by_name([]))


def _feature_field(feature: object, target: pl.Expr | None, left_out: cs.Selector) -> pl.Expr:
    if isinstance(feature, str):
        feature = pl.col(feature)
    if not isinstance(feature, pl.Expr):
        raise TypeError(f"a feature must be a name, a selector or an expression, not {type(feature).__name__}")
    if target is not None and feature.meta.undo_aliases().meta.eq(target.meta.undo_aliases()):
        raise ValueError(f"the feature {feature} is the target itself. Leave it out of the features.")
    if is_column_or_field(feature) or _is_aliased(feature):
        return feature
    if feature.meta.is_column_selection():
        return (feature.meta.as_selector() - left_out).as_expr()
    raise ValueError(
        f"the computed feature {feature} needs an alias, or it would pass for the column that it reads. "
        'Add .alias("name"), or .name.suffix("_x") for several columns.'
    )


def _is_selector(expression: pl.Expr) -> bool:
    return expression.meta.is_column_selection() and not is_column_or_field(expression)


def _is_aliased(expression: pl.Expr) -> bool:
    """Return whether the outermost step is an alias. An alias deeper inside may name only a part of the expression."""
    unaliased = expression.meta.undo_aliases()
    if unaliased.meta.eq(expression):
        return False
    return any(step.meta.undo_aliases().meta.eq(unaliased) for step in expression.meta.pop())
