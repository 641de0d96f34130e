"""Draws Altair charts of time series. A user's text is handled as in `_charts`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl

from polars_gbm._charts import BLUE, RED, chart
from polars_gbm._display import safe_text

#: The key of each series to draw, as a Series of one value, with its `time` and `value`.
Histories = Sequence[tuple[pl.Series, pl.DataFrame]]


class _Axes:
    """The axes that the layers of every panel share."""

    def __init__(self, time_type: pl.DataType, value: str, time: str) -> None:
        is_temporal = time_type.is_temporal()
        scale = alt.Scale(type="utc") if is_temporal else alt.Scale(zero=False, nice=False)
        axis = alt.Axis(title=safe_text(time), tickCount=6)
        self.x = alt.X("time:T" if is_temporal else "time:Q", scale=scale, axis=axis)
        self._value = safe_text(value)
        # A browser reads a timestamp without a zone as local time and shifts it, so timestamps are written as UTC.
        self._time = pl.col("time").cast(time_type)
        if is_temporal:
            self._time = self._time.dt.to_string("%FT%T%.3fZ" if time_type == pl.Datetime else "%F")

    def y(self, field: str) -> alt.Y:
        return alt.Y(f"{field}:Q", axis=alt.Axis(title=self._value), scale=alt.Scale(zero=False))

    def chart(self, rows: pl.DataFrame, *fields: str) -> alt.Chart:
        return chart(rows.select(self._time, *fields), height=160)

    def history(self, rows: pl.DataFrame) -> Any:
        return self.chart(rows, "value").mark_line(color="#555", strokeWidth=1.2).encode(self.x, self.y("value"))


def forecasts(histories: Histories, rows: pl.DataFrame, value: str, time: str) -> Any:
    """Draw each series' forecasts, after five horizons of its history, or 60 steps if that is more.

    If the rows have a `cutoff`, each cutoff's forecast is a line of its own, and the history goes on beneath them.
    """
    axes, panels = _Axes(rows["time"].dtype, value, time), []
    for key, past in histories:
        own = rows.filter(rows["series"].eq_missing(key))
        runs = own.partition_by("cutoff") if "cutoff" in own.columns else [own]
        is_earlier = past["time"] < own["time"][:1]
        shown = past.filter(is_earlier).tail(max(5 * len(runs[0]), 60))
        layers = [axes.history(pl.concat([shown, past.filter(~is_earlier).drop_nulls()]))]
        for run in runs:
            ahead = axes.chart(run, "forecast", "lower", "upper")
            band = ahead.mark_area(color=BLUE, opacity=0.2) if len(run) > 1 else ahead.mark_rule(color=BLUE)
            line = ahead.mark_line(color=BLUE, point={"color": BLUE, "size": 12 if len(run) < 40 else 0})
            layers += [
                band.encode(axes.x, axes.y("lower"), alt.Y2("upper:Q")),
                line.encode(axes.x, axes.y("forecast"), tooltip=["time:N", "forecast:Q", "lower:Q", "upper:Q"]),
            ]
        panels.append(alt.layer(*layers, title=_title(key)))
    return alt.concat(*panels, columns=2)


def anomalies(histories: Histories, rows: pl.DataFrame, value: str, time: str) -> Any:
    """Draw each series' whole history, with a dot for each anomaly and a bar for the band that it left."""
    axes, panels = _Axes(rows["time"].dtype, value, time), []
    for key, past in histories:
        found = axes.chart(rows.filter(rows["series"].eq_missing(key)), "value", "expected", "lower", "upper", "score")
        bands = found.mark_rule(color=BLUE, strokeWidth=3).encode(axes.x, axes.y("lower"), alt.Y2("upper:Q"))
        dots = found.mark_point(color=RED, filled=True, size=40, opacity=1).encode(
            axes.x, axes.y("value"), tooltip=["time:N", "value:Q", "expected:Q", "score:Q"]
        )
        panels.append(alt.layer(axes.history(past), bands, dots, title=_title(key)))
    return alt.concat(*panels, columns=2)


def _title(key: pl.Series) -> str:
    """Name a series by the fields of its key. A subtotal has NULL in some."""
    if isinstance(fields := key[0], dict):
        return safe_text(", ".join("all" if field is None else str(field) for field in fields.values()))
    return "" if fields is None else safe_text(str(fields))
