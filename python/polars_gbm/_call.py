"""Describes a call of one of the core's functions: its input expressions, and JSON that says what each one is.

Every expression of the package is made here, by the core's own declaration of the function.
`crates/polars-gbm/src/call.rs` reads the description.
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

from polars_gbm import _computed, _fork, _native
from polars_gbm._constants import excluded_names, to_json
from polars_gbm._features import Features, columns_behind, feature_struct, is_column_or_field, read_by

declaration = cache(_native.declaration)

# The parameters whose strings are text. Any other string argument names a column.
_TEXT_PARAMETERS = ("name", "format")
_MODEL_OPTION = "init_model"
_PLAIN_TYPES = (type(None), bool, int, float, str)
_LARGEST_RECENT_MODEL = 16 << 20


@dataclass(frozen=True)
class Call:
    """What the native library needs to run a function."""

    inputs: list[pl.Expr]
    description: str


def expression(function: str, options: Mapping[str, object], **arguments: Any) -> pl.Expr:
    """Make the plugin expression that runs `function`."""
    if key := _scoring_key(options, arguments):
        _fork.check()
        return _recent_expression(function, *key)
    return _new_expression(function, options, **arguments)


def _scoring_key(options: Mapping[str, object], arguments: Mapping[str, Any]) -> tuple[Hashable, ...] | None:
    """The parts of a call that scores with a model of modest size, if they are all plain values."""
    if arguments.keys() != {"model", "features"} or not _is_model(arguments["model"]):
        return None
    model, features = bytes(arguments["model"]), arguments["features"]
    if type(features) in (list, tuple) and all(type(feature) is str for feature in features):
        features = tuple(features)
    elif not (features is None or type(features) is str):
        return None
    if len(model) > _LARGEST_RECENT_MODEL or any(type(value) not in _PLAIN_TYPES for value in options.values()):
        return None
    # 1, 1.0 and True are equal, but an option may take only one of them.
    return model, features, tuple((name, value, type(value)) for name, value in options.items())


@lru_cache(maxsize=8)
def _recent_expression(function: str, model: bytes, features: Any, options: Any) -> pl.Expr:
    """A loop that scores a few rows at a time would otherwise spend most of its time here."""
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
    """Check a call as far as is possible without its rows, and lay out its inputs."""
    declared = declaration(function)
    is_wrapped = not declared["aggregate"] and "features" in arguments and _is_model(arguments["model"])
    if is_wrapped:
        # Polars copies and hashes a binary literal several times in each query, but not one in a list of lists.
        values = {"model": pl.lit([[bytes(arguments["model"])]], pl.List(pl.List(pl.Binary)))}
    else:
        values = {name: _value(name, arguments[name]) for name in declared["parameters"] if name != "features"}
    constants, columns = _split_options(function, options)
    trains = "target" in values and "model" not in values
    description: dict[str, object] = {
        "function": function,
        "constants": to_json(constants),
        "values": [_column_name(value) or parameter for parameter, value in values.items()],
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
    elif "features" in arguments:
        reserved = _reserved_columns(function, columns, [arguments["target"], *(options[name] for name in columns)])
        features = feature_struct(arguments["features"], values["target"], reserved, excluded_names(constants))
        leaked = _computed.leaked_columns(features, values["target"])
        casts = _computed.check_names(features) if function == "train" else {}
        description |= {"has_leaks": leaked is not None, "casts": list(casts)}
        inputs += [*([] if leaked is None else [leaked]), *casts.values(), features]
    if declared["aggregate"]:
        # Polars runs groups in parallel only for a function of one input.
        inputs = [pl.struct(column.alias(str(index)) for index, column in enumerate(inputs))]
    return Call(inputs, json.dumps(description))


def _reserved_columns(function: str, options: Mapping[str, pl.Expr], given: list[Any]) -> cs.Selector:
    """Select the columns that have another part in training. `given` has the target and options as they were passed."""
    names = [column.meta.output_name() for name, column in options.items() if _is_bare(function, name, column)]
    # `frame["y"]` means the column y, although the expression made from it reads none.
    names += [value.name for value in given if _is_named_series(value)]
    reserved = cs.by_name(names, require_all=False)
    for name in options.keys() & _native.OPTIONS_THAT_RESERVE_COLUMNS:
        reserved |= read_by(options[name])
    return reserved


def of_model(function: str, model: SupportsBytes | bytes) -> Any:
    """Give the result of a function that takes nothing but a model. No query runs."""
    call = {"function": function, "constants": "{}", "values": ["model"], "options": []}
    return _native.of_models(json.dumps(call), pl.Series([bytes(model)], dtype=pl.Binary)).item()


@contextmanager
def plain_errors() -> Iterator[None]:
    """Raise the core's message as a `ValueError`, where the query that met it is ours and not the caller's."""
    try:
        yield
    except pl.exceptions.ComputeError as error:
        found = re.match(r"the plugin failed with message: (.*?)(\n\n|$)", str(error), re.DOTALL)
        if not found:
            raise
        raise ValueError(found[1]) from None


def _split_options(function: str, options: Mapping[str, object]) -> tuple[dict[str, object], dict[str, pl.Expr]]:
    """Separate constants from options that the query computes."""
    declared = declaration(function)["options"]
    constants, columns = {}, {}
    for name, value in options.items():
        per_row = name in declared and declared[name]["per_row"]
        is_model = name == _MODEL_OPTION and value is not None
        if isinstance(value, pl.Expr) or is_model or (per_row and isinstance(value, Iterable)):
            columns[name] = _value(name, value)
        else:
            constants[name] = value
    return constants, columns


def _value(parameter: str, value: Any) -> pl.Expr:
    """Make the expression for an argument that is one column."""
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
    """Whether this is a Series of Polars or pandas, or an array of one dimension."""
    return len(getattr(value, "shape", ())) == 1


def _is_named_series(value: object) -> bool:
    return is_series(value) and isinstance(getattr(value, "name", None), str)


def _column_name(value: pl.Expr) -> str | None:
    return value.meta.output_name() if value.meta.is_column() else None


def _target_name(target: pl.Expr) -> str | None:
    return target.meta.output_name(raise_if_undetermined=False) if is_column_or_field(target) else None


def _is_bare(function: str, option: str, column: pl.Expr) -> bool:
    """Whether an option takes a column whole, which is then no feature."""
    return column.meta.is_column() and (option == _MODEL_OPTION or declaration(function)["options"][option]["per_row"])


def _features_to_score(model: object, features: Features | None) -> Features:
    if features is not None:
        return features
    if not _is_model(model):
        raise TypeError("features may be left out only when the model is bytes or a Model. Name them, or use pl.all().")
    return columns_behind(of_model("summary", model)["features"])
