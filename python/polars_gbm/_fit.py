"""Eager training, with a progress bar and Ctrl-C."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import polars as pl
from tqdm import tqdm

from polars_gbm import _native, _pandas_categories, _scans
from polars_gbm._call import Call, describe_call
from polars_gbm._constant_options import excluded_names
from polars_gbm._docstrings import document_options
from polars_gbm._frames import Frame, check_row_order, to_lazy
from polars_gbm._model import Model

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from polars_gbm._features import Features
    from polars_gbm._options import TrainOptions


@document_options("train")
def fit(
    frame: Frame,
    target: str | pl.Expr | pl.Series,
    features: Features | None = None,
    *,
    progress: bool | None = None,
    **options: Unpack[TrainOptions],
) -> Model:
    """Train one model eagerly, and return it as a `Model`.

    The model has the same bytes as one from `train`. Ctrl-C stops training. Each note on the model is issued as a
    `ModelWarning`.

    Parameters
    ----------
    frame
        A DataFrame, a LazyFrame, or any table with the Arrow stream interface (pandas, PyArrow, DuckDB). To save
        memory, a LazyFrame over files is scanned twice. If its rows could differ between scans, it is collected.
    target
        The column to predict. Booleans, text, a pandas `category`, or only 0 and 1 train a classifier. Other numbers
        train a regression.
    features
        A column name, a selector, an aliased expression, or a list of them. The default is every column except pandas'
        row index, any column that the target, `weight`, `offset`, `exposure` or `event` reads, and a plain column that
        is passed as `validation` or `group`.
    progress
        Whether to show a progress bar. By default, terminals and notebooks show one.

    Examples
    --------
    >>> gbm.fit(diamonds, "price", ["carat", "cut", "color"], n_trees=50)
    """
    if features is None:
        features = pl.all()
    elif isinstance(features, Iterator):
        # The features are read more than once below.
        features = list(features)
    call = describe_call("train", options, target=target, features=features)
    check_row_order(frame, {"target": target, **options})
    source = to_lazy(frame, excluded_names(options))
    with _explain_input_errors(source):
        categories = _pandas_categories.category_columns(frame)
        implied = _pandas_categories.target_options(target, categories, options)
        implied |= _pandas_categories.feature_options(_features_among(categories, call, source, features), options)
    if implied:
        call = describe_call("train", {**options, **implied}, target=target, features=features)
    rows, row_count = source.select(call.inputs), 0

    def scan() -> Iterator[pl.Series]:
        nonlocal row_count
        row_count = 0
        for block in _scans.blocks(rows):
            row_count += len(block)
            yield block

    with (
        _explain_input_errors(source),
        closing(_ProgressBar(_is_interactive() if progress is None else progress)) as bar,
    ):
        if isinstance(frame, pl.LazyFrame) and _scans.can_rescan(rows):
            _check_names(rows.collect_schema().dtypes()[0])
            model = _native.train_in_scans(call.description, scan, bar.show)
        else:
            # The streaming engine would cut the columns into many small chunks.
            collected = rows.collect(engine="in-memory").to_series()
            _check_names(collected.dtype)
            row_count, model = len(collected), _native.train(call.description, collected, bar.show)
    if model is None:
        raise ValueError(
            f"none of the {row_count} rows is usable. "
            "A row needs a target, a weight and an exposure above zero and an offset that are neither null nor NaN."
        )
    return Model._new(model)


def _features_among(columns: set[str], call: Call, frame: pl.LazyFrame, features: Features) -> list[str]:
    """Return the names of the features that are one of `columns` unchanged, under the column's name or an alias."""
    if not columns:
        return []
    schema, input_type = frame.collect_schema(), frame.select(call.inputs).collect_schema().dtypes()[0]
    names = [
        field.name
        for field in _feature_fields(input_type)
        if field.name in columns and field.dtype == schema[field.name]
    ]
    listed = [features] if isinstance(features, str | pl.Expr) else features
    for feature in (feature for feature in listed if isinstance(feature, pl.Expr)):
        unaliased = feature.meta.undo_aliases()
        if unaliased.meta.is_column() and unaliased.meta.output_name() in columns:
            names.append(feature.meta.output_name())
    return names


def _feature_fields(input_type: Any) -> list[pl.Field]:
    """Return the features' fields. A training call's one input is a struct, whose last field holds the features."""
    return list(input_type.fields[-1].dtype.fields)


@contextmanager
def _explain_input_errors(frame: pl.LazyFrame) -> Iterator[None]:
    """Add the likely cause to an error that Polars raises while it gathers a call's input."""
    try:
        yield
    except pl.exceptions.ColumnNotFoundError as error:
        # Listing the columns reveals a CSV file that had another separator, or a title above its header.
        reason, columns = str(error).splitlines()[0], frame.collect_schema().names()
        if "valid columns" in reason:
            raise
        raise pl.exceptions.ColumnNotFoundError(f"{reason}; valid columns: {columns}") from None
    except pl.exceptions.InvalidOperationError as error:
        if "at least 1 input in as_struct" not in str(error):
            raise
        raise ValueError("no column is left to be a feature, beside the target and the per-row options") from None


def _check_names(input_type: Any) -> None:
    for name in (field.name for field in _feature_fields(input_type)):
        if "\0" in name:
            raise ValueError(f"the feature name {name!r} has a NUL character, which Arrow cannot pass on. Rename it.")


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class _ProgressBar:
    """A bar that appears at the first progress report, so a quick fit prints nothing. It restarts for the refit."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._bar: tqdm | None = None

    def show(self, round: int, rounds: int | None, train: float, validation: float | None, refitting: bool) -> None:
        if not self._enabled:
            return
        stage = "refitting" if refitting else "training"
        losses = f"loss {train:.5g}" + ("" if validation is None else f", validation {validation:.5g}")
        if self._bar is None or self._bar.desc != stage:
            self.close()
            self._bar = tqdm(desc=stage, total=rounds, initial=round, postfix=losses, unit=" rounds", leave=False)
        self._bar.set_postfix_str(losses, refresh=False)
        self._bar.update(round - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
