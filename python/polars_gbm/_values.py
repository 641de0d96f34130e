"""Reduces the rarer types that a mapping may hold to those that `crates/polars-gbm/src/objects.rs` reads."""

from __future__ import annotations

import sys
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any

_TIMESTAMP, _TIME, _DURATION = range(3)
_EPOCH, _UTC_EPOCH = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=timezone.utc)
_EPOCH_DAY = _EPOCH.toordinal()
_SECOND = 10**9
_DAY = 86_400 * _SECOND


def plain(value: Any) -> Any:
    """Give None, a boolean, a number, text, a list, or a kind of time with its nanoseconds. Any other type stays."""
    kind = type(value)
    if kind is date:
        return _TIMESTAMP, (value.toordinal() - _EPOCH_DAY) * _DAY
    if kind is not datetime and (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, datetime):
        return _TIMESTAMP, _nanoseconds(value - (_EPOCH if value.utcoffset() is None else _UTC_EPOCH))
    if isinstance(value, date):
        return plain(date(value.year, value.month, value.day))
    if isinstance(value, time):
        # As in Polars, a time of day is what its clock shows, in any zone.
        return _TIME, (3600 * value.hour + 60 * value.minute + value.second) * _SECOND + 1000 * value.microsecond
    if isinstance(value, timedelta):
        return _DURATION, _nanoseconds(value)
    if isinstance(value, tuple | set | frozenset):
        return list(value)
    if isinstance(value, Enum):
        return plain(value.value)
    if hasattr(value, "dtype"):
        return _of_array(value)
    return float(value) if isinstance(value, Decimal | Real) and not isinstance(value, int) else value


def _nanoseconds(span: timedelta) -> int:
    finer: int = getattr(span, "nanoseconds", 0)
    return span.days * _DAY + span.seconds * _SECOND + 1000 * span.microseconds + finer


def _of_array(value: Any) -> Any:
    """Reduce one of NumPy's scalars, an array or a Series."""
    item = value.to_list() if hasattr(value, "to_list") else value.tolist()
    kind = getattr(value.dtype, "kind", None)
    if kind in ("M", "m") and isinstance(item, int):
        return _TIMESTAMP if kind == "M" else _DURATION, int(value.astype(f"{kind}8[ns]").astype("int64"))
    return float(item) if hasattr(item, "dtype") else plain(item)
