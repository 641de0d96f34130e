"""Forecasts with no options, against statsforecast's models and against MLForecast with LightGBM."""

import resource
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import polars as pl
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean
from mlforecast.target_transforms import Differences, LocalStandardScaler
from statsforecast import StatsForecast
from statsforecast.models import AutoETS, AutoTheta, HoltWinters, SeasonalNaive

import polars_gbm as gbm

from .series import COLLECTIONS, Collection

Method = Callable[[Collection, pl.DataFrame], pl.DataFrame]
COLUMNS = {"id_col": "series", "time_col": "time", "target_col": "value"}


def ours(collection: Collection, rows: pl.DataFrame) -> pl.DataFrame:
    """Forecast with one call of this library, which is told neither the step nor the season."""
    call = gbm.forecast(
        "value", "time", horizon=collection.horizon, series="series", features=collection.features or None
    )
    return rows.select(call.explode().struct.unnest())


def statistical(model: Any, collection: Collection, rows: pl.DataFrame) -> pl.DataFrame:
    """Forecast with one of statsforecast's models for each series, using every core."""
    past = rows.drop_nulls("value").select("series", "time", "value")
    models = StatsForecast([model(season_length=collection.season, alias="forecast")], collection.every, n_jobs=-1)
    forecasts: pl.DataFrame = models.forecast(collection.horizon, past, level=[90], **COLUMNS)
    return forecasts.rename({"forecast-lo-90": "lower", "forecast-hi-90": "upper"})


def recursive(differenced: bool, collection: Collection, rows: pl.DataFrame) -> pl.DataFrame:
    """Forecast with LightGBM on lags, rolling means, the calendar and the known features.

    The values are scaled within each series. With `differenced`, they are seasonally differenced first.
    """
    season, is_daily = collection.season, collection.every in ("1d", "1w")
    lags = [1, 2, 3, season, 2 * season, *([28, 364] if is_daily else [7 * season])]
    transforms = [Differences([season])] * differenced + [LocalStandardScaler()]
    models = MLForecast(
        {"forecast": lightgbm.LGBMRegressor(n_estimators=500, learning_rate=0.05, verbose=-1)},
        collection.every,
        lags=[lag for lag in lags if 2 * lag < rows["time"].n_unique()],
        lag_transforms={1: [RollingMean(season)], season: [RollingMean(4 * season)]},
        date_features=["weekday", "month", "ordinal_day"] if is_daily else ["weekday", "hour"],
        target_transforms=transforms,
    )
    models.fit(rows.drop_nulls("value").drop("actual"), static_features=[], **COLUMNS)
    future = rows.filter(pl.col("value").is_null()).drop("value", "actual") if collection.features else None
    forecasts: pl.DataFrame = models.predict(collection.horizon, X_df=future)
    return forecasts.with_columns(lower=pl.lit(None, pl.Float64), upper=pl.lit(None, pl.Float64))


def _methods(name: str, collection: Collection) -> dict[str, Method]:
    methods: dict[str, Method] = {"gbm": ours, "seasonal naive": partial(statistical, SeasonalNaive)}
    if not collection.every.endswith("mo"):
        return methods | {"MLForecast": partial(recursive, False), "MLForecast, differenced": partial(recursive, True)}
    models = [AutoETS, AutoTheta, *([HoltWinters] if name == "housing" else [])]
    return methods | {model.__name__: partial(statistical, model) for model in models}


def accuracy(names: Iterable[str], with_peers: bool) -> pl.DataFrame:
    """Return each method's mean MASE and MAPE, its 90% interval's coverage and widening, and its seconds per fold."""
    results, error = [], (pl.col("actual") - pl.col("forecast")).abs()
    width, step = (pl.col("upper") - pl.col("lower")) / pl.col("scale"), pl.col("time").rank().over("fold", "series")
    for name in names:
        collection = COLLECTIONS[name]()
        scale = pl.col("value").diff(collection.season).abs().mean().over("series")
        for method, run in _methods(name, collection).items() if with_peers else [("gbm", ours)]:
            seconds, folds = 0.0, []
            for fold, rows in enumerate(collection.splits()):
                start = time.perf_counter()
                forecasts = run(collection, rows)
                seconds += time.perf_counter() - start
                rows = rows.with_columns(fold=fold, scale=scale).filter(pl.col("scale") > 0).drop_nulls("actual")
                folds.append(rows.join(forecasts, ["series", "time"]))
            measures = pl.concat(folds).select(
                mase=(error / pl.col("scale")).mean(),
                mape=100 * (error / pl.col("actual").abs()).mean(),
                coverage=pl.col("actual").is_between("lower", "upper").mean(),
                widening=width.filter(step == collection.horizon).mean() / width.filter(step == 1).mean(),
            )
            results.append(
                {"series": name, "method": method, **measures.row(0, named=True), "seconds": seconds / len(folds)}
            )
    return pl.DataFrame(results)


def many_series() -> pl.DataFrame:
    """Measure the seconds and peak memory to forecast 12 steps of 100,000 generated monthly series of 100 points."""
    random, (series, month) = np.random.default_rng(0), np.divmod(np.arange(10_000_000), 100)
    wave = np.sin(np.pi * (month + series) / 6) / 5 + random.normal(0, 0.03, (100_000, 100)).cumsum(axis=1).ravel()
    rows = pl.DataFrame({"series": series, "month": month, "value": (1 + series % 50) * np.exp(wave)})
    rows = rows.with_columns(
        series=pl.format("item {}", "series"), time=pl.date(2010 + pl.col("month") // 12, pl.col("month") % 12 + 1, 1)
    )
    start = time.perf_counter()
    rows.select(gbm.forecast("value", "time", horizon=12, series="series"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return pl.DataFrame({"seconds": time.perf_counter() - start, "peak GiB": peak})
