"""Turns a `features` argument into one struct expression, whose field names reach the core in any context."""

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
    """Pack the features. In training, selectors leave out what `target` reads, the `reserved` columns and row indexes.

    An `excluded` column is passed as a flag in its place: the core checks its name, and it may be of any type.
    """
    if isinstance(features, pl.DataFrame | pl.LazyFrame):
        raise TypeError("features must be names or expressions, not a frame. Write frame.select(gbm.predict(model)).")
    if isinstance(features, Mapping) or not isinstance(features, pl.Expr | Iterable):
        raise TypeError(f"features must be a name, a selector, an expression or a list, not {type(features).__name__}")
    listed = [features] if isinstance(features, str | pl.Expr) else list(features)
    if not listed:
        raise ValueError("features is empty. Name at least one column.")
    read = cs.by_name([]) if target is None else read_by(target)
    hidden = cs.by_name(excluded, require_all=False) - read
    left_out = read if reserved is None else read | reserved | hidden | _row_indexes()
    fields = [_field(feature, target, left_out) for feature in listed]
    if excluded:
        selections = (pl.col(feature) if isinstance(feature, str) else feature for feature in listed)
        chosen = [feature.meta.as_selector() for feature in selections if _is_selector(feature)]
        fields += [(selector & hidden).as_expr().is_null() for selector in chosen]
    return pl.struct(fields)


def _row_indexes() -> cs.Selector:
    """Select the columns that hold a pandas frame's index. In a CSV file it is a column of integers with no name."""
    return cs.matches(_native.ROW_INDEX_NAMES) | (cs.matches("^$") & cs.integer())


def column_of(feature: str) -> tuple[str, int | None]:
    """Split `a[0]` into the embedding and the position that it names, unless a column has that very name."""
    position = re.fullmatch(r"(.*)\[(\d+)\]", feature, re.DOTALL)
    return (position[1], int(position[2])) if position else (feature, None)


def holders_of(feature: str) -> list[str]:
    """List the embedding and the structs that a feature may be a part of, the nearest first."""
    column, position = column_of(feature)
    structs = [column[:end] for end, character in enumerate(column) if character == "."]
    return ([] if position is None else [column]) + structs[::-1]


def folded(name: str) -> str:
    """Give a name without its case and outer spaces. A column stands for a feature whose name folds alike."""
    return name.strip().lower()


def names_behind(features: Sequence[str]) -> set[str]:
    """Give the names of all the columns that may hold a model's features: their own, and those of their holders."""
    nested = (feature for feature in features if "." in feature or "[" in feature)
    return {*features, *(holder for feature in nested for holder in holders_of(feature))}


def columns_behind(features: Sequence[str]) -> list[pl.Expr]:
    """Select the columns that hold a model's features, in any case, and no others, so that a scan reads only those."""
    if not features:
        return [cs.first()]
    names = sorted(names_behind(features))
    # Under `group_by` a pattern skips the keys, so exact names are selected as such. That also serves for the positions
    # of an embedding, which are many.
    selector = cs.by_name(names, require_all=False)
    patterns = [pl.escape_regex(name.strip()) for name in names if column_of(name)[1] is None]
    for start in range(0, len(patterns), _MAX_NAMES_IN_A_PATTERN):
        selector |= cs.matches(rf"^\s*(?i:{'|'.join(patterns[start : start + _MAX_NAMES_IN_A_PATTERN])})\s*$")
    return [selector, placeholder()]


def placeholder() -> pl.Expr:
    """Make the field that keeps a struct of selected columns from being empty, which Polars would refuse."""
    return pl.lit(False).alias(_native.PLACEHOLDER)


def is_column_or_field(expression: pl.Expr) -> bool:
    """Whether an expression only picks a column, or fields of a struct column, which then keep their own names."""
    if expression.meta.is_column():
        return True
    inputs = expression.meta.pop()
    return last_step(expression, inputs).startswith(".struct.field") and is_column_or_field(inputs[0])


def last_step(expression: pl.Expr, inputs: list[pl.Expr]) -> str:
    """The text of the method that makes an expression from its one input, such as `.cast(Int64)`."""
    text, before = str(expression), str(inputs[0]) if len(inputs) == 1 else None
    return text.removeprefix(before) if before is not None and text.startswith(before) else ""


def read_by(expression: pl.Expr) -> cs.Selector:
    """Select the columns that an expression reads, by name or through selectors of its own."""
    if expression.meta.is_column_selection():
        return expression.meta.as_selector()
    return reduce(or_, map(read_by, expression.meta.pop()), cs.by_name([]))


def _field(feature: object, target: pl.Expr | None, left_out: cs.Selector) -> pl.Expr:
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
    """Whether the outermost step only names the column. An alias deeper inside may name something else."""
    bare = expression.meta.undo_aliases()
    if bare.meta.eq(expression):
        return False
    return any(step.meta.undo_aliases().meta.eq(bare) for step in expression.meta.pop())
