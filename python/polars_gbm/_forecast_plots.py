"""Charts of forecasts, backtests and anomalies, with a panel for each series. They need the `plot` extra."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_gbm._call import is_series
from polars_gbm._descriptions import collect_entries
from polars_gbm._forecast import anomalies, backtest_rows, forecast, series_key
from polars_gbm._frames import Frame, to_lazy

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from polars_gbm._options import AnomaliesOptions, BacktestRowsOptions, ForecastOptions


def plot_forecast(
    frame: Frame, value: str | pl.Expr, time: str | pl.Expr, *, top: int = 6, **options: Unpack[ForecastOptions]
) -> Any:
    """Forecast every series, and return an Altair chart of the `top` series with the largest forecasts.

    Each panel shows the history, the forecast and its interval. `value`, `time` and the options are as in `forecast`.
    This needs the `plot` extra.
    """
    from polars_gbm import _time_charts

    future = collect_entries(to_lazy(frame), forecast(value, time, **options))
    keys = _top_keys(future, pl.col("forecast").abs().mean(), top)
    return _time_charts.forecasts(_histories(frame, value, time, keys, options), future, *_names(value, time))


def plot_backtest(
    frame: Frame, value: str | pl.Expr, time: str | pl.Expr, *, top: int = 6, **options: Unpack[BacktestRowsOptions]
) -> Any:
    """Return an Altair chart of the forecasts from earlier cutoffs, over the values that came.

    It shows the `top` series with the largest forecasts. `value`, `time` and the options are as in `backtest_rows`.
    This needs the `plot` extra.
    """
    from polars_gbm import _time_charts

    rows = collect_entries(to_lazy(frame), backtest_rows(value, time, **options))
    keys = _top_keys(rows, pl.col("forecast").abs().mean(), top)
    return _time_charts.forecasts(_histories(frame, value, time, keys, options), rows, *_names(value, time))


def plot_anomalies(
    frame: Frame, value: str | pl.Expr, time: str | pl.Expr, *, top: int = 6, **options: Unpack[AnomaliesOptions]
) -> Any:
    """Return an Altair chart of the `top` series with the strongest anomalies, or of the first if none has any.

    Each anomaly is a red dot, beside the band that it left. `value`, `time` and the options are as in `anomalies`. This
    needs the `plot` extra.
    """
    from polars_gbm import _time_charts

    found = collect_entries(to_lazy(frame), anomalies(value, time, **options))
    keys = _top_keys(found, pl.col("score").max(), top)
    if keys.is_empty():
        keys = (
            _rows(frame, value, time, options)
            .select("series")
            .unique(maintain_order=True)
            .head(top)
            .collect()["series"]
        )
    return _time_charts.anomalies(_histories(frame, value, time, keys, options), found, *_names(value, time))


def _top_keys(result: pl.DataFrame, size: pl.Expr, top: int) -> pl.Series:
    sizes = result.group_by("series", maintain_order=True).agg(size=size)
    return sizes.sort("size", descending=True, maintain_order=True).head(top)["series"]


def _names(*columns: str | pl.Expr) -> list[str]:
    return [column if isinstance(column, str) else column.meta.output_name() for column in columns]


def _rows(frame: Frame, value: str | pl.Expr, time: str | pl.Expr, options: Mapping[str, Any]) -> pl.LazyFrame:
    """Return the `series`, `time` and `value` of the rows that have a time."""
    series = series_key(options)
    key = pl.lit(None, pl.String) if series is None else pl.lit(series) if is_series(series) else series
    rows = to_lazy(frame).select(series=key, time=time, value=value).drop_nulls("time")
    return rows.with_columns(pl.col("value").cast(pl.Float64).fill_nan(None))


def _histories(
    frame: Frame, value: str | pl.Expr, time: str | pl.Expr, keys: pl.Series, options: Mapping[str, Any]
) -> list[tuple[pl.Series, pl.DataFrame]]:
    """Return each key, as a Series of one value, with the `time` and `value` of its series or its subtotal."""
    rows, histories = _rows(frame, value, time, options).collect(), []
    times = rows.drop_nulls("value").select(pl.col("time").unique())
    for key in (keys[index : index + 1] for index in range(len(keys))):
        if not options.get("totals"):
            own = rows.filter(rows["series"].eq_missing(key))
        elif key.dtype == pl.Struct:
            fields = [field for field in key.struct.unnest() if not field.has_nulls()]
            own = rows.filter(True, *(pl.col("series").struct[field.name] == field for field in fields))
        else:
            own = rows.filter(key.has_nulls() or rows["series"] == key)
        past = own.group_by("time").agg(pl.when(pl.col("value").count() > 0).then(pl.col("value").sum()))
        if options.get("missing") == "zero":
            past = pl.concat([past, times.join(past, "time", "anti").with_columns(value=0.0)])
        histories.append((key, past.sort("time")))
    return histories
