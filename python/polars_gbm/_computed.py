"""Finds the computed features that would train a wrong model in silence. Each function takes the struct of features."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import reduce
from operator import or_

import polars as pl

from polars_gbm import _native
from polars_gbm._features import folded, is_column_or_field, last_step, placeholder, read_by

_STEPS_THAT_KEEP_NAMES = (".name.keep(", ".name.to_lowercase(", ".name.to_uppercase(")
_CAST = re.compile(r"\.(strict_)?cast\(")
_CAST_THAT_NEVER_ROUNDS = re.compile(r"\.(strict_)?cast\((Float|String|Categorical|Enum)")


def check_names(features: pl.Expr) -> dict[str, pl.Expr]:
    """Refuse a computed feature that has the name of a column which it reads.

    A cast may keep its column's name unless it rounds, and that depends on the column's type. So this returns each
    such feature's name with its uncast column, for the plugin to compare once the types are known.
    """
    casts = {}
    for feature, bare in _computed(features):
        name, inputs = feature.meta.output_name(raise_if_undetermined=False), bare.meta.pop()
        step, columns = last_step(bare, inputs), bare.meta.root_names()
        renaming = last_step(feature, feature.meta.pop())
        if name is None and renaming.startswith(".name.keep(") and columns:
            name = columns[0]
        if name is None:
            is_harmless = _CAST_THAT_NEVER_ROUNDS.match(step) and inputs[0].meta.is_column_selection()
            if renaming.startswith(_STEPS_THAT_KEEP_NAMES) and not is_harmless:
                raise ValueError(
                    f"the computed features {feature} have the names of the columns that they read, so prediction "
                    "would take the plain columns for them. Give them names of their own, as .name.suffix does, "
                    "and leave the target out of their selector."
                )
        elif folded(name) in map(folded, columns):
            if not (_CAST.match(step) and is_column_or_field(inputs[0])):
                raise ValueError(_native.shadowing_error(name))
            casts[name] = inputs[0]
    return casts


def leaked_columns(features: pl.Expr, target: pl.Expr) -> pl.Expr | None:
    """Pack the columns that the target reads and that a wildcard within a computed feature takes in too.

    The plugin refuses the call if there is any. This returns None if no computed feature holds a wildcard.
    """
    wildcards = [wildcard for _, bare in _computed(features) for wildcard in _wildcards(bare)]
    if not wildcards:
        return None
    return pl.struct((reduce(or_, wildcards) & read_by(target)).as_expr().is_null(), placeholder())


def _computed(features: pl.Expr) -> Iterator[tuple[pl.Expr, pl.Expr]]:
    """Give each feature that is more than a choice of columns, with and without the step that names it."""
    for feature in features.meta.pop():
        bare = feature.meta.undo_aliases()
        if not (bare.meta.eq(feature) or is_column_or_field(bare) or bare.meta.is_column_selection()):
            yield feature, bare


def _wildcards(expression: pl.Expr) -> Iterator[pl.selectors.Selector]:
    """Give the selectors within an expression, except those that list their columns by name."""
    if not expression.meta.is_column_selection():
        for part in expression.meta.pop():
            yield from _wildcards(part)
    elif not (expression.meta.is_column() or str(expression).startswith("cs.by_name(")):
        yield expression.meta.as_selector()
