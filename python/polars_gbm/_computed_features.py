"""Detects computed features that would silently train a wrong model. Each function takes the struct of features."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import reduce
from operator import or_

import polars as pl

from polars_gbm import _native
from polars_gbm._features import columns_read_by, fold_name, is_column_or_field, last_step, placeholder

_STEPS_THAT_KEEP_NAMES = (".name.keep(", ".name.to_lowercase(", ".name.to_uppercase(")
_CAST = re.compile(r"\.(strict_)?cast\(")
_CAST_THAT_NEVER_ROUNDS = re.compile(r"\.(strict_)?cast\((Float|String|Categorical|Enum)")


def check_names(features: pl.Expr) -> dict[str, pl.Expr]:
    """Raise if a computed feature has the name of a column that it reads: prediction would use the plain column.

    A cast may keep its column's name unless it rounds, which depends on the column's type. So this function returns
    each such feature's name with its uncast column, for the plugin to check once the types are known.
    """
    casts = {}
    for feature, unaliased in _computed_features(features):
        name, inputs = feature.meta.output_name(raise_if_undetermined=False), unaliased.meta.pop()
        step, columns = last_step(unaliased, inputs), unaliased.meta.root_names()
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
        elif fold_name(name) in map(fold_name, columns):
            if not (_CAST.match(step) and is_column_or_field(inputs[0])):
                raise ValueError(_native.shadowing_error(name))
            casts[name] = inputs[0]
    return casts


def leaked_columns(features: pl.Expr, target: pl.Expr) -> pl.Expr | None:
    """Return a struct of the columns that both the target and a wildcard inside a computed feature read.

    Such a column would leak the target, so the plugin refuses the call if there is one. The result is None if no
    computed feature contains a wildcard.
    """
    wildcards = [wildcard for _, unaliased in _computed_features(features) for wildcard in _wildcards(unaliased)]
    if not wildcards:
        return None
    return pl.struct((reduce(or_, wildcards) & columns_read_by(target)).as_expr().is_null(), placeholder())


def _computed_features(features: pl.Expr) -> Iterator[tuple[pl.Expr, pl.Expr]]:
    """Yield each feature that computes a value rather than selecting columns, with and without its alias."""
    for feature in features.meta.pop():
        unaliased = feature.meta.undo_aliases()
        if not (unaliased.meta.eq(feature) or is_column_or_field(unaliased) or unaliased.meta.is_column_selection()):
            yield feature, unaliased


def _wildcards(expression: pl.Expr) -> Iterator[pl.selectors.Selector]:
    """Yield the selectors inside an expression, except those that list their columns by name."""
    if not expression.meta.is_column_selection():
        for part in expression.meta.pop():
            yield from _wildcards(part)
    elif not (expression.meta.is_column() or str(expression).startswith("cs.by_name(")):
        yield expression.meta.as_selector()
