"""Plants spikes and dips in real series, and counts how many `anomalies` finds."""

import time
from collections.abc import Iterable

import numpy as np
import polars as pl
from statsforecast.models import AutoETS

import polars_gbm as gbm

from .series import COLLECTIONS

TUNING = ["m3-monthly", "tourism-monthly", "housing", "load", "births", "trains", "gasoline"]
UNTOUCHED = ["employment", "hotels", "deaths", "national-births", "stations"]
MAX_SERIES = 40
PLANTED_FRACTION = 0.01
SIZE_IN_STANDARD_ERRORS = 4


def standard_errors(values: np.ndarray, season: int) -> np.ndarray:
    """Return the standard error of each value: that of AutoETS one step ahead, which may grow with the level."""
    model = AutoETS(season_length=season if season <= 24 else 1).fit(values).model_
    deviation = np.sqrt(model["sigma2"])
    return deviation * np.abs(model["fitted"]) if model["components"][0] == "M" else np.full(len(values), deviation)


def plant(rows: pl.DataFrame, season: int, random: np.random.Generator) -> pl.DataFrame:
    """Move a few of one series' values up or down. A dip that would make a value negative becomes a spike."""
    values = rows["value"].cast(float).to_numpy()
    is_planted, size = (
        random.random(len(values)) < PLANTED_FRACTION,
        SIZE_IN_STANDARD_ERRORS * standard_errors(values, season),
    )
    sign = np.where(size > values, 1, random.choice([-1, 1], len(values)))
    return rows.select("series", "time", clean=values, value=values + is_planted * sign * size, is_planted=is_planted)


def detection(names: Iterable[str]) -> pl.DataFrame:
    """Return the fraction of the planted values that are found, and of the other values, with and without planting."""
    results, random = [], np.random.default_rng(0)
    for name in names:
        collection = COLLECTIONS[name]()
        parts = collection.rows.sort("series", "time").partition_by("series")
        rows = pl.concat(plant(own, collection.season, random) for own in parts[:: -(-len(parts) // MAX_SERIES)])
        start = time.perf_counter()
        found, clean = (
            rows.select(
                gbm.anomalies(value, "time", series="series", holidays=collection.holidays).explode().struct.unnest()
            )
            for value in ("value", "clean")
        )
        seconds = (time.perf_counter() - start) / 2
        rows = rows.join(found.select("series", "time", "score"), ["series", "time"], "left")
        is_found = pl.col("score").is_not_null()
        measures = rows.select(
            planted=pl.sum("is_planted"),
            found=is_found.filter("is_planted").mean(),
            false_alarms=is_found.filter(~pl.col("is_planted")).mean(),
            without_planting=len(clean) / pl.len(),
        )
        results.append({"series": name, **measures.row(0, named=True), "seconds": seconds})
    return pl.DataFrame(results)
