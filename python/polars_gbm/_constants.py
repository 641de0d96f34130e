"""Writes options that are Python values as JSON. The core checks what they mean."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Integral
from typing import Any


def to_json(options: Mapping[str, object]) -> str:
    """Write constant options as the JSON object that the core parses."""
    return json.dumps({name: plain_option(name, value) for name, value in options.items()})


def excluded_names(options: Mapping[str, object]) -> list[str]:
    """Give the names in the option `exclude`, where it is a constant."""
    return listed_names(options.get("exclude"))


def listed_names(value: object) -> list[str]:
    """Give the names in a constant option that is one name, a list of them, or a mapping from them."""
    names = [value] if isinstance(value, str) else value if isinstance(value, Iterable) else []
    return [name for name in names if isinstance(name, str)]


def plain_option(option: str, value: Any) -> Any:
    """Reduce NumPy values, Series, tuples and sets to what JSON holds."""
    if value is None or isinstance(value, str | bool):
        return value
    if hasattr(value, "tolist"):
        return plain_option(option, value.tolist())
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, float | Decimal):
        if not math.isfinite(value):
            raise ValueError(f"option '{option}' must be finite, but it is {value}")
        return float(value)
    if isinstance(value, Mapping):
        return {_key(option, key): plain_option(option, item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return [plain_option(option, item) for item in value]
    raise TypeError(f"option '{option}' cannot hold a value of type {type(value).__name__}")


def _key(option: str, key: object) -> Any:
    """A key may be a label, and the label 1.0 is spelled `1`."""
    plain = plain_option(option, key)
    return int(plain) if isinstance(plain, float) and plain.is_integer() else plain
