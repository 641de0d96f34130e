"""Builds a call of one of the core's functions: its input expressions, and JSON that says what each input is.

Every expression of the package is made here, following the core's declaration of the function.
`crates/polars-gbm/src/call.rs` reads the JSON, so the two files must agree on the order of the inputs.
"""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, SupportsBytes, TypeGuard

import polars as pl
import polars.selectors as cs
from polars.plugins import register_plugin_function

from polars_gbm import _computed_features, _fork, _native
from polars_gbm._constant_options import excluded_names, to_json
from polars_gbm._features import Features, columns_read_by, feature_struct, is_column_or_field, select_source_columns

declaration = cache(_native.declaration)

# A string passed for one of these parameters is literal text. Any other string argument names a column.
_TEXT_PARAMETERS = ("name", "format")
_MODEL_OPTION = "init_model"
_PLAIN_TYPES = (type(None), bool, int, float, str)
_MAX_CACHED_MODEL_BYTES = 16 << 20


@dataclass(frozen=True)
class Call:
    """What the native library needs to run a function."""

    inputs: list[pl.Expr]
    description: str


def make_expression(function: str, options: Mapping[str, object], **arguments: Any) -> pl.Expr:
    """Return the plugin expression that runs `function`."""
    if key := _cache_key(options, arguments):
        _fork.check()
        return _cached_expression(function, *key)
    return _new_expression(function, options, **arguments)


def _cache_key(options: Mapping[str, object], arguments: Mapping[str, Any]) -> tuple[Hashable, ...] | None:
    """Return a cache key for a scoring call, or None unless the model is small and all else is a plain value."""
    if arguments.keys() != {"model", "features"} or not _is_model(arguments["model"]):
        return None
    model, features = bytes(arguments["model"]), arguments["features"]
    if type(features) in (list, tuple) and all(type(feature) is str for feature in features):
        features = tuple(features)
    elif not (features is None or type(features) is str):
        return None
    if len(model) > _MAX_CACHED_MODEL_BYTES or any(type(value) not in _PLAIN_TYPES for value in options.values()):
        return None
    # The key includes each type, because 1, 1.0 and True compare equal but an option may accept only one of them.
    return model, features, tuple((name, value, type(value)) for name, value in options.items())


@lru_cache(maxsize=8)
def _cached_expression(function: str, model: bytes, features: Any, options: Any) -> pl.Expr:
    """Cache recent expressions: a loop that scores a few rows at a time would spend most of its time building them."""
    return _new_expression(function, {name: value for name, value, _ in options}, model=model, features=features)


def _new_expression(function: str, options: Mapping[str, object], **arguments: Any) -> pl.Expr:
    call = describe_call(function, options, **arguments)
    aggregate = declaration(function)["aggregate"]
    result = register_plugin_function(
        plugin_path=_native.__file__,
        function_name="gbm",
        args=call.inputs,
        kwargs={"call": call.description},
        is_elementwise=not aggregate,
        returns_scalar=aggregate,
    )
    return result.alias("model" if function == "train" else function)


def describe_call(function: str, options: Mapping[str, object], **arguments: Any) -> Call:
    """Check everything about a call that does not depend on its rows, and return its inputs and description."""
    declared = declaration(function)
    is_wrapped = not declared["aggregate"] and "features" in arguments and _is_model(arguments["model"])
    if is_wrapped:
        # Polars copies and hashes a binary literal several times in each query, unless it is inside a list of lists.
        values = {"model": pl.lit([[bytes(arguments["model"])]], pl.List(pl.List(pl.Binary)))}
    else:
        values = {
            name: _column_expression(name, arguments[name]) for name in declared["parameters"] if name != "features"
        }
    constants, columns = _split_options(function, options)
    trains = "target" in values and "model" not in values
    names = {parameter: _column_name(value) or parameter for parameter, value in values.items()}
    if function == "train" and not values["target"].meta.is_column():
        target = arguments["target"]
        names["target"] = target.name if _is_named_series(target) else _native.COMPUTED_TARGET
    description: dict[str, object] = {
        "function": function,
        "constants": to_json(constants),
        "values": list(names.values()),
        "options": [[option, _column_name(column) or option] for option, column in columns.items()],
        "wrapped_model": is_wrapped,
        "target": _target_name(values["target"]) if trains else None,
    }
    text = next((arguments[name] for name in _TEXT_PARAMETERS if isinstance(arguments.get(name), str)), None)
    _native.check(json.dumps(description), text)

    inputs = [*values.values(), *columns.values()]
    if declared["aggregate"] or "features" in arguments:
        _fork.check()
    if "model" in values and "features" in arguments:
        inputs.append(feature_struct(_features_to_score(arguments["model"], arguments["features"])))
        description["selects_model_features"] = arguments["features"] is None
    elif "features" in arguments:
        passed = [arguments["target"], *(options[name] for name in columns)]
        reserved = _reserved_columns(function, columns, passed)
        features = feature_struct(arguments["features"], values["target"], reserved, excluded_names(constants))
        leaked = _computed_features.leaked_columns(features, values["target"])
        casts = _computed_features.check_names(features) if function == "train" else {}
        description |= {"has_leaks": leaked is not None, "casts": list(casts)}
        if leaked is not None:
            inputs.append(leaked)
        inputs += [*casts.values(), features]
    if declared["aggregate"]:
        # Polars runs groups in parallel only for a function of one input.
        inputs = [pl.struct(column.alias(str(index)) for index, column in enumerate(inputs))]
    return Call(inputs, json.dumps(description))


def _reserved_columns(function: str, options: Mapping[str, pl.Expr], passed: list[Any]) -> cs.Selector:
    """Select the columns that training uses for something other than features, such as the weight.

    `passed` holds the target and the options' values as the caller wrote them.
    """
    names = [
        column.meta.output_name() for name, column in options.items() if _is_plain_column_option(function, name, column)
    ]
    # The Series `frame["y"]` stands for the column y, although its literal expression reads no column.
    names += [value.name for value in passed if _is_named_series(value)]
    reserved = cs.by_name(names, require_all=False)
    for name in options.keys() & _native.OPTIONS_THAT_RESERVE_COLUMNS:
        reserved |= columns_read_by(options[name])
    return reserved


def call_on_model(function: str, model: SupportsBytes | bytes) -> Any:
    """Return the result of a function whose only argument is a model, without running a query."""
    call = {"function": function, "constants": "{}", "values": ["model"], "options": []}
    return _native.of_models(json.dumps(call), pl.Series([bytes(model)], dtype=pl.Binary)).item()


@contextmanager
def unwrap_plugin_errors() -> Iterator[None]:
    """Re-raise a plugin failure as a `ValueError` with the core's message. Use it around the package's own queries."""
    try:
        yield
    except pl.exceptions.ComputeError as error:
        matched = re.match(r"the plugin failed with message: (.*?)(\n\n|$)", str(error), re.DOTALL)
        if not matched:
            raise
        raise ValueError(matched[1]) from None


def _split_options(function: str, options: Mapping[str, object]) -> tuple[dict[str, object], dict[str, pl.Expr]]:
    """Return the options that are constants, and the options that are expressions for the query to compute."""
    declared = declaration(function)["options"]
    constants: dict[str, object] = {}
    columns = {}
    for name, value in options.items():
        if name not in declared:
            # The core refuses the name and suggests the right one, which helps more than an error about the value.
            constants[name] = None
            continue
        per_row = declared[name]["per_row"]
        is_model = name == _MODEL_OPTION and value is not None
        if isinstance(value, pl.Expr) or is_model or (per_row and isinstance(value, Iterable)):
            columns[name] = _column_expression(name, value)
        else:
            constants[name] = value
    return constants, columns


def _column_expression(parameter: str, value: Any) -> pl.Expr:
    """Return the expression for an argument that must be a single column."""
    takes_model = parameter in ("model", _MODEL_OPTION)
    if isinstance(value, str):
        value = pl.lit(value) if parameter in _TEXT_PARAMETERS else pl.col(value)
    elif is_series(value):
        value = pl.lit(pl.Series(parameter, value))
    elif takes_model and _is_model(value):
        value = pl.lit(bytes(value))
    if not isinstance(value, pl.Expr):
        wanted = "text" if parameter in _TEXT_PARAMETERS else "a column name"
        wanted += ", an expression, bytes or a Model" if takes_model else ", an expression or a Series"
        raise TypeError(f"{parameter} must be {wanted}, not {type(value).__name__}")
    if value.meta.is_column_selection() and not value.meta.is_column():
        raise ValueError(f"{parameter} must be one column, but {value} may select several. Name the column.")
    return value


def _is_model(value: object) -> TypeGuard[SupportsBytes | bytes]:
    return isinstance(value, bytes) or hasattr(type(value), "__bytes__")


def is_series(value: object) -> bool:
    """Return whether the value is a Polars or pandas Series, or a one-dimensional array."""
    return len(getattr(value, "shape", ())) == 1


def _is_named_series(value: object) -> bool:
    return is_series(value) and isinstance(getattr(value, "name", None), str)


def _column_name(value: pl.Expr) -> str | None:
    return value.meta.output_name() if value.meta.is_column() else None


def _target_name(target: pl.Expr) -> str | None:
    return target.meta.output_name(raise_if_undetermined=False) if is_column_or_field(target) else None


def _is_plain_column_option(function: str, option: str, column: pl.Expr) -> bool:
    """Return whether the option is `init_model` or a per-row option, and its value is a plain column."""
    return column.meta.is_column() and (option == _MODEL_OPTION or declaration(function)["options"][option]["per_row"])


def _features_to_score(model: object, features: Features | None) -> Features:
    if features is not None:
        return features
    if not _is_model(model):
        raise TypeError("features may be left out only when the model is bytes or a Model. Name them, or use pl.all().")
    return select_source_columns(call_on_model("summary", model)["features"])
