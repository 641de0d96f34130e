"""Converts the less common values in a row's mapping to the types that `crates/polars-gbm/src/objects.rs` reads."""

from __future__ import annotations

import sys
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any

# The tags of temporal values, in the order that `objects.rs` expects.
_TIMESTAMP, _TIME, _DURATION = range(3)
_EPOCH, _UTC_EPOCH = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=timezone.utc)
_EPOCH_DAY = _EPOCH.toordinal()
# In nanoseconds.
_SECOND = 10**9
_DAY = 86_400 * _SECOND


def simplify_value(value: Any) -> Any:
    """Return the value as None, a boolean, a number, text, a list, or `(tag, nanoseconds)` for a temporal value.

    A value of an unsupported type is returned unchanged.
    """
    value_type = type(value)
    if value_type is date:
        return _TIMESTAMP, (value.toordinal() - _EPOCH_DAY) * _DAY
    if (
        value_type is not datetime
        and (pandas := sys.modules.get("pandas"))
        and (value is pandas.NA or value is pandas.NaT)
    ):
        return None
    if isinstance(value, datetime):
        return _TIMESTAMP, _nanoseconds(value - (_EPOCH if value.utcoffset() is None else _UTC_EPOCH))
    if isinstance(value, date):
        return simplify_value(date(value.year, value.month, value.day))
    if isinstance(value, time):
        # As in Polars, a time of day ignores its time zone.
        return _TIME, (3600 * value.hour + 60 * value.minute + value.second) * _SECOND + 1000 * value.microsecond
    if isinstance(value, timedelta):
        return _DURATION, _nanoseconds(value)
    if isinstance(value, tuple | set | frozenset):
        return list(value)
    if isinstance(value, Enum):
        return simplify_value(value.value)
    if hasattr(value, "dtype"):
        return _simplify_array(value)
    return float(value) if isinstance(value, Decimal | Real) and not isinstance(value, int) else value


def _nanoseconds(span: timedelta) -> int:
    # pandas' Timedelta is finer than the standard library's.
    extra_nanoseconds: int = getattr(span, "nanoseconds", 0)
    return span.days * _DAY + span.seconds * _SECOND + 1000 * span.microseconds + extra_nanoseconds


def _simplify_array(value: Any) -> Any:
    """Convert a NumPy scalar, an array or a Series."""
    item = value.to_list() if hasattr(value, "to_list") else value.tolist()
    kind = getattr(value.dtype, "kind", None)
    if kind in ("M", "m") and isinstance(item, int):
        return _TIMESTAMP if kind == "M" else _DURATION, int(value.astype(f"{kind}8[ns]").astype("int64"))
    return float(item) if hasattr(item, "dtype") else simplify_value(item)
