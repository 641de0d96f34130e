"""Forecasts: their expressions, and their chart."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_gbm._call import expression, is_series, plain_errors
from polars_gbm._features import feature_struct, read_by
from polars_gbm._frames import Frame, to_lazy
from polars_gbm._functions import lists_options

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from polars_gbm._options import BacktestOptions, ForecastOptions


@lists_options("forecast")
def forecast(value: str | pl.Expr, time: str | pl.Expr, **options: Unpack[ForecastOptions]) -> pl.Expr:
    """Forecast `horizon` steps of each series. An aggregate: a list of `{series, time, step, forecast, lower, upper}`.

    `series` may list several columns, and comes back as a struct of them. `features` takes names and selectors.

    Examples
    --------
    >>> housing.select(gbm.forecast("sales", "month", horizon=12, series="city").explode().struct.unnest())
    """
    return _expression("forecast", value, time, options)


@lists_options("backtest")
def backtest(value: str | pl.Expr, time: str | pl.Expr, **options: Unpack[BacktestOptions]) -> pl.Expr:
    """Measure forecasts from earlier cutoffs. An aggregate: a list of `{cutoff, method, metric, value}`.

    The arguments are those of `forecast`.
    """
    return _expression("backtest", value, time, options)


def plot_forecast(
    frame: Frame, value: str | pl.Expr, time: str | pl.Expr, *, top: int = 6, **options: Unpack[ForecastOptions]
) -> Any:
    """Forecast all the series, and draw the history, forecast and band of the `top` largest. It needs Altair."""
    from polars_gbm import _charts

    rows, series = to_lazy(frame), _series(options)
    with plain_errors():
        future = rows.select(forecast(value, time, **options).explode().struct.unnest()).drop_nulls("time").collect()
    key = pl.lit(None, pl.String) if series is None else pl.lit(series) if is_series(series) else series
    past = rows.select(series=key, time=time, value=value).drop_nulls("time").cast({"value": pl.Float64})
    sizes = future.group_by("series", maintain_order=True).agg(pl.col("forecast").abs().mean())
    largest = sizes.sort("forecast", descending=True, maintain_order=True).head(top).select("series")
    past = past.join(largest.lazy(), "series", "semi", nulls_equal=True)
    names = [own if isinstance(own, str) else own.meta.output_name() for own in (value, time)]
    return _charts.forecasts(past.collect(), future, largest["series"], *names)


def _series(options: Mapping[str, Any]) -> Any:
    series = options.get("series")
    return feature_struct(series) if isinstance(series, list | tuple) else series


def _expression(function: str, value: str | pl.Expr, time: str | pl.Expr, options: Mapping[str, Any]) -> pl.Expr:
    given = {**options, "series": _series(options)}
    if (features := options.get("features")) is not None and not is_series(features):
        # A selector leaves out the columns that have other parts.
        reserved = pl.selectors.by_name([])
        for own in (value, time, given["series"]):
            if isinstance(own, str | pl.Expr):
                reserved |= read_by(pl.col(own) if isinstance(own, str) else own)
        given["features"] = feature_struct(features, None, reserved)
    return expression(function, given, value=value, time=time)
