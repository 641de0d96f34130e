"""Compares each level of a forecast with `totals` against a forecast of that level alone."""

from collections.abc import Callable
from typing import Any

import polars as pl

import polars_gbm as gbm

from . import series


def _counted(events: pl.DataFrame, *keys: str) -> pl.DataFrame:
    rows = series.count_rows(events.select(series=pl.struct(keys), time="time"), "1d")
    return rows.unnest("series")


#: Each hierarchy has its rows, with the keys first, and its horizon.
Hierarchies = dict[str, Callable[[], tuple[pl.DataFrame, int]]]
TUNING: Hierarchies = {
    "pizzas": lambda: (_counted(series.pizza_sales(), "type", "name", "size"), 28),
    "housing": lambda: (series.housing().rows, 12),
    "births": lambda: (series.births().rows, 28),
    "flights": lambda: (series.flights().rows, 14),
}
UNTOUCHED: Hierarchies = {
    "groceries": lambda: (_counted(series.grocery_sales(), "department", "product_category"), 28),
    "stations": lambda: (series.stations().rows, 28),
    "hotels": lambda: (series.hotels().rows, 4),
}


def _backtest(rows: pl.DataFrame, keys: list[str], **options: Any) -> pl.DataFrame:
    return rows.select(
        gbm.backtest_rows("value", "time", series=keys or None, folds=6, **options).explode().struct.unnest()
    )


def compare(hierarchies: Hierarchies) -> pl.DataFrame:
    """Return each level's RMSE over six cutoffs with `totals`, divided by its RMSE alone."""
    results, rmse = [], ((pl.col("value") - pl.col("forecast")) ** 2).mean().sqrt()
    for name, load in hierarchies.items():
        rows, horizon = load()
        keys = rows.columns[:-2]
        together = _backtest(rows, keys, horizon=horizon, totals=True)
        n_keys = pl.sum_horizontal(pl.col("series").struct[key].is_not_null() for key in keys)
        for level in range(len(keys) + 1):
            alone = _backtest(rows.group_by(*keys[:level], "time").agg(pl.sum("value")), keys[:level], horizon=horizon)
            ratio = together.filter(n_keys == level).select(rmse).item() / alone.select(rmse).item()
            results.append({"series": name, "level": keys[level - 1] if level else "total", "RMSE ratio": ratio})
    return pl.DataFrame(results)
