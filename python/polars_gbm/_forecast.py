"""The expressions of time series: forecasts, backtests and anomalies."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_gbm._call import is_series, make_expression
from polars_gbm._docstrings import document_options
from polars_gbm._features import columns_read_by, feature_struct

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from polars_gbm._options import AnomaliesOptions, BacktestOptions, BacktestRowsOptions, ForecastOptions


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


@document_options("backtest_rows")
def backtest_rows(value: str | pl.Expr, time: str | pl.Expr, **options: Unpack[BacktestRowsOptions]) -> pl.Expr:
    """Return an aggregate that gives each forecast from an earlier cutoff, beside the value that came.

    The result is a list of `{series, cutoff, time, step, value, forecast, lower, upper}`. These are the forecasts that
    `backtest` measures. `value` and `time` are as in `forecast`.
    """
    return _forecast_expression("backtest_rows", value, time, options)


@document_options("anomalies")
def anomalies(value: str | pl.Expr, time: str | pl.Expr, **options: Unpack[AnomaliesOptions]) -> pl.Expr:
    """Return an aggregate that finds the past values which the values around them do not explain.

    The result is a list of `{series, time, value, expected, lower, upper, score}`, strongest first. `value` and `time`
    are as in `forecast`.

    Examples
    --------
    >>> sales.select(gbm.anomalies("units", "day", series="shop").explode().struct.unnest())
    """
    return _forecast_expression("anomalies", value, time, options)


def series_key(options: Mapping[str, Any]) -> Any:
    """Return the option `series`, with a list of columns packed into one struct."""
    series = options.get("series")
    return feature_struct(series) if isinstance(series, list | tuple) else series


def _forecast_expression(
    function: str, value: str | pl.Expr, time: str | pl.Expr, options: Mapping[str, Any]
) -> pl.Expr:
    packed = {**options, "series": series_key(options)}
    if (features := options.get("features")) is not None and not is_series(features):
        # A selector of features skips the columns that the value, the time and the series read.
        reserved = pl.selectors.by_name([])
        for column in (value, time, packed["series"]):
            if isinstance(column, str | pl.Expr):
                reserved |= columns_read_by(pl.col(column) if isinstance(column, str) else column)
        packed["features"] = feature_struct(features, None, reserved)
    return make_expression(function, packed, value=value, time=time)
