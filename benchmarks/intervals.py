"""The coverage and width of 90% intervals, against conformalized quantile regression with LightGBM."""

from typing import Any

import lightgbm
import numpy as np
import polars as pl

import polars_gbm as gbm

from .sources import RDataset
from .text import split_off_quarter

COVERAGE = 0.9


def tables() -> dict[str, pl.DataFrame]:
    """Return the tables by name. Each has the target `y`. Text is replaced with codes, which both libraries accept."""
    random = np.random.default_rng(0)
    x = random.normal(size=(6, 20_000))
    features = pl.DataFrame({f"x{index}": column for index, column in enumerate(x)})

    def real(name: str, target: str) -> pl.DataFrame:
        table = pl.from_pandas(RDataset(name).read()).rename(lambda column: "y" if column == target else f"x_{column}")
        return table.with_columns(pl.col(pl.String).rank("dense"))

    return {
        "ggplot2/diamonds": real("ggplot2/diamonds", "price"),
        "Ecdat/MedExp": real("Ecdat/MedExp", "med"),
        "log-normal costs": features.with_columns(y=np.exp(7 + 0.6 * x[0] + 0.4 * x[1] * (x[2] > 0) + 0.8 * x[3])).drop(
            "x3"
        ),
        "noise that grows with a feature": features.with_columns(
            y=3 * np.sin(x[0]) + x[1] + np.exp(0.6 * x[2]) * x[3]
        ).drop("x3"),
    }


def with_lightgbm(train: pl.DataFrame, test: pl.DataFrame) -> Any:
    """Return the lower and upper bounds from two quantile models, computed as in MAPIE.

    The models train on three quarters of the rows, and their errors on the other quarter widen the interval.
    """
    training, calibration = split_off_quarter(train)
    levels = ((1 - COVERAGE) / 2, (1 + COVERAGE) / 2)
    settings: dict[str, Any] = {"objective": "quantile", "n_estimators": 300, "learning_rate": 0.05, "verbose": -1}
    models = [
        lightgbm.LGBMRegressor(alpha=level, **settings).fit(training.drop("y"), training["y"]) for level in levels
    ]
    (low, high), y = (np.asarray(model.predict(calibration.drop("y"))) for model in models), calibration["y"].to_numpy()
    margin = np.quantile(np.maximum(low - y, y - high), COVERAGE * (1 + 1 / len(y)), method="higher")
    low, high = (np.asarray(model.predict(test.drop("y"))) for model in models)
    return low - margin, high + margin


def compare() -> pl.DataFrame:
    """Return each table's coverage, the lowest and highest in any fifth of the predictions, and the mean width."""
    rows = []
    for name, table in tables().items():
        train, test = split_off_quarter(table)
        model = train.select(gbm.train("y", pl.all())).item()
        predicted = test.select("y", gbm.predict(model), gbm.predict_interval(model, coverage=COVERAGE).struct.unnest())
        covered = predicted.sort("predict").select(pl.col("y").is_between("lower", "upper")).to_series().to_numpy()
        fifths = [part.mean() for part in np.array_split(covered, 5)]
        low, high = with_lightgbm(train, test)
        ours = {"covered": covered.mean(), "least fifth": min(fifths), "most fifth": max(fifths)}
        widths = {"width": (predicted["upper"] - predicted["lower"]).mean(), "LightGBM's width": np.mean(high - low)}
        rows.append(
            {
                "table": name,
                **ours,
                **widths,
                "LightGBM covered": test["y"].is_between(pl.Series(low), pl.Series(high)).mean(),
            }
        )
    return pl.DataFrame(rows)
