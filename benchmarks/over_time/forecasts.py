"""Forecasts with no options, against statsforecast's models, MLForecast with LightGBM, and Prophet."""

import logging
import resource
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import holidays
import lightgbm
import numpy as np
import polars as pl
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean
from mlforecast.target_transforms import Differences, LocalStandardScaler
from prophet import Prophet
from statsforecast import StatsForecast
from statsforecast.models import ADIDA, TSB, AutoETS, AutoTheta, CrostonOptimized, HoltWinters, SeasonalNaive

import polars_gbm as gbm

from .series import COLLECTIONS, Collection

Method = Callable[[Collection, pl.DataFrame], pl.DataFrame]
COLUMNS = {"id_col": "series", "time_col": "time", "target_col": "value"}
NO_INTERVAL = {"lower": pl.lit(None, pl.Float64), "upper": pl.lit(None, pl.Float64)}


def ours(collection: Collection, rows: pl.DataFrame) -> pl.DataFrame:
    """Forecast with one call of this library, which is told neither the step nor the season."""
    known: dict[str, Any] = {"features": collection.features or None, "holidays": collection.holidays}
    call = gbm.forecast("value", "time", horizon=collection.horizon, series="series", **known)
    return rows.select(call.explode().struct.unnest())


def statistical(model: Any, collection: Collection, rows: pl.DataFrame) -> pl.DataFrame:
    """Forecast with one of statsforecast's models for each series, using every core."""
    past = rows.drop_nulls("value").select("series", "time", "value")
    models = StatsForecast([model(season_length=collection.season, alias="forecast")], collection.every, n_jobs=-1)
    forecasts: pl.DataFrame = models.forecast(collection.horizon, past, level=[90], **COLUMNS)
    return forecasts.rename({"forecast-lo-90": "lower", "forecast-hi-90": "upper"})


def intermittent(model: Any, collection: Collection, rows: pl.DataFrame) -> pl.DataFrame:
    """Forecast with one of statsforecast's models of intermittent demand, which have no intervals."""
    past = rows.drop_nulls("value").select("series", "time", "value")
    models = StatsForecast([model(alias="forecast")], collection.every, n_jobs=-1)
    forecasts: pl.DataFrame = models.forecast(collection.horizon, past, **COLUMNS)
    return forecasts.with_columns(**NO_INTERVAL)


def prophet(mode: str, collection: Collection, rows: pl.DataFrame) -> pl.DataFrame:
    """Forecast each series with Prophet and the country's holidays. Its seasons are additive or multiplicative."""
    logging.getLogger("cmdstanpy").disabled = True
    forecasts = []
    for own in rows.partition_by("series"):
        model = Prophet(seasonality_mode=mode, uncertainty_samples=0).add_country_holidays(collection.holidays)
        model.fit(own.drop_nulls("value").select(ds="time", y="value").to_pandas())
        future = own.filter(pl.col("value").is_null()).select("series", "time")
        forecasts.append(
            future.with_columns(forecast=model.predict(future.select(ds="time").to_pandas())["yhat"].to_numpy())
        )
    return pl.concat(forecasts).with_columns(**NO_INTERVAL)


def recursive(differenced: bool, collection: Collection, rows: pl.DataFrame) -> pl.DataFrame:
    """Forecast with LightGBM on lags, rolling means, the calendar and the known features.

    The values are scaled within each series. With `differenced`, they are seasonally differenced first. Intermittent
    values are left as they are, and have a Tweedie loss.
    """
    season, is_daily = collection.season, collection.every in ("1d", "1w")
    is_monthly = collection.every.endswith("mo")
    lags = sorted({1, 2, 3, season, 2 * season, *([28, 364] if is_daily else [7 * season])})
    transforms = [Differences([season])] * differenced + [LocalStandardScaler()]
    means = {1: [RollingMean(season)], season: [RollingMean(4 * season)]}
    settings: dict[str, Any] = {"n_estimators": 500, "learning_rate": 0.05, "verbose": -1}
    if collection.is_intermittent:
        transforms, means = [], {1: [RollingMean(4), RollingMean(13, 1), RollingMean(52, 1), RollingMean(182, 1)]}
        settings |= {"objective": "tweedie", "tweedie_variance_power": 1.1, "n_estimators": 100}
    models = MLForecast(
        {"forecast": lightgbm.LGBMRegressor(**settings)},
        collection.every,
        lags=[lag for lag in lags if 2 * lag < rows["time"].n_unique()],
        lag_transforms=means,
        date_features=["weekday", "month", "ordinal_day"]
        if is_daily
        else ["month"]
        if is_monthly
        else ["weekday", "hour"],
        target_transforms=transforms,
    )
    models.fit(rows.drop_nulls("value").drop("actual"), static_features=[], **COLUMNS)
    future = rows.filter(pl.col("value").is_null()).drop("value", "actual") if collection.features else None
    forecasts: pl.DataFrame = models.predict(collection.horizon, X_df=future)
    return forecasts.with_columns(**NO_INTERVAL)


def _methods(name: str, collection: Collection) -> dict[str, Method]:
    methods: dict[str, Method] = {"gbm": ours, "seasonal naive": partial(statistical, SeasonalNaive)}
    if collection.is_intermittent:
        rivals = {"Croston": CrostonOptimized, "TSB": partial(TSB, 0.1, 0.1), "ADIDA": ADIDA}
        methods |= {name: partial(intermittent, model) for name, model in rivals.items()}
        return methods | {"MLForecast, Tweedie": partial(recursive, False)}
    if collection.holidays:
        methods |= {f"Prophet, {mode}": partial(prophet, mode) for mode in ("additive", "multiplicative")}
    if not collection.every.endswith("mo"):
        return methods | {"MLForecast": partial(recursive, False), "MLForecast, differenced": partial(recursive, True)}
    models = [AutoETS, AutoTheta, *([HoltWinters] if name == "housing" else [])]
    return methods | {model.__name__: partial(statistical, model) for model in models}


def measure(collection: Collection, forecasts: pl.DataFrame) -> dict[str, float | None]:
    """Return the mean errors, the forecasts' total over the actual one, and the coverage of the 90% intervals."""
    error = pl.col("actual") - pl.col("forecast")
    years = forecasts["time"].dt.year().unique()
    days_off = list(holidays.country_holidays(collection.holidays, years=years)) if collection.holidays else []
    rmsse = ((error**2).mean() / pl.first("squared_scale")).sqrt()
    measures = forecasts.select(
        mase=(error.abs() / pl.col("scale")).mean(),
        on_holidays=(error.abs() / pl.col("scale")).filter(pl.col("time").cast(pl.Date).is_in(days_off)).mean(),
        rmsse=rmsse.over("fold", "series").mean(),
        total=pl.sum("forecast") / pl.sum("actual"),
        coverage=pl.col("actual").is_between("lower", "upper").mean(),
    )
    return measures.row(0, named=True)


def accuracy(names: Iterable[str], with_peers: bool) -> pl.DataFrame:
    """Return each method's measures on each collection, and its seconds per fold."""
    results = []
    for name in names:
        collection = COLLECTIONS[name]()
        # As in the M5 competition, RMSSE is scaled by the changes since the first sale.
        since_launch = pl.col("value").filter(pl.col("value").abs().cum_sum() > 0)
        scales = {
            "scale": pl.col("value").diff(collection.season).abs().mean().over("series"),
            "squared_scale": (since_launch.diff() ** 2).mean().over("series"),
        }
        for method, run in _methods(name, collection).items() if with_peers else [("gbm", ours)]:
            seconds, folds = 0.0, []
            for fold, rows in enumerate(collection.splits()):
                start = time.perf_counter()
                forecasts = run(collection, rows)
                seconds += time.perf_counter() - start
                rows = rows.with_columns(fold=fold, **scales).filter(pl.col("scale") > 0, pl.col("squared_scale") > 0)
                folds.append(rows.drop_nulls("actual").join(forecasts, ["series", "time"]))
            measures = measure(collection, pl.concat(folds))
            results.append({"series": name, "method": method, **measures, "seconds": seconds / len(folds)})
    return pl.DataFrame(results, infer_schema_length=None)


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


def growth() -> pl.DataFrame:
    """Measure the seconds for one generated series of 2,000, 20,000 and 200,000 values, with several seasons."""
    results, random = [], np.random.default_rng(0)
    for season in (1, 7, 168, 700, 5_000):
        seconds: dict[str, float] = {"season": season}
        for n_rows in (2_000, 20_000, 200_000):
            steps = np.arange(n_rows)
            wave = 100 + 20 * np.sin(2 * np.pi * steps / season) + random.normal(0, 3, n_rows)
            rows, start = pl.DataFrame({"time": steps, "value": wave}), time.perf_counter()
            rows.select(gbm.forecast("value", "time", horizon=28, season=season))
            seconds[f"{n_rows:,} rows"] = time.perf_counter() - start
        results.append(seconds)
    return pl.DataFrame(results)
