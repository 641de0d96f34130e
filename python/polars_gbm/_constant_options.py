"""Converts options that are Python constants to JSON. The core checks their values."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from decimal import Decimal
from numbers import Integral
from typing import Any


def to_json(options: Mapping[str, object]) -> str:
    """Return constant options as the JSON object that the core parses."""
    return json.dumps({name: to_json_value(name, value) for name, value in options.items()})


def excluded_names(options: Mapping[str, object]) -> list[str]:
    """Return the names in the option `exclude`, or an empty list if that option is not a constant."""
    return listed_names(options.get("exclude"))


def listed_names(value: object) -> list[str]:
    """Return the names in a constant option, which may be one name, a list of names, or a mapping keyed by name."""
    if isinstance(value, str):
        return [value]
    names = value if isinstance(value, Iterable) else []
    return [name for name in names if isinstance(name, str)]


def to_json_value(option: str, value: Any) -> Any:
    """Convert an option's value, including NumPy values, Series, tuples and sets, to types that JSON can hold."""
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, date):
        return value.isoformat()
    if getattr(getattr(value, "dtype", None), "kind", None) == "M":
        # NumPy's `tolist` would turn nanoseconds into integers.
        return to_json_value(option, value.astype(str))
    if hasattr(value, "tolist"):
        return to_json_value(option, value.tolist())
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, float | Decimal):
        if not math.isfinite(value):
            raise ValueError(f"option '{option}' must be finite, but it is {value}")
        return float(value)
    if isinstance(value, timedelta):
        return _duration_text(value)
    if isinstance(value, Mapping):
        return {_to_json_key(option, key): to_json_value(option, item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return [to_json_value(option, item) for item in value]
    raise TypeError(f"option '{option}' cannot hold a value of type {type(value).__name__}")


def _duration_text(duration: timedelta) -> str:
    """Return a duration as the core spells it, such as `30d`."""
    if duration.microseconds:
        return f"{duration // timedelta(microseconds=1)}us"
    return f"{duration // timedelta(seconds=1)}s" if duration.seconds else f"{duration.days}d"


def _to_json_key(option: str, key: object) -> Any:
    """Convert a mapping's key. A key may be a label, and the core spells the label 1.0 as `1`."""
    json_key = to_json_value(option, key)
    return int(json_key) if isinstance(json_key, float) and json_key.is_integer() else json_key
