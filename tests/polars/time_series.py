"""Builds tables of time series, whose columns are the time `t`, the value `y` and the series `s`, and queries them."""

import datetime as dt

import numpy as np
import polars as pl

import polars_gbm as gbm


def forecast(rows, horizon, **options):
    return rows.select(gbm.forecast("y", "t", horizon=horizon, **options).explode().struct.unnest())


def backtest(rows, horizon, **options):
    return rows.select(gbm.backtest("y", "t", horizon=horizon, **options).explode().struct.unnest())


def backtest_rows(rows, horizon, **options):
    return rows.select(gbm.backtest_rows("y", "t", horizon=horizon, **options).explode().struct.unnest())


def anomalies(rows, **options):
    return rows.select(gbm.anomalies("y", "t", **options).explode().struct.unnest()).drop_nulls("time")


def table(times, values=None, **columns):
    times = pl.Series(times)
    return pl.DataFrame({"t": times, "y": np.arange(len(times)) + 1.0 if values is None else values, **columns})


def tables(times, values_by_series):
    return pl.concat(table(times, values, s=series) for series, values in enumerate(values_by_series))


def days(count, first=dt.date(2024, 1, 1)):
    return pl.date_range(first, first + dt.timedelta(count - 1), eager=True)


def months(count):
    return pl.Series([dt.date(2010 + month // 12, month % 12 + 1, 1) for month in range(count)])


def noisy(truth, fraction=0.02, seed=0):
    return truth * np.random.default_rng(seed).normal(1, fraction, np.shape(truth))


def panel(count=30, length=72, seed=0):
    """Returns monthly series of many scales, each with a trend, a seasonal pattern and 3% noise."""
    random, month = np.random.default_rng(seed), np.arange(length)
    shapes = [
        (1 + month / 40) * (1 + np.sin(np.pi * (month + series) / 6) / 4) * 3.0 ** (series % 9)
        for series in range(count)
    ]
    return pl.concat(
        table(months(length), shape * random.normal(1, 0.03, length), s=s) for s, shape in enumerate(shapes)
    )
