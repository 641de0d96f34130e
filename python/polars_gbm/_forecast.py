"""The forecasting expressions, and the chart of a forecast."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_gbm._call import is_series, make_expression, unwrap_plugin_errors
from polars_gbm._docstrings import document_options
from polars_gbm._features import columns_read_by, feature_struct
from polars_gbm._frames import Frame, to_lazy

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from polars_gbm._options import BacktestOptions, ForecastOptions


@document_options("forecast")
def forecast(value: str | pl.Expr, time: str | pl.Expr, **options: Unpack[ForecastOptions]) -> pl.Expr:
    """Return an aggregate that forecasts the next `horizon` steps of each series.

    The result is a list of `{series, time, step, forecast, lower, upper}`. The option `series` may list several
    columns, which the result holds as a struct. The option `features` takes column names and selectors.

    Parameters
    ----------
    value
        The column to forecast.
    time
        The time of each row: dates, datetimes or integers.

    Examples
    --------
    >>> housing.select(gbm.forecast("sales", "month", horizon=12, series="city").explode().struct.unnest())
    """
    return _forecast_expression("forecast", value, time, options)


@document_options("backtest")
def backtest(value: str | pl.Expr, time: str | pl.Expr, **options: Unpack[BacktestOptions]) -> pl.Expr:
    """Return an aggregate that forecasts from earlier cutoffs and measures the errors.

    The result is a list of `{cutoff, method, metric, value}`. `value` and `time` are as in `forecast`.
    """
    return _forecast_expression("backtest", value, time, options)


def plot_forecast(
    frame: Frame, value: str | pl.Expr, time: str | pl.Expr, *, top: int = 6, **options: Unpack[ForecastOptions]
) -> Any:
    """Forecast every series, and return an Altair chart of the `top` series with the largest forecasts.

    Each panel shows the history, the forecast and its interval. `value`, `time` and the options are as in `forecast`.
    This needs the `plot` extra.
    """
    from polars_gbm import _charts

    rows, series = to_lazy(frame), _series_key(options)
    with unwrap_plugin_errors():
        future = rows.select(forecast(value, time, **options).explode().struct.unnest()).drop_nulls("time").collect()
    if series is None:
        key = pl.lit(None, pl.String)
    elif is_series(series):
        key = pl.lit(series)
    else:
        key = series
    past = rows.select(series=key, time=time, value=value).drop_nulls("time").cast({"value": pl.Float64})
    sizes = future.group_by("series", maintain_order=True).agg(pl.col("forecast").abs().mean())
    largest = sizes.sort("forecast", descending=True, maintain_order=True).head(top).select("series")
    past = past.join(largest.lazy(), "series", "semi", nulls_equal=True)
    names = [column if isinstance(column, str) else column.meta.output_name() for column in (value, time)]
    return _charts.forecasts(past.collect(), future, largest["series"], *names)


def _series_key(options: Mapping[str, Any]) -> Any:
    """Return the option `series`, with a list of columns packed into one struct."""
    series = options.get("series")
    return feature_struct(series) if isinstance(series, list | tuple) else series


def _forecast_expression(
    function: str, value: str | pl.Expr, time: str | pl.Expr, options: Mapping[str, Any]
) -> pl.Expr:
    packed = {**options, "series": _series_key(options)}
    if (features := options.get("features")) is not None and not is_series(features):
        # A selector of features skips the columns that the value, the time and the series read.
        reserved = pl.selectors.by_name([])
        for column in (value, time, packed["series"]):
            if isinstance(column, str | pl.Expr):
                reserved |= columns_read_by(pl.col(column) if isinstance(column, str) else column)
        packed["features"] = feature_struct(features, None, reserved)
    return make_expression(function, packed, value=value, time=time)
