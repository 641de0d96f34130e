"""Turns a `features` argument into one struct expression, whose field names reach the core in any context."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import TypeAlias

import polars as pl
import polars.selectors as cs

Features: TypeAlias = str | pl.Expr | Iterable[str | pl.Expr]


def feature_struct(
    features: Features, target: pl.Expr | None = None, reserved: cs.Selector | None = None, excluded: Sequence[str] = ()
) -> pl.Expr:
    """Pack the features. In training, selectors leave out what `target` reads and the `reserved` columns.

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
    fields = [_field(feature, target, read if reserved is None else read | reserved | hidden) for feature in listed]
    if excluded:
        selections = (pl.col(feature) if isinstance(feature, str) else feature for feature in listed)
        chosen = [feature.meta.as_selector() for feature in selections if _is_selector(feature)]
        fields += [(selector & hidden).as_expr().is_null() for selector in chosen]
    return pl.struct(fields)


def column_of(feature: str) -> tuple[str, int | None]:
    """Split `a[0]` into the embedding and the position that it names, unless a column has that very name."""
    position = re.fullmatch(r"(.*)\[(\d+)\]", feature, re.DOTALL)
    return (position[1], int(position[2])) if position else (feature, None)


def holders_of(feature: str) -> list[str]:
    """List the embedding and the structs that a feature may be a part of, the nearest first."""
    column, position = column_of(feature)
    structs = [column[:end] for end, character in enumerate(column) if character == "."]
    return ([] if position is None else [column]) + structs[::-1]


def columns_behind(features: Iterable[str]) -> pl.Expr:
    """Select the columns that hold a model's features, and no others, so that a scan reads only those."""
    certain, possible = [], set()
    for feature in features:
        if holders := holders_of(feature):
            possible |= {feature, *holders}
        else:
            certain.append(feature)
    # Polars refuses an empty struct. Given any column at all, the core names the one that is missing.
    return (cs.by_name(certain) if certain else cs.first()) | cs.by_name(sorted(possible), require_all=False)


def is_column_or_field(expression: pl.Expr) -> bool:
    """Whether an expression only picks a column, or fields of a struct column, which then keep their own names."""
    if expression.meta.is_column():
        return True
    inputs = expression.meta.pop()
    return _last_step(expression, inputs).startswith(".struct.field") and is_column_or_field(inputs[0])


def shadows(features: pl.Expr) -> Iterator[str]:
    """Describe each computed feature in a struct that has the name of a column which it reads.

    A model keeps the name and not the expression. A cast is let pass: the plain column gives the same, or an error.
    """
    for feature in features.meta.pop():
        bare, name = feature.meta.undo_aliases(), feature.meta.output_name(raise_if_undetermined=False)
        if name is None or is_column_or_field(bare) or name not in bare.meta.root_names():
            continue
        inputs = bare.meta.pop()
        if not (_last_step(bare, inputs).startswith((".cast(", ".strict_cast(")) and is_column_or_field(inputs[0])):
            yield (
                f"the computed feature '{name}' has the name of a column that it reads, so predicting with the plain "
                "column would give wrong results and no error. Give the feature a name of its own."
            )


def _last_step(expression: pl.Expr, inputs: list[pl.Expr]) -> str:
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
