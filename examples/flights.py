"""Predict which New York flights arrive late, and score the model on days that it has not seen."""

import polars as pl

import polars_gbm as gbm

FEATURES = [
    "month",
    "day",
    "sched_dep_time",
    "sched_arr_time",
    "carrier",
    "flight",
    "origin",
    "dest",
    "distance",
    "hour",
]

flights = pl.read_parquet("data/flights.parquet").with_columns(late=pl.col("arr_delay") > 15)
held_out = pl.col("day") % 4 == 0

model = gbm.fit(flights.filter(~held_out), "late", FEATURES, n_trees=100)
print(model)
print(flights.filter(held_out).select(gbm.evaluate(model, "late").explode().struct.unnest()))
print(model.importance().head(5))
